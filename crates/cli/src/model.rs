//! A model whose weights have not been read yet.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
use photofinish_engine::plain::Plain;
use photofinish_engine::{CompletionRequest, Description, Device, Error, Lane, Precision, Recipe, Template, repairing};
use photofinish_protocol::Quantized;
use photofinish_schema::Compiler;

use crate::arguments::LaneFlags;
use crate::location::Location;
use crate::output::Output;
use crate::terminal;
use crate::tunings::Tunings;
use crate::update::update;

pub fn tell(notice: String) {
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
        if let Location::Hub(hub) = &location
            && is_new(name)
        {
            update(hub, name).await?;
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

    pub async fn hash_weights(&mut self) -> Result<String, Error> {
        repairing(async || self.description.hash_weights(&mut self.location).await, tell).await
    }

    /// Its files, for `Output::create`. `what` is its part in the run.
    pub fn inputs(&self, what: &'static str) -> Vec<(&'static str, PathBuf)> {
        self.location.files().into_iter().map(|file| (what, file)).collect()
    }

    /// What a file that is given to others may call it: its name on the hub, or else `./` and the last part of its
    /// path or URL, since the rest can be private.
    pub fn public_name(&self) -> String {
        if matches!(self.location, Location::Hub(_)) && Quantized::is_hub_name(&self.name) {
            return self.name.clone();
        }
        format!("./{}", self.file_name())
    }

    pub fn file_name(&self) -> String {
        Path::new(self.name.split('?').next().unwrap_or_default())
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }

    /// Returns the file's size. `is_planned` is whether no precision names the lane's formats.
    pub fn write_gguf(&self, lane: &Lane<Plain>, is_planned: bool, mut file: Output) -> Result<usize, Error> {
        let mut bytes = 0;
        let out = |some: &[u8]| file.write(some).map(|()| bytes += some.len());
        self.description.write_gguf(lane, &self.file_name(), Some(self.public_name()), is_planned, out)?;
        file.finish().map(|()| bytes)
    }

    pub async fn check(&mut self, request: &CompletionRequest) -> Result<(), Error> {
        let prompt = &request.prompt;
        repairing(async || self.description.check(&mut self.location, prompt, Template::render).await, tell).await?;
        self.description.check_constraints(request, |tokenizer, rows| Ok(Rc::new(Compiler::new(tokenizer, rows)?)))?;
        let notices = self.description.notice(prompt).into_iter().chain(request.notices());
        notices.filter(|notice| is_new(notice)).for_each(|notice| tell(notice.into()));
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
        photofinish_engine::threads::set_loading_threads(flags.threads());
        let (mut lane, precision) = self.load_as(device.clone(), flags.mix.recipe(requested)).await?;
        device.tune(&mut lane.backend, &Tunings, false).await?;
        lane.set_threads(flags.threads());
        if !flags.threads.is_given() {
            lane.fit_threads(flags.threads()).await?;
        }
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
