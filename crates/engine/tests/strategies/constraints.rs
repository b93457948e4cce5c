//! Stop texts, choices and log-probabilities, where the script makes the right figures known.

use super::*;

fn constrained(strategy: &str, stop: &[&str], choices: &[&str]) -> CompletionRequest {
    let mut request = request(strategy, 9, Sampling::GREEDY);
    request.constraints.stop = stop.iter().map(|&text| text.into()).collect();
    request.constraints.choices = choices.iter().map(|&text| text.into()).collect();
    request
}

#[test]
fn a_stop_text_across_tokens_ends_the_answer_under_every_strategy() {
    for strategy in [
        "",
        "draft=f32",
        "draft=lookup",
        "batch=3",
        "route=f32",
        "route=f32;per=token",
        "best-of=2;checker=bc",
    ] {
        let run = |stop| {
            block_on(
                team(&TARGET, &TARGET).complete(&constrained(strategy, &[stop], &[]), &mut Silent),
            )
            .unwrap()
        };
        let answer = run("ab");
        assert_eq!(
            (&answer.text[..], answer.stop.name(), answer.ids.len()),
            ("bc", "sequence", 4),
            "{strategy}"
        );
        assert_eq!(answer.pieces, ["b", "c", "", ""]);
        if strategy.is_empty() {
            assert_eq!(
                (&run("ax").text[..], run("ax").stop.name()),
                ("bcabcabca", "length")
            );
        }
    }
}

#[test]
fn a_timed_run_writes_past_a_stop_text() {
    assert_eq!(
        block_on(scripted(&TARGET).time(&constrained("", &["b"], &[]), &mut Silent))
            .unwrap()
            .ids
            .len(),
        9
    );
}

#[test]
fn a_choice_has_the_probability_of_all_its_tokens_and_the_prompt_is_run_once() {
    let mut lane = scripted(&TARGET);
    let mut request = constrained("", &[], &["c", "bb", "bc"]);
    request.prompt = "cba".into();
    request.max_tokens = 1;
    let answer = block_on(lane.complete(&request, &mut Silent)).unwrap();
    assert_eq!((&answer.text[..], answer.stop.name()), ("bc", "end"));
    for (found, known) in answer.choices.iter().zip([0.3, 0.6 * 0.1, 0.6 * 0.7]) {
        assert!((found.probability - known / 0.78).abs() < 1e-6, "{found:?}");
    }
    assert_eq!(
        lane.backend
            .passes
            .borrow()
            .iter()
            .map(|pass| pass[0].len())
            .collect::<Vec<_>>(),
        [3, 1]
    );
}

#[test]
fn log_probabilities_are_the_models_own_whatever_the_sampling() {
    let sampling = Sampling {
        temperature: 3.0,
        repetition_penalty: 2.0,
        top_k: 3,
        ..OPEN
    };
    let request = CompletionRequest {
        logprobs: Some(2),
        ..request("", 40, sampling)
    };
    let answer = block_on(scripted(&TARGET).complete(&request, &mut Silent)).unwrap();
    let letters = format!("a{}", answer.text);
    let logprobs = answer.logprobs.unwrap();
    assert_eq!(logprobs.len(), 40);
    for (pair, found) in letters.as_bytes().windows(2).zip(logprobs) {
        let row = TARGET[usize::from(pair[0] - b'a')];
        assert!((found.logprob.exp() - f64::from(row[usize::from(pair[1] - b'a')])).abs() < 1e-6);
        assert!(
            (found.top[0].logprob.exp() - f64::from(row.iter().copied().fold(0.0, f32::max))).abs()
                < 1e-6
        );
        assert_eq!((found.text.as_bytes(), found.top.len()), (&pair[1..], 2));
    }
}
