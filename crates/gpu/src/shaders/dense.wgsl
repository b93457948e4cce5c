// What the products' shaders ask about a matrix that every token goes through. experts.wgsl answers for the other kind.

const IS_SPARSE = false;

fn expert_of(token: u32) -> u32 {
    return 0u;
}

// The first of the rows in this segment, and their end.
fn rows_of(expert: u32) -> vec2<u32> {
    return vec2(0u, params.rows);
}

fn token_count(expert: u32) -> u32 {
    return select(state.count, state.outputs, params.outputs_only == 1u);
}

fn nth_token(expert: u32, index: u32) -> u32 {
    return index;
}

fn input_row(token: u32) -> u32 {
    return token;
}

// Where a row of this segment is in a token's output.
fn column_of(row: u32) -> u32 {
    return params.first_row + row;
}

fn bias_of(row: u32) -> f32 {
    let at = params.bias_start + params.first_row + row;
    return vectors[at / 4u][at % 4u];
}
