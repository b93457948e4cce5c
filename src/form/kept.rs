//! The whole form as parameters, for a reload: stored format version 1. It holds no key and no
//! opened file.
//!
//! They are the race's link, the fields that no link has, and under `LAB/NAME` those of each lab in
//! `labs`.

use crate::form::Form;
use crate::form::hosted::Hosted;
use crate::form::link::{write_lanes, write_turns};
use crate::form::panel::Panel;

impl Form {
    pub fn to_kept(&self) -> Vec<(String, String)> {
        let mut race = self.clone();
        race.turn_to(None);
        let labs: Vec<_> = race
            .elsewhere
            .iter()
            .filter_map(|place| Some((place.lab.as_deref()?, place)))
            .collect();
        let mut own = race.to_link();
        own.extend(race.set_parameters());
        own.extend([
            ("system", race.system.clone()),
            (
                "thinking",
                if race.skips_thinking { "off" } else { "" }.to_owned(),
            ),
            ("turns", write_turns(&race.turns)),
            ("text", race.text.to_string()),
            ("lesson", race.lesson.to_string()),
            ("inputs", race.inputs.clone()),
            ("fault", race.fault.clone().unwrap_or_default()),
            (
                "labs",
                labs.iter().map(|lab| lab.0).collect::<Vec<_>>().join("\n"),
            ),
        ]);
        let mut all: Vec<_> = own
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        for (lab, place) in labs {
            let own = [
                ("lanes", write_lanes(&place.lanes)),
                ("max-tokens", place.max_tokens.clone()),
                ("temperature", place.temperature.clone()),
                (
                    "prompt",
                    if place.uses_prompt { "on" } else { "" }.to_owned(),
                ),
                ("fault", place.fault.clone().unwrap_or_default()),
            ];
            all.extend(own.map(|(name, value)| (format!("{lab}/{name}"), value)));
        }
        all
    }

    /// It is at the race.
    pub fn from_kept(parameter: &dyn Fn(&str) -> Option<String>, hosted: Vec<Hosted>) -> Self {
        let text = |name: &str| parameter(name).unwrap_or_default();
        let fault = |name: &str| parameter(name).filter(|fault| !fault.is_empty());
        let place = |lab: &str| {
            let own = |name: &str| {
                if name == "lab" {
                    Some(lab.to_owned())
                } else {
                    parameter(&format!("{lab}/{name}"))
                }
            };
            Self {
                fault: fault(&format!("{lab}/fault")),
                ..Self::from_link(own, Vec::new())
            }
            .place()
        };
        // A form that was kept without a lesson had that text as its prompt.
        let learns = [Panel::BEST_FILE, Panel::DISTILL]
            .iter()
            .any(|lab| !text(&format!("{lab}/prompt")).is_empty());
        let lesson = parameter("lesson").or_else(|| parameter("prompt").filter(|_| learns));
        Self {
            lesson: lesson.unwrap_or_default().into(),
            text: text("text").into(),
            fault: fault("fault"),
            elsewhere: text("labs").lines().map(place).collect(),
            ..Self::from_link(parameter, hosted)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::form::tests::form;

    fn read(kept: &[(impl AsRef<str>, impl AsRef<str>)]) -> Form {
        let find = |name: &str| {
            kept.iter()
                .find(|pair| pair.0.as_ref() == name)
                .map(|pair| pair.1.as_ref().to_owned())
        };
        Form::from_kept(&find, Vec::new())
    }

    #[test]
    fn all_that_was_typed_comes_back_but_a_key() {
        let given = [
            ("lab", "routing"),
            ("lanes", "int8;route=remote@http://h/v1"),
            ("prompt", "P"),
            ("system", "S"),
        ];
        let mut typed = Form {
            text: "T".into(),
            set: "a\nb".into(),
            answer_tokens: "x".into(),
            ..form(&given)
        };
        typed.grader = "json".into();
        typed.samples_set = true;
        typed.schema = "{".into();
        typed.turn_to(None);
        let whole = typed.clone();
        typed.elsewhere[0].lanes[0].set_key("SECRET".into());
        assert_eq!(read(&typed.to_kept()), whole);
    }

    #[test]
    fn a_form_in_format_version_1_reads() {
        let kept = [
            ("prompt", "P"),
            ("text", "T"),
            ("set-name", "s.csv"),
            ("labs", "refine"),
            ("refine/max-tokens", "3"),
        ];
        let mut form = read(&kept);
        form.turn_to(Some("refine".into()));
        assert_eq!(
            [&form.prompt, &*form.text, &form.set_name, &form.max_tokens],
            ["P", "T", "s.csv", "3"]
        );
    }
}
