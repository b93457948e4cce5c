//! The fields of an encoder's answer, and their scores.

use photofinish_protocol::as_text;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Task;
use crate::{Affine, FieldHead, math};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heads {
    pub pooling: Pooling,
    pub fields: Vec<Field>,
    pub temperature: f32,
}

/// How the tokens' states become the one vector that labels are scored by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pooling {
    /// Their mean, at a length of 1.
    Mean,
    /// The first token's, through the pooler and an activation.
    FirstWithTanh,
    FirstWithRelu,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The names that lead to it in the JSON. An answer that is no JSON is one field without any.
    pub path: Vec<String>,
    pub kind: FieldKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldKind {
    /// One of these values. The head has a row for each.
    Label(Vec<Value>),
    /// A part of the message. The head has a row for its first token, and one for its last.
    Span {
        is_number: bool,
        /// Its value where the message has none.
        absent: Value,
    },
}

impl Field {
    pub fn name(&self) -> String {
        self.path.join(".")
    }

    pub fn labels(&self) -> &[Value] {
        match &self.kind {
            FieldKind::Label(labels) => labels,
            FieldKind::Span { .. } => &[],
        }
    }
}

impl Affine {
    /// Its results in these rows.
    fn apply(&self, rows: std::ops::Range<usize>, input: &[f32]) -> impl Iterator<Item = f32> {
        rows.map(|row| math::dot(&self.weights[row * input.len()..], input) + self.bias[row])
    }
}

impl Heads {
    pub fn classifier(pooling: Pooling, labels: Vec<String>) -> Self {
        let kind = FieldKind::Label(labels.into_iter().map(Value::from).collect());
        Self {
            pooling,
            fields: vec![Field {
                path: Vec::new(),
                kind,
            }],
            temperature: 1.0,
        }
    }

    pub fn is_json(&self) -> bool {
        self.fields.iter().any(|field| !field.path.is_empty())
    }

    /// Empty unless the whole answer is a label.
    pub fn labels(&self) -> Vec<String> {
        match &self.fields[..] {
            [only] if only.path.is_empty() => only.labels().iter().map(as_text).collect(),
            _ => Vec::new(),
        }
    }

    /// The head's first rows, which read the pooled vector.
    pub fn label_rows(&self) -> usize {
        self.fields.iter().map(|field| field.labels().len()).sum()
    }

    /// Its other rows, which read each token's state.
    pub fn span_rows(&self) -> usize {
        let is_span = |field: &&Field| matches!(field.kind, FieldKind::Span { .. });
        2 * self.fields.iter().filter(is_span).count()
    }

    pub(super) fn are_sound(&self) -> bool {
        let is_sound = |field: &Field| {
            let inside = self
                .fields
                .iter()
                .filter(|other| other.path.starts_with(&field.path));
            let has_values = !matches!(&field.kind, FieldKind::Label(labels) if labels.is_empty());
            inside.count() == 1 && has_values && field.labels().len() <= Task::MAX_LABELS
        };
        (1..=Task::MAX_FIELDS).contains(&self.fields.len()) && self.fields.iter().all(is_sound)
    }

    /// Of one message's states: those of the labels' rows, and then each token's of the spans'
    /// rows.
    pub fn scores(&self, head: &FieldHead, states: &[f32]) -> Vec<f32> {
        let rows = head.output.bias.len();
        let width = head.output.weights.len() / rows;
        let labels = self.label_rows();
        let pooled = self.pooling.pool(head.pooler.as_ref(), states, width);
        let mut scores: Vec<f32> = head.output.apply(0..labels, &pooled).collect();
        for state in states.chunks(width) {
            scores.extend(head.output.apply(labels..rows, state));
        }
        scores
    }

    /// The answer that has these values in its fields.
    pub fn answer(&self, values: Vec<Value>) -> String {
        let mut answer = Value::Null;
        for (field, value) in self.fields.iter().zip(values) {
            let place = field
                .path
                .iter()
                .fold(&mut answer, |object, name| &mut object[name]);
            *place = value;
        }
        as_text(&answer)
    }
}

impl Pooling {
    pub fn pool(self, pooler: Option<&Affine>, states: &[f32], width: usize) -> Vec<f32> {
        let Some(pooler) = pooler else {
            return unit_mean(states, width);
        };
        let activate = |x: f32| match self {
            Self::FirstWithRelu => x.max(0.0),
            // In f64, where systems differ only in bits that are rounded away.
            _ => f64::from(x).tanh() as f32,
        };
        pooler
            .apply(0..width, &states[..width])
            .map(activate)
            .collect()
    }
}

fn unit_mean(states: &[f32], width: usize) -> Vec<f32> {
    let mut sums = vec![0.0; width];
    for state in states.chunks(width) {
        for (sum, value) in sums.iter_mut().zip(state) {
            *sum += value;
        }
    }
    let length = math::dot(&sums, &sums).sqrt().max(1e-12);
    sums.iter().map(|sum| sum / length).collect()
}
