//! The job that a lab runs.

use photofinish_protocol::CompletionRequest;
use photofinish_tasks::{Setup, Task};

use super::inputs::Figure;
use crate::form::Form;
use crate::form::panel::Panel;
use crate::form::start::Start;
use crate::runner::{Job, LaneSet, Work};
use crate::state::race::{Event, Phase};

/// Asks the lanes, and adds to the findings.
pub type Run = for<'a> fn(&'a LaneSet<'a>, &'a Experiment) -> Work<'a>;

pub struct Experiment {
    pub panel: Panel,
    pub run: Run,
    pub form: Form,
    /// With a test set, only those that expect an answer.
    pub tasks: Vec<Task>,
    /// How many of the set's prompts expect none.
    pub ungraded: usize,
    /// How many of the rest repeat another.
    pub copies: usize,
    /// How a set's rows are asked and graded.
    pub setup: Setup,
    /// Which columns of the visitor's set were used.
    pub columns: Option<String>,
    pub start: Start,
}

impl Experiment {
    /// The figures have been checked by now.
    pub fn figure(&self, figure: &Figure) -> Option<f64> {
        figure.read(&self.form.inputs).ok().flatten()
    }

    pub fn own_text(&self) -> Option<String> {
        self.form.uses_prompt.then(|| self.form.prompt.clone())
    }

    /// The first few prompts.
    pub fn prompts(&self, most: usize) -> Vec<&str> {
        self.tasks
            .iter()
            .take(most)
            .map(|task| &task.prompt[..])
            .collect()
    }

    /// The first lane's request, for this text.
    pub fn request(&self, lanes: &LaneSet<'_>, text: &str) -> CompletionRequest {
        CompletionRequest {
            prompt: self.form.prompt_of(text, &[]),
            ..lanes.request(0, &self.start)
        }
    }
}

impl Job for Experiment {
    fn panel(&self) -> Panel {
        self.panel
    }

    fn first_start(&self) -> Option<Start> {
        (!self.panel().makes_a_model()).then(|| self.start.clone())
    }

    fn perform<'a>(&'a self, lanes: &'a LaneSet<'a>) -> Work<'a> {
        if !self.panel().makes_a_model() {
            lanes.emit(Event::Entered(Phase::Experimenting));
        }
        (self.run)(lanes, self)
    }
}
