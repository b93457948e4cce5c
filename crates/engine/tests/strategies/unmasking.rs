//! `passes=N`, on the seeded masked model.

use photofinish_engine::conformance::{fixtures, load};
use photofinish_engine::lens::Distribution;
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{
    Backend, Completion, CompletionRequest, Lane, Precision, Sampling, Strategy, TokenId, math,
};
use photofinish_protocol::Note;
use pollster::block_on;

use crate::script::Watcher;

const MASK: TokenId = TokenId(4);
const END: TokenId = TokenId(2);

fn lane(precision: Precision) -> Lane<Plain> {
    load(PlainDevice, &fixtures().join("tiny-roberta"), precision)
}

/// With the places that were known after each pass.
fn fill(prompt: &str, strategy: &str, tokens: usize, seed: u32) -> (Completion, Vec<Vec<usize>>) {
    let plain = CompletionRequest::plain(
        prompt.into(),
        tokens,
        Sampling {
            seed,
            ..Sampling::GREEDY
        },
    );
    let mut watcher = Watcher::default();
    let request = CompletionRequest {
        strategy: Strategy::read(strategy).unwrap().0,
        ..plain
    };
    let answer = block_on(lane(Precision::F32).complete(&request, &mut watcher)).unwrap();
    let known = |note: Note| match note {
        Note::Unmasked(places) => (0..tokens)
            .filter(|&place| places[place].is_some())
            .collect(),
        other => panic!("{other:?}"),
    };
    (answer, watcher.notes.into_iter().map(known).collect())
}

/// The likeliest ordinary token at each mask of a text that is run in its own order, and its
/// probability.
fn predictions(ids: &[TokenId]) -> Vec<(TokenId, f64)> {
    let positions: Vec<_> = (0..ids.len()).collect();
    let logits = block_on(
        lane(Precision::F32)
            .backend
            .run_masked(ids, &positions, ids.len()),
    )
    .unwrap();
    let best = |row: &[f32]| {
        (
            TokenId(5 + math::argmax(&row[5..]) as u32),
            Distribution::of(&row[5..]).unwrap().confidence(),
        )
    };
    logits
        .chunks(331)
        .zip(ids)
        .filter(|(_, id)| **id == MASK)
        .map(|(row, _)| best(row))
        .collect()
}

#[test]
fn one_pass_takes_the_likeliest_token_of_each_place_at_the_end_and_in_a_gap() {
    for prompt in ["The keeper", "The keeper <mask> the door."] {
        let answer = fill(prompt, "passes=1", 5, 0).0;
        let at = answer
            .prompt_ids
            .iter()
            .position(|&id| id == MASK || id == END)
            .unwrap();
        let after = answer.prompt_ids[at..]
            .iter()
            .copied()
            .filter(|&id| id != MASK);
        let ids: Vec<_> = answer.prompt_ids[..at]
            .iter()
            .copied()
            .chain([MASK; 5])
            .chain(after)
            .collect();
        assert_eq!(
            answer.ids,
            predictions(&ids)
                .iter()
                .map(|best| best.0)
                .collect::<Vec<_>>()
        );
    }
}

#[test]
fn the_random_order_goes_by_the_seed_and_finishes_a_block_before_the_next() {
    let (answer, known) = fill("The keeper", "passes=6;block=6", 12, 1);
    assert_eq!(
        known.iter().map(Vec::len).collect::<Vec<_>>(),
        [2, 4, 6, 8, 10, 12]
    );
    assert_eq!(
        (&known[2][..], answer.work.unwrap().sequential_tokens),
        (&[0, 1, 2, 3, 4, 5][..], 6)
    );
    assert_eq!(fill("The keeper", "passes=6;block=6", 12, 1).1, known);
    assert_ne!(fill("The keeper", "passes=6;block=6", 12, 2).1, known);
}

#[test]
fn by_confidence_the_surest_place_comes_first() {
    let (answer, known) = fill("The keeper", "passes=8;order=confidence", 8, 0);
    let ids = [
        answer.prompt_ids.split_last().unwrap().1,
        &[MASK; 8],
        &[END],
    ]
    .concat();
    let first = predictions(&ids);
    assert_eq!(
        known[0],
        [(0..8)
            .max_by(|&one, &other| first[one].1.total_cmp(&first[other].1))
            .unwrap()]
    );
}

#[test]
fn it_runs_in_every_precision() {
    let ids = [0, 40, 50, 4, 60, 2].map(TokenId);
    let logits = |precision| {
        block_on(
            lane(precision)
                .backend
                .run_masked(&ids, &[0, 1, 2, 3, 4, 5], 3),
        )
        .unwrap()
    };
    let full = logits(Precision::F32);
    for precision in Precision::ALL {
        let kl = Distribution::of(&full[..331])
            .unwrap()
            .against(&Distribution::of(&logits(precision)[..331]).unwrap())
            .kl;
        assert!(kl < 0.2, "{precision}: {kl}");
    }
}
