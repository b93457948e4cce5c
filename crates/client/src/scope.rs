//! The global scope, which for the JavaScript API can be a worker's or that of Node.js, and values
//! that cross into it.

use js_sys::Reflect;
use serde::Serialize;
use wasm_bindgen::JsValue;
use web_sys::Url;

/// Undefined if there is none, or if reading it throws.
pub fn property(object: &JsValue, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap_or_default()
}

pub fn global(name: &str) -> JsValue {
    property(&js_sys::global(), name)
}

/// Empty in a Node.js that has none.
pub fn user_agent() -> String {
    property(&global("navigator"), "userAgent")
        .as_string()
        .unwrap_or_default()
}

/// From the scope's own address, if it has one.
pub fn url(address: &str) -> Option<Url> {
    let here = property(&global("location"), "href").as_string();
    Url::new_with_base(address, here.as_deref().unwrap_or("about:blank")).ok()
}

/// Whether a model's name is a path on this origin, such as `/models/x.gguf` or `./x`.
pub fn is_path(name: &str) -> bool {
    ["/", "./", "../"]
        .iter()
        .any(|start| name.starts_with(start))
}

/// The URL of an address that may be relative.
pub fn absolute(address: &str) -> Option<String> {
    // Tests of the form run where there is no JavaScript.
    cfg!(target_arch = "wasm32")
        .then(|| url(address))?
        .map(|url| url.href())
}

/// `None` where there is none, or the page may store nothing.
pub fn local_storage() -> Option<web_sys::Storage> {
    web_sys::window()?.local_storage().ok()?
}

pub fn to_js(value: &impl Serialize) -> JsValue {
    value
        .serialize(&serde_wasm_bindgen::Serializer::json_compatible())
        .unwrap_or_default()
}
