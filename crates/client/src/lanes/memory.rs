//! Holds the lanes' outlines against the device's memory, before any weights download.

use photofinish_protocol::{BackendKind, FailureCode, Outline, Precision, figures};

use super::Lanes;
use crate::device::memory::{Shortage, WORKER_BYTES};
use crate::device::processor;
use crate::{Interruption, Status};

/// On these backends, all the weights are in the worker's own memory, at least while they load.
fn outgrows_a_worker(outline: &Outline, backend: BackendKind) -> bool {
    outline.peak_bytes > WORKER_BYTES && matches!(backend, BackendKind::Cpu | BackendKind::Burn)
}

impl Lanes<'_> {
    fn needed_bytes(&self) -> u64 {
        self.owners()
            .map(|lane| self.outline(lane).peak_bytes)
            .sum()
    }

    /// If this is more than the device has, and than the user has agreed to try.
    fn shortage(&self, needed: u64) -> Option<Shortage> {
        let device = processor::memory()?;
        (needed > device.budget().max(self.context.allowed_bytes.get()))
            .then_some(Shortage { needed, device })
    }

    /// Gives an f32 lane 16 bits where no worker could hold it. Where only the device is short, it
    /// does so if that is exact.
    pub(super) async fn halve_what_is_too_large(
        &self,
        fresh: &[usize],
    ) -> Result<(), Interruption> {
        // What the user agreed to try was the halved lanes.
        let is_short =
            processor::memory().is_some_and(|memory| self.needed_bytes() > memory.budget());
        for &lane in fresh {
            let outline = self.outline(lane);
            let is_too_large = outgrows_a_worker(&outline, self.backend(lane))
                || (is_short && outline.published_half.is_some());
            if is_too_large && self.can_halve(lane, &outline) {
                self.instances[lane].halve().await?;
            }
        }
        Ok(())
    }

    fn can_halve(&self, lane: usize, outline: &Outline) -> bool {
        let spec = &self.lineup.lanes[lane];
        // Beside a lane of 16 bits, f32 is the point of the race.
        let has_half = self
            .lineup
            .lanes
            .iter()
            .any(|other| other.source == spec.source && other.precision.bits() == 16);
        outline.precision == Precision::F32
            && outline.quantized.is_none()
            && !has_half
            && !spec.is_comparison
    }

    pub(super) fn check_memory(&self) -> Result<(), Interruption> {
        for lane in self.owners() {
            let outline = self.outline(lane);
            if outgrows_a_worker(&outline, self.backend(lane)) {
                let message = format!(
                    "{} in {} would need about {} of memory, estimated from its sizes, and a \
                     browser gives a lane at most {}. Choose a lower precision or a smaller model.",
                    self.lineup.lanes[lane].source.title,
                    outline.precision,
                    figures::bytes(outline.peak_bytes),
                    figures::bytes(WORKER_BYTES),
                );
                return Err(Interruption::failure(FailureCode::Input, message));
            }
        }
        self.check_shortage(self.needed_bytes())
    }

    /// Whether this lane can be loaded a second time, on the CPU.
    pub(super) fn has_room_on_cpu(&self, lane: usize) -> bool {
        let outline = self.outline(lane);
        !outgrows_a_worker(&outline, BackendKind::Cpu)
            && self
                .shortage(self.needed_bytes() + outline.peak_bytes)
                .is_none()
    }

    pub(crate) fn check_shortage(&self, needed: u64) -> Result<(), Interruption> {
        let Some(shortage) = self.shortage(needed) else {
            return Ok(());
        };
        if !self.context.options.ignores_shortage {
            return Err(Interruption::Short(shortage));
        }
        self.context.tell(Status::Short(shortage));
        Ok(())
    }
}
