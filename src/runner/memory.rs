//! Holds the lanes' outlines against the device's memory, before any weights download.

use photofinish_protocol::{BackendKind, Failure, Outline, Precision, Reply, Request};

use super::{Interruption, LaneSet};
use crate::browser::processor;
use crate::figures;
use crate::state::memory::{Memory, WORKER_BYTES};
use crate::state::race::Question;

/// Whether all the weights are in the worker's own memory, at least while they load.
fn holds_weights(backend: BackendKind) -> bool {
    matches!(backend, BackendKind::Cpu | BackendKind::Burn)
}

impl LaneSet<'_> {
    /// The device's memory, if this is more than it has and than the visitor has agreed to try.
    fn lacking(&self, needed: u64) -> Option<Memory> {
        processor::memory().filter(|memory| needed > memory.budget().max(self.runner.allowed_bytes.get()))
    }

    /// Gives an f32 lane 16 bits where no worker could hold it. Where only the device is short, it does so if that is exact.
    pub(super) async fn halve_what_is_too_large(&self, fresh: &[usize]) -> Result<(), Interruption> {
        let needed = self.owners().map(|lane| Ok(self.outline(lane)?.peak_bytes)).sum::<Result<u64, Interruption>>()?;
        // What the visitor agreed to try was the halved lanes.
        let is_short = processor::memory().is_some_and(|memory| needed > memory.budget());
        for &lane in fresh {
            let (outline, source) = (self.outline(lane)?, &self.lineup.lanes[lane].source);
            let is_too_large = (outline.peak_bytes > WORKER_BYTES && holds_weights(self.backend(lane)))
                || (is_short && outline.published_half.is_some());
            // Beside a lane of 16 bits, f32 is the point of the race.
            let has_half =
                self.lineup.lanes.iter().any(|other| other.source == *source && other.precision.bits() == 16);
            if is_too_large && outline.precision == Precision::F32 && outline.quantized.is_none() && !has_half {
                let Reply::Opened(halved) = self.ask_quietly(lane, &Request::Halve).await? else {
                    return Err(Interruption::out_of_turn());
                };
                self.instances[lane].halved.set(halved).map_err(|_| Interruption::out_of_turn())?;
            }
        }
        Ok(())
    }

    /// `again` is a lane that is to be loaded a second time, on the CPU.
    pub fn check_memory(&self, again: Option<usize>) -> Result<(), Interruption> {
        let mut needed = 0;
        let instances = self.owners().map(|lane| (lane, self.backend(lane)));
        for (lane, backend) in instances.chain(again.map(|lane| (lane, BackendKind::Cpu))) {
            let Outline { peak_bytes, precision, .. } = *self.outline(lane)?;
            if peak_bytes > WORKER_BYTES && holds_weights(backend) {
                let (title, size, most) =
                    (&self.instances[lane].spec.source.title, figures::bytes(peak_bytes), figures::bytes(WORKER_BYTES));
                return Err(Interruption::Failed(Failure::Input(format!(
                    "{title} in {precision} would need about {size} of memory, estimated from its sizes, and a browser gives a lane \
                     at most {most}. Choose a lower precision or a smaller model."
                ))));
            }
            needed += peak_bytes;
        }
        self.check_needed(needed)
    }

    pub(super) fn check_needed(&self, needed: u64) -> Result<(), Interruption> {
        self.lacking(needed).map_or(Ok(()), |device| Err(Interruption::Asking(Question::Memory { needed, device })))
    }
}
