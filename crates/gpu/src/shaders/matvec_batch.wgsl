// Matrix × up to 16 tokens, for a batch or the check of a draft. A thread keeps a block of ROWS rows in registers, 1 or 2,
// and multiplies it with every token, so each weight is read once.

// One block of a thread's rows, and the tokens that it meets.
struct Operands {
    upper: WeightBlock,
    lower: WeightBlock,
    block: u32,
    expert: u32,
    tokens: u32,
}

fn add_token(sums: vec2<f32>, operands: Operands, index: u32) -> vec2<f32> {
    var added = sums;
    if index < operands.tokens {
        let inputs = input_block(nth_token(operands.expert, index), operands.block);
        added.x = add_block(sums.x, operands.upper, inputs);
        if ROWS > 1u {
            added.y = add_block(sums.y, operands.lower, inputs);
        }
    }
    return added;
}

fn add_four_tokens(sums: mat4x2<f32>, operands: Operands, first: u32) -> mat4x2<f32> {
    return mat4x2(
        add_token(sums[0], operands, first),
        add_token(sums[1], operands, first + 1u),
        add_token(sums[2], operands, first + 2u),
        add_token(sums[3], operands, first + 3u),
    );
}

// A copy of the sums, for indexing by a variable.
var<private> token_sums: array<mat4x2<f32>, 4>;

fn sums_of(index: u32) -> vec4<f32> {
    return vec4(token_sums[index / 4u % 4u][index % 4u], 0.0, 0.0);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let expert = group.z;
    let rows = rows_of(expert);
    let first_row = rows.x + group.x * group_rows();
    let first_token = group.y * 16u;
    let tokens = token_count(expert);
    if IS_SPARSE && (first_row >= rows.y || first_token >= tokens) {
        return;
    }

    let row = first_row + row_of(thread);
    // Written out, so that the sums stay in registers.
    var a = mat4x2<f32>();
    var b = mat4x2<f32>();
    var c = mat4x2<f32>();
    var d = mat4x2<f32>();
    for (var block = slice_of(thread); block < blocks(); block += params.slices) {
        let upper = weight_block(row, rows.y, block);
        var lower = upper;
        if ROWS > 1u {
            lower = weight_block(row + 8u, rows.y, block);
        }
        let operands = Operands(upper, lower, block, expert, tokens);
        a = add_four_tokens(a, operands, first_token);
        b = add_four_tokens(b, operands, first_token + 4u);
        c = add_four_tokens(c, operands, first_token + 8u);
        d = add_four_tokens(d, operands, first_token + 12u);
    }

    token_sums = array(a, b, c, d);
    let end = min(first_token + 16u, tokens);
    if IS_SLICED == 0u {
        for (var index = first_token; index < end; index++) {
            finish_own_rows(nth_token(expert, index), first_row, rows.y, thread, sums_of(index));
        }
        return;
    }
    // A thread finishes one row of one token. Finishing waits for memory, so as many tokens as there are threads for do it at once.
    let together = THREADS / group_rows();
    let own_row = thread % group_rows();
    for (var first = first_token; first < end; first += together) {
        let own = first + thread / group_rows();
        var sum = 0.0;
        for (var index = first; index < min(first + together, end); index++) {
            let folded = share_slices(thread, sums_of(index));
            if index == own {
                sum = row_sum(own_row, folded);
            }
            workgroupBarrier();
        }
        if own < end && first_row + own_row < rows.y {
            finish(nth_token(expert, own), first_row + own_row, sum);
        }
    }
}
