//! Renders chat templates in the module that `www/worker/templates.js` loads.

use photofinish_engine::{Chat, Error, Template};
use serde_wasm_bindgen::to_value;
use wasm_bindgen::prelude::*;

use crate::port::describe;

#[wasm_bindgen(raw_module = "./worker/templates.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = load)]
    async fn load_engine() -> Result<(), JsValue>;

    #[wasm_bindgen(catch, js_name = render)]
    fn render_in_engine(template: JsValue, chat: JsValue) -> Result<String, JsValue>;
}

pub async fn load() -> Result<(), Error> {
    load_engine().await.map_err(|thrown| {
        let cause = describe(thrown);
        Error::Storage(format!(
            "The code for chats did not load ({cause}). Check the connection, then try again."
        ))
    })
}

pub fn render(template: &Template, chat: &Chat) -> Result<String, Error> {
    let call = || render_in_engine(to_value(template)?, to_value(chat)?);
    call().map_err(|thrown| Error::Template(describe(thrown)))
}
