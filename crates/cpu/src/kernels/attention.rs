//! Attention. Keys and values are kept as panels, so that both of its halves are the product
//! kernel of floats.

use std::ops::Range;

use photofinish_engine::{Sizes, math};

use crate::cache::KeysAndValues;
use crate::kernels::product::{FloatUnit, Product};
use crate::pool::{Piece, ThreadPool, Tiles};
use crate::simd::{Kernel, SIMD_WIDTH, Vectors, launch};

/// The tokens whose queries go over the keys together.
const QUERIES: usize = 4;
/// From this many positions on, reading them once for all of their heads is worth three kernels.
const SHARED_POSITIONS: usize = 192;
/// Those of a piece of such a token's scores, and the columns of a piece of its results.
const PIECE_POSITIONS: usize = 256;
const PIECE_COLUMNS: usize = 16;

/// One layer's attention, for tokens whose keys and values are already in the cache.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub sizes: Sizes,
    pub score_divisor: f32,
    pub window: usize,
    /// Of the first token.
    pub position: usize,
    /// Where the positions end that every token attends to. Without it, a token's own is its last.
    pub end: Option<usize>,
    /// `[tokens, qkv_width]`
    pub qkv: &'a [f32],
}

impl Attention<'_> {
    /// Leaves what each token attends to in `out`, which is `[tokens, query_width]`. `shares` is
    /// working space.
    pub fn mix<U: FloatUnit>(
        self,
        cache: &KeysAndValues<U>,
        pool: &ThreadPool,
        out: &mut [f32],
        shares: &mut Vec<f32>,
    ) {
        let sizes = self.sizes;
        shares.resize(sizes.heads * QUERIES * cache.capacity, 0.0);
        let is_one_token = out.len() == sizes.query_width();
        if is_one_token && sizes.heads > sizes.kv_heads && self.visible(0).len() >= SHARED_POSITIONS
        {
            return self.mix_by_group(cache, pool, out, shares);
        }
        let heads = Tiles::columns(Piece::whole(out, sizes.query_width()), sizes.head_width);
        pool.each_with(heads, shares, |out, shares| {
            launch(Head {
                attention: self,
                cache,
                out,
                shares,
            })
        });
    }

    /// The positions that a token attends to.
    #[inline(always)]
    fn visible(self, token: usize) -> Range<usize> {
        let end = self.end.unwrap_or(self.position + token + 1);
        end.saturating_sub(self.window)..end
    }

    /// For one token, with the same bits. The heads that share keys and values go over them together.
    fn mix_by_group<U: FloatUnit>(
        self,
        cache: &KeysAndValues<U>,
        pool: &ThreadPool,
        out: &mut [f32],
        shares: &mut [f32],
    ) {
        let sizes = self.sizes;
        let head_width = sizes.head_width;
        let group = sizes.heads / sizes.kv_heads;
        let visible = self.visible(0);
        let skipped = visible.start / SIMD_WIDTH * SIMD_WIDTH;
        let seen = visible.end - skipped;
        // A head's row ends with the inverse of its sum.
        let stride = seen + 1;
        let shares = &mut shares[..sizes.heads * stride];

        let scores = Piece::band(shares, stride, 0..seen);
        pool.each(Tiles::grid(scores, group, PIECE_POSITIONS), |mut out| {
            let head = out.rows().start;
            let (keys, _) = cache.head(sizes, head / group);
            launch(Product {
                units: &keys[(skipped + out.columns().start) / SIMD_WIDTH * head_width..],
                stride: head_width,
                len: head_width,
                inputs: &self.qkv[head * head_width..],
                step: head_width,
                out: &mut out,
            });
        });
        pool.each_row(shares, stride, |_, row| {
            launch(Softmax {
                row,
                visible: visible.start - skipped..seen,
                scale: 1.0 / self.score_divisor,
            })
        });
        let results = Piece::whole(out, head_width);
        pool.each(Tiles::grid(results, group, PIECE_COLUMNS), |mut out| {
            let shares = &shares[out.rows().start * stride..];
            let (_, values) = cache.head(sizes, out.rows().start / group);
            launch(Product {
                units: &values[out.columns().start / SIMD_WIDTH * cache.capacity + skipped..],
                stride: cache.capacity,
                len: seen,
                inputs: shares,
                step: stride,
                out: &mut out,
            });
            for head in 0..group {
                scale(out.row(head), shares[head * stride + seen]);
            }
        });
    }
}

#[inline(always)]
fn scale(values: &mut [f32], factor: f32) {
    for value in values {
        *value *= factor;
    }
}

/// `exponentiate` on all of a row but its last value, which takes the inverse of their sum.
struct Softmax<'a> {
    row: &'a mut [f32],
    visible: Range<usize>,
    scale: f32,
}

impl Kernel for Softmax<'_> {
    #[inline(always)]
    fn run<V: Vectors>(self, _: V) {
        if let Some((inverse, scores)) = self.row.split_last_mut() {
            *inverse = 1.0 / exponentiate(scores, self.visible, self.scale);
        }
    }
}

struct Head<'a, U> {
    attention: Attention<'a>,
    cache: &'a KeysAndValues<U>,
    out: Piece<'a, f32>,
    shares: &'a mut [f32],
}

/// A softmax of the `visible` scores but for its division. Returns their sum. The others get a share
/// of zero, which changes no bit of the sums.
#[inline(always)]
fn exponentiate(scores: &mut [f32], visible: Range<usize>, scale: f32) -> f32 {
    scores[..visible.start].fill(0.0);
    scores[visible.end..].fill(0.0);
    let scores = &mut scores[visible];
    let most = math::max(scores);
    for score in scores.iter_mut() {
        *score = math::exp((*score - most) * scale);
    }
    math::sum_of(scores, |share| share)
}

impl<U: FloatUnit> Kernel for Head<'_, U> {
    #[inline(always)]
    fn run<V: Vectors>(self, v: V) {
        let Self {
            attention,
            cache,
            mut out,
            shares,
        } = self;
        let sizes = attention.sizes;
        let head_width = sizes.head_width;
        let qkv_width = sizes.qkv_width();
        let head = out.columns().start / head_width;
        let (keys, values) = cache.head(sizes, head / (sizes.heads / sizes.kv_heads));
        let score_scale = 1.0 / attention.score_divisor;
        for first in (0..out.rows().len()).step_by(QUERIES) {
            let queries = &attention.qkv[first * qkv_width + out.columns().start..];
            let mut out = out.part(first..first + QUERIES);
            // Whole panels before the window are skipped.
            let skipped = attention.visible(first).start / SIMD_WIDTH * SIMD_WIDTH;
            let keys = &keys[skipped / SIMD_WIDTH * head_width..];
            let values = &values[skipped..];
            let seen = attention.visible(first + out.rows().len() - 1).end - skipped;
            let shares = &mut shares[..out.rows().len() * seen];
            let scores = &mut Piece::whole(shares, seen);
            Product {
                units: keys,
                stride: head_width,
                len: head_width,
                inputs: queries,
                step: qkv_width,
                out: scores,
            }
            .run(v);
            let mut inverses = [0.0; QUERIES];
            for (token, shares) in shares.chunks_mut(seen).enumerate() {
                let visible = attention.visible(first + token);
                let visible = visible.start - skipped..visible.end - skipped;
                inverses[token] = 1.0 / exponentiate(shares, visible, score_scale);
            }
            Product {
                units: values,
                stride: cache.capacity,
                len: seen,
                inputs: shares,
                step: seen,
                out: &mut out,
            }
            .run(v);
            for (token, &inverse) in inverses[..out.rows().len()].iter().enumerate() {
                scale(out.row(token), inverse);
            }
        }
    }
}
