//! The plain answer that a lane's verdict begins with: how much faster, and at what cost.

use photofinish_protocol::Loss;

use super::gist::{Gist, capitalized, cost_in_quality};
use super::race::Race;
use super::verdict::{is_timed_whole, speed};
use crate::figures;

pub fn headline(race: &Race, lane: usize) -> String {
    let names = race.names();
    let (subject, other) = match rounded_bits(race, lane) {
        Some(bits) => (
            format!("Rounded to {bits} bits ({}), the model", names[lane]),
            "the original",
        ),
        None => (names[lane].clone(), &names[race.lineup.reference][..]),
    };
    let cost = cost(race, lane);
    match speed(race, lane) {
        Some(lead) => format!("{subject} ran {} {other}{cost}.", lead.pace),
        None => format!("{subject} ran too briefly to be timed against {other}{cost}."),
    }
}

/// Of the first lane that is only the reference in fewer bits.
pub fn gist(race: &Race) -> Option<Gist> {
    let mut rivals = race.lineup.rivals();
    let lane = rivals.find(|&lane| rounded_bits(race, lane).is_some())?;
    let pace = speed(race, lane).filter(|_| !race.is_unfair)?.pace;
    let names = race.names();
    let gain = format!(
        "{pace} {}, in {}",
        names[race.lineup.reference], names[lane]
    );
    Some(Gist {
        headline: headline(race, lane),
        gain: capitalized(&gain),
        cost: cost_in_quality(mean_kl(race, lane)?),
    })
}

/// Why the clocks beside the track give another ratio than the verdict, if they do.
pub fn on_the_clocks(race: &Race) -> Option<String> {
    const ALIKE: std::ops::Range<f64> = 0.9..1.1;
    let lane = race.lineup.rivals().next().filter(|_| race.is_finished)?;
    let [ours, theirs] = [lane, race.lineup.reference].map(|lane| &race.lanes[lane]);
    let by_clocks = figures::ratio(theirs.tokens.last()?.at_ms, ours.tokens.last()?.at_ms)?;
    let cause = if ours.tokens.len() != theirs.tokens.len() {
        "the answers differ in length, and are written at the same time"
    } else if is_timed_whole(race, lane) {
        "the lanes share the device"
    } else {
        "they count the prompt, and the lanes share the device"
    };
    let by_verdict = speed(race, lane)?.ratio;
    (!ALIKE.contains(&(by_clocks / by_verdict)))
        .then(|| format!("These clocks give {by_clocks:.1}×, because here {cause}."))
}

fn is_same_model(race: &Race, lane: usize) -> bool {
    let specs = &race.lineup.lanes;
    specs[lane].source.id == specs[race.lineup.reference].source.id
}

/// Its bits for a weight, if rounding is all that sets it apart from the original.
fn rounded_bits(race: &Race, lane: usize) -> Option<u32> {
    let pair = [lane, race.lineup.reference];
    let names = race.names();
    let is_named_by_precision = |&lane: &usize| names[lane] == race.precision(lane).name();
    let [ours, theirs] = pair.map(|lane| race.precision(lane).bits());
    let is_rounding = is_same_model(race, lane)
        && pair.iter().all(is_named_by_precision)
        && race.quantized_reference().is_none();
    (is_rounding && ours < theirs && theirs >= 16).then_some(ours)
}

fn mean_kl(race: &Race, lane: usize) -> Option<f64> {
    let found = race.lens.as_ref()?.predictions.get(lane)?.divergence?;
    Some(found.mean_kl.value)
}

/// The end of the headline.
fn cost(race: &Race, lane: usize) -> String {
    let pair = [lane, race.lineup.reference];
    if pair.iter().any(|&lane| race.lineup.is_remote(lane)) {
        return ", and an endpoint does not show what that costs".into();
    }
    let [ours, theirs] = pair.map(|lane| race.lanes[lane].completion.as_ref());
    let is_same_answer = ours.map(|one| &one.text) == theirs.map(|one| &one.text);
    // The lens sees only the weights, and not what a strategy does with them.
    let is_plain = |&lane: &usize| race.lineup.lanes[lane].strategy.is_token_by_token();
    match mean_kl(race, lane).filter(|_| pair.iter().all(is_plain)) {
        Some(kl) if is_same_model(race, lane) && race.quantized_reference().is_none() => {
            format!(", at a {} cost in quality", Loss::of_kl(kl))
        }
        Some(kl) => format!(", and the difference between them is {}", Loss::of_kl(kl)),
        None if is_same_answer => ", and gave the same answer".into(),
        None => ", and gave another answer".into(),
    }
}
