// What the shaders of the forward pass start with.

struct Row {
    token: u32,
    // What its position has over start + row. It can wrap, and is zero in one sequence that is in order.
    shift: u32,
}

// The host writes it for a prompt, and sample.wgsl for each token after that.
struct State {
    // Tokens already in the cache.
    start: u32,
    count: u32,
    // How many of the last tokens give a row of output.
    outputs: u32,
    padding: u32,
    rows: array<Row>,
}

// Params in params.rs.
struct Params {
    columns: u32,
    outputs_only: u32,
    scale: f32,
    combine: u32,
    rows: u32,
    first_row: u32,
    all_rows: u32,
    bias_start: u32,
    activation: u32,
    slices: u32,
    adds_positions: u32,
    centred: u32,
    epsilon: f32,
    sequence_row: u32,
    query_width: u32,
    kv_width: u32,
    query_scale: f32,
    window: u32,
    splits: u32,
    span: u32,
    rotates: u32,
    rotation_stride: u32,
    first_rotation: u32,
    sees_ahead: u32,
    taps: u32,
    gates: u32,
    tokens: u32,
    heads: u32,
    key_heads: u32,
    experts: u32,
    active_experts: u32,
    routes_per_input: u32,
}

@group(0) @binding(0) var<storage, read> state: State;
@group(0) @binding(1) var<storage, read> params: Params;

fn position_of(row: u32) -> u32 {
    return state.start + row + state.rows[row].shift;
}

// The length of an input row in fours, and in blocks of 32. In a matrix of floats, zeros fill up a last block.
fn quads() -> u32 {
    return params.columns / 4u;
}

fn blocks() -> u32 {
    return (params.columns + 31u) / 32u;
}

fn query_quads() -> u32 {
    return params.query_width / 4u;
}

// Where a row's block is among all blocks of a matrix, which come in panels of eight rows. matrix.rs has the layout.
fn panel_block(row: u32, block: u32) -> u32 {
    return row / 8u * blocks() + block;
}

// Where a token's row of the residual stream starts.
fn row_start(token: u32) -> u32 {
    return (token + params.outputs_only * (state.count - state.outputs)) * quads();
}
