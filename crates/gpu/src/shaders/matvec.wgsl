// Matrix × one token. A thread keeps a block of the input in registers, and multiplies it with ROWS rows, from 1 to 4.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let rows = rows_of(expert_of(group.y));
    let first_row = rows.x + group.x * group_rows();
    if (IS_SPARSE && first_row >= rows.y) || is_left_out(first_row) {
        return;
    }
    prepare_input(group.y, thread);

    let row = first_row + row_of(thread);
    // Written out, since not every compiler unrolls a loop, and the sums would then leave their registers.
    var sums = vec4(0.0);
    for (var block = slice_of(thread); block < blocks(); block += params.slices) {
        let inputs = input_block(group.y, block);
        sums.x = add_block(sums.x, weight_block(row, rows.y, block), inputs);
        if ROWS > 1u {
            sums.y = add_block(sums.y, weight_block(row + 8u, rows.y, block), inputs);
        }
        if ROWS > 2u {
            sums.z = add_block(sums.z, weight_block(row + 16u, rows.y, block), inputs);
        }
        if ROWS > 3u {
            sums.w = add_block(sums.w, weight_block(row + 24u, rows.y, block), inputs);
        }
    }

    if IS_SLICED == 0u {
        finish_own_rows(group.y, first_row, rows.y, thread, sums);
        return;
    }
    let folded = share_slices(thread, sums);
    if thread < group_rows() && first_row + thread < rows.y {
        finish(group.y, first_row + thread, row_sum(thread, folded));
    }
}
