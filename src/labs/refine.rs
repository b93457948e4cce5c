//! Parallel-Distill-Refine beside a single pass.

use leptos::prelude::*;
use photofinish_protocol::Strategy;

use super::asking::mean;
use super::fields::{Field, Kind};
use super::lab::{Lab, Material};
use super::result::{Telling, measured};
use super::trial;
use super::trial::Score;
use super::trial::scoreboard;
use super::trial::share_of;
use crate::figures::{self, amount, duration};
use crate::state::findings::trial::Trial;
use crate::state::gist::Gist;

pub static LAB: Lab = Lab {
    name: "refine",
    method: "This is Parallel-Distill-Refine (arXiv 2510.01123). In each round the model writes \
             its drafts in one batch, and condenses them into a workspace of bounded size. The \
             next round, and at last the answer, see only the prompt and that workspace. \
             Sequential tokens are those that had to wait for one another. The paper’s models are \
             far larger.",
    material: Material::TestSet,
    fields: &[
        Field {
            setting: "refine",
            label: "Rounds",
            kind: Kind::Number("1 to 8"),
        },
        Field {
            setting: "drafts",
            label: "Drafts in a round",
            kind: Kind::Number("2 to 16"),
        },
        Field {
            setting: "workspace",
            label: "Workspace, tokens",
            kind: Kind::Number("1 to 256"),
        },
    ],
    accepts: |strategy| matches!(strategy, Strategy::Refine { .. }),
    run: |lanes, experiment| {
        Box::pin(trial::run(
            lanes,
            experiment,
            ways(&lanes.lineup.lanes[0].strategy),
            1,
        ))
    },
    draw: |console, lab| measured(console, lab, &TELLING),
};

pub static TELLING: Telling<Trial> = Telling {
    gist,
    verdict,
    picture,
};

fn ways(strategy: &Strategy) -> Vec<(String, Strategy)> {
    let rounds = if let Strategy::Refine { rounds, .. } = *strategy {
        rounds
    } else {
        0
    };
    let name = format!(
        "{} of {} drafts",
        figures::count(rounds, "round"),
        strategy.width()
    );
    vec![
        ("A single pass".into(), Strategy::Plain),
        (name, strategy.clone()),
    ]
}

/// A way's means for an answer: the time to its first token, its tokens in all, and its sequential
/// tokens.
fn costs(Trial { rows, .. }: &Trial, way: usize) -> [f64; 3] {
    [
        mean(rows, |row| row[way].answer.served.first_ms),
        mean(rows, |row| row[way].answer.work.total_tokens as f64),
        mean(rows, |row| row[way].answer.work.sequential_tokens as f64),
    ]
}

fn gist(trial: &Trial) -> Option<Gist> {
    trial.gist([1, 0], ["An answer from drafts", "a direct answer"])
}

fn verdict(trial: &Trial) -> String {
    trial.without_evidence().unwrap_or_else(|| {
        let [single, refined] = [0, 1].map(|way| Score::of_way(&trial.all_rows(), way));
        let [
            [single_ms, single_tokens, _],
            [refined_ms, refined_tokens, _],
        ] = [0, 1].map(|way| costs(trial, way));
        let began = match [refined_ms, single_ms].map(duration) {
            [refined, single] if refined == single => format!("Both answers began after {single}"),
            [refined, single] => format!("Its answer began after {refined} instead of {single}"),
        };
        format!(
            "On {}, refining got {} right: {} a single pass, for {}.{} {began}.",
            figures::count(single.all, "prompt"),
            refined.right,
            refined.beside(single),
            share_of(refined_tokens, single_tokens, "tokens"),
            trial.doubt(1, 0),
        )
    })
}

fn picture(trial: &Trial) -> AnyView {
    let row = |(way, (name, _)): (usize, &(String, Strategy))| {
        let [first_ms, total, sequential] = costs(trial, way);
        (
            name.clone(),
            Score::of_way(&trial.all_rows(), way),
            vec![duration(first_ms), amount(total), amount(sequential)],
        )
    };
    let more = ["First answer token", "Tokens in all", "Sequential tokens"];
    (
        trial.scene(["Drafts", "Workspace"]),
        scoreboard(
            "Means for an answer",
            &more,
            trial.ways.iter().enumerate().map(row).collect(),
        ),
    )
        .into_any()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labs::trial::tests::trial;

    #[test]
    fn the_verdict_makes_sense_at_a_gain_a_tie_and_zero() {
        for (outcomes, said) in [
            (
                [("10", 20.0), ("11", 160.0)],
                "got 2 right: 1 more than a single pass, for 8.0× the tokens. The set is too \
                 small to tell that from chance. Its answer began after 80 ms instead of 10 ms.",
            ),
            (
                [("10", 0.0), ("01", 0.0)],
                "got 1 right: as many as a single pass, for about the same tokens. Both answers \
                 began after 0.0 ms.",
            ),
            (
                [("00", 1.0), ("00", 9.0)],
                "none is ahead. Try a stronger model or an easier set.",
            ),
        ] {
            let verdict = verdict(&trial(Vec::new(), &outcomes));
            assert!(verdict.ends_with(said), "{verdict}");
        }
    }
}
