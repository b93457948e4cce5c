//! Turns prompts and chats into tokens, and tokens back into text.

mod bytes;
pub mod chat;
pub mod constraints;
mod likeness;
mod messages;
pub(crate) mod settings;
pub mod tokenizer;
mod validation;
pub(crate) mod word_piece;
