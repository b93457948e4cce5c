//! Attention. Keys and values are kept as panels, so that both of its halves are the f32 product
//! kernel.

use std::ops::Range;

use photofinish_engine::{Sizes, math};

use crate::cache::KeysAndValues;
use crate::kernels::product::Product;
use crate::pool::{Piece, ThreadPool, Tiles};
use crate::simd::{Kernel, SIMD_WIDTH, Vectors, launch};

/// The tokens whose queries go over the keys together.
const QUERIES: usize = 4;

/// One layer's attention, for tokens whose keys and values are already in the cache.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub sizes: Sizes,
    pub cache: &'a KeysAndValues,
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
    pub fn mix(self, pool: &ThreadPool, out: &mut [f32], shares: &mut Vec<f32>) {
        shares.resize(self.sizes.heads * QUERIES * self.cache.capacity, 0.0);
        let heads = Tiles::columns(
            Piece::whole(out, self.sizes.query_width()),
            self.sizes.head_width,
        );
        pool.each_with(heads, shares, |out, shares| {
            launch(Head {
                attention: self,
                out,
                shares,
            })
        });
    }
}

struct Head<'a> {
    attention: Attention<'a>,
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

impl Kernel for Head<'_> {
    #[inline(always)]
    fn run<V: Vectors>(self, v: V) {
        let Self {
            attention,
            mut out,
            shares,
        } = self;
        let Attention {
            sizes,
            cache,
            window,
            position,
            end,
            qkv,
            ..
        } = attention;
        let head_width = sizes.head_width;
        let qkv_width = sizes.qkv_width();
        let head = out.columns().start / head_width;
        let (keys, values) = cache.head(sizes, head / (sizes.heads / sizes.kv_heads));
        let scale = 1.0 / attention.score_divisor;
        for first in (0..out.rows().len()).step_by(QUERIES) {
            let queries = &qkv[first * qkv_width + out.columns().start..];
            let mut out = out.part(first..first + QUERIES);
            // Whole panels before the window are skipped.
            let end = |token: usize| end.unwrap_or(position + first + token + 1);
            let oldest = |token: usize| end(token).saturating_sub(window);
            let skipped = oldest(0) / SIMD_WIDTH * SIMD_WIDTH;
            let keys = &keys[skipped / SIMD_WIDTH * head_width..];
            let values = &values[skipped..];
            let seen = end(out.rows().len() - 1) - skipped;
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
                let visible = oldest(token) - skipped..end(token) - skipped;
                inverses[token] = 1.0 / exponentiate(shares, visible, scale);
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
            for (token, inverse) in inverses[..out.rows().len()].iter().enumerate() {
                out.row(token)
                    .iter_mut()
                    .for_each(|value| *value *= inverse);
            }
        }
    }
}
