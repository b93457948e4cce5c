// Matrix × vector. A thread keeps a block of the input in registers, and multiplies it with ROWS rows, from 1 to 4.
// The eight threads of a panel read 128 contiguous bytes of weights, and the same inputs. params.slices such teams
// share their rows, and take the blocks in turn.

// What `fold_slices` returns.
struct Folded {
    sums: vec4<f32>,
    // How many slices each sum covers.
    slices: u32,
}

var<workgroup> partial: array<f32, THREADS * ROWS>;

fn input_half(token: u32, quad: u32) -> mat4x4<f32> {
    return mat4x4(input_quad(token, quad), input_quad(token, quad + 1u), input_quad(token, quad + 2u), input_quad(token, quad + 3u));
}

// A row past the edge repeats the last one, and is dropped.
fn block_product(wanted: u32, end: u32, block: u32, low: mat4x4<f32>, high: mat4x4<f32>) -> f32 {
    let row = min(wanted, end - 1u);
    let a = half_block(row, block, 0u);
    let b = half_block(row, block, 1u);
    let terms = a[0] * low[0] + a[1] * low[1] + a[2] * low[2] + a[3] * low[3]
        + b[0] * high[0] + b[1] * high[1] + b[2] * high[2] + b[3] * high[3];
    return block_scale(row, block) * (terms.x + terms.y + terms.z + terms.w);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group_rows = THREADS / params.slices * ROWS;
    let rows = rows_of(expert_of(group.y));
    let first_row = rows.x + group.x * group_rows;
    if IS_SPARSE && first_row >= rows.y {
        return;
    }
    prepare_input(group.y, thread);

    let sharers = 8u * params.slices;
    let slice = thread % sharers / 8u;
    let row = first_row + thread / sharers * 8u * ROWS + thread % 8u;
    // Written out, since not every compiler unrolls a loop, and the sums would then leave their registers.
    var sums = vec4(0.0);
    for (var block = slice; block < blocks(); block += params.slices) {
        let low = input_half(group.y, block * 8u);
        let high = input_half(group.y, block * 8u + 4u);
        sums.x += block_product(row, rows.y, block, low, high);
        if ROWS > 1u {
            sums.y += block_product(row + 8u, rows.y, block, low, high);
        }
        if ROWS > 2u {
            sums.z += block_product(row + 16u, rows.y, block, low, high);
        }
        if ROWS > 3u {
            sums.w += block_product(row + 24u, rows.y, block, low, high);
        }
    }

    let folded = fold_slices(sums);
    if slice % folded.slices == 0u {
        for (var index = 0u; index < ROWS; index++) {
            partial[index * THREADS + thread] = folded.sums[index];
        }
    }
    workgroupBarrier();

    // One thread for each of the workgroup's rows.
    let own = first_row + thread;
    if thread < group_rows && own < rows.y {
        let first = thread / 8u % ROWS * THREADS + thread / (8u * ROWS) * sharers + thread % 8u;
        var sum = 0.0;
        for (var other = 0u; other < params.slices; other += folded.slices) {
            sum += partial[first + other * 8u];
        }
        finish(group.y, own, sum);
    }
}
