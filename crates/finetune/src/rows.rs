//! The examples as they are learned from, and which of them are held out.

use std::collections::{HashMap, HashSet};

use photofinish_engine::Error;
use photofinish_engine::task::Heads;
use photofinish_protocol::{Role, as_text};
use photofinish_tasks::Task;
use serde_json::Value;

/// With fewer, nothing can be both learned and tested.
const FEWEST_ROWS: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// In its file.
    pub line: usize,
    pub message: String,
    /// A text or an object.
    pub answer: Value,
}

#[derive(Debug)]
pub struct Rows {
    /// Those with an answer, each once.
    pub rows: Vec<Row>,
    /// The system prompt that all rows have, if they are chats with one.
    pub system: String,
    /// What the user should know of the others.
    pub notes: Vec<String>,
}

fn refusal(task: &Task, cause: &str) -> Error {
    Error::Unmade(format!("Line {} of the examples {cause}", task.line))
}

/// A table's cell has an object as its JSON.
fn parsed(answer: &Value) -> Value {
    let object = answer
        .as_str()
        .and_then(|text| serde_json::from_str::<Value>(text).ok());
    let mut answer = object
        .filter(Value::is_object)
        .unwrap_or_else(|| answer.clone());
    answer.sort_all_objects();
    answer
}

fn system_of(task: &Task) -> Result<&str, Error> {
    match &task.messages[..] {
        [] | [_] => Ok(""),
        [system, _] if system.role == Role::System => Ok(&system.content),
        _ => Err(refusal(
            task,
            "has a chat of several turns, and a task model answers one message. Join the turns \
             into one.",
        )),
    }
}

impl Rows {
    /// Of those that have an answer, however few they are.
    pub fn of(tasks: &[Task]) -> Result<Self, Error> {
        let system = tasks.first().map_or(Ok(""), system_of)?;
        let mut seen = HashSet::new();
        let mut rows = Vec::new();
        for task in tasks {
            if system_of(task)? != system {
                return Err(refusal(
                    task,
                    "has another system prompt than the first. Give all rows the same, or none.",
                ));
            }
            if !task.choices.is_empty() {
                return Err(refusal(
                    task,
                    "has choices of its own, and a task model has the same labels for every \
                     message. Remove that column.",
                ));
            }
            if let Some(answer) = task.answers().first().map(parsed)
                && seen.insert((&task.prompt, answer.to_string()))
            {
                rows.push(Row {
                    line: task.line,
                    message: task.prompt.clone(),
                    answer,
                });
            }
        }
        let notes = notes(tasks, rows.len());
        Ok(Self {
            rows,
            system: system.to_owned(),
            notes,
        })
    }

    pub fn check_enough(&self) -> Result<(), Error> {
        let count = self.rows.len();
        if count < FEWEST_ROWS {
            return Err(Error::Unmade(format!(
                "The examples have {count} different rows with an answer, and at least \
                 {FEWEST_ROWS} are needed. Add more, or name the answers' column."
            )));
        }
        if self
            .rows
            .iter()
            .all(|row| row.answer == self.rows[0].answer)
        {
            return Err(Error::Unmade(
                "Every example has the same answer, so there is nothing to learn. Add rows with \
                 the other answers."
                    .into(),
            ));
        }
        Ok(())
    }
}

fn notes(tasks: &[Task], kept: usize) -> Vec<String> {
    let count = |is_so: fn(&Task) -> bool| tasks.iter().filter(|task| is_so(task)).count();
    let answered = count(Task::is_graded);
    let counts = [
        (
            tasks.len() - answered,
            "Rows without an answer are left out",
        ),
        (answered - kept, "Copies of earlier rows are left out"),
        (
            count(|task| task.answers().len() > 1),
            "Where a row lists several right answers, the first is learned",
        ),
    ];
    let note = |(count, what): (usize, &str)| {
        (count > 0).then(|| format!("{what}: {count} of {}.", tasks.len()))
    };
    counts.into_iter().filter_map(note).collect()
}

/// A label such as `card_arrival` says what it is for, so its words are one more example of it.
pub(crate) fn names_of_labels(heads: &Heads) -> Vec<Row> {
    const LENGTHS: std::ops::Range<usize> = 3..100;
    let row = |label: &Value| {
        let name = label
            .as_str()
            .filter(|name| LENGTHS.contains(&name.len()))?;
        name.contains(char::is_alphabetic).then(|| Row {
            line: 0,
            message: name.replace(['_', '-'], " "),
            answer: label.clone(),
        })
    };
    match heads.is_json() {
        true => Vec::new(),
        false => heads.fields[0].labels().iter().filter_map(row).collect(),
    }
}

/// The rows to learn from, and those that are held out: a tenth, or else `most`. They are spread
/// evenly over the classes, and a class never loses its only row.
pub(crate) fn hold_out(
    mut rows: Vec<Row>,
    class: impl Fn(&Row) -> Value,
    most: usize,
    seed: u32,
) -> [Vec<Row>; 2] {
    let key = |row: &Row| as_text(&class(row));
    let mut random = fastrand::Rng::with_seed(seed.into());
    rows.sort_by_cached_key(|row| (key(row), random.u64(..)));
    let mut left = HashMap::<String, usize>::new();
    for row in &rows {
        *left.entry(key(row)).or_default() += 1;
    }
    let period = rows.len().div_ceil(most).max(10);
    let mut learned = Vec::new();
    let mut held_out = Vec::new();
    for (index, row) in rows.into_iter().enumerate() {
        let is_due = held_out.len() * period <= index;
        let of_class = left.entry(key(&row)).or_default();
        if is_due && *of_class > 1 {
            *of_class -= 1;
            held_out.push(row);
        } else {
            learned.push(row);
        }
    }
    if held_out.is_empty() {
        held_out.extend(learned.pop());
    }
    [learned, held_out]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Rows, Error> {
        Rows::of(&photofinish_tasks::parse("a.csv", text).unwrap())
    }

    #[test]
    fn copies_and_rows_without_an_answer_are_left_out_and_counted() {
        let found = read("text,label\na,x\na,x\nb,\nc,\"{\"\"n\"\": 1}\"").unwrap();
        let answers: Vec<_> = found
            .rows
            .iter()
            .map(|row| row.answer.to_string())
            .collect();
        assert_eq!(answers, [r#""x""#, r#"{"n":1}"#]);
        assert_eq!(found.notes.len(), 2);
        assert!(
            found
                .check_enough()
                .unwrap_err()
                .to_string()
                .contains("at least 10")
        );
    }

    #[test]
    fn rows_that_ask_in_different_ways_are_refused_by_line() {
        let message = |text| read(text).unwrap_err().to_string();
        assert!(message("system,prompt,expected\ns,a,x\nt,b,y").starts_with("Line 3"));
        assert!(message("prompt,a,b,answer\nq,x,y,A").contains("choices of its own"));
    }

    #[test]
    fn each_class_gives_its_share_and_keeps_a_row() {
        let row = |line: usize| Row {
            line,
            message: line.to_string(),
            answer: (if line < 5 { line } else { 5 + line % 4 }).into(),
        };
        let rows: Vec<_> = (0..405).map(row).collect();
        let [learned, held_out] = hold_out(rows.clone(), |row| row.answer.clone(), 500, 1);
        assert_eq!((learned.len(), held_out.len()), (364, 41));
        for class in 0..9 {
            let count = held_out.iter().filter(|row| row.answer == class).count();
            assert!(if class < 5 {
                count == 0
            } else {
                (10..=11).contains(&count)
            });
        }
        assert_ne!(
            hold_out(rows, |row| row.answer.clone(), 500, 2)[1],
            held_out
        );
    }
}
