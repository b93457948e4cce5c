// Picks a token's experts, and gives them the softmax of their scores as shares. One workgroup per token.

@group(0) @binding(2) var<storage, read> input: array<vec4<f32>>;
// [experts][quads]
@group(0) @binding(3) var<storage, read> router: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> routes: Routes;

// The threads that share an expert's score.
const SLICES = 8u;

var<workgroup> partial: array<f32, 128u * SLICES>;
var<workgroup> scores: array<f32, 128>;
// The scores again, the best first.
var<workgroup> ranked: array<f32, 128>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    _ = &state;
    for (var part = thread; part < params.experts * SLICES; part += THREADS) {
        var sum = 0.0;
        for (var quad = part % SLICES; quad < quads(); quad += SLICES) {
            sum += dot(router[part / SLICES * quads() + quad], input[group.y * quads() + quad]);
        }
        partial[part] = sum;
    }
    workgroupBarrier();
    // From here on, a thread is an expert.
    var score = 0.0;
    if thread < params.experts {
        for (var slice = 0u; slice < SLICES; slice++) {
            score += partial[thread * SLICES + slice];
        }
        scores[thread] = score;
    }
    workgroupBarrier();
    var rank = params.experts;
    if thread < params.experts {
        rank = 0u;
        for (var other = 0u; other < params.experts; other++) {
            rank += u32(scores[other] > score || (scores[other] == score && other < thread));
        }
        ranked[rank] = score;
    }
    workgroupBarrier();
    if rank < params.active_experts {
        var total = 0.0;
        for (var other = 0u; other < params.active_experts; other++) {
            total += exp(ranked[other] - ranked[0]);
        }
        routes.all[group.y * params.active_experts + rank] = Route(thread, exp(score - ranked[0]) / total);
    }
}
