//! The template engine as a module of its own, which `www/worker/templates.js` loads into a lane's
//! worker.

use photofinish_engine::{Error, Template};
use serde_wasm_bindgen::from_value;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub fn render(template: JsValue, chat: JsValue) -> Result<String, JsValue> {
    let template: Template = from_value(template)?;
    template
        .render(&from_value(chat)?)
        .map_err(|error| match error {
            Error::Template(cause) => cause.into(),
            other => other.to_string().into(),
        })
}

fn main() {}
