//! The next race that a result calls for.

use photofinish_client::device::backend_trial::BackendTrial;
use photofinish_protocol::{Precision, catalog};

use crate::figures;
use crate::form::Form;
use crate::form::lanes::LaneForm;
use crate::state::race::Race;
use crate::state::verdict::waits_on_dispatches;

#[derive(Clone, Debug, PartialEq)]
pub enum Offer {
    /// The model that the reference's quantized file was made from.
    Original(String),
    /// A catalog id.
    Larger(String),
    Remeasure(BackendTrial),
}

pub fn offers(race: &Race) -> Vec<Offer> {
    let original = || {
        Some(Offer::Original(
            race.quantized_reference()?.original()?.to_owned(),
        ))
    };
    let larger = || {
        waits_on_dispatches(race)?;
        // One that most devices can race.
        let largest = catalog()
            .filter(|entry| entry.parameters < 500_000_000)
            .max_by_key(|entry| entry.weights.bytes)?;
        // Its file has two bytes for a weight, and so half the size of its f32 lane.
        (race.lanes[race.lineup.reference].weight_bytes? < largest.weights.bytes)
            .then_some(Offer::Larger(largest.id.clone()))
    };
    let trial = race.lanes.iter().find_map(|lane| {
        lane.processor
            .as_ref()
            .filter(|one| one.note.is_some())?
            .trial
            .clone()
    });
    [original(), larger(), trial.map(Offer::Remeasure)]
        .into_iter()
        .flatten()
        .collect()
}

impl Offer {
    pub fn label(&self) -> String {
        let named =
            |id: &str| match catalog().find(|entry| entry.id == id || entry.repository == id) {
                Some(entry) => format!("{} ({})", entry.title, figures::bytes(entry.weights.bytes)),
                None => id.to_owned(),
            };
        match self {
            Self::Original(model) => format!("Race against the original, {}", named(model)),
            Self::Larger(model) => format!("Race {}", named(model)),
            Self::Remeasure(_) => "Measure both backends again".to_owned(),
        }
    }

    /// Readies the form for that race, from the lanes of the one that called for it.
    pub fn take(&self, form: &mut Form, raced: &Form) {
        form.take_lanes(raced);
        match self {
            Self::Original(model) => {
                let reference = &mut form.lanes[form.reference];
                *reference = LaneForm::new(
                    model,
                    Precision::F32,
                    if reference.destination().is_some() {
                        ""
                    } else {
                        &reference.backend
                    },
                );
            }
            Self::Larger(model) => {
                form.model.clone_from(model);
                for lane in form
                    .lanes
                    .iter_mut()
                    .filter(|lane| lane.destination().is_none())
                {
                    lane.model.clear();
                }
            }
            Self::Remeasure(trial) => trial.forget(),
        }
    }
}
