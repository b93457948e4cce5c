//! What a lane says of given tokens: which of some choices is likeliest, and how likely its own answer was.

use photofinish_protocol::{Alternative, Completion, Logprob, ScoredChoice, TokenId};

use crate::generate::answer::Answer;
use crate::lens::Distribution;
use crate::{Backend, Error, Lane, Listener};

impl<B: Backend> Lane<B> {
    /// The prompt is run once. A choice of one token then costs nothing more.
    pub(crate) async fn pick_choice(&mut self, answer: &mut Answer<'_, impl Listener>) -> Result<(), Error> {
        let (prompt, texts) = (&answer.tokenized.prompt_ids, &answer.tokenized.request.constraints.choices);
        let choices = self.tokenizer.encode_choices(texts, prompt.len(), self.backend.sizes().context)?;
        let (prefix, backend) = self.resume();
        let first = prefix.predict(backend, prompt, prompt.len() - 1, answer.listener).await?;
        let (first, mut surprises) = (Distribution::of(&first)?, Vec::new());
        for choice in &choices {
            let mut surprise = first.surprise(choice[0]);
            let add = &mut |id, row: &Distribution| surprise += row.surprise(id);
            prefix.score(backend, &[&prompt[..], choice].concat(), prompt.len() + 1, answer.listener, add).await?;
            surprises.push(surprise);
        }
        let least = surprises.iter().copied().fold(f64::INFINITY, f64::min);
        let total: f64 = surprises.iter().map(|surprise| (least - surprise).exp()).sum();
        let scored = |(text, surprise): (&String, &f64)| ScoredChoice {
            text: text.clone(),
            probability: (least - surprise).exp() / total,
        };
        let best = surprises.iter().position(|&surprise| surprise == least).unwrap_or(0);
        answer.settle(&choices[best], &texts[best], texts.iter().zip(&surprises).map(scored).collect()).await
    }

    /// It reads the answer once more, so it serves every backend and strategy, and slows no decoding.
    pub(crate) async fn logprobs(
        &mut self,
        answer: &Completion,
        alternatives: usize,
        listener: &mut impl Listener,
    ) -> Result<Vec<Logprob>, Error> {
        let (tokenizer, mut all) = (self.tokenizer.clone(), Vec::new());
        let add = &mut |id: TokenId, row: &Distribution| {
            let alternative = |(id, _)| Alternative { id, text: tokenizer.spell(id), logprob: -row.surprise(id) };
            let top = if alternatives == 0 {
                Vec::new()
            } else {
                row.top(alternatives).into_iter().map(alternative).collect()
            };
            all.push(Logprob { id, text: tokenizer.spell(id), logprob: -row.surprise(id), top });
        };
        let (ids, (prefix, backend)) = ([&answer.prompt_ids[..], &answer.ids].concat(), self.resume());
        prefix.score(backend, &ids, answer.prompt_ids.len(), listener, add).await?;
        Ok(all)
    }
}
