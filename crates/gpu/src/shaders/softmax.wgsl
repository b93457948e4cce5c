// What the shaders of attention share.

const HEAD_QUADS = HEAD_WIDTH / 4u;
// Below any score. WGSL has no constant for −∞.
const LOWEST = -1e30;

// The weight of a score beside the largest. Some GPUs give NaN for the exponential of a huge negative number.
fn share(score: f32, most: f32) -> f32 {
    return exp(max(score - most, -80.0));
}

fn shares(scores: vec4<f32>, most: vec4<f32>) -> vec4<f32> {
    return exp(max(scores - most, vec4(-80.0)));
}
