//! Whether a reference can show what a fast lane costs.

use photofinish_engine::{Error, KvPrecision, Precision};
use photofinish_protocol::{BackendKind, Quantized, Sameness, Side};

use crate::{Model, Source};

/// A fast lane beside its reference, on one backend.
pub struct Pairing {
    /// Of the reference.
    pub quantized: Option<Quantized>,
    pub sameness: Sameness,
}

impl Pairing {
    /// `experts` are those of each of the fast lane's tokens, and `kv` is the precision of its keys
    /// and values, if it is given those.
    pub async fn of<S: Source>(
        (model, precision): (&mut Model<S>, Precision),
        experts: Option<usize>,
        kv: Option<KvPrecision>,
        (reference, reference_precision): (&mut Model<S>, Precision),
    ) -> Result<Self, Error> {
        let drops_experts = model.description.spec.drops_experts(experts)?;
        let fast = Side {
            outline: &model.description.outline(precision)?,
            backend: BackendKind::Cpu,
            experts: experts.filter(|_| drops_experts),
            kv: kv.filter(|&kv| kv != KvPrecision::F32),
        };
        let full = reference.description.outline(reference_precision)?;
        let plain = Side {
            outline: &full,
            backend: BackendKind::Cpu,
            experts: None,
            kv: None,
        };
        let mut sameness = Sameness::within_one_model(fast, plain);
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
