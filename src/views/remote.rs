//! A remote lane's fields, and the warning that it sends the prompt out.

use leptos::prelude::*;
use photofinish_protocol::Endpoint;

use super::console::Console;

#[component]
pub fn EndpointField(
    console: Console,
    lane: usize,
    label: &'static str,
    hint: &'static str,
    access: fn(&mut Endpoint) -> &mut String,
) -> impl IntoView {
    let form = console.form;
    view! {
        <input
            type="text"
            aria-label=format!("Lane {} {label}", lane + 1)
            placeholder=hint
            autocomplete="off"
            spellcheck="false"
            prop:value=move || {
                form.get().lanes.get_mut(lane).map(|lane| access(&mut lane.endpoint).clone())
            }
            on:input:target=move |input| {
                *access(&mut form.write().lanes[lane].endpoint) = input.target().value();
            }
        />
    }
}

#[component]
pub fn RemoteLines(console: Console) -> impl IntoView {
    let form = console.form;
    let lanes = Memo::new(move |_| {
        form.with(|form| {
            (0..form.lanes.len())
                .filter(|&lane| form.lanes[lane].destination().is_some())
                .collect::<Vec<_>>()
        })
    });
    let line = move |lane: usize| {
        let host = move || form.read().lanes.get(lane).and_then(|lane| lane.origin());
        let key = move || {
            form.read()
                .lanes
                .get(lane)
                .and_then(|lane| Some(lane.with_key(lane.destination()?).key))
        };
        view! {
            <p class="remote-line">
                <span>
                    <b>
                        {format!("Lane {} sends your prompt to ", lane + 1)}
                        {move || host().unwrap_or_else(|| "its endpoint".into())}"."
                    </b>
                    " A key goes only there, and is never stored."
                </span>
                <input
                    type="password"
                    aria-label=format!("Lane {} key", lane + 1)
                    placeholder=move || {
                        if host().is_some() {
                            "Key, if it needs one"
                        } else {
                            "Give the endpoint first"
                        }
                    }
                    autocomplete="off"
                    disabled=move || host().is_none()
                    prop:value=move || key().unwrap_or_default()
                    on:input:target=move |input| {
                        form.write().lanes[lane].set_key(input.target().value())
                    }
                />
            </p>
        }
    };
    move || lanes.get().into_iter().map(line).collect_view()
}
