//! A row in a model's tokens, and how far a model's scores are from its answer.

use photofinish_engine::task::{Candidate, Field, FieldKind, Heads, Pick, Task, Written, softmax};
use photofinish_engine::{Error, Spec, TokenId, TokenizedMessage, Tokenizer};
use photofinish_protocol::as_text;
use serde::Serialize;
use serde_json::Value;

use crate::Row;
use crate::finding::value_at;

/// The share of a label's target that goes evenly to all labels, while the layers learn.
const SMOOTHING: f64 = 0.1;

#[derive(Clone, Debug, Serialize)]
pub struct Example {
    /// All that the model reads. A decoder reads its answer too, but for the last token.
    pub tokens: Vec<TokenId>,
    /// By field, the picks that give the answer. There are none where the message does not spell
    /// it.
    pub(crate) picks: Vec<Vec<Pick>>,
    /// What a decoder should write, with its end token.
    pub answer: Vec<TokenId>,
}

fn right_picks(field: &Field, value: &Value, text: &str, message: &TokenizedMessage) -> Vec<Pick> {
    if let FieldKind::Label(labels) = &field.kind {
        return Vec::from_iter(
            labels
                .iter()
                .position(|label| label == value)
                .map(Pick::Label),
        );
    }
    if value.is_null() || value == "" {
        return vec![Pick::Absent];
    }
    let places = &message.places;
    let inner = || 1..places.len() - 1;
    let span = |(start, found): (usize, &str)| {
        let first = inner().find(|&token| places[token].start == start)?;
        let last = inner().rfind(|&token| places[token].end == start + found.len())?;
        (first <= last).then_some(Pick::Span(first, last))
    };
    text.match_indices(&as_text(value))
        .filter_map(span)
        .collect()
}

impl Example {
    /// `spec` has the task. An error names the row's line.
    pub(crate) fn of(row: &Row, spec: &Spec, tokenizer: &Tokenizer) -> Result<Self, Error> {
        let example = match spec.task.as_deref().ok_or(Error::NoTask)? {
            Task::Heads(heads) => Self::picked(row, heads, spec, tokenizer),
            Task::Written(written) => Self::written(row, written, spec, tokenizer),
        };
        example
            .map_err(|cause| Error::Unmade(format!("Line {} of the examples: {cause}", row.line)))
    }

    fn picked(row: &Row, heads: &Heads, spec: &Spec, tokenizer: &Tokenizer) -> Result<Self, Error> {
        let message = tokenizer.read_message(&row.message, spec.sizes.context)?;
        let picks = |field: &Field| {
            right_picks(
                field,
                value_at(&row.answer, &field.path),
                &row.message,
                &message,
            )
        };
        Ok(Self {
            picks: heads.fields.iter().map(picks).collect(),
            tokens: message.ids,
            answer: Vec::new(),
        })
    }

    fn written(
        row: &Row,
        written: &Written,
        spec: &Spec,
        tokenizer: &Tokenizer,
    ) -> Result<Self, Error> {
        let context = spec.sizes.context;
        let turn_end = tokenizer.turn_end().filter(|_| written.is_chat);
        let end = turn_end
            .or(spec.end_tokens.first().copied())
            .ok_or_else(|| {
                Error::Unmade(
                    "This model has no end token, so it cannot end an answer. Choose another."
                        .into(),
                )
            })?;
        let mut tokens = tokenizer.encode_prompt(&written.prompt(&row.message), context)?;
        let mut answer = tokenizer.encode_sequel(&as_text(&row.answer))?;
        tokens.extend(&answer);
        answer.push(end);
        if tokens.len() >= context {
            return Err(Error::PromptTooLong {
                tokens: tokens.len(),
                context,
            });
        }
        Ok(Self {
            tokens,
            picks: Vec::new(),
            answer,
        })
    }

    /// Without about this share of its tokens. The first and the last stay, and so do all of a few.
    pub(crate) fn thinned(&self, share: f64, random: &mut fastrand::Rng) -> Self {
        const FEW_TOKENS: usize = 6;
        let last = self.tokens.len() - 1;
        let is_safe = |place: usize| place == 0 || place == last || last < FEW_TOKENS;
        let places = (0..=last).filter(|&place| is_safe(place) || random.f64() >= share);
        Self {
            tokens: places.map(|place| self.tokens[place]).collect(),
            ..self.clone()
        }
    }

    /// Whether the model can give its answer at all.
    pub(crate) fn is_in_reach(&self) -> bool {
        self.picks.iter().all(|picks| !picks.is_empty())
    }

    /// For each field: its candidates, and whether each is right.
    pub(crate) fn candidates(&self, heads: &Heads) -> Vec<Vec<(Candidate, bool)>> {
        let marked = |(candidates, picks): (Vec<Candidate>, &Vec<Pick>)| {
            candidates
                .into_iter()
                .map(|one| (one, picks.contains(&one.pick)))
                .collect()
        };
        heads
            .candidates(self.tokens.len())
            .into_iter()
            .zip(&self.picks)
            .map(marked)
            .collect()
    }

    /// That of its cross-entropy, at an encoder's scores.
    pub(crate) fn gradient_at_scores(
        &self,
        heads: &Heads,
        scores: &[f32],
        smooths: bool,
    ) -> Vec<f32> {
        let mut gradient = vec![0.0; scores.len()];
        for (field, candidates) in heads.fields.iter().zip(self.candidates(heads)) {
            let logits: Vec<f32> = candidates
                .iter()
                .map(|(one, _)| one.logit(scores))
                .collect();
            let probabilities = softmax(&logits, 1.0);
            let scored = || candidates.iter().zip(&probabilities);
            let right: f64 = scored()
                .filter(|((_, is_right), _)| *is_right)
                .map(|(_, share)| share)
                .sum();
            if right == 0.0 {
                continue;
            }
            let smoothing = if smooths && !field.labels().is_empty() {
                SMOOTHING
            } else {
                0.0
            };
            for (&(candidate, is_right), &probability) in scored() {
                let own = if is_right { probability / right } else { 0.0 };
                let target = own * (1.0 - smoothing) + smoothing / logits.len() as f64;
                for term in candidate.terms() {
                    gradient[term] += (probability - target) as f32;
                }
            }
        }
        gradient
    }

    /// The same at a decoder's logits, which have a row for each token of the answer.
    pub fn gradient_at_logits(&self, logits: &[f32]) -> Vec<f32> {
        let mut gradient = Vec::new();
        for (row, id) in logits
            .chunks(logits.len() / self.answer.len())
            .zip(&self.answer)
        {
            let mut probabilities = softmax(row, 1.0);
            probabilities[id.index()] -= 1.0;
            gradient.extend(probabilities.into_iter().map(|term| term as f32));
        }
        gradient
    }
}
