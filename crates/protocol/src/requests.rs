//! What a client can ask of a worker. Each request is a type, and names the type of its output.
//!
//! A worker serves one request at a time. It answers with any number of `Reply::News`, then exactly
//! one other reply.

use serde::{Deserialize, Serialize};

use crate::bench::Limit;
use crate::lens::{Position, Window};
use crate::making::Order;
use crate::{
    Completion, CompletionRequest, Failure, Loaded, ModelSource, News, Outline, Partner, Precision,
    Prompt, Queue, Routing, Sampling, Served, SetRow, Shortcuts, Strategy, Timing, TokenId, Tuned,
};

pub trait Request: Into<AnyRequest> {
    type Output: Clone;

    fn reply(output: Self::Output) -> Reply;

    /// `None` for a reply to another request.
    fn output(reply: Reply) -> Option<Self::Output>;
}

macro_rules! requests {
    ($($request:ident -> $reply:ident($output:ty);)*) => {
        /// A request as it crosses to a worker.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub enum AnyRequest {
            $($request($request),)*
            /// Ends the request in progress, if there is one, with `Stopped`. It has no reply of its own.
            Stop,
        }

        /// What crosses back.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub enum Reply {
            /// Sent once, unasked, when the worker can take requests.
            Ready,
            News(News),
            $($reply($output),)*
            Stopped,
            Failed(Failure),
        }

        $(
            impl From<$request> for AnyRequest {
                fn from(request: $request) -> Self {
                    Self::$request(request)
                }
            }

            impl Request for $request {
                type Output = $output;

                fn reply(output: $output) -> Reply {
                    Reply::$reply(output)
                }

                fn output(reply: Reply) -> Option<$output> {
                    if let Reply::$reply(output) = reply { Some(output) } else { None }
                }
            }
        )*
    };
}

requests! {
    Update -> Updated(());
    Open -> Opened(Outline);
    Halve -> Halved(Outline);
    Check -> Checked(());
    CheckRows -> CheckedRows(());
    PlanComparison -> PlannedComparison(());
    Load -> Loaded(Loaded);
    WarmUp -> WarmedUp(());
    Tune -> Tuned(Option<Tuned>);
    Threads -> Threads(usize);
    BestThreads -> BestThreads(usize);
    Pace -> Paced(Option<f64>);
    Probe -> Probed(Option<Limit>);
    Forget -> Forgot(());
    Generate -> Generated(Completion);
    AnswerRows -> AnsweredRows(Vec<Completion>);
    Time -> Timed(Completion);
    TimeUnscreened -> TimedUnscreened(Timing);
    Serve -> Served(Vec<Served>);
    Cut -> Cut(Vec<Window>);
    Read -> Read(Reading);
    Route -> Routed(Routing);
    Dissect -> Dissected(());
    Compare -> Compared(String);
    Make -> Made(());
}

/// Before `Open`, replaces a model's stored copy if its server has another version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Update(pub Box<ModelSource>);

/// Reads all of a model but its weights. A remote lane's endpoint is its partner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Open {
    pub source: Box<ModelSource>,
    pub precision: Precision,
    /// A partner that cannot serve it is refused.
    #[serde(default)]
    pub strategy: Strategy,
    #[serde(default)]
    pub shortcuts: Shortcuts,
    pub partner: Option<Box<Partner<ModelSource>>>,
    /// Whether the partner is the reference of a comparison, and serves no strategy.
    #[serde(default)]
    pub is_comparison: bool,
}

/// Before `Load`, takes 16 bits in place of f32: the precision that the model is published in, or
/// else bf16.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halve;

/// Fetches the chat template and the code for schemas if they are needed, and fails if the lane
/// cannot complete the request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check(pub CompletionRequest);

/// Like `Check`, for rows of a test set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckRows(pub Vec<SetRow>);

/// Cuts the text that `Compare` will score, and fails if the two models cannot be compared on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanComparison {
    pub text: String,
    /// The tokens in each window.
    pub window: usize,
    /// How many at the start of each window only give context.
    pub unscored: usize,
    /// The lane's, as `Strategy::experts` gives it.
    #[serde(default)]
    pub experts: Option<usize>,
}

/// Reads the weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load;

/// Runs each kernel once, so that the first request is timed like any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WarmUp;

/// Gives a GPU lane the kernels that are fastest on this adapter, which it times unless it
/// remembers them. No other lane may run meanwhile. Its output is `None` if nothing was timed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tune {
    /// Times them whatever is remembered, and on a software adapter too.
    pub forced: bool,
}

/// From now on a CPU lane computes on up to this many threads. Its output is how many there really
/// are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Threads(pub usize);

/// Like `Threads`, but it takes fewer if it measures those to be faster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BestThreads(pub usize);

/// A quick estimate of the lane's decode speed in tokens per second, to choose a backend by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace;

/// Measures how fast the lane's weights can be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe;

/// The next prompt is run whole, whatever the lane has read before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forget;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Generate(pub CompletionRequest);

/// Like `Generate`, for rows that have been checked. It streams nothing, and they can share their
/// passes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnswerRows(pub Vec<SetRow>);

/// A solo run. It writes past the end token, so that every lane does equal work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Time(pub CompletionRequest);

/// Like `Time`, with the whole vocabulary at every step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeUnscreened(pub CompletionRequest);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Serve(pub Queue);

/// Cuts a text into windows for the lens: one after a prompt, or else as many as it needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    pub prompt: Option<Prompt>,
    pub text: String,
}

/// Predicts each of `ids[from..to]`. Stretches of one sequence that come in order are not run
/// twice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Read {
    pub ids: Vec<TokenId>,
    pub from: usize,
    pub to: usize,
    /// The reference's logits for the same stretch, or none.
    #[serde(with = "serde_bytes")]
    pub reference: Vec<u8>,
    pub wants_logits: bool,
    /// Tokens that lanes wrote in place of one of `ids`, by its index. They are among the
    /// candidates there.
    #[serde(default)]
    pub written: Vec<(usize, TokenId)>,
    /// As `Strategy::experts` gives it.
    #[serde(default)]
    pub experts: Option<usize>,
    /// With it, a lane that screens tells where that changes its pick.
    #[serde(default)]
    pub sampling: Option<Sampling>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub positions: Vec<Position>,
    /// Rows of f32, if they were wanted.
    #[serde(with = "serde_bytes")]
    pub logits: Vec<u8>,
}

/// Asks a sparse model which experts these tokens go through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route(pub Vec<TokenId>);

/// Asks an f32 lane what each of its parts costs in `precision`. Each comes as `News::Blamed`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dissect {
    pub precision: Precision,
    pub window: Window,
}

/// Scores the planned text in the lane and in its reference. Its output is the command's JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compare;

/// For a worker that makes models.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Make(pub Order);
