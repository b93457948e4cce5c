//! Makes tasks of rows, whether those come from a table or from JSON.

use photofinish_protocol::{Message, Role, ToolCall, Tools, read_messages};
use serde_json::{Value, json};

use crate::columns::Layout;
use crate::{SetError, Task};
use photofinish_protocol::as_text;

/// A mistake's text follows the name of the line.
pub fn task(line: usize, cells: &[Value], layout: &Layout) -> Result<Task, String> {
    let cell = |column: Option<usize>| column.and_then(|at| cells.get(at)).unwrap_or(&Value::Null);
    let mut messages = messages(cell(layout.messages))?;
    let mut parts = Vec::new();
    for &at in &layout.prompt {
        match cell(Some(at)) {
            Value::Object(_) => {
                return Err(
                    "has an object as its prompt. Make it one text, or a list of messages.".into(),
                );
            }
            Value::Array(all) if all.iter().all(Value::is_string) => {
                parts.extend(all.iter().map(as_text))
            }
            list @ Value::Array(_) => messages = self::messages(list)?,
            Value::Null => {}
            text => parts.push(as_text(text)),
        }
    }
    parts.retain(|part| !part.trim().is_empty());
    let prompt = parts.join("\n\n");
    if let Some(system) = cell(layout.system).as_str().and_then(Message::system) {
        messages.insert(0, system);
    }
    if !messages.is_empty() && !prompt.is_empty() {
        messages.push(Message::new(Role::User, &prompt));
    }
    let tools = tools(cell(layout.tools))?;
    let mut expected = match cell(layout.expected) {
        Value::Array(calls) if calls.is_empty() && tools.is_some() => "[]".into(),
        given => tidied(given),
    };
    if let Some(answer) = messages.pop_if(|last| last.role == Role::Assistant && expected.is_null())
    {
        expected = match &answer.tool_calls[..] {
            [] => tidied(&answer.content.into()),
            calls => calls.iter().map(ToolCall::to_json).collect(),
        };
    }
    let prompt = messages
        .last()
        .filter(|last| last.role != Role::System)
        .map_or(prompt, |last| last.content.clone());
    let follows_a_call = messages.last().is_some_and(|last| last.role == Role::Tool);
    if prompt.trim().is_empty() && !follows_a_call {
        return Err("has no prompt. Add one, remove the line, or name the prompt’s column.".into());
    }
    let (choices, labels) = match layout.choices[..] {
        [list] => listed(cell(Some(list)))?,
        _ => (
            spread(layout.choices.iter().map(|&at| cell(Some(at)))),
            Vec::new(),
        ),
    };
    let expected =
        by_label(&expected, &choices, &labels, layout.choices.len() > 1).unwrap_or(expected);
    Ok(Task {
        line,
        prompt,
        messages,
        expected,
        choices,
        tools,
    })
}

/// A table's cell has them as JSON. What is no list of objects is a note.
fn tools(cell: &Value) -> Result<Option<Tools>, String> {
    let list = as_text(cell);
    let after_bracket = list.trim_start().strip_prefix('[');
    if !after_bracket.is_some_and(|rest| rest.trim_start().starts_with('{')) {
        return Ok(None);
    }
    let tools = Tools::of(list);
    match tools.callable() {
        Ok(_) => Ok(Some(tools)),
        Err(mistake) => Err(format!("has a fault in its tools. {mistake}")),
    }
}

/// In OpenAI's words or in ShareGPT's. A table's cell has them as JSON.
fn messages(cell: &Value) -> Result<Vec<Message>, String> {
    let list = match cell {
        Value::Null => return Ok(Vec::new()),
        Value::String(text) if text.is_empty() => return Ok(Vec::new()),
        Value::String(text) => serde_json::from_str(text).unwrap_or_default(),
        list => list.clone(),
    };
    let reworded = |message: &Value| match message["from"].as_str() {
        Some("human") => json!({"role": "user", "content": message["value"]}),
        Some("gpt" | "chatgpt" | "bot") => {
            json!({"role": "assistant", "content": message["value"]})
        }
        Some(role) => json!({"role": role, "content": message["value"]}),
        None => message.clone(),
    };
    read_messages(
        &list
            .as_array()
            .into_iter()
            .flatten()
            .map(reworded)
            .collect(),
    )
}

/// Null if it has no answer. An object's fields are sorted, so that their order makes no
/// other task.
fn tidied(expected: &Value) -> Value {
    match expected {
        Value::Array(all) => {
            let each = all.iter().map(|one| {
                if one.is_array() {
                    one.clone()
                } else {
                    tidied(one)
                }
            });
            let all: Vec<_> = each.filter(|one| !one.is_null()).collect();
            if all.is_empty() {
                Value::Null
            } else {
                all.into()
            }
        }
        // SQuAD's layout.
        Value::Object(fields) if fields.contains_key("answer_start") => tidied(&expected["text"]),
        Value::Null | Value::Object(_) => {
            let mut sorted = expected.clone();
            sorted.sort_all_objects();
            sorted
        }
        text => Some(as_text(text).trim())
            .filter(|text| !text.is_empty())
            .into(),
    }
}

/// A row with fewer choices leaves its last cells empty.
fn spread<'a>(cells: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let mut texts: Vec<_> = cells
        .map(|cell| {
            if cell.is_null() {
                String::new()
            } else {
                as_text(cell)
            }
        })
        .collect();
    while texts.pop_if(|last| last.is_empty()).is_some() {}
    texts
}

/// The choices, and what the row calls each if it does. A text that is no list is a note.
fn listed(cell: &Value) -> Result<(Vec<String>, Vec<String>), String> {
    let texts = |list: &Value| {
        let is_simple = |one: &Value| one.is_string() || one.is_number() || one.is_boolean();
        list.as_array()?
            .iter()
            .map(|one| is_simple(one).then(|| as_text(one)))
            .collect::<Option<Vec<_>>>()
    };
    let found = match cell {
        Value::String(text) if text.starts_with('[') => serde_json::from_str(text)
            .map_or_else(|_| python_list(text), |list| texts(&list))
            .zip(Some(Vec::new())),
        Value::Array(_) => texts(cell).zip(Some(Vec::new())),
        // ARC's layout.
        Value::Object(all) if all.contains_key("text") => {
            texts(&cell["text"]).zip(texts(&cell["label"]).or(Some(Vec::new())))
        }
        Value::Object(all) => {
            texts(&all.values().cloned().collect()).zip(Some(all.keys().cloned().collect()))
        }
        _ => Some(Default::default()),
    };
    found.ok_or_else(|| {
        "has choices that are not a list of texts. Write them like [\"yes\", \"no\"].".into()
    })
}

/// As pandas writes a list, `['a', "it's"]`, or an array, which has no commas.
fn python_list(text: &str) -> Option<Vec<String>> {
    let is_gap = |sign: &char| sign.is_whitespace() || *sign == ',';
    let mut signs = text
        .strip_prefix('[')?
        .strip_suffix(']')?
        .chars()
        .peekable();
    let mut items = Vec::new();
    while let Some(first) = signs.find(|sign| !is_gap(sign)) {
        items.push(match first {
            '\'' | '"' => python_text(&mut signs, first)?,
            _ => std::iter::once(first)
                .chain(std::iter::from_fn(|| signs.next_if(|sign| !is_gap(sign))))
                .collect(),
        });
    }
    Some(items)
}

/// Up to its closing `quote`.
fn python_text(signs: &mut impl Iterator<Item = char>, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        let sign = match signs.next()? {
            sign if sign == quote => return Some(text),
            '\\' => match signs.next()? {
                'n' => '\n',
                't' => '\t',
                kind @ ('x' | 'u') => {
                    let digits: String = signs.take(if kind == 'x' { 2 } else { 4 }).collect();
                    char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                }
                escaped => escaped,
            },
            sign => sign,
        };
        text.push(sign);
    }
}

/// The choice that the answer names by its label, or by a capital letter. Without `are_lettered`, a
/// letter that is a choice means itself.
fn by_label(
    expected: &Value,
    choices: &[String],
    labels: &[String],
    are_lettered: bool,
) -> Option<Value> {
    let name = expected.as_str()?;
    let is_a_choice = choices
        .iter()
        .any(|choice| choice.trim().eq_ignore_ascii_case(name));
    let by_letter = || match *name.as_bytes() {
        [letter @ b'A'..=b'Z'] if are_lettered || !is_a_choice => Some(usize::from(letter - b'A')),
        _ => None,
    };
    let place = labels
        .iter()
        .position(|label| label == name)
        .or_else(by_letter)?;
    Some(tidied(&choices.get(place)?[..].into()))
}

/// Where all answers are whole numbers and not all are among their choices, each is a choice's
/// place. Returns the first place's number.
pub fn resolve_places(tasks: &mut [Task]) -> Result<Option<usize>, SetError> {
    let mut asked: Vec<_> = tasks
        .iter_mut()
        .filter(|task| task.is_graded() && !task.choices.is_empty())
        .collect();
    let is_a_choice = |task: &Task| {
        task.choices
            .iter()
            .any(|choice| task.expected == choice.trim())
    };
    let numbers: Option<Vec<usize>> = asked
        .iter()
        .map(|task| task.expected.as_str()?.parse().ok())
        .collect();
    let Some(numbers) = numbers.filter(|_| !asked.iter().all(|task| is_a_choice(task))) else {
        return Ok(None);
    };
    let reaches_past = asked
        .iter()
        .zip(&numbers)
        .any(|(task, &number)| number == task.choices.len());
    let first = usize::from(reaches_past && !numbers.contains(&0));
    for (task, number) in asked.iter_mut().zip(numbers) {
        let choice = task.choices.get(number - first).ok_or_else(|| {
            let cause = format!(
                "expects {number}, which is neither one of its choices nor the place of one. \
                 Correct it."
            );
            SetError::Line(task.line, cause)
        })?;
        task.expected = tidied(&choice[..].into());
    }
    Ok(Some(first))
}
