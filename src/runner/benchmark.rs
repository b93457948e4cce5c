//! Times each lane alone, on one thread and on all, beside the limit that memory sets. Its findings
//! are a `Vec<Case>`.

use photofinish_client::Interruption;
use photofinish_protocol::bench::{Case, ROUNDS};
use photofinish_protocol::requests::{Probe, Threads, Time};

use super::{Job, LaneSet, Work};
use crate::form::panel::Panel;
use crate::state::race::{Event, Phase};

pub struct Benchmark;

impl Job for Benchmark {
    fn panel(&self) -> Panel {
        Panel::Benchmark
    }

    fn perform<'a>(&'a self, lanes: &'a LaneSet<'a>) -> Work<'a> {
        Box::pin(lanes.benchmark())
    }
}

impl LaneSet<'_> {
    /// The cases take turns, so that a device that heats up slows them all alike.
    async fn benchmark(&self) -> Result<(), Interruption> {
        self.emit(Event::Entered(Phase::Benchmarking));
        let mut cases = Vec::new();
        for lane in self.owners() {
            cases.extend(Case::all(
                lane,
                self.instances[lane].threads.get(),
                self.outline(lane).context,
            ));
        }
        let runs = ROUNDS * cases.len();
        for run in 0..runs {
            self.emit(Event::Advanced(run, runs));
            let case = &mut cases[run % (runs / ROUNDS)];
            self.ask_quietly(case.lane, Threads(case.threads.unwrap_or(1)))
                .await?;
            let limit = self.ask_quietly(case.lane, Probe).await?;
            let answer = self.ask_quietly(case.lane, Time(case.request())).await?;
            case.runs.push((answer.timing, limit));
            let cases = cases.clone();
            self.find(|found| *found = cases);
        }
        Ok(())
    }
}
