//! The steps in plain code. It is easy to check, and the real backends must agree with it.
//!
//! It gives the same bits on every processor, so it is also where weights under 8 bits are chosen.

use photofinish_protocol::TokenId;
use photofinish_protocol::lens::{MatrixKind, Part};

use super::recurrence::Recurrence;
use crate::lower;
use crate::matrix::Matrix;
use crate::routes::{self, Route};
use crate::steps::{Attention, Combine, NormId, Product, Slot, Slots, Step};
use crate::{
    Activation, Backend, Device, Error, FieldHead, Format, Norm, NormKind, NormSpec, Output,
    Rotations, Rows, SequenceInput, Shape, Sizes, Spec, Weights, math,
};

#[derive(Clone, Copy)]
pub struct PlainDevice;

impl Device for PlainDevice {
    type Matrix = Matrix;
    type Backend = Plain;

    fn allocate(&self, shape: Shape, format: Format) -> Result<Matrix, Error> {
        Matrix::zeros(shape, format)
    }

    fn write_rows(&self, matrix: &mut Matrix, first_row: usize, rows: Rows<'_>) {
        matrix.write_rows(first_row, rows);
    }

    fn assemble(self, spec: Spec, weights: Weights<Matrix>) -> Result<Plain, Error> {
        let steps = lower(&spec);
        let rotations = Rotations::new(&spec, &weights.positions);
        Ok(Plain {
            logit_bias: vec![0.0; spec.sizes.vocabulary],
            steps,
            rotations,
            spec,
            weights,
        })
    }
}

pub struct Plain {
    pub spec: Spec,
    steps: Vec<Step>,
    rotations: Rotations,
    pub weights: Weights<Matrix>,
    pub logit_bias: Vec<f32>,
}

impl Plain {
    /// The same model on another device.
    pub fn copy_to<D: Device>(&self, device: D) -> Result<D::Backend, Error> {
        let weights = self.weights.copy_to(&device)?;
        let mut backend = device.assemble(self.spec.clone(), weights)?;
        backend.set_logit_bias(self.logit_bias.clone())?;
        Ok(backend)
    }
}

impl Weights<Matrix> {
    pub fn copy_to<D: Device>(&self, device: &D) -> Result<Weights<D::Matrix>, Error> {
        self.try_map(|matrix| matrix.copy_to(device), |vector| Ok(vector.clone()))
    }
}

/// By position, then by layer: the key and the value, or what a convolution or a recurrence reads.
type Cache = Vec<Vec<Vec<f32>>>;

// Systems differ in the last bit of these functions, so they are taken in f64, where that is
// rounded away.
pub(super) fn exp(x: f32) -> f32 {
    f64::from(x).exp() as f32
}

pub(super) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

fn tanh(x: f32) -> f32 {
    f64::from(x).tanh() as f32
}

/// `factor × activation(x)`
fn activate(activation: Option<Activation>, x: f32, factor: f32) -> f32 {
    match activation {
        None => factor * x,
        Some(Activation::Silu) => factor * x / (1.0 + exp(-x)),
        Some(Activation::ExactGelu) => factor * math::exact_gelu(x),
        Some(Activation::Gelu) => factor * gelu(x),
    }
}

/// In the approximation by tanh.
fn gelu(x: f32) -> f32 {
    let inner = (2.0 / std::f32::consts::PI).sqrt() * (x + 0.044_715 * x * x * x);
    0.5 * x * (1.0 + tanh(inner))
}

fn add(sums: &mut [f32], terms: &[f32]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += term;
    }
}

fn finish(product: Product, results: &[f32], out: &mut [f32]) {
    for (out, &result) in out.iter_mut().zip(results) {
        *out = match product.combine {
            Combine::Replace => activate(product.activation, result, product.scale),
            Combine::Add => *out + activate(product.activation, result, product.scale),
            Combine::Multiply => activate(product.activation, result, product.scale * *out),
        };
    }
}

fn normalize(spec: NormSpec, norm: &Norm, rows: &[f32]) -> Vec<f32> {
    let mut normed = Vec::new();
    for x in rows.chunks(norm.gain.len()) {
        let mean = if spec.kind == NormKind::Layer {
            x.iter().sum::<f32>() / x.len() as f32
        } else {
            0.0
        };
        let variance = x.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>() / x.len() as f32;
        let deviation = (variance + spec.epsilon).sqrt();
        normed
            .extend((0..x.len()).map(|i| (x[i] - mean) / deviation * norm.gain[i] + norm.bias[i]));
    }
    normed
}

impl Plain {
    /// Returns the output rows. `observe` sees the input rows of each product.
    pub(crate) fn forward(
        &self,
        input: &mut SequenceInput<'_, Cache>,
        output: Output,
        observe: &mut dyn FnMut(Product, &[f32]),
    ) -> Vec<f32> {
        let positions: Vec<_> = (input.cache.len()..).take(input.tokens.len()).collect();
        self.forward_at(input, &positions, output, observe)
    }

    fn forward_at(
        &self,
        input: &mut SequenceInput<'_, Cache>,
        positions: &[usize],
        output: Output,
        observe: &mut dyn FnMut(Product, &[f32]),
    ) -> Vec<f32> {
        let SequenceInput {
            cache,
            tokens,
            outputs,
        } = input;
        let sizes = self.spec.sizes;
        let start = cache.len();
        let mut slots = Slots::<Vec<f32>>::default();
        let mut routes = Vec::new();
        cache.resize(start + tokens.len(), Vec::new());
        for &step in output.steps(&self.steps) {
            let stream = &slots[Slot::Stream];
            let normed = &slots[Slot::Normed];
            match step {
                Step::Embed {
                    scale,
                    adds_positions,
                } => {
                    let positions = if adds_positions { positions } else { &[] };
                    slots[Slot::Stream] = self.embed(tokens, positions, scale);
                }
                Step::Normalize(id, spec) => slots[Slot::Normed] = self.norm(id, spec, stream),
                Step::NormalizeStream(id, spec) => {
                    slots[Slot::Stream] = self.norm(id, spec, stream)
                }
                Step::AddNormalized(id, spec) => {
                    let terms = self.norm(id, spec, normed);
                    add(&mut slots[Slot::Stream], &terms);
                }
                Step::NormalizeHeads { layer, epsilon } => {
                    self.normalize_heads(layer, epsilon, &mut slots[Slot::Qkv])
                }
                Step::Multiply(product) => {
                    let (inputs, out) = slots.pair(product.from, product.to);
                    observe(product, inputs);
                    match product.is_sparse() {
                        true => self.multiply_routed(product, &routes, inputs, out),
                        false => self.multiply(product, inputs, out),
                    }
                }
                Step::Convolve { layer } => {
                    slots[Slot::Convolved] = self.convolve(layer, &slots[Slot::Gates], cache, start)
                }
                Step::Ungate => {
                    let rows = slots[Slot::GatedQkv].chunks(Slot::GatedQkv.width(sizes));
                    let ungated = rows.flat_map(|row| &row[sizes.attention_gates..]);
                    slots[Slot::Qkv] = ungated.copied().collect();
                }
                Step::Gate => {
                    let (gated, attended) = slots.pair(Slot::GatedQkv, Slot::Attended);
                    self.gate(gated, attended);
                }
                Step::Recur { layer, epsilon } => {
                    let rows = &slots[Slot::RecurrenceInput];
                    slots[Slot::Recurred] = self.recur(layer, epsilon, rows, cache, start);
                }
                Step::Route { layer } => {
                    routes = routes::choose(sizes, self.weights.router(layer), normed)
                }
                Step::Mix { scale } => {
                    let (results, stream) = slots.pair(Slot::ExpertResults, Slot::Stream);
                    routes::mix(sizes, &routes, results, scale, stream);
                }
                Step::Attend(attention) => {
                    self.store_keys(attention, &mut slots[Slot::Qkv], cache, start);
                    slots[Slot::Attended] =
                        self.attend_all(attention, &slots[Slot::Qkv], cache, start);
                }
                Step::KeepOutputs => {
                    let unread = tokens.len() - *outputs;
                    slots[Slot::Stream].drain(..unread * sizes.width);
                }
            }
        }
        std::mem::take(&mut slots[output.slot()])
    }

    fn norm(&self, id: NormId, spec: NormSpec, rows: &[f32]) -> Vec<f32> {
        normalize(spec, self.weights.norm(id), rows)
    }

    fn normalize_heads(&self, layer: usize, epsilon: f32, rows: &mut [f32]) {
        let sizes = self.spec.sizes;
        let spec = NormSpec {
            kind: NormKind::Rms,
            epsilon,
        };
        for qkv in rows.chunks_mut(sizes.qkv_width()) {
            let (queries, rest) = qkv.split_at_mut(sizes.query_width());
            let keys = &mut rest[..sizes.kv_width()];
            queries.copy_from_slice(&self.norm(NormId::Query(layer), spec, queries));
            keys.copy_from_slice(&self.norm(NormId::Key(layer), spec, keys));
        }
    }

    /// Rotates the queries and keys, and caches the keys and values.
    fn store_keys(&self, attention: Attention, rows: &mut [f32], cache: &mut Cache, start: usize) {
        let sizes = self.spec.sizes;
        for (position, qkv) in (start..).zip(rows.chunks_mut(sizes.qkv_width())) {
            if let Some(table) = attention.rotations {
                self.rotate(qkv, table, position);
            }
            cache[position].push(qkv[sizes.query_width()..].to_vec());
        }
    }

    fn attend_all(
        &self,
        attention: Attention,
        rows: &[f32],
        cache: &Cache,
        start: usize,
    ) -> Vec<f32> {
        let mut attended = Vec::new();
        for (position, qkv) in (start..).zip(rows.chunks(self.spec.sizes.qkv_width())) {
            let end = if attention.is_causal {
                position + 1
            } else {
                cache.len()
            };
            let seen = &cache[end.saturating_sub(attention.window)..end];
            attended.extend(self.attend(attention, qkv, seen));
        }
        attended
    }

    fn embed(&self, tokens: &[TokenId], places: &[usize], scale: f32) -> Vec<f32> {
        let Weights {
            table, positions, ..
        } = &self.weights;
        let mut rows: Vec<f32> = tokens
            .iter()
            .flat_map(|id| table.values(id.index()..id.index() + 1))
            .map(|value| value * scale)
            .collect();
        for (row, place) in rows.chunks_mut(self.spec.sizes.width).zip(places) {
            for (sum, term) in row
                .iter_mut()
                .zip(&positions[place * self.spec.sizes.width..])
            {
                *sum += term;
            }
        }
        rows
    }

    fn multiply(&self, product: Product, inputs: &[f32], out: &mut Vec<f32>) {
        let (bands, bias) = self.weights.operands(product, &self.logit_bias);
        let columns = bands[0].shape.columns;
        out.resize(inputs.len() / columns * bias.len(), 0.0);
        crate::threads::each_run(out, bias.len(), &|token, out| {
            let inputs = &inputs[token * columns..][..out.len() / bias.len() * columns];
            let mut first = 0;
            for band in bands {
                let results = band.times(0..band.shape.rows, inputs, &bias[first..]);
                for (out, results) in out
                    .chunks_mut(bias.len())
                    .zip(results.chunks(band.shape.rows))
                {
                    finish(product, results, &mut out[first..]);
                }
                first += band.shape.rows;
            }
        });
    }

    fn multiply_routed(
        &self,
        product: Product,
        routes: &[Route],
        inputs: &[f32],
        out: &mut Vec<f32>,
    ) {
        let matrix = &self.weights.operands(product, &self.logit_bias).0[0];
        let rows = matrix.shape.rows / self.spec.sizes.experts;
        out.resize(routes.len() * rows, 0.0);
        for (expert, own, inputs) in routes::by_expert(routes, inputs, matrix.shape.columns) {
            let results = matrix.times(expert * rows..(expert + 1) * rows, &inputs, &[]);
            for (route, results) in own.iter().zip(results.chunks(rows)) {
                finish(product, results, &mut out[route * rows..]);
            }
        }
    }

    fn convolve(&self, layer: usize, gates: &[f32], cache: &mut Cache, start: usize) -> Vec<f32> {
        let width = self.spec.sizes.width;
        let taps = self.weights.taps(layer);
        let mut out = Vec::new();
        for (position, gates) in (start..).zip(gates.chunks(3 * width)) {
            cache[position].push(
                (0..width)
                    .map(|channel| gates[channel] * gates[2 * width + channel])
                    .collect(),
            );
            for (channel, taps) in taps.chunks(taps.len() / width).enumerate() {
                let terms = taps
                    .iter()
                    .rev()
                    .zip(cache[..=position].iter().rev())
                    .map(|(tap, kept)| tap * kept[layer][channel]);
                out.push(gates[width + channel] * terms.sum::<f32>());
            }
        }
        out
    }

    fn gate(&self, gated: &[f32], attended: &mut [f32]) {
        let sizes = self.spec.sizes;
        let rows = gated.chunks(Slot::GatedQkv.width(sizes));
        for (values, gates) in attended.chunks_mut(sizes.query_width()).zip(rows) {
            for (at, value) in values.iter_mut().enumerate() {
                *value *= sigmoid(gates[at * sizes.attention_gates / sizes.query_width()]);
            }
        }
    }

    fn recur(
        &self,
        layer: usize,
        epsilon: f32,
        rows: &[f32],
        cache: &mut Cache,
        start: usize,
    ) -> Vec<f32> {
        let sizes = self.spec.sizes.recurrent;
        for (kept, row) in cache[start..]
            .iter_mut()
            .zip(rows.chunks(sizes.input_width()))
        {
            kept.push(row.to_vec());
        }
        let recurrence = Recurrence {
            sizes,
            vectors: self.weights.recurrence(layer),
            epsilon,
            inputs: cache.iter().map(|kept| &kept[layer][..]).collect(),
        };
        recurrence.results(start)
    }

    /// Turns the queries and keys by their position.
    fn rotate(&self, qkv: &mut [f32], table: usize, position: usize) {
        let Sizes {
            heads,
            kv_heads,
            head_width,
            ..
        } = self.spec.sizes;
        let row = self.rotations.row(position);
        let (cosines, sines) = row[table..].split_at(head_width / 2);
        for head in qkv.chunks_mut(head_width).take(heads + kv_heads) {
            for i in 0..head_width / 2 {
                let a = head[i];
                let b = head[i + head_width / 2];
                head[i] = a * cosines[i] - b * sines[i];
                head[i + head_width / 2] = b * cosines[i] + a * sines[i];
            }
        }
    }

    /// What one position reads from all of these.
    fn attend(&self, attention: Attention, queries: &[f32], cache: &[Vec<Vec<f32>>]) -> Vec<f32> {
        let Sizes {
            heads,
            kv_heads,
            head_width,
            ..
        } = self.spec.sizes;
        let layer = attention.layer;
        let mut mixed = vec![0.0; heads * head_width];
        for (head, (mixed, query)) in mixed
            .chunks_mut(head_width)
            .zip(queries.chunks(head_width))
            .enumerate()
        {
            let shared = head / (heads / kv_heads);
            let parts = |place: usize| {
                cache
                    .iter()
                    .map(move |kept| &kept[layer][place * head_width..][..head_width])
            };
            let scores: Vec<f32> = parts(shared)
                .map(|key| math::dot(query, key) / attention.score_divisor)
                .collect();
            let most = math::max(&scores);
            let shares: Vec<f32> = scores.iter().map(|score| exp(score - most)).collect();
            let total: f32 = shares.iter().sum();
            for (share, value) in shares
                .iter()
                .map(|share| share / total)
                .zip(parts(kv_heads + shared))
            {
                for (mixed, value) in mixed.iter_mut().zip(value) {
                    *mixed += share * value;
                }
            }
        }
        mixed
    }
}

impl Backend for Plain {
    type Cache = Cache;

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn weight_bytes(&self) -> u64 {
        let bytes = |matrix: &Matrix| matrix.rows(0..matrix.shape.rows).bytes().len() as u64;
        self.weights.total(bytes, |vector| 4 * vector.len() as u64)
    }

    fn field_head(&self) -> Option<&FieldHead> {
        self.weights.head.fields()
    }

    fn set_experts(&mut self, count: usize) {
        self.spec.sizes.active_experts = count;
    }

    async fn routes(&mut self, tokens: &[TokenId]) -> Result<Vec<Vec<u8>>, Error> {
        let mut all = Vec::new();
        let input = &mut SequenceInput {
            cache: &mut Vec::new(),
            tokens,
            outputs: 0,
        };
        self.forward(input, Output::Hidden, &mut |product, rows| {
            if product.is_sparse() && product.kind == MatrixKind::Up {
                let routes =
                    routes::choose(self.spec.sizes, self.weights.router(product.layer), rows);
                all.push(routes::experts(&routes));
            }
        });
        Ok(all)
    }

    async fn run_masked(
        &mut self,
        tokens: &[TokenId],
        positions: &[usize],
        outputs: usize,
    ) -> Result<Vec<f32>, Error> {
        let input = &mut SequenceInput {
            cache: &mut Vec::new(),
            tokens,
            outputs,
        };
        Ok(self.forward_at(input, positions, Output::Logits, &mut |_, _| ()))
    }

    fn fork(&mut self, cache: &Cache) -> Result<Cache, Error> {
        Ok(cache.clone())
    }

    fn restore(&mut self, cache: &mut Cache, tokens: usize) -> usize {
        cache.truncate(tokens);
        cache.len()
    }

    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error> {
        self.logit_bias = bias;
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
        *rows = inputs
            .iter_mut()
            .flat_map(|input| self.forward(input, output, &mut |_, _| ()))
            .collect();
        Ok(())
    }
}
