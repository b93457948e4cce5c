//! Screening on the CPU's kernels, against its own whole vocabulary projection.

use photofinish_cpu::CpuDevice;
use photofinish_engine::conformance::{load, tiny_models};
use photofinish_engine::screen::{Screen, Sketch};
use photofinish_engine::{Backend, CompletionRequest, Precision, Prompt, Sampling, Silent, Sizes};
use pollster::block_on;

#[test]
fn a_screened_lane_writes_what_the_whole_vocabulary_gives() {
    let open = Sampling {
        top_k: 0,
        repetition_penalty: 1.3,
        ..Sampling::READABLE
    };
    let precisions = [
        Precision::Int8,
        Precision::Int4,
        Precision::Int6,
        Precision::F32,
    ];
    for (model, precision) in tiny_models().zip(precisions.into_iter().cycle()) {
        let mut lane = load(CpuDevice, &model, precision);
        lane.set_threads(2);
        lane.screen = Some(block_on(lane.make_screen()).unwrap().unwrap().screen);
        for sampling in [Sampling::GREEDY, Sampling::READABLE, open] {
            let request = CompletionRequest::plain(Prompt::from("The keeper"), 24, sampling);
            let screened = block_on(lane.time(&request, &mut Silent)).unwrap();
            let whole = block_on(lane.time_unscreened(&request, &mut Silent)).unwrap();
            assert_eq!(screened.ids, whole.ids, "{model:?} with {sampling:?}");
        }
    }
}

#[test]
fn the_lens_counts_the_picks_that_a_wrong_sketch_changes() {
    let model = tiny_models().next().unwrap();
    let mut lane = load(CpuDevice, &model, Precision::Int8);
    let sizes = lane.backend.sizes();
    let ids = lane
        .tokenizer
        .encode("The lighthouse keeper opened the door")
        .unwrap();
    let bytes = block_on(lane.make_screen())
        .unwrap()
        .unwrap()
        .screen
        .to_bytes();
    let mut changes_with = |sketch| {
        lane.screen = Some(Screen::new(sketch, sizes.vocabulary));
        let logits = block_on(lane.predict(&ids, 1..ids.len(), &mut Silent)).unwrap();
        let changes = lane.screening_changes(&logits, (&ids, 1), Sampling::GREEDY);
        changes.unwrap()
    };
    let mut sketch = Sketch::from_bytes(&bytes, sizes).unwrap();
    for head in &mut sketch.heads[8..] {
        head.offsets = [-1000.0; 8];
    }
    assert!(changes_with(sketch).contains(&true));
    let sketch = Sketch::from_bytes(&bytes, sizes).unwrap();
    assert_eq!(changes_with(sketch), vec![false; ids.len() - 1]);
}

#[test]
fn a_stored_sketch_that_is_damaged_or_of_other_sizes_is_not_taken() {
    let mut lane = load(CpuDevice, &tiny_models().next().unwrap(), Precision::Int8);
    let sizes = lane.backend.sizes();
    let mut bytes = block_on(lane.make_screen())
        .unwrap()
        .unwrap()
        .screen
        .to_bytes();
    assert_eq!(Sketch::from_bytes(&bytes, sizes).unwrap().to_bytes(), bytes);
    for vocabulary in [sizes.vocabulary - 32, sizes.vocabulary + 32] {
        assert!(
            Sketch::from_bytes(
                &bytes,
                Sizes {
                    vocabulary,
                    ..sizes
                }
            )
            .is_none()
        );
    }
    assert!(Sketch::from_bytes(&bytes[..bytes.len() / 2], sizes).is_none());
    bytes[5000] ^= 1;
    assert!(Sketch::from_bytes(&bytes, sizes).is_none());
}
