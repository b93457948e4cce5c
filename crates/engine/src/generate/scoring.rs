//! What a lane says of given tokens: which of some choices is likeliest, and how likely its own
//! answer was.

use std::cmp::Reverse;

use photofinish_protocol::{Alternative, Completion, Logprob, ScoredChoice, TokenId};

use crate::generate::answer::AnswerWriter;
use crate::generate::choice_tree::ChoiceTree;
use crate::lens::Distribution;
use crate::task::{Task, softmax};
use crate::{Backend, Error, KvPrefix, Lane, Listener, TREE_TOKENS};

impl<B: Backend> Lane<B> {
    /// The prompt is run once. A choice of one token then costs nothing more.
    pub(crate) async fn pick_choice(
        &mut self,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        let prompt = &answer.tokenized.prompt_ids;
        let texts = &answer.tokenized.request.constraints.choices;
        let choices =
            self.tokenizer
                .encode_choices(texts, prompt.len(), self.backend.sizes().context)?;
        let logprobs = self
            .choice_logprobs(prompt, &choices, answer.listener)
            .await?;
        let mut shares = shares(&choices, &logprobs);
        if let Some(Task::Written(written)) = self.backend.spec().task.as_deref() {
            let logits: Vec<f32> = shares.iter().map(|share| share.ln() as f32).collect();
            shares = softmax(&logits, written.temperature);
        }
        let best = (0..shares.len())
            .rev()
            .max_by(|&one, &other| shares[one].total_cmp(&shares[other]))
            .unwrap_or(0);
        answer
            .settle(
                &choices[best],
                &texts[best],
                ScoredChoice::all(texts, shares),
            )
            .await
    }

    /// Of all the tokens of each choice. What several begin with is run once, and the branches
    /// share their passes.
    async fn choice_logprobs(
        &mut self,
        prompt: &[TokenId],
        choices: &[Vec<TokenId>],
        listener: &mut impl Listener,
    ) -> Result<Vec<f64>, Error> {
        let (prefix, backend) = self.resume();
        let mut tree = ChoiceTree::new(choices);
        let logits = prefix
            .predict(backend, prompt, prompt.len() - 1, listener)
            .await?;
        tree.add(&[], &Distribution::of(&logits)?);
        if backend.spec().is_recurrent() {
            prefix.hold(backend, prompt, listener).await?;
            return path_by_path(backend, prefix, prompt, tree, listener).await;
        }
        for starts in tree.starts().chunks(TREE_TOKENS) {
            listener.on_tokens(Vec::new()).await?;
            let tokens: Vec<_> = starts.iter().map(|start| start[start.len() - 1]).collect();
            let position = |start: &&[TokenId]| prompt.len() + start.len() - 1;
            let positions: Vec<_> = starts.iter().map(position).collect();
            let logits = backend
                .run_tree(&mut prefix.cache, &tokens, &positions)
                .await?;
            for (start, row) in starts.iter().zip(logits.chunks(backend.sizes().vocabulary)) {
                tree.add(start, &Distribution::of(row)?);
            }
        }
        Ok(tree.logprobs())
    }

    /// It reads the answer once more, so it serves every backend and strategy, and slows no
    /// decoding.
    pub(crate) async fn logprobs(
        &mut self,
        answer: &Completion,
        alternatives: usize,
        listener: &mut impl Listener,
    ) -> Result<Vec<Logprob>, Error> {
        let tokenizer = self.tokenizer.clone();
        let mut all = Vec::new();
        let add = &mut |id: TokenId, row: &Distribution| {
            let alternative = |(id, _)| Alternative {
                id,
                text: tokenizer.spell(id),
                bytes: tokenizer.bytes(id),
                logprob: row.logprob(id),
            };
            let top = if alternatives == 0 {
                Vec::new()
            } else {
                row.top(alternatives).into_iter().map(alternative).collect()
            };
            all.push(Logprob {
                id,
                text: tokenizer.spell(id),
                bytes: tokenizer.bytes(id),
                logprob: row.logprob(id),
                top,
            });
        };
        let ids = [&answer.prompt_ids[..], &answer.ids].concat();
        let (prefix, backend) = self.resume();
        prefix
            .score(backend, &ids, answer.prompt_ids.len(), listener, add)
            .await?;
        Ok(all)
    }
}

/// For a cache that cannot go back to where two choices part. It holds the prompt.
async fn path_by_path<B: Backend>(
    backend: &mut B,
    prefix: &mut KvPrefix<B>,
    prompt: &[TokenId],
    mut tree: ChoiceTree<'_>,
    listener: &mut impl Listener,
) -> Result<Vec<f64>, Error> {
    let starts = tree.starts();
    let paths = starts.chunk_by(|one, next| one.len() < next.len());
    for starts in paths.flat_map(|path| path.chunks(TREE_TOKENS)) {
        let ids = [prompt, starts[starts.len() - 1]].concat();
        let from = ids.len() - starts.len();
        let logits = prefix.predict(backend, &ids, from, listener).await?;
        for (start, row) in starts.iter().zip(logits.chunks(backend.sizes().vocabulary)) {
            tree.add(start, &Distribution::of(row)?);
        }
    }
    Ok(tree.logprobs())
}

/// Each choice's share of their probability. A choice counts only where the model does not go on
/// into a longer one.
fn shares(choices: &[Vec<TokenId>], logprobs: &[f64]) -> Vec<f64> {
    let highest = logprobs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let mut own: Vec<f64> = logprobs
        .iter()
        .map(|logprob| (logprob - highest).exp())
        .collect();
    let mut longest_first: Vec<usize> = (0..choices.len()).collect();
    longest_first.sort_by_key(|&choice| Reverse(choices[choice].len()));
    for choice in longest_first {
        let ids = &choices[choice];
        let longer = choices
            .iter()
            .zip(&own)
            .filter(|(other, _)| other.len() > ids.len() && other.starts_with(ids));
        own[choice] = (own[choice] - longer.map(|(_, own)| own).sum::<f64>()).max(0.0);
    }
    let total: f64 = own.iter().sum();
    own.iter().map(|own| own / total).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_does_not_count_where_the_model_goes_on_into_a_longer_one() {
        let choices = [&[1][..], &[1, 0, 0], &[1, 0], &[2]]
            .map(|ids| ids.iter().map(|&id| TokenId(id)).collect());
        let found = shares(&choices, &[0.8, 0.1, 0.7, 0.2].map(f64::ln));
        for (found, known) in found.into_iter().zip([0.1, 0.1, 0.6, 0.2]) {
            assert!((found - known).abs() < 1e-12, "{found} is not {known}");
        }
    }
}
