//! Finds where a lane's error comes from: an f32 lane measures each part of its model in that
//! lane's precision.

use photofinish_protocol::News;
use photofinish_protocol::requests::Dissect;

use super::{Job, LaneSet, Work};
use crate::form::panel::Panel;
use crate::state::findings::blames::{Blames, Dissection};
use crate::state::lens::clipped;
use crate::state::race::{Event, Phase, Race};

/// Every part reads these again.
pub const TOKENS: usize = 64;

impl Dissection {
    /// Or why there can be none.
    pub fn of(race: &Race, lane: usize) -> Result<Self, &'static str> {
        if race.lineup.has_remote_lane() {
            return Err("A remote lane only races. To measure this, race without it.");
        }
        let dissector = race.dissector(lane).ok_or(
            "This needs a quantized lane beside an f32 lane of the same model. Race “The ladder”, \
             or compose them.",
        )?;
        let [fast, whole] = [lane, dissector].map(|lane| race.lanes[lane].outline.as_ref());
        // A hosted model has a file for each precision, and its f32 one is not rounded.
        if fast.is_some_and(|fast| fast.keeps_weights)
            && whole.is_some_and(|whole| whole.quantized.is_some())
        {
            return Err(
                "This file is already quantized, so there is no error left to find. Load the \
                 model that it was made from.",
            );
        }
        let lens = race
            .lens
            .clone()
            .filter(|lens| lens.tokens().next().is_some());
        Ok(Self {
            lane,
            precision: race.precision(lane),
            lens: lens.ok_or("There is no text to measure on yet.")?,
            dissector,
        })
    }
}

impl Job for Dissection {
    fn panel(&self) -> Panel {
        Panel::Blame
    }

    fn perform<'a>(&'a self, lanes: &'a LaneSet<'a>) -> Work<'a> {
        Box::pin(async {
            lanes.emit(Event::Entered(Phase::Dissecting));
            let window = &self.lens.windows[0];
            let done = std::cell::Cell::new(0);
            let window = clipped(window, window.first_scored() + TOKENS);
            let hear = |news| {
                let News::Blamed(blame) = news else { return };
                let of = self.clone();
                done.update(|done| done + 1);
                lanes.emit(Event::Advanced(done.get(), blame.parts));
                lanes.find(move |blames: &mut Blames| {
                    blames.of = Some(of);
                    blames.found.push(blame);
                });
            };
            lanes
                .ask_hearing(
                    self.dissector,
                    Dissect {
                        precision: self.precision,
                        window,
                    },
                    &hear,
                )
                .await
        })
    }
}
