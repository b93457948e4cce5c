//! What a session needs of the program that it runs in.

use photofinish_engine::{
    Description, Device, Error, Files, Lane, OpenCompiler, Recipe, Remote, Renderer,
};
use photofinish_protocol::Endpoint;

/// One model's files, on a disk or in a browser, and the services of that place.
pub trait Source: Files + Sized {
    const RENDER_TEMPLATE: Renderer;
    const OPEN_SCHEMA_COMPILER: OpenCompiler;

    /// Shows the user something that they should know, though the work goes on.
    fn tell(notice: String);

    /// A strategy's partner at an endpoint.
    fn remote(model: &str, endpoint: &Endpoint) -> Remote;

    /// Whether both are the very same files, and not only copies.
    fn is_same_place(&self, other: &Self) -> bool;

    /// Called before `RENDER_TEMPLATE` is.
    async fn prepare_templates() -> Result<(), Error> {
        Ok(())
    }

    /// Called before `OPEN_SCHEMA_COMPILER` is.
    async fn prepare_schemas() -> Result<(), Error> {
        Ok(())
    }

    /// What `keep_screen` was given under this key, which is of digits, letters and dashes.
    async fn recall_screen(&self, _key: &str) -> Option<Vec<u8>> {
        None
    }

    /// What it cannot keep is made again, so it has no errors.
    async fn keep_screen(&self, _key: &str, _bytes: Vec<u8>) {}

    /// A source that keeps quantized weights can start a lane from those.
    async fn load<D: Device>(
        &mut self,
        description: &Description,
        device: &D,
        recipe: Recipe,
    ) -> Result<Lane<D::Backend>, Error> {
        description.load(self, device.clone(), recipe).await
    }
}
