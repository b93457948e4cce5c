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

// The places in `partner_parts`.
const MODEL: usize = 0;
const KIND: usize = 1;
const ADDRESS: usize = 2;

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
    let control = |field| {
        Control {
            console,
            fields,
            field,
        }
        .view()
    };
    view! {
        <div class="fields">
            {precision_select(console)}
            {fields.iter().map(control).collect_view()}
        </div>
    }
}

fn edit_lane(console: Console, change: impl Fn(&mut LaneForm)) {
    console.replace_lanes(None, |form| form.lanes.iter_mut().take(1).for_each(&change));
}

fn precision_options() -> Vec<(&'static str, &'static str)> {
    let option = |precision: Precision| (precision.name(), precision.name());
    Precision::ALL.map(option).to_vec()
}

fn precision_select(console: Console) -> AnyView {
    let read = move || {
        let form = console.form.read();
        let lane = form.lanes.first();
        lane.map_or("", |lane| lane.precision.name()).to_owned()
    };
    let write = move |name: String| {
        if let Some(precision) = Precision::from_name(&name) {
            edit_lane(console, |lane| lane.precision = precision);
        }
    };
    select(
        "Precision".into(),
        precision_options(),
        Box::new(read),
        Box::new(write),
    )
}

/// One of a lab's fields, bound to the first lane.
#[derive(Clone, Copy)]
struct Control {
    console: Console,
    fields: &'static [Field],
    field: &'static Field,
}

impl Control {
    fn read(self) -> String {
        let form = self.console.form.read();
        let lane = form.lanes.first();
        lane.and_then(|lane| settings::get(&lane.strategy, self.field.setting))
            .unwrap_or_default()
    }

    fn write(self, value: &str) {
        edit_lane(self.console, |lane| {
            change(lane, self.fields, self.field.setting, value)
        });
    }

    fn view(self) -> AnyView {
        let label = self.field.label.to_owned();
        let write = Box::new(move |value: String| self.write(&value));
        match self.field.kind {
            Kind::Number(hint) => {
                input(label, hint, "decimal", Box::new(move || self.read()), write)
            }
            Kind::Choice(options) => {
                let read = Box::new(move || self.read().trim().to_ascii_lowercase());
                select(label, options.into(), read, write)
            }
            Kind::Partner(others) => self.partner_view(others),
        }
    }

    fn read_part(self, part: usize) -> Getter {
        Box::new(move || partner_parts(&self.read())[part].clone())
    }

    fn write_part(self, part: usize) -> Setter {
        Box::new(move |value| {
            let mut parts = partner_parts(&untrack(|| self.read()));
            parts[part] = value;
            self.write(&partner_text(parts));
        })
    }

    fn part_input(self, part: usize, label: String, hint: &'static str) -> AnyView {
        let keys = if part == ADDRESS { "url" } else { "text" };
        input(
            label,
            hint,
            keys,
            self.read_part(part),
            self.write_part(part),
        )
    }

    fn partner_view(self, others: &'static [(&'static str, &'static str)]) -> AnyView {
        let label = self.field.label;
        let kind = Memo::new(move |_| self.read_part(KIND)());
        let has_model = Memo::new(move |_| kind.get() != LOOKUP);
        let is_remote = Memo::new(move |_| kind.get() == REMOTE);
        let model = move || {
            let hint = if is_remote.get() {
                "Its name"
            } else {
                "The same"
            };
            has_model
                .get()
                .then(|| self.part_input(MODEL, format!("{label} model"), hint))
        };
        let address = move || {
            let hint = "https://example.org/v1";
            is_remote
                .get()
                .then(|| self.part_input(ADDRESS, "Endpoint".into(), hint))
        };
        let options = [&precision_options(), others].concat();
        let kinds = select(
            label.into(),
            options,
            self.read_part(KIND),
            self.write_part(KIND),
        );
        (kinds, model, address).into_any()
    }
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
