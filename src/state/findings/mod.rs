//! What each job but the race itself finds, as plain values. The job's own file has the code that
//! fills and draws them.

pub mod answer;
pub mod batching;
pub mod blames;
pub mod diffusion;
pub mod experts;
pub mod making;
pub mod speculation;
pub mod timed;
pub mod trial;

use std::sync::Arc;

use photofinish_protocol::bench::Case;
use photofinish_tasks::Results;

/// One kind of `Findings`.
pub trait Finding: Into<Findings> + 'static {
    fn of(findings: &Findings) -> Option<&Self>;

    fn of_mut(findings: &mut Findings) -> Option<&mut Self>;
}

macro_rules! findings {
    ($($kind:ident($value:ty),)*) => {
        // A job has only one, so the size of the largest is of no account.
        #[allow(clippy::large_enum_variant)]
        pub enum Findings {
            $($kind($value),)*
        }

        $(
            impl From<$value> for Findings {
                fn from(value: $value) -> Self {
                    Self::$kind(value)
                }
            }

            impl Finding for $value {
                fn of(findings: &Findings) -> Option<&Self> {
                    if let Findings::$kind(value) = findings { Some(value) } else { None }
                }

                fn of_mut(findings: &mut Findings) -> Option<&mut Self> {
                    if let Findings::$kind(value) = findings { Some(value) } else { None }
                }
            }
        )*
    };
}

findings! {
    Benchmark(Vec<Case>),
    Blames(blames::Blames),
    TestSet(Arc<Results>),
    Batching(batching::Batching),
    BestFile(making::Making<making::BestFile>),
    Diffusion(diffusion::Diffusion),
    Experts(experts::Experts),
    Speculation(speculation::Speculation),
    Student(making::Making<making::Student>),
    TaskModels(making::Making<making::TaskModels>),
    Timed(timed::Timed),
    Trial(trial::Trial),
}
