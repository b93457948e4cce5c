//! The steps in burn's own tensor operations, as anyone would first write them: in f32, with
//! nothing fused. So burn can differentiate them.

use burn::tensor::{Bool, Int, Tensor, TensorData, activation};
use photofinish_engine::lower;
use photofinish_engine::steps::{Attention, Combine, NormId, Product, Slot, Slots, Step};
use photofinish_engine::{
    Activation, MatrixKind, NormKind, NormSpec, Output, Rotations, SequenceInput, Sizes, Spec,
    Weights,
};

use crate::BurnDevice;

/// A model, ready to run.
pub struct Pass {
    pub(crate) device: BurnDevice,
    pub(crate) spec: Spec,
    steps: Vec<Step>,
    /// A vector is a table of one row.
    pub(crate) weights: Weights<Tensor<2>, Tensor<2>>,
    /// `weights.positions` has a copy.
    rotations: Rotations,
    /// `None` for zeros, which spares a pass over the largest tensor.
    pub(crate) logit_bias: Option<Tensor<2>>,
}

type Input<'a> = SequenceInput<'a, Cache>;

/// What only some passes take or give.
#[derive(Default)]
pub(crate) struct Extras<'a> {
    /// Of each token, if they do not follow on from its cache.
    pub positions: Option<&'a [usize]>,
    /// By sparse layer: `[tokens, active_experts]`, the experts that were chosen.
    pub routes: Vec<Tensor<2, Int>>,
}

/// The rows of all parts, if there are any.
fn joined(mut parts: Vec<Tensor<2>>) -> Option<Tensor<2>> {
    if parts.len() > 1 {
        Some(Tensor::cat(parts, 0))
    } else {
        parts.pop()
    }
}

/// Gives `work` each sequence's own rows, and joins what it returns.
fn by_sequence(
    inputs: &mut [Input<'_>],
    rows: Tensor<2>,
    mut work: impl FnMut(&mut Input<'_>, Tensor<2>) -> Option<Tensor<2>>,
) -> Option<Tensor<2>> {
    let mut first = 0;
    let part = |input: &mut Input<'_>| {
        first += input.tokens.len();
        work(
            input,
            rows.clone()
                .narrow(0, first - input.tokens.len(), input.tokens.len()),
        )
    };
    joined(inputs.iter_mut().filter_map(part).collect())
}

#[derive(Clone, Default)]
pub struct Cache {
    pub(crate) tokens: usize,
    /// By layer: `[2 × kv_heads, at least tokens, head_width]`, the keys and then the values. For
    /// a convolution, `[1, at least tokens, width]`.
    layers: Vec<Tensor<3>>,
}

impl Pass {
    /// `divisors` are those of the rotation's speeds.
    pub(crate) fn new(
        device: BurnDevice,
        spec: Spec,
        weights: Weights<Tensor<2>, Tensor<2>>,
        divisors: &[f32],
    ) -> Self {
        let steps = lower(&spec);
        let rotations = Rotations::new(&spec, divisors);
        Self {
            device,
            spec,
            steps,
            weights,
            rotations,
            logit_bias: None,
        }
    }

    fn normalize(&self, id: NormId, spec: NormSpec, x: Tensor<2>) -> Tensor<2> {
        let norm = self.weights.norm(id);
        let x = if spec.kind == NormKind::Layer {
            x.clone() - x.mean_dim(1)
        } else {
            x
        };
        let deviation = (x.clone().square().mean_dim(1) + spec.epsilon).sqrt();
        x / deviation * norm.gain.clone() + norm.bias.clone()
    }

    fn normalize_heads(&self, layer: usize, epsilon: f32, qkv: Tensor<2>) -> Tensor<2> {
        let sizes = self.spec.sizes;
        let tokens = qkv.dims()[0];
        let part = |id, first, width: usize| {
            let heads = qkv
                .clone()
                .narrow(1, first, width)
                .reshape([tokens * width / sizes.head_width, sizes.head_width]);
            self.normalize(
                id,
                NormSpec {
                    kind: NormKind::Rms,
                    epsilon,
                },
                heads,
            )
            .reshape([tokens, width])
        };
        let queries = sizes.query_width();
        let keys = sizes.kv_width();
        let values = qkv.clone().narrow(1, queries + keys, keys);
        Tensor::cat(
            vec![
                part(NormId::Query(layer), 0, queries),
                part(NormId::Key(layer), queries, keys),
                values,
            ],
            1,
        )
    }

    /// `[tokens, row]`: these positions' rows of `weights.positions`.
    fn positions(&self, row: usize, cached: usize, tokens: usize) -> Tensor<2> {
        self.weights
            .positions
            .clone()
            .narrow(1, cached * row, tokens * row)
            .reshape([tokens, row])
    }

    fn rows_of(&self, table: Tensor<2>, indices: impl Iterator<Item = usize>) -> Tensor<2> {
        let indices: Vec<_> = indices.map(|index| index as i32).collect();
        let count = indices.len();
        table.select(
            0,
            Tensor::<1, Int>::from_data(TensorData::new(indices, [count]), &self.device.burn),
        )
    }

    /// The learned row of each token's position.
    fn position_rows(&self, inputs: &[Input<'_>], given: Option<&[usize]>) -> Option<Tensor<2>> {
        let width = self.spec.sizes.width;
        let Some(positions) = given else {
            let own =
                |input: &Input<'_>| self.positions(width, input.cache.tokens, input.tokens.len());
            return joined(inputs.iter().map(own).collect());
        };
        Some(self.rows_of(
            self.positions(width, 0, self.spec.sizes.context),
            positions.iter().copied(),
        ))
    }

    /// `chosen` is `[tokens, active_experts]`.
    fn multiply(
        &self,
        product: Product,
        x: Tensor<2>,
        chosen: Option<&Tensor<2, Int>>,
    ) -> Tensor<2> {
        let (bands, bias) = self
            .weights
            .operands(product, self.logit_bias.as_ref().unwrap_or(&x));
        let times = |band: &Tensor<2>| x.clone().matmul(band.clone().transpose());
        let y = match (bands, chosen.filter(|_| product.is_sparse())) {
            ([stacked], Some(chosen)) => {
                let [rows, columns] = stacked.dims();
                let [tokens, active] = chosen.dims();
                let experts = self.spec.sizes.experts;
                let of_token = |token| {
                    let own = chosen.clone().narrow(0, token, 1).reshape([active]);
                    let inputs =
                        x.clone()
                            .narrow(0, token, 1)
                            .reshape([x.dims()[1] / columns, columns, 1]);
                    let matrices = stacked
                        .clone()
                        .reshape([experts, rows / experts, columns])
                        .select(0, own);
                    matrices
                        .matmul(inputs)
                        .reshape([1, active * rows / experts])
                };
                Tensor::cat((0..tokens).map(of_token).collect(), 0)
            }
            ([head], None)
                if product.kind == MatrixKind::Vocabulary && self.logit_bias.is_none() =>
            {
                times(head)
            }
            ([whole], None) => times(whole) + bias.clone(),
            _ => Tensor::cat(bands.iter().map(times).collect(), 1) + bias.clone(),
        };
        let y = match product.activation {
            None => y,
            Some(Activation::Gelu) => activation::gelu_approximate(y),
            Some(Activation::ExactGelu) => activation::gelu(y),
            Some(Activation::Silu) => activation::silu(y),
        };
        if product.scale == 1.0 {
            y
        } else {
            y * product.scale
        }
    }

    /// Adds to a layer's cache, and returns all that it has.
    fn keep(&self, cache: &mut Cache, layer: usize, new: Tensor<3>) -> Tensor<3> {
        let kept = match cache.layers.get(layer).filter(|_| cache.tokens > 0) {
            Some(earlier) => Tensor::cat(vec![earlier.clone().narrow(1, 0, cache.tokens), new], 1),
            None => new,
        };
        cache.layers.resize(self.spec.layers.len(), kept.clone());
        cache.layers[layer] = kept.clone();
        kept
    }

    fn convolve(&self, layer: usize, gates: Tensor<2>, cache: &mut Cache) -> Tensor<2> {
        let width = self.spec.sizes.width;
        let tokens = gates.dims()[0];
        let taps = self.weights.taps(layer);
        let count = taps.dims()[1] / width;
        let [before, after, x] = [0, 1, 2].map(|part| gates.clone().narrow(1, part * width, width));
        let kept = self
            .keep(cache, layer, (before * x).unsqueeze_dim(0))
            .squeeze_dim(0);
        let padded = Tensor::cat(
            vec![self.device.table(vec![0.0; count * width], width), kept],
            0,
        );
        let taps = taps.clone().reshape([width, count]).transpose();
        let term = |tap| {
            padded.clone().narrow(0, cache.tokens + 1 + tap, tokens)
                * taps.clone().narrow(0, tap, 1)
        };
        (1..count).fold(term(0), |sum, tap| sum + term(tap)) * after
    }

    /// From `[tokens, qkv_width]` to `[tokens, query_width]`.
    fn attend(&self, attention: Attention, qkv: Tensor<2>, cache: &mut Cache) -> Tensor<2> {
        let Sizes {
            heads,
            kv_heads,
            head_width,
            ..
        } = self.spec.sizes;
        let layer = attention.layer;
        let tokens = qkv.dims()[0];
        let seen = cache.tokens + qkv.dims()[0];
        let qkv = qkv
            .reshape([tokens, heads + 2 * kv_heads, head_width])
            .swap_dims(0, 1);
        let mut turned = qkv.clone().narrow(0, 0, heads + kv_heads);
        if let Some(table) = attention.rotations {
            let positions = self
                .positions(self.rotations.stride(), cache.tokens, tokens)
                .narrow(1, table, head_width);
            let halves = |all: Tensor<3>| {
                [0, 1].map(|half| all.clone().narrow(2, half * head_width / 2, head_width / 2))
            };
            let [a, b] = halves(turned);
            let [cos, sin] = halves(positions.unsqueeze_dim(0));
            turned = Tensor::cat(
                vec![
                    a.clone() * cos.clone() - b.clone() * sin.clone(),
                    b * cos + a * sin,
                ],
                2,
            );
        }
        let new = Tensor::cat(
            vec![
                turned.clone().narrow(0, heads, kv_heads),
                qkv.narrow(0, heads + kv_heads, kv_heads),
            ],
            0,
        );
        let kept = self.keep(cache, layer, new);

        let queries =
            turned
                .narrow(0, 0, heads)
                .reshape([kv_heads, heads / kv_heads * tokens, head_width]);
        let mut scores = queries.matmul(kept.clone().narrow(0, 0, kv_heads).transpose())
            / attention.score_divisor;
        let shape = [tokens, seen];
        let burn = &self.device.burn;
        let later = (tokens > 1 && attention.is_causal)
            .then(|| Tensor::<2, Bool>::tril_mask(shape, cache.tokens as i64, burn));
        let earlier = (seen > attention.window).then(|| {
            Tensor::triu_mask(
                shape,
                cache.tokens as i64 + 1 - attention.window as i64,
                burn,
            )
        });
        for hidden in later.into_iter().chain(earlier) {
            let hidden = hidden
                .repeat_dim(0, heads / kv_heads)
                .unsqueeze_dim::<3>(0)
                .expand(scores.dims());
            scores = scores.mask_fill(hidden, -1e30);
        }
        let mixed = activation::softmax(scores, 2).matmul(kept.narrow(0, kv_heads, kv_heads));
        mixed
            .reshape([heads, tokens, head_width])
            .swap_dims(0, 1)
            .reshape([tokens, heads * head_width])
    }

    /// The output rows of all inputs, if there are any.
    pub(crate) fn forward(
        &mut self,
        inputs: &mut [Input<'_>],
        output: Output,
    ) -> Option<Tensor<2>> {
        self.forward_with(inputs, output, &mut Extras::default())
    }

    pub(crate) fn forward_with(
        &mut self,
        inputs: &mut [Input<'_>],
        output: Output,
        extras: &mut Extras,
    ) -> Option<Tensor<2>> {
        let longest = inputs
            .iter()
            .map(|input| input.cache.tokens + input.tokens.len())
            .max()?;
        if self.rotations.reach(longest.next_multiple_of(256)) {
            self.weights.positions = self.device.table(
                self.rotations.table().to_vec(),
                self.rotations.table().len(),
            );
        }
        let rows = self.run_steps(inputs, output, extras);
        inputs
            .iter_mut()
            .for_each(|input| input.cache.tokens += input.tokens.len());
        rows
    }

    fn run_steps(
        &self,
        inputs: &mut [Input<'_>],
        output: Output,
        extras: &mut Extras,
    ) -> Option<Tensor<2>> {
        let mut slots = Slots::<Option<Tensor<2>>>::default();
        let count = inputs.iter().map(|input| input.tokens.len()).sum();
        let Sizes {
            width,
            experts,
            active_experts,
            ..
        } = self.spec.sizes;
        let mut shares = None;
        for &step in output.steps(&self.steps) {
            let (slot, values) = match step {
                Step::Embed {
                    scale,
                    adds_positions,
                } => {
                    let ids = inputs
                        .iter()
                        .flat_map(|input| input.tokens)
                        .map(|id| id.index());
                    let x = self.rows_of(self.weights.table.clone(), ids) * scale;
                    (
                        Slot::Stream,
                        if adds_positions {
                            x + self.position_rows(inputs, extras.positions)?
                        } else {
                            x
                        },
                    )
                }
                Step::Normalize(id, spec) => (
                    Slot::Normed,
                    self.normalize(id, spec, slots[Slot::Stream].clone()?),
                ),
                Step::NormalizeStream(id, spec) => (
                    Slot::Stream,
                    self.normalize(id, spec, slots[Slot::Stream].take()?),
                ),
                Step::AddNormalized(id, spec) => (
                    Slot::Stream,
                    slots[Slot::Stream].take()?
                        + self.normalize(id, spec, slots[Slot::Normed].take()?),
                ),
                Step::NormalizeHeads { layer, epsilon } => (
                    Slot::Qkv,
                    self.normalize_heads(layer, epsilon, slots[Slot::Qkv].take()?),
                ),
                Step::Multiply(product) => {
                    let y =
                        self.multiply(product, slots[product.from].clone()?, extras.routes.last());
                    let combined = match product.combine {
                        Combine::Replace => y,
                        Combine::Add => slots[product.to].take()? + y,
                        Combine::Multiply => slots[product.to].take()? * y,
                    };
                    (product.to, combined)
                }
                Step::Attend(attention) => {
                    let attend =
                        |input: &mut Input<'_>, qkv| Some(self.attend(attention, qkv, input.cache));
                    (
                        Slot::Attended,
                        by_sequence(inputs, slots[Slot::Qkv].take()?, attend)?,
                    )
                }
                Step::Convolve { layer } => {
                    let convolve = |input: &mut Input<'_>, gates| {
                        Some(self.convolve(layer, gates, input.cache))
                    };
                    (
                        Slot::Convolved,
                        by_sequence(inputs, slots[Slot::Gates].take()?, convolve)?,
                    )
                }
                Step::Route { layer } => {
                    let router = self
                        .weights
                        .router(layer)
                        .clone()
                        .reshape([experts, width])
                        .transpose();
                    let (scores, indices) = slots[Slot::Normed]
                        .clone()?
                        .matmul(router)
                        .topk_with_indices(active_experts, 1);
                    extras.routes.push(indices);
                    shares = Some(activation::softmax(scores, 1));
                    continue;
                }
                Step::Mix { scale } => {
                    let results =
                        slots[Slot::ExpertResults]
                            .take()?
                            .reshape([count, active_experts, width]);
                    let mixed = (results * shares.take()?.unsqueeze_dim(2))
                        .sum_dim(1)
                        .reshape([count, width]);
                    (Slot::Stream, slots[Slot::Stream].take()? + mixed * scale)
                }
                Step::KeepOutputs => {
                    let last = |&mut Input {
                                    tokens, outputs, ..
                                }: &mut Input<'_>,
                                rows: Tensor<2>| {
                        (outputs > 0).then(|| rows.narrow(0, tokens.len() - outputs, outputs))
                    };
                    (
                        Slot::Stream,
                        by_sequence(inputs, slots[Slot::Stream].take()?, last)?,
                    )
                }
            };
            slots[slot] = Some(values);
        }
        slots[output.slot()].take()
    }
}
