// What the dispatches that screen the vocabulary tell each other. screen.rs explains the method.

// Nothing is screened.
const WHOLE = 0u;
// Only the stretches of 32 logits that reach the level are exact.
const SCREENED = 1u;
// The pick hung on the others, so all are made exact.
const REPEATED = 2u;
const PICKED = 3u;

struct Screen {
    phase: u32,
    level: f32,
    // Of each stretch: its highest ceiling, and what its highest logit is at least.
    peaks: array<vec2<f32>>,
}
