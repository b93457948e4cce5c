//! What a lab is: its wording, what it works on, and the functions that run and draw it.

use std::sync::LazyLock;

use leptos::prelude::*;
use photofinish_protocol::{Strategy, catalog};
use serde::Deserialize;

use super::experiment::Run;
use super::fields::Field;
use super::inputs::{Estimate, Figure};
use crate::form::panel::Panel;
use crate::form::settings;
use crate::views::console::Console;

/// What a lab works on.
#[derive(Clone, Copy)]
pub enum Material {
    /// Built-in ones or the visitor's own, with the usual length of an answer.
    Prompts(usize),
    TestSet,
    /// Such prompts, on lanes that name their own models. The first has the lab's strategy, and the
    /// others are plain.
    Lanes {
        tokens: usize,
        fewest: usize,
    },
    /// The speeds of plain lanes.
    Estimate(&'static Estimate),
    /// A model to make another of, by these figures.
    Model(&'static [Figure]),
    /// Examples to make a model from, by these figures. Its one lane names the model to start from.
    Examples(&'static [Figure]),
}

impl Material {
    pub fn figures(self) -> &'static [Figure] {
        match self {
            Self::Model(figures) | Self::Examples(figures) => figures,
            _ => &[],
        }
    }
}

pub struct Lab {
    pub name: &'static str,
    pub method: &'static str,
    pub material: Material,
    /// The controls of its first lane's strategy. The first is the setting that chooses the
    /// strategy.
    pub fields: &'static [Field],
    pub accepts: fn(&Strategy) -> bool,
    pub run: Run,
    /// Its verdict and its picture.
    pub draw: fn(Console, &'static Lab) -> AnyView,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Wording {
    pub name: String,
    pub title: String,
    pub question: String,
    /// How its way to go fast works. An estimate has none.
    pub idea: Option<String>,
    pub action: String,
    /// Labels and lanes. The first that suits the model is the usual one.
    pub choices: Vec<(String, String)>,
    /// The parameters that do nothing in it.
    pub unread: Vec<&'static str>,
}

impl Lab {
    /// Its names in the `inputs` parameter, which all labs share.
    pub fn input_names(&self) -> Vec<&'static str> {
        match self.material {
            Material::Estimate(estimate) => {
                estimate.inputs.iter().map(|input| input.name).collect()
            }
            other => other.figures().iter().map(|figure| figure.name).collect(),
        }
    }

    /// Only its own, and those that are filled in.
    pub fn own_inputs(&self, inputs: &str) -> String {
        let mut own = String::new();
        for name in self.input_names() {
            settings::set(
                &mut own,
                name,
                settings::get(inputs, name)
                    .as_deref()
                    .filter(|text| !text.trim().is_empty()),
            );
        }
        own
    }

    pub fn panel(&self) -> Panel {
        Panel::Lab(self.name)
    }

    pub fn wording(&self) -> &'static Wording {
        static ALL: LazyLock<Vec<Wording>> = LazyLock::new(|| {
            serde_json::from_str(include_str!("labs.json")).expect("a test reads this file")
        });
        ALL.iter()
            .find(|wording| wording.name == self.name)
            .expect("a test finds each lab in labs.json")
    }

    pub fn choices(&self, model: &str) -> Vec<(String, String)> {
        let model = model.trim().to_ascii_lowercase();
        let larger = catalog()
            .find(|entry| entry.id == model)
            .and_then(|entry| entry.larger.as_ref());
        let smaller = catalog()
            .find(|entry| entry.larger.as_ref() == Some(&model))
            .map(|entry| &entry.id);
        let filled = |text: &String| {
            let mut siblings = [("LARGER", larger), ("SMALLER", smaller)].into_iter();
            siblings
                .find(|sibling| text.contains(sibling.0))
                .map_or(Some(text.clone()), |(word, id)| {
                    Some(text.replace(word, id?))
                })
        };
        self.wording()
            .choices
            .iter()
            .filter_map(|(label, lanes)| filled(label).zip(filled(lanes)))
            .collect()
    }
}
