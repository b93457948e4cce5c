// As screened.wgsl, for a product of all rows.

fn is_left_out(first_row: u32) -> bool {
    return false;
}
