//! The dispatch of one sequence's recurrence.

use photofinish_engine::RecurrentSizes;
use photofinish_engine::steps::Slot;

use super::{Pass, Tokens};
use crate::buffer::Buffer;
use crate::kernel::{Shader, Wgsl};
use crate::model::GpuModel;
use crate::params::Params;

impl Pass<'_> {
    pub(super) fn recur(
        &mut self,
        vectors: &Buffer,
        epsilon: f32,
        tokens: Tokens,
        sequence_row: u32,
        states: &Buffer,
    ) {
        let GpuModel { spec, slots, .. } = self.model;
        let sizes = spec.sizes.recurrent;
        let params = Params {
            sequence_row,
            tokens: tokens.count as u32,
            heads: sizes.heads as u32,
            key_heads: sizes.key_heads as u32,
            taps: sizes.taps as u32,
            epsilon_bits: epsilon.to_bits(),
            ..self.params(tokens)
        };
        let shader = Shader::new(&[Wgsl::Recur], sizes.head_width);
        let buffers = [
            &slots[Slot::RecurrenceInput],
            states,
            vectors,
            &slots[Slot::Recurred],
        ];
        let work = work(sizes) * tokens.count as f64;
        self.push(shader, params, buffers, [sizes.heads, 1, 1], work);
    }
}

/// Of one token. Few threads share it, so a multiply-add takes far longer than in a tile.
pub(super) fn work(sizes: RecurrentSizes) -> f64 {
    64.0 * (sizes.heads * sizes.head_state()) as f64
}
