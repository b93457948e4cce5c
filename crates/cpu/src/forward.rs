//! The steps of a pass, on the CPU. The tokens of all sequences go through each matrix together, so it is read once.

use photofinish_engine::steps::{self, Combine, NormId, Product, Slot, Slots, Step};
use photofinish_engine::{Format, Norm, NormKind, NormSpec, SequenceInput, Sizes, Weights};

use crate::formats::Operands;
use crate::kernels::attention::{Attention, Cache};
use crate::kernels::pointwise::{Activate, Normalize, add, multiply, rotate};
use crate::matrix::Matrix;
use crate::pool::{Piece, ThreadPool};
use crate::simd::launch;

/// Activations, kept between passes to save allocating them.
#[derive(Default)]
pub struct Space {
    pub slots: Slots<Vec<f32>>,
    /// A product that is still to be combined with its slot.
    result: Vec<f32>,
    shares: Vec<f32>,
    operands: Operands,
    /// What the operands were made of, while the steps since have only read it.
    prepared: Option<(Slot, Format)>,
}

pub struct Pass<'a, 'i> {
    pub sizes: Sizes,
    pub weights: &'a Weights<Matrix>,
    pub logit_bias: &'a Vec<f32>,
    pub pool: &'a ThreadPool,
    pub space: &'a mut Space,
    pub inputs: &'a mut [SequenceInput<'i, Cache>],
}

impl Pass<'_, '_> {
    pub fn run(&mut self, step: Step) {
        let prepared = self.space.prepared.take();
        match step {
            Step::Embed { scale, adds_positions } => self.embed(scale, adds_positions),
            Step::Normalize(id, spec) => self.normalize(self.weights.norm(id), spec),
            Step::AddNormalized(id, spec) => self.add_normalized(self.weights.norm(id), spec),
            Step::NormalizeHeads { layer, epsilon } => self.normalize_heads(layer, epsilon),
            Step::Multiply(product) => self.multiply(product, prepared),
            Step::Attend(attention) => self.attend(attention),
            // The last `attend` has done it.
            Step::KeepOutputs => {}
        }
    }

    fn embed(&mut self, scale: f32, adds_positions: bool) {
        let (stream, width) = (&mut self.space.slots[Slot::Stream], self.sizes.width);
        stream.resize(self.inputs.iter().map(|input| input.tokens.len()).sum::<usize>() * width, 0.0);
        let tokens = self.inputs.iter().flat_map(|input| (input.cache.tokens..).zip(input.tokens));
        for ((position, token), row) in tokens.zip(stream.chunks_mut(width)) {
            self.weights.table.read_row(token.index(), row);
            row.iter_mut().for_each(|value| *value *= scale);
            if adds_positions {
                add(row, &self.weights.positions[position * width..]);
            }
        }
    }

    fn normalize(&mut self, norm: &Norm, spec: NormSpec) {
        let ((x, out), width) = (self.space.slots.pair(Slot::Stream, Slot::Normed), self.sizes.width);
        out.resize(x.len(), 0.0);
        self.pool.each_row(out, width, |row, out| launch(Normalize { spec, norm, x: &x[row * width..][..width], out }));
    }

    fn add_normalized(&mut self, norm: &Norm, spec: NormSpec) {
        let (Space { slots, result, .. }, width) = (&mut *self.space, self.sizes.width);
        let (x, stream) = slots.pair(Slot::Normed, Slot::Stream);
        result.resize(x.len(), 0.0);
        self.pool
            .each_row(result, width, |row, out| launch(Normalize { spec, norm, x: &x[row * width..][..width], out }));
        add(stream, result);
    }

    fn normalize_heads(&mut self, layer: usize, epsilon: f32) {
        let (Sizes { heads, kv_heads, head_width, .. }, spec) = (self.sizes, NormSpec { kind: NormKind::Rms, epsilon });
        let [query, key] = [NormId::Query(layer), NormId::Key(layer)].map(|id| self.weights.norm(id));
        self.pool.each_row(&mut self.space.slots[Slot::Qkv], self.sizes.qkv_width(), |_, qkv| {
            let x = &mut [0.0; Sizes::MAX_HEAD_WIDTH][..head_width];
            for (head, out) in qkv.chunks_mut(head_width).take(heads + kv_heads).enumerate() {
                x.copy_from_slice(out);
                launch(Normalize { spec, norm: if head < heads { query } else { key }, x, out });
            }
        });
    }

    fn multiply(&mut self, product: Product, mut prepared: Option<(Slot, Format)>) {
        let (Space { slots, result, operands, .. }, pool) = (&mut *self.space, self.pool);
        let ((bands, bias), width) = (self.weights.operands(product, self.logit_bias), product.to.width(self.sizes));
        let (inputs, slot) = slots.pair(product.from, product.to);
        let out = if product.combine == Combine::Replace { &mut *slot } else { &mut *result };
        out.resize(inputs.len() / product.from.width(self.sizes) * width, 0.0);
        let mut first = 0;
        for band in bands {
            if prepared.replace((product.from, band.format)) != Some((product.from, band.format)) {
                band.prepare(pool, inputs, operands);
            }
            let rows = first..first + band.shape.rows;
            first = rows.end;
            band.apply(
                pool,
                inputs,
                operands,
                bias.get(rows.clone()).unwrap_or_default(),
                Piece::band(out, width, rows),
            );
        }
        if let Some(activation) = product.activation {
            pool.each_row(out, width, |_, values| launch(Activate(activation, values)));
        }
        match product.combine {
            Combine::Replace => {}
            Combine::Add => add(slot, result),
            Combine::Multiply => multiply(slot, result),
        }
        self.space.prepared = prepared;
    }

    fn attend(&mut self, steps::Attention { layer, score_divisor, window, rotations, is_last }: steps::Attention) {
        let (Space { slots, shares, .. }, sizes) = (&mut *self.space, self.sizes);
        let (width, qkv_width, query_width) = (sizes.width, sizes.qkv_width(), sizes.query_width());
        let tokens = slots[Slot::Qkv].len() / qkv_width;
        slots[Slot::Attended].resize(tokens * query_width, 0.0);
        let (mut first, mut kept) = (0, 0);
        for SequenceInput { cache, tokens, outputs } in self.inputs.iter_mut() {
            let own = first * qkv_width..(first + tokens.len()) * qkv_width;
            if let Some(table) = rotations {
                let rotations = self.weights.positions[table..].chunks(sizes.head_width).skip(cache.tokens);
                for (qkv, rotation) in slots[Slot::Qkv][own.clone()].chunks_mut(qkv_width).zip(rotations) {
                    rotate(&mut qkv[..query_width + sizes.kv_width()], rotation);
                }
            }
            let (qkv, attended) = slots.pair(Slot::Qkv, Slot::Attended);
            cache.append(sizes, layer, &qkv[own.clone()]);
            // Once the last layer has their keys and values, the positions that nobody reads are done.
            let done = if is_last { tokens.len() - *outputs } else { 0 };
            let (position, qkv, going_on) = (cache.tokens + done, &qkv[own][done * qkv_width..], tokens.len() - done);
            let out = &mut attended[kept * query_width..][..going_on * query_width];
            Attention { sizes, cache, layer, score_divisor, window, position, qkv }.mix(self.pool, out, shares);
            slots[Slot::Stream].copy_within((first + done) * width..(first + tokens.len()) * width, kept * width);
            (first, kept) = (first + tokens.len(), kept + going_on);
        }
        slots[Slot::Stream].truncate(kept * width);
        slots[Slot::Attended].truncate(kept * query_width);
    }
}
