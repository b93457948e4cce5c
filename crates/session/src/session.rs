//! A lane's models, from opening them to loading their weights.

use photofinish_engine::task::message_of;
use photofinish_engine::{
    Backend, CompletionRequest, Device, Error, Lane, LoadedPartner, Precision, Recipe, Sizes,
    Strategy,
};
use photofinish_protocol::{BackendKind, Outline, Partner, Shortcuts};

use crate::{Model, Source};

/// A model, and the partner of its strategy or the reference of its comparison.
pub struct Session<S> {
    pub model: Model<S>,
    pub partner: Option<Partner<Model<S>>>,
    /// The bytes that the caches of a batch may take.
    pub batch_room: u64,
    /// Of the model's lane. A partner takes none.
    pub shortcuts: Shortcuts,
    /// Whether the lane's work can use a screen.
    pub(crate) can_screen: bool,
}

impl<S: Source> Session<S> {
    /// Fails if the model cannot follow the strategy, or the partner cannot serve it.
    pub fn new(
        model: Model<S>,
        strategy: &Strategy,
        partner: Option<Partner<Model<S>>>,
    ) -> Result<Self, Error> {
        if let Some(other) = partner.as_ref().and_then(Partner::model) {
            model
                .description
                .check_partner(&other.description, strategy)?;
        }
        model.description.spec.check_strategy(strategy)?;
        Ok(Self {
            model,
            partner,
            batch_room: Sizes::BATCH_BYTES,
            shortcuts: Shortcuts::default(),
            can_screen: strategy.can_screen(),
        })
    }

    /// For `plan_comparison`, which holds the model against the reference in f32.
    pub fn comparing(model: Model<S>, reference: Model<S>) -> Self {
        let partner = Some(Partner::Local {
            model: reference,
            precision: Precision::F32,
        });
        Self {
            model,
            partner,
            batch_room: Sizes::BATCH_BYTES,
            shortcuts: Shortcuts::default(),
            can_screen: false,
        }
    }

    /// The partner's model, if that is on this device.
    pub fn partner_model(&self) -> Option<&Model<S>> {
        self.partner.as_ref()?.model()
    }

    /// Its memory includes the partner's.
    pub fn outline(&self, precision: Precision, backend: BackendKind) -> Result<Outline, Error> {
        let mut outline = outline_on(&self.model, precision, backend)?;
        if let Some(Partner::Local { model, precision }) = &self.partner {
            outline.peak_bytes += outline_on(model, *precision, backend)?.peak_bytes;
        }
        Ok(outline)
    }

    /// Fails if the lane cannot complete the request. It needs no weights, so a mistake is named
    /// before they download.
    pub async fn check(&mut self, request: &CompletionRequest) -> Result<(), Error> {
        self.model.check(request).await?;
        if let Some(Partner::Local { model, .. }) = &mut self.partner
            && request.strategy.partner_reads_prompt()
        {
            let spec = &self.model.description.spec;
            let theirs = match spec.task.as_deref().filter(|_| spec.gives_states()) {
                Some(task) => {
                    task.request_of(&model.description.spec, message_of(&request.prompt)?)
                }
                None => request.for_partner(),
            };
            model.check(&theirs).await?;
        }
        self.model.description.check_room(request, self.batch_room)
    }

    /// Gives a lane that was loaded earlier the chat template and the schema compiler that checks
    /// have read since.
    pub fn equip<B: Backend>(&self, lane: &mut Lane<B>) {
        lane.tokenizer = self.model.description.tokenizer.clone();
        if let Some((partner, model)) = lane.local_partner().zip(self.partner_model()) {
            partner.tokenizer = model.description.tokenizer.clone();
        }
    }

    /// Reads the weights of the model and of its partner.
    pub async fn load<D: Device>(
        &mut self,
        device: &D,
        recipe: Recipe,
    ) -> Result<Lane<D::Backend>, Error> {
        let mut lane = self.model.load(device, recipe).await?;
        let precision = self.model.description.precision(recipe.precision);
        self.take_shortcuts(&mut lane, precision).await?;
        match &mut self.partner {
            Some(Partner::Local { model, precision }) => {
                let precision = *precision;
                let recipe = Recipe {
                    precision,
                    ..recipe
                };
                lane.set_partner(model.load(device, recipe).await?);
            }
            Some(Partner::Remote { model, endpoint }) => {
                lane.partner = Some(LoadedPartner::Remote(S::remote(model, endpoint)));
            }
            None => {}
        }
        Ok(lane)
    }
}

fn outline_on<S>(
    model: &Model<S>,
    precision: Precision,
    backend: BackendKind,
) -> Result<Outline, Error> {
    let mut outline = model.description.outline(precision)?;
    // Plain burn takes the loaded weights, and makes a copy of them in f32.
    if backend == BackendKind::Burn {
        outline.peak_bytes += model.description.outline(Precision::F32)?.peak_bytes;
    }
    Ok(outline)
}
