//! The parts of the page that run a job.

/// The part of the page that a job belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Panel {
    #[default]
    Race,
    Text,
    Blame,
    TestSet,
    Benchmark,
    Lab(&'static str),
}

impl Panel {
    /// The labs' first page, which is no lab itself.
    pub const OVERVIEW: &str = "overview";
    /// The labs whose work is done by a worker of their own, and not by lanes.
    pub const BEST_FILE: &str = "best-file";
    pub const DISTILL: &str = "distill";
    pub const FINETUNE: &str = "finetune";

    pub fn makes_a_model(self) -> bool {
        matches!(
            self,
            Self::Lab(Self::BEST_FILE | Self::DISTILL | Self::FINETUNE)
        )
    }
}
