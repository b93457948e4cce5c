//! The CPU backend against PyTorch's answers and the plain backend.

use photofinish_cpu::CpuDevice;
use photofinish_engine::conformance;

#[test]
fn every_family_matches_pytorch() {
    conformance::every_family_matches_pytorch(|| CpuDevice);
}

#[test]
fn odd_shapes_match_the_plain_backend() {
    conformance::matches_plain(|| CpuDevice);
}

#[test]
fn sequences_stay_apart() {
    conformance::keeps_sequences_apart(CpuDevice);
}

#[test]
fn a_tree_gives_what_its_paths_give() {
    conformance::runs_a_tree(CpuDevice);
}

#[test]
fn cached_decoding_matches_one_pass() {
    conformance::samples_like_the_host(CpuDevice);
}

#[test]
fn parts_can_be_swapped() {
    conformance::swaps_parts(|| CpuDevice);
}

#[test]
fn a_reused_cache_changes_no_token() {
    conformance::reuses_its_cache(CpuDevice);
}

#[test]
fn a_draft_changes_no_token() {
    conformance::drafts_change_no_token(|| CpuDevice);
}

#[test]
fn a_batch_changes_no_token() {
    conformance::batches_change_no_token(|| CpuDevice);
}

#[test]
fn keys_and_values_can_have_16_bits() {
    conformance::keeps_keys_in_fewer_bits(CpuDevice, &photofinish_engine::KvPrecision::ALL);
}

#[test]
fn a_cache_grows_with_its_answer() {
    conformance::grows_its_cache(CpuDevice);
}

#[test]
fn sixteen_bits_give_the_answers_of_f32() {
    conformance::runs_16_bits(CpuDevice);
}

#[test]
fn every_encoder_matches_pytorch() {
    conformance::every_encoder_matches_pytorch(|| CpuDevice);
}

#[test]
fn a_masked_model_matches_pytorch() {
    conformance::fills_masks_as_pytorch(
        || CpuDevice,
        &conformance::fixtures().join("tiny-roberta"),
        "tiny-roberta",
    );
}

#[test]
fn fewer_experts_run_and_their_routes_are_told() {
    conformance::runs_fewer_experts(CpuDevice);
}

#[test]
fn a_recurrent_cache_goes_back() {
    conformance::goes_back_in_a_recurrence(CpuDevice);
}
