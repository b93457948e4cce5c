//! The lanes as the visitor composes them, and the presets.

use photofinish_protocol::{Endpoint, Precision, default_model, default_teacher};

pub const LANE_COUNT: std::ops::RangeInclusive<usize> = 2..=4;
/// The backend of a lane that runs at an endpoint.
pub const REMOTE: &str = "remote";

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
        self.strategy
            .split(';')
            .find_map(|setting| Some(Endpoint::read(setting.split_once('=')?.1.trim())?.1))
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
        Endpoint {
            key: if endpoint.origin() == Some(origin) {
                key.clone()
            } else {
                String::new()
            },
            ..endpoint
        }
    }

    /// Without an address that could hold a key.
    pub fn shareable_strategy(&self) -> String {
        let strategy = self.strategy.trim();
        let is_unsafe = self
            .destination()
            .is_some_and(|endpoint| endpoint.origin().is_none());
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
        Preset {
            id: "int8",
            label: "int8 against f32",
            lanes: || vec![("", Int8, ""), ("", F32, "")],
        },
        Preset {
            id: "teacher",
            label: "Student against teacher",
            lanes: || {
                vec![
                    (default_model(false), F32, ""),
                    (default_teacher(), F32, ""),
                ]
            },
        },
        Preset {
            id: "ladder",
            label: "The ladder",
            lanes: || {
                vec![
                    ("", Mxfp4, ""),
                    ("", Int4, ""),
                    ("", Int8, ""),
                    ("", F32, ""),
                ]
            },
        },
        Preset {
            id: "backends",
            label: "CPU against GPU",
            lanes: || vec![("", Int8, "gpu"), ("", Int8, "cpu")],
        },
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
            lanes
                .iter()
                .map(|&(model, precision, backend)| LaneForm::new(model, precision, backend))
                .collect(),
            lanes.len() - 1,
        )
    }
}
