// Sorts a pass's routes by expert, so that an expert is read once for many of its tokens. One thread per expert.

@group(0) @binding(2) var<storage, read_write> routes: Routes;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) expert: u32) {
    var count = 0u;
    // A token has at most one route to an expert, unless its scores are not finite.
    for (var route = 0u; route < state.count * params.active_experts && count < PASS_TOKENS; route++) {
        if routes.all[route].expert == expert {
            routes.groups[expert].routes[count] = route;
            count++;
        }
    }
    routes.groups[expert].count = count;
}
