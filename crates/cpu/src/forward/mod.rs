//! The steps of a pass, on the CPU. The tokens of all sequences go through each matrix together, so
//! it is read once.

mod mixers;

use std::ops::Range;

use photofinish_engine::routes::{self, Route};
use photofinish_engine::sampler::BARRED;
use photofinish_engine::steps::{Combine, Product, Slot, Slots, Step};
use photofinish_engine::{
    Format, Norm, NormSpec, Rotations, SequenceInput, Sizes, Weights, branches,
};

use crate::cache::Cache;
use crate::formats::{Factors, Operands};
use crate::kernels::pointwise::{Activate, Normalize, add, multiply};
use crate::matrix::Matrix;
use crate::pool::{Piece, ThreadPool};
use crate::simd::launch;

/// What only some passes are given.
#[derive(Default)]
pub struct Extras<'a> {
    /// Of each token, if they do not follow on from its cache.
    pub positions: &'a [usize],
    /// Whether those are of a tree, as in `Backend::run_tree`.
    pub is_tree: bool,
    /// The rows of the vocabulary projection that are wanted, if not all. Each starts a panel.
    pub shortlist: &'a [Range<usize>],
    /// Takes each sparse layer's experts.
    pub routes: Option<&'a mut Vec<Vec<u8>>>,
}

impl Extras<'_> {
    /// The runs of an input's tokens that go into its cache one after the other. Each has its first
    /// position, and its tokens' places. A tree's later runs overwrite the earlier ones.
    fn runs(
        &self,
        input: &SequenceInput<Cache>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> + use<'_> {
        let whole = (input.cache.tokens, 0..input.tokens.len());
        let tree = if self.is_tree { self.positions } else { &[] };
        branches(tree).chain((!self.is_tree).then_some(whole))
    }
}

/// Activations, kept between passes to save allocating them.
#[derive(Default)]
pub struct Space {
    pub slots: Slots<Vec<f32>>,
    /// A product that is still to be combined with its slot.
    result: Vec<f32>,
    shares: Vec<f32>,
    routes: Vec<Route>,
    /// One expert's results.
    grouped: Vec<f32>,
    operands: Operands,
    /// What the operands were made of, while the steps since have only read it.
    prepared: Option<(Slot, Format)>,
}

impl Space {
    /// For a product that is no step of a pass.
    pub fn unprepared_operands(&mut self) -> &mut Operands {
        self.prepared = None;
        &mut self.operands
    }

    /// Where a product is written first.
    fn destination(&mut self, product: Product) -> &mut Vec<f32> {
        match product.combine {
            Combine::Replace => &mut self.slots[product.to],
            Combine::Add | Combine::Multiply => &mut self.result,
        }
    }
}

pub struct Pass<'a, 'i, 'e> {
    pub extras: Extras<'e>,
    pub sizes: Sizes,
    pub weights: &'a Weights<Matrix>,
    pub rotations: &'a Rotations,
    pub logit_bias: &'a Vec<f32>,
    pub pool: &'a ThreadPool,
    pub space: &'a mut Space,
    pub inputs: &'a mut [SequenceInput<'i, Cache>],
}

impl Pass<'_, '_, '_> {
    pub fn run(&mut self, step: Step) {
        let prepared = self.space.prepared.take();
        match step {
            Step::Embed {
                scale,
                adds_positions,
            } => self.embed(scale, adds_positions),
            Step::Normalize(id, spec) => self.normalize(self.weights.norm(id), spec),
            Step::NormalizeStream(id, spec) => {
                self.normalize(self.weights.norm(id), spec);
                let (normed, stream) = self.space.slots.pair(Slot::Normed, Slot::Stream);
                stream.copy_from_slice(normed);
            }
            Step::AddNormalized(id, spec) => self.add_normalized(self.weights.norm(id), spec),
            Step::NormalizeHeads { layer, epsilon } => self.normalize_heads(layer, epsilon),
            Step::Multiply(product) => self.multiply(product, prepared),
            Step::Attend(attention) => self.attend(attention),
            Step::Convolve { layer } => self.convolve(layer),
            Step::Ungate => self.ungate(),
            Step::Gate => self.gate(),
            Step::Recur { layer, epsilon } => self.recur(layer, epsilon),
            Step::Route { layer } => {
                self.space.routes = routes::choose(
                    self.sizes,
                    self.weights.router(layer),
                    &self.space.slots[Slot::Normed],
                );
                if let Some(all) = &mut self.extras.routes {
                    all.push(routes::experts(&self.space.routes));
                }
            }
            Step::Mix { scale } => {
                let (results, stream) = self.space.slots.pair(Slot::ExpertResults, Slot::Stream);
                routes::mix(self.sizes, &self.space.routes, results, scale, stream);
            }
            Step::KeepOutputs => self.keep_outputs(),
        }
    }

    fn embed(&mut self, scale: f32, adds_positions: bool) {
        let stream = &mut self.space.slots[Slot::Stream];
        let width = self.sizes.width;
        stream.resize(
            self.inputs
                .iter()
                .map(|input| input.tokens.len())
                .sum::<usize>()
                * width,
            0.0,
        );
        let tokens = self
            .inputs
            .iter()
            .flat_map(|input| (input.cache.tokens..).zip(input.tokens));
        for (index, ((next, token), row)) in tokens.zip(stream.chunks_mut(width)).enumerate() {
            let position = self.extras.positions.get(index).unwrap_or(&next);
            self.weights.table.read_row(token.index(), row);
            for value in row.iter_mut() {
                *value *= scale;
            }
            if adds_positions {
                add(row, &self.weights.positions[position * width..]);
            }
        }
    }

    fn normalize(&mut self, norm: &Norm, spec: NormSpec) {
        let (x, out) = self.space.slots.pair(Slot::Stream, Slot::Normed);
        let width = self.sizes.width;
        out.resize(x.len(), 0.0);
        self.pool.each_row(out, width, |row, out| {
            launch(Normalize {
                spec,
                norm,
                x: &x[row * width..][..width],
                out,
            })
        });
    }

    fn add_normalized(&mut self, norm: &Norm, spec: NormSpec) {
        let Space { slots, result, .. } = &mut *self.space;
        let width = self.sizes.width;
        let (x, stream) = slots.pair(Slot::Normed, Slot::Stream);
        result.resize(x.len(), 0.0);
        self.pool.each_row(result, width, |row, out| {
            launch(Normalize {
                spec,
                norm,
                x: &x[row * width..][..width],
                out,
            })
        });
        add(stream, result);
    }

    fn multiply(&mut self, product: Product, prepared: Option<(Slot, Format)>) {
        // It is lent out, so that the inputs' slot can be read meanwhile.
        let mut out = std::mem::take(self.space.destination(product));
        let width = product.to.width(self.sizes);
        let tokens = self.space.slots[product.from].len() / product.from.width(self.sizes);
        out.resize(tokens * width, 0.0);
        if product.is_sparse() {
            self.multiply_routed(product, &mut out);
        } else {
            self.multiply_dense(product, prepared, &mut out);
        }
        if let Some(activation) = product.activation {
            self.pool.each_row(&mut out, width, |_, values| {
                launch(Activate(activation, values))
            });
        }
        if product.scale != 1.0 {
            for value in &mut out {
                *value *= product.scale;
            }
        }
        match product.combine {
            Combine::Replace => {}
            Combine::Add => add(&mut self.space.slots[product.to], &out),
            Combine::Multiply => multiply(&mut self.space.slots[product.to], &out),
        }
        *self.space.destination(product) = out;
    }

    fn multiply_dense(
        &mut self,
        product: Product,
        mut prepared: Option<(Slot, Format)>,
        out: &mut [f32],
    ) {
        let Space {
            slots, operands, ..
        } = &mut *self.space;
        let (bands, bias) = self.weights.operands(product, self.logit_bias);
        let inputs = &slots[product.from];
        let width = product.to.width(self.sizes);
        let shortlist = self.extras.shortlist;
        let mut first = 0;
        for band in bands {
            let wanted = Some((product.from, band.format));
            if prepared != wanted {
                band.prepare(self.pool, inputs, operands);
                prepared = wanted;
            }
            // `first_row` counts within the band, and `rows` within the whole product.
            let apply = |first_row, rows: Range<usize>, out: &mut [f32]| {
                let factors = Factors {
                    first_row,
                    columns: band.shape.columns,
                    inputs,
                    operands,
                };
                let bias = bias.get(rows.clone()).unwrap_or_default();
                band.apply(self.pool, factors, bias, Piece::band(out, width, rows));
            };
            if product.to == Slot::Logits && !shortlist.is_empty() {
                out.fill(BARRED);
                for rows in shortlist {
                    apply(rows.start, rows.clone(), out);
                }
            } else {
                apply(0, first..first + band.shape.rows, out);
            }
            first += band.shape.rows;
        }
        self.space.prepared = prepared;
    }

    /// An expert is read once for all of its tokens, and one that has none is not read.
    fn multiply_routed(&mut self, product: Product, out: &mut [f32]) {
        let Space {
            slots,
            routes,
            grouped,
            operands,
            ..
        } = &mut *self.space;
        let (bands, _) = self.weights.operands(product, self.logit_bias);
        for band in bands {
            let columns = band.shape.columns;
            let rows = band.shape.rows / self.sizes.experts;
            for (expert, own, inputs) in routes::by_expert(routes, &slots[product.from], columns) {
                band.prepare(self.pool, &inputs, operands);
                grouped.resize(own.len() * rows, 0.0);
                let factors = Factors {
                    first_row: expert * rows,
                    columns,
                    inputs: &inputs,
                    operands,
                };
                band.apply(self.pool, factors, &[], Piece::whole(grouped, rows));
                for (route, row) in own.iter().zip(grouped.chunks(rows)) {
                    out[route * rows..][..rows].copy_from_slice(row);
                }
            }
        }
    }

    /// It does nothing the second time.
    fn keep_outputs(&mut self) {
        let stream = &mut self.space.slots[Slot::Stream];
        let width = self.sizes.width;
        let mut end = 0;
        let mut kept = 0;
        if stream.len() > width * self.inputs.iter().map(|input| input.outputs).sum::<usize>() {
            for SequenceInput {
                tokens, outputs, ..
            } in self.inputs.iter()
            {
                end += tokens.len();
                stream.copy_within((end - outputs) * width..end * width, kept * width);
                kept += outputs;
            }
            stream.truncate(kept * width);
        }
    }
}
