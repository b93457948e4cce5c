//! The limit that memory sets: on this device, and on other hardware.

use leptos::prelude::*;
use photofinish_protocol::Strategy;

use super::bars::{Bar, bars};
use super::estimate;
use super::hardware::{CHIPS, Chip, MODELS};
use super::inputs::{Basis, Estimate, Input, assumed};
use super::lab::{Lab, Material};
use super::timed_lanes;
use crate::figures::{self, amount};
use crate::state::findings::timed::Timed;
use crate::state::findings::timed::TimedLane;
use crate::views::table::{table, texts};

pub static LAB: Lab = Lab {
    name: "memory-wall",
    method: "A token reads every active weight once, so its limit is bandwidth ÷ bytes. This \
             device’s bandwidth is measured by reading each lane’s weights with no arithmetic, \
             and is the mark on its bar. The table is an estimate from the makers’ peak figures, \
             and real systems stay well under it. Weights get 90% of a chip’s memory. Chips take \
             the layers in turn, so more of them make one user no faster. A mixture of experts \
             must hold all its parameters, but reads only the active ones. Once the experts’ lab \
             has run, their share is the one that it measured.",
    material: Material::Estimate(&ESTIMATE),
    fields: &[],
    accepts: Strategy::is_plain,
    run: |lanes, experiment| Box::pin(timed_lanes::run(lanes, experiment)),
    draw: estimate::draw,
};

static ESTIMATE: Estimate = Estimate {
    lanes: 1,
    inputs: &[
        Input {
            name: "total",
            label: "Parameters, billions",
            range: 0.001..=1e5,
            usual: |_, _| example(0),
        },
        Input {
            name: "active",
            label: "Active, billions",
            range: 0.001..=1e5,
            usual: active,
        },
        Input {
            name: "bits",
            label: "Bits for each",
            range: 1.0..=32.0,
            usual: |_, _| assumed(16.0),
        },
    ],
    examples: &MODELS,
    verdict,
    picture,
};

fn example(input: usize) -> (f64, String) {
    (MODELS[1].1[input], format!("As in {}", MODELS[1].0))
}

fn active(timed: &Timed, inputs: &str) -> (f64, String) {
    let total = ESTIMATE.inputs[0]
        .own(inputs)
        .and_then(Result::ok)
        .unwrap_or(example(0).0);
    let about = |model, share| {
        format!(
            "{} of {total}B, the share that {model} read in the experts’ lab",
            figures::percent(share)
        )
    };
    let dense = (total, "All, as in a dense model".to_owned());
    timed.active_share.as_ref().map_or(dense, |(model, share)| {
        (total * share, about(model, *share))
    })
}

fn bytes(count: f64) -> String {
    figures::bytes(count as u64)
}

/// The bytes of this many billion parameters.
fn size(billions: f64, bits: f64) -> f64 {
    billions * 1e9 * bits / 8.0
}

const WALL: &str = "No faster than memory can deliver the whole model, once for each token.";

fn verdict(basis: &Basis) -> Result<String, String> {
    let [total, active, bits] = basis.numbers();
    let [.., wafer] = CHIPS;
    if active > total {
        return Err(
            "A model cannot have more active parameters than it has in all. Lower the one, or \
             raise the other."
                .into(),
        );
    }
    let [takes, room, memory] = [size(total, bits), wafer.room(), wafer.memory].map(bytes);
    let chips = wafer.needed_for(size(total, bits));
    let name = wafer.name;
    let needs = match chips > 1.0 {
        false => format!("{takes}, and fits in the {memory} on one {name} chip"),
        true => format!(
            "{}{takes}, and needs {} {name} chips, since weights get {room} of the {memory} on \
             each",
            if takes == room { "just over " } else { "" },
            figures::grouped(chips)
        ),
    };
    let large = format!("A model of {total}B parameters at {bits} bits takes {needs}.");
    let Some(lane) = basis.timed.lanes.last() else {
        return Ok(format!(
            "{WALL} {large} Measure this device to see where its own wall stands."
        ));
    };
    let name = lane.name();
    let reads = lane.rate * lane.bytes;
    Ok(
        match lane.bandwidth.filter(|bandwidth| bandwidth.is_normal()) {
            Some(most) if reads >= most => {
                format!(
                    "No faster than it goes already. This device reads {}/s, and {name} decodes as \
                     fast as that allows. {large}",
                    bytes(most)
                )
            }
            Some(most) => {
                format!(
                    "At most {:.1}× as fast as now. This device reads {}/s, and {name} decodes at \
                     {} of what that allows. {large}",
                    most / reads,
                    bytes(most),
                    figures::percent(reads / most)
                )
            }
            None => format!(
                "{WALL} In your last fair race, {name} read {}/s of weights. {large}",
                bytes(reads)
            ),
        },
    )
}

fn picture(basis: &Basis) -> AnyView {
    let lanes = &basis.timed.lanes;
    let measured = (!lanes.is_empty()).then(|| {
        view! {
            <p class="caption">{basis.timed.origin()}</p>
            {bars(lanes.iter().map(bar).collect())}
        }
    });
    let rows = CHIPS.iter().map(|chip| row(chip, basis)).collect();
    let limits = table("Estimated limits on other hardware", &headings(basis), rows);
    (measured, limits).into_any()
}

fn bar(lane: &TimedLane) -> Bar {
    let limit = lane.bandwidth.map(|bandwidth| bandwidth / lane.bytes);
    let mut text = format!("{} tokens/s", amount(lane.rate));
    if let Some(limit) = limit {
        text += &format!(", limit {}", amount(limit));
    }
    Bar {
        name: lane.name(),
        value: lane.rate,
        text,
        limit,
    }
}

fn headings(basis: &Basis) -> Vec<String> {
    let [total, active, bits] = basis.numbers();
    let first = ["Estimated limits", "Bandwidth", "Memory", "Source"];
    let mut headings = first.map(String::from).to_vec();
    for lane in &basis.timed.lanes {
        headings.push(format!("Tokens/s, {}", lane.name()));
    }
    headings.extend([
        format!("Holds, at {bits} bits"),
        format!("Chips for {total}B"),
        format!("Tokens/s, {active}B active"),
    ]);
    headings
}

fn row(chip: &Chip, basis: &Basis) -> Vec<AnyView> {
    let [total, active, bits] = basis.numbers();
    let memory = bytes(chip.memory) + if chip.is_on_chip { " on the chip" } else { "" };
    let mut cells = texts([chip.name.to_owned(), bytes(chip.bandwidth) + "/s", memory]);
    cells.push(source_link(chip));
    for lane in &basis.timed.lanes {
        cells.push(amount(chip.bandwidth / lane.bytes).into_any());
    }
    cells.extend(texts([
        amount(chip.room() / size(1.0, bits)) + "B",
        figures::grouped(chip.needed_for(size(total, bits))),
        amount(chip.bandwidth / size(active, bits)),
    ]));
    cells
}

fn source_link(chip: &Chip) -> AnyView {
    let (maker, url) = chip.source;
    let label = format!("{maker} on {}", chip.name);
    view! {
        <a href=url rel="noreferrer" target="_blank" aria-label=label>
            {maker}
        </a>
    }
    .into_any()
}

#[cfg(test)]
mod tests {
    use photofinish_protocol::Precision;

    use super::*;
    use crate::labs::timed_lanes::tests::lane;

    fn said(lanes: Vec<TimedLane>, inputs: &str) -> String {
        ESTIMATE
            .basis(
                Timed {
                    right_calls: Vec::new(),
                    lanes,
                    measured_ms: None,
                    active_share: None,
                },
                inputs,
            )
            .and_then(|basis| verdict(&basis))
            .unwrap_or_else(|message| message)
    }

    #[test]
    fn a_model_near_a_chips_size_is_told_why_it_fits_or_not() {
        for (inputs, part) in [
            (
                "total=20;active=1",
                "takes 40 GB, and needs 2 Cerebras WSE-3 chips, since weights get 39.6 GB of the \
                 44 GB on each.",
            ),
            (
                "total=19,8;active=1",
                "takes 39.6 GB, and fits in the 44 GB on one Cerebras WSE-3 chip.",
            ),
            (
                "total=19.801;active=1",
                "takes just over 39.6 GB, and needs 2 ",
            ),
            ("total=0.001;active=0.001;bits=1", "takes 125 kB, and fits"),
            ("total=100,000;bits=32", "takes 400 TB, and needs 10,102 "),
            ("total=1,000", "A model of 1000B parameters"),
            ("total=1", "A model of 1B parameters"),
            (
                "total=1;active=2",
                "more active parameters than it has in all",
            ),
            (
                "bits=0",
                "“Bits for each” must be a number from 1 to 32, not “0”.",
            ),
        ] {
            assert!(
                said(Vec::new(), inputs).contains(part),
                "{}",
                said(Vec::new(), inputs)
            );
        }
    }

    #[test]
    fn the_active_parameters_follow_a_measured_share_until_the_visitor_gives_their_own() {
        let timed = Timed {
            active_share: Some(("a".into(), 0.3)),
            ..Timed::default()
        };
        assert_eq!(
            ["", "active=5"]
                .map(|inputs| ESTIMATE.basis(timed.clone(), inputs).unwrap().values[1].0),
            [21.0, 5.0]
        );
        let active = |timed| ESTIMATE.basis(timed, "total=400").unwrap().values[1].0;
        assert_eq!([Timed::default(), timed].map(active), [400.0, 120.0]);
    }

    #[test]
    fn a_lane_never_decodes_at_more_than_all_of_its_limit() {
        for (bandwidth, part) in [
            (Some(2e9), "at 50.0% of what that allows"),
            (Some(9e8), "as fast as that allows"),
            (None, "read 1.0 GB/s"),
        ] {
            assert!(
                said(
                    vec![TimedLane {
                        bandwidth,
                        ..lane("a", Precision::F32, 10.0, None)
                    }],
                    ""
                )
                .contains(part),
                "{part}"
            );
        }
    }
}
