//! Scores lanes on one shared token sequence.
//!
//! Free-running lanes part after their first different token, and from then on their distributions
//! cannot be compared. Here every lane reads the same tokens.

mod comparison;
mod dissection;
mod distribution;

use std::ops::Range;

pub use comparison::{Comparison, Passage, compare, windows};
pub use dissection::{dissect, parts};
pub use distribution::Distribution;
use photofinish_protocol::lens::{Candidate, Position, Window};
use photofinish_protocol::{Prompt, TokenId};

use crate::{Backend, Error, Lane, Listener};

const CANDIDATES: usize = 5;
/// The tokens that a window of a long text predicts. It bounds the cache, however long the text is.
const WINDOW_TOKENS: usize = 256;

impl<B: Backend> Lane<B> {
    /// A text as this lane reads it. After a prompt, it is one window, as far as the context
    /// reaches. Otherwise each window starts with the last token of the one before, so only the
    /// text's first is not predicted. A model's start token goes before that.
    pub fn cut(&self, prompt: Option<&Prompt>, text: &str) -> Result<Vec<Window>, Error> {
        if self.backend.spec().gives_states() {
            self.backend.spec().check_causal("be scored by the lens")?;
        }
        let context = self.backend.sizes().context;
        let ids = if prompt.is_some() {
            self.tokenizer.encode_sequel(text)?
        } else {
            self.tokenizer.encode_framed(text, true)?
        };
        let mut texts = self.tokenizer.pieces(&ids)?;
        if let Some(prompt) = prompt {
            let given = self.tokenizer.encode_prompt(prompt, context)?;
            texts.truncate(context - given.len());
            return Ok(vec![Window {
                ids: [&given, &ids[..texts.len()]].concat(),
                texts,
            }]);
        }
        let start = self.tokenizer.start_token()?;
        let size = WINDOW_TOKENS
            .min(context - usize::from(start.is_some()))
            .max(1);
        let window = |first: usize| {
            let end = ids.len().min(first + size);
            let start = start.filter(|_| first > 1 && context > 1);
            Window {
                ids: [start.as_slice(), &ids[first - 1..end]].concat(),
                texts: texts[first..end].to_vec(),
            }
        };
        if ids.len() < 2 {
            Err(Error::TextTooShort)
        } else {
            Ok((1..ids.len()).step_by(size).map(window).collect())
        }
    }

    /// The logits that predict each of `ids[stretch]`. Stretches of one sequence that come in order
    /// are not run twice.
    pub async fn predict(
        &mut self,
        ids: &[TokenId],
        stretch: Range<usize>,
        listener: &mut impl Listener,
    ) -> Result<Vec<f32>, Error> {
        let (prefix, backend) = self.resume();
        prefix
            .predict(
                backend,
                &ids[..stretch.end - 1],
                stretch.start - 1,
                listener,
            )
            .await
    }

    /// What its `logits` say of the tokens `ids[from..]`, and how they differ from the reference's,
    /// if given. The candidates include the token that came, and each of `written` at its
    /// index.
    pub fn positions(
        &self,
        logits: &[f32],
        reference: &[f32],
        (ids, from): (&[TokenId], usize),
        written: &[(usize, TokenId)],
    ) -> Result<Vec<Position>, Error> {
        let vocabulary = self.backend.sizes().vocabulary;
        let mut references = reference.chunks(vocabulary);
        let position = |(row, at): (_, usize)| {
            let ours = Distribution::of(row)?;
            let score = references
                .next()
                .map(Distribution::of)
                .transpose()?
                .map(|theirs| theirs.against(&ours));
            let mut top = ours.top(CANDIDATES);
            for id in written
                .iter()
                .filter(|token| token.0 == at)
                .map(|token| token.1)
                .chain([ids[at]])
            {
                if id.index() < vocabulary && top.iter().all(|known| known.0 != id) {
                    let probability = ours.logprob(id).exp() as f32;
                    top.insert(
                        top.partition_point(|known| known.1 >= probability),
                        (id, probability),
                    );
                }
            }
            let unfinished = self.tokenizer.unfinished(&ids[..at]);
            let candidate = |(id, probability)| {
                Ok(Candidate {
                    id,
                    text: self.tokenizer.spell_after(unfinished, id)?,
                    probability,
                    is_end: self.backend.spec().end_tokens.contains(&id),
                })
            };
            let top = top
                .into_iter()
                .map(candidate)
                .collect::<Result<_, Error>>()?;
            Ok(Position {
                logprob: ours.logprob(ids[at]),
                top,
                score,
                is_changed_by_screen: None,
            })
        };
        logits
            .chunks(vocabulary)
            .zip(from..ids.len())
            .map(position)
            .collect()
    }
}
