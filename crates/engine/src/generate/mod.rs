//! Writes an answer: token by token, or with a strategy.

mod answer;
pub mod kv_prefix;
pub mod lane;
pub mod sampler;
pub mod strategies;
