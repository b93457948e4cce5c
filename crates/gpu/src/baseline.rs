//! The decoder in burn's own tensor operations, as anyone would first write it: f32, nothing fused, and the logits
//! read back for each token. The kernels are tested against it, and timed against it.

use burn::tensor::{Bool, Int, Tensor, TensorData, activation};
use cubecl::wgpu::WgpuDevice;
use photofinish_engine::matrix::Matrix;
use photofinish_engine::{
    Backend, Decoder, Device, Error, Linear, MatrixKind, Norm, Output, Part, Precision, Rows, Shape, Step, TokenId,
    Weights,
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

    fn allocate(&self, shape: Shape, precision: Precision) -> Result<Matrix, Error> {
        Matrix::zeros(shape, precision)
    }

    fn write_rows(&self, matrix: &mut Matrix, first_row: usize, rows: Rows<'_>) {
        matrix.write_rows(first_row, rows);
    }

    fn assemble(self, decoder: Decoder, weights: Weights<Matrix>) -> Result<Baseline, Error> {
        let weights = weights.try_map::<_, _, Error>(
            |matrix| Ok(self.table(matrix.values(0..matrix.shape.rows), matrix.shape.columns)),
            |vector| Ok(self.table(vector.clone(), vector.len())),
        )?;
        let logit_bias = self.table(vec![0.0; decoder.vocabulary], decoder.vocabulary);
        self.connection.check().map(|()| Baseline { device: self, decoder, weights, logit_bias })
    }
}

pub struct Baseline {
    device: BaselineDevice,
    decoder: Decoder,
    /// A vector is a table of one row.
    weights: Weights<Tensor<2>, Tensor<2>>,
    logit_bias: Tensor<2>,
}

#[derive(Clone, Default)]
pub struct Cache {
    tokens: usize,
    /// By layer: `[2 × kv_heads, at least tokens, head_width]`, the keys and then the values.
    layers: Vec<Tensor<3>>,
}

fn apply(linear: &Linear<Tensor<2>, Tensor<2>>, x: Tensor<2>) -> Tensor<2> {
    x.matmul(linear.matrix.clone().transpose()) + linear.bias.clone()
}

impl Baseline {
    fn normalize(&self, norm: &Norm<Tensor<2>>, x: Tensor<2>) -> Tensor<2> {
        let x = if self.decoder.centred { x.clone() - x.mean_dim(1) } else { x };
        let deviation = (x.clone().square().mean_dim(1) + self.decoder.norm_epsilon).sqrt();
        x / deviation * norm.gain.clone() + norm.bias.clone()
    }

    /// From `[tokens, qkv_width]` to `[tokens, query_width]`. `positions` has the tokens' rows.
    fn attend(&self, qkv: Tensor<2>, positions: &Tensor<2>, cache: &mut Cache, layer: usize) -> Tensor<2> {
        let Decoder { heads, kv_heads, head_width, .. } = self.decoder;
        let (tokens, seen) = (qkv.dims()[0], cache.tokens + qkv.dims()[0]);
        let qkv = qkv.reshape([tokens, heads + 2 * kv_heads, head_width]).swap_dims(0, 1);
        let mut turned = qkv.clone().narrow(0, 0, heads + kv_heads);
        if self.decoder.rotary_base.is_some() {
            let halves =
                |all: Tensor<3>| [0, 1].map(|half| all.clone().narrow(2, half * head_width / 2, head_width / 2));
            let ([a, b], [cos, sin]) = (halves(turned), halves(positions.clone().unsqueeze_dim(0)));
            turned = Tensor::cat(vec![a.clone() * cos.clone() - b.clone() * sin.clone(), b * cos + a * sin], 2);
        }
        let new =
            Tensor::cat(vec![turned.clone().narrow(0, heads, kv_heads), qkv.narrow(0, heads + kv_heads, kv_heads)], 0);
        let kept = match cache.layers.get(layer).filter(|_| cache.tokens > 0) {
            Some(earlier) => Tensor::cat(vec![earlier.clone().narrow(1, 0, cache.tokens), new], 1),
            None => new,
        };
        cache.layers.resize(self.decoder.layers, kept.clone());
        cache.layers[layer] = kept.clone();

        let queries = turned.narrow(0, 0, heads).reshape([kv_heads, heads / kv_heads * tokens, head_width]);
        let mut scores = queries.matmul(kept.clone().narrow(0, 0, kv_heads).transpose()) / (head_width as f32).sqrt();
        if tokens > 1 {
            let later = Tensor::<2, Bool>::tril_mask([tokens, seen], cache.tokens as i64, &self.device.burn);
            let later = later.repeat_dim(0, heads / kv_heads).unsqueeze_dim::<3>(0).expand(scores.dims());
            scores = scores.mask_fill(later, -1e30);
        }
        let mixed = activation::softmax(scores, 2).matmul(kept.narrow(0, kv_heads, kv_heads));
        mixed.reshape([heads, tokens, head_width]).swap_dims(0, 1).reshape([tokens, heads * head_width])
    }

    /// `[tokens, width]`: the stream after the last layer.
    fn forward(&self, cache: &mut Cache, tokens: &[TokenId]) -> Tensor<2> {
        let (decoder, weights) = (&self.decoder, &self.weights);
        let ids = TensorData::new(tokens.iter().map(|id| id.0 as i32).collect(), [tokens.len()]);
        let mut x = weights.table.clone().select(0, Tensor::<1, Int>::from_data(ids, &self.device.burn));
        let row = weights.positions.dims()[1] / decoder.context;
        let positions = weights.positions.clone().reshape([decoder.context, row]).narrow(0, cache.tokens, tokens.len());
        if decoder.rotary_base.is_none() {
            x = x + positions.clone();
        }
        for (index, layer) in weights.layers.iter().enumerate() {
            let qkv = apply(&layer.qkv, self.normalize(&layer.attention_norm, x.clone()));
            x = x + apply(&layer.attention_out, self.attend(qkv, &positions, cache, index));
            let normed = self.normalize(&layer.feed_norm, x.clone());
            let inner = match &layer.gate {
                Some(gate) => activation::silu(apply(gate, normed.clone())) * apply(&layer.up, normed),
                None => activation::gelu_approximate(apply(&layer.up, normed)),
            };
            x = x + apply(&layer.down, inner);
        }
        cache.tokens += tokens.len();
        x
    }
}

impl Backend for Baseline {
    type Cache = Cache;

    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn weight_bytes(&self) -> u64 {
        let bytes = |table: &Tensor<2>| 4 * table.dims().iter().product::<usize>() as u64;
        self.weights.total(bytes, bytes)
    }

    fn new_cache(&mut self, _: usize) -> Result<Cache, Error> {
        Ok(Cache::default())
    }

    fn fork(&mut self, cache: &Cache, _: usize) -> Result<Cache, Error> {
        Ok(cache.clone())
    }

    fn truncate(&mut self, cache: &mut Cache, tokens: usize) {
        cache.tokens = cache.tokens.min(tokens);
    }

    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error> {
        self.logit_bias = self.device.table(bias, self.decoder.vocabulary);
        Ok(())
    }

    fn trade(&mut self, other: &mut Self, part: Part) {
        self.weights.trade(&mut other.weights, part);
        if part == Part::Kind(MatrixKind::Vocabulary) {
            std::mem::swap(&mut self.logit_bias, &mut other.logit_bias);
        }
    }

    async fn run_into(
        &mut self,
        steps: &mut [Step<'_, Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        let failed = |error: &dyn std::fmt::Debug| Error::Gpu(format!("{error:?}"));
        rows.clear();
        for Step { cache, tokens, outputs } in steps {
            let x = self.forward(cache, tokens);
            if *outputs > 0 {
                let mut out = self.normalize(&self.weights.final_norm, x.narrow(0, tokens.len() - *outputs, *outputs));
                if output == Output::Logits {
                    out = out.matmul(self.weights.head().clone().transpose()) + self.logit_bias.clone();
                }
                let data = out.into_data_async().await.map_err(|error| failed(&error))?;
                rows.extend(data.try_into_vec::<f32>().map_err(|error| failed(&error))?);
            }
        }
        self.device.connection.check()
    }
}
