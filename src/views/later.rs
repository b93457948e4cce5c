//! Views whose code is in a file of its own, which loads when they are first shown. `crates/split`
//! cuts those files.

use futures::future::LocalBoxFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use wasm_split_helpers::SplitLoaderError;

use super::console::Console;

pub const NOT_LOADED: &str =
    "This part of Photofinish did not load. Check the connection, and try again.";

/// What a `#[wasm_split]` function gives. It is called once it has loaded, under the reactive owner
/// of its place.
pub type Part = Result<fn(Console) -> AnyView, SplitLoaderError>;

pub fn later(console: Console, load: fn() -> LocalBoxFuture<'static, Part>) -> AnyView {
    let loaded = RwSignal::new_local(None::<Part>);
    let fetch = move || spawn_local(async move { _ = loaded.try_set(Some(load().await)) });
    fetch();
    let draw = move || match loaded.get() {
        None => ().into_any(),
        Some(Ok(draw)) => untrack(|| draw(console)),
        Some(Err(_)) => view! {
            <p class="error" role="alert">
                {NOT_LOADED}
                " "
                <button type="button" class="link" on:click=move |_| fetch()>
                    "Try again"
                </button>
            </p>
        }
        .into_any(),
    };
    draw.into_any()
}

/// Like `later`, from when `is_needed` is first true.
pub fn once_needed(
    console: Console,
    is_needed: impl Fn() -> bool + Send + Sync + 'static,
    load: fn() -> LocalBoxFuture<'static, Part>,
) -> AnyView {
    let is_needed: Box<dyn Fn() -> bool + Send + Sync> = Box::new(is_needed);
    let was_needed = Memo::new(move |was| was == Some(&true) || is_needed());
    (move || was_needed.get().then(|| later(console, load))).into_any()
}
