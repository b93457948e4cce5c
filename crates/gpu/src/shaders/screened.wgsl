// Lets matvec.wgsl leave out the stretches of the vocabulary that keep their estimates. A workgroup has one stretch.

@group(0) @binding(AFTER_WEIGHTS + 1) var<storage, read> screen: Screen;

fn is_left_out(first_row: u32) -> bool {
    let is_low = screen.peaks[(params.first_row + first_row) / 32u].x < screen.level;
    return screen.phase == PICKED || (screen.phase == SCREENED && is_low);
}
