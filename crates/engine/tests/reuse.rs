//! A lane runs only the part of a prompt that it has not read yet.

use photofinish_engine::conformance::{fixtures, load};
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{
    Backend, CompletionRequest, Error, Lane, Output, Part, Precision, Prompt, Sampling,
    SequenceInput, Silent, Spec, Strategy, TokenId,
};
use pollster::block_on;

/// The plain backend, and how many tokens it has run.
struct Counted(Plain, usize, Memory);

/// Where its cache can go back to.
enum Memory {
    Anywhere,
    /// As a recurrent layer's: only to the start, and to these counts of tokens.
    Saved(Vec<usize>),
}

impl Backend for Counted {
    type Cache = <Plain as Backend>::Cache;

    fn spec(&self) -> &Spec {
        self.0.spec()
    }

    fn weight_bytes(&self) -> u64 {
        self.0.weight_bytes()
    }

    fn set_experts(&mut self, _: usize) {}

    fn fork(&mut self, cache: &Self::Cache) -> Result<Self::Cache, Error> {
        self.0.fork(cache)
    }

    fn save(&mut self, cache: &mut Self::Cache) -> Result<(), Error> {
        if let Memory::Saved(states) = &mut self.2 {
            states.push(cache.len());
        }
        Ok(())
    }

    fn restore(&mut self, cache: &mut Self::Cache, tokens: usize) -> usize {
        let reachable = match &mut self.2 {
            Memory::Saved(states) if tokens < cache.len() => {
                states.retain(|&state| state <= tokens);
                states.last().copied().unwrap_or(0)
            }
            _ => tokens,
        };
        self.0.restore(cache, reachable)
    }

    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error> {
        self.0.set_logit_bias(bias)
    }

    fn swap_part(&mut self, other: &mut Self, part: Part) {
        self.0.swap_part(&mut other.0, part);
    }

    async fn run_into(
        &mut self,
        inputs: &mut [SequenceInput<'_, Self::Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        self.1 += inputs.iter().map(|input| input.tokens.len()).sum::<usize>();
        self.0.run_into(inputs, output, rows).await
    }
}

#[test]
fn a_next_turn_or_a_new_end_runs_only_its_own_tokens_and_a_timed_run_all() {
    let Lane {
        backend, tokenizer, ..
    } = load(PlainDevice, &fixtures().join("tiny-llama"), Precision::F32);
    let mut lane = Lane::new(Counted(backend, 0, Memory::Anywhere), tokenizer);
    // The prompt's tokens that were run, and the answer.
    let mut write = |ids: &[TokenId], is_timed| {
        let prompt = Prompt::Tokens(ids.to_vec());
        lane.backend.1 = 0;
        let answer = match is_timed {
            true => block_on(lane.time(
                &CompletionRequest::plain(prompt, 5, Sampling::GREEDY),
                &mut Silent,
            ))
            .unwrap(),
            false => block_on(lane.generate(&prompt, 5, Sampling::GREEDY, &mut Silent)).unwrap(),
        };
        (lane.backend.1 + 1 - answer.ids.len(), answer.ids)
    };
    let first: Vec<_> = (10..100).map(TokenId).collect();
    let (run, answer) = write(&first, false);
    assert_eq!(run, 90);
    assert_eq!(write(&first, false), (1, answer.clone()));
    assert_eq!(write(&first, true), (90, answer.clone()));
    assert_eq!(write(&[TokenId(7)], true).0, 1);
    let next_turn = [&first[..], &answer, &[TokenId(3), TokenId(4)]].concat();
    assert_eq!(write(&next_turn, false).0, 3);
    assert_eq!(write(&[&first[..80], &[TokenId(5)]].concat(), false).0, 1);
    assert_eq!(write(&first[1..], false).0, 89);
}

#[test]
fn a_cache_that_goes_back_only_to_saved_states_gives_the_same_answers() {
    let first: Vec<_> = (10..100).map(TokenId).collect();
    let new_end = [&first[..80], &first[70..75]].concat();
    let write_all = |memory| {
        let Lane {
            backend, tokenizer, ..
        } = load(PlainDevice, &fixtures().join("tiny-llama"), Precision::F32);
        let mut lane = Lane::new(Counted(backend, 0, memory), tokenizer);
        let turns = [
            (&first, Strategy::Plain),
            (&first, Strategy::Plain),
            (&new_end, Strategy::Lookup),
        ];
        turns.map(|(ids, strategy)| {
            let plain = CompletionRequest::plain(Prompt::Tokens(ids.clone()), 12, Sampling::GREEDY);
            lane.backend.1 = 0;
            let answer =
                block_on(lane.complete(&CompletionRequest { strategy, ..plain }, &mut Silent))
                    .unwrap();
            (answer.ids, lane.backend.1)
        })
    };
    let expected = write_all(Memory::Anywhere);
    let found = write_all(Memory::Saved(Vec::new()));
    assert_eq!(
        found.clone().map(|(ids, _)| ids),
        expected.clone().map(|(ids, _)| ids)
    );
    // The repeated prompt goes on from its first pass of 64 tokens.
    assert_eq!(found[1].1, expected[1].1 + 89 - 64);
}

#[test]
fn what_choices_begin_with_is_run_once_and_gives_the_same_probabilities() {
    let Lane {
        backend, tokenizer, ..
    } = load(PlainDevice, &fixtures().join("tiny-llama"), Precision::F32);
    let mut lane = Lane::new(Counted(backend, 0, Memory::Anywhere), tokenizer);
    let mut score = |numbers: &[usize]| {
        let prompt = Prompt::Tokens(vec![TokenId(10)]);
        let mut request = CompletionRequest::plain(prompt, 1, Sampling::GREEDY);
        request.constraints.choices = numbers.iter().map(usize::to_string).collect();
        lane.backend.1 = 0;
        let answer = block_on(lane.complete(&request, &mut Silent)).unwrap();
        (lane.backend.1, answer.choices)
    };
    let (run, all) = score(&(100..250).rev().collect::<Vec<_>>());
    // The prompt, two first digits and fifteen pairs of digits.
    assert_eq!(run, 18);
    for (at, choice) in all.iter().enumerate().skip(1).step_by(7) {
        let (_, pair) = score(&[249, 249 - at]);
        let known = pair[1].probability / pair[0].probability;
        assert!((choice.probability / all[0].probability / known - 1.0).abs() < 1e-5);
    }
}
