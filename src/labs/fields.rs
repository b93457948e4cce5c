//! A control for the first lane's precision, and for each setting of its strategy.

use leptos::prelude::*;
use photofinish_protocol::Precision;

use crate::form::lanes::{LaneForm, REMOTE};
use crate::form::settings;
use crate::views::console::Console;

const LOOKUP: &str = "lookup";
pub const OR_LOOKUP: &[(&str, &str)] = &[(LOOKUP, "Prompt lookup")];
pub const OR_REMOTE: &[(&str, &str)] = &[(REMOTE, "An endpoint")];

pub struct Field {
    pub setting: &'static str,
    pub label: &'static str,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// With what an empty field stands for.
    Number(&'static str),
    /// Values and their labels. The first is the usual one.
    Choice(&'static [(&'static str, &'static str)]),
    /// A precision or one of these, and a model.
    Partner(&'static [(&'static str, &'static str)]),
}

/// The model, the kind and the endpoint of a partner as it is being typed, which may be no valid
/// one yet.
fn partner_parts(text: &str) -> [String; 3] {
    let (text, address) = text
        .split_once("remote@")
        .map_or((text.to_owned(), ""), |(model, address)| {
            (format!("{model}{REMOTE}"), address)
        });
    let (model, kind) = text.rsplit_once(':').unwrap_or(("", &text));
    [
        model.to_owned(),
        kind.trim().to_ascii_lowercase(),
        address.to_owned(),
    ]
}

fn partner_text([model, kind, address]: [String; 3]) -> String {
    let model = if model.is_empty() || kind == LOOKUP {
        String::new()
    } else {
        model + ":"
    };
    if kind == REMOTE {
        format!("{model}remote@{address}")
    } else {
        model + &kind
    }
}

/// Changes one setting, and drops any that a link gave and no field shows.
fn change(lane: &mut LaneForm, fields: &[Field], setting: &str, value: &str) {
    let is_stray = |name: &&str| {
        !fields
            .iter()
            .any(|field| field.setting.eq_ignore_ascii_case(name))
    };
    for name in settings::names(&lane.strategy.clone()).filter(is_stray) {
        settings::set(&mut lane.strategy, name, None);
    }
    let is_needed = !value.is_empty() || setting == fields[0].setting;
    settings::set(&mut lane.strategy, setting, is_needed.then_some(value));
    // An endpoint shows no logits.
    if value.contains("remote@") {
        settings::set(&mut lane.strategy, "per", None);
    }
}

type Getter = Box<dyn Fn() -> String + Send + Sync>;
type Setter = Box<dyn Fn(String)>;

fn select(
    label: String,
    options: Vec<(&'static str, &'static str)>,
    read: Getter,
    write: Setter,
) -> AnyView {
    let id = label.replace(' ', "-");
    let value = Memo::new(move |_| read());
    let option = |(own, text): (&'static str, &'static str)| {
        view! {
            <option value=own prop:selected=move || value.get() == own>
                {text}
            </option>
        }
    };
    view! {
        <div class="field">
            <label for=id.clone()>{label}</label>
            <select id=id on:change:target=move |change| write(change.target().value())>
                {options.into_iter().map(option).collect_view()}
            </select>
        </div>
    }
    .into_any()
}

fn input(
    label: String,
    hint: &'static str,
    keys: &'static str,
    read: Getter,
    write: Setter,
) -> AnyView {
    let id = label.replace(' ', "-");
    view! {
        <div class="field" class:wide=keys == "url">
            <label for=id.clone()>{label}</label>
            <input
                id=id
                inputmode=keys
                list=(keys == "text").then_some("models")
                autocomplete="off"
                spellcheck="false"
                placeholder=hint
                prop:value=read
                on:input:target=move |input| write(input.target().value())
            />
        </div>
    }
    .into_any()
}

#[component]
pub fn LaneFields(console: Console, fields: &'static [Field]) -> impl IntoView {
    let form = console.form;
    let edit = move |change: &dyn Fn(&mut LaneForm)| {
        console.replace_lanes(None, |form| {
            form.lanes.first_mut().into_iter().for_each(change)
        });
    };
    let precisions = || {
        Precision::ALL
            .map(|precision| (precision.name(), precision.name()))
            .to_vec()
    };
    let precision = select(
        "Precision".into(),
        precisions(),
        Box::new(move || {
            form.read()
                .lanes
                .first()
                .map_or("", |lane| lane.precision.name())
                .into()
        }),
        Box::new(move |name| {
            edit(&|lane| lane.precision = Precision::from_name(&name).unwrap_or(lane.precision))
        }),
    );
    let field = |&Field {
                     setting,
                     label,
                     kind,
                 }: &Field| {
        let read = move || {
            form.read()
                .lanes
                .first()
                .and_then(|lane| settings::get(&lane.strategy, setting))
                .unwrap_or_default()
        };
        let write = move |value: String| edit(&|lane| change(lane, fields, setting, &value));
        match kind {
            Kind::Number(hint) => input(
                label.into(),
                hint,
                "decimal",
                Box::new(read),
                Box::new(write),
            ),
            Kind::Choice(options) => select(
                label.into(),
                options.into(),
                Box::new(move || read().trim().to_ascii_lowercase()),
                Box::new(write),
            ),
            Kind::Partner(others) => {
                let read_part =
                    move |part: usize| Box::new(move || partner_parts(&read())[part].clone());
                let write_part = move |part: usize| {
                    Box::new(move |value| {
                        let mut parts = partner_parts(&untrack(read));
                        parts[part] = value;
                        write(partner_text(parts));
                    })
                };
                let kind = Memo::new(move |_| read_part(1)());
                let [has_model, has_address] = [(LOOKUP, false), (REMOTE, true)]
                    .map(|(name, is)| Memo::new(move |_| (kind.get() == name) == is));
                let model = move || {
                    let hint = if has_address.get() {
                        "Its name"
                    } else {
                        "The same"
                    };
                    has_model.get().then(|| {
                        input(
                            format!("{label} model"),
                            hint,
                            "text",
                            read_part(0),
                            write_part(0),
                        )
                    })
                };
                let address = move || {
                    has_address.get().then(|| {
                        input(
                            "Endpoint".into(),
                            "https://example.org/v1",
                            "url",
                            read_part(2),
                            write_part(2),
                        )
                    })
                };
                (
                    select(
                        label.into(),
                        [&precisions()[..], others].concat(),
                        read_part(1),
                        write_part(1),
                    ),
                    model,
                    address,
                )
                    .into_any()
            }
        }
    };
    view! { <div class="fields">{precision}{fields.iter().map(field).collect_view()}</div> }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labs::reading::lanes_of;
    use crate::labs::routing;

    #[test]
    fn a_partner_keeps_what_is_typed_into_any_of_its_parts() {
        for text in [
            "int8",
            "lookup",
            "https://h:8/a b.gguf:f32",
            "remote@",
            "llama3:8b:remote@http://h:1/v1#t",
        ] {
            assert_eq!(partner_text(partner_parts(text)), text);
        }
        assert_eq!(
            partner_parts("a:b:remote@http://h:1"),
            ["a:b", "remote", "http://h:1"]
        );
    }

    #[test]
    fn an_edit_leaves_a_strategy_that_the_fields_show_whole() {
        let mut lane = lanes_of("int8;batch=2;route=f32;per=token;threshold=0.2").remove(0);
        change(&mut lane, routing::LAB.fields, "threshold", "");
        assert_eq!(lane.strategy, "route=f32;per=token");
        change(&mut lane, routing::LAB.fields, "route", "remote@");
        assert_eq!(lane.strategy, "route=remote@");
    }
}
