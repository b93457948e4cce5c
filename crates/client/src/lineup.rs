//! The lanes that a client is asked to load.

use photofinish_protocol::{
    BackendKind, Endpoint, ModelSource, Outline, Partner, Precision, Sameness, Shortcuts, Side,
    Strategy,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendChoice {
    Auto,
    Cpu,
    Gpu,
    Burn,
}

impl BackendChoice {
    pub fn from_name(name: &str) -> Option<Self> {
        let all = [
            ("auto", Self::Auto),
            ("cpu", Self::Cpu),
            ("gpu", Self::Gpu),
            ("burn", Self::Burn),
        ];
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

/// A checked lane.
#[derive(Clone, Debug, PartialEq)]
pub struct LaneSpec {
    pub source: ModelSource,
    pub precision: Precision,
    pub backend: BackendChoice,
    pub endpoint: Option<Endpoint>,
    pub strategy: Strategy,
    pub shortcuts: Shortcuts,
    pub partner: Option<Partner<ModelSource>>,
    /// Whether the partner is the reference of a comparison, and serves no strategy.
    pub is_comparison: bool,
    /// The strategy and the shortcuts as a link has them.
    pub settings: String,
}

impl LaneSpec {
    pub fn plain(source: ModelSource, precision: Precision, backend: BackendChoice) -> Self {
        Self {
            source,
            precision,
            backend,
            endpoint: None,
            strategy: Strategy::Plain,
            shortcuts: Shortcuts::default(),
            partner: None,
            is_comparison: false,
            settings: String::new(),
        }
    }

    /// The models that it loads on this device.
    pub fn sources(&self) -> impl Iterator<Item = &ModelSource> {
        self.endpoint
            .is_none()
            .then_some(&self.source)
            .into_iter()
            .chain(self.partner.as_ref().and_then(Partner::model))
    }

    /// What the user should know, if it asked for f32 and has been given 16 bits.
    pub fn note_on_halving(&self, outline: &Outline) -> Option<String> {
        let title = &self.source.title;
        let precision = outline.precision;
        let effect = if outline.keeps_weights {
            "holds its published weights exactly"
        } else {
            "rounds its weights"
        };
        (self.precision == Precision::F32 && precision != Precision::F32).then(|| {
            format!(
                "{title} would not fit in f32, so that lane runs in {precision}, which {effect}."
            )
        })
    }

    /// Where it sends the prompt.
    pub fn destination(&self) -> Option<&Endpoint> {
        self.endpoint
            .as_ref()
            .or(self.partner.as_ref().and_then(Partner::endpoint))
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

    /// An endpoint shows no predictions, and an encoder predicts no next token.
    pub fn has_lens(&self, lane: usize, outline: Option<&Outline>) -> bool {
        let is_encoder =
            self.lanes[lane].strategy.unmasks() || outline.is_some_and(Outline::picks_answers);
        !self.is_remote(lane) && !is_encoder
    }

    pub fn has_own_files(&self) -> bool {
        self.sources()
            .iter()
            .flat_map(|source| &source.files)
            .any(|file| file.is_local())
    }

    pub fn has_remote_lane(&self) -> bool {
        self.lanes.iter().any(|lane| lane.endpoint.is_some())
    }

    /// Whether the lane's token ids mean what the reference's do.
    pub fn has_reference_tokenizer<'a>(
        &self,
        lane: usize,
        outline: impl Fn(usize) -> Option<&'a Outline>,
    ) -> bool {
        let vocabulary = |lane| outline(lane).map(|outline| &outline.vocabulary);
        lane == self.reference
            || (vocabulary(lane) == vocabulary(self.reference) && !self.is_remote(lane))
    }

    /// Whether the lane is `Sameness::SameQuantized` with the reference. `opened` gives a lane's
    /// outline and its backend.
    pub fn has_same_weights<'a>(
        &self,
        lane: usize,
        opened: impl Fn(usize) -> Option<(&'a Outline, BackendKind)>,
    ) -> bool {
        let side = |lane: usize| {
            let (outline, backend) = opened(lane)?;
            Some(Side {
                outline,
                backend,
                experts: self.lanes[lane].strategy.experts(),
                kv: self.lanes[lane].shortcuts.kv,
            })
        };
        let Some((ours, theirs)) = side(lane).zip(side(self.reference)) else {
            return false;
        };
        lane != self.reference
            && self.lanes[lane].source == self.lanes[self.reference].source
            && Sameness::within_one_model(ours, theirs) == Sameness::SameQuantized
    }

    /// Every lane but the reference.
    pub fn rivals(&self) -> impl Iterator<Item = usize> + use<> {
        let reference = self.reference;
        (0..self.lanes.len()).filter(move |&lane| lane != reference)
    }
}
