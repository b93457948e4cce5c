//! Finds which backend is faster for the `auto` lanes, by a short trial of the first of them on both.

use std::rc::Rc;

use photofinish_protocol::{BackendKind, Reply, Request};

use super::LaneSet;
use crate::browser::backend_trial::Paces;
use crate::browser::processor;
use crate::runner::lane_worker::Interruption;
use crate::state::race::{Event, Phase};

fn pace(reply: Reply) -> Result<Option<f64>, Interruption> {
    if let Reply::Paced(rate) = reply { Ok(rate) } else { Err(Interruption::out_of_turn()) }
}

impl LaneSet<'_> {
    /// Returns whether there was one to hold. The lanes, which are loaded on the GPU, must then be seated again.
    pub async fn run_backend_trial(&self) -> Result<bool, Interruption> {
        let open =
            |lane: usize| Some((lane, self.processors[lane].trial.as_ref().filter(|one| one.recall().is_none())?));
        let Some((lane, trial)) = self.lanes().find_map(open) else { return Ok(false) };
        self.emit(Event::Entered(Phase::Choosing));
        let gpu = pace(self.ask_quietly(lane, &Request::Pace).await?)?;
        let cpu = match self.pace_on_cpu(lane).await {
            Err(Interruption::Stopped) => return Err(Interruption::Stopped),
            // The GPU has the model, so the CPU's trouble is none for the visitor.
            rate => rate.ok().flatten(),
        };
        trial.remember(Paces { precision: self.outline(lane)?.precision, gpu, cpu });
        self.emit(Event::Entered(Phase::Loading));
        Ok(true)
    }

    /// Its instance stays in the pool, for the case that the CPU wins.
    async fn pace_on_cpu(&self, lane: usize) -> Result<Option<f64>, Interruption> {
        self.check_memory(Some(lane))?;
        let instance = self.runner.instance(&self.lineup.lanes[lane], BackendKind::Cpu)?;
        let ask = async |request: &Request| instance.ask(request, &|| self.runner.go_on(), &|_| ()).await;
        let trial = async {
            if !instance.is_loaded() {
                instance.open(&ask).await?;
                instance.load(&ask).await?;
            }
            ask(&Request::Threads(processor::threads().unwrap_or(1))).await?;
            pace(ask(&Request::Pace).await?)
        };
        let rate = trial.await;
        if matches!(rate, Err(Interruption::Failed(_))) {
            self.runner.pool.instances.borrow_mut().retain(|other| !Rc::ptr_eq(other, &instance));
        }
        rate
    }
}
