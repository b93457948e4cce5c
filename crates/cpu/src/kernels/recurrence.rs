//! One head of `Step::Recur`.

use photofinish_engine::{RecurrentSizes, RecurrentVectors, Sizes, math};

use crate::pool::Piece;
use crate::simd::{Kernel, SIMD_WIDTH, Vectors};

/// The part of a state that stays in the nearest cache for both passes over it.
const PANELS: usize = 2;

/// What one number of a key maps to, for some numbers of a value.
type Strip = [[f32; SIMD_WIDTH]; PANELS];

pub struct RecurrentHead<'a, 'o> {
    pub sizes: RecurrentSizes,
    pub vectors: &'a RecurrentVectors,
    pub epsilon: f32,
    /// `[tokens, input_width]`
    pub inputs: &'a [f32],
    /// The square state, in strips, and then `[3, taps, head_width]`: the latest inputs of its
    /// query, key and value.
    pub state: &'a mut [f32],
    /// Its columns tell which head it is.
    pub out: Piece<'o, f32>,
}

/// What a token does to a head.
struct Update<'a> {
    query: &'a [f32],
    key: &'a [f32],
    value: &'a [f32],
    decay: f32,
    strength: f32,
}

impl Kernel for RecurrentHead<'_, '_> {
    #[inline(always)]
    fn run<V: Vectors>(mut self, v: V) {
        let Self { sizes, vectors, .. } = self;
        let width = sizes.head_width;
        let head = self.out.columns().start / width;
        let (square, latest) = self.state.split_at_mut(width * width);
        let mut parts = [[0.0; Sizes::MAX_HEAD_WIDTH]; 3];
        for (token, input) in self.inputs.chunks(sizes.input_width()).enumerate() {
            let each = latest.chunks_mut(sizes.taps * width).zip(&mut parts);
            for (first, (latest, part)) in sizes.starts(head).into_iter().zip(each) {
                let taps = &vectors.taps[first * sizes.taps..];
                convolve(&input[first..][..width], taps, latest, &mut part[..width]);
            }
            let [query, key, value] = &mut parts;
            set_length(&mut query[..width], (width as f32).sqrt().recip());
            set_length(&mut key[..width], 1.0);
            let (gates, by_head) = input[sizes.channels()..].split_at(sizes.value_width());
            let time_step = math::softplus(by_head[sizes.heads + head] + vectors.step_bias[head]);
            let update = Update {
                query: &query[..width],
                key: &key[..width],
                value: &value[..width],
                decay: math::exp(vectors.rates[head] * time_step),
                strength: math::sigmoid(by_head[head]),
            };
            let out = self.out.row(token);
            update.apply(v, bytemuck::cast_slice_mut(square), out);
            gated_norm(out, &vectors.gain, &gates[head * width..], self.epsilon);
        }
    }
}

/// With SiLU. `latest` has a row for each tap, and takes `input` as its last.
#[inline(always)]
fn convolve(input: &[f32], taps: &[f32], latest: &mut [f32], out: &mut [f32]) {
    let width = input.len();
    let count = latest.len() / width;
    latest.copy_within(width.., 0);
    latest[(count - 1) * width..].copy_from_slice(input);
    out.fill(0.0);
    for (tap, row) in latest.chunks(width).enumerate() {
        for ((out, value), taps) in out.iter_mut().zip(row).zip(taps.chunks_exact(count)) {
            *out += taps[tap] * value;
        }
    }
    for out in out {
        *out *= math::sigmoid(*out);
    }
}

#[inline(always)]
fn set_length(values: &mut [f32], length: f32) {
    let scale = length / (math::dot(values, values) + 1e-6).sqrt();
    for value in values {
        *value *= scale;
    }
}

#[inline(always)]
fn gated_norm(values: &mut [f32], gain: &[f32], gates: &[f32], epsilon: f32) {
    let scale = 1.0 / (math::dot(values, values) / values.len() as f32 + epsilon).sqrt();
    for ((value, gain), &gate) in values.iter_mut().zip(gain).zip(gates) {
        *value *= scale * gain * gate * math::sigmoid(gate);
    }
}

impl Update<'_> {
    /// Leaves what the query reads from the new state in `out`.
    // The panels are indexed by constants so that they unroll into registers.
    #[allow(clippy::needless_range_loop)]
    #[inline(always)]
    fn apply<V: Vectors>(&self, v: V, state: &mut [Strip], out: &mut [f32]) {
        let decay = v.splat(self.decay);
        let values: &[Strip] = bytemuck::cast_slice(self.value);
        let out: &mut [Strip] = bytemuck::cast_slice_mut(out);
        for ((strips, values), out) in state.chunks_mut(self.key.len()).zip(values).zip(out) {
            let mut recalled = [v.splat(0.0); PANELS];
            for (strip, &key) in strips.iter().zip(self.key) {
                for p in 0..PANELS {
                    recalled[p] = v.mul_add(v.load(&strip[p]), v.splat(key), recalled[p]);
                }
            }
            let mut corrections = recalled;
            for p in 0..PANELS {
                let error = v.mul_add(recalled[p], v.splat(-self.decay), v.load(&values[p]));
                corrections[p] = v.mul(error, v.splat(self.strength));
            }
            let mut read = [v.splat(0.0); PANELS];
            for ((strip, &key), &query) in strips.iter_mut().zip(self.key).zip(self.query) {
                for p in 0..PANELS {
                    let faded = v.mul(v.load(&strip[p]), decay);
                    let kept = v.mul_add(corrections[p], v.splat(key), faded);
                    strip[p] = v.store(kept);
                    read[p] = v.mul_add(kept, v.splat(query), read[p]);
                }
            }
            for p in 0..PANELS {
                out[p] = v.store(read[p]);
            }
        }
    }
}
