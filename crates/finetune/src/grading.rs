//! Tests a model on the held-out rows, and finds the temperature that calibrates it there.

use photofinish_cpu::Cpu;
use photofinish_engine::task::{Heads, Task, Written, softmax};
use photofinish_engine::{
    Backend, CompletionRequest, Error, Lane, Output, Sampling, SequenceInput, Silent, TokenId, math,
};
use photofinish_protocol::as_text;
use photofinish_protocol::making::Grades;

use crate::{Example, Row};

/// One thing that a model decides for a row: a field, or a token of its answer.
struct Decision {
    /// Those of the right candidates come first.
    logits: Vec<f32>,
    right: usize,
}

impl Decision {
    /// Of the wrong candidates, only the likeliest are kept.
    fn new(candidates: impl Iterator<Item = (f32, bool)>) -> Self {
        let (right, mut wrong): (Vec<_>, Vec<_>) = candidates.partition(|&(_, is_right)| is_right);
        if wrong.len() > Task::MAX_LABELS {
            wrong.select_nth_unstable_by(Task::MAX_LABELS, |one, other| other.0.total_cmp(&one.0));
            wrong.truncate(Task::MAX_LABELS);
        }
        Self {
            right: right.len(),
            logits: right
                .into_iter()
                .chain(wrong)
                .map(|(logit, _)| logit)
                .collect(),
        }
    }

    fn is_right(&self) -> bool {
        math::argmax(&self.logits) < self.right
    }

    fn probability(&self, temperature: f32) -> f64 {
        softmax(&self.logits, temperature)[..self.right]
            .iter()
            .sum()
    }
}

/// The mean cross-entropy of the rows that can be answered. One more row counts as wrong, so that
/// a few rows that are all right do not make the model certain.
fn loss(rows: &[Vec<Decision>], temperature: f32) -> f64 {
    let probability = |row: &Vec<Decision>| {
        row.iter()
            .map(|one| one.probability(temperature).max(1e-12).ln())
            .sum::<f64>()
    };
    let in_reach = rows
        .iter()
        .filter(|row| row.iter().all(|one| one.right > 0));
    let logprobs: Vec<f64> = in_reach.map(probability).collect();
    let count = logprobs.len().max(1) as f64;
    let as_right: f64 = logprobs.iter().sum();
    let as_wrong: f64 = logprobs
        .iter()
        .map(|logprob| (-logprob.exp_m1()).max(1e-12).ln())
        .sum();
    -(as_right + as_wrong / count) / (count + 1.0)
}

fn grades(rows: &[Vec<Decision>], is_calibrated: bool) -> Grades {
    // From an eighth to eight, in steps of 4%.
    let steps = if is_calibrated { -48..=48 } else { 0..=0 };
    let temperatures = steps.map(|step| (step as f32 / 16.0).exp2());
    let losses = temperatures.map(|temperature| (loss(rows, temperature), temperature));
    let (loss, temperature) = losses
        .min_by(|one, other| one.0.total_cmp(&other.0))
        .unwrap_or((0.0, 1.0));
    Grades {
        right: rows
            .iter()
            .filter(|row| row.iter().all(Decision::is_right))
            .count(),
        rows: rows.len(),
        loss,
        temperature,
    }
}

/// The lane's task has a temperature of 1.
pub(crate) async fn test(
    lane: &mut Lane<Cpu>,
    rows: &[Row],
    examples: &[Example],
) -> Result<Grades, Error> {
    let task = lane.backend.spec().task.clone().ok_or(Error::NoTask)?;
    Ok(match &*task {
        Task::Heads(heads) => grades(&of_fields(lane, heads, examples).await?, true),
        Task::Written(written) if written.labels.is_empty() => {
            grades(&of_tokens(lane, examples).await?, false)
        }
        Task::Written(written) => grades(&of_choices(lane, written, rows).await?, true),
    })
}

async fn of_fields(
    lane: &mut Lane<Cpu>,
    heads: &Heads,
    examples: &[Example],
) -> Result<Vec<Vec<Decision>>, Error> {
    let messages: Vec<&[TokenId]> = examples.iter().map(|example| &example.tokens[..]).collect();
    let mut rows = Vec::new();
    for (example, scores) in examples.iter().zip(lane.score_messages(&messages).await?) {
        let mut row = Vec::new();
        for candidates in example.candidates(heads) {
            let scored = candidates
                .into_iter()
                .map(|(one, is_right)| (one.logit(&scores), is_right));
            row.push(Decision::new(scored));
        }
        rows.push(row);
    }
    Ok(rows)
}

/// Greedy decoding writes an answer just if each of its tokens is the likeliest after the others.
async fn of_tokens(
    lane: &mut Lane<Cpu>,
    examples: &[Example],
) -> Result<Vec<Vec<Decision>>, Error> {
    let vocabulary = lane.backend.sizes().vocabulary;
    let mut rows = Vec::new();
    for Example { tokens, answer, .. } in examples {
        let input = SequenceInput {
            cache: &mut Default::default(),
            tokens,
            outputs: answer.len(),
        };
        let logits = lane.backend.run(&mut [input], Output::Logits).await?;
        if !math::all_finite(&logits) {
            return Err(Error::NotFinite);
        }
        let decision = |(row, id): (&[f32], &TokenId)| {
            Decision::new((0..).zip(row).map(|(at, &logit)| (logit, at == id.0)))
        };
        rows.push(
            logits
                .chunks(vocabulary)
                .zip(answer)
                .map(decision)
                .collect(),
        );
    }
    Ok(rows)
}

async fn of_choices(
    lane: &mut Lane<Cpu>,
    written: &Written,
    rows: &[Row],
) -> Result<Vec<Vec<Decision>>, Error> {
    let mut decided = Vec::new();
    for row in rows {
        let request =
            CompletionRequest::plain(row.message[..].into(), written.max_tokens, Sampling::GREEDY);
        let choices = lane.complete(&request, &mut Silent).await?.choices;
        let label = as_text(&row.answer);
        let scored = choices
            .iter()
            .map(|choice| (choice.probability.ln() as f32, choice.text == label));
        decided.push(vec![Decision::new(scored)]);
    }
    Ok(decided)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of two labels, the first is always 9 nats ahead. It is the right one in so many rows.
    fn confidence(right: usize, rows: usize) -> f64 {
        let row = |at| {
            vec![Decision::new(
                [(9.0, at < right), (0.0, at >= right)].into_iter(),
            )]
        };
        let found = grades(&(0..rows).map(row).collect::<Vec<_>>(), true);
        assert_eq!((found.right, found.rows), (right, rows));
        softmax(&[9.0, 0.0], found.temperature)[0]
    }

    #[test]
    fn a_calibrated_model_is_as_sure_as_it_is_right() {
        assert!((confidence(800, 1000) - 0.8).abs() < 0.01);
        assert!((confidence(9, 9) - 0.9).abs() < 0.01);
    }
}
