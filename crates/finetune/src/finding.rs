//! Works out the task from the answers.

use std::collections::{BTreeMap, BTreeSet};

use photofinish_engine::Error;
use photofinish_engine::task::{Field, FieldKind, Heads, Pooling, Task};
use photofinish_protocol::{as_text, figures};
use serde_json::Value;

use crate::Row;

#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// An encoder can pick every answer.
    Heads(Heads),
    /// Only a decoder can write them, for this reason.
    Free(String),
}

/// The answer's value in a field. One that it lacks is null.
pub(crate) fn value_at<'a>(answer: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(answer, |object, name| &object[name])
}

fn add_paths(value: &Value, path: &[String], paths: &mut BTreeSet<Vec<String>>) {
    let Some(object) = value.as_object() else {
        paths.insert(path.to_vec());
        return;
    };
    for (name, inner) in object {
        add_paths(inner, &[path, std::slice::from_ref(name)].concat(), paths);
    }
}

fn is_absent(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// What the rows have in one field.
struct Column<'a> {
    rows: &'a [Row],
    values: Vec<&'a Value>,
    /// By JSON: each value, and how many rows have it.
    distinct: BTreeMap<String, (&'a Value, usize)>,
}

impl<'a> Column<'a> {
    fn new(rows: &'a [Row], path: &[String]) -> Self {
        let values: Vec<_> = rows.iter().map(|row| value_at(&row.answer, path)).collect();
        let mut distinct = BTreeMap::new();
        for &value in &values {
            distinct.entry(value.to_string()).or_insert((value, 0)).1 += 1;
        }
        Self {
            rows,
            values,
            distinct,
        }
    }

    fn present(&self) -> impl Iterator<Item = (&Row, &Value)> {
        self.rows
            .iter()
            .zip(self.values.iter().copied())
            .filter(|(_, value)| !is_absent(value))
    }

    fn commonest(&self, is_meant: fn(&Value) -> bool) -> Option<&Value> {
        let meant = self.distinct.values().filter(|(value, _)| is_meant(value));
        meant
            .max_by_key(|(_, count)| *count)
            .map(|(value, _)| *value)
    }

    /// The share of its values that their messages spell. Labels that every message lists, as in an
    /// instruction, are no parts of it.
    fn copied_share(&self) -> f64 {
        let spells = |row: &Row, value: &Value| row.message.contains(&as_text(value));
        let are_simple = self.are_numbers() || self.present().all(|(_, value)| value.is_string());
        let Some(commonest) = self
            .commonest(|value| !is_absent(value))
            .filter(|_| are_simple)
        else {
            return 0.0;
        };
        if self.rows.iter().all(|row| spells(row, commonest)) {
            return 0.0;
        }
        let copied = self.present().filter(|(row, value)| spells(row, value));
        copied.count() as f64 / self.present().count() as f64
    }

    fn are_numbers(&self) -> bool {
        self.present().all(|(_, value)| value.is_number())
    }

    /// Whether each value comes at least this often, on average.
    fn repeats(&self, times: usize) -> bool {
        let count = self.distinct.len();
        let present = self
            .distinct
            .values()
            .filter(|(value, _)| !is_absent(value));
        count <= Task::MAX_LABELS && present.count() * times <= self.present().count()
    }

    /// A span can give values that no row had, and a label those that no message spells.
    fn kind(&self) -> Option<FieldKind> {
        let share = self.copied_share();
        if share >= 0.99 || (share >= 0.8 && !self.repeats(10)) {
            return Some(FieldKind::Span {
                is_number: self.are_numbers(),
                absent: self.commonest(is_absent).cloned().unwrap_or_default(),
            });
        }
        let labels = self.distinct.values().map(|(value, _)| (*value).clone());
        self.repeats(2).then(|| FieldKind::Label(labels.collect()))
    }
}

impl Finding {
    pub fn of(rows: &[Row]) -> Self {
        let mut paths = BTreeSet::new();
        for row in rows {
            add_paths(&row.answer, &[], &mut paths);
        }
        let paths: Vec<_> = paths.into_iter().collect();
        if paths.is_empty() || paths.windows(2).any(|pair| pair[1].starts_with(&pair[0])) {
            return Self::Free("The answers differ in their form".into());
        }
        if paths.len() > Task::MAX_FIELDS {
            return Self::Free(format!(
                "The answers have more than {} fields",
                Task::MAX_FIELDS
            ));
        }
        let mut fields = Vec::new();
        for path in paths {
            let Some(kind) = Column::new(rows, &path).kind() else {
                let what = match path.join(".") {
                    name if name.is_empty() => "The answers".to_owned(),
                    name => format!("The values of {}", figures::excerpt(&name)),
                };
                return Self::Free(format!(
                    "{what} are neither labels that repeat nor parts of the message"
                ));
            };
            fields.push(Field { path, kind });
        }
        Self::Heads(Heads {
            pooling: Pooling::Mean,
            fields,
            temperature: 1.0,
        })
    }

    /// Fails unless an encoder can give the answers.
    pub fn check_pickable(&self) -> Result<&Heads, Error> {
        match self {
            Self::Heads(heads) => Ok(heads),
            Self::Free(reason) => Err(Error::Unmade(format!(
                "{reason}, so an encoder cannot give them. Without --model, the command \
                 photofinish finetune trains a model that writes them."
            ))),
        }
    }

    pub fn sentence(&self) -> String {
        let kind = |field: &Field| match &field.kind {
            FieldKind::Label(labels) => format!("one of {} labels", labels.len()),
            FieldKind::Span { .. } => "a part of the message".to_owned(),
        };
        match self {
            Self::Free(reason) => format!("{reason}, so they have to be written."),
            Self::Heads(heads) if heads.is_json() => {
                let described = |field: &Field| {
                    format!("{} is {}", figures::excerpt(&field.name()), kind(field))
                };
                let fields: Vec<_> = heads.fields.iter().map(described).collect();
                format!("Each answer is JSON, in which {}.", fields.join(", "))
            }
            Self::Heads(heads) => format!("Each answer is {}.", kind(&heads.fields[0])),
        }
    }

    /// What held-out rows are spread evenly over: an answer's labels.
    pub(crate) fn class_of(&self, row: &Row) -> Value {
        let Self::Heads(heads) = self else {
            return Value::Null;
        };
        let labelled = heads
            .fields
            .iter()
            .filter(|field| !field.labels().is_empty());
        labelled
            .take(1)
            .map(|field| value_at(&row.answer, &field.path).clone())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sentence(row: impl Fn(usize) -> (String, Value)) -> String {
        let row = |line| {
            let (message, answer) = row(line);
            Row {
                line,
                message,
                answer,
            }
        };
        Finding::of(&(0..60).map(row).collect::<Vec<_>>()).sentence()
    }

    #[test]
    fn labels_spans_and_free_answers_are_told_apart() {
        let label = |at: usize| ["bill", "ship", "login"][at % 3];
        assert_eq!(
            sentence(|at| (format!("m{at}"), json!(label(at)))),
            "Each answer is one of 3 labels."
        );
        assert_eq!(
            sentence(|at| (format!("I am N{at}."), json!(format!("N{at}")))),
            "Each answer is a part of the message."
        );
        assert!(
            sentence(|at| (format!("m{at}"), json!(format!("reply {at}"))))
                .ends_with("have to be written.")
        );
        let listed = sentence(|at| (format!("bill, ship or login? m{at}"), json!(label(at))));
        assert_eq!(listed, "Each answer is one of 3 labels.");
    }

    #[test]
    fn each_field_has_its_own_kind() {
        let found = sentence(|at| {
            let order = (at % 2 == 0).then_some(1000 + at);
            (
                format!("order {}", 1000 + at),
                json!({"a": {"late": at % 3 == 0}, "order": order}),
            )
        });
        assert_eq!(
            found,
            "Each answer is JSON, in which “a.late” is one of 2 labels, “order” is a part of the \
             message."
        );
        let free = sentence(|at| {
            (
                format!("m{at}"),
                json!({"kind": "x", "gist": format!("g{at}")}),
            )
        });
        assert!(
            free.starts_with("The values of “gist” are neither"),
            "{free}"
        );
        let mixed = sentence(|at| {
            (
                "m".into(),
                if at < 9 { json!("x") } else { json!({"a": 1}) },
            )
        });
        assert!(mixed.starts_with("The answers differ"), "{mixed}");
    }
}
