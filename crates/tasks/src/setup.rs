//! How every row of a test set is asked and graded.

use photofinish_protocol::{
    Completion, CompletionRequest, Constraints, Message, Prompt, Role, Sampling, SetRow,
    StopReason, Tools,
};

use crate::{Grade, Grader, SetError, Task, calls};

/// The length of an answer, unless another is asked for. A chat model needs a sentence to get to
/// the point.
pub fn default_max_tokens(is_chat: bool, is_json: bool) -> usize {
    match (is_json, is_chat) {
        (true, _) => 128,
        (_, true) => 32,
        _ => 8,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    /// Whether a row without messages is a chat too.
    pub is_chat: bool,
    /// The system prompt and the turns that go before each chat.
    pub opening: Vec<Message>,
    pub skips_thinking: bool,
    /// They make every row a chat.
    pub tools: Option<Tools>,
    pub max_tokens: Option<usize>,
    pub sampling: Sampling,
    pub constraints: Constraints,
    pub grader: Grader,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            is_chat: Default::default(),
            opening: Default::default(),
            skips_thinking: Default::default(),
            tools: None,
            max_tokens: Default::default(),
            sampling: Sampling::GREEDY,
            constraints: Default::default(),
            grader: Default::default(),
        }
    }
}

impl Setup {
    /// A row's own system prompt takes the place of the opening's.
    pub fn prompt(&self, task: &Task) -> Prompt {
        let user = [Message::new(Role::User, &task.prompt)];
        let tools = self.tools_for(task);
        let (system, turns) = match &task.messages[..] {
            [] if !self.is_chat && tools.is_none() => return Prompt::Text(task.prompt.clone()),
            [] => (None, &user[..]),
            [first, rest @ ..] if first.role == Role::System => (Some(first), rest),
            all => (None, all),
        };
        let opening = self
            .opening
            .iter()
            .filter(|message| system.is_none() || message.role != Role::System);
        Prompt::of_messages(
            system
                .into_iter()
                .chain(opening)
                .chain(turns)
                .cloned()
                .collect(),
            self.skips_thinking,
        )
        .with_tools(tools.cloned())
    }

    pub fn tools_for<'a>(&'a self, task: &'a Task) -> Option<&'a Tools> {
        task.tools.as_ref().or(self.tools.as_ref())
    }

    /// `None` if nothing is expected. `of_set` are the set's `labels`. A call is wrong where a text
    /// is expected.
    pub fn grade(&self, answer: &Completion, task: &Task, of_set: &[String]) -> Option<Grade> {
        let of_calls = self
            .tools_for(task)
            .and_then(|_| calls::grade(&answer.tool_calls, &task.expected));
        let is_call = of_calls.is_some();
        let labels = self.labels_for(task, of_set);
        let mut grade = of_calls.or_else(|| self.grader.grade(&answer.text, task, labels))?;
        grade.is_right &= match is_call {
            true => answer.stop != StopReason::Invalid,
            false => answer.tool_calls.is_empty(),
        };
        Some(grade)
    }

    /// Whether the row is graded by its calls.
    pub fn expects_calls(&self, task: &Task) -> bool {
        self.tools_for(task).is_some() && calls::grade(&[], &task.expected).is_some()
    }

    pub fn choices<'a>(&'a self, task: &'a Task) -> &'a [String] {
        if task.choices.is_empty() {
            &self.constraints.choices
        } else {
            &task.choices
        }
    }

    /// The answers that a task could have had. `of_set` are the set's `labels`.
    pub fn labels_for<'a>(&'a self, task: &'a Task, of_set: &'a [String]) -> &'a [String] {
        Some(self.choices(task))
            .filter(|choices| !choices.is_empty())
            .unwrap_or(of_set)
    }

    pub fn is_json(&self) -> bool {
        self.constraints.schema.is_some() || self.grader == Grader::Json
    }

    pub fn request(&self, task: &Task) -> CompletionRequest {
        let prompt = self.prompt(task);
        let max_tokens = self.max_tokens.unwrap_or(default_max_tokens(
            prompt.is_chat(),
            self.is_json() || prompt.tools().is_some(),
        ));
        let constraints = match &task.choices[..] {
            [] => self.constraints.clone(),
            own => Constraints {
                choices: own.to_vec(),
                ..Constraints::default()
            },
        };
        CompletionRequest {
            constraints,
            ..CompletionRequest::plain(prompt, max_tokens, self.sampling)
        }
    }

    pub fn row(&self, task: &Task) -> SetRow {
        SetRow {
            line: task.line,
            request: self.request(task),
            has_own_messages: !task.messages.is_empty() || task.tools.is_some(),
            has_own_choices: !task.choices.is_empty() || task.tools.is_some(),
        }
    }

    /// Names the first row that the grader can never pass.
    pub fn check(&self, tasks: &[Task]) -> Result<(), SetError> {
        let unfit = |task: &Task| {
            let needed = task
                .answers()
                .iter()
                .find_map(|expected| self.grader.needs(expected))?;
            let cause = format!(
                "expects an answer that is not {needed}. Correct it, or choose another grader \
                 than {}.",
                self.grader.name()
            );
            Some(SetError::Line(task.line, cause))
        };
        tasks
            .iter()
            .filter(|task| !self.expects_calls(task))
            .find_map(unfit)
            .map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rows_own_messages_and_choices_come_first() {
        let set = r#"{"prompt": "a"} {"messages": [{"role": "system", "content": "own"}, {"role": "user", "content": "b"}], "choices": ["x"]}"#;
        let opening = Message::system("usual")
            .into_iter()
            .chain([Message::new(Role::User, "shot")])
            .collect();
        let constraints = Constraints {
            schema: Some("{}".into()),
            ..Constraints::default()
        };
        let tasks = crate::parse("", set).unwrap();
        let setup = Setup {
            is_chat: true,
            opening,
            constraints,
            ..Setup::default()
        };
        let found = tasks.iter().map(|task| {
            let CompletionRequest {
                prompt: Prompt::Chat { messages, .. },
                constraints,
                ..
            } = setup.request(task)
            else {
                panic!()
            };
            (
                messages
                    .into_iter()
                    .map(|message| message.content)
                    .collect::<Vec<_>>()
                    .join(" "),
                constraints.schema.is_some(),
            )
        });
        assert_eq!(
            found.collect::<Vec<_>>(),
            [("usual shot a".into(), true), ("own shot b".into(), false)]
        );
        assert_eq!(
            tasks
                .iter()
                .map(|task| Setup::default().request(task).max_tokens)
                .collect::<Vec<_>>(),
            [8, 32]
        );
    }

    #[test]
    fn a_row_that_the_grader_can_never_pass_is_named() {
        let tasks = crate::parse("", "prompt,expected\na,4\nb,\nc,four").unwrap();
        let check = |grader| {
            Setup {
                grader,
                ..Setup::default()
            }
            .check(&tasks)
            .map_err(|error| error.to_string())
        };
        assert!(
            check(Grader::Number)
                .unwrap_err()
                .starts_with("Line 4 of the test set expects an answer that is not one number")
        );
        assert!(
            check(Grader::Json).unwrap_err().contains("not JSON") && check(Grader::Exact).is_ok()
        );
    }
}
