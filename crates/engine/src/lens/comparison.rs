//! Holds one backend against another over a long text.

use photofinish_protocol::{Divergence, Estimate, Quantized, TokenId};
use serde_json::{Value, json};

use super::distribution::Distribution;
use crate::{Backend, Description, Error, KvPrefix, Silent};

/// Positions per pass: it bounds the logits in memory, at 200 kB a row for GPT-2.
const ROWS_PER_PASS: usize = 64;

/// Cuts a text into windows that do not overlap. A shorter last one is dropped, unless it is the
/// only one. A model's `start` token goes before the text, and in place of the first token of each
/// later window, as in llama-perplexity.
pub fn windows(
    ids: &mut Vec<TokenId>,
    start: Option<TokenId>,
    window: usize,
    context: usize,
) -> Result<Vec<&[TokenId]>, Error> {
    ids.splice(..0, start);
    if ids.len() < 2 {
        return Err(Error::TextTooShort);
    }
    if !(2..=context).contains(&window) {
        return Err(Error::Window { window, context });
    }
    for first in ids.iter_mut().step_by(window) {
        *first = start.unwrap_or(*first);
    }
    Ok(ids.chunks_exact(window.min(ids.len())).collect())
}

/// A text in windows that a model and its reference can both score.
pub struct Passage {
    ids: Vec<TokenId>,
    pub window: usize,
}

impl Passage {
    pub fn cut(
        model: &Description,
        reference: &Description,
        text: &str,
        window: usize,
        unscored: usize,
    ) -> Result<Self, Error> {
        let [ours, theirs] = [model, reference].map(|model| model.spec.sizes);
        let tokenizer = &reference.tokenizer;
        [model, reference]
            .iter()
            .try_for_each(|one| one.spec.check_causal("be scored by the lens"))?;
        model.check_tokenizer(reference)?;
        let mut ids = tokenizer.encode_long(text)?;
        let window = windows(
            &mut ids,
            tokenizer.start_token()?,
            window,
            ours.context.min(theirs.context),
        )?[0]
            .len();
        if unscored >= window - 1 {
            Err(Error::NothingScored { window, unscored })
        } else {
            Ok(Self { ids, window })
        }
    }

    pub fn windows(&self) -> Vec<&[TokenId]> {
        self.ids.chunks_exact(self.window).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub divergence: Divergence,
    pub perplexity_full: f64,
    pub perplexity_fast: f64,
}

impl Comparison {
    /// Where both sides hold one quantized file's values, it has no figure that could pass for the
    /// cost of quantizing.
    pub fn to_json(
        &self,
        quantized_reference: Option<&Quantized>,
        has_same_weights: bool,
    ) -> Value {
        let Divergence {
            tokens,
            mean_kl,
            median_kl,
            p99_kl,
            same_top,
        } = self.divergence;
        let figure = |figure: Estimate| (!has_same_weights).then_some(figure.value);
        json!({
            "tokens": tokens,
            "mean_kl": figure(mean_kl),
            "median_kl": figure(median_kl),
            "p99_kl": figure(p99_kl),
            "top1_agreement": figure(same_top),
            "perplexity_full": self.perplexity_full,
            "perplexity_fast": self.perplexity_fast,
            "quantized_reference": quantized_reference.map(Quantized::to_json),
            "same_weights": has_same_weights,
        })
    }
}

/// Scores every position of the windows but each one's last and its first `unscored`. `on_scored`
/// gets the count so far.
pub async fn compare<Full: Backend, Fast: Backend>(
    full: &mut Full,
    fast: &mut Fast,
    windows: &[&[TokenId]],
    unscored: usize,
    mut on_scored: impl FnMut(usize),
) -> Result<Comparison, Error> {
    let vocabulary = full.sizes().vocabulary;
    // A text can have millions of positions, so only what the quantiles need is kept of each.
    let mut kls = Vec::with_capacity(
        windows
            .iter()
            .map(|window| window.len().saturating_sub(1 + unscored))
            .sum(),
    );
    let mut same_tops = 0;
    let mut full_logprob = 0.0;
    let mut fast_logprob = 0.0;
    for window in windows {
        let inputs = &window[..window.len() - 1];
        let mut full_prefix = KvPrefix::default();
        let mut fast_prefix = KvPrefix::default();
        for from in (unscored..inputs.len()).step_by(ROWS_PER_PASS) {
            let ids = &inputs[..inputs.len().min(from + ROWS_PER_PASS)];
            let full_logits = full_prefix.predict(full, ids, from, &mut Silent).await?;
            let fast_logits = fast_prefix.predict(fast, ids, from, &mut Silent).await?;
            let rows = full_logits
                .chunks(vocabulary)
                .zip(fast_logits.chunks(vocabulary));
            for ((full_row, fast_row), &next) in rows.zip(&window[from + 1..]) {
                let full_row = Distribution::of(full_row)?;
                let fast_row = Distribution::of(fast_row)?;
                full_logprob += full_row.logprob(next);
                fast_logprob += fast_row.logprob(next);
                let score = full_row.against(&fast_row);
                kls.push(score.kl);
                same_tops += usize::from(score.same_top);
            }
            on_scored(kls.len());
        }
    }
    let window = windows.first().map_or(0, |window| window.len());
    let divergence =
        Divergence::of_kls(kls, same_tops).ok_or(Error::NothingScored { window, unscored })?;
    let [perplexity_full, perplexity_fast] =
        [full_logprob, fast_logprob].map(|sum: f64| (-sum / divergence.tokens as f64).exp());
    Ok(Comparison {
        divergence,
        perplexity_full,
        perplexity_fast,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_last_window_is_dropped_unless_it_is_alone() {
        let lengths = |window| {
            windows(&mut vec![TokenId(0); 11], None, window, 16)
                .map(|all| all.iter().map(|one| one.len()).collect::<Vec<_>>())
        };
        assert_eq!(lengths(4), Ok(vec![4, 4]));
        assert_eq!(lengths(16), Ok(vec![11]));
        assert_eq!(
            lengths(1),
            Err(Error::Window {
                window: 1,
                context: 16
            })
        );
        assert_eq!(
            lengths(17),
            Err(Error::Window {
                window: 17,
                context: 16
            })
        );
        assert_eq!(
            windows(&mut vec![TokenId(0)], None, 4, 16),
            Err(Error::TextTooShort)
        );
    }

    #[test]
    fn each_window_begins_with_the_start_token() {
        let mut ids = (1..7).map(TokenId).collect();
        assert_eq!(
            windows(&mut ids, Some(TokenId(9)), 3, 16).unwrap().concat(),
            [9, 1, 2, 9, 4, 5].map(TokenId)
        );
    }
}
