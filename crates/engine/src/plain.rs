//! The decoder in plain scalar code. It is slow and easy to check, and the real backends must agree with it.

use photofinish_protocol::{Precision, TokenId};

use crate::{Backend, Decoder, Device, Error, Linear, Norm, Output, Rows, Shape, Step, Weights, math};

pub struct PlainDevice;

/// Row-major f32, whatever the precision.
pub struct PlainMatrix {
    columns: usize,
    values: Vec<f32>,
}

impl PlainMatrix {
    fn times(&self, x: &[f32], bias: &[f32]) -> Vec<f32> {
        self.values.chunks(self.columns).zip(bias).map(|(row, bias)| dot(row, x) + bias).collect()
    }
}

impl Device for PlainDevice {
    type Matrix = PlainMatrix;
    type Backend = Plain;

    fn allocate(&self, shape: Shape, _: Precision) -> Result<PlainMatrix, Error> {
        Ok(PlainMatrix { columns: shape.columns, values: math::zeros(shape.rows * shape.columns)? })
    }

    fn write_rows(&self, matrix: &mut PlainMatrix, first_row: usize, rows: Rows<'_>) {
        let values = match rows {
            Rows::F32(values) => values.to_vec(),
            Rows::Int8(blocks) => blocks.iter().flat_map(|block| block.dequantize()).collect(),
        };
        matrix.values[first_row * matrix.columns..][..values.len()].copy_from_slice(&values);
    }

    fn assemble(self, decoder: Decoder, weights: Weights<PlainMatrix>) -> Result<Plain, Error> {
        Ok(Plain { logit_bias: vec![0.0; decoder.vocabulary], decoder, weights })
    }
}

pub struct Plain {
    decoder: Decoder,
    weights: Weights<PlainMatrix>,
    logit_bias: Vec<f32>,
}

/// By position, then by layer: the query, key and value.
type Cache = Vec<Vec<Vec<f32>>>;

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>() as f32
}

fn apply(linear: &Linear<PlainMatrix>, x: &[f32]) -> Vec<f32> {
    linear.matrix.times(x, &linear.bias)
}

fn add(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn gelu(x: f32) -> f32 {
    0.5 * x * (1.0 + ((2.0 / std::f32::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3))).tanh())
}

impl Plain {
    fn normalize(&self, norm: &Norm, x: &[f32]) -> Vec<f32> {
        let mean = if self.decoder.centred { x.iter().sum::<f32>() / x.len() as f32 } else { 0.0 };
        let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / x.len() as f32;
        let deviation = (variance + self.decoder.norm_epsilon).sqrt();
        (0..x.len()).map(|i| (x[i] - mean) / deviation * norm.gain[i] + norm.bias[i]).collect()
    }

    /// Turns the queries and keys by their position.
    fn rotate(&self, qkv: &mut [f32], position: usize) {
        let Decoder { heads, kv_heads, head_width, .. } = self.decoder;
        let (cosines, sines) = self.weights.positions[position * head_width..].split_at(head_width / 2);
        for head in qkv.chunks_mut(head_width).take(heads + kv_heads) {
            for i in 0..head_width / 2 {
                let (a, b) = (head[i], head[i + head_width / 2]);
                head[i] = a * cosines[i] - b * sines[i];
                head[i + head_width / 2] = b * cosines[i] + a * sines[i];
            }
        }
    }

    /// What the newest position reads from all positions.
    fn attend(&self, cache: &Cache, layer: usize) -> Vec<f32> {
        let Decoder { heads, kv_heads, head_width, .. } = self.decoder;
        let mut mixed = Vec::new();
        for head in 0..heads {
            let shared = head / (heads / kv_heads);
            let places = [head, heads + shared, heads + kv_heads + shared];
            let part =
                |position: usize, which: usize| &cache[position][layer][places[which] * head_width..][..head_width];
            let query = part(cache.len() - 1, 0);
            let scores: Vec<f32> =
                (0..cache.len()).map(|position| dot(query, part(position, 1)) / (head_width as f32).sqrt()).collect();
            let most = math::max(&scores);
            let shares: Vec<f32> = scores.iter().map(|score| (score - most).exp()).collect();
            let total: f32 = shares.iter().sum();
            mixed.extend((0..head_width).map(|i| {
                shares.iter().enumerate().map(|(position, share)| share / total * part(position, 2)[i]).sum::<f32>()
            }));
        }
        mixed
    }

    /// The final hidden state after one more token.
    fn forward(&self, cache: &mut Cache, token: TokenId) -> Vec<f32> {
        let (weights, width, position) = (&self.weights, self.decoder.width, cache.len());
        let is_rotary = self.decoder.rotary_base.is_some();
        let mut x = weights.table.values[token.index() * width..][..width].to_vec();
        if !is_rotary {
            x = add(&x, &weights.positions[position * width..]);
        }
        cache.push(Vec::new());
        for (index, layer) in weights.layers.iter().enumerate() {
            let mut qkv = apply(&layer.qkv, &self.normalize(&layer.attention_norm, &x));
            if is_rotary {
                self.rotate(&mut qkv, position);
            }
            cache[position].push(qkv);
            x = add(&x, &apply(&layer.attention_out, &self.attend(cache, index)));
            let normed = self.normalize(&layer.feed_norm, &x);
            let up = apply(&layer.up, &normed).into_iter();
            let inner: Vec<f32> = match &layer.gate {
                Some(gate) => {
                    up.zip(apply(gate, &normed)).map(|(up, gate)| up * gate / (1.0 + (-gate).exp())).collect()
                }
                None => up.map(gelu).collect(),
            };
            x = add(&x, &apply(&layer.down, &inner));
        }
        self.normalize(&weights.final_norm, &x)
    }
}

impl Backend for Plain {
    type Cache = Cache;

    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn weight_bytes(&self) -> u64 {
        4 * self.weights.total(|matrix| matrix.values.len() as u64, |vector| vector.len() as u64)
    }

    fn new_cache(&mut self, capacity: usize) -> Result<Cache, Error> {
        Ok(Vec::with_capacity(capacity))
    }

    fn fork(&mut self, cache: &Cache) -> Result<Cache, Error> {
        Ok(cache.clone())
    }

    fn truncate(&mut self, cache: &mut Cache, tokens: usize) {
        cache.truncate(tokens);
    }

    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error> {
        self.logit_bias = bias;
        Ok(())
    }

    async fn run(&mut self, steps: &mut [Step<'_, Cache>], output: Output) -> Result<Vec<f32>, Error> {
        let mut rows = Vec::new();
        for step in steps {
            let states: Vec<_> = step.tokens.iter().map(|&token| self.forward(step.cache, token)).collect();
            for state in &states[states.len() - step.outputs..] {
                match output {
                    Output::Hidden => rows.extend(state),
                    Output::Logits => rows.extend(self.weights.head().times(state, &self.logit_bias)),
                }
            }
        }
        Ok(rows)
    }
}
