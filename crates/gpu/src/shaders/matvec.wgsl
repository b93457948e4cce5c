// Matrix × vector, with the norm before it fused in. job.slices threads share a row, and take its units in turn.
// The eight threads of a panel read contiguous weights and the same inputs.

// Room for the widest decoder that the engine accepts.
var<workgroup> normed: array<vec4<f32>, max(NORMED * 512u, 1u)>;
var<workgroup> partial: array<f32, THREADS>;

fn input_quad(first: u32, quad: u32) -> vec4<f32> {
    if NORMED == 1u {
        return normed[quad];
    }
    return input[first + quad];
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let first = row_start(group.y);
    if NORMED == 1u {
        let row_moments = moments(first, thread);
        for (var quad = thread; quad < quads(); quad += THREADS) {
            normed[quad] = normalized(first, quad, row_moments);
        }
        workgroupBarrier();
    }

    let slice = thread / 8u % job.slices;
    let row = group.x * (THREADS / job.slices) + thread / (8u * job.slices) * 8u + thread % 8u;
    var sum = 0.0;
    if row < job.rows {
        for (var unit = slice; unit < units(); unit += job.slices) {
            let weights = unit_values(row, unit);
            let quad = unit * 4u;
            let terms = weights[0] * input_quad(first, quad) + weights[1] * input_quad(first, quad + 1u)
                + weights[2] * input_quad(first, quad + 2u) + weights[3] * input_quad(first, quad + 3u);
            sum += unit_scale(row, unit) * (terms.x + terms.y + terms.z + terms.w);
        }
    }
    partial[thread] = sum;
    workgroupBarrier();

    if slice == 0u && row < job.rows {
        for (var other = 1u; other < job.slices; other++) {
            sum += partial[thread + other * 8u];
        }
        finish(group.y, row, sum);
    }
}
