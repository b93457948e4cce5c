//! A lane runs only the part of a prompt that it has not read yet.

use photofinish_engine::conformance::{fixtures, load};
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{
    Backend, CompletionRequest, Error, Lane, Output, Part, Precision, Prompt, Sampling, SequenceInput, Silent, Spec,
    TokenId,
};
use pollster::block_on;

/// The plain backend, and how many tokens it has run.
struct Counted(Plain, usize);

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

    fn truncate(&mut self, cache: &mut Self::Cache, tokens: usize) {
        self.0.truncate(cache, tokens);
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
    let Lane { backend, tokenizer, .. } = load(PlainDevice, &fixtures().join("tiny-llama"), Precision::F32);
    let mut lane = Lane::new(Counted(backend, 0), tokenizer);
    // The prompt's tokens that were run, and the answer.
    let mut write = |ids: &[TokenId], is_timed| {
        let prompt = Prompt::Tokens(ids.to_vec());
        lane.backend.1 = 0;
        let answer = match is_timed {
            true => block_on(lane.time(&CompletionRequest::plain(prompt, 5, Sampling::GREEDY), &mut Silent)).unwrap(),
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
