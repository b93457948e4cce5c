//! Which lanes race: as the visitor composes them, as presets, and once checked.

use photofinish_protocol::{ModelSource, Precision};

pub const LANE_COUNT: std::ops::RangeInclusive<usize> = 2..=4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendWish {
    Auto,
    Cpu,
    Gpu,
}

impl BackendWish {
    pub fn from_name(name: &str) -> Option<Self> {
        [("auto", Self::Auto), ("cpu", Self::Cpu), ("gpu", Self::Gpu)].iter().find(|one| one.0 == name).map(|one| one.1)
    }
}

/// A lane as composed. An empty model or backend is the form's own.
#[derive(Clone, Debug, PartialEq)]
pub struct LaneForm {
    pub model: String,
    pub precision: Precision,
    pub backend: String,
}

pub struct Preset {
    /// What a link calls it.
    pub id: &'static str,
    pub label: &'static str,
    /// The model, the precision and the backend of each lane. The last is the reference.
    lanes: &'static [(&'static str, Precision, &'static str)],
}

pub const PRESETS: [Preset; 4] = {
    use Precision::{F32, Int4, Int8, Mxfp4};
    [
        Preset { id: "int8", label: "int8 against f32", lanes: &[("", Int8, ""), ("", F32, "")] },
        Preset {
            id: "teacher",
            label: "Student against teacher",
            lanes: &[("distilgpt2", F32, ""), ("gpt2", F32, "")],
        },
        Preset {
            id: "ladder",
            label: "The ladder",
            lanes: &[("", Mxfp4, ""), ("", Int4, ""), ("", Int8, ""), ("", F32, "")],
        },
        Preset { id: "backends", label: "CPU against GPU", lanes: &[("", Int8, "gpu"), ("", Int8, "cpu")] },
    ]
};

impl Preset {
    /// The lanes, and which is the reference.
    pub fn lanes(&self) -> (Vec<LaneForm>, usize) {
        let lane = |&(model, precision, backend): &(&str, _, &str)| LaneForm {
            model: model.to_owned(),
            precision,
            backend: backend.to_owned(),
        };
        (self.lanes.iter().map(lane).collect(), self.lanes.len() - 1)
    }
}

/// A checked lane.
#[derive(Clone, Debug, PartialEq)]
pub struct LaneWish {
    pub source: ModelSource,
    pub precision: Precision,
    pub backend: BackendWish,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lineup {
    pub lanes: Vec<LaneWish>,
    pub reference: usize,
}

impl Lineup {
    /// Each model once.
    pub fn sources(&self) -> Vec<&ModelSource> {
        let mut sources = Vec::new();
        for lane in &self.lanes {
            if !sources.contains(&&lane.source) {
                sources.push(&lane.source);
            }
        }
        sources
    }

    /// Every lane but the reference.
    pub fn rivals(&self) -> impl Iterator<Item = usize> + use<> {
        let reference = self.reference;
        (0..self.lanes.len()).filter(move |&lane| lane != reference)
    }
}
