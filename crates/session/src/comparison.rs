//! Scores a text in a lane and in its reference.

use photofinish_engine::lens::{self, Comparison, Passage};
use photofinish_engine::{Backend, Error, Lane, LoadedPartner, Precision};
use photofinish_protocol::Partner;
use photofinish_protocol::requests::PlanComparison;

use crate::{Pairing, Session, Source};

/// All of a comparison that is known before the lanes load.
pub struct PlannedComparison {
    pub passage: Passage,
    pub pairing: Pairing,
    unscored: usize,
    experts: Option<usize>,
}

impl<S: Source> Session<S> {
    /// For a session that `comparing` has made.
    pub async fn plan_comparison(
        &mut self,
        precision: Precision,
        request: PlanComparison,
    ) -> Result<PlannedComparison, Error> {
        let PlanComparison {
            text,
            window,
            unscored,
            experts,
        } = request;
        let Some(Partner::Local {
            model: reference, ..
        }) = &mut self.partner
        else {
            return Err(Error::NoPartner);
        };
        let passage = Passage::cut(
            &self.model.description,
            &reference.description,
            &text,
            window,
            unscored,
        )?;
        drop(text);
        let pairing = Pairing::of(
            (&mut self.model, precision),
            experts,
            self.shortcuts.kv,
            (reference, Precision::F32),
        )
        .await?;
        Ok(PlannedComparison {
            passage,
            pairing,
            unscored,
            experts,
        })
    }
}

impl PlannedComparison {
    /// How many it scores.
    pub fn tokens(&self) -> usize {
        self.passage.windows().len() * (self.passage.window - 1 - self.unscored)
    }

    /// `on_scored` gets the count of tokens so far.
    pub async fn run<B: Backend>(
        &self,
        lane: &mut Lane<B>,
        on_scored: impl FnMut(usize),
    ) -> Result<Comparison, Error> {
        lane.set_experts(self.experts)?;
        let Some(LoadedPartner::Local {
            lane: reference, ..
        }) = &mut lane.partner
        else {
            return Err(Error::NoPartner);
        };
        let windows = self.passage.windows();
        lens::compare(
            &mut reference.backend,
            &mut lane.backend,
            &windows,
            self.unscored,
            on_scored,
        )
        .await
    }

    pub fn to_json(&self, found: &Comparison) -> serde_json::Value {
        found.to_json(
            self.pairing.quantized.as_ref(),
            self.pairing.has_same_weights(),
        )
    }
}
