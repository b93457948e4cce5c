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
    /// By layer and KV head: a `[capacity, head_width]` matrix.
    keys: Vec<F32Unit>,
    /// By layer and KV head: a `[head_width, capacity]` matrix.
    values: Vec<F32Unit>,
}

impl Cache {
    pub fn new(decoder: &Decoder, capacity: usize) -> Result<Self, Error> {
        let capacity = capacity.next_multiple_of(LANES);
        let units = (decoder.layers * decoder.kv_width()).saturating_mul(capacity / LANES);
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
    /// `[tokens, qkv_width]`
    pub qkv: &'a [f32],
    /// `[tokens, query_width]`
    pub out: &'a mut [f32],
    /// Working space.
    pub shares: &'a mut Vec<f32>,
}

impl Kernel for Attend<'_> {
    #[inline(always)]
    fn run<V: Vectors>(self, v: V) {
        let Self { decoder, cache, layer, qkv, out, shares } = self;
        let (Decoder { heads, kv_heads, head_width, .. }, capacity) = (decoder, cache.capacity);
        let (head_width, group) = (*head_width, heads / kv_heads);
        let units = head_width * capacity / LANES;
        let scale = 1.0 / (head_width as f32).sqrt();
        for shared in 0..*kv_heads {
            let keys = &mut cache.keys[(layer * kv_heads + shared) * units..][..units];
            let values = &mut cache.values[(layer * kv_heads + shared) * units..][..units];
            let tokens = qkv.chunks(decoder.qkv_width()).zip(out.chunks_mut(decoder.query_width()));
            for (position, (qkv, out)) in (cache.tokens..).zip(tokens) {
                let slot = |index: usize| &qkv[index * head_width..][..head_width];
                for (unit, &key) in keys[position / LANES * head_width..].iter_mut().zip(slot(heads + shared)) {
                    unit.0[position % LANES] = key;
                }
                for (panel, &value) in slot(heads + kv_heads + shared).as_chunks().0.iter().enumerate() {
                    values[panel * capacity + position] = F32Unit(value);
                }

                let seen = position + 1;
                shares.resize(seen, 0.0);
                for head in shared * group..(shared + 1) * group {
                    Product {
                        units: keys,
                        stride: head_width,
                        rows: seen,
                        len: head_width,
                        inputs: slot(head),
                        out: shares,
                    }
                    .one(v);
                    let most = math::max(shares);
                    for share in shares.iter_mut() {
                        *share = math::exp((*share - most) * scale);
                    }
                    let inverse = 1.0 / math::sum_of(shares, |share| share);
                    let out = &mut out[head * head_width..][..head_width];
                    Product { units: values, stride: capacity, rows: head_width, len: seen, inputs: shares, out }
                        .one(v);
                    out.iter_mut().for_each(|value| *value *= inverse);
                }
            }
        }
    }
}
