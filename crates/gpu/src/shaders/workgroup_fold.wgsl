// Without subgroups, all slices meet in workgroup memory.

fn fold_slices(own: vec4<f32>) -> Folded {
    return Folded(own, 1u);
}
