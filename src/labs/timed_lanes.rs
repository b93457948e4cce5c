//! The speeds that an estimate starts from: those of the visitor's last race, or of lanes that are
//! timed anew.

use photofinish_client::Interruption;
use photofinish_protocol::bench::Spread;
use photofinish_protocol::requests::{Probe, Time};
use photofinish_protocol::{BackendKind, FailureCode};

use super::experiment::Experiment;
use super::past_race::PastRace;
use crate::form::start::Start;
use crate::runner::LaneSet;
use crate::state::findings::timed::{Timed, TimedLane};
use crate::state::race::Event;

const ROUNDS: usize = 3;

impl TimedLane {
    pub fn name(&self) -> String {
        let place = match self.backend {
            BackendKind::Gpu => " on the GPU",
            BackendKind::Burn => " in plain burn",
            _ => "",
        };
        format!("{} {}{place}", self.model, self.precision)
    }
}

impl Timed {
    /// The newer of the two. A measurement takes the race's agreements only if all its lanes were
    /// in that race.
    pub fn newer(measured: Option<&Self>, past: Option<&PastRace>) -> Self {
        let raced = past.map(|past| past.lanes.clone()).unwrap_or_default();
        let Some(mut measured) = measured
            .filter(|measured| measured.measured_ms > past.map(|past| past.at_ms))
            .cloned()
        else {
            return Self {
                lanes: raced,
                measured_ms: None,
                ..Timed::default()
            };
        };
        let twin = |lane: &TimedLane| {
            raced
                .iter()
                .find(|other| (&other.model, other.precision) == (&lane.model, lane.precision))
        };
        if measured.lanes.iter().all(|lane| twin(lane).is_some()) {
            for lane in &mut measured.lanes {
                lane.agreement = twin(lane).and_then(|twin| twin.agreement);
            }
        }
        measured
    }

    pub fn origin(&self) -> &'static str {
        if self.measured_ms.is_some() {
            "Measured just now"
        } else {
            "From your last fair race"
        }
    }
}

/// Times each lane alone, and how fast its weights can be read, in turns. Each figure is a median.
pub async fn run(
    lanes: &LaneSet<'_>,
    Experiment { start, .. }: &Experiment,
) -> Result<(), Interruption> {
    let start = Start {
        max_tokens: start.max_tokens.max(16),
        ..start.clone()
    };
    let count = lanes.lanes().len();
    let mut runs = vec![Vec::new(); count];
    for round in 0..ROUNDS {
        let mut timed = Vec::new();
        for (lane, runs) in runs.iter_mut().enumerate() {
            lanes.emit(Event::Advanced(round * count + lane, ROUNDS * count));
            let Some(limit) = lanes.ask_quietly(lane, Probe).await? else {
                let message = "This lab needs to know how fast a lane’s weights can be read, \
                               which plain burn cannot tell. Choose another backend.";
                return Err(Interruption::failure(FailureCode::Input, message));
            };
            let answer = lanes
                .ask_quietly(lane, Time(lanes.request(lane, &start)))
                .await?;
            runs.push([
                Some(answer.timing.ttft_ms),
                answer.timing.decode_tokens_per_s,
                Some(limit.bytes as f64 * limit.tokens_per_s),
            ]);
            let [ttft_ms, rate, bandwidth] = [0, 1, 2]
                .map(|figure| Some(Spread::of(runs.iter().filter_map(|run| run[figure]))?.median));
            let model = lanes.lineup.lanes[lane].source.id.clone();
            let precision = lanes.outline(lane).precision;
            let backend = lanes.backend(lane);
            let bytes = limit.bytes as f64;
            timed.extend(ttft_ms.zip(rate).map(|(ttft_ms, rate)| TimedLane {
                model,
                precision,
                backend,
                ttft_ms,
                rate,
                bytes,
                bandwidth,
                agreement: None,
            }));
        }
        lanes.find(|found| {
            *found = Timed {
                lanes: timed,
                measured_ms: Some(js_sys::Date::now()),
                ..Timed::default()
            }
        });
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use photofinish_protocol::Precision;

    use super::*;

    pub fn lane(model: &str, precision: Precision, rate: f64, agreement: Option<f64>) -> TimedLane {
        TimedLane {
            model: model.into(),
            precision,
            backend: BackendKind::Cpu,
            ttft_ms: 50.0,
            rate,
            bytes: 1e8,
            bandwidth: None,
            agreement,
        }
    }

    #[test]
    fn the_newer_figures_count_and_one_models_agreement_is_not_anothers() {
        let past = PastRace {
            at_ms: 5.0,
            lanes: vec![lane("a", Precision::Int8, 1.0, Some(0.5))],
        };
        for (model, at_ms, expected) in [
            ("a", 4.0, (1.0, Some(0.5))),
            ("a", 6.0, (2.0, Some(0.5))),
            ("b", 6.0, (2.0, None)),
        ] {
            let measured = Timed {
                lanes: vec![lane(model, Precision::Int8, 2.0, None)],
                measured_ms: Some(at_ms),
                ..Timed::default()
            };
            let TimedLane {
                rate, agreement, ..
            } = Timed::newer(Some(&measured), Some(&past)).lanes[0];
            assert_eq!((rate, agreement), expected);
        }
    }
}
