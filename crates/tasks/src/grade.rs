//! The graders, which say whether an answer is right.

use photofinish_protocol::TaskOutline;
use serde_json::Value;

use crate::contains::{is_right, numbers, result_of};
use crate::{Task, fields, words};
use photofinish_protocol::as_text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grader {
    #[default]
    Contains,
    Exact,
    Number,
    Choice,
    Json,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grade {
    pub is_right: bool,
    /// Whether each expected field is right, by its path.
    pub fields: Vec<(String, bool)>,
    /// Whether it passed though it also names a label that is not expected.
    pub names_several: bool,
}

impl Grader {
    pub const ALL: [Self; 5] = [
        Self::Contains,
        Self::Exact,
        Self::Number,
        Self::Choice,
        Self::Json,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Contains => "contains",
            Self::Exact => "exact",
            Self::Number => "number",
            Self::Choice => "choice",
            Self::Json => "json",
        }
    }

    /// The one that suits a task model's answers.
    pub fn for_task(task: TaskOutline) -> Self {
        if task.is_json {
            Self::Json
        } else {
            Self::Exact
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|grader| grader.name().eq_ignore_ascii_case(name.trim()))
    }

    /// What a report says of it.
    pub fn sentence(self) -> String {
        let rule = match self {
            Self::Contains => "it has the expected words, in any letter case",
            Self::Exact => "it is the expected text, apart from white space at its ends",
            Self::Number => "its last number, or the one after ####, is the expected one",
            Self::Choice => "it names the expected label and no other",
            Self::Json => "its JSON has every expected field with the expected value",
        };
        format!("Graded by {}: an answer is right if {rule}.", self.name())
    }

    /// What an expected answer has to be, if this one is not.
    pub(crate) fn needs(self, expected: &Value) -> Option<&'static str> {
        match self {
            Self::Number if numbers(result_of(&as_text(expected))).len() != 1 => Some("one number"),
            Self::Choice if !expected.is_string() => Some("a label"),
            Self::Json if fields::expected(expected).is_none() => Some("JSON"),
            _ => None,
        }
    }

    /// `None` if nothing is expected. `labels` are the answers that the task could have had.
    pub fn grade(self, answer: &str, task: &Task, labels: &[String]) -> Option<Grade> {
        let names_another = || {
            let expected = task.answer_texts();
            named(answer, labels, &expected)
                .iter()
                .any(|label| !expected.iter().any(|expected| is_same(label, expected)))
        };
        let grades = task
            .answers()
            .iter()
            .map(|expected| self.against(answer, expected));
        let mut best = grades.max_by_key(|grade| {
            (
                grade.is_right,
                grade.fields.iter().filter(|field| field.1).count(),
            )
        })?;
        match self {
            Self::Contains => best.names_several = best.is_right && names_another(),
            Self::Choice => best.is_right = best.is_right && !names_another(),
            _ => {}
        }
        Some(best)
    }

    fn against(self, answer: &str, expected: &Value) -> Grade {
        let text = as_text(expected);
        let is_right = match (self, expected) {
            (Self::Json, _) => {
                let expected = fields::expected(expected).unwrap_or_default();
                let found = fields::found(answer);
                let judge = |(path, ours, theirs): (_, _, Option<_>)| {
                    (
                        path,
                        theirs.is_some_and(|theirs| fields::are_equal(ours, theirs)),
                    )
                };
                let mut fields: Vec<(String, bool)> = fields::paired(&expected, found.as_ref())
                    .into_iter()
                    .map(judge)
                    .collect();
                let is_right = fields.iter().all(|field| field.1);
                fields.retain(|field| !field.0.is_empty());
                return Grade {
                    is_right,
                    fields,
                    names_several: false,
                };
            }
            (Self::Exact, Value::String(_)) => answer.trim() == text,
            (Self::Exact, _) => {
                serde_json::from_str(answer).is_ok_and(|found| fields::are_equal(expected, &found))
            }
            (Self::Number, _) => numbers(answer).last() == numbers(result_of(&text)).last(),
            _ => fields::paired(expected, None)
                .iter()
                .all(|field| is_right(answer, &as_text(field.1))),
        };
        Grade {
            is_right,
            ..Grade::default()
        }
    }
}

pub(crate) fn is_same(one: &str, other: &str) -> bool {
    let own = words(one);
    if own.is_empty() {
        one.trim() == other.trim()
    } else {
        own == words(other)
    }
}

/// The labels in an answer, but for one that is only a part of an expected one, as `spam` is of
/// `not spam`.
fn named<'a>(answer: &str, labels: &'a [String], expected: &[String]) -> Vec<&'a str> {
    let is_part = |label: &str| {
        expected
            .iter()
            .any(|whole| is_right(answer, whole) && is_right(whole, label))
    };
    labels
        .iter()
        .map(|label| label.trim())
        .filter(|label| is_right(answer, label) && !is_part(label))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn grade(grader: Grader, expected: &Value, answer: &str) -> Grade {
        let labels = [" spam", "not spam", "urgent", "C", "C++"].map(String::from);
        grader
            .grade(
                answer,
                &Task {
                    expected: expected.clone(),
                    ..Task::default()
                },
                &labels,
            )
            .unwrap()
    }

    #[track_caller]
    fn assert_grades(grader: Grader, expected: Value, right: &[&str], wrong: &[&str]) {
        for answer in right {
            assert!(
                grade(grader, &expected, answer).is_right,
                "{answer} is {expected}"
            )
        }
        for answer in wrong {
            assert!(
                !grade(grader, &expected, answer).is_right,
                "{answer} is not {expected}"
            )
        }
    }

    #[test]
    fn exact_takes_only_the_very_text_or_any_of_several() {
        assert_grades(
            Grader::Exact,
            json!(["Paris", "Lutetia"]),
            &[" Paris\n", "Lutetia"],
            &["paris", "Paris.", ""],
        );
        assert_grades(
            Grader::Exact,
            json!({"a": 1}),
            &[" {\"a\":1.0}"],
            &["{\"a\":1,\"b\":2}", "{\"a\":1} and"],
        );
    }

    #[test]
    fn number_takes_the_last_one_or_the_marked_one() {
        let right = ["1,200", "3 * 400 = $1200.00", "#### 1200\nThen 5 more"];
        for expected in [
            "1200",
            "3 times 400\n#### 1,200",
            "1 200 km".replace(' ', "\u{a0}").as_str(),
        ] {
            assert_grades(
                Grader::Number,
                json!(expected),
                &right,
                &["1200 - 1 = 1199", "none", "-1200"],
            );
        }
    }

    #[test]
    fn choice_takes_one_label_and_contains_points_out_several() {
        assert_grades(
            Grader::Choice,
            json!("spam"),
            &[" Spam.", "It is spam"],
            &["not spam", "spam or urgent", "other", ""],
        );
        assert_grades(
            Grader::Choice,
            json!("not spam"),
            &["This is not spam"],
            &["spam", "not spam, urgent"],
        );
        assert_grades(Grader::Choice, json!("C++"), &["C++"], &["C", "C or C++"]);
        assert_grades(
            Grader::Choice,
            json!(["spam", "urgent"]),
            &["urgent spam"],
            &["C"],
        );
        let several = ["spam or urgent", "spam", "urgent or C"]
            .map(|answer| grade(Grader::Contains, &json!("spam"), answer).names_several);
        assert_eq!(several, [true, false, false]);
    }

    #[test]
    fn json_scores_each_field() {
        let expected = json!({"kind": "a", "order": {"id": null, "sum": 12}});
        let right = [
            "```json\n{\"order\": {\"sum\": 12.0, \"id\": null}, \"kind\": \"a\", \"more\": \
             1}\n```",
        ];
        for expected in [
            expected.clone(),
            json!(expected.to_string()),
            json!([{"kind": "b"}, expected]),
        ] {
            assert_grades(
                Grader::Json,
                expected,
                &right,
                &[
                    "{\"kind\": \"a\", \"order\": {\"sum\": 12, \"id\": null}",
                    "a null 12",
                ],
            );
        }
        let found = grade(
            Grader::Json,
            &expected,
            r#"{"kind": "a", "order": {"sum": "12"}}"#,
        )
        .fields;
        assert_eq!(
            found,
            [
                ("kind".into(), true),
                ("order.id".into(), false),
                ("order.sum".into(), false)
            ]
        );
        assert_grades(
            Grader::Json,
            json!("[1, 2]"),
            &[" [1,2]"],
            &["[2,1]", "[1]"],
        );
        assert_grades(Grader::Contains, expected, &["a null 12"], &["a 12"]);
    }
}
