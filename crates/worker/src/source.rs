//! The browser's caches and the hub, as a session's source of files.

use std::rc::Rc;

use photofinish_engine::{
    Description, Device, Error, Lane, OpenCompiler, Recipe, Remote, Renderer,
};
use photofinish_protocol::{Endpoint, ModelSource};
use photofinish_remote::{Caller, Client};
use photofinish_session::Source;

use crate::disk::DiskFile;
use crate::download::Hub;
use crate::port::notify;
use crate::remote::Http;
use crate::{prepared, schemas, templates};

pub type Model = photofinish_session::Model<Hub>;

pub async fn open_model(source: ModelSource) -> Result<Model, Error> {
    Model::open(Hub::new(source)).await
}

impl Source for Hub {
    const RENDER_TEMPLATE: Renderer = templates::render;
    const OPEN_SCHEMA_COMPILER: OpenCompiler = schemas::open;

    fn tell(notice: String) {
        notify(notice);
    }

    fn remote(model: &str, endpoint: &Endpoint) -> Remote {
        let client = Rc::new(Client::new(model, endpoint, Caller::Page));
        Box::new(move |request| {
            let client = client.clone();
            Box::pin(async move {
                Ok(client
                    .consult(&mut Http::default(), &request, &notify)
                    .await?)
            })
        })
    }

    fn is_same_place(&self, other: &Self) -> bool {
        self.source.files == other.source.files && self.source.folder == other.source.folder
    }

    async fn prepare_templates() -> Result<(), Error> {
        templates::load().await
    }

    async fn prepare_schemas() -> Result<(), Error> {
        schemas::load().await
    }

    async fn recall_screen(&self, key: &str) -> Option<Vec<u8>> {
        if let Some(file) = screen_on_disk(self, key) {
            return file.read_whole();
        }
        let (cache, key) = prepared::place_of_screen(self, key).await?;
        cache.bytes(&key).await
    }

    async fn keep_screen(&self, key: &str, bytes: Vec<u8>) {
        if let Some(file) = screen_on_disk(self, key) {
            file.append(&bytes);
            _ = file.commit(None);
        } else if let Some((cache, key)) = prepared::place_of_screen(self, key).await {
            _ = cache.put(&key, bytes[..].into()).await;
        }
    }

    async fn load<D: Device>(
        &mut self,
        description: &Description,
        device: &D,
        recipe: Recipe,
    ) -> Result<Lane<D::Backend>, Error> {
        // Prepared weights are kept by their precision alone.
        if recipe.is_pure {
            return description.load(self, device.clone(), recipe).await;
        }
        prepared::load(description, self, device, recipe.precision).await
    }
}

fn screen_on_disk(hub: &Hub, key: &str) -> Option<DiskFile> {
    DiskFile::beside(&hub.source, &format!("screen-{key}"))
}
