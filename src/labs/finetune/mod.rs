//! A task model from the visitor's examples: heads on the CPU, and then all layers on a GPU.

mod offers;

use leptos::prelude::*;
use photofinish_client::Interruption;
use photofinish_client::device::processor;
use photofinish_protocol::making::{Checkup, Examples, Grades, Milestone, Order, TaskAccount};
use photofinish_protocol::{FailureCode, Strategy};
use web_sys::File;

use self::offers::Offers;
use super::experiment::Experiment;
use super::inputs::Figure;
use super::lab::{Lab, Material};
use super::making;
use super::result::Telling;
use crate::browser::device_files;
use crate::browser::made::Keeper;
use crate::figures;
use crate::form::Form;
use crate::form::panel::Panel;
use crate::runner::LaneSet;
use crate::state::findings::making::{Making, TaskModels};
use crate::state::gist::Gist;
use crate::state::race::Event;
use crate::views::composer::FilePicker;
use crate::views::console::Console;
use crate::views::scatter::{Line, Point, Series, scatter};
use crate::views::table::{estimate, table, texts};
use crate::views::test_set::ColumnFields;
use crate::views::track::tag;

/// Invented messages, whose labels are a model's.
const EXAMPLES: &str = include_str!("../../../docs/example/messages.csv");
/// Of the models that a run makes, in order.
const LANE_NAMES: [&str; 2] = ["Heads only", "Fully trained"];

const SIZE: Figure = Figure {
    name: "task-mb",
    label: "At most, MB",
    usual: "Any size",
    range: 0.001..=4000.0,
    is_whole: false,
};

pub static LAB: Lab = Lab {
    name: Panel::FINETUNE,
    method: "An encoder reads a message whole, and a small head picks its label or points at its \
             parts. The heads are fitted first, on the CPU, while the encoder stays as it is. \
             Where there is a GPU, all layers then learn too. A tenth of the examples are held \
             out to test on, and to calibrate the probabilities. Your examples never leave this \
             device.",
    material: Material::Examples(&[SIZE]),
    fields: &[],
    accepts: |strategy| *strategy == Strategy::Plain,
    run: |lanes, experiment| Box::pin(run(lanes, experiment)),
    draw: |console, lab| {
        let offers = view! { <Offers console lab /> }.into_any();
        making::draw_around(console, lab, &TELLING, offers)
    },
};

pub static TELLING: Telling<TaskModels> = Telling {
    gist,
    verdict,
    picture,
};

fn examples_of(form: &Form) -> Examples {
    let (name, text) = match form.set.trim() {
        "" => ("", EXAMPLES),
        _ => (&form.set_name[..], &form.set[..]),
    };
    Examples {
        name: name.into(),
        text: text.into(),
        prompt_column: form.naming.prompt.clone(),
        expected_column: form.naming.expected.clone(),
    }
}

fn record(lanes: &LaneSet<'_>, add: impl FnOnce(&mut TaskModels) + 'static) {
    lanes.find(|making: &mut Making<TaskModels>| add(&mut making.found));
}

async fn run(lanes: &LaneSet<'_>, experiment: &Experiment) -> Result<(), Interruption> {
    let keeper = Keeper::default();
    let outcome = make_both(lanes, experiment, &keeper).await;
    making::finish_keeping(lanes, keeper).await;
    outcome
}

async fn make_both(
    lanes: &LaneSet<'_>,
    experiment: &Experiment,
    keeper: &Keeper,
) -> Result<(), Interruption> {
    make(lanes, experiment, keeper, false).await?;
    let give_up = |why: String| record(lanes, |found| found.untrained = Some(why));
    match processor::for_training(lanes.lineup.lanes[0].backend).await {
        Ok(processor) => lanes.emit(Event::Chose { lane: 0, processor }),
        Err(why) => {
            give_up(format!("{why}, so only the heads have learned."));
            return Ok(());
        }
    }
    match make(lanes, experiment, keeper, true).await {
        Err(Interruption::Failed(failure)) if failure.code == FailureCode::Gpu => {
            give_up(format!(
                "{} So the training has ended here.",
                failure.message
            ));
            Ok(())
        }
        outcome => outcome,
    }
}

async fn make(
    lanes: &LaneSet<'_>,
    experiment: &Experiment,
    keeper: &Keeper,
    trains: bool,
) -> Result<(), Interruption> {
    let order = Order::Task {
        examples: examples_of(&experiment.form),
        megabytes: experiment.figure(&SIZE),
        trains,
    };
    let hear = |milestone, files: Vec<File>| match milestone {
        Milestone::Found(about) => {
            lanes.sketch(|making: &mut Making<TaskModels>| making.found.about = about)
        }
        Milestone::Checked(checkup) => record(lanes, move |found| found.curve.push(checkup)),
        Milestone::Task(account) => {
            keeper.keep(&files[0].name(), files.clone());
            let made = device_files::model_called(LANE_NAMES[usize::from(trains)], &files);
            record(lanes, move |found| {
                found.lanes.truncate(trains.into());
                found.lanes.extend(made.map(|source| (account, source)));
            });
        }
        _ => {}
    };
    making::make::<TaskModels>(lanes, order, &hear).await
}

fn gist(found: &TaskModels) -> Option<Gist> {
    let (account, _) = found.lanes.last()?;
    let size = figures::bytes(account.bytes);
    let Grades { right, rows, .. } = account.grades;
    Some(Gist {
        headline: format!(
            "A model of {size} got {right} of {rows} right, on examples that it had not seen."
        ),
        gain: format!("A model of only {size}"),
        cost: format!("It does one job only, and got {right} of {rows} right"),
    })
}

fn verdict(found: &TaskModels) -> String {
    let Some((account, _)) = found.lanes.last() else {
        return String::new();
    };
    let mut said = vec![
        format!("Your model has {}.", figures::bytes(account.bytes)),
        account.sentence(),
    ];
    said.extend(found.untrained.clone());
    said.join(" ")
}

fn row(lane: usize, account: &TaskAccount) -> Vec<AnyView> {
    let mut cells = vec![
        tag(lane, LANE_NAMES[lane].into()),
        estimate(Some(account.grades.accuracy()), figures::percent),
    ];
    cells.extend(texts([
        figures::bytes(account.bytes),
        account.layers.to_string(),
        account.layer_format.clone(),
    ]));
    cells
}

fn picture(found: &TaskModels) -> AnyView {
    let rows: Vec<_> = found
        .lanes
        .iter()
        .enumerate()
        .map(|(lane, (account, _))| row(lane, account))
        .collect();
    let headings = ["Lane", "Held-out accuracy", "File", "Layers", "Format"];
    let files = (!rows.is_empty()).then(|| table("The models that were made", &headings, rows));
    let point = |checkup: &Checkup| Point {
        x: checkup.rows_learned as f64,
        y: checkup.grades.accuracy().value,
        ..Point::default()
    };
    let series = [Series {
        name: "Held-out accuracy".into(),
        line: Line::Solid,
        points: found.curve.iter().map(point).collect(),
    }];
    let curve = (found.curve.len() > 1).then(|| {
        let chart = scatter(
            ("rows learned from", figures::amount),
            ("held-out accuracy", figures::percent),
            &series,
        );
        view! { <figure class="plot alone">{chart}</figure> }
    });
    let command = found.untrained.is_some().then(|| {
        view! {
            <p>
                "The command trains all layers on a CPU too: "
                <code class="command">"photofinish finetune --set FILE --out task.gguf"</code>
            </p>
        }
    });
    view! {
        <p class="hint">{found.about.clone()}</p>
        {files}
        {curve}
        {command}
    }
    .into_any()
}

#[component]
pub fn ExamplesField(console: Console) -> impl IntoView {
    let form = console.form;
    let text = Memo::new(move |_| form.read().set.clone());
    let fill = move |text: &str| {
        form.update(|form| {
            form.set_name = String::new();
            form.set = text.into();
        })
    };
    let open = move |mut files: Vec<_>| console.open_test_set(files.remove(0), |_| false);
    view! {
        <div class="test-set">
            <div class="panel-head">
                <h3 id="examples-title" class="caption">"Examples"</h3>
                <div class="chips">
                    <Show when=move || text.read().trim().is_empty()>
                        <button type="button" class="link" on:click=move |_| fill(EXAMPLES)>
                            "Show the built-in examples"
                        </button>
                    </Show>
                    <FilePicker label="Open or drop your examples" is_multiple=false on_pick=open />
                </div>
            </div>
            <textarea
                aria-labelledby="examples-title"
                spellcheck="false"
                placeholder="Paste CSV or JSONL with a “text” and its “label”, or with JSON as “expected”. Left empty, it learns from 120 invented messages to a shop, which are model-labelled."
                prop:value=move || text.get().to_string()
                on:input:target=move |input| fill(&input.target().value())
            ></textarea>
            <div class="chips">
                <ColumnFields console />
            </div>
        </div>
    }
}
