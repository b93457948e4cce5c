//! A fast lane that hands over to a strong one, beside each alone, chance, and plan-and-execute.

use leptos::prelude::*;
use photofinish_client::LaneSpec;
use photofinish_protocol::Strategy;

use super::fields::{Field, Kind, OR_REMOTE};
use super::lab::{Lab, Material};
use super::result::{Telling, measured};
use super::sweep::{FAST, Policy, STRONG, choose, halves, per_request};
use super::trial;
use super::trial::PARTNER_ALONE;
use super::trial::Score;
use super::trial::accuracy_plot;
use super::trial::scoreboard;
use super::trial::share_of;
use crate::figures;
use crate::form::settings;
use crate::state::findings::trial::Graded;
use crate::state::findings::trial::Trial;
use crate::state::gist::{Gist, capitalized};
use crate::views::scatter::{Line, Series};

pub static LAB: Lab = Lab {
    name: "routing",
    method: "Confidence is the probability of the fast lane’s top token, or for a request the \
             mean of those. The curve per request is added up from each prompt’s measured fast \
             and strong answers, and the curve per token is run at each threshold. Unless you \
             give a threshold, one is chosen on the odd-numbered prompts, and all that is shown \
             is from the even-numbered ones. A strong lane at an endpoint gets two requests for \
             each prompt, or up to three with a threshold of yours.",
    material: Material::TestSet,
    fields: &[
        Field {
            setting: "route",
            label: "Strong lane",
            kind: Kind::Partner(OR_REMOTE),
        },
        Field {
            setting: "per",
            label: "Hand over",
            kind: Kind::Choice(&[("request", "A whole request"), ("token", "Single tokens")]),
        },
        Field {
            setting: "threshold",
            label: "Threshold, 0 to 1",
            kind: Kind::Number("Chosen for you"),
        },
    ],
    accepts: |strategy| matches!(strategy, Strategy::Route { .. }),
    run: |lanes, experiment| {
        let LaneSpec {
            strategy, settings, ..
        } = &lanes.lineup.lanes[0];
        let ways = ways(strategy, settings::get(settings, "threshold").is_some());
        // The last hands over most.
        let shown = ways.len() - 1;
        Box::pin(trial::run(lanes, experiment, ways, shown))
    },
    draw: |console, lab| measured(console, lab, &TELLING),
};

pub static TELLING: Telling<Trial> = Telling {
    gist,
    verdict,
    picture,
};

const PLAN: usize = 2;
const TOKEN_THRESHOLDS: [f32; 3] = [0.1, 0.3, 0.6];

/// After the first three come the lane itself, if it has a threshold, or else the thresholds to try
/// per token.
fn ways(strategy: &Strategy, has_threshold: bool) -> Vec<(String, Strategy)> {
    let fast = Strategy::Route {
        threshold: 0.0,
        per_token: false,
    };
    let mut ways = vec![
        ("Always fast".into(), fast),
        ("Always strong".into(), PARTNER_ALONE),
        ("Plan and execute".into(), Strategy::Plan),
    ];
    match *strategy {
        _ if has_threshold => ways.push((String::new(), strategy.clone())),
        Strategy::Route {
            per_token: true, ..
        } => {
            ways.extend(TOKEN_THRESHOLDS.map(|threshold| {
                (
                    String::new(),
                    Strategy::Route {
                        threshold,
                        per_token: true,
                    },
                )
            }));
        }
        _ => {}
    }
    ways
}

struct Sweep {
    /// What is handed over.
    unit: &'static str,
    policies: Vec<Policy>,
    chosen: Policy,
}

struct Report<'a> {
    /// Those that no threshold was chosen on.
    rows: Vec<&'a [Graded]>,
    is_held_out: bool,
    /// The last is the lane's own kind.
    sweeps: Vec<Sweep>,
}

fn report(trial: &Trial) -> Option<Report<'_>> {
    let routed = routed_ways(trial);
    let report = match routed[..] {
        [(chosen, per_token)] => at_given_threshold(trial, chosen, per_token),
        _ => at_best_threshold(trial, &routed)?,
    };
    (!report.rows.is_empty()).then_some(report)
}

/// The routing that was really run, and whether each was per token.
fn routed_ways(trial: &Trial) -> Vec<(Policy, bool)> {
    let mut routed = Vec::new();
    for (way, (_, strategy)) in trial.ways.iter().enumerate().skip(PLAN) {
        if let Strategy::Route {
            threshold,
            per_token,
        } = *strategy
        {
            let way = Some(way);
            routed.push((Policy { threshold, way }, per_token));
        }
    }
    routed
}

fn at_given_threshold(trial: &Trial, chosen: Policy, per_token: bool) -> Report<'_> {
    let (unit, policies) = match per_token {
        true => ("token", vec![chosen]),
        false => ("request", per_request()),
    };
    Report {
        rows: trial.all_rows(),
        is_held_out: false,
        sweeps: vec![Sweep {
            unit,
            policies,
            chosen,
        }],
    }
}

/// It is chosen on one half of the rows, and reported on the other.
fn at_best_threshold<'a>(trial: &'a Trial, per_token: &[(Policy, bool)]) -> Option<Report<'a>> {
    let [tuning, rows] = halves(&trial.all_rows());
    let sweep = |unit, policies: Vec<Policy>| {
        let chosen = choose(&policies, &tuning)?;
        Some(Sweep {
            unit,
            policies,
            chosen,
        })
    };
    let mut sweeps = vec![sweep("request", per_request())?];
    if !per_token.is_empty() {
        let never = Policy {
            threshold: 0.0,
            way: Some(FAST),
        };
        let mut policies = vec![never];
        policies.extend(per_token.iter().map(|&(policy, _)| policy));
        sweeps.extend(sweep("token", policies));
    }
    Some(Report {
        rows,
        is_held_out: true,
        sweeps,
    })
}

fn gist(trial: &Trial) -> Option<Gist> {
    let report = report(trial).filter(|_| trial.without_evidence().is_none())?;
    let chosen = report.sweeps.last()?.chosen;
    let routed = chosen.score(&report.rows);
    let strong = Score::of_way(&report.rows, STRONG);
    let answer = match chosen.over_chance(&report.rows) {
        _ if chosen.threshold == 0.0 => "It had no need to. Without ever handing over, it",
        lead if lead.low > 0.0 => "Yes, better than a coin would. It",
        lead if lead.high < 0.0 => "No, a coin would do better. It",
        _ => "Not clearly better than a coin would. It",
    };
    let time = share_of(routed.ms, strong.ms, "time");
    let right = format!("{} of {} right", routed.right, routed.all);
    Some(Gist {
        headline: format!(
            "{answer} got {right}, {} the strong model, in {time}.",
            routed.beside(strong)
        ),
        gain: capitalized(&format!("{time} of the strong model")),
        cost: format!("{right}, against {}", strong.right),
    })
}

fn verdict(trial: &Trial) -> String {
    if let Some(said) = trial.without_evidence() {
        return said;
    }
    let Some(Report {
        rows,
        is_held_out,
        mut sweeps,
    }) = report(trial)
    else {
        return "One prompt is too few: a threshold is chosen on one half, and reported on the \
                other."
            .into();
    };
    let Sweep { unit, chosen, .. } = sweeps.swap_remove(sweeps.len() - 1);
    let [fast, strong] = [FAST, STRONG].map(|way| Score::of_way(&rows, way));
    let routed = chosen.score(&rows);
    let prompts = figures::count(
        rows.len(),
        if is_held_out {
            "held-out prompt"
        } else {
            "prompt"
        },
    );
    let got = format!("got {} of {prompts} right", routed.right);
    if chosen.threshold == 0.0 {
        let why = if is_held_out {
            "Handing over gained nothing on the first half"
        } else {
            "No confidence is below 0"
        };
        return format!(
            "{why}, so the fast lane keeps every {unit}. It {got}: {} the strong lane.",
            routed.beside(strong)
        );
    }
    let standing = match chosen.over_chance(&rows) {
        lead if lead.low > 0.0 => "beats",
        lead if lead.high < 0.0 => "loses to",
        _ => "cannot be told from",
    };
    format!(
        "Handing over each {unit} below a confidence of {} {got}: {} the fast lane, and {} the \
         strong one. Beside the strong lane it took {}, and it {standing} routing at random.",
        chosen.threshold,
        routed.beside(fast),
        routed.beside(strong),
        share_of(routed.ms, strong.ms, "time"),
    )
}

fn picture(trial: &Trial) -> AnyView {
    let scene = trial.scene(["", "Plan"]);
    let Some(report) = report(trial) else {
        return view! { <div class="pair">{scene}{accuracy_plot(&[])}</div> }.into_any();
    };
    let name = |way: usize| trial.ways[way].0.clone();
    let score = |way| Score::of_way(&report.rows, way);

    let mut series: Vec<_> = report
        .sweeps
        .iter()
        .map(|sweep| curve(sweep, &report.rows))
        .collect();
    series.push(Series {
        name: "At random, expected".into(),
        line: Line::Dashed,
        points: vec![score(FAST).point("fast"), score(STRONG).point("strong")],
    });
    series.push(Series {
        name: name(PLAN),
        line: Line::Solid,
        points: vec![score(PLAN).point("")],
    });

    let line = |way| (name(way), score(way), Vec::new());
    let mut scores = vec![line(FAST), line(STRONG)];
    for Sweep { unit, chosen, .. } in &report.sweeps {
        let name = format!("Per {unit}, below {}", chosen.threshold);
        scores.push((name, chosen.score(&report.rows), Vec::new()));
    }
    scores.push(line(PLAN));
    let title = if report.is_held_out {
        "On the held-out half"
    } else {
        "On all prompts"
    };
    view! {
        <div class="pair">{scene}{accuracy_plot(&series)}</div>
        {a_hand_over(&report).map(|text| view! { <p class="hint"><bdi>{text}</bdi></p> })}
        {scoreboard(title, &[], scores)}
    }
    .into_any()
}

/// The whole request that the fast lane was least sure of.
fn a_hand_over(report: &Report) -> Option<String> {
    let confidence = |row: &[Graded]| row[FAST].answer.work.confidence.unwrap_or(1.0);
    let rows = report.rows.iter();
    let row = rows.min_by(|one, other| confidence(one).total_cmp(&confidence(other)))?;
    let [fast, strong] = [FAST, STRONG].map(|way| {
        let grade = if row[way].is_right { "right" } else { "wrong" };
        format!("{} ({grade})", figures::excerpt(&row[way].answer.text))
    });
    Some(format!(
        "The first request to hand over: the fast lane was only {} sure of {fast}, and the strong \
         lane wrote {strong}.",
        figures::percent(confidence(row))
    ))
}

/// Only the chosen threshold has a label.
fn curve(sweep: &Sweep, rows: &[&[Graded]]) -> Series {
    let point = |policy: &Policy| {
        let is_chosen = policy.threshold == sweep.chosen.threshold && policy.threshold > 0.0;
        let label = is_chosen.then(|| policy.threshold.to_string());
        policy.score(rows).point(&label.unwrap_or_default())
    };
    Series {
        name: format!("Per {}", sweep.unit),
        line: Line::Solid,
        points: sweep.policies.iter().map(point).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labs::trial::tests::trial;

    /// The fast lane takes 10 ms, the strong one 50, and any other way 20.
    fn said(settings: &str, marks: &[&str]) -> String {
        let ways = ways(
            &Strategy::read(settings).unwrap().0,
            settings.contains("threshold"),
        );
        assert_eq!(ways.len(), marks.len());
        verdict(&trial(
            ways,
            &marks
                .iter()
                .copied()
                .zip([10.0, 50.0, 20.0, 20.0, 20.0, 20.0])
                .collect::<Vec<_>>(),
        ))
    }

    #[test]
    fn the_verdict_is_about_the_lanes_own_unit_and_threshold() {
        assert_eq!(
            said(
                "route=f32;per=token",
                &["0000", "1111", "0000", "0000", "1111", "1111"]
            ),
            "Handing over each token below a confidence of 0.3 got 2 of 2 held-out prompts right: \
             2 more than the fast lane, and as many as the strong one. Beside the strong lane it \
             took 40.0% of the time, and it cannot be told from routing at random."
        );
        let [none, all] = ["0", "1"].map(|mark| mark.repeat(20));
        assert!(
            said("route=f32;threshold=0.5", &[&none, &all, &none, &all])
                .ends_with("it beats routing at random.")
        );
        assert!(
            said("route=f32;threshold=0.5", &[&all, &all, &none, &none])
                .ends_with("it loses to routing at random.")
        );
        for (settings, start) in [
            (
                "route=f32;threshold=0.37",
                "Handing over each request below a confidence of 0.37 got 1 of 4 prompts right: 1 \
                 more than",
            ),
            (
                "route=f32;threshold=1;per=token",
                "Handing over each token below a confidence of 1 got 1 of 4 prompts",
            ),
            (
                "route=f32;threshold=0",
                "No confidence is below 0, so the fast lane keeps every request.",
            ),
        ] {
            let verdict = said(settings, &["0000", "1111", "0000", "1000"]);
            assert!(verdict.starts_with(start), "{verdict}");
        }
    }

    #[test]
    fn the_verdict_makes_sense_at_a_tie_at_zero_and_with_one_prompt() {
        assert!(said("route=f32", &["11"; 3]).ends_with(
            "keeps every request. It got 1 of 1 held-out prompt right: as many as the strong lane."
        ));
        assert!(said("route=f32", &["00"; 3]).contains("no way got an answer right"));
        assert!(said("route=f32", &["1"; 3]).starts_with("One prompt is too few"));
    }
}
