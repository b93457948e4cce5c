//! The model as a burn Module: the pass that burn can differentiate, which is also the plain-burn
//! baseline, and the training of a student on its teacher's distributions or of a task model on its
//! examples.

mod backend;
mod device;
mod finetuning;
mod layers;
mod learner;
mod lessons;
mod model;
mod pass;
mod recurrence;
mod state;
mod training;

pub use device::BurnDevice;
pub use finetuning::{Finetuning, Stretch, TaskProgress};
pub use layers::Layers;
pub use lessons::Lessons;
use model::BurnModel;
pub use model::Learns;
pub use pass::Pass;
pub use state::Unresumed;
pub use training::{Progress, Schedule, Start, Training};
