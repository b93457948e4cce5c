//! Opens the model that the user names, and writes a file of it.

use anyhow::{Result, bail};
use photofinish_engine::plain::Plain;
use photofinish_engine::{Error, Lane, Precision};

use crate::location::Location;
use crate::notices::is_new;
use crate::output::Output;
use crate::update::update;

pub type Model = photofinish_session::Model<Location>;

/// A stored copy is first brought up to date, once in a run.
pub async fn open(name: &str) -> Result<Model> {
    let location = Location::find(name)?;
    if let Some(hub) = location.hub()
        && is_new(name)
    {
        update(hub, name).await?;
    }
    match Model::open(location).await {
        Ok(model) => Ok(model),
        Err(error) => match choice_of_files(name, &error).await {
            Some(list) => bail!(list),
            None => Err(error.into()),
        },
    }
}

/// For a repository that has GGUF files, and no model of its own.
async fn choice_of_files(name: &str, error: &Error) -> Option<String> {
    if !error.is_missing() && !name.to_ascii_lowercase().contains("gguf") {
        return None;
    }
    Location::find(name).ok()?.hub()?.list_files().await
}

/// What a lane really runs in. The user is told if that is not what they asked for.
pub fn running_precision(model: &Model, requested: Precision) -> Precision {
    let precision = model.description.precision(requested);
    // A task model is meant to run as it is.
    let is_as_meant = model.description.spec.task.is_some() && requested == Precision::Int8;
    if precision != requested && !is_as_meant {
        let label = model.description.label(precision);
        say!(
            "note: {} is already quantized, so it keeps its values and runs in {label}",
            model.files.name
        );
    }
    precision
}

/// Returns the file's size. `is_planned` is whether no precision names the lane's formats.
pub fn write_gguf(
    model: &Model,
    lane: &Lane<Plain>,
    is_planned: bool,
    mut file: Output,
) -> Result<usize, Error> {
    let mut bytes = 0;
    let out = |some: &[u8]| file.write(some).map(|()| bytes += some.len());
    let source = Some(model.files.public_name());
    model
        .description
        .write_gguf(lane, &model.files.file_name(), source, is_planned, out)?;
    file.finish().map(|()| bytes)
}
