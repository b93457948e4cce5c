//! Screening: a token is picked without reading most of the vocabulary projection.
//!
//! A sketch of that matrix estimates every logit, with an error whose spread is known. So each
//! logit has a ceiling, and the sampler asks for the exact ones only where a ceiling could change
//! its pick.

mod basis;
mod check;
mod sketch;

pub use basis::DIRECTIONS;
pub use check::{Outcome, is_worth_trying};
pub use sketch::{Codes, MIDDLE_CODE, PanelHead, Query, Sketch, TILE_PANELS, TILE_ROWS, VERSION};

use crate::backend::decode_by;
use crate::sampler::{Sampler, ScreenedRow};
use crate::{Backend, Error, Lane, Output, Sampling, TokenId, TokenSink};

/// The rows that are estimated, and made exact, together.
pub const PANEL_ROWS: usize = 8;
/// The columns that are rotated together.
pub const RUN: usize = 64;
/// How far a ceiling is above its estimate, in standard deviations of the error.
pub const MARGIN: f32 = 3.5;

/// A backend's vocabulary projection. A logit is a row times a state, plus a bias.
pub trait Projection {
    fn bytes(&self) -> u64;

    /// Returns its bias.
    fn read_row(&self, token: usize, out: &mut [f32]) -> f32;

    /// Those that the latest pass made its logits of.
    fn latest_states(&self) -> &[f32];

    /// Gives each token its estimate, plus its error times the query's margin, plus the least margin.
    fn ceilings(&mut self, sketch: &Sketch, query: &Query, logits: &mut [f32]);

    /// Replaces `logits` with those of these panels, with the bits that a whole pass gives them.
    fn project(&mut self, state: &[f32], panels: &[u32], logits: &mut Vec<f32>);
}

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

    /// It also returns the share of the projection that it read.
    pub fn pick(
        &mut self,
        projection: &mut dyn Projection,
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
    let pick = |backend: &mut B, state: &mut [f32]| {
        let (id, _) = screen.pick(projection_of(backend)?, state, &mut sampler)?;
        Ok(id)
    };
    decode_by(backend, cache, tokens, (Output::Hidden, pick), limit, sink).await
}

fn projection_of<B: Backend>(backend: &mut B) -> Result<&mut dyn Projection, Error> {
    let unsupported = || Error::Unsupported("screening on this backend".into());
    backend.projection().ok_or_else(unsupported)
}

impl<B: Backend> Lane<B> {
    /// Whether screening changes the pick after each of `ids[..from]`, `ids[..from + 1]` and so on.
    /// `logits` are those that it has just predicted there. A lane without a screen has no answers.
    pub fn screening_changes(
        &mut self,
        logits: &[f32],
        (ids, from): (&[TokenId], usize),
        sampling: Sampling,
    ) -> Result<Vec<bool>, Error> {
        let Some(screen) = &mut self.screen else {
            return Ok(Vec::new());
        };
        let sizes = self.backend.sizes();
        let projection = projection_of(&mut self.backend)?;
        let states = projection.latest_states().to_vec();
        let rows = logits
            .chunks(sizes.vocabulary)
            .zip(states.chunks(sizes.width));
        let mut changes = Vec::new();
        for (at, (row, state)) in (from..).zip(rows) {
            let mut sampler = Sampler::new(sampling, sizes.vocabulary, &ids[..at]);
            let exact = sampler.clone().pick(&mut row.to_vec())?;
            let (screened, _) = screen.pick(projection, state, &mut sampler)?;
            changes.push(screened != exact);
        }
        Ok(changes)
    }
}
