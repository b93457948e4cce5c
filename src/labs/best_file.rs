//! The best file for a size, on a chart of size against KL.

use leptos::prelude::*;
use photofinish_client::Interruption;
use photofinish_protocol::making::{Account, Chart, Milestone, Order, PlanRow, layer_spans};
use photofinish_protocol::{Estimate, Loss, Precision, Strategy};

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
use crate::state::findings::making::{BestFile, Making};
use crate::state::gist::{Gist, cost_in_quality};
use crate::views::scatter::{Line, Point, Series, legend, scatter_from};
use crate::views::table::{table, texts};

const SIZE: Figure = Figure {
    name: "mb",
    label: "Size, MB",
    usual: "That of int4",
    range: 0.001..=4000.0,
    is_whole: false,
};

pub static LAB: Lab = Lab {
    name: Panel::BEST_FILE,
    method: "Every matrix is rounded in every format, with error feedback where that measures \
             better, and the bytes go where they lower the KL most. The file is ordinary GGUF. \
             Each point is measured against f32, on text that no choice was made on. The dashed \
             line is an estimate: it adds up the KL that each matrix gives alone, on a short \
             text, and is scaled to pass through the latest file. The first file takes many minutes on one core, and another size then takes \
             only one more measurement.",
    material: Material::Model(&[SIZE]),
    fields: &[],
    accepts: |strategy| *strategy == Strategy::Plain,
    run: |lanes, experiment| Box::pin(run(lanes, experiment)),
    // A mixed file runs as it is stored, whichever quantized precision is asked for.
    draw: |console, lab| making::draw(console, (lab, Precision::Int8), &TELLING),
};

pub static TELLING: Telling<BestFile> = Telling {
    gist,
    verdict,
    picture,
};

async fn run(lanes: &LaneSet<'_>, experiment: &Experiment) -> Result<(), Interruption> {
    let megabytes = experiment.figure(&SIZE);
    let order = Order::File {
        megabytes,
        text: experiment.own_text(),
    };
    let keeper = Keeper::default();
    let outcome = making::make::<BestFile>(lanes, order, &|milestone, files| match milestone {
        Milestone::Chart(chart) => {
            lanes.sketch(|making: &mut Making<BestFile>| making.found.chart = chart)
        }
        Milestone::File(account) => {
            keeper.keep(&files[0].name(), files.clone());
            lanes.find(move |making: &mut Making<BestFile>| {
                making.found.account = Some(account);
                making.found.megabytes = megabytes;
                making.made = device_files::model(&files).ok();
            });
        }
        _ => {}
    })
    .await;
    making::finish_keeping(lanes, keeper).await;
    outcome
}

fn megabytes(bytes: u64) -> String {
    format!("{} MB", figures::significant(bytes as f64 / 1e6))
}

/// The best fixed precision that would have done for the size that was asked for.
fn rival(chart: &Chart, asked_megabytes: Option<f64>) -> Option<&(String, u64, Estimate)> {
    let usual = || {
        chart
            .fixed
            .iter()
            .find(|(name, ..)| name == Precision::Int4.name())
            .map(|&(_, bytes, _)| bytes)
    };
    let room = asked_megabytes
        .map(|megabytes| (megabytes * 1e6) as u64)
        .or_else(usual)?;
    let fitting = chart.fixed.iter().filter(|&&(_, bytes, _)| bytes <= room);
    fitting.min_by(|(.., one), (.., other)| one.value.total_cmp(&other.value))
}

fn gist(found: &BestFile) -> Option<Gist> {
    let Account {
        bytes, divergence, ..
    } = found.account.as_ref()?;
    let kl = divergence.mean_kl.value;
    let size = megabytes(*bytes);
    let rival = rival(&found.chart, found.megabytes);
    let standing = rival.and_then(|(name, _, theirs)| {
        Some(match figures::ratio(theirs.value, kl)? {
            ratio @ 1.1.. => format!("is the better one: plain {name} loses {ratio:.1}× as much"),
            0.9..1.1 => format!("is about as good as plain {name}"),
            _ => format!("is worse than plain {name}, so keep that"),
        })
    });
    let standing = standing.unwrap_or("is smaller than any plain precision".into());
    Some(Gist {
        headline: format!(
            "This file of {size} {standing}. Its own cost in quality is {}.",
            Loss::of_kl(kl)
        ),
        gain: format!("A file of {size} that {standing}"),
        cost: cost_in_quality(kl),
    })
}

fn verdict(
    BestFile {
        chart,
        account,
        megabytes: asked,
    }: &BestFile,
) -> String {
    let Some(Account {
        bytes, divergence, ..
    }) = account
    else {
        return String::new();
    };
    let kl = figures::kl(divergence.mean_kl.value);
    let tokens = figures::count(divergence.tokens, "token");
    let beside = rival(chart, *asked).map(|(name, bytes, kl)| {
        format!(
            " At {}, {name} has {}.",
            megabytes(*bytes),
            figures::kl(kl.value)
        )
    });
    let same = figures::percent(divergence.same_top.value);
    format!(
        "This file of {} has a mean KL of {kl} from f32, and the same top token at {same} of \
         {tokens}.{}",
        megabytes(*bytes),
        beside.unwrap_or(" No fixed precision is that small.".into())
    )
}

/// The chart goes down from a KL of 1 by so many powers of ten.
const DECADES: f64 = 4.0;

fn height(kl: f64) -> f64 {
    (1.0 + kl.log10() / DECADES).max(0.0)
}

fn kl_at(height: f64) -> String {
    figures::kl(10f64.powf((height - 1.0) * DECADES))
}

fn point(bytes: u64, kl: f64) -> Point {
    Point {
        x: bytes as f64 / 1e6,
        y: height(kl),
        ..Point::default()
    }
}

fn measured_point(label: &str, bytes: u64, kl: Estimate) -> Point {
    Point {
        label: label.into(),
        interval: Some((height(kl.low), height(kl.high))),
        ..point(bytes, kl.value)
    }
}

fn series(BestFile { chart, account, .. }: &BestFile) -> [Series; 3] {
    let last = account.as_ref().map(|account| account.bytes);
    let made = chart.made.iter().map(|&(bytes, kl)| {
        let label = if Some(bytes) == last { "this file" } else { "" };
        measured_point(label, bytes, kl)
    });
    let fixed = chart
        .fixed
        .iter()
        .map(|(name, bytes, kl)| measured_point(name, *bytes, *kl));
    let estimated = chart.estimated.iter().map(|&(bytes, kl)| point(bytes, kl));
    [
        Series {
            name: "Made for a size".into(),
            line: Line::None,
            points: made.collect(),
        },
        Series {
            name: "Fixed precisions".into(),
            line: Line::None,
            points: fixed.collect(),
        },
        Series {
            name: "Any size, estimated".into(),
            line: Line::Alone,
            points: estimated.collect(),
        },
    ]
}

fn plan_table(account: &Account) -> AnyView {
    let cells = |row: &PlanRow| {
        texts([
            row.matrix.clone(),
            row.format.clone(),
            figures::bytes(row.bytes),
            layer_spans(&row.layers),
        ])
    };
    let rows = account.plan.iter().map(cells).collect();
    view! {
        <details>
            <summary>"Where the bytes went"</summary>
            {table("The file’s plan", &["Matrix", "Format", "Size", "Layers"], rows)}
        </details>
    }
    .into_any()
}

fn picture(found: &BestFile) -> AnyView {
    if found.chart.fixed.is_empty() {
        return ().into_any();
    }
    let series = series(found);
    let points = series.iter().flat_map(|series| &series.points);
    let least = points.map(|point| point.x).fold(f64::MAX, f64::min);
    let chart = scatter_from(
        least * 0.9,
        ("size of the file, MB", figures::significant),
        ("mean KL, on a logarithmic scale", kl_at),
        &series,
    );
    let plan = found.account.as_ref().map(plan_table);
    view! {
        <figure class="plot alone">{chart}{legend(&series)}</figure>
        {plan}
    }
    .into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rival_is_the_best_precision_of_at_most_that_size() {
        let fixed = [("mxfp4", 90, 0.3), ("int4", 94, 0.1), ("int5", 105, 0.04)].map(
            |(name, megabytes, value)| {
                (
                    name.into(),
                    megabytes * 1_000_000,
                    Estimate {
                        value,
                        low: 0.0,
                        high: 1.0,
                    },
                )
            },
        );
        let chart = Chart {
            fixed: fixed.into(),
            ..Chart::default()
        };
        let found = [None, Some(80.0), Some(92.0), Some(104.0)]
            .map(|asked| rival(&chart, asked).map(|(name, ..)| &name[..]));
        assert_eq!(found, [Some("int4"), None, Some("mxfp4"), Some("int4")]);
    }
}
