//! How the scripts in `www/` put the page or a widget on screen, and steer it. `photofinish-page.d.ts` has the types.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

use leptos::prelude::*;
use serde::Serialize;
use wasm_bindgen::prelude::*;
use web_sys::{HtmlElement, UrlSearchParams};

use crate::browser::hosted;
use crate::runner::Script;
use crate::state::form::Form;
use crate::state::link::is_on;
use crate::views::{App, Console, Lab, Setting, Widget};

pub fn read_form(parameters: &UrlSearchParams) -> Form {
    Form::from_link(|name| parameters.get(name), hosted::on_this_site())
}

pub fn to_js(value: &impl Serialize) -> JsValue {
    value.serialize(&serde_wasm_bindgen::Serializer::json_compatible()).unwrap_or_default()
}

#[wasm_bindgen]
pub struct Mounted {
    console: Console,
    /// Dropping it removes the views and frees their signals.
    views: Box<dyn Any>,
}

fn mount(
    parent: HtmlElement,
    parameters: &UrlSearchParams,
    setting: Setting,
    draw: impl FnOnce(Console) -> AnyView + 'static,
) -> Option<Mounted> {
    let (form, made) = (read_form(parameters), Rc::new(Cell::new(None)));
    let (target, slot) = (parent.clone(), made.clone());
    let views = leptos::mount::mount_to(parent, move || {
        let console = Console::new(form, setting, target);
        slot.set(Some(console));
        draw(console)
    });
    Some(Mounted { console: made.get()?, views: Box::new(views) })
}

/// The scripts fill `stage` with a replay, and `sharing` with its panel.
#[wasm_bindgen(js_name = mountPage)]
pub fn mount_page(
    parent: HtmlElement,
    parameters: &UrlSearchParams,
    stage: HtmlElement,
    sharing: HtmlElement,
) -> Option<Mounted> {
    let page = mount(parent, parameters, Setting::Page, |console| view! { <App console stage sharing /> }.into_any())?;
    if is_on(parameters.get("autorun")) {
        page.console.start();
    }
    Some(page)
}

/// A frame's parameters come from a link, and are trusted no more than the page's.
#[wasm_bindgen(js_name = mountWidget)]
pub fn mount_widget(parent: HtmlElement, parameters: &UrlSearchParams, is_frame: bool) -> Option<Mounted> {
    let setting = if is_frame { Setting::Frame } else { Setting::Tag };
    mount(parent, parameters, setting, |console| view! { <Widget console /> }.into_any())
}

#[wasm_bindgen(js_name = mountLab)]
pub fn mount_lab(
    parent: HtmlElement,
    parameters: &UrlSearchParams,
    is_frame: bool,
    on_state: js_sys::Function,
) -> Option<Mounted> {
    let setting = if is_frame { Setting::Frame } else { Setting::Tag };
    mount(parent, parameters, setting, |console| view! { <Lab console on_state /> }.into_any())
}

#[wasm_bindgen]
impl Mounted {
    pub fn experiment(&self, parameters: &UrlSearchParams, script: Script) {
        self.console.experiment(read_form(parameters), script);
    }

    pub fn start(&self) {
        self.console.start();
    }

    pub fn stop(&self) {
        self.console.stop();
    }

    /// Stops what is running, and starts over with these parameters.
    pub fn fill(&self, parameters: &UrlSearchParams, starts: bool) {
        let (console, form) = (self.console, read_form(parameters));
        console.interrupt(move || console.refill(form, starts));
    }

    pub fn parameters(&self) -> JsValue {
        to_js(&self.console.form.read_untracked().to_link())
    }

    /// Whether a lane's model is made of the visitor's own files, which no link can carry.
    #[wasm_bindgen(js_name = hasOwnFiles)]
    pub fn has_own_files(&self) -> bool {
        let lineup = self.console.lineup.get_untracked().unwrap_or_default();
        lineup.lanes.iter().flat_map(|lane| lane.sources()).flat_map(|source| &source.files).any(|file| file.is_local())
    }

    pub fn record(&self) -> JsValue {
        to_js(&self.console.record())
    }

    pub fn unmount(self) {
        let views = self.views;
        self.console.interrupt(move || drop(views));
    }
}
