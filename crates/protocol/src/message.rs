//! The messages between the page and a lane's worker.
//!
//! A worker serves one request at a time. It answers with any number of `Progress`, `Notice`,
//! `Tokens`, `Noted` or `Blamed` replies, then exactly one other reply.

use serde::{Deserialize, Serialize};

use crate::bench::Limit;
use crate::lens::{Blame, Position, Window};
use crate::{
    Completion, CompletionRequest, ModelSource, Note, Partner, Precision, Prompt, Quantized, Queue, Routing, Served,
    Strategy, TokenId, Tuned,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    /// Before `Open`, replaces a model's stored copy if its server has another version.
    Update(Box<ModelSource>),
    /// Reads all of a model but its weights. A remote lane's endpoint is its partner.
    Open {
        source: Box<ModelSource>,
        precision: Precision,
        /// A partner that cannot serve it is refused.
        #[serde(default)]
        strategy: Strategy,
        partner: Option<Box<Partner<ModelSource>>>,
    },
    /// Fetches the chat template and the code for schemas if they are needed, and says whether the lane can complete the request.
    Check(CompletionRequest),
    /// Before `Load`, takes 16 bits in place of f32: the precision that the model is published in, or else bf16.
    Halve,
    /// Reads the weights.
    Load,
    /// Gives a GPU lane the kernels that are fastest on this adapter, which it times unless it remembers them.
    /// No other lane may run meanwhile.
    Tune {
        /// Times them whatever is remembered, and on a software adapter too.
        forced: bool,
    },
    /// A quick estimate of the lane's decode speed, to choose a backend by.
    Pace,
    /// From now on a CPU lane computes on up to this many threads.
    Threads(usize),
    /// Like `Threads`, but it takes fewer if it measures those to be faster.
    BestThreads(usize),
    /// Measures how fast the lane's weights can be read.
    Probe,
    /// The next prompt is run whole, whatever the lane has read before.
    Forget,
    Generate(CompletionRequest),
    /// A solo run. It writes past the end token, so that every lane does equal work.
    Time(CompletionRequest),
    Serve(Queue),
    /// Cuts a text into windows for the lens: one after a prompt, or else as many as it needs.
    Cut {
        prompt: Option<Prompt>,
        text: String,
    },
    /// Predicts each of `ids[from..to]`. Stretches of one sequence that come in order are not run twice.
    Read {
        ids: Vec<TokenId>,
        from: usize,
        to: usize,
        /// The reference's logits for the same stretch, or none.
        #[serde(with = "serde_bytes")]
        reference: Vec<u8>,
        wants_logits: bool,
        /// Tokens that lanes wrote in place of one of `ids`, by its index. They are among the candidates there.
        #[serde(default)]
        written: Vec<(usize, TokenId)>,
        /// As `Strategy::experts` gives it.
        #[serde(default)]
        experts: Option<usize>,
    },
    /// Asks a sparse model which experts these tokens go through.
    Route(Vec<TokenId>),
    /// Asks an f32 lane what each of its parts costs in `precision`.
    Dissect {
        precision: Precision,
        window: Window,
    },
    /// Scores a text in the lane and in its partner, which is the reference. Before `Load`, it only checks the request.
    Compare {
        text: String,
        window: usize,
        unscored: usize,
        /// The lane's, as `Strategy::experts` gives it.
        #[serde(default)]
        experts: Option<usize>,
    },
    /// For a worker that makes models: a `making::Order` as JSON, which keeps its code out of the lanes' workers.
    Make(String),
    /// Ends the request in progress, if there is one, with `Stopped`. It has no reply of its own.
    Stop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    /// Sent once, unasked, when the worker can take requests.
    Ready,
    Progress(Progress),
    /// Something that the visitor should know, though the work goes on.
    Notice(String),
    Tokens(Vec<StreamedToken>),
    Noted(Note),
    Blamed(Blame),
    Opened(Outline),
    Loaded(Loaded),
    /// `None` if nothing was timed.
    Tuned(Option<Tuned>),
    /// In tokens per second.
    Paced(Option<f64>),
    Generated(Completion),
    Timed(Completion),
    Served(Vec<Served>),
    /// How many there really are.
    Threads(usize),
    Probed(Option<Limit>),
    Cut(Vec<Window>),
    Read {
        positions: Vec<Position>,
        /// Rows of f32, if they were wanted.
        #[serde(with = "serde_bytes")]
        logits: Vec<u8>,
    },
    Routed(Routing),
    /// As the command's JSON.
    Compared(String),
    Done,
    Stopped,
    Failed(Failure),
}

impl Reply {
    /// Whether more replies to the same request follow.
    pub fn is_news(&self) -> bool {
        matches!(self, Self::Progress(_) | Self::Notice(_) | Self::Tokens(_) | Self::Noted(_) | Self::Blamed(_))
    }
}

/// Where a file's bytes come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Network,
    Cache,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Progress {
    Reading {
        file: String,
        origin: Origin,
        bytes: u64,
        total: Option<u64>,
    },
    /// The hub has failed, and is asked again after this long.
    Retrying {
        seconds: u32,
    },
    /// The weights are in. The lane calibrates and warms up.
    Preparing,
}

/// What is known of a lane before its weights are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    /// A file that is already quantized may not run in the precision that was asked for.
    pub precision: Precision,
    /// An estimate of the most memory that loading takes.
    pub peak_bytes: u64,
    /// Equal for models whose token ids mean the same.
    pub vocabulary: String,
    pub context: usize,
    /// Of a file whose weights are already rounded. Its f32 lane only widens them.
    pub quantized: Option<Quantized>,
    /// Whether the lane's weights are the file's own values.
    #[serde(default)]
    pub keeps_weights: bool,
    /// The file's own mix of formats, such as `Q4_K_M`, if the lane runs that and no precision is named after it.
    #[serde(default)]
    pub stored_mix: Option<String>,
    /// The 16-bit precision that the model's weights are published in, if any.
    #[serde(default)]
    pub published_half: Option<Precision>,
}

impl Outline {
    /// How its weights are rounded, by its file or by its own precision.
    pub fn as_reference(&self) -> Option<Quantized> {
        let own = (self.precision.is_quantized() || self.precision != Precision::F32 && !self.keeps_weights)
            .then(|| Quantized { format: self.precision.name().into(), source_model: None });
        self.quantized.clone().or(own)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loaded {
    /// The bytes that the backend allocated for the weights.
    pub weight_bytes: u64,
    /// Of a mixture of experts, those that a token reads as it was trained.
    pub active_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StreamedToken {
    pub id: TokenId,
    /// The whole characters that this token completes, which can be none.
    pub text: String,
    /// Since the request began.
    pub at_ms: f64,
}

/// A failed request: a message for the visitor, sorted by what the page does next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Failure {
    /// The prompt or a setting is at fault. The lane is still good.
    #[error("{0}")]
    Input(String),
    /// The GPU is at fault. The CPU can take over.
    #[error("{0}")]
    Gpu(String),
    /// The browser let a memory that threads share grow no further. A lane on one thread can take over.
    #[error("{0}")]
    SharedMemory(String),
    /// The lane is lost and must be loaded again.
    #[error("{0}")]
    Lane(String),
}

impl Failure {
    pub fn out_of_turn() -> Self {
        Self::Lane("The page and a lane got out of step. Press Race to load it again.".into())
    }
}
