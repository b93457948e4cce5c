//! Which of a form's fields a job reads, and so which changes make its result stale.

use crate::form::Form;
use crate::form::panel::Panel;

impl Form {
    /// The names of the fields that the panel's job would now get other values from.
    pub fn changes(&self, earlier: &Self, panel: Panel) -> Vec<&'static str> {
        let is_lab = matches!(panel, Panel::Lab(_));
        let is_test = panel == Panel::TestSet;
        let writes = is_lab || panel == Panel::Race;
        fn sampling(form: &Form) -> [&str; 5] {
            [
                &form.temperature,
                &form.top_k,
                &form.top_p,
                &form.repetition_penalty,
                &form.seed,
            ]
            .map(|text| text.trim())
        }
        fn chat(form: &Form) -> Option<(&str, bool)> {
            form.is_chat.then_some((&form.system, form.skips_thinking))
        }
        fn constraints(form: &Form) -> [&str; 3] {
            [&form.stop, &form.choices, form.schema.trim()]
        }
        let samples = writes || (is_test && self.samples_set);
        let has_other_turns = panel == Panel::Race && self.is_chat && self.turns != earlier.turns;
        let all = [
            (
                "the model or lanes",
                self.lineup(&self.hub) != earlier.lineup(&earlier.hub),
            ),
            (
                "the prompt",
                writes
                    && (&self.prompt, self.uses_prompt) != (&earlier.prompt, earlier.uses_prompt),
            ),
            (
                "the chat",
                has_other_turns || ((writes || is_test) && chat(self) != chat(earlier)),
            ),
            (
                "Max tokens",
                writes && self.max_tokens.trim() != earlier.max_tokens.trim(),
            ),
            (
                "the sampling",
                (samples && sampling(self) != sampling(earlier))
                    || (is_test && self.samples_set != earlier.samples_set),
            ),
            (
                "the stop texts, choices or schema",
                (panel == Panel::Race || is_test) && constraints(self) != constraints(earlier),
            ),
            (
                "the figures above",
                panel.makes_a_model() && self.inputs != earlier.inputs,
            ),
            (
                "the grader",
                (is_test || is_lab) && self.grader != earlier.grader,
            ),
            (
                "the text",
                panel == Panel::Text && self.text != earlier.text,
            ),
            (
                "the test set",
                (is_test || is_lab) && (&self.set, &self.naming) != (&earlier.set, &earlier.naming),
            ),
            (
                "the tokens per answer",
                is_test && self.answer_tokens.trim() != earlier.answer_tokens.trim(),
            ),
        ];
        all.into_iter()
            .filter_map(|(name, has_changed)| has_changed.then_some(name))
            .collect()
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
