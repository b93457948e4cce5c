//! The time to a correct result over a chain of steps, for a fast lane and a slow one.

use leptos::prelude::*;
use photofinish_protocol::{Precision, Strategy};

use super::bars::{Bar, bars};
use super::estimate;
use super::inputs::{Basis, Estimate, Input, assumed};
use super::lab::{Lab, Material};
use super::timed_lanes;
use crate::figures::{self, YEAR_MS, duration, percent};
use crate::state::findings::timed::{RightCalls, Timed, TimedLane};
use crate::views::table::{table, texts};

pub static LAB: Lab = Lab {
    name: "worth-it",
    method: "All of this is an estimate from the inputs above. Steps fail independently, so their \
             chances multiply: 80% for a step is about 11% over ten. A check never errs, and what \
             fails it is tried again. Tool time is the same for both lanes, so it dilutes a \
             speed-up. The voice budget includes the time to the first token. For real success \
             rates, run a test set with tools on the page: the lab then starts from its shares of right calls.",
    material: Material::Estimate(&ESTIMATE),
    fields: &[],
    accepts: Strategy::is_plain,
    run: |lanes, experiment| Box::pin(timed_lanes::run(lanes, experiment)),
    draw: estimate::draw,
};

const FAST: usize = 0;
const SLOW: usize = 1;
/// The percentage of right steps that the best lane is assumed to have, and the share of that for a
/// rounded one.
const SUCCESS: f64 = 80.0;
const ROUNDED: f64 = 0.95;

static ESTIMATE: Estimate = Estimate {
    lanes: 2,
    inputs: &[
        Input {
            name: "fast-rate",
            label: "Tokens/s, fast",
            range: 0.001..=1e7,
            usual: |timed, _| speed(timed, FAST, |lane| lane.rate, 100.0),
        },
        Input {
            name: "fast-first",
            label: "First token, ms, fast",
            range: 0.0..=1e7,
            usual: |timed, _| speed(timed, FAST, |lane| lane.ttft_ms, 50.0),
        },
        Input {
            name: "fast-right",
            label: "Right steps, %, fast",
            range: 0.1..=100.0,
            usual: |timed, _| success(timed, FAST),
        },
        Input {
            name: "slow-rate",
            label: "Tokens/s, slow",
            range: 0.001..=1e7,
            usual: |timed, _| speed(timed, SLOW, |lane| lane.rate, 40.0),
        },
        Input {
            name: "slow-first",
            label: "First token, ms, slow",
            range: 0.0..=1e7,
            usual: |timed, _| speed(timed, SLOW, |lane| lane.ttft_ms, 80.0),
        },
        Input {
            name: "slow-right",
            label: "Right steps, %, slow",
            range: 0.1..=100.0,
            usual: |timed, _| success(timed, SLOW),
        },
        Input {
            name: "steps",
            label: "Steps in the chain",
            range: 1.0..=1000.0,
            usual: |_, _| assumed(10.0),
        },
        Input {
            name: "tokens",
            label: "Tokens for a step",
            range: 1.0..=1e6,
            usual: |_, _| assumed(100.0),
        },
        Input {
            name: "tool",
            label: "Tool time for a step, ms",
            range: 0.0..=1e8,
            usual: |_, _| assumed(500.0),
        },
        Input {
            name: "check",
            label: "Time for a check, ms",
            range: 0.0..=1e8,
            usual: |_, _| assumed(1000.0),
        },
        Input {
            name: "voice",
            label: "Voice budget, ms",
            range: 1.0..=1e6,
            usual: |_, _| assumed(450.0),
        },
    ],
    examples: &[],
    verdict: |basis| Ok(verdict(basis)),
    picture,
};

/// The fastest lane or the slowest, of at least two.
fn lane_at(Timed { lanes, .. }: &Timed, side: usize) -> Option<&TimedLane> {
    let all = lanes.iter().filter(|_| lanes.len() > 1);
    let by_rate = |one: &&TimedLane, other: &&TimedLane| other.rate.total_cmp(&one.rate);
    if side == FAST {
        all.min_by(by_rate)
    } else {
        all.max_by(by_rate)
    }
}

fn speed(timed: &Timed, side: usize, figure: fn(&TimedLane) -> f64, stock: f64) -> (f64, String) {
    lane_at(timed, side).map_or((stock, "A stock figure".into()), |lane| {
        (figure(lane), format!("{}: {}", timed.origin(), lane.name()))
    })
}

/// Those of the timed lanes if the test set had both. Before any lane is timed, the one with the
/// fewest bits counts as the fast one.
fn right_calls(timed: &Timed) -> Option<[&RightCalls; 2]> {
    let all = || timed.right_calls.iter();
    let twin = |lane: &TimedLane| {
        all().find(|one| (&one.model, one.precision) == (&lane.model, lane.precision))
    };
    if let Some((fast, slow)) = lane_at(timed, FAST).zip(lane_at(timed, SLOW)) {
        return Some([twin(fast)?, twin(slow)?]);
    }
    let bits = |one: &&RightCalls| one.precision.bits();
    Some([all().min_by_key(bits)?, all().max_by_key(bits)?]).filter(|_| all().count() > 1)
}

/// It goes by what the lane is, and not by how fast it is.
fn success(timed: &Timed, side: usize) -> (f64, String) {
    if let Some(RightCalls {
        model,
        precision,
        right,
        rows,
    }) = right_calls(timed).map(|both| both[side])
    {
        let share = (100.0 * *right as f64 / *rows as f64).max(0.1);
        let origin = format!(
            "Measured: {model} {precision} made {right} of {rows} calls right in your last test set"
        );
        return (share, origin);
    }
    let lane = lane_at(timed, side);
    match lane.and_then(|lane| lane.agreement) {
        Some(1.0) => assumed(SUCCESS),
        Some(same) => (
            SUCCESS * same,
            format!(
                "Assumed: {SUCCESS}% × its {} of same top tokens in your last fair race",
                percent(same)
            ),
        ),
        None if lane.map_or(side == SLOW, |lane| lane.precision == Precision::F32) => {
            assumed(SUCCESS)
        }
        None => assumed(SUCCESS * ROUNDED),
    }
}

#[derive(Clone, Copy)]
struct Worker {
    rate: f64,
    ttft_ms: f64,
    /// The chance that a step is right.
    success: f64,
}

struct Chain {
    lanes: [Worker; 2],
    steps: f64,
    tokens: f64,
    tool_ms: f64,
    check_ms: f64,
    voice_ms: f64,
}

impl Chain {
    fn of(basis: &Basis) -> Self {
        let numbers @ [.., steps, tokens, tool_ms, check_ms, voice_ms] = basis.numbers::<11>();
        let lanes = [0, 3].map(|at| Worker {
            rate: numbers[at],
            ttft_ms: numbers[at + 1],
            success: numbers[at + 2] / 100.0,
        });
        Self {
            lanes,
            steps,
            tokens,
            tool_ms,
            check_ms,
            voice_ms,
        }
    }

    fn step_ms(&self, lane: Worker) -> f64 {
        lane.ttft_ms + (self.tokens - 1.0) * 1000.0 / lane.rate + self.tool_ms
    }

    /// One try at the `span` steps between two checks.
    fn try_ms(&self, lane: Worker, span: f64) -> f64 {
        span * self.step_ms(lane) + self.check_ms
    }

    /// The expected time to a correct result, if a check never errs, and what fails it is tried
    /// again.
    fn expected_ms(&self, lane: Worker, span: f64) -> f64 {
        let once = self.steps / span * self.try_ms(lane, span);
        if once == 0.0 {
            0.0
        } else {
            once / lane.success.powf(span)
        }
    }

    /// The success per step at which the fast lane takes as long as the slow one. `None` if even
    /// every step is too few.
    fn break_even(&self, span: f64) -> Option<f64> {
        let [fast_ms, slow_ms] = self.lanes.map(|lane| self.try_ms(lane, span));
        Some(self.lanes[SLOW].success * (fast_ms / slow_ms).powf(1.0 / span))
            .filter(|&success| success <= 1.0)
    }

    fn tokens_in_voice_budget(&self, Worker { rate, ttft_ms, .. }: Worker) -> f64 {
        if ttft_ms > self.voice_ms {
            0.0
        } else {
            1.0 + ((self.voice_ms - ttft_ms) * rate / 1000.0).floor()
        }
    }
}

fn verdict(basis: &Basis) -> String {
    let chain = Chain::of(basis);
    let [fast_ms, slow_ms] = chain.lanes.map(|lane| chain.expected_ms(lane, chain.steps));
    let [fast, slow] = [fast_ms, slow_ms].map(duration);
    let even = match chain.break_even(chain.steps) {
        _ if fast_ms == 0.0 => "It takes no time, so its mistakes cost none".to_owned(),
        Some(success) => format!(
            "It breaks even where {} of its steps are right",
            percent(success)
        ),
        None => "Even with every step right, it would be slower".to_owned(),
    };
    let finding = match fast_ms < slow_ms {
        _ if fast_ms.min(slow_ms) >= YEAR_MS => "Neither lane reaches a correct result within a \
                                                 year. Check after each step, or shorten the \
                                                 chain."
            .into(),
        _ if fast == slow || (fast_ms / slow_ms - 1.0).abs() < 0.01 => {
            format!(
                "It is a tie: both lanes reach a correct result in about {}.",
                duration(fast_ms.min(slow_ms))
            )
        }
        true => format!(
            "The fast lane is worth it: it reaches a correct result in {fast}, against {slow}. \
             {even}."
        ),
        false => {
            format!(
                "The fast lane is not worth it: it reaches a correct result in {fast}, against \
                 {slow}. {even}."
            )
        }
    };
    let has_own_rates = basis.values[0].1 && basis.values[3].1;
    match lane_at(&basis.timed, FAST).is_some() || has_own_rates {
        true => finding,
        false => format!(
            "This is only an example, on stock speeds. Time the lanes for your own. {finding}"
        ),
    }
}

fn picture(basis: &Basis) -> AnyView {
    let chain = &Chain::of(basis);
    let both = |name: &str, figure: &dyn Fn(Worker) -> String| {
        texts([
            name.to_owned(),
            figure(chain.lanes[FAST]),
            figure(chain.lanes[SLOW]),
        ])
    };
    let only_fast = |name: &str, figure: String| {
        texts([name.to_owned(), figure, figures::UNMEASURED.to_owned()])
    };
    let even = |span| chain.break_even(span).map_or("never".to_owned(), percent);
    let speed_up = figures::ratio(
        chain.step_ms(chain.lanes[SLOW]),
        chain.step_ms(chain.lanes[FAST]),
    );
    let rows = vec![
        both("Time for a step", &|lane| duration(chain.step_ms(lane))),
        only_fast(
            "Speed-up of a step, with tool time",
            speed_up.map_or(figures::UNMEASURED.into(), |ratio| {
                figures::amount(ratio) + "×"
            }),
        ),
        both("Whole chain right at the first try", &|lane| {
            percent(lane.success.powf(chain.steps).max(f64::MIN_POSITIVE))
        }),
        both("To a correct result, one check at the end", &|lane| {
            duration(chain.expected_ms(lane, chain.steps))
        }),
        only_fast("Right steps to break even", even(chain.steps)),
        both("To a correct result, a check after each step", &|lane| {
            duration(chain.expected_ms(lane, 1.0))
        }),
        only_fast("Right steps to break even then", even(1.0)),
        both(&format!("Tokens within {} ms", chain.voice_ms), &|lane| {
            figures::grouped(chain.tokens_in_voice_budget(lane))
        }),
    ];
    let bar = |(name, lane): (&str, Worker)| {
        let value = chain.expected_ms(lane, chain.steps).min(YEAR_MS);
        Bar {
            name: name.into(),
            value,
            text: duration(value),
            limit: None,
        }
    };
    view! {
        <p class="caption">"Expected time to a correct result, with one check at the end"</p>
        {bars(["Fast", "Slow"].into_iter().zip(chain.lanes).map(bar).collect())}
        {table("Estimated from the inputs", &["Estimated", "Fast", "Slow"], rows)}
    }
    .into_any()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labs::timed_lanes::tests::lane;

    fn basis(inputs: &str) -> Basis {
        ESTIMATE
            .basis(
                Timed::default(),
                &format!("fast-rate=100;slow-rate=40;{inputs}"),
            )
            .unwrap()
    }

    #[test]
    fn errors_compound_between_checks_and_the_break_even_makes_both_lanes_take_as_long() {
        let chain = Chain::of(&basis(
            "fast-first=10;fast-right=70;slow-rate=10;slow-first=100;tokens=10",
        ));
        let [fast, slow] = chain.lanes;
        let is_near = |found: f64, known: f64| (found / known - 1.0).abs() < 1e-3;
        assert!(
            is_near(chain.expected_ms(slow, 10.0), 16_000.0 / 0.10737)
                && is_near(chain.expected_ms(slow, 1.0), 25_000.0 / 0.8)
        );
        for span in [1.0, 10.0] {
            let even = Worker {
                success: chain.break_even(span).unwrap(),
                ..fast
            };
            assert!(is_near(
                chain.expected_ms(even, span),
                chain.expected_ms(slow, span)
            ));
        }
        assert_eq!(
            [450, 100, 99]
                .map(|ms| Chain::of(&basis(&format!("voice={ms}"))).tokens_in_voice_budget(slow)),
            [4.0, 1.0, 0.0]
        );
    }

    #[test]
    fn the_verdict_makes_sense_at_ties_zeros_and_extremes() {
        let free = "tokens=1;tool=0;check=0;fast-first=0";
        for (inputs, said) in [
            (
                "",
                "The fast lane is worth it: it reaches a correct result in 4.25 min, against 4.90 \
                 min. It breaks even where 74.9% of its steps are right.",
            ),
            (
                "fast-rate=40;fast-first=79;fast-right=80",
                "It is a tie: both lanes reach a correct result in about 4.90 min.",
            ),
            (
                "steps=1,000",
                "Neither lane reaches a correct result within a year.",
            ),
            (
                "steps=1000;fast-right=0.1;slow-right=100",
                "is not worth it: it reaches a correct result in over a year, against 50.9 min.",
            ),
            (
                "fast-rate=1",
                "Even with every step right, it would be slower.",
            ),
            (
                "fast-rate=1,000;slow-right=0.1",
                "against over a year. It breaks even where 0.1% of its steps are right.",
            ),
            (free, "It takes no time"),
            (
                &format!("{free};slow-first=0;steps=1000;fast-right=0.1"),
                "It is a tie: both lanes reach a correct result in about 0.0 ms.",
            ),
        ] {
            let verdict = verdict(&basis(inputs));
            assert!(verdict.contains(said), "{inputs}: {verdict}");
        }
        assert!(
            verdict(&ESTIMATE.basis(Timed::default(), "").unwrap())
                .starts_with("This is only an example")
        );
    }

    #[test]
    fn accuracy_goes_with_the_lane_and_not_with_its_rank() {
        for (agreements, expected) in [
            ([Some(1.0), Some(0.5)], [80.0, 40.0]),
            ([None, None], [80.0, 76.0]),
        ] {
            let lanes = vec![
                lane("a", Precision::Mxfp4, 10.0, agreements[1]),
                lane("a", Precision::F32, 20.0, agreements[0]),
            ];
            let timed = Timed {
                lanes,
                ..Timed::default()
            };
            assert_eq!([FAST, SLOW].map(|side| success(&timed, side).0), expected);
            let calls = |precision, right| RightCalls {
                model: "a".into(),
                precision,
                right,
                rows: 10,
            };
            let measured = Timed {
                right_calls: vec![calls(Precision::Mxfp4, 6), calls(Precision::F32, 9)],
                ..timed
            };
            assert_eq!(
                [FAST, SLOW].map(|side| success(&measured, side).0),
                [90.0, 60.0]
            );
        }
    }
}
