//! The KV cache and causal attention over it.
//!
//! Keys and values are kept as panels, so that both halves of attention are the f32 product kernel.

use photofinish_engine::{Decoder, Error, math};

use crate::product::{F32Unit, Product};
use crate::vectors::{Kernel, LANES, Vectors};

pub struct Cache {
    pub tokens: usize,
    /// A multiple of the panel height.
    capacity: usize,
    /// By layer and head: a `[capacity, head_width]` matrix.
    keys: Vec<F32Unit>,
    /// By layer and head: a `[head_width, capacity]` matrix.
    values: Vec<F32Unit>,
}

impl Cache {
    pub fn new(decoder: &Decoder, capacity: usize) -> Result<Self, Error> {
        let capacity = capacity.next_multiple_of(LANES);
        let units = (decoder.layers * decoder.width).saturating_mul(capacity / LANES);
        Ok(Self { tokens: 0, capacity, keys: math::zeros(units)?, values: math::zeros(units)? })
    }

    pub fn fork(&self, decoder: &Decoder) -> Result<Self, Error> {
        let mut copy = Self { tokens: self.tokens, ..Self::new(decoder, self.capacity)? };
        copy.keys.copy_from_slice(&self.keys);
        copy.values.copy_from_slice(&self.values);
        Ok(copy)
    }
}

/// Adds one sequence's new tokens to one layer of its cache, and mixes what each of them attends to.
pub struct Attend<'a> {
    pub decoder: &'a Decoder,
    pub cache: &'a mut Cache,
    pub layer: usize,
    /// `[tokens, 3 × width]`
    pub qkv: &'a [f32],
    /// `[tokens, width]`
    pub out: &'a mut [f32],
    /// Working space.
    pub shares: &'a mut Vec<f32>,
}

impl Kernel for Attend<'_> {
    #[inline(always)]
    fn run<V: Vectors>(self, v: V) {
        let Self { decoder, cache, layer, qkv, out, shares } = self;
        let (width, head_width, capacity) = (decoder.width, decoder.head_width(), cache.capacity);
        let units = head_width * capacity / LANES;
        let scale = 1.0 / (head_width as f32).sqrt();
        for head in 0..decoder.heads {
            let keys = &mut cache.keys[(layer * decoder.heads + head) * units..][..units];
            let values = &mut cache.values[(layer * decoder.heads + head) * units..][..units];
            for (position, (qkv, out)) in (cache.tokens..).zip(qkv.chunks(3 * width).zip(out.chunks_mut(width))) {
                let [query, key, value] = [0, 1, 2].map(|part| &qkv[part * width + head * head_width..][..head_width]);
                for (unit, &key) in keys[position / LANES * head_width..].iter_mut().zip(key) {
                    unit.0[position % LANES] = key;
                }
                for (panel, &value) in value.as_chunks().0.iter().enumerate() {
                    values[panel * capacity + position] = F32Unit(value);
                }

                let seen = position + 1;
                shares.resize(seen, 0.0);
                Product { units: keys, stride: head_width, rows: seen, len: head_width, inputs: query, out: shares }
                    .one(v);
                let most = math::max(shares);
                for share in shares.iter_mut() {
                    *share = math::exp((*share - most) * scale);
                }
                let inverse = 1.0 / math::sum_of(shares, |share| share);
                let out = &mut out[head * head_width..][..head_width];
                Product { units: values, stride: capacity, rows: head_width, len: seen, inputs: shares, out }.one(v);
                out.iter_mut().for_each(|value| *value *= inverse);
            }
        }
    }
}
