//! The steps in burn's own tensor operations, as anyone would first write it: f32, nothing fused, and the logits
//! read back for each token. The kernels are tested against it, and timed against it.

use burn::tensor::{Bool, Int, Tensor, TensorData, activation};
use cubecl::wgpu::WgpuDevice;
use photofinish_engine::matrix::Matrix;
use photofinish_engine::steps::{self, Attention, Combine, NormId, Product, Slot, Slots, Step};
use photofinish_engine::{
    Activation, Backend, Device, Error, Format, MatrixKind, NormKind, NormSpec, Output, Part, Rotations, Rows,
    SequenceInput, Shape, Sizes, Spec, Weights,
};

use crate::GpuDevice;
use crate::connection::Connection;

/// Quantized weights are widened to f32.
#[derive(Clone)]
pub struct BaselineDevice {
    connection: Connection,
    burn: burn::tensor::Device,
}

impl From<&GpuDevice> for BaselineDevice {
    fn from(device: &GpuDevice) -> Self {
        Self { connection: device.connection.clone(), burn: WgpuDevice::default().into() }
    }
}

impl BaselineDevice {
    fn table(&self, values: Vec<f32>, columns: usize) -> Tensor<2> {
        let rows = values.len() / columns;
        Tensor::from_data(TensorData::new(values, [rows, columns]), &self.burn)
    }
}

impl Device for BaselineDevice {
    type Matrix = Matrix;
    type Backend = Baseline;

    fn allocate(&self, shape: Shape, format: Format) -> Result<Matrix, Error> {
        Matrix::zeros(shape, format)
    }

    fn write_rows(&self, matrix: &mut Matrix, first_row: usize, rows: Rows<'_>) {
        matrix.write_rows(first_row, rows);
    }

    fn assemble(self, spec: Spec, weights: Weights<Matrix>) -> Result<Baseline, Error> {
        let rotations = Rotations::new(&spec, &weights.positions);
        let weights = weights.try_map::<_, _, Error>(
            |matrix| Ok(self.table(matrix.values(0..matrix.shape.rows), matrix.shape.columns)),
            // burn has no empty tensors, and nothing reads such a vector.
            |vector| {
                Ok(if vector.is_empty() { self.table(vec![0.0], 1) } else { self.table(vector.clone(), vector.len()) })
            },
        )?;
        let logit_bias = self.table(vec![0.0; spec.sizes.vocabulary], spec.sizes.vocabulary);
        self.connection.check().map(|()| Baseline {
            device: self,
            steps: steps::lower(&spec),
            spec,
            weights,
            rotations,
            logit_bias,
        })
    }
}

pub struct Baseline {
    device: BaselineDevice,
    spec: Spec,
    steps: Vec<Step>,
    /// A vector is a table of one row.
    weights: Weights<Tensor<2>, Tensor<2>>,
    /// `weights.positions` has a copy.
    rotations: Rotations,
    logit_bias: Tensor<2>,
}

#[derive(Clone, Default)]
pub struct Cache {
    tokens: usize,
    /// By layer: `[2 × kv_heads, at least tokens, head_width]`, the keys and then the values. For a convolution, `[1, at least tokens, width]`.
    layers: Vec<Tensor<3>>,
}

impl Baseline {
    fn normalize(&self, id: NormId, spec: NormSpec, x: Tensor<2>) -> Tensor<2> {
        let norm = self.weights.norm(id);
        let x = if spec.kind == NormKind::Layer { x.clone() - x.mean_dim(1) } else { x };
        let deviation = (x.clone().square().mean_dim(1) + spec.epsilon).sqrt();
        x / deviation * norm.gain.clone() + norm.bias.clone()
    }

    fn normalize_heads(&self, layer: usize, epsilon: f32, qkv: Tensor<2>) -> Tensor<2> {
        let (sizes, tokens) = (self.spec.sizes, qkv.dims()[0]);
        let part = |id, first, width: usize| {
            let heads =
                qkv.clone().narrow(1, first, width).reshape([tokens * width / sizes.head_width, sizes.head_width]);
            self.normalize(id, NormSpec { kind: NormKind::Rms, epsilon }, heads).reshape([tokens, width])
        };
        let (queries, keys) = (sizes.query_width(), sizes.kv_width());
        let values = qkv.clone().narrow(1, queries + keys, keys);
        Tensor::cat(vec![part(NormId::Query(layer), 0, queries), part(NormId::Key(layer), queries, keys), values], 1)
    }

    /// `[tokens, row]`: these positions' rows of `weights.positions`.
    fn positions(&self, row: usize, cached: usize, tokens: usize) -> Tensor<2> {
        self.weights.positions.clone().narrow(1, cached * row, tokens * row).reshape([tokens, row])
    }

    /// `chosen` is `[tokens, active_experts]`.
    fn multiply(&self, product: Product, x: Tensor<2>, chosen: Option<&Tensor<2, Int>>) -> Tensor<2> {
        let (bands, bias) = self.weights.operands(product, &self.logit_bias);
        let times = |band: &Tensor<2>| x.clone().matmul(band.clone().transpose());
        let y = match (bands, chosen.filter(|_| product.is_sparse())) {
            ([stacked], Some(chosen)) => {
                let ([rows, columns], [tokens, active], experts) =
                    (stacked.dims(), chosen.dims(), self.spec.sizes.experts);
                let of_token = |token| {
                    let own = chosen.clone().narrow(0, token, 1).reshape([active]);
                    let inputs = x.clone().narrow(0, token, 1).reshape([x.dims()[1] / columns, columns, 1]);
                    let matrices = stacked.clone().reshape([experts, rows / experts, columns]).select(0, own);
                    matrices.matmul(inputs).reshape([1, active * rows / experts])
                };
                Tensor::cat((0..tokens).map(of_token).collect(), 0)
            }
            ([whole], None) => times(whole) + bias.clone(),
            _ => Tensor::cat(bands.iter().map(times).collect(), 1) + bias.clone(),
        };
        let y = match product.activation {
            None => y,
            Some(Activation::Gelu) => activation::gelu_approximate(y),
            Some(Activation::Silu) => activation::silu(y),
        };
        if product.scale == 1.0 { y } else { y * product.scale }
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
        let (width, tokens, taps) = (self.spec.sizes.width, gates.dims()[0], self.weights.taps(layer));
        let (count, [before, after, x]) =
            (taps.dims()[1] / width, [0, 1, 2].map(|part| gates.clone().narrow(1, part * width, width)));
        let kept = self.keep(cache, layer, (before * x).unsqueeze_dim(0)).squeeze_dim(0);
        let padded = Tensor::cat(vec![self.device.table(vec![0.0; count * width], width), kept], 0);
        let taps = taps.clone().reshape([width, count]).transpose();
        let term = |tap| padded.clone().narrow(0, cache.tokens + 1 + tap, tokens) * taps.clone().narrow(0, tap, 1);
        (1..count).fold(term(0), |sum, tap| sum + term(tap)) * after
    }

    /// From `[tokens, qkv_width]` to `[tokens, query_width]`.
    fn attend(&self, attention: Attention, qkv: Tensor<2>, cache: &mut Cache) -> Tensor<2> {
        let (Sizes { heads, kv_heads, head_width, .. }, layer) = (self.spec.sizes, attention.layer);
        let (tokens, seen) = (qkv.dims()[0], cache.tokens + qkv.dims()[0]);
        let qkv = qkv.reshape([tokens, heads + 2 * kv_heads, head_width]).swap_dims(0, 1);
        let mut turned = qkv.clone().narrow(0, 0, heads + kv_heads);
        if let Some(table) = attention.rotations {
            let positions = self.positions(self.rotations.stride(), cache.tokens, tokens).narrow(1, table, head_width);
            let halves =
                |all: Tensor<3>| [0, 1].map(|half| all.clone().narrow(2, half * head_width / 2, head_width / 2));
            let ([a, b], [cos, sin]) = (halves(turned), halves(positions.unsqueeze_dim(0)));
            turned = Tensor::cat(vec![a.clone() * cos.clone() - b.clone() * sin.clone(), b * cos + a * sin], 2);
        }
        let new =
            Tensor::cat(vec![turned.clone().narrow(0, heads, kv_heads), qkv.narrow(0, heads + kv_heads, kv_heads)], 0);
        let kept = self.keep(cache, layer, new);

        let queries = turned.narrow(0, 0, heads).reshape([kv_heads, heads / kv_heads * tokens, head_width]);
        let mut scores = queries.matmul(kept.clone().narrow(0, 0, kv_heads).transpose()) / attention.score_divisor;
        let (shape, burn) = ([tokens, seen], &self.device.burn);
        let later = (tokens > 1).then(|| Tensor::<2, Bool>::tril_mask(shape, cache.tokens as i64, burn));
        let earlier = (seen > attention.window)
            .then(|| Tensor::triu_mask(shape, cache.tokens as i64 + 1 - attention.window as i64, burn));
        for hidden in later.into_iter().chain(earlier) {
            let hidden = hidden.repeat_dim(0, heads / kv_heads).unsqueeze_dim::<3>(0).expand(scores.dims());
            scores = scores.mask_fill(hidden, -1e30);
        }
        let mixed = activation::softmax(scores, 2).matmul(kept.narrow(0, kv_heads, kv_heads));
        mixed.reshape([heads, tokens, head_width]).swap_dims(0, 1).reshape([tokens, heads * head_width])
    }

    /// The output rows, if there are any.
    fn forward(
        &self,
        SequenceInput { cache, tokens, outputs }: &mut SequenceInput<'_, Cache>,
        output: Output,
    ) -> Option<Tensor<2>> {
        let (mut slots, count) = (Slots::<Option<Tensor<2>>>::default(), tokens.len());
        let (Sizes { width, experts, active_experts, .. }, mut chosen, mut shares) = (self.spec.sizes, None, None);
        for &step in output.steps(&self.steps) {
            let (slot, values) = match step {
                Step::Embed { scale, adds_positions } => {
                    let ids = TensorData::new(tokens.iter().map(|id| id.0 as i32).collect(), [count]);
                    let x = self.weights.table.clone().select(0, Tensor::<1, Int>::from_data(ids, &self.device.burn))
                        * scale;
                    let positions = || self.positions(width, cache.tokens, count);
                    (Slot::Stream, if adds_positions { x + positions() } else { x })
                }
                Step::Normalize(id, spec) => (Slot::Normed, self.normalize(id, spec, slots[Slot::Stream].clone()?)),
                Step::AddNormalized(id, spec) => {
                    (Slot::Stream, slots[Slot::Stream].take()? + self.normalize(id, spec, slots[Slot::Normed].take()?))
                }
                Step::NormalizeHeads { layer, epsilon } => {
                    (Slot::Qkv, self.normalize_heads(layer, epsilon, slots[Slot::Qkv].take()?))
                }
                Step::Multiply(product) => {
                    let y = self.multiply(product, slots[product.from].clone()?, chosen.as_ref());
                    let combined = match product.combine {
                        Combine::Replace => y,
                        Combine::Add => slots[product.to].take()? + y,
                        Combine::Multiply => slots[product.to].take()? * y,
                    };
                    (product.to, combined)
                }
                Step::Attend(attention) => (Slot::Attended, self.attend(attention, slots[Slot::Qkv].take()?, cache)),
                Step::Convolve { layer } => (Slot::Convolved, self.convolve(layer, slots[Slot::Gates].take()?, cache)),
                Step::Route { layer } => {
                    let router = self.weights.router(layer).clone().reshape([experts, width]).transpose();
                    let (scores, indices) =
                        slots[Slot::Normed].clone()?.matmul(router).topk_with_indices(active_experts, 1);
                    (chosen, shares) = (Some(indices), Some(activation::softmax(scores, 1)));
                    continue;
                }
                Step::Mix { scale } => {
                    let results = slots[Slot::ExpertResults].take()?.reshape([count, active_experts, width]);
                    let mixed = (results * shares.take()?.unsqueeze_dim(2)).sum_dim(1).reshape([count, width]);
                    (Slot::Stream, slots[Slot::Stream].take()? + mixed * scale)
                }
                Step::KeepOutputs if *outputs == 0 => return None,
                Step::KeepOutputs => (Slot::Stream, slots[Slot::Stream].take()?.narrow(0, count - *outputs, *outputs)),
            };
            slots[slot] = Some(values);
        }
        slots[output.slot()].take()
    }
}

impl Backend for Baseline {
    type Cache = Cache;

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn weight_bytes(&self) -> u64 {
        let bytes = |table: &Tensor<2>| 4 * table.dims().iter().product::<usize>() as u64;
        self.weights.total(bytes, bytes)
    }

    fn fork(&mut self, cache: &Cache) -> Result<Cache, Error> {
        Ok(cache.clone())
    }

    fn truncate(&mut self, cache: &mut Cache, tokens: usize) {
        cache.tokens = cache.tokens.min(tokens);
    }

    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error> {
        self.logit_bias = self.device.table(bias, self.spec.sizes.vocabulary);
        Ok(())
    }

    fn swap_part(&mut self, other: &mut Self, part: Part) {
        self.weights.swap_part(&mut other.weights, part);
        if part == Part::Kind(MatrixKind::Vocabulary) {
            std::mem::swap(&mut self.logit_bias, &mut other.logit_bias);
        }
    }

    async fn run_into(
        &mut self,
        inputs: &mut [SequenceInput<'_, Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        let failed = |error: &dyn std::fmt::Debug| Error::Gpu(format!("{error:?}"));
        rows.clear();
        for input in inputs {
            if self.rotations.reach((input.cache.tokens + input.tokens.len()).next_multiple_of(1024)) {
                self.weights.positions =
                    self.device.table(self.rotations.table().to_vec(), self.rotations.table().len());
            }
            let out = self.forward(input, output);
            input.cache.tokens += input.tokens.len();
            if let Some(out) = out {
                let data = out.into_data_async().await.map_err(|error| failed(&error))?;
                rows.extend(data.try_into_vec::<f32>().map_err(|error| failed(&error))?);
            }
        }
        self.device.connection.check()
    }
}
