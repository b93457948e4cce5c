//! Finds which backend is faster for the `auto` lanes, by a short trial of the first of them on
//! both.

use std::rc::Rc;

use photofinish_protocol::BackendKind;
use photofinish_protocol::requests::{Pace, Threads};

use super::Lanes;
use crate::device::backend_trial::Paces;
use crate::{Instance, Interruption, Stage, Status};

impl Lanes<'_> {
    /// Returns whether the lanes, which are loaded on the GPU, must be seated again.
    pub(crate) async fn run_backend_trial(&self) -> Result<bool, Interruption> {
        let on_gpu = self
            .lanes()
            .filter(|&lane| self.backend(lane) == BackendKind::Gpu);
        let mut trials =
            on_gpu.filter_map(|lane| Some((lane, self.processors[lane].trial.as_ref()?)));
        let Some((lane, trial)) = trials.next() else {
            return Ok(false);
        };
        let _stopwatch = self.context.take_stopwatch().await?;
        // A lane that was loading at the same time may have held it since.
        if let Some(paces) = trial.recall() {
            return Ok(paces.winner() == BackendKind::Cpu);
        }
        self.context.tell(Status::Entered(Stage::Choosing));
        let gpu = self.ask_quietly(lane, Pace).await?;
        let cpu = match self.pace_on_cpu(lane).await {
            Err(Interruption::Stopped) => return Err(Interruption::Stopped),
            // The GPU has the model, so the CPU's trouble is none for the user.
            rate => rate.ok().flatten(),
        };
        trial.remember(Paces {
            precision: self.outline(lane).precision,
            gpu,
            cpu,
        });
        self.context.tell(Status::Entered(Stage::Loading));
        Ok(true)
    }

    /// Its instance stays in the pool, for the case that the CPU wins.
    async fn pace_on_cpu(&self, lane: usize) -> Result<Option<f64>, Interruption> {
        if !self.has_room_on_cpu(lane) {
            return Ok(None);
        }
        self.context.go_on()?;
        let instance = self
            .context
            .pool
            .instance(&self.lineup.lanes[lane], BackendKind::Cpu)?;
        let rate = self.load_and_pace(&instance).await;
        if matches!(rate, Err(Interruption::Failed(_))) {
            self.context
                .pool
                .remove(|other| Rc::ptr_eq(other, &instance));
        }
        rate
    }

    async fn load_and_pace(&self, instance: &Instance) -> Result<Option<f64>, Interruption> {
        if !instance.is_loaded() {
            instance.open(&drop).await?;
            instance.load(true, &drop).await?;
        }
        instance.ask(Threads(self.context.threads()), &drop).await?;
        instance
            .ask_unless(&self.context.is_stopped, Pace, &drop)
            .await
    }
}
