//! The numbers that a visitor can give a lab, in the `inputs` parameter.

use std::ops::RangeInclusive;

use leptos::prelude::AnyView;

use crate::figures;
use crate::form::{number, settings};
use crate::state::findings::timed::Timed;

/// A number that a lab makes a model by.
pub struct Figure {
    pub name: &'static str,
    pub label: &'static str,
    /// What an empty field stands for.
    pub usual: &'static str,
    pub range: RangeInclusive<f64>,
    pub is_whole: bool,
}

impl Figure {
    pub fn read(&self, inputs: &str) -> Result<Option<f64>, String> {
        let Some(text) = settings::get(inputs, self.name).filter(|text| !text.trim().is_empty())
        else {
            return Ok(None);
        };
        let value = if self.is_whole {
            number::whole::<u32>(&text).map(f64::from)
        } else {
            number::any(&text)
        };
        let label = self.label;
        let kind = if self.is_whole {
            "a whole number"
        } else {
            "a number"
        };
        let least = self.range.start();
        let most = self.range.end();
        let mistake = || {
            format!(
                "“{label}” must be {kind} from {least} to {most}, not {}.",
                figures::excerpt(&text)
            )
        };
        value
            .filter(|value| self.range.contains(value))
            .map(Some)
            .ok_or_else(mistake)
    }
}

/// A number that an estimate starts from.
pub struct Input {
    /// What the `inputs` parameter calls it.
    pub name: &'static str,
    pub label: &'static str,
    pub range: RangeInclusive<f64>,
    /// Its value until the visitor gives one, and where that comes from. It can follow their other
    /// `inputs`.
    pub usual: fn(&Timed, &str) -> (f64, String),
}

pub struct Estimate {
    /// The fewest that it can start from.
    pub lanes: usize,
    pub inputs: &'static [Input],
    /// Labels, each with values for the first inputs.
    pub examples: &'static [(&'static str, [f64; 2])],
    pub verdict: fn(&Basis) -> Result<String, String>,
    pub picture: fn(&Basis) -> AnyView,
}

/// All that an estimate is made from.
#[derive(Clone, PartialEq)]
pub struct Basis {
    pub timed: Timed,
    /// In the order of the inputs, each with whether it is the visitor's own.
    pub values: Vec<(f64, bool)>,
}

pub fn assumed(value: f64) -> (f64, String) {
    (value, "Assumed".into())
}

impl Input {
    /// To four digits, as it is shown.
    pub fn usual_value(&self, timed: &Timed, inputs: &str) -> f64 {
        format!("{:.3e}", (self.usual)(timed, inputs).0)
            .parse::<f64>()
            .unwrap_or_default()
            .clamp(*self.range.start(), *self.range.end())
    }

    /// The visitor's own value, if any.
    pub fn own(&self, inputs: &str) -> Option<Result<f64, String>> {
        let text = settings::get(inputs, self.name).filter(|text| !text.trim().is_empty())?;
        let label = self.label;
        let least = self.range.start();
        let most = self.range.end();
        let mistake = || {
            format!(
                "“{label}” must be a number from {least} to {most}, not {}.",
                figures::excerpt(&text)
            )
        };
        Some(
            number::any(&text)
                .filter(|value| self.range.contains(value))
                .ok_or_else(mistake),
        )
    }
}

impl Estimate {
    pub fn basis(&self, timed: Timed, inputs: &str) -> Result<Basis, String> {
        let value = |input: &Input| {
            input
                .own(inputs)
                .map_or(Ok((input.usual_value(&timed, inputs), false)), |own| {
                    Ok((own?, true))
                })
        };
        Ok(Basis {
            values: self
                .inputs
                .iter()
                .map(value)
                .collect::<Result<_, String>>()?,
            timed,
        })
    }
}

impl Basis {
    pub fn numbers<const N: usize>(&self) -> [f64; N] {
        std::array::from_fn(|index| self.values[index].0)
    }
}
