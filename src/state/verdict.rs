//! The race in one plain sentence for each lane beside the reference.

use photofinish_protocol::bench::Limit;
use photofinish_protocol::{BackendKind, Timing};

use crate::figures::{self, Lead};
use crate::state::lane::{LaneState, speed_ratio};
use crate::state::lens::Predictions;
use crate::state::race::{Race, UNFAIR};

/// Runs of text, and whether each is a finding to stress.
pub type Sentence = Vec<(String, bool)>;

/// Empty until the race is done.
pub fn verdict(race: &Race) -> Vec<Sentence> {
    let warning = race.is_unfair.then(|| vec![(UNFAIR.to_owned(), true)]);
    let causes = [
        race.quantized_reference()
            .map(|quantized| quantized.warning()),
        waits_on_dispatches(race),
    ];
    warning
        .into_iter()
        .chain(race.lineup.rivals().filter_map(|lane| sentence(race, lane)))
        .chain((0..race.lanes.len()).filter_map(|lane| screening(race, lane)))
        .chain(
            causes
                .into_iter()
                .flatten()
                .map(|cause| vec![(cause, false)]),
        )
        .filter(|_| race.is_finished)
        .collect()
}

/// Says so if smaller weights gained little because the GPU spends a token on starting kernels, not
/// on reading memory.
pub fn waits_on_dispatches(race: &Race) -> Option<String> {
    /// Starting a kernel and waiting for its end take less on any GPU. Kernels that need longer are
    /// at work.
    const MAX_DISPATCH_SECONDS: f64 = 100e-6;
    let index = race.lineup.reference;
    let specs = &race.lineup.lanes;
    let reference = race
        .lanes
        .get(index)
        .filter(|_| specs[index].strategy.is_plain() && !race.is_unfair)?;
    let Limit {
        tokens_per_s: limit,
        dispatches,
        ..
    } = reference.limit?;
    let rate = reference.solo()?.decode_tokens_per_s?;
    let gains_little = |lane: usize| {
        let rival = &race.lanes[lane];
        let spec = &specs[lane];
        let is_alike = spec.source.id == specs[index].source.id && spec.strategy.is_plain();
        let saving = reference.weight_bytes? as f64 / rival.weight_bytes? as f64;
        let is_compared =
            is_alike && saving >= 1.5 && rival.processor.as_ref()?.backend == BackendKind::Gpu;
        is_compared.then_some(rival.solo()?.decode_tokens_per_s? / rate < 1.5)
    };
    let dispatches = dispatches.filter(|_| {
        race.lineup
            .rivals()
            .any(|lane| gains_little(lane) == Some(true))
    })?;
    (rate < limit / 2.0 && (1.0 / rate - 1.0 / limit) / (dispatches as f64) < MAX_DISPATCH_SECONDS)
        .then(|| {
            format!(
                "Smaller weights gain little here, because this GPU waits on the {dispatches} \
                 dispatches of each token and not on memory: it can read the {} weights {} times \
                 a second, and wrote {} tokens/s. A larger model gains more.",
                race.precision(index),
                figures::rate(limit),
                figures::rate(rate)
            )
        })
}

/// What a lane's screen gave it, and what that cost.
fn screening(race: &Race, lane: usize) -> Option<Sentence> {
    let report = race.screen_report(lane)?;
    let ours = &race.lanes[lane];
    let rounds = speed_ratio(&ours.solo_runs, &ours.unscreened_runs, |run| {
        run.decode_tokens_per_s
    });
    let Lead { pace, interval, .. } = Lead::of(lead(ours.solo()?, ours.unscreened()?)?, rounds);
    let text = format!(
        "With its vocabulary screened, {} ran {pace} the same lane without{interval}. Screening \
         takes {}, and changed {} of {}.",
        race.names()[lane],
        figures::bytes(report.bytes),
        report.changed_steps,
        figures::count(report.steps, "step"),
    );
    Some(vec![(text, false)])
}

fn sentence(race: &Race, lane: usize) -> Option<Sentence> {
    let ours = &race.lanes[lane];
    let theirs = &race.lanes[race.lineup.reference];
    let names = race.names();
    let name = &names[lane];
    let reference_name = &names[race.lineup.reference];
    if ours.is_remote() || theirs.is_remote() {
        return Some(by_the_clock(
            (name, ours.solo()?, ours.solo_tokens),
            (reference_name, theirs.solo()?, theirs.solo_tokens),
        ));
    }
    let has_strategy = [lane, race.lineup.reference]
        .iter()
        .any(|&lane| !race.lineup.lanes[lane].strategy.is_token_by_token());
    let has_choices = !race.start.constraints.choices.is_empty();
    let is_one_piece = has_choices || ours.picks_answers() || theirs.picks_answers();
    if has_strategy || (is_one_piece && !race.compares_picks(lane)) {
        return by_the_answer(race, lane, name, reference_name);
    }
    let mut runs = speed_clause(ours, theirs, name, reference_name)?;
    runs.push((
        size(theirs.weight_bytes? as f64 / ours.weight_bytes? as f64),
        true,
    ));
    runs.extend(quality_clause(race, lane, reference_name)?);
    Some(runs)
}

/// Up to the size of the weights.
fn speed_clause(
    ours: &LaneState,
    theirs: &LaneState,
    name: &str,
    reference_name: &str,
) -> Option<Sentence> {
    // The context may have had room for just one token, which has no decode speed.
    let Some(lead) = lead(ours.solo()?, theirs.solo()?) else {
        return Some(vec![(
            format!("Beside {reference_name}, {name} had "),
            false,
        )]);
    };
    let rounds = speed_ratio(&ours.solo_runs, &theirs.solo_runs, |run| {
        run.decode_tokens_per_s
    });
    let Lead {
        pace,
        interval,
        is_clear,
    } = Lead::of(lead, rounds);
    Some(vec![
        (format!("{name} ran "), false),
        (pace, is_clear),
        (format!(" {reference_name}{interval}, with "), false),
    ])
}

/// From after the size of the weights.
fn quality_clause(race: &Race, lane: usize, reference_name: &str) -> Option<Sentence> {
    if race.has_same_weights(lane) {
        return Some(vec![(
            " weights. Both hold the same values, so there is no quality figure.".into(),
            false,
        )]);
    }
    let predictions = &race.lens.as_ref()?.predictions;
    if race.compares_picks(lane) {
        return picks_clause(race, lane, &predictions[lane]);
    }
    let Some(found) = predictions[lane].divergence else {
        return Some(bits_clause(
            &predictions[lane],
            &predictions[race.lineup.reference],
            reference_name,
        ));
    };
    let others = (found.tokens as f64 * (1.0 - found.same_top.value)).round();
    // Sampled texts can part at a step where both lanes have the same top token.
    let has_same_top = |&at: &usize| {
        predictions[lane]
            .score(at)
            .is_some_and(|score| score.same_top)
    };
    let ending = match race.parting(lane).filter(has_same_top) {
        Some(index) => format!("; a close draw parted the texts at token {}.", index + 1),
        None => ".".to_owned(),
    };
    Some(vec![
        (" weights, and chose another top token at ".into(), false),
        (
            format!("{others} of {}", figures::count(found.tokens, "step")),
            true,
        ),
        (ending, false),
    ])
}

/// For two encoders with a task.
fn picks_clause(race: &Race, lane: usize, predictions: &Predictions) -> Option<Sentence> {
    let [ours, theirs] =
        [lane, race.lineup.reference].map(|lane| race.lanes[lane].completion.as_ref());
    let answer = if ours?.text == theirs?.text {
        "the same answer"
    } else {
        "another answer"
    };
    let kl = predictions.divergence.map(|found| {
        format!(
            ", with a KL of {} over the labels",
            figures::kl(found.mean_kl.value)
        )
    });
    Some(vec![
        (" weights, and gave ".into(), false),
        (answer.into(), true),
        (format!("{}.", kl.unwrap_or_default()), false),
    ])
}

/// For a lane with another tokenizer, whose tokens cannot be compared.
fn bits_clause(ours: &Predictions, theirs: &Predictions, reference_name: &str) -> Sentence {
    let Some((ours, theirs)) = ours.bits_per_byte.zip(theirs.bits_per_byte) else {
        return vec![(" weights.".into(), false)];
    };
    let [ours, theirs] = [ours, theirs].map(|bits| format!("{:.2}", bits.value));
    let ending = if ours == theirs {
        "as that lane did.".into()
    } else {
        format!("against {theirs}.")
    };
    vec![
        (" weights, and needed ".into(), false),
        (format!("{ours} bits per byte"), true),
        (format!(" for {reference_name}’s answer, "), false),
        (ending, false),
    ]
}

/// A strategy works before its first token, or answers in one piece as a choice does, so the whole
/// answer is timed. The lens sees only its weights.
fn by_the_answer(race: &Race, lane: usize, name: &str, reference_name: &str) -> Option<Sentence> {
    let ours = &race.lanes[lane];
    let theirs = &race.lanes[race.lineup.reference];
    let [our_ms, their_ms] =
        [ours, theirs].map(|lane| Some(lane.solo()?.last_ms(lane.solo_tokens)));
    let answer = ours.completion.as_ref()?;
    let known = theirs.completion.as_ref()?;
    let work = answer.work.as_ref().map(|work| {
        format!(
            " {}",
            work.sentence(&race.lineup.lanes[lane].strategy, answer.ids.len())
        )
    });
    // An answer can end within one tick of the browser's clock.
    let rounds = speed_ratio(&ours.solo_runs, &theirs.solo_runs, |run| {
        Some(1.0 / run.last_ms(ours.solo_tokens))
    });
    let untimed = || Lead {
        pace: "too briefly to be timed against".into(),
        interval: String::new(),
        is_clear: false,
    };
    let Lead {
        pace,
        interval,
        is_clear,
    } = figures::ratio(their_ms?, our_ms?).map_or_else(untimed, |lead| Lead::of(lead, rounds));
    Some(vec![
        (format!("To the end of its answer, {name} ran "), false),
        (pace, is_clear),
        (format!(" {reference_name}{interval}, and wrote "), false),
        (
            if answer.text == known.text {
                "the same text"
            } else {
                "another text"
            }
            .into(),
            true,
        ),
        (format!(".{}", work.unwrap_or_default()), false),
    ])
}

/// A lane's name, its timing and its count of tokens.
type Clocked<'a> = (&'a str, Timing, usize);

/// An endpoint shows neither its weights nor its predictions. Its stream can come in bursts, so the
/// whole answer is timed.
fn by_the_clock(
    (name, ours, our_tokens): Clocked,
    (reference_name, theirs, their_tokens): Clocked,
) -> Sentence {
    let rate = |timing: Timing, tokens: usize| tokens as f64 / timing.last_ms(tokens);
    let mut runs = match figures::ratio(rate(ours, our_tokens), rate(theirs, their_tokens)) {
        Some(lead) => {
            let Lead { pace, interval, .. } = Lead::of(lead, None);
            vec![(
                format!("Over its whole answer, {name} ran {pace} {reference_name}{interval}, and"),
                false,
            )]
        }
        None => vec![(format!("Beside {reference_name}, {name}"), false)],
    };
    let [ours, theirs] = [ours, theirs].map(|timing| figures::duration(timing.ttft_ms));
    let ending = if ours == theirs {
        format!(", as {reference_name} had.")
    } else {
        format!(", against {theirs}.")
    };
    runs.extend([
        (" had its first token after ".into(), false),
        (ours, true),
        (ending, false),
    ]);
    runs
}

fn size(ratio: f64) -> String {
    match ratio {
        ratio if ratio >= 1.05 => format!("{ratio:.1}× smaller"),
        ratio if ratio > 0.95 => "equally large".to_owned(),
        ratio => format!("{:.1}× larger", 1.0 / ratio),
    }
}

fn lead(ours: Timing, theirs: Timing) -> Option<f64> {
    figures::ratio(ours.decode_tokens_per_s?, theirs.decode_tokens_per_s?)
}

#[cfg(test)]
mod tests {
    use photofinish_protocol::{Loaded, Precision, Quantized, Reply};

    use super::*;
    use crate::state::race::tests::{FAST, PAIR, REFERENCE, finish, hear, lined, timed, write};

    fn sentence_of(mut race: Race, fast_rate: Option<f64>, fast_ids: [u32; 3]) -> String {
        for (lane, weight_bytes, rate, ids) in [
            (FAST, 90, fast_rate, fast_ids),
            (REFERENCE, 328, Some(40.0), [1, 2, 3]),
        ] {
            hear(
                &mut race,
                lane,
                Reply::Loaded(Loaded {
                    weight_bytes,
                    ..Loaded::default()
                }),
            );
            write(&mut race, lane, &ids.map(|id| (id, "", 0.0)));
            hear(&mut race, lane, timed(rate));
        }
        finish(&mut race, &[true, false, true]);
        verdict(&race)
            .concat()
            .into_iter()
            .map(|run| run.0)
            .collect()
    }

    fn sentence_for(fast_rate: Option<f64>, fast_ids: [u32; 3]) -> String {
        sentence_of(lined(&PAIR), fast_rate, fast_ids)
    }

    #[test]
    fn another_tokenizer_is_judged_in_bits_per_byte() {
        let sentence = sentence_of(lined(&[("c/d", Precision::F32), PAIR[1]]), None, [1, 2, 3]);
        assert!(
            sentence.ends_with("needed 1.44 bits per byte for a/b’s answer, against 2.89."),
            "{sentence}"
        );
    }

    fn sentence(fast_rate: Option<f64>) -> String {
        sentence_for(fast_rate, [1, 9, 9])
    }

    #[test]
    fn explains_texts_that_part_although_the_top_token_is_the_same() {
        assert!(
            sentence_for(None, [1, 2, 9])
                .ends_with("1 of 3 steps; a close draw parted the texts at token 3.")
        );
    }

    #[test]
    fn says_how_much_faster_how_much_smaller_and_how_often_different() {
        assert_eq!(
            sentence(Some(130.0)),
            "int8 ran 3.2× as fast as f32 (in one run), with 3.6× smaller weights, and chose \
             another top token at 1 of 3 steps."
        );
    }

    #[test]
    fn several_rounds_give_the_ratio_an_interval() {
        let mut race = lined(&PAIR);
        for rate in [100.0, 144.0] {
            hear(&mut race, FAST, timed(Some(rate)));
            hear(&mut race, REFERENCE, timed(Some(40.0)));
        }
        // The ratios are 3 times e^±0.182 and 3 itself, and Student's t for three is 4.30.
        let said = sentence_of(race, Some(120.0), [1, 2, 3]);
        assert!(
            said.starts_with("int8 ran 3.0× as fast as f32 (95%: 1.9× to 4.7×), with"),
            "{said}"
        );
    }

    #[test]
    fn a_ratio_whose_interval_spans_a_tie_is_no_win() {
        let mut race = lined(&PAIR);
        for (lane, rate) in [
            (FAST, 30.0),
            (REFERENCE, 40.0),
            (FAST, 90.0),
            (REFERENCE, 40.0),
        ] {
            hear(&mut race, lane, timed(Some(rate)));
        }
        let said = sentence_of(race, Some(60.0), [1, 2, 3]);
        assert!(
            said.starts_with("int8 ran neither clearly faster nor slower than f32 (95%: 0."),
            "{said}"
        );
        let lead = |low, high| {
            Lead::of(
                1.5,
                Some(photofinish_protocol::Estimate {
                    value: 1.5,
                    low,
                    high,
                }),
            )
            .is_clear
        };
        assert_eq!(
            [lead(0.9, 2.0), lead(1.1, 2.0), Lead::of(1.5, None).is_clear],
            [false, true, false]
        );
    }

    #[test]
    fn an_endpoint_is_judged_on_its_whole_answer() {
        let burst = Timing {
            ttft_ms: 2000.0,
            decode_tokens_per_s: Some(1e6),
        };
        let steady = Timing {
            ttft_ms: 10.0,
            decode_tokens_per_s: Some(100.0),
        };
        let said = by_the_clock(("remote", burst, 100), ("f32", steady, 100));
        assert_eq!(
            said[0],
            (
                "Over its whole answer, remote ran 50% slower than f32 (in one run), and".into(),
                false
            )
        );
    }

    #[test]
    fn a_quantized_file_against_itself_has_no_quality_figure() {
        let mut race = lined(&PAIR);
        for outline in race.lanes.iter_mut().flat_map(|lane| &mut lane.outline) {
            outline.quantized = Some(Quantized {
                format: "int8".into(),
                source_model: Some("c/d".into()),
            });
            outline.keeps_weights = true;
        }
        assert_eq!(
            sentence_of(race, None, [1, 2, 3]),
            "Beside f32, int8 had 3.6× smaller weights. Both hold the same values, so there is no \
             quality figure.The reference is itself quantized (int8), so no figure here is the \
             cost of quantizing. It was made from c/d."
        );
    }

    #[test]
    fn two_quantized_files_of_one_model_do_not_hold_the_same_weights() {
        let mut race = lined(&PAIR);
        for (outline, format) in race
            .lanes
            .iter_mut()
            .flat_map(|lane| &mut lane.outline)
            .zip(["int4", "int8"])
        {
            outline.quantized = Some(Quantized {
                format: format.into(),
                source_model: None,
            });
            outline.keeps_weights = true;
        }
        assert!(!race.has_same_weights(FAST));
    }

    #[test]
    fn dispatches_are_blamed_only_where_neither_memory_nor_arithmetic_explains_a_small_gain() {
        // The reference writes 40 tokens/s, so a token takes 25 ms.
        for (fast_rate, limit, dispatches, is_blamed) in [
            (45.0, 400.0, 500, true),
            (90.0, 400.0, 500, false),
            (45.0, 50.0, 500, false),
            (45.0, 400.0, 34, false),
        ] {
            let mut race = lined(&PAIR);
            for one in race.lanes.iter_mut().flat_map(|lane| &mut lane.processor) {
                one.backend = BackendKind::Gpu;
            }
            hear(
                &mut race,
                REFERENCE,
                Reply::Probed(Some(Limit {
                    bytes: 1,
                    tokens_per_s: limit,
                    dispatches: Some(dispatches),
                    prompt_tokens_per_s: None,
                })),
            );
            let said = sentence_of(race, Some(fast_rate), [1, 2, 3]);
            assert_eq!(
                said.contains(
                    "the 500 dispatches of each token and not on memory: it can read the f32 \
                     weights 400 times"
                ),
                is_blamed,
                "{said}"
            );
            assert_eq!(said.contains("dispatches"), is_blamed);
        }
    }

    #[test]
    fn does_not_hide_a_tie_or_a_loss() {
        assert!(sentence(Some(41.0)).starts_with("int8 ran about as fast as f32 ("));
        assert!(sentence(Some(30.0)).starts_with("int8 ran 25% slower than f32 ("));
        assert!(sentence(Some(0.04)).starts_with("int8 ran at 1/1000 of the speed of f32 ("));
        for rate in [None, Some(0.0), Some(f64::INFINITY)] {
            assert!(sentence(rate).starts_with("Beside f32, int8 had 3.6× smaller"));
        }
        let timing = Timing {
            ttft_ms: 20.0,
            decode_tokens_per_s: None,
        };
        let tie: String = by_the_clock(("a", timing, 0), ("b", timing, 0))
            .into_iter()
            .map(|run| run.0)
            .collect();
        assert_eq!(
            tie,
            "Beside b, a had its first token after 20 ms, as b had."
        );
    }
}
