//! Attention in both directions within each message, and its gradient.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Slice};
use photofinish_engine::threads::each_run;
use photofinish_engine::{Sizes, math};
use photofinish_search::{view, view_mut};

pub struct Attention<'a> {
    pub sizes: Sizes,
    /// A row for each token of each message: its queries, its keys and its values.
    pub qkv: &'a [f32],
    /// Of the messages, in tokens.
    pub lengths: &'a [usize],
}

impl Attention<'_> {
    fn scale(&self) -> f32 {
        1.0 / (self.sizes.head_width as f32).sqrt()
    }

    /// The columns of a head. In `qkv`, those of the keys and the values count on from the
    /// queries'.
    fn columns(&self, head: usize) -> Slice {
        let width = self.sizes.head_width;
        (head * width..(head + 1) * width).into()
    }

    /// Makes a result with rows of this width. `work` gets each message's first token and its rows.
    fn by_message(
        &self,
        width: usize,
        work: impl Fn(usize, ArrayViewMut2<f32>) + Sync,
    ) -> Vec<f32> {
        let mut out = vec![0.0; self.lengths.iter().sum::<usize>() * width];
        let mut rest = &mut out[..];
        let mut first = 0;
        let mut parts = Vec::new();
        for &tokens in self.lengths {
            parts.push((
                first,
                rest.split_off_mut(..tokens * width).unwrap_or_default(),
            ));
            first += tokens;
        }
        each_run(&mut parts, 1, &|_, parts| {
            for (first, rows) in parts {
                work(*first, view_mut(rows, width));
            }
        });
        out
    }

    /// One head's queries, keys and values in a message.
    fn head(&self, first: usize, tokens: usize, head: usize) -> [ArrayView2<'_, f32>; 3] {
        let width = self.sizes.qkv_width();
        let rows = view(&self.qkv[first * width..][..tokens * width], width);
        [0, 1, 2]
            .map(|part| rows.slice_axis_move(Axis(1), self.columns(part * self.sizes.heads + head)))
    }

    /// How much each query takes of each value.
    fn shares(&self, queries: ArrayView2<f32>, keys: ArrayView2<f32>) -> Array2<f32> {
        let tokens = queries.nrows();
        let mut shares = vec![0.0; tokens * tokens];
        general_mat_mul(
            self.scale(),
            &queries,
            &keys.t(),
            0.0,
            &mut view_mut(&mut shares, tokens),
        );
        for row in shares.chunks_mut(tokens) {
            let most = math::max(row);
            row.iter_mut()
                .for_each(|score| *score = math::exp(*score - most));
            let total = math::sum_of(row, |share| share);
            row.iter_mut().for_each(|share| *share /= total);
        }
        view(&shares, tokens).to_owned()
    }

    pub fn forward(&self) -> Vec<f32> {
        self.by_message(self.sizes.query_width(), |first, mut out| {
            for head in 0..self.sizes.heads {
                let [queries, keys, values] = self.head(first, out.nrows(), head);
                let mut own = out.slice_axis_mut(Axis(1), self.columns(head));
                general_mat_mul(1.0, &self.shares(queries, keys), &values, 0.0, &mut own);
            }
        })
    }

    /// The gradient at `qkv`. The shares are worked out again, since they would take much memory.
    pub fn backward(&self, at_result: &[f32]) -> Vec<f32> {
        let Sizes { heads, .. } = self.sizes;
        let width = self.sizes.query_width();
        self.by_message(self.sizes.qkv_width(), |first, mut out| {
            let tokens = out.nrows();
            let at_rows = view(&at_result[first * width..][..tokens * width], width);
            for head in 0..heads {
                let [queries, keys, values] = self.head(first, tokens, head);
                let at_own = at_rows.slice_axis(Axis(1), self.columns(head));
                let shares = self.shares(queries, keys);
                let mut at_scores = at_own.dot(&values.t());
                for (mut terms, shares) in at_scores.rows_mut().into_iter().zip(shares.rows()) {
                    let mean = terms.dot(&shares);
                    terms.zip_mut_with(&shares, |term, share| {
                        *term = (*term - mean) * share * self.scale()
                    });
                }
                let factors = [
                    (at_scores.view(), keys),
                    (at_scores.t(), queries),
                    (shares.t(), at_own),
                ];
                for (part, (left, right)) in factors.into_iter().enumerate() {
                    let mut own = out.slice_axis_mut(Axis(1), self.columns(part * heads + head));
                    general_mat_mul(1.0, &left, &right, 0.0, &mut own);
                }
            }
        })
    }
}
