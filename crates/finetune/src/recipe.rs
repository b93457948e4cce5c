//! How a model learns, by its kind and the count of its rows.

use photofinish_engine::Spec;

/// With fewer, an encoder learns gently, and the held-out rows are too valuable to leave unlearned.
const FEW_ROWS: usize = 2000;
/// An encoder takes some minutes for these on two cores.
const TOKENS_TO_LEARN: usize = 900_000;
/// The learning rates are for this width. A wider model takes smaller steps.
const USUAL_WIDTH: f64 = 384.0;

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub batch_rows: usize,
    /// The passes over the rows in which the layers learn.
    pub epochs: usize,
    /// The layers' peak learning rate. A decoder's is for a parameter of size 1.
    pub rate: f64,
    /// The length of a label's row at the start. The pooled vector's is 1. A short row leaves the
    /// layers more to do, and draws a label's few examples together.
    pub label_length: f32,
    /// The share of a message's tokens that a step leaves out, so that no label hangs on one word.
    pub dropped_share: f64,
    /// Whether a last round learns from the held-out rows too, once they have served.
    pub learns_all_at_last: bool,
}

impl Recipe {
    /// `tokens` are those of all the rows.
    pub fn of(spec: &Spec, rows: usize, tokens: usize) -> Self {
        let narrowness = (USUAL_WIDTH / spec.sizes.width as f64).min(1.0);
        let Some(heads) = spec.heads() else {
            return Self::for_decoder(rows, narrowness);
        };
        let is_few = rows < FEW_ROWS;
        let has_only_labels = heads.span_rows() == 0;
        let (rate, dropped_share) = match (has_only_labels, is_few) {
            (true, true) => (1e-4, 0.1),
            (true, false) => (2e-4, 0.2),
            (false, _) => (2e-4, 0.0),
        };
        Self {
            batch_rows: if is_few { 16 } else { 32 },
            epochs: TOKENS_TO_LEARN
                .div_ceil(tokens)
                .min(if is_few { 6 } else { 8 }),
            rate: rate * narrowness * narrowness,
            label_length: if is_few { 12.0 } else { 20.0 },
            dropped_share,
            learns_all_at_last: is_few,
        }
    }

    fn for_decoder(rows: usize, narrowness: f64) -> Self {
        Self {
            batch_rows: 8,
            epochs: (6000 / rows).clamp(1, 3),
            rate: 3e-3 * narrowness,
            label_length: 0.0,
            dropped_share: 0.0,
            learns_all_at_last: false,
        }
    }
}
