//! What a lab makes of the form: its usual values, the fields that it reads, and the job that it
//! runs.

use photofinish_protocol::{Sampling, Strategy};
use photofinish_tasks::{Grader, Naming, Task, copies, default_max_tokens};

use super::asking::PROMPTS;
use super::experiment::Experiment;
use super::lab::{Lab, Material};
use super::past_race::PastRace;
use crate::form::Form;
use crate::form::lanes::{LaneForm, REMOTE};
use crate::form::link::{Parameters, read_lab_lanes, write_lanes};
use crate::form::place::Place;
use crate::runner::test_set::{read_set, setup_of};

pub fn lanes_of(list: &str) -> Vec<LaneForm> {
    read_lab_lanes(list).unwrap_or_default().0
}

impl Lab {
    pub fn usual(&self, form: &Form, past: Option<&PastRace>) -> Place {
        let lanes = match self.choices(&form.model).first() {
            Some(choice) => lanes_of(&choice.1),
            None => past
                .and_then(|past| past.lanes_for(form))
                .unwrap_or_else(|| lanes_of("int8 f32")),
        };
        let (max_tokens, sampling) = match self.material {
            Material::Prompts(tokens) | Material::Lanes { tokens, .. } => {
                (tokens, Sampling::READABLE)
            }
            Material::TestSet => (
                default_max_tokens(form.is_chat, form.grader == Grader::Json.name()),
                Sampling::GREEDY,
            ),
            Material::Estimate(_) | Material::Model(_) | Material::Examples(_) => {
                (32, Sampling::READABLE)
            }
        };
        let max_tokens = max_tokens.to_string();
        let temperature = sampling.temperature.to_string();
        Place {
            reference: lanes.len() - 1,
            lanes,
            max_tokens,
            temperature,
            ..Place::default()
        }
    }

    /// A lab with one lane has no fields for that lane's own model and backend, so a link's go into
    /// the shared ones. Returns whether the link had further lanes, which are dropped.
    pub fn take_one_lane(&self, form: &mut Form) -> bool {
        if matches!(self.material, Material::Model(_)) {
            form.lanes.clear();
        }
        let has_one_lane = matches!(self.material, Material::Prompts(_) | Material::TestSet);
        let is_local = |lane: &&mut LaneForm| has_one_lane && lane.backend != REMOTE;
        let Some(lane) = form.lanes.first_mut().filter(is_local) else {
            return false;
        };
        for (own, shared) in [
            (&mut lane.model, &mut form.model),
            (&mut lane.backend, &mut form.backend),
        ] {
            if !own.is_empty() {
                *shared = std::mem::take(own);
            }
        }
        form.reference = 0;
        !form.lanes.split_off(1).is_empty()
    }

    /// The form with the usual values in its empty fields, and without what this lab does not read.
    pub fn reading(&self, form: &Form) -> Form {
        let mut form = form.clone();
        form.suggest(form.usual.clone());
        let has_set = matches!(self.material, Material::TestSet | Material::Examples(_));
        if !has_set {
            form.set = "".into();
            form.set_name.clear();
            form.naming = Naming::default();
            form.grader = Grader::default().name().into();
        }
        form.answer_tokens.clear();
        form.samples_set = false;
        let lesson = std::mem::take(&mut form.lesson);
        if self.panel().makes_a_model() {
            let unread = Form::from_link(|_| None, Vec::new());
            form.prompt = lesson.to_string();
            form.inputs = self.own_inputs(&form.inputs);
            form.is_chat = false;
            form.system.clear();
            form.skips_thinking = false;
            form.top_k = unread.top_k;
            form.top_p = unread.top_p;
            form.repetition_penalty = unread.repetition_penalty;
            form.seed = unread.seed;
            form.max_tokens = form.usual.max_tokens.clone();
            form.temperature = form.usual.temperature.clone();
        }
        form.uses_prompt &= !has_set;
        if !form.uses_prompt {
            form.prompt.clear();
        }
        form
    }

    /// The attributes of a widget that runs as the form would.
    pub fn attributes(&self, form: &Form) -> Parameters {
        let form = self.reading(form);
        let mut all = vec![("lab", self.name.to_owned())];
        let place = form.place();
        let inputs = self.own_inputs(&form.inputs);
        let own = [
            ("lanes", write_lanes(&place.lanes)),
            ("max-tokens", place.max_tokens),
            ("temperature", place.temperature),
            (
                "system",
                if form.is_chat {
                    form.system.clone()
                } else {
                    String::new()
                },
            ),
            ("prompt", form.prompt.clone()),
            ("set", form.set.to_string()),
            ("inputs", inputs),
        ];
        all.extend(
            form.to_shared_link()
                .into_iter()
                .chain(own)
                .chain(form.set_settings())
                .filter(|pair| !pair.1.is_empty()),
        );
        all.retain(|pair| {
            pair.0 != "model" || form.uses_its_model() || !self.wording().unread.contains(&"model")
        });
        all
    }

    fn check_lanes(&self, lanes: &[LaneForm]) -> Result<(), String> {
        let fewest = if let Material::Lanes { fewest, .. } = self.material {
            Some(fewest)
        } else {
            None
        };
        for (index, lane) in lanes.iter().enumerate() {
            let accepts = if index > 0 && fewest.is_some() {
                Strategy::is_plain
            } else {
                self.accepts
            };
            if lane.backend == REMOTE
                || !accepts(&Strategy::read(&lane.strategy)?.0)
                || Some(lanes.len()) < fewest
            {
                return Err(self.needed_lanes());
            }
        }
        match self.material {
            Material::Estimate(estimate) if lanes.len() < estimate.lanes => {
                Err("This lab compares a fast lane with a slow one. Add a lane below.".into())
            }
            _ => Ok(()),
        }
    }

    fn needed_lanes(&self) -> String {
        let Some((label, lanes)) = self.choices("").into_iter().next() else {
            return "This lab times plain lanes on this device, such as int8 f32. Correct the \
                    link."
                .to_owned();
        };
        let needed = if matches!(self.material, Material::Lanes { .. }) {
            "lanes"
        } else {
            "a lane"
        };
        format!("This lab needs {needed} such as {lanes}. Choose “{label}” above.")
    }

    /// What it works on, and a sentence on which columns of a set those came from.
    fn tasks(&self, form: &Form) -> Result<(Vec<Task>, Option<String>), String> {
        let prompts = match self.material {
            Material::TestSet => {
                let set = read_set(&form.set_name, &form.set, &form.naming)?;
                return Ok((set.tasks, set.columns.sentence()));
            }
            _ if form.uses_prompt => form.start().map(|_| std::slice::from_ref(&form.prompt))?,
            _ if form.is_chat => &PROMPTS.questions,
            _ => &PROMPTS.texts,
        };
        let task = |prompt: &String| Task {
            prompt: prompt.clone(),
            ..Task::default()
        };
        Ok((prompts.iter().map(task).collect(), None))
    }

    /// `form` is its `reading`.
    pub fn experiment(&self, form: &Form) -> Result<Experiment, String> {
        self.check_lanes(&form.lanes)?;
        for figure in self.material.figures() {
            figure.read(&form.inputs)?;
        }
        let (mut tasks, columns) = self.tasks(form)?;
        let all = tasks.len();
        tasks.retain(|task| task.is_graded() || !matches!(self.material, Material::TestSet));
        let graded = tasks.len();
        let mut are_copies = copies(&tasks).into_iter();
        tasks.retain(|_| are_copies.next() != Some(true));
        let setup = setup_of(form)?;
        setup.check(&tasks).map_err(|error| error.to_string())?;
        let first = tasks
            .iter()
            .find(|task| !task.messages.is_empty())
            .or(tasks.first())
            .ok_or(
                "This lab needs expected answers. Give the test set an “expected” column, or \
                 empty it for the built-in one.",
            )?;
        let start = form.start_from(setup.prompt(first))?;
        Ok(Experiment {
            panel: self.panel(),
            run: self.run,
            form: form.clone(),
            ungraded: all - graded,
            copies: graded - tasks.len(),
            setup,
            columns,
            tasks,
            start,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labs::all;

    fn entered(pairs: &[(&str, &str)]) -> (&'static Lab, Form) {
        let lab = all::named(pairs[0].1).unwrap();
        let mut form = Form::from_pairs(pairs);
        lab.take_one_lane(&mut form);
        form.suggest(lab.usual(&form, None));
        (lab, form)
    }

    #[test]
    fn a_widget_with_a_labs_attributes_reads_the_same_form() {
        let shared = [
            ("chat", "on"),
            ("system", "S"),
            ("prompt", "P"),
            ("set", "prompt,expected\na,b"),
            ("seed", "3"),
        ];
        for own in [
            [
                ("lab", "speculation"),
                ("lanes", "gpt2:int8@cpu;draft=int4"),
                ("max-tokens", "7"),
            ],
            [
                ("lab", "routing"),
                ("lanes", "int8;route=f32;threshold=0.3"),
                ("temperature", "1"),
            ],
            [
                ("lab", "distill"),
                ("inputs", "layers=2;steps=3"),
                ("backend", "gpu"),
            ],
            [
                ("lab", "worth-it"),
                ("inputs", "steps=1,000"),
                ("hub", "https://h"),
            ],
        ] {
            let (lab, typed) = entered(&[&own[..], &shared].concat());
            let attributes = lab.attributes(&typed);
            let embedded = entered(
                &attributes
                    .iter()
                    .map(|pair| (pair.0, &pair.1[..]))
                    .collect::<Vec<_>>(),
            )
            .1;
            assert_eq!(lab.reading(&embedded), lab.reading(&typed));
        }
    }

    #[test]
    fn a_lab_that_makes_a_model_learns_from_a_text_that_is_not_the_prompt() {
        let (lab, form) = entered(&[("lab", "distill"), ("prompt", "Pages of text")]);
        assert_eq!(
            lab.experiment(&lab.reading(&form))
                .unwrap()
                .own_text()
                .unwrap(),
            "Pages of text"
        );
        assert!(!form.has_own_prompt());
    }

    #[test]
    fn a_lab_grades_as_the_set_does_and_asks_no_row_twice() {
        let (lab, form) = entered(&[
            ("lab", "refine"),
            ("grade", "exact"),
            ("set", "prompt,expected\na,1\na,1\nb,"),
        ]);
        let Experiment {
            setup,
            tasks,
            copies,
            ungraded,
            ..
        } = lab.experiment(&lab.reading(&form)).unwrap();
        assert_eq!(
            (setup.grader, tasks.len(), copies, ungraded),
            (Grader::Exact, 1, 1, 1)
        );
    }

    #[test]
    fn what_a_lab_cannot_run_is_named() {
        for (lab, name, value, cause) in [
            (
                "speculation",
                "lanes",
                "f32;batch=2",
                "such as f32;draft=int8",
            ),
            ("batching", "lanes", "f32;batch=17", "from 1 to 16"),
            (
                "batching",
                "lanes",
                "remote@http://h",
                "such as f32;batch=16",
            ),
            ("best-of", "lanes", "int8;best-of=2", "judge=f32"),
            ("refine", "set", "a\nb", "needs expected answers"),
            ("routing", "max-tokens", "0", "not “0”"),
            ("memory-wall", "lanes", "f32;batch=2", "plain lanes"),
            ("worth-it", "lanes", "f32", "Add a lane"),
            ("experts", "lanes", "int8 f32", "lanes such as granite"),
            (
                "diffusion",
                "lanes",
                "int8;passes=2 f32",
                "lanes such as roberta-base",
            ),
            (
                "diffusion",
                "lanes",
                "int8;passes=2 f32 f32;batch=2",
                "lanes such as roberta-base",
            ),
            (
                "best-file",
                "inputs",
                "mb=big",
                "“Size, MB” must be a number",
            ),
            (
                "distill",
                "inputs",
                "layers=2.5",
                "“Layers” must be a whole number",
            ),
        ] {
            let (lab, form) = entered(&[("lab", lab), (name, value)]);
            let message = lab.experiment(&lab.reading(&form)).err().unwrap();
            assert!(message.contains(cause), "{message}");
        }
    }
}
