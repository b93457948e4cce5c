//! The lanes' shares of right calls in the latest test set with tools: stored format version 1.
//!
//! `localStorage` has them as a JSON list. Nothing of the set itself is kept.

use photofinish_client::scope::local_storage;
use photofinish_tasks::Results;

use crate::state::findings::timed::RightCalls;

const KEY: &str = "photofinish/v1/right-calls";

/// Only plain lanes on this device count.
pub fn remember(results: &Results) {
    let of_lane = |(index, lane): (usize, &photofinish_tasks::LaneAnswers)| {
        let is_plain = lane.strategy.is_empty() && !lane.is_hosted();
        let (right, rows) = results.right_calls(index).filter(|_| is_plain)?;
        Some(RightCalls {
            model: lane.model.clone(),
            precision: lane.precision,
            right,
            rows,
        })
    };
    let lanes: Vec<_> = results
        .lanes
        .iter()
        .enumerate()
        .filter_map(of_lane)
        .collect();
    if let (false, Some(storage), Ok(json)) = (
        lanes.is_empty(),
        local_storage(),
        serde_json::to_string(&lanes),
    ) {
        _ = storage.set_item(KEY, &json);
    }
}

pub fn recall() -> Vec<RightCalls> {
    let stored = local_storage().and_then(|storage| storage.get_item(KEY).ok()?);
    let lanes: Option<Vec<RightCalls>> = stored.and_then(|json| serde_json::from_str(&json).ok());
    let is_sound = |lane: &RightCalls| lane.rows > 0 && lane.right <= lane.rows;
    lanes.into_iter().flatten().filter(is_sound).collect()
}
