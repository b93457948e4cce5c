//! What each field can be for one message. An answer, its probability and training all go by these.

use std::ops::Range;

use serde::Serialize;
use serde_json::Value;

use super::{Field, FieldKind, Heads};
use crate::math;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Pick {
    Label(usize),
    /// The message has no such part. It is scored as a span of the start token.
    Absent,
    /// The first token and the last.
    Span(usize, usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub pick: Pick,
    /// Among a message's scores. A label has one, and a span two.
    first: usize,
    second: Option<usize>,
}

impl Candidate {
    /// The scores whose sum is its logit.
    pub fn terms(self) -> impl Iterator<Item = usize> {
        std::iter::once(self.first).chain(self.second)
    }

    pub fn logit(self, scores: &[f32]) -> f32 {
        self.terms().map(|term| scores[term]).sum()
    }
}

pub fn softmax(logits: &[f32], temperature: f32) -> Vec<f64> {
    let most = math::max(logits);
    let share = |logit: &f32| f64::from(math::exp((logit - most) / temperature));
    let shares: Vec<f64> = logits.iter().map(share).collect();
    let total: f64 = shares.iter().sum();
    shares.iter().map(|share| share / total).collect()
}

impl Heads {
    /// By field, for a message of so many tokens.
    pub fn candidates(&self, tokens: usize) -> Vec<Vec<Candidate>> {
        let stride = self.span_rows();
        let mut label_row = 0;
        let mut span_row = self.label_rows();
        let mut all = Vec::new();
        for field in &self.fields {
            if let FieldKind::Label(labels) = &field.kind {
                all.push(label_candidates(label_row, labels.len()));
                label_row += labels.len();
            } else {
                all.push(span_candidates(span_row, stride, tokens));
                span_row += 2;
            }
        }
        all
    }
}

fn label_candidates(first_row: usize, count: usize) -> Vec<Candidate> {
    let candidate = |label| Candidate {
        pick: Pick::Label(label),
        first: first_row + label,
        second: None,
    };
    (0..count).map(candidate).collect()
}

/// No span has the start token or the end token.
fn span_candidates(first_row: usize, stride: usize, tokens: usize) -> Vec<Candidate> {
    let candidate = |pick, first: usize, last: usize| Candidate {
        pick,
        first: first_row + first * stride,
        second: Some(first_row + 1 + last * stride),
    };
    let mut all = vec![candidate(Pick::Absent, 0, 0)];
    for first in 1..tokens - 1 {
        all.extend((first..tokens - 1).map(|last| candidate(Pick::Span(first, last), first, last)));
    }
    all
}

impl Field {
    /// `places` are those of the message's tokens.
    pub fn value(&self, pick: Pick, message: &str, places: &[Range<usize>]) -> Value {
        match (&self.kind, pick) {
            (FieldKind::Label(labels), Pick::Label(label)) => labels[label].clone(),
            (FieldKind::Span { is_number, absent }, Pick::Span(first, last)) => {
                let text = message
                    .get(places[first].start..places[last].end)
                    .unwrap_or_default();
                match is_number {
                    true => text.parse().map_or_else(|_| absent.clone(), Value::Number),
                    false => text.into(),
                }
            }
            (FieldKind::Span { absent, .. }, _) => absent.clone(),
            (FieldKind::Label(_), _) => Value::Null,
        }
    }
}
