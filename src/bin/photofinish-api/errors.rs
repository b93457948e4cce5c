//! What the API throws.

use js_sys::Reflect;
use photofinish_client::Interruption;
use photofinish_client::scope::to_js;
use wasm_bindgen::JsValue;

/// For an option that the form refuses.
pub fn refusal(message: String) -> JsValue {
    js_sys::TypeError::new(&message).into()
}

/// An `Error`, which has a failure's `code`. The script that has stopped a call throws its own
/// reason instead.
pub fn thrown(interruption: Interruption) -> JsValue {
    let Interruption::Failed(failure) = interruption else {
        return js_sys::Error::new("Stopped.").into();
    };
    let error = js_sys::Error::new(&failure.explain("Call load()"));
    _ = Reflect::set(&error, &"code".into(), &to_js(&failure.code));
    error.into()
}
