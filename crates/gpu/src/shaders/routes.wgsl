// Where the tokens of a pass go. A token's routes lie side by side. model.rs has its size too.

struct Route {
    expert: u32,
    share: f32,
}

// The routes to one expert, by their indices.
struct Group {
    count: u32,
    routes: array<u32, 64>,
}

struct Routes {
    groups: array<Group, 128>,
    all: array<Route>,
}
