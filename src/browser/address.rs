//! The page's address, and the form that its entry in the tab's history keeps for a reload and for
//! Back.
//!
//! The entry's state is a key into `sessionStorage`, which has the form as a query string. An
//! address that is opened anew has no state, and so means what it says. Chromium drops the state in
//! a reload that isolates the page, so the tab also notes its latest key.

use leptos::prelude::window;
use wasm_bindgen::prelude::*;
use web_sys::{Location, UrlSearchParams};

use crate::form::Form;
use crate::form::hosted;
use crate::form::link::Parameters;
use crate::form::panel::Panel;

const PREFIX: &str = "photofinish/form/v1/";
/// It holds a key, a space and the address.
const LATEST_KEY: &str = "photofinish/latest-form";
/// A tab's storage holds about five million characters, and a query string can have three for a
/// byte.
pub const MAX_KEPT_BYTES: usize = 1_000_000;

#[wasm_bindgen(raw_module = "./embed/snippets.js")]
extern "C" {
    #[wasm_bindgen(js_name = readLink)]
    fn read_link(address: &Location) -> UrlSearchParams;

    #[wasm_bindgen(js_name = link)]
    fn write_link(parameters: JsValue, page: &str) -> String;

    #[wasm_bindgen(js_name = embedCode)]
    fn write_embed_code(parameters: JsValue, page: &str) -> String;
}

thread_local! {
    static KEY: String = own_key().unwrap_or_else(|| format!("{PREFIX}{}", js_sys::Date::now()));
}

fn own_key() -> Option<String> {
    window()
        .history()
        .ok()?
        .state()
        .ok()?
        .as_string()
        .filter(|key| key.starts_with(PREFIX))
}

fn key_before_reload() -> Option<String> {
    let navigation = window()
        .performance()?
        .get_entries_by_type("navigation")
        .get(0);
    let is_reload = js_sys::Reflect::get(&navigation, &"type".into()).ok()? == "reload";
    let latest = window()
        .session_storage()
        .ok()??
        .get_item(LATEST_KEY)
        .ok()??;
    let (key, address) = latest.split_once(' ')?;
    (is_reload && address == here()).then(|| key.to_owned())
}

fn here() -> String {
    window().location().href().unwrap_or_default()
}

/// Those of the query and the fragment. `lab` is there just if this is the labs' page.
pub fn parameters() -> UrlSearchParams {
    let parameters = read_link(&window().location());
    // Some hosts leave out the ending.
    if !window()
        .location()
        .pathname()
        .unwrap_or_default()
        .trim_end_matches(".html")
        .ends_with("/labs")
    {
        parameters.delete("lab");
    } else if !parameters.has("lab") {
        parameters.set("lab", Panel::OVERVIEW);
    }
    parameters
}

/// A link to a file beside this page.
pub fn link(parameters: &Parameters, file: &str) -> String {
    let page = web_sys::Url::new_with_base(file, &here()).map_or_else(|_| here(), |url| url.href());
    write_link(photofinish_client::scope::to_js(parameters), &page)
}

pub fn link_here(parameters: &Parameters) -> String {
    write_link(photofinish_client::scope::to_js(parameters), &here())
}

pub fn embed_code(parameters: &Parameters) -> String {
    write_embed_code(photofinish_client::scope::to_js(parameters), &here())
}

pub fn kept_form() -> Option<Form> {
    let key = own_key().or_else(key_before_reload)?;
    let kept =
        UrlSearchParams::new_with_str(&window().session_storage().ok()??.get_item(&key).ok()??)
            .ok()?;
    Some(Form::from_kept(
        &|name| kept.get(name),
        hosted::on_this_site(),
    ))
}

/// Where storage is refused, a reload goes back to the address.
pub fn keep(form: &Form) -> Option<()> {
    let storage = window().session_storage().ok()??;
    let key = KEY.with(String::clone);
    let kept = UrlSearchParams::new().ok()?;
    for (name, value) in form
        .to_kept()
        .iter()
        .filter(|pair| pair.1.len() <= MAX_KEPT_BYTES)
    {
        kept.append(name, value);
    }
    // Browsers limit how often the history may change.
    if own_key().as_ref() != Some(&key) {
        window()
            .history()
            .ok()?
            .replace_state(&key.clone().into(), "")
            .ok()?;
    }
    storage
        .set_item(LATEST_KEY, &format!("{key} {}", here()))
        .ok()?;
    storage.set_item(&key, &String::from(kept.to_string())).ok()
}

/// Adds an entry to the tab's history, without loading anything.
pub fn push(address: &str) -> Option<()> {
    window()
        .history()
        .ok()?
        .push_state_with_url(&KEY.with(|key| key.into()), "", Some(address))
        .ok()
}
