//! The newest fairly timed race that an estimate can start from: in the history, or of a widget in
//! this document.

use leptos::prelude::*;
use photofinish_protocol::{BackendKind, Precision, default_model};
use serde::Deserialize;

use crate::browser::history;
use crate::form::Form;
use crate::form::lanes::LaneForm;
use crate::state::findings::timed::TimedLane;
use crate::views::console::fair_reports;

#[derive(Clone, PartialEq)]
pub struct PastRace {
    pub at_ms: f64,
    /// Those that decoded plainly on this device.
    pub lanes: Vec<TimedLane>,
}

/// The parts of a report that count here. A stored one has been checked only as far as a replay
/// needs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    fairly_timed: bool,
    lanes: Vec<ReportedLane>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReportedLane {
    model: String,
    precision: Option<Precision>,
    backend: BackendKind,
    strategy: Option<String>,
    weight_bytes: Option<f64>,
    active_bytes: Option<f64>,
    ttft_ms: f64,
    decode_tokens_per_s: Option<f64>,
    /// The reference has none.
    lens: Option<ReportedLens>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReportedLens {
    top1_agreement: Option<f64>,
}

impl Report {
    /// Each lane's share of top tokens that are the best lane's. That is the reference, unless its
    /// own f32 raced against it.
    fn agreements(&self) -> Vec<Option<f64>> {
        let own = |lane: &ReportedLane| {
            lane.lens
                .as_ref()
                .map_or(Some(1.0), |lens| lens.top1_agreement)
        };
        let is_f32 = |lane: &ReportedLane| lane.precision == Some(Precision::F32);
        let rounded = self
            .lanes
            .iter()
            .find(|lane| lane.lens.is_none() && !is_f32(lane));
        let better = rounded.and_then(|rounded| {
            self.lanes
                .iter()
                .find(|lane| lane.model == rounded.model && is_f32(lane))
        });
        let agreement = |lane: &ReportedLane| match better {
            None => own(lane),
            Some(better) if lane.lens.is_none() => own(better),
            Some(better) => std::ptr::eq(lane, better).then_some(1.0),
        };
        self.lanes.iter().map(agreement).collect()
    }

    fn plain_lanes(&self) -> Vec<TimedLane> {
        let timed = |(lane, agreement): (&ReportedLane, Option<f64>)| {
            Some(TimedLane {
                model: lane.model.clone(),
                precision: lane
                    .precision
                    .filter(|_| self.fairly_timed && lane.strategy.is_none())?,
                backend: lane.backend,
                ttft_ms: lane.ttft_ms,
                rate: lane.decode_tokens_per_s.filter(|&rate| rate > 0.0)?,
                bytes: lane
                    .active_bytes
                    .or(lane.weight_bytes)
                    .filter(|&bytes| bytes > 0.0)?,
                bandwidth: None,
                agreement,
            })
        };
        self.lanes
            .iter()
            .zip(self.agreements())
            .filter_map(timed)
            .collect()
    }
}

fn newest(reports: impl Iterator<Item = (f64, Report)>, least_lanes: usize) -> Option<PastRace> {
    let races = reports.map(|(at_ms, report)| PastRace {
        at_ms,
        lanes: report.plain_lanes(),
    });
    races
        .filter(|race| race.lanes.len() >= least_lanes)
        .max_by(|one, other| one.at_ms.total_cmp(&other.at_ms))
}

/// The newest race with this many plain lanes, kept up to date.
pub fn follow(least_lanes: usize) -> RwSignal<Option<PastRace>> {
    let find = move || {
        let kept = history::all()
            .into_iter()
            .map(|kept| (kept.race.time(), kept.race.report()));
        let read = |(at_ms, report)| Some((at_ms, serde_wasm_bindgen::from_value(report).ok()?));
        newest(kept.chain(fair_reports()).filter_map(read), least_lanes)
    };
    let past = RwSignal::new(find());
    let listeners = ["result", "storage"]
        .map(|name| window_event_listener_untyped(name, move |_| past.set(find())));
    on_cleanup(move || listeners.into_iter().for_each(|listener| listener.remove()));
    past
}

impl PastRace {
    /// Its lanes, to be timed anew. A model that the visitor has chosen since wins over them.
    pub fn lanes_for(&self, form: &Form) -> Option<Vec<LaneForm>> {
        let model = form.model.trim();
        let is_chosen =
            model != default_model(form.is_chat) || form.given.iter().any(|name| name == "model");
        let has_one_backend = self
            .lanes
            .iter()
            .all(|lane| lane.backend == self.lanes[0].backend);
        let lane = |lane: &TimedLane| {
            LaneForm::new(
                if lane.model == model { "" } else { &lane.model },
                lane.precision,
                if has_one_backend {
                    ""
                } else {
                    lane.backend.name()
                },
            )
        };
        let lanes: Vec<_> = self.lanes.iter().map(lane).collect();
        let is_wanted = !is_chosen || lanes.iter().any(|lane| lane.model.is_empty());
        // Opened files may be gone.
        (lanes.len() > 1 && is_wanted && lanes.iter().all(|lane| form.spec(lane, "").is_ok()))
            .then_some(lanes)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each lane has a precision, and its agreement unless it is the reference.
    fn report(is_fair: bool, lanes: &[(&str, Option<f64>)]) -> Report {
        let lane = |&(precision, same): &(&str, Option<f64>)| {
            let lens = same.map(|same| json!({ "top1Agreement": same }));
            json!({ "model": "a/b", "precision": precision, "backend": "cpu", "weightBytes": 9, "ttftMs": 1, "decodeTokensPerS": 5, "lens": lens })
        };
        serde_json::from_value(
            json!({ "fairlyTimed": is_fair, "lanes": lanes.iter().map(lane).collect::<Vec<_>>() }),
        )
        .unwrap()
    }

    #[test]
    fn a_later_race_that_is_unfair_or_too_small_does_not_hide_a_fair_one() {
        let pair = [("int8", Some(0.9)), ("f32", None)];
        let reports = [
            (1.0, report(true, &pair)),
            (2.0, report(true, &pair)),
            (3.0, report(false, &pair)),
            (4.0, report(true, &pair[..1])),
        ];
        let past = newest(reports.into_iter(), 2).unwrap();
        assert_eq!(past.at_ms, 2.0);
        let model = |given| {
            past.lanes_for(&Form::from_pairs(&[("model", given)]))
                .map(|lanes| lanes[0].model.clone())
        };
        assert_eq!(
            ["", "a/b", "gpt2"].map(model),
            [Some("a/b".into()), Some(String::new()), None]
        );
    }

    #[test]
    fn a_mixture_of_experts_counts_by_the_bytes_that_a_token_reads() {
        let mut report = report(true, &[("int8", Some(0.9)), ("f32", None)]);
        report.lanes[0].active_bytes = Some(3.0);
        assert_eq!(
            report
                .plain_lanes()
                .iter()
                .map(|lane| lane.bytes)
                .collect::<Vec<_>>(),
            [3.0, 9.0]
        );
    }

    #[test]
    fn f32_is_never_discounted_against_its_own_rounding() {
        assert_eq!(
            report(true, &[("f32", None), ("int8", Some(0.9))]).agreements(),
            [Some(1.0), Some(0.9)]
        );
        assert_eq!(
            report(
                true,
                &[("f32", Some(0.9)), ("int4", Some(0.7)), ("int8", None)]
            )
            .agreements(),
            [Some(1.0), None, Some(0.9)]
        );
    }
}
