//! Writes an answer: token by token, or with a strategy.

mod answer;
mod choice_tree;
mod guide;
pub mod kv_prefix;
pub mod lane;
mod picking;
pub mod prefixes;
pub mod sampler;
mod scoring;
mod stop_texts;
pub mod strategies;
mod timing;
