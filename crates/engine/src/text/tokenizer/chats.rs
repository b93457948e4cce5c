//! Turns a chat into tokens.

use photofinish_protocol::{Message, Prompt, Role, TokenId, ToolChoice, Tools};

use super::{Tokenizer, failed, within};
use crate::Error;
use crate::calls::Dialect;
use crate::text::chat::Chat;
use crate::text::messages::Marks;

impl Tokenizer {
    /// How its model calls tools.
    pub(crate) fn dialect(&self) -> Result<Dialect, Error> {
        let template = self.template.as_ref().ok_or(Error::NoTemplate)?;
        let has_token = |token: &str| self.inner.token_to_id(token).is_some();
        Dialect::of(template, has_token).ok_or(Error::NoTools)
    }

    /// What its template is given. It fails for tools that the model cannot call.
    pub(super) fn chat(
        &self,
        messages: &[Message],
        tools: Option<&Tools>,
        skips_thinking: bool,
    ) -> Result<Chat, Error> {
        let needs_text = |role| matches!(role, Role::System | Role::User);
        if messages
            .last()
            .is_none_or(|last| last.content.is_empty() && needs_text(last.role))
        {
            return Err(Error::EmptyPrompt);
        }
        let mut list = None;
        if let Some(tools) = tools {
            tools.callable().map_err(Error::Constraint)?;
            let definitions = tools.definitions().map_err(Error::Constraint)?;
            let is_offered = tools.choice != ToolChoice::None;
            list = is_offered.then(|| serde_json::Value::from(definitions).to_string());
        }
        let mut messages = messages.to_vec();
        if list.is_some() || messages.iter().any(Message::involves_tools) {
            self.dialect()?;
        }
        // An escape in JSON could hide a special token from the marks.
        for call in messages
            .iter_mut()
            .flat_map(|message| &mut message.tool_calls)
        {
            call.arguments = call.parsed_arguments().to_string();
        }
        Ok(Chat {
            messages,
            tools: list,
            skips_thinking,
        })
    }

    pub(super) fn encode_chat(
        &self,
        chat: Chat,
        begun: &str,
        context: usize,
    ) -> Result<Vec<TokenId>, Error> {
        let (render, template) = self
            .renderer
            .zip(self.template.as_ref())
            .ok_or(Error::NoTemplate)?;
        let marks = Marks::for_chat(&chat, begun);
        let mut chat = marks.mark(&self.inner, chat);
        if !template.names("tool_calls") && chat.messages.iter().any(Message::involves_tools) {
            let dialect = self.dialect()?;
            for message in &mut chat.messages {
                message.content += &dialect.write(&message.tool_calls);
            }
        }
        let text = marks.render(chat, |chat| render(template, chat))? + begun;
        // A template writes its own start token.
        match within(&text, context)? {
            text if marks.are_in(text) => marks
                .encode(&self.inner, text)
                .map_err(failed)?
                .into_iter()
                .map(|id| self.with_row(id))
                .collect(),
            text => self.encode(text),
        }
    }

    /// How many of a prompt's tokens come from its system prompt and its tools alone. They are
    /// those that it shares with two chats in which the user says something else.
    pub(crate) fn opening_length(&self, prompt: &Prompt, ids: &[TokenId], context: usize) -> usize {
        let Prompt::Chat {
            messages,
            skips_thinking,
            tools,
            ..
        } = prompt
        else {
            return 0;
        };
        let system = messages.first().filter(|first| first.role == Role::System);
        let shared = |said: &str| {
            let messages = system
                .cloned()
                .into_iter()
                .chain([Message::new(Role::User, said)]);
            let other = Prompt::of_messages(messages.collect(), *skips_thinking);
            let other = self.encode_prompt(&other.with_tools(tools.clone()), context);
            let pairs = other.iter().flatten().zip(ids);
            pairs.take_while(|(other, id)| other == id).count()
        };
        shared("a").min(shared("7"))
    }

    /// The id of a special token with this spelling.
    pub(crate) fn special_id(&self, spelling: &str) -> Option<TokenId> {
        let is_special = self.inner.get_added_vocabulary().is_special_token(spelling);
        self.inner
            .token_to_id(spelling)
            .filter(|_| is_special)
            .map(TokenId)
    }
}
