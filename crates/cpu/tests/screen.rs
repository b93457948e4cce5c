//! Screening on the CPU's kernels, against its own whole vocabulary projection.

use photofinish_cpu::CpuDevice;
use photofinish_engine::conformance::{self, load, tiny_models};
use photofinish_engine::screen::Sketch;
use photofinish_engine::{Backend, Precision, Sizes};
use pollster::block_on;

#[test]
fn a_screened_lane_writes_what_the_whole_vocabulary_gives() {
    conformance::screens_without_changing_a_token(CpuDevice, usize::MAX);
}

#[test]
fn the_lens_counts_the_picks_that_a_wrong_sketch_changes() {
    conformance::counts_what_a_wrong_sketch_changes(CpuDevice);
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
