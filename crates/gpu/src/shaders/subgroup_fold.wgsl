// Adds up to four slices that share a subgroup. It relies on a subgroup's threads being consecutive, which WebGPU does not
// promise and the self-check therefore tries.

fn fold_slices(own: vec4<f32>) -> Folded {
    // Chrome before 145 takes only a mask that it knows to be uniform, so the masks are constants. A shuffle that reaches
    // past its subgroup gives any value, which is left unused.
    let pairs = own + subgroupShuffleXor(own, 8u);
    let fours = pairs + subgroupShuffleXor(pairs, 16u);
    let size = subgroupAdd(1u);
    if size >= 32u {
        return Folded(fours, 4u);
    }
    if size >= 16u {
        return Folded(pairs, 2u);
    }
    return Folded(own, 1u);
}
