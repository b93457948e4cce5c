//! Screening, against the backend's own whole vocabulary projection.

use pollster::block_on;

use super::{load, tiny_models};
use crate::screen::{Screen, Sketch};
use crate::{Backend, CompletionRequest, Device, Precision, Prompt, Sampling, Silent};

/// `models` is how many of the families it tries.
pub fn screens_without_changing_a_token<D: Device>(device: D, models: usize) {
    let open = Sampling {
        top_k: 0,
        repetition_penalty: 1.3,
        ..Sampling::READABLE
    };
    // Its few leaders leave much of the total to the estimates.
    let narrow = Sampling {
        temperature: 2.0,
        top_k: 3,
        top_p: 0.3,
        ..open
    };
    let precisions = [
        Precision::Int8,
        Precision::Int4,
        Precision::Int6,
        Precision::F32,
    ];
    for (model, precision) in tiny_models()
        .take(models)
        .zip(precisions.into_iter().cycle())
    {
        let mut lane = load(device.clone(), &model, precision);
        lane.set_threads(2);
        let outcome = block_on(lane.make_screen()).unwrap().unwrap();
        lane.set_screen(Some(outcome.screen));
        for sampling in [Sampling::GREEDY, Sampling::READABLE, open, narrow] {
            let request = CompletionRequest::plain(Prompt::from("The keeper"), 24, sampling);
            let screened = block_on(lane.time(&request, &mut Silent)).unwrap();
            let whole = block_on(lane.time_unscreened(&request, &mut Silent)).unwrap();
            assert_eq!(screened.ids, whole.ids, "{model:?} with {sampling:?}");
        }
    }
}

/// A sketch that hides most tokens changes the text, and the lens counts that.
pub fn counts_what_a_wrong_sketch_changes<D: Device>(device: D) {
    let mut lane = load(device, &tiny_models().next().unwrap(), Precision::Int8);
    let sizes = lane.backend.sizes();
    let text = "The lighthouse keeper opened the door";
    let ids = lane.tokenizer.encode(text).unwrap();
    let request = CompletionRequest::plain(Prompt::from(text), 8, Sampling::GREEDY);
    let known = block_on(lane.complete(&request, &mut Silent)).unwrap().ids;
    let outcome = block_on(lane.make_screen()).unwrap().unwrap();
    let right = || Sketch::from_bytes(&outcome.screen.to_bytes(), sizes).unwrap();
    let mut outcome_with = |sketch| {
        lane.set_screen(Some(Screen::new(sketch, sizes.vocabulary)));
        let logits = block_on(lane.predict(&ids, 1..ids.len(), &mut Silent)).unwrap();
        let changes = block_on(lane.screening_changes(&logits, (&ids, 1), Sampling::GREEDY));
        let answer = block_on(lane.complete(&request, &mut Silent)).unwrap();
        (changes.unwrap(), answer.ids)
    };
    let mut wrong = right();
    for head in &mut wrong.heads[8..] {
        head.offsets = [-1000.0; 8];
    }
    let (changes, written) = outcome_with(wrong);
    assert!(changes.contains(&true) && written != known);
    assert_eq!(outcome_with(right()), (vec![false; ids.len() - 1], known));
}
