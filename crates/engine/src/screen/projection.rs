//! What screening asks of a backend's vocabulary projection. A logit is a row of it times a state,
//! plus a bias.

use std::pin::Pin;

use super::{Query, Sketch};
use crate::sampler::Sampler;
use crate::{Backend, Error, TokenId};

pub enum Projection<'a> {
    OnHost(&'a mut dyn HostProjection),
    OnDevice(&'a mut dyn DeviceProjection),
}

pub struct ProjectionRows {
    /// `[rows, width]`
    pub values: Vec<f32>,
    pub biases: Vec<f32>,
}

/// The engine's sampler asks it for the logits that it needs.
pub trait HostProjection {
    fn bytes(&self) -> u64;

    fn read_rows(&self, tokens: &[usize]) -> ProjectionRows;

    /// Those that the latest pass made its logits of.
    fn latest_states(&self) -> &[f32];

    /// Gives each token its estimate, plus its error times the query's margin, plus the least margin.
    fn ceilings(&mut self, sketch: &Sketch, query: &Query, logits: &mut [f32]);

    /// Replaces `logits` with those of these panels, with the bits that a whole pass gives them.
    fn project(&mut self, state: &[f32], panels: &[u32], logits: &mut Vec<f32>);
}

type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + 'a>>;

/// Its backend samples for itself, and uses the sketch for a sampler that `is_screened`.
pub trait DeviceProjection {
    fn bytes(&self) -> u64;

    /// Whether software stands in for the device, so that its times say nothing.
    fn is_emulated(&self) -> bool;

    fn read_rows<'a>(&'a mut self, tokens: &'a [usize]) -> Reply<'a, ProjectionRows>;

    fn set_sketch(&mut self, sketch: Option<&Sketch>);

    /// The pick after this state, and the logits that it was made of. Some can be estimates.
    fn pick<'a>(
        &'a mut self,
        state: &'a [f32],
        sampler: &'a Sampler,
    ) -> Reply<'a, (TokenId, Vec<f32>)>;
}

impl<'a> Projection<'a> {
    pub(crate) fn of(backend: &'a mut impl Backend) -> Result<Self, Error> {
        let unsupported = || Error::Unsupported("screening on this backend".into());
        backend.projection().ok_or_else(unsupported)
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::OnHost(projection) => projection.bytes(),
            Self::OnDevice(projection) => projection.bytes(),
        }
    }

    pub(super) async fn read_rows(&mut self, tokens: &[usize]) -> Result<ProjectionRows, Error> {
        match self {
            Self::OnHost(projection) => Ok(projection.read_rows(tokens)),
            Self::OnDevice(projection) => projection.read_rows(tokens).await,
        }
    }
}
