//! Reads a test set: lines of text, a table with a header, or JSON lines.

use photofinish_protocol::{Message, Role, read_messages};
use serde_json::Value;

use crate::Task;
use crate::table::rows;
use crate::task::as_text;

pub const BUILT_IN: &str = include_str!("built_in.csv");

const MAX_TASKS: usize = 10_000;
/// A header may follow this many lines of title.
const TITLE_LINES: usize = 5;

const PROMPT_NAMES: [&str; 3] = ["prompt", "question", "input"];
const EXPECTED_NAMES: [&str; 6] = ["expected", "expectedanswer", "expectedoutput", "answer", "target", "output"];
const CHOICE_NAMES: [&str; 1] = ["choice"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("The test set has no prompts. Put one on each line, or use a table with a “prompt” column.")]
    Empty,
    #[error("The test set has more than {MAX_TASKS} prompts. Split it.")]
    TooMany,
    #[error("Line {0} of the test set {1}")]
    Line(usize, String),
}

fn fault<T>(line: usize, cause: impl Into<String>) -> Result<T, SetError> {
    Err(SetError::Line(line, cause.into()))
}

/// `name` is the file's, if there is one. `text` has `\n` for every line end.
pub fn parse(name: &str, text: &str) -> Result<Vec<Task>, SetError> {
    let text = unfenced(text.trim_start_matches('\u{feff}'));
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).unwrap_or_default();
    let lines = || (1..).zip(text.split('\n')).filter(|(_, line)| !is_blank(line));
    let head = || lines().take(TITLE_LINES + 1);
    let is_table = matches!(&extension[..], "csv" | "tsv");
    let are_rows =
        || 2 * lines().take(MAX_TASKS).filter(|(_, line)| has_cells(line)).count() > lines().take(MAX_TASKS).count();
    let tasks = if let Some((first, _)) = head().take(2).find(|(_, line)| opens_json(line)) {
        json(from_line(text, first), first)?
    } else if let Some((first, separator)) =
        head().find_map(|(number, line)| Some((number, header_separator(line, is_table)?)))
    {
        table(from_line(text, first), first, separator)?
    } else if let Some((number, _)) = head().next().filter(|_| extension.starts_with("json")) {
        return fault(
            number,
            "is not a JSON object. Write one like {\"prompt\": \"…\", \"expected\": \"…\"} on each line.",
        );
    } else if let Some((number, _)) = lines()
        .find(|(_, line)| is_table || line.trim().contains('\t'))
        .or_else(|| lines().find(|(_, line)| has_cells(line)).filter(|_| are_rows()))
    {
        return fault(
            number,
            "may be a table's row, but no header names the columns. Add a first row with “prompt”, and “expected” if there are answers.",
        );
    } else {
        let task = |(line, prompt): (usize, &str)| Task { line, prompt: prompt.trim().to_owned(), ..Task::default() };
        lines().take(MAX_TASKS + 1).map(task).collect()
    };
    match tasks.len() {
        0 => Err(SetError::Empty),
        1..=MAX_TASKS => Ok(tasks),
        _ => Err(SetError::TooMany),
    }
}

/// What is copied from a chat or a README can come in a Markdown fence. Its lines keep their numbers.
fn unfenced(text: &str) -> &str {
    let inside = text.trim_end().strip_suffix("\n```").and_then(|rest| rest.strip_prefix("```"));
    inside.and_then(|inside| Some(&inside[inside.find('\n')?..])).unwrap_or(text)
}

/// A spreadsheet saves an empty row as its separators.
fn is_blank(line: &str) -> bool {
    line.chars().all(|character| character.is_whitespace() || ",;\"".contains(character))
}

fn from_line(text: &str, number: usize) -> &str {
    text.splitn(number, '\n').last().unwrap_or_default()
}

fn is_one_of(names: &[&str], name: &str) -> bool {
    let name: String = name.to_lowercase().chars().filter(|character| character.is_alphanumeric()).collect();
    names.contains(&name.strip_suffix('s').unwrap_or(&name))
}

/// The index of the one name that is among `known`.
fn find<'a>(line: usize, known: &[&str], names: impl Iterator<Item = &'a str>) -> Result<Option<usize>, SetError> {
    match names.enumerate().filter(|(_, name)| is_one_of(known, name)).collect::<Vec<_>>()[..] {
        [(_, one), (_, other), ..] => {
            fault(line, format!("has both “{one}” and “{other}”, and either could be meant. Rename one."))
        }
        ref found => Ok(found.first().map(|found| found.0)),
    }
}

/// A chat without a `prompt` or an `expected` answer has them as its last messages.
fn task(
    line: usize,
    prompt: &str,
    mut messages: Vec<Message>,
    expected: &Value,
    choices: &Value,
) -> Result<Task, SetError> {
    let mut expected = tidied(expected);
    if !messages.is_empty() && !prompt.is_empty() {
        messages.push(Message { role: Role::User, content: prompt.to_owned() });
    }
    if let Some(answer) = messages.pop_if(|last| last.role == Role::Assistant && expected.is_null()) {
        expected = tidied(&answer.content.into());
    }
    let prompt = messages.last().map_or(prompt, |last| &last.content).to_owned();
    if prompt.trim().is_empty() {
        return fault(line, "has no prompt. Add one, or remove the line.");
    }
    let choices: Vec<String> = match choices {
        Value::Null => Vec::new(),
        Value::Array(all) if all.iter().all(|one| one.is_string() || one.is_number() || one.is_boolean()) => {
            all.iter().map(as_text).collect()
        }
        _ => return fault(line, "has choices that are not a list of texts. Write them like [\"yes\", \"no\"]."),
    };
    if let Some(&[letter @ b'A'..=b'Z']) = expected.as_str().map(str::as_bytes)
        && !choices.iter().any(|choice| choice.trim().as_bytes().eq_ignore_ascii_case(&[letter]))
        && let Some(choice) = choices.get(usize::from(letter - b'A'))
    {
        expected = tidied(&choice[..].into());
    }
    Ok(Task { line, prompt, messages, expected, choices })
}

/// Null if it has no answer. An object's fields are sorted, since only some builds keep their order.
fn tidied(expected: &Value) -> Value {
    match expected {
        Value::Array(all) => {
            let all: Vec<_> = all
                .iter()
                .map(|one| if one.is_array() { one.clone() } else { tidied(one) })
                .filter(|one| !one.is_null())
                .collect();
            if all.is_empty() { Value::Null } else { all.into() }
        }
        Value::Null | Value::Object(_) => {
            let mut sorted = expected.clone();
            sorted.sort_all_objects();
            sorted
        }
        text => Some(as_text(text).trim()).filter(|text| !text.is_empty()).into(),
    }
}

/// The separator with which this line is a header. Only a file that is named as a table is sure to have one.
fn header_separator(line: &str, is_table: bool) -> Option<u8> {
    let is_header = |&separator: &u8| {
        let separator = char::from(separator);
        line.contains(separator)
            && line.split(separator).any(|name| is_one_of(&PROMPT_NAMES, name))
            && (is_table || !is_sentence(line, separator))
    };
    // In a table of one column, a comma is only a comma. No text has a zero byte.
    b"\t;,|".iter().copied().find(is_header).or_else(|| is_one_of(&PROMPT_NAMES, line).then_some(0))
}

/// Such as “Input, output and errors are streams”.
fn is_sentence(line: &str, separator: char) -> bool {
    let parts = || line.trim_end().split(separator);
    let names_answers = parts().any(|part| is_one_of(&EXPECTED_NAMES, part));
    let is_prose = |part: &str| {
        let goes_on = matches!(part.split_whitespace().next(), Some("and" | "or"));
        goes_on || part.ends_with(['.', '?', '!', '…']) || (!names_answers && part.split_whitespace().count() > 2)
    };
    ",;".contains(separator) && parts().skip(1).all(|part| part.starts_with(' ')) && parts().any(is_prose)
}

/// A sentence has a space after its comma, unless that is in a number or in code, or the script has no spaces.
fn has_cells(line: &str) -> bool {
    let before_code = line.trim().split(['(', '[', '{']).next().unwrap_or_default();
    before_code.as_bytes().windows(3).any(|three| {
        let (before, after) = (three[0], three[2]);
        let is_within = (before.is_ascii_digit() && after.is_ascii_digit()) || !(before.is_ascii() || after.is_ascii());
        let closes_speech = after == b'"' && !line.trim_end().ends_with('"');
        b",;".contains(&three[1]) && after != b' ' && !is_within && !closes_speech
    })
}

fn table(text: &str, first_line: usize, separator: u8) -> Result<Vec<Task>, SetError> {
    // A quote that is never closed swallows this last row, which gives it away.
    const END: &str = "\u{1}";
    let (mut tasks, mut header) = (Vec::new(), None::<([Option<usize>; 3], usize)>);
    for (line, row) in rows(&format!("{text}\n{END}\n"), first_line, separator) {
        if row == [END] {
            break;
        }
        if row.last().is_some_and(|cell| cell.ends_with(END)) {
            return fault(
                line,
                "opens a quote that is never closed. Close it, and write a quote inside a cell as \"\".",
            );
        }
        let filled = row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let column = |names| find(line, names, row.iter().map(String::as_str));
        match header {
            None => {
                header = Some((
                    [column(&PROMPT_NAMES[..])?, column(&EXPECTED_NAMES[..])?, column(&CHOICE_NAMES[..])?],
                    filled,
                ))
            }
            Some(_) if filled == 0 => {}
            Some((_, columns)) if filled > columns => {
                let (counts, separator) =
                    (format!("{filled} cells, but the header has {columns}"), char::from(separator));
                return fault(line, format!("has {counts}. Put quotes around a cell that contains {separator:?}."));
            }
            Some(([prompt, expected, choices], _)) => {
                let cell = |column: Option<usize>| column.and_then(|column| row.get(column)).map_or("", String::as_str);
                // A cell that is no JSON list is a note, as any other column is.
                let choices = serde_json::from_str(cell(choices)).ok().filter(Value::is_array).unwrap_or_default();
                tasks.push(task(line, cell(prompt), Vec::new(), &cell(expected).into(), &choices)?);
            }
        }
        if tasks.len() > MAX_TASKS {
            break;
        }
    }
    Ok(tasks)
}

fn opens_json(line: &str) -> bool {
    let start: String = line.chars().filter(|character| !character.is_whitespace()).take(2).collect();
    matches!(&start[..], "{\"" | "{" | "[{" | "[")
}

/// Objects one after another, or in a list.
fn json(text: &str, mut line: usize) -> Result<Vec<Task>, SetError> {
    let (mut tasks, mut rest) = (Vec::new(), text);
    while tasks.len() <= MAX_TASKS {
        let start = rest.trim_start_matches(|character: char| character.is_whitespace() || "[],".contains(character));
        line += rest[..rest.len() - start.len()].matches('\n').count();
        let mut values = serde_json::Deserializer::from_str(start).into_iter();
        let object = match values.next() {
            None => break,
            Some(Ok(Value::Object(object))) => object,
            Some(_) => return fault(line, "is not a whole JSON object. Check its quotes, commas and braces."),
        };
        let field = |names| {
            let at = find(line, names, object.keys().map(String::as_str))?;
            Ok::<_, SetError>(at.and_then(|at| object.values().nth(at)).unwrap_or(&Value::Null))
        };
        let (prompt, messages) = match (field(&PROMPT_NAMES[..])?, object.get("messages").unwrap_or(&Value::Null)) {
            (Value::Object(_), _) => {
                return fault(line, "has an object as its prompt. Make it one text, or a list of messages.");
            }
            (list @ Value::Array(_), _) | (Value::Null, list) => (String::new(), list),
            (text, list) => (as_text(text), list),
        };
        let messages = if messages.is_null() {
            Vec::new()
        } else {
            read_messages(messages).or_else(|cause| fault(line, cause))?
        };
        tasks.push(task(line, &prompt, messages, field(&EXPECTED_NAMES[..])?, field(&CHOICE_NAMES[..])?)?);
        let (taken, after) = start.split_at(values.byte_offset());
        (line, rest) = (line + taken.matches('\n').count(), after);
    }
    Ok(tasks)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, text: &str) -> Vec<(String, String)> {
        let tasks = parse(name, text).unwrap_or_else(|error| panic!("{text}: {error}"));
        tasks.into_iter().map(|task| (task.prompt.clone(), task.expected_text())).collect()
    }

    #[test]
    fn ordinary_variants_read_the_same() {
        let clean = [("One, \"two\";", "three"), ("2 + 2 =", "4"), ("Café", "")].map(|(a, b)| (a.into(), b.into()));
        for text in [
            "prompt,expected\n\"One, \"\"two\"\";\",three\n2 + 2 =,4\nCafé,",
            "\u{feff}PROMPT;Expected answer\n\"One, \"\"two\"\";\";three\n2 + 2 =;4\nCafé\n",
            "My questions, 2nd try\n\n\"Answer\"\tid\t Question \nthree\t1\tOne, \"two\";\n\t\t\n 4 \t2\t2 + 2 = \n\t3\tCafé\n\n",
            "```csv\nprompt|expected\nOne, \"two\";|three\n2 + 2 =|4\nCafé\n```\n",
            "| **Prompt** | Expected |\n|:--|--:|\n| One, \"two\"; | three |\n2 + 2 = | 4\n| Café | |\n",
            "prompt, expected, notes for the reviewer\n \"One, \"\"two\"\";\" , \"three\"\n\n \"2 + 2 =\", 4\nCafé",
            "sep=;\n;;\n;prompt;expected;\n;\"One, \"\"two\"\";\";three;\n;;;\n;2 + 2 =;4;\n;Café;;",
            "A title\n{\"prompt\": \"One, \\\"two\\\";\", \"expected\": \"three\"}\n\n{\"Prompt\": \"2 + 2 =\", \"answer\": 4}\n{\"prompt\": \"Café\"}\n",
            "[\n {\"input\": \"One, \\\"two\\\";\", \"target\": \"three\"},\n {\"input\": \"2 + 2 =\",\n \"target\": 4},\n {\"input\": \"Café\", \"target\": null}\n]",
        ] {
            assert_eq!(read("", text), clean, "{text}");
        }
    }

    #[test]
    fn text_is_a_prompt_on_each_line() {
        let known = [("One, two".into(), String::new()), ("A question of time".into(), String::new())];
        for (name, text) in
            [("a.txt", "One, two \n\nA question of time\n"), ("a.csv", "Prompts\nOne, two\n\"A question of time\"")]
        {
            assert_eq!(read(name, text), known);
        }
    }

    #[test]
    fn a_sentence_is_no_header_and_no_row() {
        for line in [
            "Input, output and errors are",
            "Input, output, and storage",
            "Question, please?",
            "Count 1,000 and 2,000",
            "\"Stop,\" she said",
            "你好,世界",
            "def add(a,b):",
        ] {
            assert_eq!(
                read("", &format!("First\n{line}\n{line}")),
                ["First", line, line].map(|a| (a.into(), "".into()))
            );
        }
        assert_eq!(read("", "prompt\na,b,c"), [("a,b,c".into(), String::new())]);
    }

    #[test]
    fn quotes_and_bars_within_a_cell_stay() {
        let known = [("\"a\" | b".to_owned(), "\"c\" d".to_owned())];
        assert_eq!(read("", "prompt | expected\n--- | ---\n\"a\" \\| b | \"c\" d"), known);
        assert_eq!(read("", "prompt,expected\n \"a\" | b, \"c\" d"), known);
    }

    #[test]
    fn what_is_ambiguous_is_named_with_its_line() {
        for (name, text, message) in [
            ("", "Title\nprompt,expected\n\"a\nb\",c\n\nOne, two,three", "Line 6 of the test set has 3 cells"),
            ("", "prompt,expected\na,b\n\"c,d\ne,f", "Line 3 of the test set opens a quote"),
            ("", "\nprompt,question\na,b", "Line 2 of the test set has both “prompt” and “question”"),
            ("", "prompt,expected\n,b", "Line 2 of the test set has no prompt"),
            ("SET.CSV", "\na,b\nc,d", "Line 2 of the test set may be a table's row"),
            ("", "The capital of France is,Paris\n2 + 2 =,4\nCafé", "Line 1 of the test set may be a table's row"),
            ("", "a\nc\td", "Line 2 of the test set may be a table's row"),
            ("", "{\"prompt\": \"a\"}\n\n{\"prompt\": \"b\"\n", "Line 3 of the test set is not a whole JSON"),
            ("", "{\"prompt\": {\"a\": 1}}", "Line 1 of the test set has an object"),
            ("", r#"{"prompt": "a", "choices": [["b"]]}"#, "Line 1 of the test set has choices that are not"),
            (
                "",
                r#"{"messages": [{"role": "tool", "content": "a"}]}"#,
                "Line 1 of the test set has a fault in message 1",
            ),
            ("a.jsonl", "words", "Line 1 of the test set is not a JSON object"),
            ("", " \n", "no prompts"),
            ("", "prompt,expected\n", "no prompts"),
            ("", &"a\n".repeat(MAX_TASKS + 1), "more than 10000"),
        ] {
            let found = parse(name, text).unwrap_err().to_string();
            assert!(found.contains(message), "{found}");
        }
    }

    #[test]
    fn a_row_can_have_messages_choices_and_an_object_or_several_answers() {
        let (user, assistant) = (
            r#"{"role": "user", "content": "Q"}"#,
            r#"{"role": "assistant", "content": [{"type": "text", "text": " A"}]}"#,
        );
        for (row, expected, choices) in [
            (format!(r#"{{"messages": [{user}, {assistant}]}}"#), "A", ""),
            (
                format!(r#"{{"messages": [{user}, {assistant}], "prompt": "Q", "answers": [" a", 2, null]}}"#),
                "a or 2",
                "",
            ),
            (format!(r#"{{"input": [{user}], "expected": {{"b": 1, "a": null}}}}"#), r#"{"a":null,"b":1}"#, ""),
            (r#"{"question": "Q", "choices": [" x", 2], "answer": "B"}"#.into(), "2", " x|2"),
            (r#"{"question": "Q", "choices": ["B", "A"], "answer": "A"}"#.into(), "A", "B|A"),
            ("prompt;choices;expected\nQ;[\"x\", \"y\"];y".into(), "y", "x|y"),
        ] {
            let [task] = &parse("", &row).unwrap()[..] else { panic!("{row}") };
            assert_eq!([&task.prompt, &task.expected_text(), &task.choices.join("|")], ["Q", expected, choices]);
            assert_eq!(task.messages.len() % 2, usize::from(row.contains("role")), "{row}");
        }
    }

    #[test]
    fn every_built_in_task_can_be_checked() {
        let tasks = parse("", BUILT_IN).unwrap();
        assert_eq!(tasks.iter().filter(|task| task.is_graded()).count(), 40);
    }
}
