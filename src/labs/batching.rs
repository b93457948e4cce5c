//! One queue of requests, served in batches of each width, continuous and static.

use leptos::prelude::*;
use photofinish_client::Interruption;
use photofinish_protocol::requests::Serve;
use photofinish_protocol::{CompletionRequest, News, Note, Queue, Served, Strategy};

use super::asking::{decode_rate, mean};
use super::experiment::Experiment;
use super::fields::{Field, Kind};
use super::lab::{Lab, Material};
use super::result::{Telling, measured};
use crate::figures::{self, amount};
use crate::runner::LaneSet;
use crate::state::findings::batching::{Batching, Mode, REQUESTS, Row};
use crate::state::gist::Gist;
use crate::state::race::Event;
use crate::views::scatter::{Line, Point, Series, legend, scatter};
use crate::views::table::{table, texts};

pub static LAB: Lab = Lab {
    name: "batching",
    method: "32 requests of different lengths arrive at once, and share each pass through the \
             weights. A continuous batch refills a free place at the next step, and a static one \
             waits for its slowest request. Each width runs once, so its speed has no interval. \
             The wait is until the first token. The cost is an estimate: the measured throughput, \
             at an assumed $1 for an hour of this device.",
    material: Material::Prompts(32),
    fields: &[Field {
        setting: "batch",
        label: "Widest batch",
        kind: Kind::Number("1 to 16"),
    }],
    accepts: |strategy| matches!(strategy, Strategy::Batch(_) | Strategy::Plain),
    run: |lanes, experiment| Box::pin(run(lanes, experiment)),
    draw: |console, lab| measured(console, lab, &TELLING),
};

pub static TELLING: Telling<Batching> = Telling {
    gist,
    verdict,
    picture,
};

/// Each request's length, as a share of Max tokens.
const LENGTHS: [f64; 7] = [1.0, 0.25, 0.75, 0.5, 0.375, 1.0, 0.5];

impl Mode {
    fn manner(self) -> &'static str {
        if self.is_continuous {
            "continuous"
        } else {
            "static"
        }
    }

    fn name(self) -> String {
        if self.width == 1 {
            "One at a time".to_owned()
        } else {
            format!("{}, {}", self.width, self.manner())
        }
    }
}

async fn run(lanes: &LaneSet<'_>, experiment: &Experiment) -> Result<(), Interruption> {
    let strategy = &lanes.lineup.lanes[0].strategy;
    let name = lanes.outline(0).precision.name();
    let widest = if strategy.is_plain() {
        Strategy::MAX_BATCH
    } else {
        strategy.width()
    };
    let modes = modes(widest);
    for (index, &mode) in modes.iter().enumerate() {
        lanes.emit(Event::Advanced(index, modes.len()));
        lanes.sketch(move |found: &mut Batching| {
            found.name = name.into();
            found.mode = Some(mode);
            found.spans = Default::default();
        });
        let hear = |news| {
            let News::Noted(Note::Stepped { at_ms, requests }) = news else {
                return;
            };
            lanes.sketch(move |found: &mut Batching| {
                for request in requests {
                    found.spans[request].get_or_insert((at_ms, at_ms)).1 = at_ms;
                }
            });
        };
        let requests = (0..REQUESTS).map(|index| request(lanes, experiment, index));
        let queue = Queue {
            requests: requests.collect(),
            width: mode.width,
            is_continuous: mode.is_continuous,
        };
        let served = lanes.ask_hearing(0, Serve(queue), &hear).await?;
        let row = row_of(mode, &served);
        lanes.find(|found: &mut Batching| found.rows.push(row));
    }
    Ok(())
}

/// One at a time, and then each width in both manners.
fn modes(widest: usize) -> Vec<Mode> {
    let narrower = [1, 2, 4, 8].into_iter().filter(|&width| width < widest);
    let both = |width| {
        [false, true].map(|is_continuous| Mode {
            width,
            is_continuous,
        })
    };
    narrower.chain([widest]).flat_map(both).skip(1).collect()
}

fn request(lanes: &LaneSet<'_>, experiment: &Experiment, index: usize) -> CompletionRequest {
    let task = &experiment.tasks[index % experiment.tasks.len()];
    let share = LENGTHS[index % LENGTHS.len()];
    let mut request = experiment.request(lanes, &task.prompt);
    request.max_tokens = (request.max_tokens as f64 * share).ceil() as usize;
    request.sampling.seed = request.sampling.seed.wrapping_add(index as u32);
    request
}

fn row_of(mode: Mode, served: &[Served]) -> Row {
    let tokens: usize = served.iter().map(|one| one.ids.len()).sum();
    let all_ms = served.iter().map(|one| one.last_ms).fold(0.0, f64::max);
    Row {
        mode,
        each: decode_rate(served),
        total: figures::ratio(1000.0 * tokens as f64, all_ms),
        wait_ms: mean(served, |one| one.first_ms),
    }
}

/// The batch with the most tokens a second in all, and that count.
fn best(batches: &[Row]) -> Option<(&Row, f64)> {
    let timed = batches.iter().filter_map(|row| Some((row, row.total?)));
    timed.max_by(|one, other| one.1.total_cmp(&other.1))
}

fn gist(found: &Batching) -> Option<Gist> {
    let (alone, batches) = found.rows.split_first()?;
    let (batch, total) = best(batches)?;
    let price = total / alone.total?;
    let pace = figures::pace(figures::ratio(alone.each?, batch.each?)?);
    let width = batch.mode.width;
    let (headline, cost) = match price < 1.05 {
        true => (
            "On this device it is no dearer, because sharing the model gains nothing.".to_owned(),
            "Nothing".to_owned(),
        ),
        false => (
            format!(
                "Because users share the work. One user alone was served {pace} in a group of \
                 {width}, at {price:.1}× the price and the same quality."
            ),
            format!("{price:.1}× the price, at the same quality"),
        ),
    };
    Some(Gist {
        headline,
        gain: format!("Alone, {pace} in a batch of {width}"),
        cost,
    })
}

fn verdict(Batching { name, rows, .. }: &Batching) -> String {
    let Some((alone, batches)) = rows.split_first() else {
        return String::new();
    };
    let Some(alone_total) = alone.total else {
        return "The queue was served too quickly to be timed. Raise Max tokens.".into();
    };
    let Some((best, total)) = best(batches) else {
        return format!(
            "One request at a time, {name} writes {} tokens/s in all.",
            amount(alone_total)
        );
    };
    let gain = total / alone_total;
    let Mode { width, .. } = best.mode;
    let manner = best.mode.manner();
    let served = format!(
        "in a {manner} batch of {width}, {name} served the queue {} one request at a time",
        figures::pace(gain)
    );
    if gain < 1.05 {
        return format!("Batching gains nothing here: at its best, {served}.");
    }
    let user = match [alone.each, best.each].map(|rate| rate.map(amount)) {
        [Some(alone), Some(batched)] if alone == batched => {
            format!(" A user gets {alone} tokens/s either way.")
        }
        [Some(alone), Some(batched)] => {
            format!(" A user gets {alone} tokens/s alone, and {batched} in that batch.")
        }
        _ => String::new(),
    };
    format!("At its best, {served}, so a token served alone costs {gain:.1}× as much.{user}")
}

/// A row for each request: it waits, and then writes.
fn timeline(Batching { mode, spans, .. }: &Batching) -> AnyView {
    let end = spans
        .iter()
        .flatten()
        .map(|span| span.1)
        .fold(1.0, f64::max);
    let row = 100.0 / REQUESTS as f64;
    let percent = |share: f64| format!("{share:.2}%");
    let bar = |(index, span): (usize, &Option<(f64, f64)>)| {
        let (first, last) = (*span)?;
        let x = percent(100.0 * first / end);
        let width = percent((100.0 * (last - first) / end).max(0.33));
        Some(
            view! { <rect x=x width=width y=percent(index as f64 * row) height=percent(0.7 * row) /> },
        )
    };
    let caption = mode.map_or(
        format!("Each of {REQUESTS} requests will be a bar here"),
        |mode| {
            format!(
                "{}: each bar is a request while it writes, over {}",
                mode.name(),
                figures::duration(end)
            )
        },
    );
    let class = if mode.is_some_and(|mode| !mode.is_continuous) {
        "lane-1"
    } else {
        "lane-0"
    };
    view! {
        <figure class="timeline">
            <figcaption>{caption}</figcaption>
            <svg class=class role="img" aria-label="When each request writes">
                {spans.iter().enumerate().filter_map(bar).collect_view()}
            </svg>
        </figure>
    }
    .into_any()
}

fn picture(found: &Batching) -> AnyView {
    let series = [("Continuous", true), ("Static", false)].map(|(name, is_continuous)| {
        let rows = found
            .rows
            .iter()
            .filter(|row| row.mode.width == 1 || row.mode.is_continuous == is_continuous);
        let label = |row: &Row| {
            if is_continuous {
                row.mode.width.to_string()
            } else {
                String::new()
            }
        };
        let points = rows.filter_map(|row| {
            Some(Point {
                x: row.total?,
                y: row.each?,
                label: label(row),
                ..Point::default()
            })
        });
        Series {
            name: name.into(),
            line: if is_continuous {
                Line::Solid
            } else {
                Line::Dashed
            },
            points: points.collect(),
        }
    });
    let cells = |row: &Row| {
        let [each, total] = [row.each, row.total].map(|rate| rate.unwrap_or(f64::NAN));
        texts([
            row.mode.name(),
            amount(each),
            amount(total),
            figures::duration(row.wait_ms),
            amount(1e6 / 3600.0 / total),
        ])
    };
    let headings = [
        "Batch",
        "Tokens/s for each user",
        "Tokens/s in all",
        "Mean wait",
        "$ for a million tokens, estimated",
    ];
    let plot = scatter(
        ("Tokens/s in all", figures::significant),
        ("Tokens/s for each user", figures::significant),
        &series,
    );
    view! {
        <div class="pair">{timeline(found)}<figure>{plot}{legend(&series)}</figure></div>
        {(!found.rows.is_empty())
            .then(|| table(
                "Each way to serve the queue",
                &headings,
                found.rows.iter().map(cells).collect(),
            ))}
    }
    .into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Alone, then 8 static, then 8 continuous.
    fn said(rates: &[(f64, f64)]) -> String {
        let row = |(index, &(each, total)): (usize, &(f64, f64))| Row {
            mode: Mode {
                width: if index == 0 { 1 } else { 8 },
                is_continuous: index != 1,
            },
            each: figures::ratio(each, 1.0),
            total: figures::ratio(total, 1.0),
            wait_ms: 1.0,
        };
        verdict(&Batching {
            name: "int8".into(),
            rows: rates.iter().enumerate().map(row).collect(),
            ..Batching::default()
        })
    }

    #[test]
    fn the_verdict_takes_the_best_row_even_a_static_one() {
        assert_eq!(
            said(&[(50.0, 40.0), (20.0, 100.0), (10.0, 41.0)]),
            "At its best, in a static batch of 8, int8 served the queue 2.5× as fast as one \
             request at a time, so a token served alone costs 2.5× as much. A user gets 50.0 \
             tokens/s alone, and 20.0 in that batch."
        );
    }

    #[test]
    fn the_verdict_makes_sense_at_ties_and_zeros() {
        for (rates, ending) in [
            (
                &[(50.0, 40.0)][..],
                "One request at a time, int8 writes 40.0 tokens/s in all.",
            ),
            (
                &[(50.0, 40.0), (5.0, 40.0)],
                "int8 served the queue about as fast as one request at a time.",
            ),
            (
                &[(50.0, 40.0), (50.0, 80.0)],
                "A user gets 50.0 tokens/s either way.",
            ),
            (
                &[(0.0, 40.0), (0.0, 80.0)],
                "a token served alone costs 2.0× as much.",
            ),
            (&[(0.0, 0.0), (0.0, 0.0)], "Raise Max tokens."),
        ] {
            assert!(said(rates).ends_with(ending), "{}", said(rates));
        }
    }
}
