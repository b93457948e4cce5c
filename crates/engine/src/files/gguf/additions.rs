//! What Photofinish adds to a GGUF file, under keys that start with `photofinish.`: stored format
//! version 1.

use crate::task::Task;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::metadata::{Entries, Metadata};
use crate::{Error, math};

const VERSION: u32 = 1;
const VERSION_KEY: &str = "photofinish.format_version";

/// The mean correction of the vocabulary projection: one f32 per token.
pub const LOGIT_BIAS: &str = "logit_bias";

pub fn check_version(metadata: &Metadata) -> Result<(), Error> {
    match metadata.optional::<u32>(VERSION_KEY)? {
        Some(version) if version > VERSION => Err(from_later_release(metadata)),
        _ => Ok(()),
    }
}

pub fn write_version(entries: &mut Entries) {
    entries.add(VERSION_KEY, VERSION);
}

/// A bias for which the file has no tensor.
pub fn read_bias(metadata: &Metadata, name: &str, len: usize) -> Result<Option<Vec<f32>>, Error> {
    let key = format!("photofinish.{name}");
    let read = |values| {
        let bias = Vec::<f32>::deserialize(values)
            .ok()
            .filter(|bias| bias.len() == len && math::all_finite(bias));
        bias.ok_or_else(|| {
            Error::bad_file(
                metadata.file,
                format!("its {key} is not a list of {len} numbers"),
            )
        })
    };
    metadata.values.get(&key).map(read).transpose()
}

pub fn write_bias(entries: &mut Entries, name: &str, values: &[f32]) {
    entries.add(&format!("photofinish.{name}"), values.to_vec());
}

const TASK_KEY: &str = "photofinish.task";

/// What a task model answers, as JSON: stored format version 1.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    task: T,
}

const TASK_VERSION: u32 = 1;

pub fn read_task(metadata: &Metadata) -> Result<Option<Task>, Error> {
    let Some(json) = metadata.optional::<&str>(TASK_KEY)? else {
        return Ok(None);
    };
    let damaged = |cause| Error::bad_file(metadata.file, format!("its task is damaged ({cause})"));
    let stored: Versioned<Value> = serde_json::from_str(json).map_err(damaged)?;
    if stored.version > TASK_VERSION {
        return Err(from_later_release(metadata));
    }
    Task::deserialize(&stored.task).map(Some).map_err(damaged)
}

pub fn write_task(entries: &mut Entries, task: &Task) {
    let stored = Versioned {
        version: TASK_VERSION,
        task,
    };
    entries.add(TASK_KEY, serde_json::to_string(&stored).unwrap_or_default());
}

fn from_later_release(metadata: &Metadata) -> Error {
    Error::bad_file(metadata.file, "a later release of Photofinish wrote it")
}
