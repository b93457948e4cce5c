// Gated DeltaNet on one sequence, whose rows start at params.sequence_row. One workgroup per head, which takes the tokens
// in turn, and one thread per number of a value.

// [tokens][queries, keys, values, gates, each head's strength, each head's time step]
@group(0) @binding(2) var<storage, read> inputs: array<f32>;
// [heads][a row for each number of a key, then the latest params.taps inputs of the query, the key and the value]
// Heads that share a key each keep its inputs, so that no workgroup reads what another writes.
@group(0) @binding(3) var<storage, read_write> states: array<f32>;
// The gain, each head's rate, each head's step bias, and then [channels][taps].
@group(0) @binding(4) var<storage, read> vectors: array<f32>;
@group(0) @binding(5) var<storage, read_write> output: array<f32>;

var<workgroup> queries_and_keys: array<vec2<f32>, THREADS>;
var<workgroup> squares: array<f32, THREADS>;

fn sigmoid(x: f32) -> f32 {
    return 1.0 / (1.0 + exp(min(-x, 60.0)));
}

fn softplus(x: f32) -> f32 {
    let small = exp(max(-abs(x), -60.0));
    // A GPU's logarithm is coarse near 1.
    return max(x, 0.0) + select(log(1.0 + small), small * (1.0 - small * (0.5 - small / 3.0)), small < 0.02);
}

// With SiLU. `latest` is where this thread's oldest input of the channel is, and it moves them all up.
fn convolved(row: u32, channel: u32, latest: u32) -> f32 {
    let taps = THREADS + 2u * params.heads + channel * params.taps;
    var sum = 0.0;
    for (var tap = 0u; tap < params.taps; tap++) {
        var value = inputs[row + channel];
        if tap + 1u < params.taps {
            value = states[latest + (tap + 1u) * THREADS];
        }
        states[latest + tap * THREADS] = value;
        sum += vectors[taps + tap] * value;
    }
    return sum * sigmoid(sum);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) own: u32) {
    let head = group.x;
    let key_width = params.key_heads * THREADS;
    let value_width = params.heads * THREADS;
    let channels = 2u * key_width + value_width;
    let state_rows = THREADS + 3u * params.taps;
    let column = head * state_rows * THREADS + own;
    let latest = column + THREADS * THREADS;
    let query_channel = head % params.key_heads * THREADS + own;
    if position_of(params.sequence_row) == 0u {
        for (var index = 0u; index < state_rows; index++) {
            states[column + index * THREADS] = 0.0;
        }
    }
    for (var token = params.sequence_row; token < params.sequence_row + params.tokens; token++) {
        let row = token * (channels + value_width + 2u * params.heads);
        queries_and_keys[own] = vec2(
            convolved(row, query_channel, latest),
            convolved(row, key_width + query_channel, latest + params.taps * THREADS),
        );
        let value = convolved(row, 2u * key_width + head * THREADS + own, latest + 2u * params.taps * THREADS);
        workgroupBarrier();

        var lengths = vec2(1e-6);
        var recalled = 0.0;
        for (var index = 0u; index < THREADS; index++) {
            lengths += queries_and_keys[index] * queries_and_keys[index];
            recalled += states[column + index * THREADS] * queries_and_keys[index].y;
        }
        let scales = inverseSqrt(lengths * vec2(f32(THREADS), 1.0));
        let by_head = row + channels + value_width + head;
        let time_step = softplus(inputs[by_head + params.heads] + vectors[THREADS + params.heads + head]);
        let decay = exp(max(vectors[THREADS + head] * time_step, -60.0));
        let correction = sigmoid(inputs[by_head]) * (value - decay * recalled * scales.y) * scales.y;
        var read = 0.0;
        for (var index = 0u; index < THREADS; index++) {
            let kept = decay * states[column + index * THREADS] + correction * queries_and_keys[index].y;
            states[column + index * THREADS] = kept;
            read += kept * queries_and_keys[index].x;
        }
        read *= scales.x;
        squares[own] = read * read;
        workgroupBarrier();

        var total = 0.0;
        for (var index = 0u; index < THREADS; index++) {
            total += squares[index];
        }
        let gate = inputs[row + channels + head * THREADS + own];
        let normed = read * inverseSqrt(total / f32(THREADS) + params.epsilon) * vectors[own];
        output[token * value_width + head * THREADS + own] = normed * gate * sigmoid(gate);
    }
}
