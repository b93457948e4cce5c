//! The `lanes` parameter: each lane as `MODEL:PRECISION@BACKEND;STRATEGY`.

use photofinish_protocol::{Endpoint, Precision};

use crate::form::lanes::{LANE_COUNT, LaneForm, PRESETS, REMOTE};

fn read_list(list: &str) -> Result<Vec<LaneForm>, String> {
    list.split([',', ' ', '\n', '\t'])
        .filter(|lane| !lane.is_empty())
        .map(read_lane)
        .collect()
}

/// With the last as the reference.
pub fn read_lab_lanes(list: &str) -> Result<(Vec<LaneForm>, usize), String> {
    let lanes = read_list(list)?;
    match lanes.len() {
        count if (1..=*LANE_COUNT.end()).contains(&count) => Ok((lanes, count - 1)),
        count => Err(format!("A lab has one to four lanes, not {count}.")),
    }
}

pub(super) fn read_race_lanes(
    preset: &str,
    lanes: Option<String>,
    reference: Option<String>,
    is_report: bool,
) -> Result<(Vec<LaneForm>, usize), String> {
    let lanes = match lanes {
        Some(list) => read_list(&list),
        None => match PRESETS
            .iter()
            .find(|known| known.id.eq_ignore_ascii_case(preset.trim()))
        {
            Some(known) => Ok(known.lanes().0),
            None => Err(format!(
                "There is no preset called “{preset}”, only {}.",
                PRESETS.map(|one| one.id).join(", ")
            )),
        },
    }?;
    // A report may leave its reader only the lane that ships.
    let is_shipped_lane = is_report && lanes.len() == 1;
    if !LANE_COUNT.contains(&lanes.len()) && !is_shipped_lane {
        return Err(format!(
            "A race has two to four lanes, not {}.",
            lanes.len()
        ));
    }
    let reference = reference.unwrap_or_else(|| lanes.len().to_string());
    match reference
        .trim()
        .parse()
        .ok()
        .filter(|number| (1..=lanes.len()).contains(number))
    {
        Some(number) => Ok((lanes, number - 1)),
        None => Err(format!(
            "The reference must be a lane’s number, from 1 to {}, not “{reference}”.",
            lanes.len()
        )),
    }
}

/// `[MODEL:]PRECISION[@BACKEND][;STRATEGY]`, or `[MODEL:]remote@URL[#TIER]`.
fn read_lane(whole: &str) -> Result<LaneForm, String> {
    let unescaped = |text: &str| text.replace("%20", " ").replace("%2C", ",");
    let name = |text: &str| unescaped(text).replace("%3B", ";");
    let (text, strategy) = whole.split_once(';').unwrap_or((whole, ""));
    if let Some((model, endpoint)) = Endpoint::read(text) {
        let endpoint = Endpoint {
            tier: name(&endpoint.tier),
            ..endpoint
        };
        let lane = LaneForm {
            endpoint,
            ..LaneForm::new(&name(&model), Precision::F32, REMOTE)
        };
        return if strategy.is_empty() {
            Ok(lane)
        } else {
            Err("A remote lane has no strategy.".into())
        };
    }
    let (model, rest) = text.rsplit_once(':').unwrap_or(("", text));
    // A URL means the same with its escapes, and is stored under the spelling that it was given in.
    let model = if model.contains("://") {
        model.to_owned()
    } else {
        name(model)
    };
    let rest = rest.to_ascii_lowercase();
    let (precision, backend) = rest.split_once('@').unwrap_or((&rest, ""));
    let lane =
        Precision::from_name(precision).map(|precision| LaneForm::new(&model, precision, backend));
    lane.map(|lane| LaneForm {
        strategy: unescaped(strategy),
        ..lane
    })
    .ok_or_else(|| {
        format!(
            "A lane must be {}, or like gpt2:int8@cpu, not “{text}”.",
            Precision::choices()
        )
    })
}

pub fn write_lanes(lanes: &[LaneForm]) -> String {
    lanes.iter().map(write_lane).collect::<Vec<_>>().join(",")
}

fn write_lane(lane: &LaneForm) -> String {
    let joined = |left: &str, sign: &str, right: &str| match (left.trim(), right.trim()) {
        ("", only) | (only, "") => only.to_owned(),
        (left, right) => [left, sign, right].concat(),
    };
    let kind = match lane.backend == REMOTE {
        true => {
            format!(
                "remote@{}",
                joined(
                    lane.endpoint.shareable_url(),
                    "#",
                    &lane.endpoint.tier.replace(';', "%3B")
                )
            )
        }
        false => joined(
            &joined(lane.precision.name(), "@", &lane.backend),
            ";",
            &lane.shareable_strategy(),
        ),
    };
    joined(&lane.model.replace(';', "%3B"), ":", &kind)
        .replace(',', "%2C")
        .replace(' ', "%20")
}
