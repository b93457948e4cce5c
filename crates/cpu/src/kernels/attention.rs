//! The KV cache and causal attention over it.
//!
//! Keys and values are kept as panels, so that both halves of attention are the f32 product kernel.

use photofinish_engine::{Error, Sizes, math};

use crate::kernels::product::{F32Unit, Product};
use crate::pool::{Piece, ThreadPool, Tiles};
use crate::simd::{Kernel, SIMD_WIDTH, Vectors, launch};

/// The tokens whose queries go over the keys together.
const QUERIES: usize = 4;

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
    pub fn new(sizes: Sizes, capacity: usize) -> Result<Self, Error> {
        let capacity = capacity.next_multiple_of(SIMD_WIDTH);
        let units = (sizes.layers * sizes.kv_width()).saturating_mul(capacity / SIMD_WIDTH);
        Ok(Self { tokens: 0, capacity, keys: math::zeros(units)?, values: math::zeros(units)? })
    }

    pub fn fork(&self, sizes: Sizes, capacity: usize) -> Result<Self, Error> {
        let mut copy = Self { tokens: self.tokens, ..Self::new(sizes, capacity)? };
        let key_units = |capacity: usize| (capacity / SIMD_WIDTH * sizes.head_width).max(1);
        let keys = copy.keys.chunks_mut(key_units(copy.capacity)).zip(self.keys.chunks(key_units(self.capacity)));
        let values = copy.values.chunks_mut(copy.capacity.max(1)).zip(self.values.chunks(self.capacity.max(1)));
        keys.chain(values).for_each(|(to, from)| to[..from.len()].copy_from_slice(from));
        Ok(copy)
    }

    /// The units of one KV head, in `keys` as in `values`.
    fn span(&self, sizes: Sizes, layer: usize, head: usize) -> std::ops::Range<usize> {
        let (index, units) = (layer * sizes.kv_heads + head, sizes.head_width * self.capacity / SIMD_WIDTH);
        index * units..(index + 1) * units
    }

    /// Adds the keys and values of `[tokens, qkv_width]` to one layer.
    pub fn append(&mut self, sizes: Sizes, layer: usize, qkv: &[f32]) {
        let Sizes { heads, kv_heads, head_width, .. } = sizes;
        for head in 0..kv_heads {
            let span = self.span(sizes, layer, head);
            let (keys, values) = (&mut self.keys[span.clone()], &mut self.values[span]);
            for (position, qkv) in (self.tokens..).zip(qkv.chunks(sizes.qkv_width())) {
                let of_head = |index: usize| &qkv[index * head_width..][..head_width];
                for (unit, &key) in keys[position / SIMD_WIDTH * head_width..].iter_mut().zip(of_head(heads + head)) {
                    unit.0[position % SIMD_WIDTH] = key;
                }
                for (panel, &value) in of_head(heads + kv_heads + head).as_chunks().0.iter().enumerate() {
                    values[panel * self.capacity + position] = F32Unit(value);
                }
            }
        }
    }
}

/// One layer's attention, for tokens whose keys and values are already in the cache.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub sizes: Sizes,
    pub cache: &'a Cache,
    pub layer: usize,
    pub score_divisor: f32,
    pub window: usize,
    /// Of the first token.
    pub position: usize,
    /// `[tokens, qkv_width]`
    pub qkv: &'a [f32],
}

impl Attention<'_> {
    /// Leaves what each token attends to in `out`, which is `[tokens, query_width]`. `shares` is working space.
    pub fn mix(self, pool: &ThreadPool, out: &mut [f32], shares: &mut Vec<f32>) {
        shares.resize(self.sizes.heads * QUERIES * self.cache.capacity, 0.0);
        let heads = Tiles::columns(Piece::whole(out, self.sizes.query_width()), self.sizes.head_width);
        pool.each_with(heads, shares, |out, shares| launch(Head { attention: self, out, shares }));
    }
}

struct Head<'a> {
    attention: Attention<'a>,
    out: Piece<'a, f32>,
    shares: &'a mut [f32],
}

impl Kernel for Head<'_> {
    #[inline(always)]
    fn run<V: Vectors>(self, v: V) {
        let Self {
            attention: Attention { sizes, cache, layer, score_divisor, window, position, qkv },
            mut out,
            shares,
        } = self;
        let (head_width, qkv_width) = (sizes.head_width, sizes.qkv_width());
        let span = cache.span(sizes, layer, out.columns().start / head_width / (sizes.heads / sizes.kv_heads));
        let (keys, values) = (&cache.keys[span.clone()], &cache.values[span]);
        let scale = 1.0 / score_divisor;
        for first in (0..out.rows().len()).step_by(QUERIES) {
            let queries = &qkv[first * qkv_width + out.columns().start..];
            let mut out = out.part(first..first + QUERIES);
            // Whole panels before the window are skipped.
            let oldest = |token: usize| (position + first + token + 1).saturating_sub(window);
            let skipped = oldest(0) / SIMD_WIDTH * SIMD_WIDTH;
            let (keys, values) = (&keys[skipped / SIMD_WIDTH * head_width..], &values[skipped..]);
            let seen = position + first + out.rows().len() - skipped;
            let shares = &mut shares[..out.rows().len() * seen];
            let scores = &mut Piece::whole(shares, seen);
            Product { units: keys, stride: head_width, len: head_width, inputs: queries, step: qkv_width, out: scores }
                .run(v);
            let mut inverses = [0.0; QUERIES];
            for (token, shares) in shares.chunks_mut(seen).enumerate() {
                // Tokens that are later, or before the window, get a share of zero, which changes no bit of the sums.
                let (shares, later) = shares.split_at_mut(position + first + token + 1 - skipped);
                let (earlier, shares) = shares.split_at_mut(oldest(token) - skipped);
                earlier.fill(0.0);
                later.fill(0.0);
                let most = math::max(shares);
                for share in shares.iter_mut() {
                    *share = math::exp((*share - most) * scale);
                }
                inverses[token] = 1.0 / math::sum_of(shares, |share| share);
            }
            Product { units: values, stride: cache.capacity, len: seen, inputs: shares, step: seen, out: &mut out }
                .run(v);
            for (token, inverse) in inverses[..out.rows().len()].iter().enumerate() {
                out.row(token).iter_mut().for_each(|value| *value *= inverse);
            }
        }
    }
}
