//! Views whose code is in a file of its own, which loads when they are first shown. `crates/split` cuts those files.

use leptos::prelude::*;
use leptos::task::spawn_local;
use wasm_split_helpers::SplitLoaderError;

/// What a `#[wasm_split]` function gives. Its components run when that is called, under the reactive owner of their place.
pub type Part = Result<Box<dyn Fn() -> AnyView>, SplitLoaderError>;

pub fn part<V: IntoView + 'static>(draw: impl Fn() -> V + 'static) -> Part {
    Ok(Box::new(move || draw().into_any()))
}

pub fn later<F: Future<Output = Part> + 'static>(load: impl Fn() -> F + Copy + Send + Sync + 'static) -> AnyView {
    let loaded = RwSignal::new_local(None::<Part>);
    let fetch = move || spawn_local(async move { _ = loaded.try_set(Some(load().await)) });
    fetch();
    let draw = move || match &*loaded.read() {
        None => ().into_any(),
        Some(Ok(draw)) => untrack(draw),
        Some(Err(_)) => view! {
            <p class="error" role="alert">
                "This part of Photofinish did not load. Check the connection. "
                <button type="button" class="link" on:click=move |_| fetch()>"Try again"</button>
            </p>
        }
        .into_any(),
    };
    draw.into_any()
}
