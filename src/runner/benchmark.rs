//! Times each lane alone, on one thread and on all, beside the limit that memory sets. Its findings are a `Vec<Case>`.

use photofinish_protocol::bench::{Case, ROUNDS};
use photofinish_protocol::{Reply, Request};

use super::{Job, LaneSet, Work};
use crate::runner::lane_worker::Interruption;
use crate::state::race::{Event, Panel, Phase};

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
            cases.extend(Case::all(lane, self.instances[lane].threads.get(), self.outline(lane)?.context));
        }
        let runs = ROUNDS * cases.len();
        for run in 0..runs {
            self.emit(Event::Advanced(run, runs));
            let case = &mut cases[run % (runs / ROUNDS)];
            self.ask_quietly(case.lane, &Request::Threads(case.threads.unwrap_or(1))).await?;
            let time = Request::Time(case.request());
            match (self.ask_quietly(case.lane, &Request::Probe).await?, self.ask_quietly(case.lane, &time).await?) {
                (Reply::Probed(limit), Reply::Timed(answer)) => case.runs.push((answer.timing, limit)),
                _ => return Err(Interruption::out_of_turn()),
            }
            let cases = cases.clone();
            self.find(|found| *found = cases);
        }
        Ok(())
    }
}
