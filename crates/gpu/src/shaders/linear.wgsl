// What both matrix products share: their buffers, and what happens to a finished sum.

@group(0) @binding(2) var<storage, read> input: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;
// The norm's gain and bias if there is a norm, then the matrix's bias.
@group(0) @binding(AFTER_WEIGHTS) var<storage, read> vectors: array<vec4<f32>>;

const GELU = 1u;
const SILU = 2u;
const EXACT_GELU = 3u;
const ADD = 1u;
const MULTIPLY = 2u;

// Where a row ends inside a block, its last quad meets the zeros that fill the block up. What lies past it may not be finite.
fn within_row(quad: u32) -> u32 {
    return select(quad, min(quad, quads() - 1u), IS_RAGGED == 1u);
}

fn finish(token: u32, row: u32, sum: f32) {
    let at = token * params.all_rows + column_of(row);
    var y = sum + bias_of(row);
    if params.activation == GELU || params.activation == SILU {
        // Both are y × sigmoid, as ½ (1 + tanh z) = 1 ÷ (1 + e^(−2z)). Some GPUs give NaN for a large tanh.
        let slope = select(1.0, 1.5957691 * (1.0 + 0.044715 * y * y), params.activation == GELU);
        y /= 1.0 + exp(min(-slope * y, 60.0));
    } else if params.activation == EXACT_GELU {
        // As `math::exact_gelu` in the engine.
        let t = 1.0 / (1.0 + 0.2316419 * abs(y));
        let series = t * (0.2548296 + t * (-0.28449674 + t * (1.4214137 + t * (-1.453152 + t * 1.0614054))));
        y = max(y, 0.0) - 0.5 * abs(y) * series * exp(max(-0.5 * y * y, -60.0));
    }
    y *= params.scale;
    if params.combine == ADD {
        y += output[at];
    } else if params.combine == MULTIPLY {
        y *= output[at];
    }
    output[at] = y;
}
