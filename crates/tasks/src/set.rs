//! Reads a test set: lines of text, a table with a header, or JSON lines.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::columns::{Columns, Layout, Naming, is_answer, quoted};
use crate::table::rows;
use crate::{Task, row};

pub const BUILT_IN: &str = include_str!("built_in.csv");

const MAX_TASKS: usize = 10_000;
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
    #[error("The test set has more than {MAX_TASKS} prompts. Split it.")]
    TooMany,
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
        let mut set = in_its_format(name, unfenced(text.trim_start_matches('\u{feff}')), naming)?;
        match set.tasks.len() {
            0 => return Err(SetError::Empty),
            1..=MAX_TASKS => set.check_naming(naming)?,
            _ => return Err(SetError::TooMany),
        }
        set.columns.first_place = row::resolve_places(&mut set.tasks)?;
        Ok(set)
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
        self.columns.note(names, layout, !task.choices.is_empty());
        self.tasks.push(task);
        Ok(())
    }
}

fn in_its_format(name: &str, text: &str, naming: &Naming) -> Result<TestSet, SetError> {
    let extension = name
        .rsplit_once('.')
        .map(|(_, extension)| extension.to_ascii_lowercase())
        .unwrap_or_default();
    let lines = || {
        (1..)
            .zip(text.split('\n'))
            .filter(|(_, line)| !is_blank(line))
    };
    let head = || lines().take(TITLE_LINES + 1);
    let is_table = matches!(&extension[..], "csv" | "tsv");
    let header = |is_prompt: &dyn Fn(&str) -> bool| {
        head()
            .find_map(|(number, line)| Some((number, header_separator(line, is_table, is_prompt)?)))
    };
    // Such a name is an ordinary word, which a row without a header can have too.
    let is_likely = |&(number, separator): &(usize, u8)| {
        let is_first = head().next().is_some_and(|(first, _)| first == number);
        let names_answers = from_line(text, number)
            .lines()
            .take(1)
            .any(|line| line.split(char::from(separator)).any(is_answer));
        names_answers || (is_first && (is_table || separator != 0))
    };
    let other_header = || header(&|name| naming.may_be_prompt(name)).filter(is_likely);
    let are_rows = || {
        2 * lines()
            .take(MAX_TASKS)
            .filter(|(_, line)| has_cells(line))
            .count()
            > lines().take(MAX_TASKS).count()
    };
    if let Some((first, _)) = head().take(2).find(|(_, line)| opens_json(line)) {
        json(from_line(text, first), first, naming)
    } else if let Some((first, separator)) =
        header(&|name| naming.is_prompt(name)).or_else(other_header)
    {
        table(from_line(text, first), first, separator, naming)
    } else if let Some((number, _)) = head().next().filter(|_| extension.starts_with("json")) {
        fault(
            number,
            "is not a JSON object. Write one like {\"prompt\": \"…\", \"expected\": \"…\"} on \
             each line.",
        )
    } else if let Some((number, _)) = lines()
        .find(|(_, line)| is_table || line.trim().contains('\t'))
        .or_else(|| {
            lines()
                .find(|(_, line)| has_cells(line))
                .filter(|_| are_rows())
        })
    {
        let wanted = if naming.prompt.trim().is_empty() {
            "prompt"
        } else {
            naming.prompt.trim()
        };
        let way_out = "Name the prompt’s column, or add a first row with “prompt”, and “expected” \
                       if there are answers.";
        fault(
            number,
            format!("may be a table's row, but no column is called “{wanted}”. {way_out}"),
        )
    } else {
        let task = |(line, prompt): (usize, &str)| Task {
            line,
            prompt: prompt.trim().to_owned(),
            ..Task::default()
        };
        Ok(TestSet {
            tasks: lines().take(MAX_TASKS + 1).map(task).collect(),
            ..TestSet::default()
        })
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
        if set.tasks.len() > MAX_TASKS {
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
fn json(mut rest: &str, mut line: usize, naming: &Naming) -> Result<TestSet, SetError> {
    let mut set = TestSet::default();
    let mut known = (Vec::new(), Layout::default());
    while set.tasks.len() <= MAX_TASKS {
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
        // Only some builds keep the fields' order.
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
mod tests {
    use super::*;

    fn read(name: &str, text: &str) -> Vec<(String, String)> {
        let tasks = parse(name, text).unwrap_or_else(|error| panic!("{text}: {error}"));
        tasks
            .into_iter()
            .map(|task| (task.prompt.clone(), task.expected_text()))
            .collect()
    }

    #[test]
    fn ordinary_variants_read_the_same() {
        let clean = [("One, \"two\";", "three"), ("2 + 2 =", "4"), ("Café", "")]
            .map(|(a, b)| (a.into(), b.into()));
        for text in [
            "prompt,expected\n\"One, \"\"two\"\";\",three\n2 + 2 =,4\nCafé,",
            "\u{feff}PROMPT;Expected answer\n\"One, \"\"two\"\";\";three\n2 + 2 =;4\nCafé\n",
            "My questions, 2nd try\n\n\"Answer\"\tid\t Question \nthree\t1\tOne, \"two\";\n\t\t\n \
             4 \t2\t2 + 2 = \n\t3\tCafé\n\n",
            "```csv\nprompt|expected\nOne, \"two\";|three\n2 + 2 =|4\nCafé\n```\n",
            "| **Prompt** | Expected |\n|:--|--:|\n| One, \"two\"; | three |\n2 + 2 = | 4\n| Café \
             | |\n",
            "prompt, expected, notes for the reviewer\n \"One, \"\"two\"\";\" , \"three\"\n\n \"2 \
             + 2 =\", 4\nCafé",
            "sep=;\n;;\n;prompt;expected;\n;\"One, \"\"two\"\";\";three;\n;;;\n;2 + 2 \
             =;4;\n;Café;;",
            "A title\n{\"prompt\": \"One, \\\"two\\\";\", \"expected\": \
             \"three\"}\n\n{\"Prompt\": \"2 + 2 =\", \"answer\": 4}\n{\"prompt\": \"Café\"}\n",
            "[\n {\"input\": \"One, \\\"two\\\";\", \"target\": \"three\"},\n {\"input\": \"2 + 2 \
             =\",\n \"target\": 4},\n {\"input\": \"Café\", \"target\": null}\n]",
        ] {
            assert_eq!(read("", text), clean, "{text}");
        }
    }

    #[test]
    fn text_is_a_prompt_on_each_line() {
        let known = [
            ("One, two".into(), String::new()),
            ("A question of time".into(), String::new()),
        ];
        for (name, text) in [
            ("a.txt", "One, two \n\nA question of time\n"),
            ("a.csv", "Prompts\nOne, two\n\"A question of time\""),
        ] {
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
        assert_eq!(
            read("", "prompt | expected\n--- | ---\n\"a\" \\| b | \"c\" d"),
            known
        );
        assert_eq!(read("", "prompt,expected\n \"a\" | b, \"c\" d"), known);
    }

    #[test]
    fn what_is_ambiguous_is_named_with_its_line() {
        for (name, text, message) in [
            (
                "",
                "Title\nprompt,expected\n\"a\nb\",c\n\nOne, two,three",
                "Line 6 of the test set has 3 cells",
            ),
            (
                "",
                "prompt,expected\na,b\n\"c,d\ne,f",
                "Line 3 of the test set opens a quote",
            ),
            (
                "",
                "\nprompt,question\na,b",
                "Line 2 of the test set has both “prompt” and “question”",
            ),
            (
                "",
                "prompt,expected\n,b",
                "Line 2 of the test set has no prompt",
            ),
            (
                "SET.CSV",
                "\na,b\nc,d",
                "Line 2 of the test set may be a table's row",
            ),
            (
                "",
                "The capital of France is,Paris\n2 + 2 =,4\nCafé",
                "Line 1 of the test set may be a table's row",
            ),
            (
                "",
                "Nice one,praise\nThree stars,review\nHello,chat",
                "Line 1 of the test set may be a table's row",
            ),
            ("", "a\nc\td", "Line 2 of the test set may be a table's row"),
            (
                "",
                "{\"prompt\": \"a\"}\n\n{\"prompt\": \"b\"\n",
                "Line 3 of the test set is not a whole JSON",
            ),
            (
                "",
                "{\"prompt\": {\"a\": 1}}",
                "Line 1 of the test set has an object",
            ),
            (
                "",
                r#"{"prompt": "a", "choices": [["b"]]}"#,
                "Line 1 of the test set has choices that are not",
            ),
            (
                "",
                r#"{"messages": [{"role": "tool", "content": "a"}]}"#,
                "Line 1 of the test set has a fault in message 1",
            ),
            (
                "a.jsonl",
                "words",
                "Line 1 of the test set is not a JSON object",
            ),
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
        let user = r#"{"role": "user", "content": "Q"}"#;
        let assistant = r#"{"role": "assistant", "content": [{"type": "text", "text": " A"}]}"#;
        for (row, expected, choices) in [
            (format!(r#"{{"messages": [{user}, {assistant}]}}"#), "A", ""),
            (
                format!(
                    r#"{{"messages": [{user}, {assistant}], "prompt": "Q", "answers": [" a", 2, null]}}"#
                ),
                "a or 2",
                "",
            ),
            (
                format!(r#"{{"input": [{user}], "expected": {{"b": 1, "a": null}}}}"#),
                r#"{"a":null,"b":1}"#,
                "",
            ),
            (
                r#"{"question": "Q", "choices": [" x", 2], "answer": "B"}"#.into(),
                "2",
                " x|2",
            ),
            (
                r#"{"question": "Q", "choices": ["B", "A"], "answer": "A"}"#.into(),
                "A",
                "B|A",
            ),
            (
                "prompt;choices;expected\nQ;[\"x\", \"y\"];y".into(),
                "y",
                "x|y",
            ),
        ] {
            let [task] = &parse("", &row).unwrap()[..] else {
                panic!("{row}")
            };
            assert_eq!(
                [&task.prompt, &task.expected_text(), &task.choices.join("|")],
                ["Q", expected, choices]
            );
            assert_eq!(
                task.messages.len() % 2,
                usize::from(row.contains("role")),
                "{row}"
            );
        }
    }

    fn named(text: &str, prompt: &str, expected: &str) -> Result<TestSet, SetError> {
        TestSet::read(
            "",
            text,
            &Naming {
                prompt: prompt.into(),
                expected: expected.into(),
            },
        )
    }

    #[test]
    fn the_usual_layouts_keep_all_of_their_task() {
        for (text, prompt, expected, choices, unused) in [
            (
                r#"{"instruction": "Do", "input": "this", "output": "x"}"#,
                "Do\n\nthis",
                "x",
                "",
                "",
            ),
            (
                r#"{"instruction": "Do", "input": "", "output": "x", "text": "all"}"#,
                "Do",
                "x",
                "",
                "text",
            ),
            (
                "instruction,context,response,category\nDo,this,x,qa",
                "Do\n\nthis",
                "x",
                "",
                "category",
            ),
            (
                r#"{"id": 1, "question": "Q", "context": "C", "answers": {"text": ["x"], "answer_start": [0]}}"#,
                "C\n\nQ",
                "x",
                "",
                "id",
            ),
            (r#"{"prompt": "Q", "completion": " x"}"#, "Q", "x", "", ""),
            ("text,category\nQ,x", "Q", "x", "", ""),
            ("prompt,category\nQ,x", "Q", "", "", "category"),
            ("text,label,label_text\nQ,1,x", "Q", "x", "", "label"),
            ("question,A,B,C,D,answer\nQ,B,x,y,,B", "Q", "x", "B|x|y", ""),
            (
                "question,choices,answer\nQ,\"['a', \"\"it's\"\", 'b\\\\c']\",1",
                "Q",
                "it's",
                "a|it's|b\\c",
                "",
            ),
            (
                "question,choices,answer\nQ,\"['a' 'x, y'\n 3]\",3",
                "Q",
                "3",
                "a|x, y|3",
                "",
            ),
            (
                "question,choices,answer\nQ,see above,x",
                "Q",
                "x",
                "",
                "choices",
            ),
            (
                r#"{"question": "Q", "choices": {"text": ["w", "x"], "label": ["1", "2"]}, "answerKey": "2"}"#,
                "Q",
                "x",
                "w|x",
                "",
            ),
            (
                r#"{"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "x"}]}"#,
                "Q",
                "x",
                "",
                "",
            ),
        ] {
            let TestSet { tasks, columns } =
                named(text, "", "").unwrap_or_else(|error| panic!("{text}: {error}"));
            let found = [
                &tasks[0].prompt,
                &tasks[0].expected_text(),
                &tasks[0].choices.join("|"),
                &columns.unused.join("|"),
            ];
            assert_eq!(found, [prompt, expected, choices, unused], "{text}");
        }
        let with_system = parse("", "system,prompt\nS,Q\n,R").unwrap();
        let roles: Vec<_> = with_system[0]
            .messages
            .iter()
            .map(|message| format!("{:?} {}", message.role, message.content))
            .collect();
        assert_eq!(roles, ["System S", "User Q"]);
        assert!(with_system[1].messages.is_empty());
    }

    #[test]
    fn a_number_is_a_choices_place_unless_all_answers_are_choices() {
        let expected = |rows: &[(&str, u8)]| {
            let rows = rows.iter().map(|(choices, answer)| {
                format!(r#"{{"prompt": "Q", "choices": {choices}, "answer": {answer}}}"#)
            });
            parse("", &rows.collect::<String>()).map(|tasks| {
                tasks
                    .iter()
                    .map(Task::expected_text)
                    .collect::<Vec<_>>()
                    .join(" ")
            })
        };
        let [words, numbers] = [r#"["a", "b", "c"]"#, r#"["1", "2", "3"]"#];
        assert_eq!(expected(&[(words, 1), (numbers, 2)]).unwrap(), "b 3");
        assert_eq!(expected(&[(words, 3), (numbers, 2)]).unwrap(), "c 2");
        assert_eq!(expected(&[(numbers, 1), (numbers, 2)]).unwrap(), "1 2");
        assert!(
            expected(&[(words, 0), (words, 3)])
                .unwrap_err()
                .to_string()
                .contains("expects 3")
        );
    }

    #[test]
    fn the_user_can_name_the_columns_and_is_told_which_were_used() {
        let text = "id,subject,body,queue,answer\n1,S,B,x,y";
        let TestSet { tasks, columns } = named(text, "subject, body", "Queue").unwrap();
        assert_eq!(
            [&tasks[0].prompt, &tasks[0].expected_text()],
            ["S\n\nB", "x"]
        );
        assert_eq!(
            columns.sentence().unwrap(),
            "The prompt is from “subject”, “body”; the expected answer from “queue”. Not used: \
             “id”, “answer”."
        );
        for (text, prompt, expected, cause) in [
            (text, "", "", "Name the prompt’s column"),
            (text, "title", "", "no column is called “title”"),
            (text, "body,title", "", "has no column “title”, only “id”"),
            (text, "body", "team", "no column “team”. Name one of “id”"),
            ("One\nTwo", "body", "", "no column “body”"),
        ] {
            let message = named(text, prompt, expected).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn every_built_in_task_can_be_checked() {
        let tasks = parse("", BUILT_IN).unwrap();
        assert_eq!(tasks.iter().filter(|task| task.is_graded()).count(), 40);
    }
}
