//! The race in one plain sentence.

use crate::figures;
use crate::race::{FAST, PRECISIONS, REFERENCE, Race};

/// The sentence in runs of text, and whether each is a finding to stress. `None` until the race is done.
pub fn verdict(race: &Race) -> Option<Vec<(String, bool)>> {
    let lens = race.report()?.lens;
    let steps = figures::count(lens.tokens, "step");
    let others = race.scores.iter().filter(|score| !score.same_top).count();
    let (fast, reference) = (&race.lanes[FAST], &race.lanes[REFERENCE]);
    let [fast_name, reference_name] = PRECISIONS;
    let mut runs = match fast.solo()?.decode_tokens_per_s.zip(reference.solo()?.decode_tokens_per_s) {
        Some((fast, reference)) => vec![
            (format!("{fast_name} ran "), false),
            (speed(fast / reference), true),
            (format!(" {reference_name}, with "), false),
        ],
        // The context had room for just one token, which has no decode speed.
        None => vec![(format!("Beside {reference_name}, {fast_name} had "), false)],
    };
    // Sampled texts can part at a step where both lanes have the same top token.
    let ending = match lens.first_divergence.filter(|&index| race.scores[index].same_top) {
        Some(index) => format!("; a close draw parted the texts at token {}.", index + 1),
        None => ".".to_owned(),
    };
    runs.extend([
        (format!("{:.1}× smaller", reference.weight_bytes? as f64 / fast.weight_bytes? as f64), true),
        (" weights, and chose another top token at ".into(), false),
        (format!("{others} of {steps}"), true),
        (ending, false),
    ]);
    Some(runs)
}

fn speed(ratio: f64) -> String {
    match ratio {
        ratio if ratio >= 1.05 => format!("{ratio:.1}× as fast as"),
        ratio if ratio > 0.95 => "about as fast as".to_owned(),
        ratio => format!("{:.0}% slower than", (1.0 - ratio) * 100.0),
    }
}

#[cfg(test)]
mod tests {
    use photofinish_protocol::{Completion, PositionScore, StopReason, StreamedToken, Timing, TokenId};

    use super::*;
    use crate::race::{Lane, Phase};

    fn sentence_for(fast_rate: Option<f64>, fast_ids: [u32; 3]) -> String {
        let lane = |weight_bytes, decode_tokens_per_s, ids: [u32; 3]| {
            let (timing, ids) = (Timing { ttft_ms: 1.0, decode_tokens_per_s }, ids.map(TokenId));
            let stop = StopReason::Length;
            Lane {
                transfer: None,
                weight_bytes: Some(weight_bytes),
                tokens: ids.map(|id| StreamedToken { id, text: String::new(), at_ms: 0.0 }).into(),
                completion: Some(Completion { prompt_ids: vec![], ids: ids.into(), text: String::new(), stop, timing }),
                solo_runs: vec![timing],
            }
        };
        let race = Race {
            phase: Phase::Done,
            processor: Some(crate::processor::cpu(None)),
            lanes: [lane(90, fast_rate, fast_ids), lane(328, Some(40.0), [1, 2, 3])],
            scores: [true, false, true].map(|same_top| PositionScore { kl: 0.0, same_top }).into(),
            ..Race::default()
        };
        verdict(&race).unwrap().into_iter().map(|run| run.0).collect()
    }

    fn sentence(fast_rate: Option<f64>) -> String {
        sentence_for(fast_rate, [1, 9, 9])
    }

    #[test]
    fn explains_texts_that_part_although_the_top_token_is_the_same() {
        assert!(sentence_for(None, [1, 2, 9]).ends_with("1 of 3 steps; a close draw parted the texts at token 3."));
    }

    #[test]
    fn says_how_much_faster_how_much_smaller_and_how_often_different() {
        assert_eq!(
            sentence(Some(130.0)),
            "int8 ran 3.2× as fast as f32, with 3.6× smaller weights, and chose another top token at 1 of 3 steps."
        );
    }

    #[test]
    fn does_not_hide_a_tie_or_a_loss() {
        assert!(sentence(Some(41.0)).starts_with("int8 ran about as fast as f32,"));
        assert!(sentence(Some(30.0)).starts_with("int8 ran 25% slower than f32,"));
        assert!(sentence(None).starts_with("Beside f32, int8 had 3.6× smaller"));
    }
}
