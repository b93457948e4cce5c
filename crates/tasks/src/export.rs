//! Every answer to a test set, as JSON and as CSV. Neither has a time in it, so equal runs give
//! equal files.

use photofinish_protocol::{Estimate, Quantized};
use serde_json::{Value, json};

use crate::{Confusion, GradedAnswer, LaneAnswers, Results, Routed};
use photofinish_protocol::as_text;

const VERSION: u32 = 1;

pub(crate) fn interval(Estimate { value, low, high }: Estimate) -> Value {
    json!({"value": value, "low": low, "high": high})
}

pub(crate) fn confusion(
    Confusion {
        expected,
        answered,
        count,
    }: Confusion,
) -> Value {
    json!({"expected": expected, "answered": answered, "count": count})
}

fn routed(row: Routed) -> Value {
    json!({
        "threshold": row.threshold,
        "handed_over": row.handed_over,
        "accuracy": row.accuracy,
        "cost_per_1000": row.cost,
    })
}

impl Results {
    pub fn to_json(&self) -> Value {
        let lanes = self.lanes.iter().enumerate().map(|(index, lane)| {
            let tally = self.tally(index);
            let field = |&(ref path, right, graded): &(String, usize, usize)| {
                (path.clone(), json!({"graded": graded, "right": right, "accuracy": right as f64 / graded as f64}))
            };
            json!({
                "model": lane.model,
                "precision": lane.precision,
                "strategy": Some(&lane.strategy).filter(|strategy| !strategy.is_empty()),
                "backend": lane.backend,
                "weight_bytes": lane.weight_bytes,
                "graded": tally.graded,
                "right": tally.right,
                "accuracy": tally.accuracy().map(|accuracy| accuracy.value),
                "fields": tally.fields.iter().map(field).collect::<Value>(),
                "difference": tally.difference().filter(|_| self.is_compared(index)).map(interval),
                "right_to_wrong": tally.broken,
                "wrong_to_right": tally.mended,
                "changed": tally.changed,
                "cut_short": tally.cut_short,
                "same_weights": lane.has_same_weights,
                "file_bytes": lane.file_bytes,
                "cost_per_1000": self.cost(index),
                "label_kl": self.label_kl(index),
                "confusions": self.confusions(index).into_iter().map(confusion).collect::<Value>(),
                "routing": self.routing(index).into_iter().map(routed).collect::<Value>(),
            })
        });
        let tasks = self.tasks[..self.answered()].iter().enumerate().map(|(index, task)| {
            let each = |part: fn(&GradedAnswer) -> Value| {
                self.lanes.iter().map(|lane| part(&lane.answers[index])).collect::<Value>()
            };
            let answers = each(|answer| json!(answer.text));
            let right = each(|answer| json!(answer.grade.as_ref().map(|grade| grade.is_right)));
            let mut row = json!({"prompt": task.prompt, "expected": task.expected, "answers": answers, "right": right});
            if !task.messages.is_empty() {
                row["messages"] = json!(task.messages);
            }
            if !self.setup.choices(task).is_empty() {
                row["choices"] = each(|answer| json!(answer.choices));
            }
            if self.lanes.iter().any(|lane| lane.answers[index].confidence.is_some()) {
                row["confidence"] = each(|answer| json!(answer.confidence));
            }
            if self.lanes[0].answers[index].logprobs.is_some() {
                row["logprobs"] = each(|answer| json!(answer.logprobs));
            }
            row
        });
        let lanes: Value = lanes.collect();
        let tasks: Value = tasks.collect();
        json!({
            "version": VERSION,
            "complete": self.is_complete(),
            "rows": self.tasks.len(),
            "columns": self.columns.to_json(),
            "grader": self.setup.grader.name(),
            "warnings": self.warnings(),
            "reference": self.reference,
            "quantized_reference": self.quantized_reference.as_ref().map(Quantized::to_json),
            "lanes": lanes,
            "tasks": tasks,
        })
    }

    /// A row for each task. The byte-order mark makes Excel read it as UTF-8.
    pub fn to_csv(&self) -> String {
        let mut header = vec!["prompt".to_owned(), "expected".to_owned()];
        header.extend(
            self.lanes
                .iter()
                .flat_map(|lane| ["answer", "right"].map(|what| format!("{} {what}", lane.name))),
        );
        let rows = self.tasks.iter().enumerate().map(|(index, task)| {
            let mut row = vec![
                task.prompt.clone(),
                if task.is_graded() {
                    as_text(&task.expected)
                } else {
                    String::new()
                },
            ];
            for (lane, LaneAnswers { answers, .. }) in self.lanes.iter().enumerate() {
                if index >= self.answered() {
                    row.extend([String::new(), "not run".to_owned()]);
                    continue;
                }
                let grade = self
                    .is_right(lane, index)
                    .map_or("", |is_right| if is_right { "yes" } else { "no" });
                row.extend([answers[index].text.clone(), grade.to_owned()]);
            }
            row
        });
        let line = |row: Vec<String>| {
            row.iter()
                .map(|text| cell(text))
                .collect::<Vec<_>>()
                .join(",")
                + "\r\n"
        };
        std::iter::once("\u{feff}".to_owned())
            .chain(std::iter::once(header).chain(rows).map(line))
            .collect()
    }
}

/// A quoted cell. An apostrophe keeps a spreadsheet from running it as a formula, also where the
/// spreadsheet splits at semicolons or tabs and so overlooks the quotes.
fn cell(text: &str) -> String {
    let mut cell = String::from('"');
    let mut may_start = true;
    for character in text.chars() {
        if may_start && "=+-@＝＋－＠".contains(character) {
            cell.push('\'');
        }
        cell.extend(std::iter::repeat_n(
            character,
            if character == '"' { 2 } else { 1 },
        ));
        may_start = ";\t\r\n".contains(character)
            || (may_start && (character.is_whitespace() || character == '"'));
    }
    cell + "\""
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::results;

    #[test]
    fn the_json_has_each_lanes_answer_and_grade() {
        let json = results().to_json();
        assert_eq!(
            [&json["complete"], &json["rows"]],
            [&json!(false), &json!(5)]
        );
        assert_eq!(
            (&json["lanes"][1]["accuracy"], &json["lanes"][1]["changed"]),
            (&json!(2.0 / 3.0), &json!([]))
        );
        assert_eq!(
            json["tasks"][0],
            json!({"prompt": "a", "expected": "1", "answers": ["0", "1"], "right": [false, true]})
        );
    }

    #[test]
    fn no_exported_cell_is_a_formula() {
        let csv = results().to_csv();
        let lines: Vec<_> = csv.lines().collect();
        assert_eq!(
            lines[0],
            "\u{feff}\"prompt\",\"expected\",\"int4 answer\",\"int4 right\",\"f32 answer\",\"f32 \
             right\""
        );
        assert_eq!(lines[1], r#""a","1","0","no","1","yes""#);
        assert_eq!(
            lines[4..],
            [
                r#""'=d",""," '-""x"";'@y","","z","""#,
                r#""e","5","","not run","","not run""#
            ]
        );
    }
}
