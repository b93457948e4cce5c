//! Screening: a token is picked without reading most of the vocabulary projection.
//!
//! A sketch of that matrix estimates every logit, with an error whose spread is known. So each
//! logit has a ceiling, and the sampler asks for the exact ones only where a ceiling could change
//! its pick.

mod basis;
mod check;
mod projection;
mod sketch;

pub use basis::DIRECTIONS;
pub use check::{Outcome, is_worth_trying};
pub use projection::{DeviceProjection, HostProjection, Projection, ProjectionRows};
pub use sketch::{Codes, MIDDLE_CODE, PanelHead, Query, Sketch, TILE_PANELS, TILE_ROWS, VERSION};

use crate::backend::decode_by;
use crate::sampler::{Sampler, ScreenedRow};
use crate::{Backend, Error, Lane, Output, Sampling, Silent, TokenId, TokenSink};

/// The rows that are estimated, and made exact, together.
pub const PANEL_ROWS: usize = 8;
/// The columns that are rotated together.
pub const RUN: usize = 64;
/// How far a ceiling is above its estimate, in standard deviations of the error.
pub const MARGIN: f32 = 3.5;

pub struct Screen {
    sketch: Sketch,
    /// One for each token of the vocabulary.
    logits: Vec<f32>,
}

impl Screen {
    pub fn new(sketch: Sketch, vocabulary: usize) -> Self {
        Self {
            sketch,
            logits: vec![0.0; vocabulary],
        }
    }

    /// On a backend whose projection `is_on_host`.
    pub(crate) fn pick_on(
        &mut self,
        backend: &mut impl Backend,
        state: &[f32],
        sampler: &mut Sampler,
    ) -> Result<TokenId, Error> {
        let Projection::OnHost(projection) = Projection::of(backend)? else {
            return Err(Error::OutOfOrder);
        };
        Ok(self.pick(projection, state, sampler)?.0)
    }

    /// It also returns the share of the projection that it read.
    fn pick(
        &mut self,
        projection: &mut dyn HostProjection,
        state: &[f32],
        sampler: &mut Sampler,
    ) -> Result<(TokenId, f64), Error> {
        let query = self.sketch.query(state);
        projection.ceilings(&self.sketch, &query, &mut self.logits);
        let mut panels_read = 0;
        let row = ScreenedRow {
            logits: &mut self.logits,
            heads: &self.sketch.heads,
            query_length: query.length,
            project: &mut |panels, logits| {
                panels_read += panels.len();
                projection.project(state, panels, logits);
            },
        };
        let id = sampler.pick_screened(row)?;
        Ok((
            id,
            (panels_read * PANEL_ROWS) as f64 / self.logits.len() as f64,
        ))
    }
}

/// `Backend::decode`, through the screen if there is one.
pub(crate) async fn decode<B: Backend>(
    (backend, screen): (&mut B, Option<&mut Screen>),
    cache: &mut B::Cache,
    tokens: &[TokenId],
    mut sampler: Sampler,
    limit: usize,
    sink: &mut impl TokenSink,
) -> Result<(), Error> {
    let Some(screen) = screen else {
        return backend.decode(cache, tokens, sampler, limit, sink).await;
    };
    if !is_on_host(backend) {
        let sampler = sampler.screened();
        return backend.decode(cache, tokens, sampler, limit, sink).await;
    }
    let pick = |backend: &mut B, state: &mut [f32]| screen.pick_on(backend, state, &mut sampler);
    decode_by(backend, cache, tokens, (Output::Hidden, pick), limit, sink).await
}

pub(crate) fn is_on_host(backend: &mut impl Backend) -> bool {
    matches!(backend.projection(), Some(Projection::OnHost(_)))
}

impl<B: Backend> Lane<B> {
    pub fn set_screen(&mut self, screen: Option<Screen>) {
        if let Some(Projection::OnDevice(projection)) = self.backend.projection() {
            projection.set_sketch(screen.as_ref().map(|screen| &screen.sketch));
        }
        self.screen = screen;
    }

    pub fn is_screened(&self) -> bool {
        self.screen.is_some()
    }

    /// Whether screening changes the pick after each of `ids[..from]`, `ids[..from + 1]` and so on.
    /// `logits` are those that it has just predicted there. A lane without a screen has no answers.
    pub async fn screening_changes(
        &mut self,
        logits: &[f32],
        (ids, from): (&[TokenId], usize),
        sampling: Sampling,
    ) -> Result<Vec<bool>, Error> {
        let Some(screen) = &mut self.screen else {
            return Ok(Vec::new());
        };
        let sizes = self.backend.sizes();
        let rows = logits.chunks(sizes.vocabulary);
        let states = match Projection::of(&mut self.backend)? {
            Projection::OnHost(projection) => projection.latest_states().to_vec(),
            Projection::OnDevice(_) => {
                let read = (&ids[..from + rows.len() - 1], from - 1);
                let prefix = self.prefix.get_or_insert_default();
                prefix
                    .run(&mut self.backend, read, Output::Hidden, &mut Silent)
                    .await?
            }
        };
        let mut changes = Vec::new();
        for (at, (row, state)) in (from..).zip(rows.zip(states.chunks(sizes.width))) {
            let mut sampler = Sampler::new(sampling, sizes.vocabulary, &ids[..at]).screened();
            let exact = sampler.clone().pick(&mut row.to_vec())?;
            let screened = match Projection::of(&mut self.backend)? {
                Projection::OnHost(projection) => screen.pick(projection, state, &mut sampler)?.0,
                Projection::OnDevice(projection) => projection.pick(state, &sampler).await?.0,
            };
            changes.push(screened != exact);
        }
        Ok(changes)
    }
}
