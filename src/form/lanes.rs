//! Which lanes race: as the visitor composes them, as presets, and once checked.

use photofinish_protocol::{
    BackendKind, Endpoint, ModelSource, Outline, Partner, Precision, Strategy, default_model, default_teacher,
};

pub const LANE_COUNT: std::ops::RangeInclusive<usize> = 2..=4;
/// The backend of a lane that runs at an endpoint.
pub const REMOTE: &str = "remote";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendChoice {
    Auto,
    Cpu,
    Gpu,
    Burn,
}

impl BackendChoice {
    pub fn from_name(name: &str) -> Option<Self> {
        let all = [("auto", Self::Auto), ("cpu", Self::Cpu), ("gpu", Self::Gpu), ("burn", Self::Burn)];
        all.iter().find(|one| one.0 == name).map(|one| one.1)
    }

    /// `None` for `auto`.
    pub fn kind(self) -> Option<BackendKind> {
        match self {
            Self::Auto => None,
            Self::Cpu => Some(BackendKind::Cpu),
            Self::Gpu => Some(BackendKind::Gpu),
            Self::Burn => Some(BackendKind::Burn),
        }
    }
}

/// A lane as composed. An empty model or backend is the form's own.
#[derive(Clone, Debug, PartialEq)]
pub struct LaneForm {
    pub model: String,
    pub precision: Precision,
    pub backend: String,
    /// Without its key.
    pub endpoint: Endpoint,
    /// The origin that a key was typed for, and that key. It also serves a remote partner.
    pub key: (String, String),
    /// Settings such as `draft=int8`.
    pub strategy: String,
}

impl LaneForm {
    pub fn new(model: &str, precision: Precision, backend: &str) -> Self {
        Self {
            model: model.to_owned(),
            precision,
            backend: backend.to_owned(),
            endpoint: Endpoint::default(),
            key: Default::default(),
            strategy: String::new(),
        }
    }

    /// Where it sends the prompt, as a remote lane or to a remote partner.
    pub fn destination(&self) -> Option<Endpoint> {
        if self.backend == REMOTE {
            return Some(self.endpoint.clone());
        }
        self.strategy.split(';').find_map(|setting| Some(Endpoint::read(setting.split_once('=')?.1.trim())?.1))
    }

    pub fn origin(&self) -> Option<String> {
        self.destination()?.origin().map(str::to_owned)
    }

    pub fn set_key(&mut self, key: String) {
        self.key = (self.origin().unwrap_or_default(), key);
    }

    /// With the key, if that was typed for its origin.
    pub fn with_key(&self, endpoint: Endpoint) -> Endpoint {
        let (origin, key) = &self.key;
        Endpoint { key: if endpoint.origin() == Some(origin) { key.clone() } else { String::new() }, ..endpoint }
    }

    /// Without an address that could hold a key.
    pub fn shareable_strategy(&self) -> String {
        let strategy = self.strategy.trim();
        let is_unsafe = self.destination().is_some_and(|endpoint| endpoint.origin().is_none());
        strategy
            .find("remote@")
            .filter(|_| is_unsafe)
            .map_or(strategy, |at| &strategy[..at + "remote@".len()])
            .to_owned()
    }
}

pub struct Preset {
    /// What a link calls it.
    pub id: &'static str,
    pub label: &'static str,
    /// The model, the precision and the backend of each lane. The last is the reference.
    lanes: fn() -> Vec<(&'static str, Precision, &'static str)>,
}

pub const PRESETS: [Preset; 5] = {
    use Precision::{F32, Int4, Int8, Mxfp4};
    [
        Preset { id: "int8", label: "int8 against f32", lanes: || vec![("", Int8, ""), ("", F32, "")] },
        Preset {
            id: "teacher",
            label: "Student against teacher",
            lanes: || vec![(default_model(false), F32, ""), (default_teacher(), F32, "")],
        },
        Preset {
            id: "ladder",
            label: "The ladder",
            lanes: || vec![("", Mxfp4, ""), ("", Int4, ""), ("", Int8, ""), ("", F32, "")],
        },
        Preset { id: "backends", label: "CPU against GPU", lanes: || vec![("", Int8, "gpu"), ("", Int8, "cpu")] },
        Preset {
            id: "kernels",
            label: "Tuned against plain burn",
            lanes: || vec![("", F32, "gpu"), ("", F32, "burn")],
        },
    ]
};

impl Preset {
    /// The lanes, and which is the reference.
    pub fn lanes(&self) -> (Vec<LaneForm>, usize) {
        let lanes = (self.lanes)();
        (
            lanes.iter().map(|&(model, precision, backend)| LaneForm::new(model, precision, backend)).collect(),
            lanes.len() - 1,
        )
    }
}

/// A checked lane.
#[derive(Clone, Debug, PartialEq)]
pub struct LaneSpec {
    pub source: ModelSource,
    pub precision: Precision,
    pub backend: BackendChoice,
    pub endpoint: Option<Endpoint>,
    pub strategy: Strategy,
    pub partner: Option<Partner<ModelSource>>,
    /// The strategy as a link has it.
    pub settings: String,
}

impl LaneSpec {
    pub fn plain(source: ModelSource, precision: Precision, backend: BackendChoice) -> Self {
        let (endpoint, strategy, partner, settings) = Default::default();
        Self { source, precision, backend, endpoint, strategy, partner, settings }
    }

    /// The models that it loads on this device.
    pub fn sources(&self) -> impl Iterator<Item = &ModelSource> {
        self.endpoint
            .is_none()
            .then_some(&self.source)
            .into_iter()
            .chain(self.partner.as_ref().and_then(Partner::model))
    }

    /// Where it sends the prompt.
    pub fn destination(&self) -> Option<&Endpoint> {
        self.endpoint.as_ref().or(self.partner.as_ref().and_then(Partner::endpoint))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lineup {
    pub lanes: Vec<LaneSpec>,
    pub reference: usize,
}

impl Lineup {
    /// Each model that runs on this device, once.
    pub fn sources(&self) -> Vec<&ModelSource> {
        let mut sources = Vec::new();
        for source in self.lanes.iter().flat_map(LaneSpec::sources) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }

    pub fn is_remote(&self, lane: usize) -> bool {
        self.lanes[lane].endpoint.is_some()
    }

    /// An endpoint shows no predictions, and a masked model predicts no next token.
    pub fn has_lens(&self, lane: usize) -> bool {
        !self.is_remote(lane) && !self.lanes[lane].strategy.unmasks()
    }

    pub fn has_own_files(&self) -> bool {
        self.sources().iter().flat_map(|source| &source.files).any(|file| file.is_local())
    }

    pub fn has_remote_lane(&self) -> bool {
        self.lanes.iter().any(|lane| lane.endpoint.is_some())
    }

    /// Whether the lane's token ids mean what the reference's do.
    pub fn has_reference_tokenizer<'a>(&self, lane: usize, outline: impl Fn(usize) -> Option<&'a Outline>) -> bool {
        let vocabulary = |lane| outline(lane).map(|outline| &outline.vocabulary);
        lane == self.reference || (vocabulary(lane) == vocabulary(self.reference) && !self.is_remote(lane))
    }

    /// Whether the lane runs the very values of the reference's quantized file, on the same backend. A quality figure
    /// would then pass for the cost of quantizing, and be next to nothing.
    pub fn has_same_weights<'a>(
        &self,
        lane: usize,
        instance: impl Fn(usize) -> Option<(&'a Outline, BackendKind)>,
    ) -> bool {
        let Some(((ours, our_backend), (theirs, their_backend))) = instance(lane).zip(instance(self.reference)) else {
            return false;
        };
        (lane != self.reference && self.lanes[lane].source == self.lanes[self.reference].source)
            && self.lanes[lane].strategy.experts() == self.lanes[self.reference].strategy.experts()
            && (our_backend == their_backend
                && theirs.quantized.is_some()
                // A hosted model has a file for each precision.
                && ours.quantized == theirs.quantized
                && ours.keeps_weights
                && theirs.keeps_weights)
    }

    /// Every lane but the reference.
    pub fn rivals(&self) -> impl Iterator<Item = usize> + use<> {
        let reference = self.reference;
        (0..self.lanes.len()).filter(move |&lane| lane != reference)
    }
}
