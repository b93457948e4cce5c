//! Reads a test set: lines of text, a table with a header, or JSON lines.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::columns::{Columns, Layout, Naming, is_answer, quoted};
use crate::table::rows;
use crate::{Task, row};

pub const BUILT_IN: &str = include_str!("../built_in.csv");

const MAX_TASKS: usize = 10_000;
/// Of a set that is learned from, or of which only some rows are run.
const MAX_EXAMPLES: usize = 250_000;
/// A header may follow this many lines of title.
const TITLE_LINES: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestSet {
    pub tasks: Vec<Task>,
    pub columns: Columns,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error(
        "The test set has no prompts. Put one on each line, or use a table with a “prompt” column."
    )]
    Empty,
    #[error("The test set has more than {0} prompts. Split it.")]
    TooMany(usize),
    #[error("Line {0} of the test set {1}")]
    Line(usize, String),
    #[error("The test set has no column “{0}”. {1}")]
    NoColumn(String, String),
}

fn fault<T>(line: usize, cause: impl Into<String>) -> Result<T, SetError> {
    Err(SetError::Line(line, cause.into()))
}

/// With the columns' usual names.
pub fn parse(name: &str, text: &str) -> Result<Vec<Task>, SetError> {
    TestSet::read(name, text, &Naming::default()).map(|set| set.tasks)
}

impl TestSet {
    /// Its columns are none of the user's, so it names none.
    pub fn built_in() -> Self {
        Self {
            tasks: parse("", BUILT_IN).unwrap_or_default(),
            ..Self::default()
        }
    }

    /// `name` is the file's, if there is one. `text` has `\n` for every line end.
    pub fn read(name: &str, text: &str, naming: &Naming) -> Result<Self, SetError> {
        Self::read_up_to(MAX_TASKS, name, text, naming)
    }

    /// Like `read`, for many more rows.
    pub fn read_large(name: &str, text: &str, naming: &Naming) -> Result<Self, SetError> {
        Self::read_up_to(MAX_EXAMPLES, name, text, naming)
    }

    fn read_up_to(most: usize, name: &str, text: &str, naming: &Naming) -> Result<Self, SetError> {
        let mut set = in_its_format(
            name,
            unfenced(text.trim_start_matches('\u{feff}')),
            naming,
            most,
        )?;
        match set.tasks.len() {
            0 => return Err(SetError::Empty),
            count if count > most => return Err(SetError::TooMany(most)),
            _ => set.check_naming(naming)?,
        }
        set.columns.first_place = row::resolve_places(&mut set.tasks)?;
        Ok(set)
    }

    /// With at most so many rows. They are spread evenly, since a set is often sorted by its
    /// answers.
    pub fn sample(mut self, most: usize) -> Result<Self, SetError> {
        let all = self.tasks.len();
        let count = most.min(all);
        if count > MAX_TASKS {
            return Err(SetError::TooMany(MAX_TASKS));
        }
        let place = |at: usize| (at as u64 * all as u64 / count as u64) as usize;
        self.tasks = (0..count)
            .map(|at| std::mem::take(&mut self.tasks[place(at)]))
            .collect();
        Ok(self)
    }

    fn check_naming(&self, naming: &Naming) -> Result<(), SetError> {
        let Columns {
            prompt,
            expected,
            unused,
            ..
        } = &self.columns;
        let named = [
            (naming.prompt.trim(), prompt),
            (naming.expected.trim(), expected),
        ];
        let Some((name, _)) = named
            .iter()
            .find(|(name, found)| !name.is_empty() && found.is_empty())
        else {
            return Ok(());
        };
        let way_out = match unused[..] {
            [] => "Correct the name, or the first row.".to_owned(),
            _ => format!("Name one of {}.", quoted(unused)),
        };
        Err(SetError::NoColumn(name.to_string(), way_out))
    }

    fn add(
        &mut self,
        line: usize,
        names: &[String],
        cells: &[Value],
        layout: &Layout,
    ) -> Result<(), SetError> {
        let task = row::task(line, cells, layout).or_else(|cause| fault(line, cause))?;
        self.columns.note(names, layout, &task);
        self.tasks.push(task);
        Ok(())
    }
}

/// It stops soon after `most` rows.
fn in_its_format(
    name: &str,
    text: &str,
    naming: &Naming,
    most: usize,
) -> Result<TestSet, SetError> {
    let extension = name
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
        .to_ascii_lowercase();
    let is_table = matches!(&extension[..], "csv" | "tsv");
    if let Some((first, _)) = lines(text).take(2).find(|(_, line)| opens_json(line)) {
        return json(from_line(text, first), first, naming, most);
    }
    if let Some((first, separator)) = find_header(text, is_table, naming) {
        return table(from_line(text, first), first, separator, naming, most);
    }
    if extension.starts_with("json")
        && let Some((number, _)) = lines(text).next()
    {
        let example = r#"{"prompt": "…", "expected": "…"}"#;
        let cause = format!("is not a JSON object. Write one like {example} on each line.");
        return fault(number, cause);
    }
    if let Some(number) = find_row(text, is_table) {
        return fault(number, lacks_header(naming));
    }
    Ok(prompt_on_each_line(text, most))
}

/// Those that are not blank, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..)
        .zip(text.split('\n'))
        .filter(|(_, line)| !is_blank(line))
}

/// The header's line and its separator.
fn find_header(text: &str, is_table: bool, naming: &Naming) -> Option<(usize, u8)> {
    let naming_a_prompt = |is_prompt: &dyn Fn(&str) -> bool| {
        lines(text)
            .take(TITLE_LINES + 1)
            .find_map(|(number, line)| {
                let separator = header_separator(line, is_table, is_prompt)?;
                Some((number, line, separator))
            })
    };
    if let Some((number, _, separator)) = naming_a_prompt(&|name| naming.is_prompt(name)) {
        return Some((number, separator));
    }
    // Such a name is an ordinary word, which a row without a header can have too.
    let (number, line, separator) = naming_a_prompt(&|name| naming.may_be_prompt(name))?;
    let is_first = lines(text).next()?.0 == number;
    let names_answers = line.split(char::from(separator)).any(is_answer);
    let is_likely = names_answers || (is_first && (is_table || separator != 0));
    is_likely.then_some((number, separator))
}

/// The first line that seems to be a table's row.
fn find_row(text: &str, is_table: bool) -> Option<usize> {
    if let Some((number, _)) = lines(text).find(|(_, line)| is_table || line.trim().contains('\t'))
    {
        return Some(number);
    }
    let sample = || lines(text).take(MAX_TASKS);
    let rows = || sample().filter(|(_, line)| has_cells(line));
    let (first, _) = rows().next()?;
    (2 * rows().count() > sample().count()).then_some(first)
}

fn lacks_header(naming: &Naming) -> String {
    let wanted = match naming.prompt.trim() {
        "" => "prompt",
        named => named,
    };
    format!(
        "may be a table's row, but no column is called “{wanted}”. Name the prompt’s column, or \
         add a first row with “prompt”, and “expected” if there are answers."
    )
}

fn prompt_on_each_line(text: &str, most: usize) -> TestSet {
    let task = |(line, prompt): (usize, &str)| Task {
        line,
        prompt: prompt.trim().to_owned(),
        ..Task::default()
    };
    TestSet {
        tasks: lines(text).take(most + 1).map(task).collect(),
        ..TestSet::default()
    }
}

/// What is copied from a chat or a README can come in a Markdown fence. Its lines keep their
/// numbers.
fn unfenced(text: &str) -> &str {
    let inside = text
        .trim_end()
        .strip_suffix("\n```")
        .and_then(|rest| rest.strip_prefix("```"));
    inside
        .and_then(|inside| Some(&inside[inside.find('\n')?..]))
        .unwrap_or(text)
}

/// A spreadsheet saves an empty row as its separators.
fn is_blank(line: &str) -> bool {
    line.chars()
        .all(|character| character.is_whitespace() || ",;\"".contains(character))
}

fn from_line(text: &str, number: usize) -> &str {
    text.splitn(number, '\n').last().unwrap_or_default()
}

/// The separator with which this line is a header. Only a file that is named as a table is sure to
/// have one.
fn header_separator(line: &str, is_table: bool, is_prompt: &dyn Fn(&str) -> bool) -> Option<u8> {
    let is_header = |&separator: &u8| {
        let separator = char::from(separator);
        line.contains(separator)
            && line.split(separator).any(is_prompt)
            && (is_table || !is_sentence(line, separator))
    };
    // In a table of one column, a comma is only a comma. No text has a zero byte.
    b"\t;,|"
        .iter()
        .copied()
        .find(is_header)
        .or_else(|| is_prompt(line).then_some(0))
}

/// Such as “Input, output and errors are streams”.
fn is_sentence(line: &str, separator: char) -> bool {
    let parts = || line.trim_end().split(separator);
    let names_answers = parts().any(is_answer);
    let is_prose = |part: &str| {
        let goes_on = matches!(part.split_whitespace().next(), Some("and" | "or"));
        goes_on
            || part.ends_with(['.', '?', '!', '…'])
            || (!names_answers && part.split_whitespace().count() > 2)
    };
    ",;".contains(separator)
        && parts().skip(1).all(|part| part.starts_with(' '))
        && parts().any(is_prose)
}

/// A sentence has a space after its comma, unless that is in a number or in code, or the script has
/// no spaces.
fn has_cells(line: &str) -> bool {
    let before_code = line
        .trim()
        .split(['(', '[', '{'])
        .next()
        .unwrap_or_default();
    before_code.as_bytes().windows(3).any(|three| {
        let before = three[0];
        let after = three[2];
        let is_within = (before.is_ascii_digit() && after.is_ascii_digit())
            || !(before.is_ascii() || after.is_ascii());
        let closes_speech = after == b'"' && !line.trim_end().ends_with('"');
        b",;".contains(&three[1]) && after != b' ' && !is_within && !closes_speech
    })
}

fn table(
    text: &str,
    first_line: usize,
    separator: u8,
    naming: &Naming,
    most: usize,
) -> Result<TestSet, SetError> {
    // A quote that is never closed swallows this last row, which gives it away.
    const END: &str = "\u{1}";
    let mut set = TestSet::default();
    let mut header = None::<(Vec<String>, Layout)>;
    for (line, mut row) in rows(&format!("{text}\n{END}\n"), first_line, separator) {
        if row == [END] {
            break;
        }
        if row.last().is_some_and(|cell| cell.ends_with(END)) {
            return fault(
                line,
                "opens a quote that is never closed. Close it, and write a quote inside a cell as \
                 \"\".",
            );
        }
        row.truncate(
            row.iter()
                .rposition(|cell| !cell.is_empty())
                .map_or(0, |last| last + 1),
        );
        match &header {
            None => {
                header = Some((
                    row.clone(),
                    Layout::of(&row, naming).or_else(|cause| fault(line, cause))?,
                ))
            }
            Some(_) if row.is_empty() => {}
            Some((names, _)) if row.len() > names.len() => {
                let counts = format!("{} cells, but the header has {}", row.len(), names.len());
                let separator = char::from(separator);
                return fault(
                    line,
                    format!("has {counts}. Put quotes around a cell that contains {separator:?}."),
                );
            }
            Some((names, layout)) => set.add(
                line,
                names,
                &row.into_iter().map(Value::from).collect::<Vec<_>>(),
                layout,
            )?,
        }
        if set.tasks.len() > most {
            break;
        }
    }
    Ok(set)
}

fn opens_json(line: &str) -> bool {
    let start: String = line
        .chars()
        .filter(|character| !character.is_whitespace())
        .take(2)
        .collect();
    matches!(&start[..], "{\"" | "{" | "[{" | "[")
}

/// Objects one after another, or in a list.
fn json(
    mut rest: &str,
    mut line: usize,
    naming: &Naming,
    most: usize,
) -> Result<TestSet, SetError> {
    let mut set = TestSet::default();
    let mut known = (Vec::new(), Layout::default());
    while set.tasks.len() <= most {
        let start = rest.trim_start_matches(|character: char| {
            character.is_whitespace() || "[],".contains(character)
        });
        line += rest[..rest.len() - start.len()].matches('\n').count();
        let mut values = serde_json::Deserializer::from_str(start).into_iter();
        let object = match values.next() {
            None => break,
            Some(Ok(Value::Object(object))) => object,
            Some(_) => {
                return fault(
                    line,
                    "is not a whole JSON object. Check its quotes, commas and braces.",
                );
            }
        };
        // Rows that have their fields in another order then share a layout.
        let (names, cells): (Vec<_>, Vec<_>) = object
            .into_iter()
            .collect::<BTreeMap<_, _>>()
            .into_iter()
            .unzip();
        if names != known.0 {
            known.1 = Layout::of(&names, naming).or_else(|cause| fault(line, cause))?;
            known.0 = names;
        }
        set.add(line, &known.0, &cells, &known.1)?;
        let (taken, after) = start.split_at(values.byte_offset());
        line += taken.matches('\n').count();
        rest = after;
    }
    Ok(set)
}

#[cfg(test)]
mod tests;
