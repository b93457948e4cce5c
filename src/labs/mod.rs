//! The labs: each asks one question about a way to go fast. Their code loads when one is first
//! shown.
//!
//! `labs.json` has what a widget's poster also needs. In its lanes, `LARGER` and `SMALLER` stand
//! for the model's siblings.

mod all;
mod asking;
mod bars;
mod batching;
mod best_file;
mod best_of;
mod diffusion;
mod distill;
mod estimate;
mod experiment;
mod experts;
mod fields;
mod finetune;
mod hardware;
mod inputs;
mod lab;
mod making;
mod memory_wall;
mod overview;
mod page;
mod past_race;
mod reading;
mod recording;
mod refine;
mod result;
mod routing;
mod shell;
mod speculation;
mod sweep;
mod timed_lanes;
mod trial;
mod worth_it;

use leptos::prelude::*;
use wasm_split_helpers::wasm_split;

use crate::views::later::Part;

#[wasm_split(labs, fallible)]
pub fn page() -> Part {
    Ok(|console| view! { <page::Page console /> }.into_any())
}

#[wasm_split(labs, fallible)]
pub fn embedded() -> Part {
    Ok(|console| view! { <shell::ChosenLab console /> }.into_any())
}
