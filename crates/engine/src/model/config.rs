//! What a model's files state about it, in the same terms for `config.json` and for GGUF.

use photofinish_protocol::{ModelFile, TokenId};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::rotary::{RotaryScaling, Turning};
use super::sizes::Sizes;
use super::spec::{Encoder, HeadSpec};
use crate::Error;
use crate::task::Task;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub sizes: Sizes,
    pub norm_epsilon: f32,
    /// Of the angles by which queries and keys turn with their position (RoPE), in a family that
    /// turns them.
    pub rotary_base: Option<f32>,
    pub rotary_scaling: RotaryScaling,
    /// The attention scale, where it is not the root of the head width.
    pub score_divisor: Option<f32>,
    pub windows: Option<Windows>,
    pub multipliers: Multipliers,
    /// By layer, in a family that lists them.
    pub kinds: Option<Vec<LayerKind>>,
    /// How many positions a convolution reads, its own included.
    pub taps: Option<usize>,
    /// In the layers that have no window.
    pub turning: Turning,
    /// Whether a norm follows each block, in a family where only some models have that.
    pub has_output_norms: bool,
    pub encoder: Option<Encoder>,
    /// Whether an encoder has the head of a masked language model.
    pub fills_masks: bool,
    pub task: Option<Task>,
    /// Whether the token table is also the vocabulary projection.
    pub tied: bool,
    pub end_tokens: Vec<TokenId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Multipliers {
    pub embedding: f32,
    /// Of what a block adds to the residual stream.
    pub residual: f32,
    pub logit_divisor: f32,
}

impl Default for Multipliers {
    fn default() -> Self {
        Self {
            embedding: 1.0,
            residual: 1.0,
            logit_divisor: 1.0,
        }
    }
}

/// What a layer mixes positions with, in a family whose config lists that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayerKind {
    Attention,
    /// Attention within the config's `windows`, whatever their period.
    Sliding,
    /// Attention whose queries and keys do not turn.
    Unrotated,
    Convolution,
    Recurrence,
}

impl LayerKind {
    /// Those of a config's `layer_types`, given what the family calls each of its own.
    pub fn read(names: &[String], known: &[(&str, Self)]) -> Result<Vec<Self>, Error> {
        let kind = |name: &String| {
            let found = known.iter().find(|(known, _)| known == name);
            let unknown = || Error::Unsupported(format!("layers of the type “{name}”"));
            found.map(|&(_, kind)| kind).ok_or_else(unknown)
        };
        names.iter().map(kind).collect()
    }

    /// By a rule of the layer's index. A count over the limit is refused later.
    pub fn each(layers: usize, rule: impl Fn(usize) -> Self) -> Vec<Self> {
        (0..layers.min(1024)).map(rule).collect()
    }

    /// `other`, but `self` in each `period`th layer.
    pub fn every(self, period: usize, other: Self, layers: usize) -> Vec<Self> {
        Self::each(layers, |index| match (index + 1).is_multiple_of(period) {
            true => self,
            false => other,
        })
    }
}

/// Sliding windows: every layer but each `period`th attends to only the latest `tokens`, and turns
/// by a base of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Windows {
    pub tokens: usize,
    pub period: usize,
    pub rotary_base: f32,
}

impl Windows {
    pub fn covers(self, layer: usize) -> bool {
        !(layer + 1).is_multiple_of(self.period)
    }
}

impl Config {
    pub fn kind(&self, layer: usize) -> LayerKind {
        let kinds = self.kinds.as_ref();
        kinds.map_or(LayerKind::Attention, |kinds| kinds[layer])
    }

    pub fn head(&self) -> HeadSpec {
        match self.encoder {
            Some(_) if self.fills_masks => HeadSpec::Masked,
            Some(_) => self
                .task
                .as_ref()
                .and_then(Task::head)
                .unwrap_or(HeadSpec::States),
            None if self.tied => HeadSpec::Tied,
            None => HeadSpec::Untied,
        }
    }

    pub fn check(&self, file: &str) -> Result<(), Error> {
        self.sizes.check(file)?;
        if let Some(fault) = self.fault() {
            return Err(Error::bad_file(file, fault));
        }
        if let Some(taps) = self.taps
            && !(1..=16).contains(&taps)
        {
            let what = format!("a convolution over {taps} positions (the range is 1 to 16)");
            return Err(Error::Unsupported(what));
        }
        if let Some(encoder) = self.encoder {
            /// A pass has all of a text at once, so its memory grows with this.
            const MOST_POSITIONS: usize = 4098;
            let positions = encoder.first_position.saturating_add(self.sizes.context);
            refuse(&[
                (
                    "max_position_embeddings over 4,098",
                    positions > MOST_POSITIONS,
                ),
                ("type_vocab_size over 16", encoder.token_types > 16),
            ])?;
        }
        if self.windows.is_some() && self.rotary_scaling != RotaryScaling::None {
            let what = "RoPE scaling beside sliding windows";
            return Err(Error::Unsupported(what.into()));
        }
        if self.turning != Turning::All && self.rotary_scaling != RotaryScaling::None {
            let what = "RoPE scaling beside partial rotation";
            return Err(Error::Unsupported(what.into()));
        }
        let local_base = self.windows.map(|windows| windows.rotary_base);
        for base in self.rotary_base.into_iter().chain(local_base) {
            if !(1.0..f32::INFINITY).contains(&base) {
                return Err(Error::bad_file(file, format!("its rope_theta is {base}")));
            }
        }
        self.rotary_scaling.check(file)
    }

    /// A value that no model has.
    fn fault(&self) -> Option<&'static str> {
        if !(self.norm_epsilon > 0.0 && self.norm_epsilon < 1.0) {
            return Some("its norm's epsilon is not between 0 and 1");
        }
        if let Some(divisor) = self.score_divisor
            && !(1e-3..1e6).contains(&divisor)
        {
            return Some("its attention scale is out of range");
        }
        let own = self.multipliers;
        let all = [own.embedding, own.residual, own.logit_divisor];
        if !all.iter().all(|value| (1e-6..1e6).contains(value)) {
            return Some("one of its multipliers is out of range");
        }
        if let Some(kinds) = &self.kinds
            && kinds.len() != self.sizes.layers
        {
            return Some("its list of the layers' kinds is not as long as it has layers");
        }
        let mut kinds = self.kinds.iter().flatten();
        if self.sizes.recurrent.heads == 0 && kinds.any(|&kind| kind == LayerKind::Recurrence) {
            return Some("its recurrent layers have no heads");
        }
        let pairs = self.sizes.head_width / 2;
        if !(1..=pairs).contains(&self.turning.counts(pairs).0) {
            return Some("the share of a head that rotates is out of range");
        }
        if let Some(windows) = self.windows
            && (windows.tokens == 0 || windows.period == 0)
        {
            return Some("its sliding window, or the pattern of that, is 0");
        }
        self.task.as_ref()?.fault(self.encoder.is_some())
    }
}

/// Reads a `config.json`. An absent key takes its value from the JSON of `defaults`, as it would in
/// transformers.
pub fn parse<T: DeserializeOwned>(json: Value, defaults: &str) -> Result<T, Error> {
    // Each family gets a copy of this function, and one that only borrows the JSON is smaller.
    with_defaults(json, defaults)
        .and_then(|json| T::deserialize(&json))
        .map_err(|cause| Error::bad_file(ModelFile::Config, cause))
}

fn with_defaults(mut json: Value, defaults: &str) -> serde_json::Result<Value> {
    if let (Value::Object(given), Value::Object(defaults)) =
        (&mut json, serde_json::from_slice(defaults.as_bytes())?)
    {
        for (key, value) in defaults {
            _ = given.entry(key).or_insert(value);
        }
    }
    Ok(json)
}

/// Fails on the first option that is set, since ignoring it would give wrong answers.
pub fn refuse(options: &[(&str, bool)]) -> Result<(), Error> {
    let set = options.iter().find(|(_, is_set)| *is_set);
    set.map_or(Ok(()), |(option, _)| {
        Err(Error::Unsupported(format!("the option {option}")))
    })
}

/// The spellings of `eos_token_id`.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum EndTokens {
    None,
    One(TokenId),
    Several(Vec<TokenId>),
}

impl EndTokens {
    pub fn into_vec(self) -> Vec<TokenId> {
        match self {
            Self::None => Vec::new(),
            Self::One(id) => vec![id],
            Self::Several(ids) => ids,
        }
    }
}

/// Those of a `generation_config.json`.
pub fn read_end_tokens(bytes: &[u8]) -> Result<Vec<TokenId>, Error> {
    let json = serde_json::from_slice::<Value>(bytes);
    let tokens = json.and_then(|json| EndTokens::deserialize(&json["eos_token_id"]));
    tokens
        .map(EndTokens::into_vec)
        .map_err(|cause| Error::unparsed(ModelFile::GenerationConfig, bytes, cause))
}
