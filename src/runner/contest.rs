//! Finds which backend is faster for the `auto` lanes, by a short trial of the first of them on both.

use std::rc::Rc;

use photofinish_protocol::{BackendKind, Reply, Request};

use super::Field;
use crate::contest::Paces;
use crate::lane_worker::Halt;
use crate::processor;
use crate::race::{Event, Phase};

fn pace(reply: Reply) -> Result<Option<f64>, Halt> {
    if let Reply::Paced(rate) = reply { Ok(rate) } else { Err(Halt::out_of_turn()) }
}

impl Field<'_> {
    /// Returns whether there was one to hold. The lanes, which are loaded on the GPU, must then be seated again.
    pub async fn hold_contest(&self) -> Result<bool, Halt> {
        let open =
            |lane: usize| Some((lane, self.processors[lane].contest.as_ref().filter(|one| one.recall().is_none())?));
        let Some((lane, contest)) = self.lanes().find_map(open) else { return Ok(false) };
        self.emit(Event::Entered(Phase::Choosing));
        let gpu = pace(self.ask_quietly(lane, &Request::Pace).await?)?;
        let cpu = match self.pace_on_cpu(lane).await {
            Err(Halt::Stopped) => return Err(Halt::Stopped),
            // The GPU has the model, so the CPU's trouble is none for the visitor.
            rate => rate.ok().flatten(),
        };
        contest.remember(Paces { precision: self.outline(lane)?.precision, gpu, cpu });
        self.emit(Event::Entered(Phase::Loading));
        Ok(true)
    }

    /// Its seat stays in the pool, for the case that the CPU wins.
    async fn pace_on_cpu(&self, lane: usize) -> Result<Option<f64>, Halt> {
        self.check_memory(Some(lane))?;
        let seat = self.runner.seat(&self.lineup.lanes[lane], BackendKind::Cpu)?;
        let ask = async |request: &Request| seat.ask(request, || self.runner.go_on(), |_| ()).await;
        let trial = async {
            if !seat.is_loaded() {
                seat.open(&ask).await?;
                seat.load(&ask).await?;
            }
            ask(&Request::Threads(processor::threads().unwrap_or(1))).await?;
            pace(ask(&Request::Pace).await?)
        };
        let rate = trial.await;
        if matches!(rate, Err(Halt::Failed(_))) {
            self.runner.pool.seats.borrow_mut().retain(|other| !Rc::ptr_eq(other, &seat));
        }
        rate
    }
}
