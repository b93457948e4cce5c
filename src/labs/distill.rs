//! A student with fewer layers, trained on this device's GPU.

use std::cell::RefCell;

use leptos::prelude::*;
use photofinish_client::Interruption;
use photofinish_client::device::processor;
use photofinish_protocol::making::{
    Milestone, Order, Point, STUDENT_TOKENS, file_stem, layer_spans,
};
use photofinish_protocol::{FailureCode, Loss, ModelSource, Precision, Strategy};
use web_sys::{File, Url};

use super::experiment::Experiment;
use super::inputs::Figure;
use super::lab::{Lab, Material};
use super::making;
use super::result::Telling;
use crate::browser::device_files;
use crate::browser::made::Keeper;
use crate::figures;
use crate::form::panel::Panel;
use crate::runner::LaneSet;
use crate::state::findings::making::{Making, Student};
use crate::state::gist::{Gist, cost_in_quality};
use crate::state::race::Event;
use crate::views::scatter::{self, Line, Series, scatter};

const MOST: f64 = u32::MAX as f64;
const LAYERS: Figure = Figure {
    name: "layers",
    label: "Layers",
    usual: "Half",
    range: 1.0..=1000.0,
    is_whole: true,
};
const TOKENS: Figure = Figure {
    name: "train-tokens",
    label: "Tokens to learn from",
    usual: "50,000",
    range: 0.0..=1e9,
    is_whole: true,
};
const SEED: Figure = Figure {
    name: "train-seed",
    label: "Seed",
    usual: "0",
    range: 0.0..=MOST,
    is_whole: true,
};

pub static LAB: Lab = Lab {
    name: Panel::DISTILL,
    method: "The student starts from those layers of its teacher whose absence adds the most KL. \
             On the GPU, it then learns to give the teacher’s probabilities for each next token. \
             The curve is its KL from the teacher in f32, on text that it does not learn from. \
             Stop keeps the best student that has been handed over so far. Without a GPU you get \
             the untrained start, measured on a short text that the teacher writes.",
    material: Material::Model(&[LAYERS, TOKENS, SEED]),
    fields: &[],
    accepts: |strategy| *strategy == Strategy::Plain,
    run: |lanes, experiment| Box::pin(run(lanes, experiment)),
    draw: |console, lab| making::draw(console, (lab, Precision::F32), &TELLING),
};

pub static TELLING: Telling<Student> = Telling {
    gist,
    verdict,
    picture,
};

/// Puts a student's files in the place of the earlier ones, which are freed.
fn offer(lanes: &LaneSet<'_>, keeper: &Keeper, files: &[File], layers: usize) {
    let id = format!(
        "{}-{layers}-layers.safetensors",
        file_stem(&lanes.lineup.lanes[0].source)
    );
    keeper.keep(&id, files.to_vec());
    let made = device_files::model_called(&id, files).ok();
    lanes.find(|making: &mut Making<Student>| {
        let earlier = std::mem::replace(&mut making.made, made);
        for file in earlier.iter().flat_map(|source| &source.files) {
            _ = Url::revoke_object_url(&file.url);
        }
    });
}

async fn run(lanes: &LaneSet<'_>, experiment: &Experiment) -> Result<(), Interruption> {
    let keeper = Keeper::default();
    let outcome = distill(lanes, experiment, &keeper).await;
    making::finish_keeping(lanes, keeper).await;
    outcome
}

async fn distill(
    lanes: &LaneSet<'_>,
    experiment: &Experiment,
    keeper: &Keeper,
) -> Result<(), Interruption> {
    let lane = &lanes.lineup.lanes[0];
    let layers = choose_layers(lanes, experiment, keeper).await?;
    let count = layers.len();
    let seed = experiment.figure(&SEED).unwrap_or(0.0) as u32;
    let tokens = experiment
        .figure(&TOKENS)
        .map_or(STUDENT_TOKENS, |tokens| tokens as usize);
    let command = command(
        &lane.source,
        count,
        (tokens, seed),
        experiment.form.uses_prompt,
    );
    let give_up = |why: String| record(lanes, |found| found.elsewhere = Some((why, command)));
    match processor::for_training(lane.backend).await {
        Ok(processor) => lanes.emit(Event::Chose { lane: 0, processor }),
        Err(why) => {
            give_up(format!("{why}, so it is not trained here."));
            return Ok(());
        }
    }
    let order = Order::Train {
        layers,
        tokens,
        seed,
        text: experiment.own_text(),
    };
    match train(lanes, order, count, keeper).await {
        // The CPU does not take over, since a page would need hours.
        Err(Interruption::Failed(failure)) if failure.code == FailureCode::Gpu => {
            let cause = failure.message;
            give_up(format!("{cause} So its training has ended here."));
            Ok(())
        }
        outcome => outcome,
    }
}

fn record(lanes: &LaneSet<'_>, add: impl FnOnce(&mut Student) + 'static) {
    lanes.find(|making: &mut Making<Student>| add(&mut making.found));
}

/// Makes and offers the untrained student, and returns the teacher's layers that it has.
async fn choose_layers(
    lanes: &LaneSet<'_>,
    experiment: &Experiment,
    keeper: &Keeper,
) -> Result<Vec<usize>, Interruption> {
    let layers = RefCell::new(Vec::new());
    let order = Order::Start {
        layers: experiment.figure(&LAYERS).map(|count| count as usize),
    };
    let hear = |milestone, files: Vec<File>| match milestone {
        Milestone::Start(kept, all) => {
            offer(lanes, keeper, &files, kept.len());
            layers.replace(kept.clone());
            record(lanes, move |found| found.layers = (kept, all));
        }
        Milestone::Untrained(kl) => record(lanes, move |found| found.untrained_kl = Some(kl)),
        _ => {}
    };
    making::make::<Student>(lanes, order, &hear).await?;
    Ok(layers.take())
}

async fn train(
    lanes: &LaneSet<'_>,
    order: Order,
    layers: usize,
    keeper: &Keeper,
) -> Result<(), Interruption> {
    let hear = |milestone, files: Vec<File>| match milestone {
        Milestone::Tested(point) => record(lanes, move |found| found.curve.push(point)),
        Milestone::Student(point) => {
            offer(lanes, keeper, &files, layers);
            record(lanes, move |found| found.kept = Some(point));
        }
        _ => {}
    };
    making::make::<Student>(lanes, order, &hear).await
}

/// A name that a shell could take for anything else is left for the visitor to fill in.
fn command(
    source: &ModelSource,
    layers: usize,
    (tokens, seed): (usize, u32),
    has_text: bool,
) -> String {
    let is_plain = source
        .id
        .starts_with(|first: char| first.is_ascii_alphanumeric())
        && source
            .id
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "._-/@".contains(letter))
        && source.files.iter().all(|file| !file.is_local());
    let mut command = format!(
        "photofinish distill --model {} --layers {layers} --out student",
        if is_plain { &source.id } else { "FOLDER" }
    );
    command.extend((tokens != STUDENT_TOKENS).then(|| format!(" --tokens {tokens}")));
    command.extend((seed != 0).then(|| format!(" --seed {seed}")));
    command.extend(has_text.then_some(" --text FILE"));
    command
}

fn gist(found: &Student) -> Option<Gist> {
    let layers = found.layers.0.len();
    let all = found.layers.1;
    let (state, kl) = match found.kept {
        Some(point) => ("after its training", point.mean_kl),
        None => ("before any training", found.start_kl()?),
    };
    let loss = Loss::of_kl(kl);
    let answer = match loss {
        Loss::Negligible => "Nearly all",
        Loss::Noticeable => "Most",
        Loss::Severe => "Not enough to take its place",
    };
    Some(Gist {
        headline: format!(
            "{answer}. With {layers} of {all} layers, the cost in quality is {loss} {state}."
        ),
        gain: format!("Only {layers} of {all} layers to read"),
        cost: format!("{}, {state}", cost_in_quality(kl)),
    })
}

impl Student {
    /// On the text that its training is tested on, if that has begun.
    fn start_kl(&self) -> Option<f64> {
        let first = self.curve.first().map(|point| point.mean_kl);
        first.or(self.untrained_kl)
    }
}

fn verdict(
    found @ Student {
        layers: (layers, all),
        kept,
        elsewhere,
        ..
    }: &Student,
) -> String {
    if layers.is_empty() {
        return String::new();
    }
    let student = format!(
        "The student has {} of the teacher’s {all} layers, namely {}.",
        layers.len(),
        layer_spans(layers)
    );
    let state = match (found.start_kl(), kept) {
        (Some(first), Some(kept)) => format!(
            " After {} tokens, its mean KL from the teacher is {}. With the other layers merely \
             dropped, it was {}.",
            figures::grouped(kept.tokens as f64),
            figures::kl(kept.mean_kl),
            figures::kl(first)
        ),
        (Some(first), None) => {
            format!(
                " It is untrained, and its mean KL from the teacher is {}.",
                figures::kl(first)
            )
        }
        (None, _) => " It is untrained.".to_owned(),
    };
    format!(
        "{student}{state}{}",
        elsewhere
            .as_ref()
            .map(|(why, _)| format!(" {why}"))
            .unwrap_or_default()
    )
}

fn picture(
    Student {
        curve, elsewhere, ..
    }: &Student,
) -> AnyView {
    let point = |point: &Point| scatter::Point {
        x: point.tokens as f64,
        y: point.mean_kl,
        ..scatter::Point::default()
    };
    let series = [Series {
        name: "The student".into(),
        line: Line::Solid,
        points: curve.iter().map(point).collect(),
    }];
    let chart = (!curve.is_empty()).then(|| {
        view! {
            <figure class="plot alone">
                {scatter(
                    ("tokens learned from", figures::amount),
                    ("mean KL", figures::kl),
                    &series,
                )}
            </figure>
        }
    });
    let command = elsewhere.as_ref().map(|(_, command)| {
        view! {
            <p>
                "The command trains it on a CPU too: "<code class="command">{command.clone()}</code>
            </p>
        }
    });
    (chart, command).into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_has_the_labs_figures_and_no_name_that_a_shell_would_act_on() {
        let of = |id: &str, schedule| {
            command(
                &ModelSource {
                    id: id.into(),
                    ..ModelSource::default()
                },
                3,
                schedule,
                false,
            )
        };
        assert_eq!(
            of("a/b@c", (STUDENT_TOKENS, 0)),
            "photofinish distill --model a/b@c --layers 3 --out student"
        );
        assert!(
            of("https://h/$(x)", (9, 2))
                .ends_with("--model FOLDER --layers 3 --out student --tokens 9 --seed 2")
        );
        assert_eq!(TOKENS.usual, figures::grouped(STUDENT_TOKENS as f64));
    }
}
