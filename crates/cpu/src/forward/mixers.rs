//! The steps through which a position learns of others.

use photofinish_engine::steps::{self, NormId, Slot};
use photofinish_engine::{NormKind, NormSpec, Sizes};

use super::{Pass, Space};
use crate::kernels::attention::Attention;
use crate::kernels::pointwise::{Normalize, convolve, gate, rotate};
use crate::kernels::recurrence::RecurrentHead;
use crate::pool::{Piece, Tiles};
use crate::simd::launch;

impl Pass<'_, '_, '_> {
    pub(super) fn normalize_heads(&mut self, layer: usize, epsilon: f32) {
        let Sizes {
            heads,
            kv_heads,
            head_width,
            ..
        } = self.sizes;
        let spec = NormSpec {
            kind: NormKind::Rms,
            epsilon,
        };
        let [query, key] =
            [NormId::Query(layer), NormId::Key(layer)].map(|id| self.weights.norm(id));
        self.pool.each_row(
            &mut self.space.slots[Slot::Qkv],
            self.sizes.qkv_width(),
            |_, qkv| {
                let x = &mut [0.0; Sizes::MAX_HEAD_WIDTH][..head_width];
                for (head, out) in qkv
                    .chunks_mut(head_width)
                    .take(heads + kv_heads)
                    .enumerate()
                {
                    x.copy_from_slice(out);
                    launch(Normalize {
                        spec,
                        norm: if head < heads { query } else { key },
                        x,
                        out,
                    });
                }
            },
        );
    }

    pub(super) fn attend(&mut self, step: steps::Attention) {
        if let Some(table) = step.rotations {
            self.rotate(table);
        }
        let Space { slots, shares, .. } = &mut *self.space;
        let sizes = self.sizes;
        let qkv_width = sizes.qkv_width();
        let query_width = sizes.query_width();
        let (all_qkv, attended) = slots.pair(Slot::Qkv, Slot::Attended);
        let mut rest = &all_qkv[..];
        attended.clear();
        for input in self.inputs.iter_mut() {
            for (start, places) in self.extras.runs(input) {
                let tokens = places.len();
                let (qkv, later) = rest.split_at(tokens * qkv_width);
                rest = later;
                let cache = input.cache.keys_and_values(step.layer);
                cache.write(sizes, start, qkv);
                // Once the last layer has their keys and values, the positions that nobody reads
                // are done.
                let done = if step.is_last {
                    tokens.saturating_sub(input.outputs)
                } else {
                    0
                };
                let attention = Attention {
                    sizes,
                    score_divisor: step.score_divisor,
                    window: step.window,
                    position: start + done,
                    end: (!step.is_causal).then_some(start + tokens),
                    qkv: &qkv[done * qkv_width..],
                };
                let first = attended.len();
                attended.resize(first + (tokens - done) * query_width, 0.0);
                cache.attend(attention, self.pool, &mut attended[first..], shares);
            }
        }
        if step.is_last {
            self.keep_outputs();
        }
    }

    /// RoPE, on each token's queries and keys. `table` is where it starts in a position's row.
    fn rotate(&mut self, table: usize) {
        let sizes = self.sizes;
        let stride = self.rotations.stride();
        let rows = self.space.slots[Slot::Qkv].chunks_mut(sizes.qkv_width());
        let runs = self.inputs.iter().flat_map(|input| self.extras.runs(input));
        let positions = runs.flat_map(|(start, places)| start..start + places.len());
        for (qkv, position) in rows.zip(positions) {
            let queries_and_keys = &mut qkv[..sizes.query_width() + sizes.kv_width()];
            let rotation = &self.rotations.table()[position * stride + table..];
            rotate(queries_and_keys, &rotation[..sizes.head_width]);
        }
    }

    pub(super) fn convolve(&mut self, layer: usize) {
        let (gates, out) = self.space.slots.pair(Slot::Gates, Slot::Convolved);
        let width = self.sizes.width;
        out.resize(gates.len() / 3, 0.0);
        let mut rows = gates.chunks(3 * width).zip(out.chunks_mut(width));
        for input in self.inputs.iter_mut() {
            let runs = self.extras.runs(input);
            let positions = runs.flat_map(|(start, places)| start..start + places.len());
            for (position, (gates, out)) in positions.zip(&mut rows) {
                convolve(
                    gates,
                    self.weights.taps(layer),
                    &mut input.cache.convolution_inputs(layer)[..(position + 1) * width],
                    out,
                );
            }
        }
    }

    pub(super) fn ungate(&mut self) {
        let (gated, qkv) = self.space.slots.pair(Slot::GatedQkv, Slot::Qkv);
        qkv.clear();
        for row in gated.chunks(Slot::GatedQkv.width(self.sizes)) {
            qkv.extend_from_slice(&row[self.sizes.attention_gates..]);
        }
    }

    pub(super) fn gate(&mut self) {
        let (gated, attended) = self.space.slots.pair(Slot::GatedQkv, Slot::Attended);
        let rows = gated.chunks(Slot::GatedQkv.width(self.sizes));
        for (values, row) in attended.chunks_mut(self.sizes.query_width()).zip(rows) {
            gate(values, &row[..self.sizes.attention_gates]);
        }
    }

    pub(super) fn recur(&mut self, layer: usize, epsilon: f32) {
        let sizes = self.sizes.recurrent;
        let vectors = self.weights.recurrence(layer);
        let (inputs, out) = self.space.slots.pair(Slot::RecurrenceInput, Slot::Recurred);
        out.resize(
            inputs.len() / sizes.input_width() * sizes.value_width(),
            0.0,
        );
        let mut first = 0;
        for input in self.inputs.iter_mut() {
            let tokens = input.tokens.len();
            let inputs = &inputs[first * sizes.input_width()..][..tokens * sizes.input_width()];
            let out = &mut out[first * sizes.value_width()..][..tokens * sizes.value_width()];
            let heads = Tiles::columns(Piece::whole(out, sizes.value_width()), sizes.head_width);
            self.pool
                .each_with(heads, input.cache.states(layer), |out, state| {
                    launch(RecurrentHead {
                        sizes,
                        vectors,
                        epsilon,
                        inputs,
                        state,
                        out,
                    })
                });
            first += tokens;
        }
    }
}
