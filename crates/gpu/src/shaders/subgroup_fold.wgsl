// Adds up the slices of matvec.wgsl that share a subgroup, whatever its size. It relies on a subgroup's threads being
// consecutive, which WebGPU does not promise and the self-check therefore tries.

fn fold_slices(own: vec4<f32>) -> Folded {
    let size = subgroupAdd(1u);
    var folded = Folded(own, 1u);
    // Every thread takes every step, since a shuffle needs control flow that the compiler knows to be uniform.
    for (var mask = 8u; mask < 64u; mask *= 2u) {
        let is_within = mask < min(size, 8u * params.slices);
        let others = subgroupShuffleXor(folded.sums, select(0u, mask, is_within));
        if is_within {
            folded = Folded(folded.sums + others, folded.slices * 2u);
        }
    }
    return folded;
}
