//! A model whose weights have not been read yet.

use photofinish_engine::{Backend, Description, Device, Error, Lane, Recipe, repairing};
use photofinish_protocol::{CompletionRequest, ModelSource, Precision, Reply};

use crate::download::Hub;
use crate::port::post;
use crate::{prepared, templates};

fn tell(notice: String) {
    post(&Reply::Notice(notice));
}

pub struct Model {
    hub: Hub,
    pub description: Description,
}

impl Model {
    pub async fn open(source: ModelSource) -> Result<Self, Error> {
        let mut hub = Hub(source);
        Ok(Self { description: repairing(async || Description::read(&mut hub).await, tell).await?, hub })
    }

    /// The lane, if it is loaded, gets the chat template that this may have read.
    pub async fn check<B: Backend>(
        &mut self,
        request: &CompletionRequest,
        lane: Option<&mut Lane<B>>,
    ) -> Result<(), Error> {
        if request.prompt.is_chat() {
            templates::load().await?;
        }
        let checked =
            repairing(async || self.description.check(&mut self.hub, &request.prompt, templates::render).await, tell)
                .await;
        lane.into_iter().for_each(|lane| lane.tokenizer = self.description.tokenizer.clone());
        self.description.notice(&request.prompt).into_iter().for_each(|notice| tell(notice.into()));
        checked
    }

    pub async fn load<D: Device>(&mut self, device: &D, precision: Precision) -> Result<Lane<D::Backend>, Error> {
        let mut lane =
            repairing(async || prepared::load(&self.description, &mut self.hub, device, precision).await, tell).await?;
        lane.warm_up().await.map(|()| lane)
    }

    /// With every matrix in that precision, for a dissection.
    pub async fn load_pure<D: Device>(&mut self, device: &D, precision: Precision) -> Result<Lane<D::Backend>, Error> {
        let recipe = Recipe { precision, is_pure: true };
        repairing(async || self.description.load(&mut self.hub, device.clone(), recipe).await, tell).await
    }
}
