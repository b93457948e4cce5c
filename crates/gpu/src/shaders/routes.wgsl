// Where the tokens of a pass go. A token's routes lie side by side. model.rs has its size too.

const PASS_TOKENS = 512u;

struct Route {
    expert: u32,
    share: f32,
}

// The routes to one expert, by their indices.
struct Group {
    count: u32,
    routes: array<u32, PASS_TOKENS>,
}

struct Routes {
    groups: array<Group, 128>,
    all: array<Route>,
}
