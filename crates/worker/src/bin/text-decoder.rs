//! Turns a file's bytes into text, as a module of its own that the page loads when a file is
//! chosen.

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub fn decode(name: &str, bytes: &[u8]) -> Result<String, String> {
    photofinish_tasks::text::decode(name, bytes)
        .map(|(text, _)| text)
        .map_err(|error| error.to_string())
}

fn main() {}
