//! How fast a model decodes on this device's GPU and on its CPU, which `auto` goes by: stored
//! format version 1.
//!
//! `localStorage` holds a `Record` as JSON under `photofinish/contest/v1/MODEL`. All precisions of
//! a model share it, so that they run on one backend.

use std::cell::RefCell;
use std::collections::HashMap;

use js_sys::Date;
use photofinish_protocol::{BackendKind, Precision, figures};
use serde::{Deserialize, Serialize};

use crate::scope::{global, local_storage, property, user_agent};

const PREFIX: &str = "photofinish/contest/v1/";
/// Drivers change, and nothing tells a page so.
const KEPT_MS: f64 = 30.0 * 24.0 * 3600.0 * 1000.0;

thread_local! {
    /// For a worker, for a page that may store nothing, and for what was measured in a hidden tab.
    static THIS_VISIT: RefCell<HashMap<String, Record>> = RefCell::default();
}

#[derive(Clone, Debug, PartialEq)]
pub struct BackendTrial {
    model: String,
    /// All else that the outcome depends on.
    device: String,
}

/// Decode speeds in tokens per second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paces {
    pub precision: Precision,
    pub gpu: Option<f64>,
    /// `None` if the CPU could not hold the model.
    pub cpu: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    device: String,
    /// In milliseconds since 1970.
    measured: f64,
    paces: Paces,
}

impl Paces {
    pub fn winner(self) -> BackendKind {
        if self.cpu > self.gpu {
            BackendKind::Cpu
        } else {
            BackendKind::Gpu
        }
    }

    pub fn sentence(self, title: &str) -> String {
        let Self {
            precision,
            gpu,
            cpu,
        } = self;
        let Some([gpu, cpu]) = gpu
            .zip(cpu)
            .map(|rates| <[_; 2]>::from(rates).map(figures::rate))
        else {
            return format!("{title} could not be timed on both the GPU and the CPU.");
        };
        let winner = if self.winner() == BackendKind::Cpu {
            "CPU"
        } else {
            "GPU"
        };
        format!(
            "The lanes run on the {winner}, which was faster here: in a short trial, {title} in \
             {precision} wrote {gpu} tokens/s on the GPU and {cpu} on the CPU."
        )
    }
}

impl BackendTrial {
    pub fn new(model: &str, adapter: &str, threads: usize) -> Self {
        let browser = user_agent();
        Self {
            model: model.to_owned(),
            device: format!(
                "{}/{adapter}/{threads}/{browser}",
                env!("CARGO_PKG_VERSION")
            ),
        }
    }

    fn key(&self) -> String {
        format!("{PREFIX}{}", self.model)
    }

    pub fn recall(&self) -> Option<Paces> {
        let stored = || serde_json::from_str(&local_storage()?.get_item(&self.key()).ok()??).ok();
        let record: Record = THIS_VISIT
            .with_borrow(|records| records.get(&self.model).cloned())
            .or_else(stored)?;
        (record.device == self.device && (Date::now() - record.measured).abs() < KEPT_MS)
            .then_some(record.paces)
    }

    pub fn remember(&self, paces: Paces) {
        let record = Record {
            device: self.device.clone(),
            measured: Date::now(),
            paces,
        };
        let is_fair = !property(&global("document"), "hidden").is_truthy() && paces.cpu.is_some();
        if let (true, Some(storage), Ok(json)) =
            (is_fair, local_storage(), serde_json::to_string(&record))
        {
            _ = storage.set_item(&self.key(), &json);
        }
        THIS_VISIT.with_borrow_mut(|records| records.insert(self.model.clone(), record));
    }

    pub fn forget(&self) {
        _ = local_storage().map(|storage| storage.remove_item(&self.key()));
        THIS_VISIT.with_borrow_mut(|records| records.remove(&self.model));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_faster_backend_wins_and_both_figures_are_told() {
        let paces = |gpu, cpu| Paces {
            precision: Precision::Int8,
            gpu,
            cpu,
        };
        let winners = [(90.0, Some(120.0)), (120.0, Some(90.0)), (90.0, None)]
            .map(|(gpu, cpu)| paces(Some(gpu), cpu).winner());
        assert_eq!(
            winners,
            [BackendKind::Cpu, BackendKind::Gpu, BackendKind::Gpu]
        );
        let sentence = paces(Some(90.0), Some(120.0)).sentence("M");
        assert!(
            sentence.contains("on the CPU, which")
                && sentence.ends_with("90.0 tokens/s on the GPU and 120 on the CPU.")
        );
    }

    #[test]
    fn a_record_in_format_version_1_reads() {
        let json =
            r#"{"device":"d","measured":1e12,"paces":{"precision":"int8","gpu":812.5,"cpu":95}}"#;
        let paces = Paces {
            precision: Precision::Int8,
            gpu: Some(812.5),
            cpu: Some(95.0),
        };
        assert_eq!(serde_json::from_str::<Record>(json).unwrap().paces, paces);
    }
}
