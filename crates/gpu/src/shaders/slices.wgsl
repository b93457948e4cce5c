// What matvec.wgsl and matvec_batch.wgsl share, so that a token gets the same bits from both.
//
// The eight threads of a panel read 128 contiguous bytes of weights, and the same inputs. params.slices such teams share
// their rows, and take the blocks in turn. That count is 1, or else a multiple of 4 and IS_SLICED.

// 32 columns.
struct Block {
    low: mat4x4<f32>,
    high: mat4x4<f32>,
}

struct WeightBlock {
    values: Block,
    scale: f32,
}

// What `fold_slices` returns.
struct Folded {
    sums: vec4<f32>,
    // How many slices each sum covers: 1, 2 or 4.
    slices: u32,
}

var<workgroup> partial: array<f32, max(THREADS * ROWS * IS_SLICED, 1u)>;

fn group_rows() -> u32 {
    return THREADS / params.slices * ROWS;
}

fn slice_of(thread: u32) -> u32 {
    return thread / 8u % params.slices;
}

// A thread's first row within its workgroup. Its others follow in steps of 8.
fn row_of(thread: u32) -> u32 {
    return thread / (8u * params.slices) * 8u * ROWS + thread % 8u;
}

fn input_half(token: u32, quad: u32) -> mat4x4<f32> {
    return mat4x4(input_quad(token, quad), input_quad(token, quad + 1u), input_quad(token, quad + 2u), input_quad(token, quad + 3u));
}

fn input_block(token: u32, block: u32) -> Block {
    return Block(input_half(token, block * 8u), input_half(token, block * 8u + 4u));
}

// A row past the end repeats the last one, and is dropped.
fn weight_block(wanted: u32, end: u32, block: u32) -> WeightBlock {
    let row = min(wanted, end - 1u);
    return WeightBlock(Block(half_block(row, block, 0u), half_block(row, block, 1u)), block_scale(row, block));
}

// Each multiply-add is spelled out, or a compiler could fuse other ones in each shader.
fn add_block(sum: f32, weights: WeightBlock, inputs: Block) -> f32 {
    var terms = weights.values.low[0] * inputs.low[0];
    terms = fma(weights.values.low[1], inputs.low[1], terms);
    terms = fma(weights.values.low[2], inputs.low[2], terms);
    terms = fma(weights.values.low[3], inputs.low[3], terms);
    terms = fma(weights.values.high[0], inputs.high[0], terms);
    terms = fma(weights.values.high[1], inputs.high[1], terms);
    terms = fma(weights.values.high[2], inputs.high[2], terms);
    terms = fma(weights.values.high[3], inputs.high[3], terms);
    return fma(weights.scale, (terms.x + terms.y) + (terms.z + terms.w), sum);
}

// Slices are added in pairs and then in fours, however much of that a subgroup has done.
fn four_slices(at: u32, folded: u32) -> f32 {
    if folded == 4u {
        return partial[at];
    }
    if folded == 2u {
        return partial[at] + partial[at + 16u];
    }
    return (partial[at] + partial[at + 8u]) + (partial[at + 16u] + partial[at + 24u]);
}

// Where a thread has whole rows to itself.
fn finish_own_rows(token: u32, first_row: u32, end: u32, thread: u32, sums: vec4<f32>) {
    for (var index = 0u; index < ROWS; index++) {
        let row = first_row + row_of(thread) + 8u * index;
        if row < end {
            finish(token, row, sums[index]);
        }
    }
}

// Leaves one token's sums for `row_sum`, and returns how many slices each covers. Every thread must call it.
fn share_slices(thread: u32, sums: vec4<f32>) -> u32 {
    let folded = fold_slices(sums);
    if slice_of(thread) % folded.slices == 0u {
        for (var index = 0u; index < ROWS; index++) {
            partial[index * THREADS + thread] = folded.sums[index];
        }
    }
    workgroupBarrier();
    return folded.slices;
}

// Of one of the workgroup's rows.
fn row_sum(row: u32, folded: u32) -> f32 {
    let first = row / 8u % ROWS * THREADS + row / (8u * ROWS) * 8u * params.slices + row % 8u;
    var sum = 0.0;
    for (var slice = 0u; slice < params.slices; slice += 4u) {
        sum += four_slices(first + slice * 8u, folded);
    }
    return sum;
}
