//! A model whose weights have not been read yet.

use photofinish_engine::{Backend, Description, Device, Error, Lane, Recipe, repairing};
use photofinish_protocol::{CompletionRequest, ModelSource, Precision, Reply};

use crate::download::Hub;
use crate::port::post;
use crate::{prepared, schemas, templates};

pub fn tell(notice: String) {
    post(&Reply::Notice(notice));
}

pub struct Model {
    pub hub: Hub,
    pub description: Description,
}

impl Model {
    pub async fn open(source: ModelSource) -> Result<Self, Error> {
        let mut hub = Hub::new(source);
        Ok(Self { description: repairing(async || Description::read(&mut hub).await, tell).await?, hub })
    }

    /// Whether a lane in this precision holds the very values of the reference's quantized file.
    pub fn has_same_weights(&self, precision: Precision, reference: &Self) -> bool {
        self.hub.source.files == reference.hub.source.files
            && reference.description.quantized().is_some()
            && self.description.keeps_weights(precision)
    }

    /// The lane, if it is loaded, gets the chat template and the schema compiler that this may have loaded.
    pub async fn check<B: Backend>(
        &mut self,
        request: &CompletionRequest,
        lane: Option<&mut Lane<B>>,
    ) -> Result<(), Error> {
        if request.prompt.is_chat() {
            templates::load().await?;
        }
        if request.constraints.schema.is_some() {
            schemas::load().await?;
        }
        let checked =
            repairing(async || self.description.check(&mut self.hub, &request.prompt, templates::render).await, tell)
                .await
                .and_then(|()| self.description.check_constraints(request, schemas::open));
        lane.into_iter().for_each(|lane| lane.tokenizer = self.description.tokenizer.clone());
        self.description
            .notice(&request.prompt)
            .into_iter()
            .chain(request.notices())
            .for_each(|notice| tell(notice.into()));
        checked
    }

    pub async fn load<D: Device>(&mut self, device: &D, precision: Precision) -> Result<Lane<D::Backend>, Error> {
        let mut lane =
            repairing(async || prepared::load(&self.description, &mut self.hub, device, precision).await, tell).await?;
        lane.warm_up().await.map(|()| lane)
    }

    /// From the model's own files, never from prepared weights.
    pub async fn load_as<D: Device>(
        &mut self,
        device: &D,
        recipe: impl Into<Recipe>,
    ) -> Result<Lane<D::Backend>, Error> {
        let recipe = recipe.into();
        repairing(async || self.description.load(&mut self.hub, device.clone(), recipe).await, tell).await
    }

    pub async fn read_template(&mut self) -> Result<(), Error> {
        repairing(async || self.description.read_template(&mut self.hub, templates::render).await, tell).await?;
        if self.description.tokenizer.has_template() { templates::load().await } else { Ok(()) }
    }
}
