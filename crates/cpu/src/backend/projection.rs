//! The vocabulary projection in parts, for a lane that screens it.

use photofinish_engine::screen::{HostProjection, PANEL_ROWS, ProjectionRows, Query, Sketch};
use photofinish_engine::steps::Slot;

use super::Cpu;
use crate::formats::Factors;
use crate::kernels::sketch::{Ceilings, QueryTables};
use crate::pool::{Piece, Tiles};
use crate::simd::{InstructionSet, SIMD_WIDTH};

const _: () = assert!(PANEL_ROWS == SIMD_WIDTH);

const PIECE_TOKENS: usize = 4096;

impl Cpu {
    fn logit_scale(&self) -> f32 {
        self.spec.logit_divisor.recip()
    }

    fn bias_of(&self, token: usize) -> f32 {
        self.logit_bias.get(token).copied().unwrap_or(0.0)
    }
}

impl HostProjection for Cpu {
    fn bytes(&self) -> u64 {
        self.weights.projection().bytes().len() as u64
    }

    fn read_rows(&self, tokens: &[usize]) -> ProjectionRows {
        let scale = self.logit_scale();
        let width = self.spec.sizes.width;
        let matrix = self.weights.projection();
        let mut values = vec![0.0; tokens.len() * width];
        self.pool.each_row(&mut values, width, |index, row| {
            matrix.read_row(tokens[index], row);
            for value in row {
                *value *= scale;
            }
        });
        let biases = tokens.iter().map(|&token| self.bias_of(token) * scale);
        ProjectionRows {
            values,
            biases: biases.collect(),
        }
    }

    fn latest_states(&self) -> &[f32] {
        &self.space.slots[Slot::Normed]
    }

    fn ceilings(&mut self, sketch: &Sketch, query: &Query, logits: &mut [f32]) {
        let set = InstructionSet::available()
            .last()
            .unwrap_or(InstructionSet::Base);
        let tables = &QueryTables::of(query);
        let pieces = Tiles::columns(
            Piece::whole(logits, self.spec.sizes.vocabulary),
            PIECE_TOKENS,
        );
        self.pool.each(pieces, |out| {
            set.launch(Ceilings {
                sketch,
                query,
                tables,
                out,
            })
        });
    }

    fn project(&mut self, state: &[f32], panels: &[u32], logits: &mut Vec<f32>) {
        let matrix = self.weights.projection();
        let operands = self.space.unprepared_operands();
        matrix.prepare(&self.pool, state, operands);
        let operands = &*operands;
        logits.resize(panels.len() * PANEL_ROWS, 0.0);
        self.pool.each_row(logits, PANEL_ROWS, |index, out| {
            let factors = Factors {
                first_row: panels[index] as usize * PANEL_ROWS,
                columns: state.len(),
                inputs: state,
                operands,
            };
            matrix.multiply(factors, &mut Piece::whole(out, PANEL_ROWS));
        });
        let scale = self.logit_scale();
        for (&panel, logits) in panels.iter().zip(logits.chunks_mut(PANEL_ROWS)) {
            for (token, logit) in (panel as usize * PANEL_ROWS..).zip(logits) {
                *logit = (*logit + self.bias_of(token)) * scale;
            }
        }
    }
}
