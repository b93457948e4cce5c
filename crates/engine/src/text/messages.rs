//! Encodes a chat so that only its template writes special tokens, and what a message says stays
//! text.
//!
//! A mark goes into each special token that a message spells. It comes out again once the
//! template's own have been found.

use std::collections::HashSet;

use photofinish_protocol::Role;
use tokenizers::{AddedToken, Model, OffsetType, PreTokenizer, Token};

use super::chat::Chat;
use super::tokenizer::Pipeline;
use crate::Error;

/// Two characters that no message has.
pub(super) struct Marks {
    /// It breaks up a special token's spelling.
    split: char,
    /// It shows where a template has put the end of the last message.
    end: char,
}

impl Marks {
    pub fn for_chat(chat: &Chat, begun: &str) -> Self {
        const PRIVATE_USE: char = '\u{f0000}';
        let all = serde_json::to_string(chat).unwrap_or_default();
        let all = all.chars().chain(begun.chars());
        let taken: HashSet<char> = all.filter(|&character| character >= PRIVATE_USE).collect();
        let mut free = (PRIVATE_USE..=char::MAX).filter(|character| !taken.contains(character));
        let [split, end] = std::array::from_fn(|_| free.next().unwrap_or(char::MAX));
        Self { split, end }
    }

    pub fn mark(&self, tokenizer: &Pipeline, mut chat: Chat) -> Chat {
        let added: Vec<_> = tokenizer.get_added_tokens_decoder().into_values().collect();
        let spellings = |is_wanted: fn(&AddedToken) -> bool| -> Vec<&str> {
            let wanted = added.iter().filter(|token| is_wanted(token));
            wanted.map(|token| &token.content[..]).collect()
        };
        let special = spellings(|token| token.special);
        // What a tool gives can come from anywhere, and must not end its own tags.
        let tags = spellings(|token| token.special || token.content.contains("tool_"));
        for message in &mut chat.messages {
            let guarded = if message.role == Role::Tool {
                &tags
            } else {
                &special
            };
            message.content = self.marked(&message.content, guarded);
            let mut others = vec![&mut message.reasoning, &mut message.tool_call_id];
            for call in &mut message.tool_calls {
                others.extend([&mut call.id, &mut call.name, &mut call.arguments]);
            }
            for text in others {
                *text = self.marked(text, &tags);
            }
        }
        chat.tools = chat.tools.map(|list| self.marked(&list, &special));
        chat
    }

    /// The text of a marked chat. A last message of the assistant's stays open, so that the model
    /// goes on with it.
    pub fn render(
        &self,
        mut chat: Chat,
        render: impl FnOnce(&Chat) -> Result<String, Error>,
    ) -> Result<String, Error> {
        let last = chat.messages.last_mut();
        let Some(open) = last.filter(|last| last.role == Role::Assistant) else {
            return render(&chat);
        };
        open.content.push(self.end);
        let text = render(&chat)?;
        let (before, _) = text.split_once(self.end).ok_or_else(|| {
            Error::Template(
                "it leaves out the last message, so the model cannot go on with that".into(),
            )
        })?;
        Ok(before.to_owned())
    }

    fn marked(&self, text: &str, spellings: &[&str]) -> String {
        let present: Vec<_> = spellings
            .iter()
            .filter(|&spelling| text.contains(spelling))
            .collect();
        let mut marked = String::new();
        for (at, character) in text.char_indices() {
            marked.push(character);
            if present
                .iter()
                .any(|&spelling| text[at..].starts_with(spelling))
            {
                marked.push(self.split);
            }
        }
        marked
    }

    pub fn are_in(&self, text: &str) -> bool {
        text.contains(self.split)
    }

    /// The library's own steps, with the marks taken out after the first.
    pub fn encode(&self, tokenizer: &Pipeline, text: &str) -> tokenizers::Result<Vec<u32>> {
        let mut pieces = tokenizer
            .get_added_vocabulary()
            .extract_and_normalize(tokenizer.get_normalizer(), text);
        pieces.normalize(|piece| {
            piece.filter(|character| character != self.split);
            Ok(())
        })?;
        if let Some(splitter) = tokenizer.get_pre_tokenizer() {
            splitter.pre_tokenize(&mut pieces)?;
        }
        pieces.tokenize(|word| as_text(tokenizer, word.get()))?;
        Ok(pieces
            .into_encoding(None, 0, OffsetType::None)?
            .get_ids()
            .to_vec())
    }
}

/// Some vocabularies can also merge their way to a special token. That one is then spelled out by
/// characters.
fn as_text(tokenizer: &Pipeline, word: &str) -> tokenizers::Result<Vec<Token>> {
    let model = tokenizer.get_model();
    let mut tokens = Vec::new();
    for token in model.tokenize(word)? {
        if !tokenizer
            .get_added_vocabulary()
            .is_special_token(&token.value)
            || !word.contains(&token.value)
        {
            tokens.push(token);
            continue;
        }
        for character in token.value.chars() {
            tokens.extend(model.tokenize(&character.to_string())?);
        }
    }
    Ok(tokens)
}
