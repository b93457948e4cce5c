//! Reads and writes a model's files as streams of bytes. The caller does the I/O.

pub mod checkpoint;
pub mod description;
pub mod download;
pub mod gguf;
mod loader;
pub mod prepared;
mod safetensors;
pub mod source;
mod tensors;
pub mod update;
