//! A model whose weights have not been read yet.

use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
use photofinish_engine::{Backend, Description, Device, Error, Lane, Precision, Prompt, Recipe, Template, repairing};

use crate::arguments::LaneFlags;
use crate::location::Location;
use crate::terminal;
use crate::tunings::Tunings;

fn tell(notice: String) {
    say!("note: {}", terminal::escaped(&notice));
}

/// A run can open a model twice, and check many prompts.
fn is_new(subject: &str) -> bool {
    static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let is_new = seen.iter().all(|known| known != subject);
    seen.extend(is_new.then(|| subject.to_owned()));
    is_new
}

pub struct Model {
    pub location: Location,
    pub description: Description,
    name: String,
}

impl Model {
    pub async fn open(name: &str) -> Result<Self> {
        let mut location = Location::find(name)?;
        if let (Location::Hub(hub), true) = (&location, is_new(name))
            && let Some(file) = hub.changed_file()
        {
            tell(format!(
                "{name} has changed on the hub ({file}), and this run uses the stored copy. For the new one, first run: photofinish cache remove {name}"
            ));
        }
        let read = repairing(async || Description::read(&mut location).await, tell).await;
        if let (Location::Hub(hub), Err(error)) = (&location, &read)
            && (error.is_missing() || name.to_ascii_lowercase().contains("gguf"))
            && let Some(list) = hub.list_files().await
        {
            bail!(list);
        }
        Ok(Self { description: read?, location, name: name.to_owned() })
    }

    pub async fn check(&mut self, prompt: &Prompt) -> Result<(), Error> {
        repairing(async || self.description.check(&mut self.location, prompt, Template::render).await, tell).await?;
        self.description
            .notice(prompt)
            .filter(|notice| is_new(notice))
            .into_iter()
            .for_each(|notice| tell(notice.into()));
        Ok(())
    }

    pub async fn read_template(&mut self) -> Result<(), Error> {
        repairing(async || self.description.read_template(&mut self.location, Template::render).await, tell).await
    }

    /// Like `load_as`, with the recipe and the threads that the flags ask for, and with tuned kernels.
    pub async fn load<D: Device>(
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
    pub async fn load_as<D: Device>(&mut self, device: D, recipe: Recipe) -> Result<(Lane<D::Backend>, Precision)> {
        let precision = self.description.precision(recipe.precision);
        if precision != recipe.precision {
            say!(
                "note: {} is already quantized, so it keeps its values and runs in {}",
                self.name,
                self.description.label(precision)
            );
        }
        Ok((
            repairing(async || self.description.load(&mut self.location, device.clone(), recipe).await, tell).await?,
            precision,
        ))
    }
}
