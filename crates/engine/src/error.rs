//! Everything that can go wrong in the engine or a backend, in words that a visitor can act on.

use photofinish_protocol::{Failure, FailureCode, FetchError, InvalidSetting, default_model};

use crate::model::families;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("The prompt is empty. Type a few words for the model to continue.")]
    EmptyPrompt,
    #[error(
        "The prompt is too long: it has {tokens} tokens, and this model's context holds \
         {context}, the answer included. Shorten it."
    )]
    PromptTooLong { tokens: usize, context: usize },
    #[error(
        "The prompt is too long: its {bytes} bytes cannot fit this model's context of {context} \
         tokens. Shorten it."
    )]
    PromptTooLarge { bytes: usize, context: usize },
    #[error(
        "The text has the token “{0}”, which is in this model's tokenizer but not in its weights. \
         Take it out."
    )]
    TokenWithoutRow(String),
    /// `Description::load` answers it by using that head.
    #[error(
        "The config has tie_word_embeddings on, but the weights have a head of their own. Set it \
         to false in config.json."
    )]
    HeadNotTied,
    #[error("The text is too short: it needs at least 2 tokens to be scored.")]
    TextTooShort,
    #[error(
        "No position of a window of {window} tokens is left after {unscored} unscored ones. Lower \
         that count."
    )]
    NothingScored { window: usize, unscored: usize },
    #[error("The window must be from 2 to {context} tokens, this model's context. It is {window}.")]
    Window { window: usize, context: usize },
    #[error(transparent)]
    Setting(#[from] InvalidSetting),
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error("{file} cannot be used: {cause}. Fetch the file again, or choose another model.")]
    BadFile { file: String, cause: String },
    #[error(
        "{0} is missing. A model needs config.json, tokenizer.json and its safetensors files, or \
         is one GGUF file."
    )]
    Missing(String),
    #[error(
        "This model has no tokenizer: its tokenizer.json is missing. Add that file, which \
         transformers writes with save_pretrained, or choose another model."
    )]
    NoTokenizer,
    #[error(
        "This model has no chat template. Give it a plain prompt, or choose a chat model such as \
         {}.",
        default_model(true)
    )]
    NoTemplate,
    #[error(
        "The model's chat template failed ({0}). Change the messages, or give it a plain prompt."
    )]
    Template(String),
    #[error(
        "The two models have different tokenizers, so their predictions cannot be compared. \
         Choose another reference."
    )]
    OtherTokenizer,
    #[error("The tensor {0} has a weight over 65,504, which f16 cannot hold. Choose bf16 or f32.")]
    BeyondF16(String),
    #[error(
        "The {0} has another tokenizer, so its tokens mean nothing to this model. Choose the same \
         model in another precision, or one of its family."
    )]
    PartnerTokenizer(&'static str),
    #[error(
        "This is a masked language model, which cannot {0}. It only fills in a plain text, with \
         the strategy passes=N. For anything else, choose a model such as {example}.",
        example = default_model(true)
    )]
    Masked(&'static str),
    #[error(
        "This model is an encoder without a task, so it has no answers yet. Teach it one with \
         photofinish finetune, or in the lab “Your own task”."
    )]
    NoTask,
    #[error(
        "This is a task model, which answers a message with a label or with JSON, and cannot {0}. \
         A test set, as in photofinish eval, measures it."
    )]
    OnlyAnswers(&'static str),
    #[error(
        "The message is too long: it has {tokens} tokens, and this model reads at most {context}. \
         Shorten it, or send it in parts."
    )]
    MessageTooLong { tokens: usize, context: usize },
    #[error(
        "The strategy passes needs a masked language model, and this one writes from left to \
         right. Choose one such as roberta-base, or remove the strategy."
    )]
    NotMasked,
    #[error(
        "The strategy experts needs a mixture of experts, and this model is dense. Choose one \
         such as granite-3.1-1b-a400m, or remove the strategy."
    )]
    NotSparse,
    #[error(
        "This model was trained with {trained} experts for each token, so experts must be from 1 \
         to {trained}, not {asked}."
    )]
    TooManyExperts { asked: usize, trained: usize },
    #[error(
        "This strategy needs a second model, and the lane has none. Name one in the lane's \
         strategy."
    )]
    NoPartner,
    #[error(
        "This batch will not fit in memory: {sequences} sequences of {tokens} tokens need \
         {needed} MB for their keys and values, and there is room for {free} MB. Use fewer \
         sequences or fewer tokens."
    )]
    BatchTooLarge {
        sequences: usize,
        tokens: usize,
        needed: u64,
        free: u64,
    },
    #[error(
        "The text has grown too long for the memory: at {tokens} tokens, their keys and values \
         need {megabytes} MB. Use a shorter prompt or fewer tokens."
    )]
    CacheFull { tokens: usize, megabytes: u64 },
    #[error(
        "The prompt, {drafts} drafts and the workspace take {tokens} tokens, and this model's \
         context holds {context}. Use fewer drafts or fewer tokens."
    )]
    DraftsTooLong {
        drafts: usize,
        tokens: usize,
        context: usize,
    },
    /// Stop texts, choices, a schema, or a masked model's gap and passes, that cannot be kept to.
    #[error("{0}")]
    Constraint(String),
    #[error("Line {line} of the test set: {cause}")]
    InRow { line: usize, cause: Box<Error> },
    /// Why a file or a student cannot be made of a model.
    #[error("{0}")]
    Unmade(String),
    /// An endpoint's failure, in the caller's words.
    #[error("{0}")]
    Remote(String),
    /// It has been removed, so the same request would download it again.
    #[error(
        "The stored {file} was damaged ({cause}) and has been removed. Try again to download it."
    )]
    Stored { file: String, cause: String },
    #[error(
        "{0} was removed from this device while it was loading, so its download has stopped. Try \
         again to download it."
    )]
    Removed(String),
    /// A failure of the caller's own storage, in the caller's words.
    #[error("{0}")]
    Storage(String),
    #[error(
        "This model has no way to call tools: its chat template takes none, or not in a form that \
         Photofinish reads. Leave the tools out, or choose a model such as granite-4.0-350m."
    )]
    NoTools,
    #[error(
        "This file has tensors of type {format} ({tensor}), which Photofinish cannot run. Choose \
         another file of the same model, such as its Q4_K_M or Q8_0."
    )]
    UnknownFormat { format: String, tensor: String },
    #[error(
        "This model needs {0}, which Photofinish does not implement. Choose a model of a family \
         that it has ({families}), such as {example}.",
        families = families::titles(),
        example = default_model(false)
    )]
    Unsupported(String),
    #[error(
        "There is not enough memory for {megabytes} MB more. Close other tabs or programs, or \
         choose a smaller model."
    )]
    OutOfMemory { megabytes: usize },
    #[error(
        "The model's scores are not finite numbers, so its weights are probably damaged. Remove \
         it from the cache and fetch it again, or choose another model."
    )]
    NotFinite,
    #[error("The GPU failed: {0}.")]
    Gpu(String),
    /// A worker has been asked for something that needs an earlier request.
    #[error("A request came out of order.")]
    OutOfOrder,
    #[error("Stopped.")]
    Stopped,
}

const WEB_PAGE: &str = "it is a web page, not a model file";

impl Error {
    /// Whether a file is known not to exist.
    pub fn is_missing(&self) -> bool {
        matches!(
            self,
            Self::Missing(_) | Self::Fetch(FetchError::Status { status: 404, .. })
        )
    }

    pub(crate) fn may_mean_absent(&self) -> bool {
        match self {
            Self::BadFile { cause, .. } => cause == WEB_PAGE,
            other => matches!(
                other,
                Self::Fetch(FetchError::Status {
                    status: 401 | 403,
                    ..
                })
            ),
        }
    }

    /// Whether the bytes that came before it are at fault, or may be.
    pub(crate) fn spoils_the_download(&self) -> bool {
        match self {
            Self::Fetch(FetchError::Unreachable { .. } | FetchError::Interrupted { .. }) => false,
            Self::Fetch(FetchError::Status { .. }) => self.is_missing(),
            Self::Stopped | Self::OutOfMemory { .. } | Self::Gpu(_) | Self::HeadNotTied => false,
            _ => true,
        }
    }

    /// What it means for a file that was read from the caller's cache.
    pub fn in_stored(self, name: &str) -> Self {
        match self {
            Self::BadFile { cause, .. } | Self::Fetch(FetchError::Damaged { cause, .. }) => {
                Self::Stored {
                    file: name.into(),
                    cause,
                }
            }
            other => other,
        }
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn bad_file(file: impl AsRef<str>, cause: impl ToString) -> Self {
        Self::BadFile {
            file: file.as_ref().to_owned(),
            cause: cause.to_string(),
        }
    }

    /// A file that does not parse. Names the usual impostors, or else gives the parser's `cause`.
    #[cold]
    #[inline(never)]
    pub(crate) fn unparsed(file: impl AsRef<str>, start: &[u8], cause: impl ToString) -> Self {
        let start = start.trim_ascii_start();
        if start.is_empty() {
            Self::bad_file(file, "it is empty")
        } else if start.starts_with(b"<!") || start.starts_with(b"<html") {
            Self::bad_file(file, WEB_PAGE)
        } else if start.starts_with(b"version ") {
            Self::bad_file(file, "it is a Git LFS pointer, not the file itself")
        } else {
            Self::bad_file(file, cause)
        }
    }
}

impl From<photofinish_remote::Error> for Error {
    fn from(error: photofinish_remote::Error) -> Self {
        match error {
            photofinish_remote::Error::Stopped => Self::Stopped,
            photofinish_remote::Error::Failed(message) => Self::Remote(message),
        }
    }
}

impl Error {
    pub fn code(&self) -> FailureCode {
        match self {
            Self::EmptyPrompt
            | Self::PromptTooLong { .. }
            | Self::PromptTooLarge { .. }
            | Self::Setting(_)
            | Self::TextTooShort
            | Self::TokenWithoutRow(_)
            | Self::PartnerTokenizer(_)
            | Self::NoPartner
            | Self::Masked(_)
            | Self::NoTask
            | Self::OnlyAnswers(_)
            | Self::MessageTooLong { .. }
            | Self::NotMasked
            | Self::NotSparse
            | Self::TooManyExperts { .. }
            | Self::BatchTooLarge { .. }
            | Self::CacheFull { .. }
            | Self::DraftsTooLong { .. }
            | Self::Constraint(_)
            | Self::InRow { .. }
            | Self::Remote(_)
            | Self::NoTemplate
            | Self::NoTools
            | Self::Template(_) => FailureCode::Input,
            Self::Gpu(_) => FailureCode::Gpu,
            Self::OutOfOrder => FailureCode::Crash,
            _ => FailureCode::Lane,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error.code(), error.to_string())
    }
}
