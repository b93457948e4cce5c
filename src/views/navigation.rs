//! Going between the race and the labs within one document, so that the form, its files and the
//! results all stay.

use std::cell::RefCell;

use leptos::prelude::*;

use super::console::Console;
use crate::browser::address;
use crate::form::Form;
use crate::form::link::is_on;
use crate::form::read_form;
use crate::form::surface::Surface;

thread_local! {
    /// The address up to its fragment, and the fragment, as they last were.
    static LAST: RefCell<(String, String)> = RefCell::default();
}

fn present_address() -> (String, String) {
    let location = window().location();
    (
        location.pathname().unwrap_or_default() + &location.search().unwrap_or_default(),
        location.hash().unwrap_or_default(),
    )
}

/// Follows Back, Forward and a changed fragment, and keeps the form for a reload. It lasts as long
/// as the page.
pub fn follow_address(console: Console) {
    LAST.set(present_address());
    let _ = window_event_listener_untyped("popstate", move |_| {
        let (page, fragment) = present_address();
        let (last_page, last_fragment) = LAST.replace(present_address());
        let parameters = address::parameters();
        let form = read_form(&parameters, console.surface);
        // A fragment without a value is an anchor.
        let fills = page == last_page && fragment != last_fragment && fragment.contains('=');
        if (fills || form.lab != console.form.read_untracked().lab) && !console.may_lose_work() {
            address::push(&format!("{last_page}{last_fragment}"));
            LAST.set(present_address());
        } else if fills {
            console.interrupt(move || {
                console.refill(form);
                if is_on(parameters.get("autorun")) {
                    console.start()
                } else {
                    console.check()
                }
            });
        } else {
            console.turn_to(form.lab);
        }
        address::keep(&console.form.read_untracked());
    });
    Effect::new(move || _ = address::keep(&console.form.read()));
}

fn address_of(form: &Form, lab: Option<String>) -> String {
    let mut parameters = form.to_shared_link();
    let file = if lab.is_some() {
        "labs.html"
    } else {
        "index.html"
    };
    parameters.splice(..0, lab.map(|name| ("lab", name)));
    address::link(&parameters, file)
}

/// Returns whether it is there now. A widget has no address to change.
pub fn go_to_race(console: Console) -> bool {
    if console.surface == Surface::Page {
        go(console, None);
    } else if console.may_lose_work() {
        console.turn_to(None);
    }
    console.form.read_untracked().lab.is_none()
}

/// Goes to a lab, or to the race.
pub fn go(console: Console, lab: Option<String>) {
    if console.form.read_untracked().lab != lab && console.may_lose_work() {
        address::push(&address_of(&console.form.read_untracked(), lab.clone()));
        LAST.set(present_address());
        console.turn_to(lab);
    }
}

/// Opened in another tab, it still carries the model and the settings.
#[component]
pub fn PlaceLink(console: Console, lab: Option<String>, label: String) -> impl IntoView {
    let lab = StoredValue::new(lab);
    let form = console.form;
    let follow = move |click: web_sys::MouseEvent| {
        if !(click.ctrl_key() || click.meta_key() || click.shift_key() || click.alt_key()) {
            click.prevent_default();
            go(console, lab.get_value());
        }
    };
    let current = move || (form.read().lab == *lab.read_value()).then_some("page");
    view! {
        <a
            href=move || address_of(&form.read(), lab.get_value())
            aria-current=current
            on:click=follow
        >
            {label}
        </a>
    }
}

pub fn scroll_to(id: &str) {
    document()
        .get_element_by_id(id)
        .inspect(|element| element.scroll_into_view());
}

/// Scrolls no further than it takes.
pub fn bring_into_view(element: &web_sys::Element) {
    let options = web_sys::ScrollIntoViewOptions::new();
    options.set_block(web_sys::ScrollLogicalPosition::Nearest);
    element.scroll_into_view_with_scroll_into_view_options(&options);
}
