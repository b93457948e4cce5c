// What a pass works on. The host writes it for a prompt, and sample.wgsl for each token after that.

struct State {
    // Tokens already in the cache.
    start: u32,
    count: u32,
    // How many of the last tokens give a row of output.
    outputs: u32,
    padding: u32,
    tokens: array<u32, 64>,
}

@group(0) @binding(0) var<storage, read> state: State;
