//! How the scripts in `www/` put the page or a widget on screen, and steer it.
//! `photofinish-page.d.ts` has the types.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::{HtmlElement, UrlSearchParams};

use crate::browser::address;
use crate::form::Form;
use crate::form::link::is_on;
use crate::form::read_form;
use crate::form::surface::Surface;
use crate::views::console::Console;
use crate::views::{App, Widget};

#[wasm_bindgen]
pub struct Mounted {
    console: Console,
    /// Dropping it removes the views and frees their signals.
    views: Box<dyn Any>,
}

fn mount(
    parent: HtmlElement,
    form: Form,
    draw: Box<dyn FnOnce(Console) -> AnyView>,
) -> Option<Mounted> {
    let made = Rc::new(Cell::new(None));
    let target = parent.clone();
    let slot = made.clone();
    let views = leptos::mount::mount_to(parent, move || {
        let console = Console::new(form, target);
        slot.set(Some(console));
        draw(console)
    });
    Some(Mounted {
        console: made.get()?,
        views: Box::new(views),
    })
}

/// The scripts fill `stage` with a replay.
#[wasm_bindgen(js_name = mountPage)]
pub fn mount_page(parent: HtmlElement, stage: HtmlElement) -> Option<Mounted> {
    let parameters = address::parameters();
    let mut form = read_form(&parameters, Surface::Page);
    if let Some(mut kept) = address::kept_form() {
        kept.turn_to(form.lab);
        form = Form {
            given: form.given,
            ..kept
        };
    }
    let page = mount(
        parent,
        form,
        Box::new(|console| view! { <App console stage /> }.into_any()),
    )?;
    if is_on(parameters.get("autorun")) {
        page.console.start()
    } else {
        page.console.check()
    }
    Some(page)
}

/// A frame's parameters come from a link, and are trusted no more than the page's.
#[wasm_bindgen(js_name = mountWidget)]
pub fn mount_widget(
    parent: HtmlElement,
    parameters: &UrlSearchParams,
    is_frame: bool,
) -> Option<Mounted> {
    let surface = if is_frame {
        Surface::Frame
    } else {
        Surface::Tag
    };
    mount(
        parent,
        read_form(parameters, surface),
        Box::new(|console| view! { <Widget console /> }.into_any()),
    )
}

#[wasm_bindgen]
impl Mounted {
    pub fn start(&self) {
        self.console.start();
    }

    /// Stops what is running, and goes on with these parameters.
    pub fn fill(&self, parameters: &UrlSearchParams, starts: bool) {
        let console = self.console;
        let form = read_form(parameters, console.surface);
        console.interrupt(move || {
            console.refill(form);
            if starts {
                console.start()
            } else {
                console.check()
            }
        });
    }

    pub fn unmount(self) {
        let views = self.views;
        self.console.interrupt(move || drop(views));
    }
}
