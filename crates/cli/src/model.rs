//! A model whose weights have not been read yet.

use anyhow::Result;
use photofinish_engine::{Backend, Description, Device, Error, Lane, Precision, Prompt, Recipe, Template, repairing};

use crate::arguments::LaneFlags;
use crate::location::Location;
use crate::terminal;
use crate::tunings::Tunings;

fn tell(notice: String) {
    eprintln!("note: {}", terminal::escaped(&notice));
}

pub struct Model {
    pub location: Location,
    pub description: Description,
    name: String,
}

impl Model {
    pub async fn open(name: &str) -> Result<Self> {
        let mut location = Location::find(name)?;
        Ok(Self {
            description: repairing(async || Description::read(&mut location).await, tell).await?,
            location,
            name: name.to_owned(),
        })
    }

    pub async fn check(&mut self, prompt: &Prompt) -> Result<(), Error> {
        repairing(async || self.description.check(&mut self.location, prompt, Template::render).await, tell).await
    }

    pub async fn read_template(&mut self) -> Result<(), Error> {
        repairing(async || self.description.read_template(&mut self.location, Template::render).await, tell).await
    }

    /// Like `load_as`, with the recipe and the threads that the flags ask for, and with tuned kernels.
    pub async fn load<D: Device + Clone>(
        &mut self,
        device: D,
        requested: Precision,
        flags: &LaneFlags,
    ) -> Result<(Lane<D::Backend>, Precision)> {
        let (mut lane, precision) = self.load_as(device.clone(), flags.mix.recipe(requested)).await?;
        device.tune(&mut lane.backend, &Tunings, false).await?;
        lane.backend.set_threads(flags.threads());
        Ok((lane, precision))
    }

    /// The lane, and the precision that it really runs in.
    pub async fn load_as<D: Device + Clone>(
        &mut self,
        device: D,
        recipe: Recipe,
    ) -> Result<(Lane<D::Backend>, Precision)> {
        let precision = self.description.precision(recipe.precision);
        if precision != recipe.precision {
            eprintln!("note: {} is already quantized, so it keeps its values and runs in {precision}", self.name);
        }
        Ok((
            repairing(async || self.description.load(&mut self.location, device.clone(), recipe).await, tell).await?,
            precision,
        ))
    }
}
