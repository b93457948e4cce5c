//! Turns prompts and chats into tokens, and tokens back into text.

pub mod chat;
pub mod tokenizer;
mod validation;
