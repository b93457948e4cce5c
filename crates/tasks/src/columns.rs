//! Which of a row's columns make up its task, by their usual names or as the user names them.

use serde_json::{Value, json};

use crate::Task;

/// What the user calls the columns. Each is one name or several between commas, and an empty one
/// leaves it to the usual names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    pub prompt: String,
    pub expected: String,
}

// Names are compared in lower case, without signs and without a last `s`.
const PROMPTS: [&str; 3] = ["prompt", "question", "input"];
const INSTRUCTIONS: [&str; 1] = ["instruction"];
const CONTEXTS: [&str; 6] = [
    "context",
    "passage",
    "article",
    "paragraph",
    "document",
    "story",
];
/// The prompt of a set that has none of the above.
const TEXTS: [&str; 9] = [
    "text",
    "query",
    "problem",
    "sentence",
    "utterance",
    "review",
    "tweet",
    "message",
    "ctx",
];
const ANSWERS: [&str; 6] = [
    "expected",
    "expectedanswer",
    "expectedoutput",
    "answer",
    "target",
    "output",
];
/// The first of these is the answer of a set that has none of the above.
const OTHER_ANSWERS: [&str; 13] = [
    "toolcall",
    "expectedcall",
    "expectedtoolcall",
    "completion",
    "response",
    "answerkey",
    "correctanswer",
    "groundtruth",
    "ideal",
    "gold",
    "labeltext",
    "label",
    "solution",
];
/// Beside a text, these are its label. Beside a question, they only sort the set.
const CLASSES: [&str; 5] = ["category", "clas", "intent", "sentiment", "topic"];
const CHOICES: [&str; 3] = ["choice", "option", "ending"];
const SYSTEMS: [&str; 2] = ["system", "systemprompt"];
const TOOLS: [&str; 2] = ["tool", "function"];
const CHATS: [&str; 2] = ["messages", "conversations"];

fn plain(name: &str) -> String {
    let name: String = name
        .to_lowercase()
        .chars()
        .filter(|character| character.is_alphanumeric())
        .collect();
    name.strip_suffix('s').unwrap_or(&name).to_owned()
}

fn is_one_of(known: &[&str], name: &str) -> bool {
    known.contains(&&plain(name)[..])
}

pub fn is_answer(name: &str) -> bool {
    [&ANSWERS[..], &OTHER_ANSWERS, &CLASSES]
        .iter()
        .any(|known| is_one_of(known, name))
}

impl Naming {
    /// Whether a cell with this text makes its line a header.
    pub fn is_prompt(&self, name: &str) -> bool {
        match self.prompt.trim() {
            "" => is_one_of(&PROMPTS, name) || is_one_of(&INSTRUCTIONS, name),
            given => given
                .split(',')
                .chain([given])
                .any(|given| plain(given) == plain(name)),
        }
    }

    /// The same, where no line is a header by `is_prompt`.
    pub fn may_be_prompt(&self, name: &str) -> bool {
        self.prompt.trim().is_empty() && is_one_of(&TEXTS, name)
    }
}

/// Each is an index into a row.
#[derive(Debug, Default)]
pub struct Layout {
    /// Their texts are joined in this order.
    pub prompt: Vec<usize>,
    pub system: Option<usize>,
    pub messages: Option<usize>,
    pub tools: Option<usize>,
    pub expected: Option<usize>,
    /// One with a list, or one for each choice.
    pub choices: Vec<usize>,
}

struct Names<'a>(&'a [String]);

impl Names<'_> {
    fn all<'a>(&'a self, known: &'a [&str]) -> impl Iterator<Item = usize> + 'a {
        (0..self.0.len()).filter(|&at| is_one_of(known, &self.0[at]))
    }

    fn only(&self, known: &[&str]) -> Result<Option<usize>, String> {
        match self.all(known).collect::<Vec<_>>()[..] {
            [one, other, ..] => Err(format!(
                "has both “{}” and “{}”, and either could be meant. Name the column to use, or \
                 rename one.",
                self.0[one], self.0[other]
            )),
            ref found => Ok(found.first().copied()),
        }
    }

    fn first_of(&self, known: &[&str]) -> Option<usize> {
        known.iter().find_map(|name| self.all(&[name]).next())
    }

    fn named(&self, name: &str) -> Option<usize> {
        let exact = self.0.iter().position(|own| own == name.trim());
        exact.or_else(|| self.0.iter().position(|own| plain(own) == plain(name)))
    }

    fn given(&self, list: &str) -> Result<Vec<usize>, String> {
        let missing = |name: &str| {
            format!(
                "has no column “{}”, only {}. Name one of those.",
                name.trim(),
                quoted(self.0)
            )
        };
        match self.named(list) {
            Some(whole) => Ok(vec![whole]),
            None => list
                .split(',')
                .map(|name| self.named(name).ok_or_else(|| missing(name)))
                .collect(),
        }
    }

    /// MMLU's `A` to `D`, or `option 1` and on.
    fn one_for_each_choice(&self) -> Vec<usize> {
        let run = |stem: &str, marks: &str| {
            marks
                .chars()
                .map_while(|mark| self.named(&format!("{stem}{mark}")))
                .collect()
        };
        let lettered = ["", "option", "choice"].map(|stem| run(stem, "abcdefghij"));
        let numbered = ["option", "choice"].map(|stem| run(stem, "123456789"));
        lettered
            .into_iter()
            .chain(numbered)
            .find(|found: &Vec<usize>| found.len() > 1)
            .unwrap_or_default()
    }
}

impl Layout {
    /// A mistake's text follows the name of the line.
    pub fn of(names: &[String], naming: &Naming) -> Result<Self, String> {
        let own = Names(names);
        let messages = names
            .iter()
            .position(|name| CHATS.iter().any(|known| known.eq_ignore_ascii_case(name)));
        let mut is_text = !naming.prompt.trim().is_empty();
        let mut prompt = Vec::new();
        if is_text {
            prompt = own.given(&naming.prompt)?;
        } else {
            let instruction = own.only(&INSTRUCTIONS)?;
            let mut main = own.only(&PROMPTS)?;
            if main.or(instruction).or(messages).is_none() {
                main = own.first_of(&TEXTS);
                is_text = true;
            }
            prompt.extend(
                instruction
                    .into_iter()
                    .chain(own.all(&CONTEXTS))
                    .chain(main),
            );
        }
        let expected = match naming.expected.trim() {
            "" => own
                .only(&ANSWERS)?
                .or(own.first_of(&OTHER_ANSWERS))
                .or(own.first_of(&CLASSES).filter(|_| is_text)),
            name => own.named(name),
        };
        let expected = expected.filter(|at| !prompt.contains(at));
        let mut choices = own
            .first_of(&CHOICES)
            .map_or_else(|| own.one_for_each_choice(), |list| vec![list]);
        choices.retain(|&at| !prompt.contains(&at) && Some(at) != expected);
        let messages = messages.filter(|at| !prompt.contains(at));
        Ok(Self {
            system: own.only(&SYSTEMS)?,
            tools: own
                .first_of(&TOOLS)
                .filter(|&at| !prompt.contains(&at) && Some(at) != expected),
            messages,
            prompt,
            expected,
            choices,
        })
    }
}

pub fn quoted(names: &[String]) -> String {
    const MOST: usize = 12;
    let shown = names
        .iter()
        .take(MOST)
        .map(|name| format!("“{}”", name.chars().take(40).collect::<String>()));
    shown
        .chain((names.len() > MOST).then(|| "…".to_owned()))
        .collect::<Vec<_>>()
        .join(", ")
}

/// The names of a set's columns, by what they were used for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    pub prompt: Vec<String>,
    pub expected: Vec<String>,
    pub choices: Vec<String>,
    pub unused: Vec<String>,
    /// Where the expected answers are the places of choices: the first one's number.
    pub first_place: Option<usize>,
}

impl Columns {
    /// Adds those of a row.
    pub(crate) fn note(&mut self, names: &[String], layout: &Layout, task: &Task) {
        const MOST: usize = 100;
        let asked = layout
            .system
            .into_iter()
            .chain(layout.tools.filter(|_| task.tools.is_some()))
            .chain(layout.messages)
            .chain(layout.prompt.iter().copied());
        let asked: Vec<usize> = asked.collect();
        let choices = if !task.choices.is_empty() {
            &layout.choices[..]
        } else {
            &[]
        };
        let is_used =
            |at: &usize| asked.contains(at) || choices.contains(at) || layout.expected == Some(*at);
        let unused: Vec<usize> = (0..names.len().min(MOST))
            .filter(|at| !is_used(at))
            .collect();
        for (list, indices) in [
            (&mut self.prompt, &asked[..]),
            (&mut self.expected, layout.expected.as_slice()),
            (&mut self.choices, choices),
            (&mut self.unused, &unused),
        ] {
            for name in indices.iter().map(|&at| &names[at]) {
                if !name.is_empty() && list.len() < MOST && !list.contains(name) {
                    list.push(name.clone());
                }
            }
        }
        self.unused
            .retain(|name| !self.choices.contains(name) && !self.prompt.contains(name));
    }

    /// `None` for a plain list of prompts.
    pub fn sentence(&self) -> Option<String> {
        let part = |lead: &str, names: &[String]| {
            (!names.is_empty()).then(|| format!("{lead} {}", quoted(names)))
        };
        let used = [
            Some(part("The prompt is from", &self.prompt)?),
            part("the choices from", &self.choices),
            part("the expected answer from", &self.expected),
            self.first_place
                .map(|first| format!("as a choice’s place, counted from {first}")),
        ];
        let used = used.into_iter().flatten().collect::<Vec<_>>().join("; ");
        Some(
            part("Not used:", &self.unused)
                .map_or(format!("{used}."), |unused| format!("{used}. {unused}.")),
        )
    }

    pub fn to_json(&self) -> Value {
        json!({"prompt": self.prompt, "expected": self.expected, "choices": self.choices, "unused": self.unused})
    }
}
