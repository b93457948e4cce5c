//! GGUF, the format of llama.cpp: one file with a model's sizes, its tokenizer and its tensors.

mod additions;
mod config;
mod header;
mod metadata;
mod provenance;
mod reader;
mod sentence_piece;
mod splitting;
mod vocabulary;
mod writer;

pub(super) use header::parse_tensors;
pub(super) use provenance::Provenance;
pub(super) use reader::{Contents, read};
pub use vocabulary::is_portable;
pub(super) use writer::write;
