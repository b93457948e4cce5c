//! A finished race as it is saved. `www/embed/saved-race.js` adds the version and the device, and
//! reads it back.

use photofinish_protocol::{RaceReport, StreamedToken};
use serde::Serialize;

use crate::form::link::Parameters;
use crate::state::headline::on_the_clocks;
use crate::state::race::Race;
use crate::state::verdict::{Paragraph, verdict};

#[derive(Serialize)]
pub struct Record {
    parameters: Parameters,
    given: String,
    /// One for each paragraph of the verdict.
    headlines: Vec<Option<String>>,
    verdict: Vec<String>,
    clocks: Option<String>,
    /// Such as that a speed is an estimate. Earlier releases saved none.
    notes: String,
    distance: usize,
    lanes: Vec<RecordedLane>,
    report: RaceReport,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RecordedLane {
    name: String,
    runs_on: String,
    parting: Option<usize>,
    tokens: Vec<StreamedToken>,
}

impl Record {
    /// The file will be opened elsewhere, so `absolute` makes a URL of each relative address.
    pub fn of(race: &Race, absolute: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let form = race.form.as_ref()?;
        let mut parameters = form.portable(absolute).to_link();
        parameters.extend(
            race.lineup
                .has_own_files()
                .then(|| ("openings", form.marks_of(&race.lineup))),
        );
        let lane = |(index, name): (usize, String)| RecordedLane {
            name,
            runs_on: race.lanes[index].runs_on().unwrap_or_default(),
            parting: race.parting(index),
            tokens: race.lanes[index].tokens.clone(),
        };
        let verdict = verdict(race);
        let text_of = |one: &Paragraph| one.figures.iter().map(|run| &run.0[..]).collect();
        Some(Self {
            report: race.report()?,
            parameters,
            given: race.start.given(),
            headlines: verdict.iter().map(|one| one.headline.clone()).collect(),
            verdict: verdict.iter().map(text_of).collect(),
            clocks: on_the_clocks(race),
            notes: race.notes(),
            distance: race.distance(),
            lanes: race.names().into_iter().enumerate().map(lane).collect(),
        })
    }
}
