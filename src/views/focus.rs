//! Keeps the keyboard's place where a control goes away once it is pressed, as Undo does.

use std::time::Duration;

use leptos::prelude::*;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use web_sys::{HtmlElement, MouseEvent};

const CONTROLS: &str = "a[href], button, input, select, textarea, summary";
/// A control can go a moment later, such as once a model has been removed.
const LOOKS: usize = 40;
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// The listener lasts as long as `root`.
pub fn keep_within(root: &HtmlElement) {
    let own = root.clone();
    let on_click = Closure::<dyn Fn(MouseEvent)>::new(move |click: MouseEvent| {
        if let Some(heirs) = pressed_by_key(&click).and_then(|pressed| heirs(&own, &pressed)) {
            watch(heirs, LOOKS);
        }
    });
    // Before the control's own listener can remove it.
    let listener = on_click.into_js_value().unchecked_into();
    _ = root.add_event_listener_with_callback_and_bool("click", &listener, true);
}

fn pressed_by_key(click: &MouseEvent) -> Option<HtmlElement> {
    let pressed: HtmlElement = click.target()?.dyn_into().ok()?;
    // A pointer counts its clicks, and a key does not.
    (click.detail() == 0 && pressed.matches(":focus").ok()?).then_some(pressed)
}

/// The pressed control, those after it, and then those before it from the nearest.
fn heirs(root: &HtmlElement, pressed: &HtmlElement) -> Option<Vec<HtmlElement>> {
    let found = root.query_selector_all(CONTROLS).ok()?;
    let mut all: Vec<HtmlElement> = (0..found.length())
        .filter_map(|index| found.get(index)?.dyn_into().ok())
        .collect();
    let place = all.iter().position(|control| control == pressed)?;
    all[..place].reverse();
    all.rotate_left(place);
    Some(all)
}

fn is_lost() -> bool {
    document().active_element() == document().body().map(Into::into)
}

fn watch(heirs: Vec<HtmlElement>, looks: usize) {
    let look = move || {
        if is_lost() {
            hand_on(&heirs);
        } else if looks > 1 {
            watch(heirs, looks - 1);
        }
    };
    set_timeout(look, BETWEEN_LOOKS);
}

/// A control that has gone or is hidden does not take the focus.
fn hand_on(heirs: &[HtmlElement]) {
    for heir in heirs.iter().take_while(|_| is_lost()) {
        _ = heir.focus();
    }
}
