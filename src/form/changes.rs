//! Which of a form's fields a job reads, and so which changes make its result stale.

use crate::form::Form;
use crate::form::panel::Panel;

impl Form {
    /// The names of the fields that the panel's job would now get other values from.
    pub fn changes(&self, earlier: &Self, panel: Panel) -> Vec<&'static str> {
        let is_race = panel == Panel::Race;
        let is_lab = matches!(panel, Panel::Lab(_));
        let is_test = panel == Panel::TestSet;
        let writes = is_lab || is_race;
        let grades = is_lab || is_test;
        let samples = writes || (is_test && self.samples_set);
        let mut changes = Vec::new();
        if self.lineup(&self.hub) != earlier.lineup(&earlier.hub) {
            changes.push("the model or lanes");
        }
        if writes && self.own_prompt() != earlier.own_prompt() {
            changes.push("the prompt");
        }
        let has_other_turns = is_race && self.is_chat && self.turns != earlier.turns;
        if has_other_turns || ((writes || is_test) && self.chat() != earlier.chat()) {
            changes.push("the chat");
        }
        if writes && self.max_tokens.trim() != earlier.max_tokens.trim() {
            changes.push("Max tokens");
        }
        let has_switched = is_test && self.samples_set != earlier.samples_set;
        if has_switched || (samples && self.sampling_fields() != earlier.sampling_fields()) {
            changes.push("the sampling");
        }
        if (is_race || is_test) && self.constraint_fields() != earlier.constraint_fields() {
            changes.push("the stop texts, choices or schema");
        }
        if panel.makes_a_model() && self.inputs != earlier.inputs {
            changes.push("the figures above");
        }
        if grades && self.grader != earlier.grader {
            changes.push("the grader");
        }
        if panel == Panel::Text && self.text != earlier.text {
            changes.push("the text");
        }
        if grades && (self.set != earlier.set || self.naming != earlier.naming) {
            changes.push("the test set");
        }
        if is_test && self.answer_tokens.trim() != earlier.answer_tokens.trim() {
            changes.push("the tokens per answer");
        }
        changes
    }

    fn own_prompt(&self) -> (&str, bool) {
        (&self.prompt, self.uses_prompt)
    }

    fn chat(&self) -> Option<(&str, bool)> {
        self.is_chat.then_some((&self.system, self.skips_thinking))
    }

    fn sampling_fields(&self) -> [&str; 5] {
        [
            &self.temperature,
            &self.top_k,
            &self.top_p,
            &self.repetition_penalty,
            &self.seed,
        ]
        .map(|text| text.trim())
    }

    fn constraint_fields(&self) -> [&str; 3] {
        [&self.stop, &self.choices, self.schema.trim()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::form::tests::form;

    #[test]
    fn only_what_a_job_reads_makes_its_result_stale() {
        let panels = [Panel::Race, Panel::Text, Panel::TestSet, Panel::Benchmark];
        for (name, value, stale) in [
            ("seed", "2", [true, false, false, false]),
            ("schema", "{}", [true, false, true, false]),
            ("grade", "json", [false, false, true, false]),
            ("set", "a", [false, false, true, false]),
            ("reference", "1", [true; 4]),
            ("system", "unused without a chat", [false; 4]),
            ("max-tokens", " 64", [false; 4]),
        ] {
            assert_eq!(
                panels.map(|panel| !form(&[(name, value)]).changes(&form(&[]), panel).is_empty()),
                stale,
                "{name}"
            );
        }
    }
}
