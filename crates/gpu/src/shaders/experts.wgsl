// As dense.wgsl, for experts that lie on top of each other, params.all_rows each. What the products' shaders call a
// token is here one route of a token.

@group(0) @binding(AFTER_WEIGHTS + 1) var<storage, read> routes: Routes;

const IS_SPARSE = true;

fn expert_of(token: u32) -> u32 {
    return routes.all[token].expert;
}

// There are none if the expert is in another segment.
fn rows_of(expert: u32) -> vec2<u32> {
    let first = vec2(params.first_row);
    return clamp(vec2(expert, expert + 1u) * params.all_rows, first, first + params.rows) - first;
}

fn token_count(expert: u32) -> u32 {
    return routes.groups[expert].count;
}

fn nth_token(expert: u32, index: u32) -> u32 {
    return routes.groups[expert].routes[index];
}

fn input_row(token: u32) -> u32 {
    return token / params.routes_per_input;
}

fn column_of(row: u32) -> u32 {
    return (params.first_row + row) % params.all_rows;
}

fn bias_of(row: u32) -> f32 {
    // The layout is derived from the shader, which therefore has to name every buffer that is bound.
    _ = &vectors;
    _ = &state;
    return 0.0;
}
