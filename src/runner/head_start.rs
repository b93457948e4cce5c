//! On a site that serves a file for each precision, the lane with the smallest writes while the others download.

use photofinish_protocol::Request;

use super::{Job, LaneSet};
use crate::browser::inventory;
use crate::runner::lane_worker::Interruption;
use crate::state::race::{Event, Panel};
use crate::state::start::Start;

impl LaneSet<'_> {
    /// The lanes that join a race later.
    pub async fn latecomers(&self, job: &dyn Job) -> Vec<usize> {
        let size = |lane: usize| Some(self.instances[lane].spec.source.gguf()?.pin.as_ref()?.bytes);
        let least = self.lanes().filter_map(size).min();
        let mut late = Vec::new();
        for lane in self.lanes().filter(|&lane| job.panel() == Panel::Race && size(lane) > least) {
            if !self.instances[lane].is_loaded() && inventory::needs_hub(&self.instances[lane].spec.source, false).await
            {
                late.push(lane);
            }
        }
        late
    }

    /// The others write while `arrival` loads the late lanes. That is not timed: the race then starts over for all.
    pub async fn head_start(
        &self,
        start: &Start,
        late: &[usize],
        arrival: impl Future<Output = Result<(), Interruption>>,
    ) -> Result<(), Interruption> {
        let write = async |lane| {
            if late.contains(&lane) || self.lineup.lanes[lane].destination().is_some() {
                return Ok(());
            }
            self.ask(lane, &Request::Generate(self.request(lane, start))).await.map(drop)
        };
        let (arrived, written) = futures::future::join(arrival, self.together(write)).await;
        arrived.and(written)?;
        self.emit(Event::Began(start.clone()));
        Ok(())
    }
}
