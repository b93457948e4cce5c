//! The best of N fast samples, by each picker, against one slow answer.

use leptos::prelude::*;
use photofinish_protocol::{Picker, Strategy};

use super::fields::{Field, Kind};
use super::lab::{Lab, Material};
use super::result::{Telling, measured};
use super::trial;
use super::trial::PARTNER_ALONE;
use super::trial::Score;
use super::trial::accuracy_plot;
use super::trial::scoreboard;
use super::trial::share_of;
use crate::figures;
use crate::state::findings::trial::Trial;
use crate::state::gist::Gist;
use crate::views::scatter::{Line, Series};

pub static LAB: Lab = Lab {
    name: "best-of",
    method: "The samples are written in one batch, from one reading of the prompt. The first is \
             greedy, and the others have a temperature of 0.7. The vote goes word by word. The \
             judge is the slow lane, and picks the sample that it finds likeliest. The checker \
             knows the expected answer, as a unit test would, so it shows the most that any \
             picker could get.",
    material: Material::TestSet,
    fields: &[
        Field {
            setting: "best-of",
            label: "Samples",
            kind: Kind::Number("2 to 16"),
        },
        Field {
            setting: "judge",
            label: "Judge",
            kind: Kind::Partner(&[]),
        },
    ],
    accepts: |strategy| {
        matches!(
            strategy,
            Strategy::BestOf {
                picker: Picker::Judge,
                ..
            }
        )
    },
    run: |lanes, experiment| {
        Box::pin(trial::run(
            lanes,
            experiment,
            ways(lanes.lineup.lanes[0].strategy.width()),
            VOTED,
        ))
    },
    draw: |console, lab| measured(console, lab, &TELLING),
};

pub static TELLING: Telling<Trial> = Telling {
    gist,
    verdict,
    picture,
};

const SLOW: usize = 1;
const VOTED: usize = 2;
const JUDGED: usize = 3;
const CHECKED: usize = 4;

fn ways(samples: usize) -> Vec<(String, Strategy)> {
    let best = |by: &str, picker| {
        (
            format!("Best of {samples} by {by}"),
            Strategy::BestOf { samples, picker },
        )
    };
    vec![
        ("One fast answer".into(), Strategy::Plain),
        ("One slow answer".into(), PARTNER_ALONE),
        best("vote", Picker::Vote),
        best("the judge", Picker::Judge),
        best("a checker", Picker::Checker(String::new())),
    ]
}

/// Of the two that need no expected answer.
fn better_picker(trial: &Trial) -> usize {
    let right = |way| Score::of_way(&trial.all_rows(), way).right;
    if right(JUDGED) > right(VOTED) {
        JUDGED
    } else {
        VOTED
    }
}

fn gist(trial: &Trial) -> Option<Gist> {
    let names = ["The best of the fast answers", "one slow answer"];
    trial.gist([better_picker(trial), SLOW], names)
}

fn verdict(trial: &Trial) -> String {
    trial.without_evidence().unwrap_or_else(|| {
        let score = |way| Score::of_way(&trial.all_rows(), way);
        let way = better_picker(trial);
        let [slow, best, checked] = [SLOW, way, CHECKED].map(score);
        let gain = match checked.right {
            right if right == best.right => "A checker got no more.".to_owned(),
            right => format!("A checker got {right}."),
        };
        format!(
            "On {}, {} got {} right: {} one slow answer, in {}.{} {gain}",
            figures::count(slow.all, "prompt"),
            trial.ways[way].0.to_lowercase(),
            best.right,
            best.beside(slow),
            share_of(best.ms, slow.ms, "time"),
            trial.doubt(way, SLOW),
        )
    })
}

fn picture(trial: &Trial) -> AnyView {
    let scores = trial.ways.iter().enumerate().map(|(way, (name, _))| {
        (
            name.clone(),
            Score::of_way(&trial.all_rows(), way),
            Vec::new(),
        )
    });
    let series: Vec<_> = scores
        .clone()
        .map(|(name, score, _)| Series {
            name,
            line: Line::Solid,
            points: vec![score.point("")],
        })
        .collect();
    view! {
        <div class="pair">{trial.scene(["Samples", ""])}{accuracy_plot(&series)}</div>
        {scoreboard("Way to answer", &[], scores.collect())}
    }
    .into_any()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labs::trial::tests::trial;

    #[test]
    fn the_verdict_makes_sense_at_a_gain_a_loss_a_tie_and_zero() {
        for (marks, said) in [
            (
                ["000", "100", "000", "110", "111"],
                "best of 4 by the judge got 2 right: 1 more than one slow answer, in 2.0× the \
                 time. The set is too small to tell that from chance. A checker got 3.",
            ),
            (
                ["000", "110", "000", "000", "100"],
                "best of 4 by vote got 0 right: 2 fewer than one slow answer, in about the same \
                 time. The set is too small to tell that from chance. A checker got 1.",
            ),
            (
                ["111"; 5],
                "best of 4 by vote got 3 right: as many as one slow answer, in about the same \
                 time. A checker got no more.",
            ),
            (
                ["000"; 5],
                "no way got an answer right, so none is ahead. Try a stronger model or an easier \
                 set.",
            ),
        ] {
            let outcomes: Vec<_> = marks
                .into_iter()
                .zip([5.0, 10.0, 10.0, 20.0, 10.0])
                .collect();
            assert_eq!(
                verdict(&trial(ways(4), &outcomes)),
                format!("On 3 prompts, {said}")
            );
        }
        assert_eq!(verdict(&Trial::default()), "");
    }
}
