//! The labs: each asks one question about a way to go fast. Their code loads when one is first shown.
//!
//! `labs.json` has what a widget's poster also needs. In its lanes, `LARGER` and `SMALLER` stand for the model's siblings.

mod asking;
mod bars;
mod batching;
mod best_file;
mod best_of;
mod diffusion;
mod distill;
mod estimate;
mod experiment;
mod experts;
mod fields;
mod hardware;
mod making;
mod memory_wall;
mod page;
mod past_race;
mod refine;
mod routing;
mod shell;
mod speculation;
mod sweep;
mod timed_lanes;
mod trial;
mod worth_it;

use std::sync::LazyLock;

use leptos::prelude::*;
use photofinish_protocol::{Strategy, catalog};
use serde::Deserialize;
use wasm_split_helpers::wasm_split;

use crate::figures;
use crate::runner::{LaneSet, Work};
use crate::state::race::Panel;
use crate::state::settings;
use crate::views::console::Console;
use crate::views::later::Part;

#[wasm_split(labs, fallible)]
pub fn page() -> Part {
    Ok(|console| view! { <page::Page console /> }.into_any())
}

#[wasm_split(labs, fallible)]
pub fn embedded() -> Part {
    Ok(|console| view! { <shell::ChosenLab console /> }.into_any())
}

static LABS: [&Lab; 11] = [
    &speculation::LAB,
    &batching::LAB,
    &best_of::LAB,
    &refine::LAB,
    &routing::LAB,
    &experts::LAB,
    &diffusion::LAB,
    &memory_wall::LAB,
    &worth_it::LAB,
    &best_file::LAB,
    &distill::LAB,
];

/// What a lab works on.
#[derive(Clone, Copy)]
enum Material {
    /// Built-in ones or the visitor's own, with the usual length of an answer.
    Prompts(usize),
    TestSet,
    /// Such prompts, on lanes that name their own models. The first has the lab's strategy, and the others are plain.
    Lanes {
        tokens: usize,
        fewest: usize,
    },
    /// The speeds of plain lanes.
    Estimate(&'static estimate::Estimate),
    /// A model to make another of, by these figures.
    Model(&'static [making::Figure]),
}

struct Lab {
    name: &'static str,
    method: &'static str,
    material: Material,
    /// The controls of its first lane's strategy. The first is the setting that chooses the strategy.
    fields: &'static [fields::Field],
    accepts: fn(&Strategy) -> bool,
    run: for<'a> fn(&'a LaneSet<'a>, &'a experiment::Experiment) -> Work<'a>,
    /// Its verdict and its picture.
    draw: fn(Console, &'static Lab) -> AnyView,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
struct Wording {
    name: String,
    title: String,
    question: String,
    action: String,
    /// Labels and lanes. The first that suits the model is the usual one.
    choices: Vec<(String, String)>,
    /// The parameters that do nothing in it.
    unread: Vec<&'static str>,
}

impl Lab {
    fn named(name: &str) -> Result<&'static Self, String> {
        let unknown = || format!("There is no lab called “{name}”, only {}.", LABS.map(|lab| lab.name).join(", "));
        LABS.into_iter().find(|lab| lab.name == name).ok_or_else(unknown)
    }

    /// Its names in the `inputs` parameter, which all labs share.
    fn input_names(&self) -> Vec<&'static str> {
        match self.material {
            Material::Estimate(estimate) => estimate.inputs.iter().map(|input| input.name).collect(),
            Material::Model(figures) => figures.iter().map(|figure| figure.name).collect(),
            Material::Prompts(_) | Material::TestSet | Material::Lanes { .. } => Vec::new(),
        }
    }

    /// Only its own, and those that are filled in.
    fn own_inputs(&self, inputs: &str) -> String {
        let mut own = String::new();
        for name in self.input_names() {
            settings::set(
                &mut own,
                name,
                settings::get(inputs, name).as_deref().filter(|text| !text.trim().is_empty()),
            );
        }
        own
    }

    /// It passes over the other labs' names.
    fn unknown_input(&self, inputs: &str) -> Option<String> {
        let all: Vec<_> = LABS.iter().flat_map(|lab| lab.input_names()).collect();
        let name = settings::names(inputs).find(|name| !all.iter().any(|known| known.eq_ignore_ascii_case(name)))?;
        Some(format!("There is no input called {}, only {}.", figures::excerpt(name), self.input_names().join(", ")))
    }

    fn panel(&self) -> Panel {
        Panel::Lab(self.name)
    }

    fn wording(&self) -> &'static Wording {
        static ALL: LazyLock<Vec<Wording>> =
            LazyLock::new(|| serde_json::from_str(include_str!("labs.json")).expect("a test reads this file"));
        ALL.iter().find(|wording| wording.name == self.name).expect("a test finds each lab in labs.json")
    }

    fn choices(&self, model: &str) -> Vec<(String, String)> {
        let model = model.trim().to_ascii_lowercase();
        let larger = catalog().find(|entry| entry.id == model).and_then(|entry| entry.larger.as_ref());
        let smaller = catalog().find(|entry| entry.larger.as_ref() == Some(&model)).map(|entry| &entry.id);
        let filled = |text: &String| {
            let mut siblings = [("LARGER", larger), ("SMALLER", smaller)].into_iter();
            siblings
                .find(|sibling| text.contains(sibling.0))
                .map_or(Some(text.clone()), |(word, id)| Some(text.replace(word, id?)))
        };
        self.wording().choices.iter().filter_map(|(label, lanes)| filled(label).zip(filled(lanes))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::link::read_lab_lanes;

    #[test]
    fn each_lab_accepts_the_lanes_that_it_offers() {
        for lab in LABS {
            for (label, lanes) in ["distilgpt2", " GPT2", "a/b"].into_iter().flat_map(|model| lab.choices(model)) {
                let strategy = Strategy::read(&read_lab_lanes(&lanes).unwrap().0[0].strategy).unwrap().0;
                assert!((lab.accepts)(&strategy), "{label}");
            }
        }
        let usual = |model| routing::LAB.choices(model).remove(0).1;
        assert_eq!(["distilgpt2", "a/b"].map(usual), ["int8;route=gpt2:f32;per=token", "int4;route=f32;per=token"]);
        assert_eq!(speculation::LAB.choices("GPT2")[3].1, "f32;draft=distilgpt2:int8");
    }
}
