//! Parts what a chat model writes into its reasoning, its answer and its calls, as it comes.

use std::rc::Rc;

use photofinish_protocol::{Completion, Spoken, StopReason, TokenId, ToolCall, ToolChoice};

use super::{Dialect, Offer};
use crate::Tokenizer;

/// What stands before and after a model's reasoning.
pub const THINKING: [&str; 2] = ["<think>", "</think>"];

/// Whether the prompt itself opens the reasoning, as Qwen3.5's template does.
pub fn is_thinking_after(prompt: &[TokenId], tokenizer: &Tokenizer) -> bool {
    const LAST_TOKENS: usize = 8;
    let last = &prompt[prompt.len().saturating_sub(LAST_TOKENS)..];
    let text: String = last.iter().map(|&id| tokenizer.spell(id)).collect();
    text.trim_end().ends_with(THINKING[0])
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// Nothing but white space has come.
    Start,
    Reasoning,
    Text,
    Call,
    /// JSON at the start of an answer, in a dialect whose calls have no opening.
    PerhapsCall,
}

pub(crate) struct ReplyReader {
    offer: Option<Rc<Offer>>,
    /// The special tokens that mark a part. A text leaves those out.
    marks: Vec<(TokenId, &'static str)>,
    part: Part,
    /// What has come of the part and has not been given out.
    held: String,
    /// Whether white space would now follow a mark, and so is no part of the text.
    is_after_mark: bool,
    whole: Spoken,
    calls: Vec<ToolCall>,
    /// The first call that could not be read.
    unread: Option<String>,
}

impl ReplyReader {
    pub fn new(offer: Option<Rc<Offer>>, tokenizer: &Tokenizer, prompt: &[TokenId]) -> Self {
        let mut reader = Self::starting(offer, is_thinking_after(prompt, tokenizer));
        let marks = reader
            .dialect()
            .into_iter()
            .flat_map(Dialect::marks)
            .chain(THINKING);
        let with_id = |mark| Some((tokenizer.special_id(mark)?, mark));
        reader.marks = marks.filter_map(with_id).collect();
        reader
    }

    pub(super) fn starting(offer: Option<Rc<Offer>>, is_thinking: bool) -> Self {
        Self {
            offer: offer.filter(|offer| offer.choice != ToolChoice::None),
            marks: Vec::new(),
            part: if is_thinking {
                Part::Reasoning
            } else {
                Part::Start
            },
            held: String::new(),
            is_after_mark: is_thinking,
            whole: Spoken::default(),
            calls: Vec::new(),
            unread: None,
        }
    }

    fn dialect(&self) -> Option<Dialect> {
        Some(self.offer.as_ref()?.dialect)
    }

    /// The spelling of a special token that it needs to see.
    pub fn mark(&self, id: TokenId) -> &'static str {
        let found = self.marks.iter().find(|(own, _)| *own == id);
        found.map_or("", |(_, mark)| mark)
    }

    /// Returns what is now sure to be a part of the answer, and of the reasoning.
    pub fn push(&mut self, piece: &str, is_last: bool) -> Spoken {
        self.held += piece;
        let mut fresh = Spoken::default();
        while let Some(next) = self.read_part(&mut fresh, is_last) {
            self.part = next;
        }
        self.whole.text += &fresh.text;
        self.whole.reasoning += &fresh.reasoning;
        fresh
    }

    /// Returns the next part, once this one has ended.
    fn read_part(&mut self, fresh: &mut Spoken, is_last: bool) -> Option<Part> {
        let dialect = self.dialect();
        match self.part {
            Part::Start => self.read_start(is_last),
            Part::Reasoning => self
                .release(Some(THINKING[1]), &mut fresh.reasoning, is_last)
                .then_some(Part::Text),
            Part::Text => self
                .release(dialect.map(Dialect::opening), &mut fresh.text, is_last)
                .then_some(Part::Call),
            Part::Call => self.read_call(dialect?.closing(), is_last),
            Part::PerhapsCall if is_last => {
                if self.take_calls(&self.held.clone()) {
                    self.held.clear();
                }
                Some(Part::Text)
            }
            Part::PerhapsCall => None,
        }
    }

    fn read_start(&mut self, is_last: bool) -> Option<Part> {
        let start = self.held.trim_start();
        if let Some(rest) = start.strip_prefix(THINKING[0]) {
            self.held = rest.into();
            self.is_after_mark = true;
            Some(Part::Reasoning)
        } else if THINKING[0].starts_with(start) && !is_last {
            None
        } else if start.starts_with('{') && self.dialect() == Some(Dialect::Bare) {
            Some(Part::PerhapsCall)
        } else {
            Some(Part::Text)
        }
    }

    /// Gives `out` what cannot belong to the `mark` or to the white space before it. Returns
    /// whether the mark has come.
    fn release(&mut self, mark: Option<&str>, out: &mut String, is_last: bool) -> bool {
        if self.is_after_mark {
            self.held = self.held.trim_start().into();
            self.is_after_mark = self.held.is_empty();
        }
        let Some(mark) = mark else {
            *out += &std::mem::take(&mut self.held);
            return false;
        };
        if let Some((before, after)) = self.held.split_once(mark) {
            *out += before.trim_end();
            self.held = after.into();
            self.is_after_mark = true;
            return true;
        }
        let starts = self.held.char_indices().map(|(at, _)| at);
        let unsure = starts
            .filter(|_| !is_last)
            .find(|&at| mark.starts_with(self.held[at..].trim_start()));
        out.extend(self.held.drain(..unsure.unwrap_or(self.held.len())));
        false
    }

    fn read_call(&mut self, closing: Option<&str>, is_last: bool) -> Option<Part> {
        let ends = closing
            .into_iter()
            .flat_map(|mark| self.held.match_indices(mark));
        let ends: Vec<_> = ends.map(|(at, mark)| at..at + mark.len()).collect();
        let held = self.held.clone();
        // An argument can itself spell the closing.
        let rest = match ends.iter().find(|end| self.take_calls(&held[..end.start])) {
            Some(end) => &held[end.end..],
            None if !is_last => return None,
            None if self.take_calls(&held) => "",
            None => {
                self.unread.get_or_insert(held.trim().into());
                ""
            }
        };
        self.held = rest.into();
        Some(Part::Text)
    }

    /// Returns whether the text is calls.
    fn take_calls(&mut self, text: &str) -> bool {
        let Some(offer) = &self.offer else {
            return false;
        };
        let mut calls = offer.dialect.read(text, &offer.tools);
        if self.part == Part::PerhapsCall {
            calls = calls.filter(|calls| calls.iter().all(|call| offer.tool(&call.name).is_some()));
        }
        calls.map(|calls| self.calls.extend(calls)).is_some()
    }

    pub fn finish(mut self, answer: &mut Completion) {
        self.push("", true);
        if self.offer.is_some_and(|offer| offer.takes_one_call) {
            self.calls.truncate(1);
        }
        answer.text = self.whole.text;
        answer.reasoning = self.whole.reasoning;
        answer.tool_calls = self.calls;
        if let Some(text) = self.unread.filter(|_| answer.stop == StopReason::End) {
            answer.tool_calls.clear();
            answer.stop = StopReason::Invalid;
            answer.fault = Some(format!(
                "The model wrote a call that cannot be read: {text}"
            ));
        }
    }
}
