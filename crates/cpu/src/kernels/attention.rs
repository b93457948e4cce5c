//! Attention. Keys and values are kept as panels, so that both of its halves are the product
//! kernel.

use std::ops::Range;

use bytemuck::cast_slice;
use photofinish_engine::{Sizes, math};

use crate::cache::{KeysAndValues, KvHead};
use crate::kernels::cached::KvUnit;
use crate::kernels::product::Product;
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
    pub fn mix<U: KvUnit>(
        self,
        cache: &KeysAndValues<U>,
        pool: &ThreadPool,
        out: &mut [f32],
        shares: &mut Vec<f32>,
    ) {
        let sizes = self.sizes;
        let row = self.query_step::<U>() + cache.capacity;
        shares.resize(sizes.heads * QUERIES * row, 0.0);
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

    /// The room of one head's query, in whole inputs.
    #[inline(always)]
    fn query_step<U: KvUnit>(self) -> usize {
        self.sizes.head_width.next_multiple_of(U::COLUMNS)
    }

    #[inline(always)]
    fn put_query<U: KvUnit>(self, token: usize, head: usize, input: &mut [f32]) {
        let width = self.sizes.head_width;
        let (query, padding) = input.split_at_mut(width);
        query.copy_from_slice(&self.qkv[token * self.sizes.qkv_width() + head * width..][..width]);
        padding.fill(0.0);
        U::round_inputs(input);
    }

    /// For one token, with the same bits. The heads that share keys and values go over them together.
    fn mix_by_group<U: KvUnit>(
        self,
        cache: &KeysAndValues<U>,
        pool: &ThreadPool,
        out: &mut [f32],
        space: &mut [f32],
    ) {
        let sizes = self.sizes;
        let group = sizes.heads / sizes.kv_heads;
        let span = Span::of::<U>(self.visible(0));
        let query_step = self.query_step::<U>();
        let (queries, shares) = space.split_at_mut(sizes.heads * query_step);
        for (head, input) in queries.chunks_mut(query_step).enumerate() {
            self.put_query::<U>(0, head, input);
        }
        // A head's row ends with the inverse of its sum.
        let stride = span.padded + U::COLUMNS;
        let shares = &mut shares[..sizes.heads * stride];

        let scores = Piece::band(shares, stride, 0..span.seen);
        pool.each(Tiles::grid(scores, group, PIECE_POSITIONS), |mut out| {
            let head = out.rows().start;
            let queries = &queries[head * query_step..];
            launch(span.score(cache.head_of(sizes, head), (queries, query_step), &mut out));
        });
        pool.each_row(shares, stride, |head, row| {
            launch(Softmax {
                attention: self,
                head: cache.head_of(sizes, head),
                span,
                row,
            })
        });
        let results = Piece::whole(out, sizes.head_width);
        pool.each(Tiles::grid(results, group, PIECE_COLUMNS), |mut out| {
            let shares = &shares[out.rows().start * stride..];
            let values = &cache.head_of(sizes, out.rows().start).values;
            let first_panel = out.columns().start / SIMD_WIDTH;
            let values = &values[first_panel * cache.capacity / U::COLUMNS..];
            launch(span.mix((values, cache.capacity), (shares, stride), &mut out));
            for head in 0..group {
                scale(out.row(head), shares[head * stride + span.padded]);
            }
        });
    }

    /// Makes a token's scores the inputs for the values, by a softmax but for its division. Returns
    /// the inverse of their sum. Positions that it does not see get a share of zero, which changes
    /// no bit of the sums.
    #[inline(always)]
    fn weigh<U: KvUnit>(self, token: usize, head: &KvHead<U>, span: Span, row: &mut [f32]) -> f32 {
        let visible = self.visible(token);
        let own = visible.start - span.skipped..visible.end - span.skipped;
        row[..own.start].fill(0.0);
        row[own.end..].fill(0.0);
        let scores = &mut row[own];
        let most = math::max(scores);
        let sharpness = 1.0 / self.score_divisor;
        for score in scores.iter_mut() {
            *score = math::exp((*score - most) * sharpness);
        }
        let sum = math::sum_of(scores, |share| share);
        let scales = head.scales.get(visible).unwrap_or_default();
        for (share, scale) in scores.iter_mut().zip(scales) {
            *share *= scale;
        }
        U::round_inputs(row);
        1.0 / sum
    }
}

/// The positions that a product goes over.
#[derive(Clone, Copy)]
struct Span {
    /// Whole panels and units before the window.
    skipped: usize,
    seen: usize,
    /// Those seen, in whole units.
    padded: usize,
}

impl Span {
    #[inline(always)]
    fn of<U: KvUnit>(visible: Range<usize>) -> Self {
        let skipped = visible.start - visible.start % KeysAndValues::<U>::STEP;
        let seen = visible.end - skipped;
        Self {
            skipped,
            seen,
            padded: seen.next_multiple_of(U::COLUMNS),
        }
    }

    /// The queries lie `step` apart.
    #[inline(always)]
    fn score<'a, 'o, U: KvUnit>(
        self,
        head: &'a KvHead<U>,
        (queries, step): (&'a [f32], usize),
        out: &'a mut Piece<'o, f32>,
    ) -> Product<'a, 'o, U> {
        let len = step / U::COLUMNS;
        Product {
            units: &head.keys[(self.skipped + out.columns().start) / SIMD_WIDTH * len..],
            stride: len,
            len,
            inputs: cast_slice(queries),
            step: len,
            out,
        }
    }

    /// A panel of values has `capacity` positions, and the shares lie `step` apart.
    #[inline(always)]
    fn mix<'a, 'o, U: KvUnit>(
        self,
        (values, capacity): (&'a [U], usize),
        (shares, step): (&'a [f32], usize),
        out: &'a mut Piece<'o, f32>,
    ) -> Product<'a, 'o, U> {
        Product {
            units: &values[self.skipped / U::COLUMNS..],
            stride: capacity / U::COLUMNS,
            len: self.padded / U::COLUMNS,
            inputs: cast_slice(shares),
            step: step / U::COLUMNS,
            out,
        }
    }
}

#[inline(always)]
fn scale(values: &mut [f32], factor: f32) {
    for value in values {
        *value *= factor;
    }
}

/// `Attention::weigh` on the start of a row. What it returns goes after that.
struct Softmax<'a, U> {
    attention: Attention<'a>,
    head: &'a KvHead<U>,
    span: Span,
    row: &'a mut [f32],
}

impl<U: KvUnit> Kernel for Softmax<'_, U> {
    #[inline(always)]
    fn run<V: Vectors>(self, _: V) {
        let (scores, end) = self.row.split_at_mut(self.span.padded);
        end[0] = self.attention.weigh(0, self.head, self.span, scores);
    }
}

struct Head<'a, U> {
    attention: Attention<'a>,
    cache: &'a KeysAndValues<U>,
    out: Piece<'a, f32>,
    shares: &'a mut [f32],
}

impl<U: KvUnit> Kernel for Head<'_, U> {
    #[inline(always)]
    fn run<V: Vectors>(self, v: V) {
        let Self {
            attention,
            cache,
            mut out,
            shares,
        } = self;
        let index = out.columns().start / attention.sizes.head_width;
        let head = cache.head_of(attention.sizes, index);
        let query_step = attention.query_step::<U>();
        let (queries, shares) = shares.split_at_mut(QUERIES * query_step);
        for first in (0..out.rows().len()).step_by(QUERIES) {
            let mut out = out.part(first..first + QUERIES);
            let tokens = first..first + out.rows().len();
            for (token, input) in tokens.clone().zip(queries.chunks_mut(query_step)) {
                attention.put_query::<U>(token, index, input);
            }
            let visible = attention.visible(first).start..attention.visible(tokens.end - 1).end;
            let span = Span::of::<U>(visible);
            let shares = &mut shares[..tokens.len() * span.padded];
            let scores = &mut Piece::band(shares, span.padded, 0..span.seen);
            span.score(head, (queries, query_step), scores).run(v);
            let mut inverses = [0.0; QUERIES];
            for (token, row) in tokens.clone().zip(shares.chunks_mut(span.padded)) {
                inverses[token - first] = attention.weigh(token, head, span, row);
            }
            let values = (&head.values[..], cache.capacity);
            span.mix(values, (shares, span.padded), &mut out).run(v);
            for (row, &inverse) in inverses[..tokens.len()].iter().enumerate() {
                scale(out.row(row), inverse);
            }
        }
    }
}
