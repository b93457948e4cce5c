//! What the labs that make a model find.

use photofinish_protocol::ModelSource;
use photofinish_protocol::making::{Account, Chart, Checkup, Point, TaskAccount};
use serde::{Deserialize, Serialize};

/// What a lab has found. `T` is the part that is its own.
#[derive(Default)]
pub struct Making<T> {
    pub found: T,
    /// While it works.
    pub doing: String,
    /// Its files have addresses on this device.
    pub made: Option<ModelSource>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct BestFile {
    pub chart: Chart,
    pub account: Option<Account>,
    /// The size that was asked for, unless that is the usual one.
    pub megabytes: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Student {
    /// Those that it starts from, and how many the teacher has.
    pub layers: (Vec<usize>, usize),
    /// The mean KL of that start, on a short text.
    pub untrained_kl: Option<f64>,
    pub curve: Vec<Point>,
    /// The test of the student whose files are on offer, once it has learned something.
    pub kept: Option<Point>,
    /// Why it is not trained here, and the command that does it.
    pub elsewhere: Option<(String, String)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct TaskModels {
    /// What the examples were found to be.
    pub about: String,
    /// With heads on the frozen encoder, and then with trained layers.
    pub lanes: Vec<(TaskAccount, ModelSource)>,
    pub curve: Vec<Checkup>,
    /// Why its layers are not trained here, or not to the end.
    pub untrained: Option<String>,
}
