//! Whether a reference can show what a fast lane costs.

use photofinish_engine::{Error, Precision};
use photofinish_protocol::{BackendKind, Quantized, Sameness, Side};

use crate::{Model, Source};

/// A fast lane beside its reference, on one backend.
pub struct Pairing {
    /// Of the reference.
    pub quantized: Option<Quantized>,
    pub sameness: Sameness,
}

impl Pairing {
    /// `experts` are those of each of the fast lane's tokens, if it is given a count.
    pub async fn of<S: Source>(
        model: &mut Model<S>,
        precision: Precision,
        experts: Option<usize>,
        (reference, reference_precision): (&mut Model<S>, Precision),
    ) -> Result<Self, Error> {
        let drops_experts = model.description.spec.drops_experts(experts)?;
        let fast = model.description.outline(precision)?;
        let full = reference.description.outline(reference_precision)?;
        let side = |outline, experts| Side {
            outline,
            backend: BackendKind::Cpu,
            experts,
        };
        let mut sameness = Sameness::within_one_model(
            side(&fast, experts.filter(|_| drops_experts)),
            side(&full, None),
        );
        // This can read all the weights, so it comes last.
        if sameness != Sameness::Different && !model.is_same(reference).await? {
            sameness = Sameness::Different;
        }
        Ok(Self {
            quantized: full.quantized,
            sameness,
        })
    }

    /// Whether its figures would pass for the cost of quantizing, though they only hold a quantized
    /// file against itself.
    pub fn has_same_weights(&self) -> bool {
        self.sameness == Sameness::SameQuantized
    }
}
