//! Calls of tools: how each family writes them, holding a model to them, and reading them back.

mod dialect;
mod grammar;
mod literals;
mod reply;
mod schema;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use photofinish_protocol::{Completion, CompletionRequest, StopReason, Tool, ToolChoice, Tools};

pub(crate) use self::dialect::Dialect;
pub(crate) use self::grammar::call_grammar;
pub(crate) use self::reply::ReplyReader;
use crate::{Error, Tokenizer};

/// What a request lets a model call.
pub(crate) struct Offer {
    dialect: Dialect,
    tools: Vec<Tool>,
    choice: ToolChoice,
    takes_one_call: bool,
}

impl Offer {
    /// `None` if it has no tools, or forbids calls that the model could not make anyway.
    pub fn of(
        request: &CompletionRequest,
        tokenizer: &Tokenizer,
    ) -> Result<Option<Rc<Self>>, Error> {
        let Some(tools) = request.prompt.tools() else {
            return Ok(None);
        };
        let dialect = match tokenizer.dialect() {
            Err(Error::NoTools) if tools.choice == ToolChoice::None => return Ok(None),
            found => found?,
        };
        check(request).map_err(|mistake| Error::Constraint(mistake.into()))?;
        Self::new(dialect, tools).map(Rc::new).map(Some)
    }

    fn new(dialect: Dialect, tools: &Tools) -> Result<Self, Error> {
        Ok(Self {
            dialect,
            tools: tools.callable().map_err(Error::Constraint)?,
            choice: tools.choice.clone(),
            takes_one_call: tools.takes_one_call(),
        })
    }

    fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// An answer with a call that its tool does not take is invalid, and has no calls.
    pub fn validate(&self, answer: &mut Completion, tokenizer: &Tokenizer) -> Result<(), Error> {
        let mut fault = None;
        for call in &answer.tool_calls {
            let name = &call.name;
            let Some(tool) = self.tool(name) else {
                fault = Some(format!(
                    "The model called “{name}”, which is none of its tools."
                ));
                break;
            };
            if let Some(rule) = tokenizer.fault_in(&tool.parameters.to_string(), &call.arguments)? {
                fault = Some(format!("The model’s call of “{name}” does not fit. {rule}"));
                break;
            }
        }
        if fault.is_some() {
            answer.tool_calls.clear();
            answer.stop = StopReason::Invalid;
            answer.fault = fault;
        }
        Ok(())
    }
}

fn check(request: &CompletionRequest) -> Result<(), &'static str> {
    if !request.constraints.choices.is_empty() {
        Err("An answer is one of the choices, or it may call tools. Remove one of the two.")
    } else if request.strategy.routes_requests() {
        Err("An answer that is handed over whole cannot call tools. Route per token instead.")
    } else {
        Ok(())
    }
}
