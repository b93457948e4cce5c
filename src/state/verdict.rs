//! The verdict of a race: a headline for each lane beside the reference, and then its figures.

use photofinish_protocol::bench::Limit;
use photofinish_protocol::{BackendKind, Timing};

use crate::figures::{self, Lead};
use crate::state::headline::headline;
use crate::state::lane::speed_ratio;
use crate::state::lens::Predictions;
use crate::state::race::{Race, UNFAIR};

/// Runs of text, and whether each is a finding to stress.
pub type Sentence = Vec<(String, bool)>;

#[derive(Clone, PartialEq)]
pub struct Paragraph {
    /// A remark has none.
    pub headline: Option<String>,
    pub figures: Sentence,
}

/// Empty until the race is done.
pub fn verdict(race: &Race) -> Vec<Paragraph> {
    if !race.is_finished {
        return Vec::new();
    }
    let warning = race.is_unfair.then(|| vec![(UNFAIR.to_owned(), true)]);
    let causes = [
        race.quantized_reference()
            .map(|quantized| quantized.warning()),
        waits_on_dispatches(race),
    ];
    let remark = |figures| Paragraph {
        headline: None,
        figures,
    };
    let of_lane = |lane| {
        Some(Paragraph {
            figures: sentence(race, lane)?,
            headline: Some(headline(race, lane)),
        })
    };
    let screens = (0..race.lanes.len()).filter_map(|lane| screening(race, lane));
    let causes = causes.into_iter().flatten();
    let remarks = screens.chain(causes.map(|cause| vec![(cause, false)]));
    let warning = warning.into_iter().map(remark);
    warning
        .chain(race.lineup.rivals().filter_map(of_lane))
        .chain(remarks.map(remark))
        .collect()
}

/// Whether the lane is timed to the end of its answer, and not by its tokens per second.
pub fn is_timed_whole(race: &Race, lane: usize) -> bool {
    let pair = [lane, race.lineup.reference];
    let has_strategy = |&lane: &usize| !race.lineup.lanes[lane].strategy.is_token_by_token();
    let is_one_piece = !race.start.constraints.choices.is_empty()
        || pair.iter().any(|&lane| race.lanes[lane].picks_answers());
    pair.iter().any(has_strategy) || (is_one_piece && !race.compares_picks(lane))
}

/// The lane's speed beside the reference's. `None` if either was too brief to be timed.
pub fn speed(race: &Race, lane: usize) -> Option<Lead> {
    let [ours, theirs] = [lane, race.lineup.reference].map(|lane| &race.lanes[lane]);
    if ours.is_remote() || theirs.is_remote() {
        let [ours, theirs] = [ours, theirs].map(|lane| Some((lane.solo()?, lane.solo_tokens)));
        return whole_lead(ours?, theirs?);
    }
    if !is_timed_whole(race, lane) {
        let rounds = speed_ratio(&ours.solo_runs, &theirs.solo_runs, |run| {
            run.decode_tokens_per_s
        });
        return Some(Lead::of(lead(ours.solo()?, theirs.solo()?)?, rounds));
    }
    let [our_ms, their_ms] =
        [ours, theirs].map(|lane| Some(lane.solo()?.last_ms(lane.solo_tokens)));
    let rounds = speed_ratio(&ours.solo_runs, &theirs.solo_runs, |run| {
        Some(1.0 / run.last_ms(ours.solo_tokens))
    });
    Some(Lead::of(figures::ratio(their_ms?, our_ms?)?, rounds))
}

/// By the tokens for each second of the whole answer. Each side has its timing and its tokens.
fn whole_lead(ours: (Timing, usize), theirs: (Timing, usize)) -> Option<Lead> {
    let rate = |(timing, tokens): (Timing, usize)| tokens as f64 / timing.last_ms(tokens);
    Some(Lead::of(figures::ratio(rate(ours), rate(theirs))?, None))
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
    ours.solo().and(theirs.solo())?;
    if is_timed_whole(race, lane) {
        return by_the_answer(race, lane, name, reference_name);
    }
    let mut runs = speed_clause(speed(race, lane), name, reference_name);
    runs.push((
        size(theirs.weight_bytes? as f64 / ours.weight_bytes? as f64),
        true,
    ));
    runs.extend(quality_clause(race, lane, reference_name)?);
    Some(runs)
}

/// Up to the size of the weights.
fn speed_clause(lead: Option<Lead>, name: &str, reference_name: &str) -> Sentence {
    // The context may have had room for just one token, which has no decode speed.
    let Some(lead) = lead else {
        return vec![(format!("Beside {reference_name}, {name} had "), false)];
    };
    vec![
        (format!("{name} ran "), false),
        (lead.pace, lead.is_clear),
        (format!(" {reference_name}{}, with ", lead.interval), false),
    ]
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
    let same = (found.tokens as f64 * found.same_top.value).round();
    // Sampled texts can part at a step where both lanes have the same top token.
    let has_same_top = |&at: &usize| {
        predictions[lane]
            .score(at)
            .is_some_and(|score| score.same_top)
    };
    let ending = match race.parting(lane).filter(has_same_top) {
        Some(index) if race.start.sampling.temperature == 0.0 => format!(
            ". The texts part at token {} all the same, where two tokens were nearly tied.",
            index + 1
        ),
        Some(index) => format!(
            ". The texts part at token {} all the same, because tokens are drawn by lot and that \
             draw was close. The rest follows from there.",
            index + 1
        ),
        None => ".".to_owned(),
    };
    Some(vec![
        (
            " weights, and had the same favourite for the next token at ".into(),
            false,
        ),
        (
            format!("{same} of {}", figures::count(found.tokens, "step")),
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
    let answer = ours.completion.as_ref()?;
    let known = theirs.completion.as_ref()?;
    let work = answer.work.as_ref().map(|work| {
        format!(
            " {}",
            work.sentence(&race.lineup.lanes[lane].strategy, answer.ids.len())
        )
    });
    // An answer can end within one tick of the browser's clock.
    let (pace, interval, is_clear) = speed(race, lane).map_or_else(
        || {
            (
                "too briefly to be timed against".into(),
                String::new(),
                false,
            )
        },
        |lead| (lead.pace, lead.interval, lead.is_clear),
    );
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
    let mut runs = match whole_lead((ours, our_tokens), (theirs, their_tokens)) {
        Some(Lead { pace, interval, .. }) => {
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

    fn raced(mut race: Race, fast_rate: Option<f64>, fast_ids: [u32; 3]) -> Race {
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
        race
    }

    fn sentence_of(race: Race, fast_rate: Option<f64>, fast_ids: [u32; 3]) -> String {
        let said = verdict(&raced(race, fast_rate, fast_ids)).into_iter();
        said.flat_map(|one| one.figures).map(|run| run.0).collect()
    }

    #[test]
    fn a_verdict_begins_with_the_gain_and_the_cost_in_plain_words() {
        let said = |race, rate| verdict(&raced(race, rate, [1, 9, 9])).remove(0).headline;
        let rounded = said(lined(&PAIR), Some(130.0)).unwrap();
        let (gain, cost) = rounded.split_once(", at a ").unwrap();
        assert_eq!(
            gain,
            "Rounded to 8 bits (int8), the model ran 3.2× as fast as the original"
        );
        assert!(cost.ends_with(" cost in quality."), "{cost}");
        assert_eq!(
            said(lined(&[("c/d", Precision::F32), PAIR[1]]), None).unwrap(),
            "c/d ran too briefly to be timed against a/b, and gave the same answer."
        );
    }

    #[test]
    fn clocks_that_disagree_with_the_verdict_say_why() {
        let said = |fast_tokens: &[(u32, &str, f64)]| {
            let mut race = lined(&PAIR);
            write(&mut race, FAST, fast_tokens);
            write(&mut race, REFERENCE, &[(1, "", 5.0), (2, "", 20.0)]);
            hear(&mut race, FAST, timed(Some(160.0)));
            hear(&mut race, REFERENCE, timed(Some(40.0)));
            finish(&mut race, &[true, true]);
            crate::state::headline::on_the_clocks(&race)
        };
        assert_eq!(said(&[(1, "", 2.0), (2, "", 5.0)]), None);
        let shared = said(&[(1, "", 2.0), (2, "", 10.0)]).unwrap();
        assert!(shared.starts_with("These clocks give 2.0×, because here they count the prompt"));
        assert!(said(&[(1, "", 10.0)]).unwrap().contains("differ in length"));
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
                .contains("2 of 3 steps. The texts part at token 3 all the same, because")
        );
    }

    #[test]
    fn says_how_much_faster_how_much_smaller_and_how_often_different() {
        assert_eq!(
            sentence(Some(130.0)),
            "int8 ran 3.2× as fast as f32 (in one run), with 3.6× smaller weights, and had the same \
             favourite for the next token at 2 of 3 steps."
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
