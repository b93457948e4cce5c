//! What a result was run with, as a sentence.

use super::Race;
use crate::figures;
use crate::form::Form;
use crate::form::lanes::REMOTE;
use crate::form::panel::Panel;

impl Race {
    /// One sentence. `None` before it has run.
    pub fn run_with(&self) -> Option<String> {
        let form = self.form.as_ref()?;
        let lanes: Vec<_> = (0..self.lineup.lanes.len())
            .map(|lane| self.lane_clause(lane))
            .collect();
        let mut sentence = format!("Run with {}", figures::listed(&lanes));
        let subject = subject(form, self.panel);
        if !subject.is_empty() {
            sentence += &format!(" on {subject}");
        }
        if form.is_chat && !matches!(self.panel, Panel::Text | Panel::Benchmark) {
            sentence += ", as a chat";
        }
        let constraints = constraints(form);
        if !constraints.is_empty() && matches!(self.panel, Panel::Race | Panel::TestSet) {
            sentence += &format!(", with {}", constraints.join(", "));
        }
        if let Some(settings) = settings(form, self.panel) {
            sentence += &format!(": {settings}");
        }
        Some(sentence + ".")
    }

    /// The model is named only where it is not that of the lane before.
    fn lane_clause(&self, lane: usize) -> String {
        let specs = &self.lineup.lanes;
        let spec = &specs[lane];
        let mut clause = String::new();
        if lane == 0 || specs[lane - 1].source.title != spec.source.title {
            clause += &format!("{} ", spec.source.title);
        }
        clause += if spec.endpoint.is_some() {
            REMOTE
        } else {
            self.label(lane)
        };
        if !spec.settings.is_empty() {
            clause += &format!(" ({})", spec.settings);
        }
        clause.trim_start().to_owned()
    }
}

/// What the lanes were given to read.
fn subject(form: &Form, panel: Panel) -> String {
    match panel {
        Panel::Race => figures::excerpt(&form.prompt),
        Panel::Text => figures::excerpt(&form.text),
        Panel::TestSet => set_name(form),
        Panel::Lab(_) if form.uses_prompt => figures::excerpt(&form.prompt),
        Panel::Lab(_) if panel.makes_a_model() => String::new(),
        Panel::Lab(_) if !form.set.is_empty() => set_name(form),
        Panel::Lab(_) => "the built-in prompts".to_owned(),
        Panel::Blame | Panel::Benchmark => "prompts of its own".to_owned(),
    }
}

fn set_name(form: &Form) -> String {
    match (&form.set_name[..], &*form.set) {
        (_, "") => "the built-in set".to_owned(),
        _ if form.given.iter().any(|name| name == "report") => "the report’s set".to_owned(),
        ("", text) => format!("the set {}", figures::excerpt(text)),
        (name, _) => name.to_owned(),
    }
}

fn constraints(form: &Form) -> Vec<&'static str> {
    let fields = [
        (&form.stop, "stop texts"),
        (&form.choices, "choices"),
        (&form.schema, "a schema"),
    ];
    let filled = fields.into_iter().filter(|(field, _)| !field.is_empty());
    filled.map(|(_, name)| name).collect()
}

fn settings(form: &Form, panel: Panel) -> Option<String> {
    if panel.makes_a_model() {
        let inputs = form.inputs.replace('=', " ").replace(';', ", ");
        return (!inputs.is_empty()).then_some(inputs);
    }
    let sampling = format!("temperature {}, seed {}", form.temperature, form.seed);
    match panel {
        Panel::Race | Panel::Lab(_) => Some(format!("Max tokens {}, {sampling}", form.max_tokens)),
        Panel::TestSet if form.samples_set => Some(sampling),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::state::race::tests::{PAIR, form, lined};

    #[test]
    fn a_result_says_what_it_was_run_with() {
        let mut race = lined(&PAIR);
        race.form = Some(Arc::new(form(&[("prompt", "Once\nupon"), ("seed", "7")])));
        assert_eq!(
            race.run_with().unwrap(),
            "Run with a/b int8 and f32 on “Once upon”: Max tokens 64, temperature 1, seed 7."
        );
    }
}
