//! The template engine as a module of its own, which `www/worker/templates.js` loads into a lane's
//! worker.

use photofinish_engine::{Error, Template};
use photofinish_protocol::Message;
use serde_wasm_bindgen::from_value;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub fn render(
    template: JsValue,
    messages: JsValue,
    skips_thinking: bool,
) -> Result<String, JsValue> {
    let template: Template = from_value(template)?;
    let messages: Vec<Message> = from_value(messages)?;
    template
        .render(&messages, skips_thinking)
        .map_err(|error| match error {
            Error::Template(cause) => cause.into(),
            other => other.to_string().into(),
        })
}

fn main() {}
