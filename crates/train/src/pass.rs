//! The steps in burn's own tensor operations, as anyone would first write them: in f32, with
//! nothing fused. So burn can differentiate them.

use std::collections::HashMap;

use burn::tensor::{Bool, Int, Tensor, TensorData, activation};
use photofinish_engine::lower;
use photofinish_engine::steps::{Attention, Combine, NormId, Product, Slot, Slots, Step};
use photofinish_engine::{
    Activation, FieldHead, MatrixKind, NormKind, NormSpec, Output, Rotations, SequenceInput, Sizes,
    Snapshots, Spec, Weights,
};

use crate::BurnDevice;
use crate::recurrence::{Recurrence, State};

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
    /// The host's copy, in a lane.
    pub(crate) field_head: Option<FieldHead>,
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

/// What the steps hand on to each other.
#[derive(Default)]
struct Activations {
    slots: Slots<Option<Tensor<2>>>,
    /// Of the experts that the latest router chose.
    shares: Option<Tensor<2>>,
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
    let mut parts = Vec::new();
    let mut first = 0;
    for input in inputs {
        let own = rows.clone().narrow(0, first, input.tokens.len());
        first += input.tokens.len();
        parts.extend(work(input, own));
    }
    joined(parts)
}

/// The last of a sequence's rows, as many as it asks for.
fn output_rows(input: &mut Input<'_>, rows: Tensor<2>) -> Option<Tensor<2>> {
    let first = input.tokens.len() - input.outputs;
    (input.outputs > 0).then(|| rows.narrow(0, first, input.outputs))
}

fn combine(how: Combine, earlier: Option<Tensor<2>>, result: Tensor<2>) -> Option<Tensor<2>> {
    Some(match how {
        Combine::Replace => result,
        Combine::Add => earlier? + result,
        Combine::Multiply => earlier? * result,
    })
}

/// RoPE. `rotations` has the cosines of each position, and then its sines.
fn rotate(heads: Tensor<3>, rotations: Tensor<2>) -> Tensor<3> {
    let [a, b] = halves(heads);
    let [cos, sin] = halves(rotations.unsqueeze_dim(0));
    let first = a.clone() * cos.clone() - b.clone() * sin.clone();
    let second = b * cos + a * sin;
    Tensor::cat(vec![first, second], 2)
}

fn halves(heads: Tensor<3>) -> [Tensor<3>; 2] {
    let half = heads.dims()[2] / 2;
    [0, half].map(|first| heads.clone().narrow(2, first, half))
}

#[derive(Clone, Default)]
pub struct Cache {
    pub(crate) tokens: usize,
    /// By layer: `[2 × kv_heads, at least tokens, head_width]`, the keys and then the values. For
    /// a convolution, `[1, at least tokens, width]`.
    layers: Vec<Tensor<3>>,
    /// By recurrent layer.
    pub(crate) states: HashMap<usize, State>,
    pub(crate) snapshots: Snapshots<HashMap<usize, State>>,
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
            field_head: None,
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
            ([stacked], Some(chosen)) => self.multiply_routed(stacked, &x, chosen),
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

    /// `stacked` has the rows of all experts. Each token goes through those that it has chosen.
    fn multiply_routed(
        &self,
        stacked: &Tensor<2>,
        x: &Tensor<2>,
        chosen: &Tensor<2, Int>,
    ) -> Tensor<2> {
        let experts = self.spec.sizes.experts;
        let [all_rows, columns] = stacked.dims();
        let rows = all_rows / experts;
        let [tokens, active] = chosen.dims();
        let mut results = Vec::new();
        for token in 0..tokens {
            let own = chosen.clone().narrow(0, token, 1).reshape([active]);
            let inputs = x.clone().narrow(0, token, 1);
            let inputs = inputs.reshape([x.dims()[1] / columns, columns, 1]);
            let matrices = stacked.clone().reshape([experts, rows, columns]);
            let result = matrices.select(0, own).matmul(inputs);
            results.push(result.reshape([1, active * rows]));
        }
        Tensor::cat(results, 0)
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

    fn gate(&self, gated: Tensor<2>, attended: Tensor<2>) -> Tensor<2> {
        let count = self.spec.sizes.attention_gates;
        let [tokens, width] = attended.dims();
        let shares = activation::sigmoid(gated.narrow(1, 0, count)).unsqueeze_dim(2);
        (attended.reshape([tokens, count, width / count]) * shares).reshape([tokens, width])
    }

    fn recur(&self, layer: usize, epsilon: f32, rows: Tensor<2>, cache: &mut Cache) -> Tensor<2> {
        let recurrence = Recurrence {
            sizes: self.spec.sizes.recurrent,
            vectors: self.weights.recurrence(layer),
            epsilon,
        };
        let kept = cache.states.remove(&layer).filter(|_| cache.tokens > 0);
        let mut state = kept.unwrap_or_else(|| recurrence.start(&self.device));
        let results = recurrence.run(rows, &mut state);
        cache.states.insert(layer, state);
        results
    }

    /// From `[tokens, qkv_width]` to `[tokens, query_width]`.
    fn attend(&self, attention: Attention, qkv: Tensor<2>, cache: &mut Cache) -> Tensor<2> {
        let Sizes {
            heads,
            kv_heads,
            head_width,
            ..
        } = self.spec.sizes;
        let tokens = qkv.dims()[0];
        let sharing = heads / kv_heads;
        let qkv = qkv
            .reshape([tokens, heads + 2 * kv_heads, head_width])
            .swap_dims(0, 1);
        let mut queries_and_keys = qkv.clone().narrow(0, 0, heads + kv_heads);
        if let Some(table) = attention.rotations {
            let rotations = self.positions(self.rotations.stride(), cache.tokens, tokens);
            queries_and_keys = rotate(queries_and_keys, rotations.narrow(1, table, head_width));
        }
        let new_keys = queries_and_keys.clone().narrow(0, heads, kv_heads);
        let new_values = qkv.narrow(0, heads + kv_heads, kv_heads);
        let new = Tensor::cat(vec![new_keys, new_values], 0);
        let kept = self.keep(cache, attention.layer, new);

        let queries = queries_and_keys.narrow(0, 0, heads);
        let queries = queries.reshape([kv_heads, sharing * tokens, head_width]);
        let keys = kept.clone().narrow(0, 0, kv_heads);
        let values = kept.narrow(0, kv_heads, kv_heads);
        let mut scores = queries.matmul(keys.transpose()) / attention.score_divisor;
        for mask in self.masks(attention, cache.tokens, tokens) {
            let mask = mask.repeat_dim(0, sharing).unsqueeze_dim::<3>(0);
            let mask = mask.expand(scores.dims());
            scores = scores.mask_fill(mask, -1e30);
        }
        let mixed = activation::softmax(scores, 2).matmul(values);
        mixed
            .reshape([heads, tokens, head_width])
            .swap_dims(0, 1)
            .reshape([tokens, heads * head_width])
    }

    /// An encoder's attention, which needs no cache. Neighbouring texts of one length go together.
    fn attend_in_texts(
        &self,
        attention: Attention,
        qkv: Tensor<2>,
        inputs: &[Input<'_>],
    ) -> Option<Tensor<2>> {
        let Sizes {
            heads, head_width, ..
        } = self.spec.sizes;
        let mut parts = Vec::new();
        let mut first = 0;
        for alike in inputs.chunk_by(|one, next| one.tokens.len() == next.tokens.len()) {
            let shape = [alike.len(), alike[0].tokens.len(), 3 * heads, head_width];
            let rows = shape[0] * shape[1];
            let own = qkv
                .clone()
                .narrow(0, first, rows)
                .reshape(shape)
                .swap_dims(1, 2);
            let [queries, keys, values] =
                [0, 1, 2].map(|part| own.clone().narrow(1, part * heads, heads));
            let scores = queries.matmul(keys.transpose()) / attention.score_divisor;
            let mixed = activation::softmax(scores, 3).matmul(values);
            parts.push(mixed.swap_dims(1, 2).reshape([rows, heads * head_width]));
            first += rows;
        }
        joined(parts)
    }

    /// What each new token may not see: later positions, and those before its window.
    fn masks(&self, attention: Attention, cached: usize, tokens: usize) -> Vec<Tensor<2, Bool>> {
        let shape = [tokens, cached + tokens];
        let mut masks = Vec::new();
        if tokens > 1 && attention.is_causal {
            masks.push(Tensor::tril_mask(shape, cached as i64, &self.device.burn));
        }
        if cached + tokens > attention.window {
            let first = cached as i64 + 1 - attention.window as i64;
            masks.push(Tensor::triu_mask(shape, first, &self.device.burn));
        }
        masks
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
        for input in inputs.iter_mut() {
            input.cache.tokens += input.tokens.len();
        }
        rows
    }

    fn run_steps(
        &self,
        inputs: &mut [Input<'_>],
        output: Output,
        extras: &mut Extras,
    ) -> Option<Tensor<2>> {
        let mut activations = Activations::default();
        for &step in output.steps(&self.steps) {
            self.run(step, inputs, extras, &mut activations)?;
        }
        activations.slots[output.slot()].take()
    }

    /// `None` once no row is left to work on.
    fn run(
        &self,
        step: Step,
        inputs: &mut [Input<'_>],
        extras: &mut Extras,
        activations: &mut Activations,
    ) -> Option<()> {
        let Activations { slots, shares } = activations;
        match step {
            Step::Embed {
                scale,
                adds_positions,
            } => {
                let mut rows = self.token_rows(inputs) * scale;
                if adds_positions {
                    rows = rows + self.position_rows(inputs, extras.positions)?;
                }
                slots[Slot::Stream] = Some(rows);
            }
            Step::Normalize(id, spec) => {
                let stream = slots[Slot::Stream].clone()?;
                slots[Slot::Normed] = Some(self.normalize(id, spec, stream));
            }
            Step::NormalizeStream(id, spec) => {
                let stream = slots[Slot::Stream].take()?;
                slots[Slot::Stream] = Some(self.normalize(id, spec, stream));
            }
            Step::AddNormalized(id, spec) => {
                let term = self.normalize(id, spec, slots[Slot::Normed].take()?);
                slots[Slot::Stream] = Some(slots[Slot::Stream].take()? + term);
            }
            Step::NormalizeHeads { layer, epsilon } => {
                let qkv = slots[Slot::Qkv].take()?;
                slots[Slot::Qkv] = Some(self.normalize_heads(layer, epsilon, qkv));
            }
            Step::Multiply(product) => {
                let x = slots[product.from].clone()?;
                let y = self.multiply(product, x, extras.routes.last());
                slots[product.to] = combine(product.combine, slots[product.to].take(), y);
            }
            Step::Attend(attention) if self.spec.gives_states() => {
                let qkv = slots[Slot::Qkv].take()?;
                slots[Slot::Attended] = self.attend_in_texts(attention, qkv, inputs);
            }
            Step::Attend(attention) => {
                let qkv = slots[Slot::Qkv].take()?;
                slots[Slot::Attended] = by_sequence(inputs, qkv, |input, qkv| {
                    Some(self.attend(attention, qkv, input.cache))
                });
            }
            Step::Convolve { layer } => {
                let gates = slots[Slot::Gates].take()?;
                slots[Slot::Convolved] = by_sequence(inputs, gates, |input, gates| {
                    Some(self.convolve(layer, gates, input.cache))
                });
            }
            Step::Ungate => {
                let gated = slots[Slot::GatedQkv].clone()?;
                let sizes = self.spec.sizes;
                slots[Slot::Qkv] = Some(gated.narrow(1, sizes.attention_gates, sizes.qkv_width()));
            }
            Step::Gate => {
                let gated = slots[Slot::GatedQkv].take()?;
                slots[Slot::Attended] = Some(self.gate(gated, slots[Slot::Attended].take()?));
            }
            Step::Recur { layer, epsilon } => {
                let rows = slots[Slot::RecurrenceInput].take()?;
                slots[Slot::Recurred] = by_sequence(inputs, rows, |input, rows| {
                    Some(self.recur(layer, epsilon, rows, input.cache))
                });
            }
            Step::Route { layer } => {
                let (scores, chosen) = self.route(layer, slots[Slot::Normed].clone()?);
                extras.routes.push(chosen);
                *shares = Some(activation::softmax(scores, 1));
            }
            Step::Mix { scale } => {
                let mixed = self.mix(slots[Slot::ExpertResults].take()?, shares.take()?);
                slots[Slot::Stream] = Some(slots[Slot::Stream].take()? + mixed * scale);
            }
            Step::KeepOutputs => {
                let stream = slots[Slot::Stream].take()?;
                slots[Slot::Stream] = Some(by_sequence(inputs, stream, output_rows)?);
            }
        }
        Some(())
    }

    fn token_rows(&self, inputs: &[Input<'_>]) -> Tensor<2> {
        let tokens = inputs.iter().flat_map(|input| input.tokens);
        self.rows_of(self.weights.table.clone(), tokens.map(|id| id.index()))
    }

    /// The scores and the indices of each token's best experts.
    fn route(&self, layer: usize, x: Tensor<2>) -> (Tensor<2>, Tensor<2, Int>) {
        let sizes = self.spec.sizes;
        let router = self.weights.router(layer).clone();
        let router = router.reshape([sizes.experts, sizes.width]).transpose();
        x.matmul(router).topk_with_indices(sizes.active_experts, 1)
    }

    /// `shares` is `[tokens, active_experts]`.
    fn mix(&self, results: Tensor<2>, shares: Tensor<2>) -> Tensor<2> {
        let width = self.spec.sizes.width;
        let [tokens, active] = shares.dims();
        let weighted = results.reshape([tokens, active, width]) * shares.unsqueeze_dim(2);
        weighted.sum_dim(1).reshape([tokens, width])
    }
}
