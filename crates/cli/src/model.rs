//! A model whose weights have not been read yet.

use anyhow::Result;
use photofinish_engine::{Description, Device, Error, Lane, Precision, Prompt, Recipe};

use crate::place::Place;

pub struct Model {
    pub place: Place,
    pub description: Description,
    name: String,
}

impl Model {
    pub async fn open(name: &str) -> Result<Self> {
        let mut place = Place::find(name)?;
        Ok(Self { description: Description::read(&mut place).await?, place, name: name.to_owned() })
    }

    pub async fn check(&mut self, prompt: &Prompt) -> Result<(), Error> {
        self.description.check(&mut self.place, prompt).await
    }

    /// The lane, and the precision that it really runs in.
    pub async fn load<D: Device>(&mut self, device: D, recipe: Recipe) -> Result<(Lane<D::Backend>, Precision)> {
        let precision = self.description.precision(recipe.precision);
        if precision != recipe.precision {
            eprintln!("note: {} is already quantized, so it keeps its values and runs in {precision}", self.name);
        }
        Ok((self.description.load(&mut self.place, device, recipe).await?, precision))
    }
}
