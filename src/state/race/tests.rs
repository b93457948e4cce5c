//! Races made of events, for the tests of the state and of what is derived from it.

use photofinish_client::BackendChoice;
use photofinish_protocol::lens::{Position, PositionScore};
use photofinish_protocol::{
    Completion, LensReport, Loaded, Outline, Progress, StreamedToken, Timing, TokenId,
};

use super::*;
use crate::state::lens::Predictions;

pub const FAST: usize = 0;
pub const REFERENCE: usize = 1;

pub fn hear(race: &mut Race, lane: usize, reply: Reply) {
    race.apply(Event::Heard {
        lane,
        reply,
        now_ms: 0.0,
    });
}

pub fn timed(decode_tokens_per_s: Option<f64>) -> Reply {
    let timing = Timing {
        ttft_ms: 1.0,
        decode_tokens_per_s,
    };
    Reply::Timed(Completion {
        stop: StopReason::Length,
        timing,
        ..Completion::default()
    })
}

fn began() -> Event {
    Event::Began(Start {
        prompt: "p".into(),
        max_tokens: 4,
        ..Start::default()
    })
}

/// The second lane is the reference. Models have a tokenizer for each initial.
pub fn lined(lanes: &[(&str, Precision)]) -> Race {
    let spec = |&(model, precision)| {
        LaneSpec::plain(
            ModelSource::resolve(model, "").unwrap(),
            precision,
            BackendChoice::Auto,
        )
    };
    let mut race = Race::new(
        Panel::Race,
        Lineup {
            lanes: lanes.iter().map(spec).collect(),
            reference: REFERENCE,
        },
    );
    race.apply(began());
    for (lane, &(model, precision)) in lanes.iter().enumerate() {
        race.apply(Event::Chose {
            lane,
            processor: photofinish_client::device::processor::cpu(None),
        });
        let vocabulary = model[..1].into();
        let keeps_weights = precision == Precision::F32;
        let outline = Outline {
            precision,
            peak_bytes: 0,
            vocabulary,
            context: 9,
            quantized: None,
            keeps_weights,
            stored_mix: None,
            published_half: None,
            task: None,
        };
        hear(&mut race, lane, Reply::Opened(outline));
    }
    race
}

pub const PAIR: [(&str, Precision); 2] = [("a/b", Precision::Int8), ("a/b", Precision::F32)];

pub fn write(race: &mut Race, lane: usize, tokens: &[(u32, &str, f64)]) {
    let tokens = tokens.iter().map(|&(id, text, at_ms)| StreamedToken {
        spoken: None,
        id: TokenId(id),
        text: text.into(),
        at_ms,
    });
    hear(race, lane, Reply::News(News::Tokens(tokens.collect())));
    let ids = race.lanes[lane]
        .tokens
        .iter()
        .map(|token| token.id)
        .collect();
    let timing = race.lanes[lane].live().unwrap();
    let completion = Completion {
        ids,
        stop: StopReason::Length,
        timing,
        ..Completion::default()
    };
    hear(race, lane, Reply::Generated(completion));
}

/// Scores the answer with a KL of 0.5 throughout, and ends the race.
pub fn finish(race: &mut Race, same_tops: &[bool]) {
    let window = photofinish_protocol::lens::Window {
        ids: Vec::new(),
        texts: vec!["x".into(); same_tops.len()],
    };
    let reading = |lane| {
        let is_alike = race.has_reference_tokenizer(lane);
        let score = |same_top| {
            (is_alike && lane != REFERENCE).then_some(PositionScore { kl: 0.5, same_top })
        };
        let position = |&same_top| Position {
            logprob: -1.0 - lane as f64,
            score: score(same_top),
            ..Position::default()
        };
        Predictions::of(
            std::slice::from_ref(&window),
            same_tops.iter().map(position).collect(),
            is_alike,
        )
    };
    let predictions = (0..race.lanes.len()).map(reading).collect();
    race.apply(Event::Scored(Arc::new(Lens {
        prompt: Some("p".into()),
        given: "p".into(),
        windows: vec![],
        predictions,
    })));
    race.apply(Event::Entered(Phase::Timing));
    assert_eq!(race.report(), None);
    race.apply(Event::Entered(Phase::Done));
}

fn raced() -> Race {
    let mut race = lined(&PAIR);
    hear(
        &mut race,
        FAST,
        Reply::Loaded(Loaded {
            weight_bytes: 90,
            ..Loaded::default()
        }),
    );
    write(
        &mut race,
        FAST,
        &[
            (1, "a", 10.0),
            (2, "", 20.0),
            (3, "é", 30.0),
            (4, "!", 30.0),
        ],
    );
    write(
        &mut race,
        REFERENCE,
        &[
            (1, "a", 25.0),
            (5, "b", 50.0),
            (3, "c", 75.0),
            (4, "!", 100.0),
        ],
    );
    race
}

#[test]
fn lanes_are_named_by_what_sets_them_apart() {
    let [int8, full] = PAIR;
    assert_eq!(lined(&PAIR).names(), ["int8", "f32"]);
    assert_eq!(
        lined(&[("distilgpt2", Precision::F32), ("gpt2", Precision::F32)]).names(),
        ["DistilGPT2", "GPT-2"]
    );
    assert_eq!(
        lined(&[int8, full, ("c/d", Precision::Int8)]).names(),
        ["a/b int8", "a/b f32", "c/d int8"]
    );
    assert_eq!(lined(&[int8, int8]).names(), ["int8 #1", "int8 #2"]);
}

#[test]
fn ids_of_another_tokenizer_are_not_compared() {
    let mut race = lined(&[("c/d", Precision::Int8), PAIR[1], PAIR[0]]);
    for (lane, ids) in [[7, 7, 7], [1, 2, 3], [1, 2, 7]].into_iter().enumerate() {
        write(&mut race, lane, &ids.map(|id| (id, "", 1.0)));
    }
    assert_eq!(
        [0, 1, 2].map(|lane| race.parting(lane)),
        [None, Some(2), Some(2)]
    );
    assert_eq!(
        [0, 1, 2].map(|lane| race.dissector(lane)),
        [None, None, Some(1)]
    );
}

#[test]
fn the_first_different_token_is_marked_as_a_whole_character() {
    let race = raced();
    assert_eq!(race.parting(FAST), Some(1));
    assert_eq!(race.lanes[FAST].split_at(Some(1)), ["a", "é", "!"]);
    assert_eq!(race.lanes[REFERENCE].split_at(Some(1)), ["a", "b", "c!"]);
    assert_eq!(race.lanes[REFERENCE].split_at(None), ["abc!", "", ""]);
}

#[test]
fn the_photo_shows_where_the_other_lane_was() {
    assert_eq!(raced().photo(), Some((FAST, vec![4, 1])));
}

#[test]
fn a_burst_is_one_point_of_the_chart() {
    assert_eq!(raced().lanes[FAST].speeds(), [(1, 100.0), (3, 150.0)]);
}

#[test]
fn the_report_takes_the_median_solo_run_and_waits_for_the_end() {
    let mut race = raced();
    for (lane, rate) in [
        (FAST, 300.0),
        (FAST, 100.0),
        (FAST, 120.0),
        (REFERENCE, 30.0),
        (REFERENCE, 40.0),
    ] {
        hear(&mut race, lane, timed(Some(rate)));
    }
    finish(&mut race, &[true; 4]);
    let report = race.report().unwrap();
    assert_eq!(
        report
            .lanes
            .iter()
            .map(|lane| lane.decode_tokens_per_s)
            .collect::<Vec<_>>(),
        [Some(120.0), Some(35.0)]
    );
    assert_eq!(
        report.lens,
        LensReport {
            tokens: 4,
            mean_kl: Some(0.5),
            top1_agreement: Some(1.0),
            first_divergence: Some(1),
            same_weights: false
        }
    );
}

#[test]
fn a_race_that_starts_over_keeps_only_what_is_still_loaded() {
    let mut race = raced();
    race.apply(began());
    assert_eq!(
        race.lanes[FAST],
        LaneState {
            weight_bytes: Some(90),
            ..lined(&PAIR).lanes.remove(FAST)
        }
    );
}

#[test]
fn a_download_has_a_rate_and_a_time_left() {
    let mut race = lined(&PAIR);
    for (bytes, now_ms) in [(0, 1000.0), (200, 3000.0)] {
        let progress = Progress::Reading {
            file: "f".into(),
            origin: Origin::Network,
            bytes,
            total: Some(500),
        };
        race.apply(Event::Heard {
            lane: REFERENCE,
            reply: Reply::News(News::Progress(progress)),
            now_ms,
        });
    }
    let transfer = race.transfer().unwrap();
    assert_eq!(
        (transfer.bytes_per_s(), transfer.seconds_left()),
        (Some(100.0), Some(3.0))
    );
}

pub fn form(pairs: &[(&str, &str)]) -> Form {
    Form::from_pairs(pairs)
}
