//! The visitor's clipboard.

use js_sys::Promise;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen]
extern "C" {
    /// It throws on a page that is not served securely.
    #[wasm_bindgen(catch, js_namespace = ["navigator", "clipboard"], js_name = writeText)]
    fn write_text(text: &str) -> Result<Promise, JsValue>;
}

/// Returns whether the browser has let it.
pub async fn copy(text: &str) -> bool {
    let Ok(written) = write_text(text) else {
        return false;
    };
    JsFuture::from(written).await.is_ok()
}
