//! The GPU backend against PyTorch's answers, the plain backend and plain burn tensors. A software
//! adapter will do.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Mutex, OnceLock};

use photofinish_engine::sampler::Sampler;
use photofinish_engine::self_check::{SMALL, SMALL_GROUPED, find_fault, llama, seeded};
use photofinish_engine::{
    Backend, Device, Error, Format, KvPrecision, Output, Precision, Sampling, SequenceInput, Shape,
    Sizes, Spec, TokenId, TuningStore, conformance,
};
use photofinish_gpu::{Gpu, GpuDevice, Tuning};
use photofinish_train::BurnDevice;
use pollster::block_on;

/// A process opens its device once, and the tests take turns on it.
fn with_device(test: impl FnOnce(GpuDevice)) {
    static DEVICE: OnceLock<Mutex<GpuDevice>> = OnceLock::new();
    let open = || block_on(GpuDevice::open()).expect("these tests need a GPU or Mesa's lavapipe");
    let device = DEVICE
        .get_or_init(|| Mutex::new(open()))
        .lock()
        .unwrap_or_else(|poison| poison.into_inner());
    test(device.clone());
}

#[test]
fn every_family_matches_pytorch() {
    with_device(|device| conformance::every_family_matches_pytorch(|| device.clone()));
}

#[test]
fn every_encoder_matches_pytorch() {
    with_device(|device| conformance::every_encoder_matches_pytorch(|| device.clone()));
}

#[test]
fn a_masked_model_matches_pytorch() {
    let folder = conformance::fixtures().join("tiny-roberta");
    with_device(|device| {
        conformance::fills_masks_as_pytorch(|| device.clone(), &folder, "tiny-roberta")
    });
}

#[test]
fn fewer_experts_run_and_their_routes_are_told() {
    with_device(conformance::runs_fewer_experts);
}

#[test]
fn odd_shapes_match_the_plain_backend() {
    with_device(|device| conformance::matches_plain(|| device.clone()));
}

#[test]
fn matrices_in_several_segments_match_the_plain_backend() {
    with_device(|device| conformance::matches_plain(|| device.clone().with_segment_bytes(1)));
}

#[test]
fn sequences_stay_apart() {
    with_device(conformance::keeps_sequences_apart);
}

#[test]
fn the_gpu_samples_what_the_host_would() {
    with_device(conformance::samples_like_the_host);
}

#[test]
fn parts_can_be_swapped() {
    with_device(|device| conformance::swaps_parts(|| device.clone()));
}

#[test]
fn a_reused_cache_changes_no_token() {
    with_device(conformance::reuses_its_cache);
}

#[test]
fn keys_and_values_can_have_16_bits() {
    let halves = [KvPrecision::F16, KvPrecision::Bf16];
    with_device(|device| conformance::keeps_keys_in_fewer_bits(device, &halves));
}

#[test]
fn a_tree_gives_what_its_paths_give() {
    with_device(conformance::runs_a_tree);
}

#[test]
fn a_screened_lane_writes_what_the_whole_vocabulary_gives() {
    with_device(|device| conformance::screens_without_changing_a_token(device, 3));
}

#[test]
fn the_lens_counts_the_picks_that_a_wrong_sketch_changes() {
    with_device(conformance::counts_what_a_wrong_sketch_changes);
}

#[test]
fn a_cache_grows_with_its_answer() {
    with_device(conformance::grows_its_cache);
}

#[test]
fn a_cache_that_cannot_grow_says_so_and_the_backend_goes_on() {
    // One layer's keys and values fill a binding at 512 tokens.
    let spec = llama(Sizes {
        width: 8,
        hidden: 8,
        heads: 128,
        kv_heads: 128,
        head_width: 256,
        context: 999,
        ..SMALL
    });
    with_device(|device| {
        let mut backend = seeded(device, &spec, &[Format::F32]).unwrap();
        let mut decode = |tokens| {
            let sampler = Sampler::new(Sampling::GREEDY, spec.sizes.vocabulary, &[]);
            let mut picks = Vec::new();
            block_on(backend.decode(
                &mut Default::default(),
                &vec![TokenId(1); tokens],
                sampler,
                2,
                &mut picks,
            ))
            .map(|()| picks)
        };
        let known = decode(1).unwrap();
        assert!(matches!(
            decode(513),
            Err(Error::CacheFull { tokens: 513, .. })
        ));
        assert_eq!(decode(1), Ok(known));
    });
}

#[test]
fn sixteen_bits_give_the_answers_of_f32() {
    with_device(conformance::runs_16_bits);
}

#[test]
fn norms_without_subgroups_match_the_plain_backend() {
    with_device(|device| conformance::matches_plain(|| device.clone().with_subgroups(false)));
}

#[test]
fn plain_burn_refuses_a_matrix_that_no_buffer_holds_in_f32() {
    with_device(|device| {
        let most = device.largest_buffer();
        let shape = Shape {
            rows: (most / 4 / 1024) as usize + 1,
            columns: 1024,
        };
        let Err(Error::Gpu(cause)) = BurnDevice::from(&device).allocate(shape, Format::Q8_0) else {
            panic!("it was not refused")
        };
        assert!(
            cause.ends_with(&format!("largest is {} MB", most / 1_000_000)),
            "{cause}"
        );
    });
}

#[test]
fn the_kernels_match_plain_burn_tensors() {
    with_device(|device| {
        conformance::keeps_sequences_apart(BurnDevice::from(&device));
        let formats = [Format::F32, Format::Q8_0];
        assert_eq!(
            block_on(find_fault(
                BurnDevice::from(&device),
                &conformance::every_layer_kind(),
                &formats
            )),
            Ok(None)
        );
        for model in conformance::tiny_models() {
            for precision in [Precision::F32, Precision::Int4] {
                let known = conformance::logits(&mut conformance::load(
                    BurnDevice::from(&device),
                    &model,
                    precision,
                ));
                conformance::assert_near(
                    &conformance::logits(&mut conformance::load(device.clone(), &model, precision)),
                    &known,
                );
            }
        }
    });
}

#[test]
fn a_draft_changes_no_token() {
    with_device(|device| conformance::drafts_change_no_token(|| device.clone()));
}

#[test]
fn a_batch_changes_no_token() {
    with_device(|device| conformance::batches_change_no_token(|| device.clone()));
}

/// The logits after each of the same few tokens: one at a time, all in one pass, and as the tokens
/// of a batch.
fn decoded_in_three_ways(backend: &mut Gpu) -> [Vec<f32>; 3] {
    let ids: Vec<_> = (0..18).map(|at| TokenId(3 + 4 * at)).collect();
    let mut run =
        |inputs: &mut [SequenceInput<_>]| block_on(backend.run(inputs, Output::Logits)).unwrap();
    let mut cache = Default::default();
    let mut alone = Vec::new();
    for tokens in ids[..6].chunks(1) {
        alone.extend(run(&mut [SequenceInput {
            cache: &mut cache,
            tokens,
            outputs: 1,
        }]));
    }
    let draft = run(&mut [SequenceInput {
        cache: &mut Default::default(),
        tokens: &ids[..6],
        outputs: 6,
    }]);
    // The tokens come last, where they fall into two of the kernel's groups of 16.
    let mut caches: [_; 3] = Default::default();
    let sequences = caches.iter_mut().zip(ids.chunks(6).rev());
    let mut batch: Vec<_> = sequences
        .map(|(cache, tokens)| SequenceInput {
            cache,
            tokens,
            outputs: 6,
        })
        .collect();
    let batch = run(&mut batch).split_off(2 * alone.len());
    [alone, draft, batch]
}

#[test]
fn tokens_that_share_a_pass_get_the_bits_that_they_get_alone_in_every_variant() {
    with_device(|device| {
        for (tuning, format) in Tuning::covering().zip(
            [Format::Q8_0, Format::F32, Format::Q4_0]
                .into_iter()
                .cycle(),
        ) {
            let mut backend = seeded(
                device.clone().with_tuning(tuning),
                &conformance::every_layer_kind(),
                &[format],
            )
            .unwrap();
            let [alone, draft, batch] = decoded_in_three_ways(&mut backend);
            assert!(alone == draft && alone == batch, "{tuning:?} {format}");
        }
    });
}

#[test]
fn the_length_of_a_prompts_passes_changes_no_bit() {
    let every_layer_kind = conformance::every_layer_kind();
    let spec = Spec {
        sizes: Sizes {
            context: 600,
            ..every_layer_kind.sizes
        },
        ..every_layer_kind
    };
    // Passes of either length leave three tokens over.
    let tokens: Vec<_> = (0..515).map(|at| TokenId(at * 7 % 83)).collect();
    with_device(|device| {
        let [long, short] = [device.clone(), device.with_short_passes()].map(|device| {
            let mut backend = seeded(device, &spec, &[Format::Q8_0]).unwrap();
            let input = SequenceInput {
                cache: &mut Default::default(),
                tokens: &tokens,
                outputs: 70,
            };
            block_on(backend.run(&mut [input], Output::Logits)).unwrap()
        });
        assert!(long == short);
    });
}

#[test]
fn experts_of_any_width_pass_the_self_check() {
    let spec = llama(Sizes {
        experts: 4,
        active_experts: 2,
        hidden: 40,
        ..SMALL_GROUPED
    });
    with_device(|device| assert_eq!(block_on(device.verify(&spec, Format::F16)), Ok(())));
}

#[test]
fn plain_burn_fills_masks_and_tells_its_experts() {
    let folder = conformance::fixtures().join("tiny-roberta");
    with_device(|device| {
        conformance::fills_masks_as_pytorch(|| BurnDevice::from(&device), &folder, "tiny-roberta");
        conformance::runs_fewer_experts(BurnDevice::from(&device));
    });
}

#[test]
fn every_variant_matches_the_plain_backend() {
    // The widest attention splits it in two, and no part of a row fills a whole workgroup.
    let llama = llama(Sizes {
        context: 530,
        hidden: 1120,
        ..SMALL_GROUPED
    });
    let formats: Vec<_> = Format::ALL.to_vec();
    with_device(|device| {
        for (index, tuning) in Tuning::covering().enumerate() {
            let forced = device.clone().with_tuning(tuning);
            // The formats that share a shader file take turns.
            let is_due = |(turn, format): &(usize, &Format)| {
                format.precision().is_some() || turn % Tuning::covering().count() == index
            };
            for (_, &format) in formats.iter().enumerate().filter(is_due) {
                assert_eq!(
                    block_on(forced.verify(&conformance::every_layer_kind(), format)),
                    Ok(()),
                    "{tuning:?} {format}"
                );
            }
            let format = formats[index % formats.len()];
            let windowed = conformance::windowed(
                Sizes {
                    context: 530,
                    ..SMALL_GROUPED
                },
                1 + 97 * index % 400,
            );
            assert_eq!(
                block_on(find_fault(forced.clone(), &windowed, &[format])),
                Ok(None),
                "{tuning:?} {format}"
            );
            for device in [forced.clone(), forced.with_subgroups(false)] {
                assert_eq!(
                    block_on(find_fault(device, &llama, &[format])),
                    Ok(None),
                    "{tuning:?} {format}"
                );
            }
        }
    });
}

#[test]
fn a_context_longer_than_all_splits_together_matches_the_plain_backend() {
    let llama = llama(Sizes {
        context: 2200,
        heads: 1,
        head_width: 32,
        width: 32,
        ..SMALL_GROUPED
    });
    with_device(|device| {
        assert_eq!(
            block_on(find_fault(device, &llama, &[Format::F32])),
            Ok(None)
        )
    });
}

#[derive(Default)]
struct Store(RefCell<HashMap<String, String>>);

impl TuningStore for Store {
    async fn recall(&self, key: &str) -> Option<String> {
        self.0.borrow().get(key).cloned()
    }

    async fn remember(&self, key: &str, choice: &str) {
        self.0.borrow_mut().insert(key.into(), choice.into());
    }
}

#[test]
fn tuning_times_every_task_keeps_the_answers_and_is_remembered_for_its_shapes() {
    with_device(|device| {
        let store = Store::default();
        let folder = conformance::fixtures().join("tiny-llama");
        let load = |precision| conformance::load(device.clone(), &folder, precision);
        let mut lane = load(Precision::Int8);
        let known = conformance::logits(&mut lane);
        let fused = lane.backend.dispatches_per_token();
        let tuned = block_on(device.tune(&mut lane.backend, &store, true))
            .unwrap()
            .unwrap();
        let tasks: Vec<_> = tuned
            .times
            .chunk_by(|one, other| one.task == other.task)
            .collect();
        assert_eq!((tasks.len(), tuned.is_adopted), (9, true));
        for times in tasks {
            assert!(
                times.len() >= 2 && times.iter().all(|time| time.microseconds > 0.0),
                "{times:?}"
            );
            assert_eq!(times.iter().filter(|time| time.is_chosen).count(), 1);
        }
        conformance::assert_near(&conformance::logits(&mut lane), &known);

        // These variants give each norm a dispatch of its own, which shows that they were taken.
        for choice in store.0.borrow_mut().values_mut() {
            *choice = "444441111".into();
        }
        let mut again = load(Precision::Int8);
        assert_eq!(
            block_on(device.tune(&mut again.backend, &store, false)),
            Ok(None)
        );
        assert!(again.backend.dispatches_per_token() > fused);
        conformance::assert_near(&conformance::logits(&mut again), &known);
        block_on(device.tune(&mut load(Precision::F32).backend, &store, true)).unwrap();
        assert_eq!(store.0.borrow().len(), 2);
    });
}

#[test]
fn stop_ends_a_long_prompt_and_leaves_its_cache_as_it_was() {
    let spec = llama(Sizes {
        width: 1024,
        hidden: 4096,
        context: 1024,
        ..SMALL_GROUPED
    });
    with_device(|device| {
        let mut backend = seeded(device, &spec, &[Format::Q8_0]).unwrap();
        let run = |backend: &mut Gpu, cache: &mut _, count| {
            block_on(backend.run(
                &mut [SequenceInput {
                    cache,
                    tokens: &vec![TokenId(7); count],
                    outputs: 1,
                }],
                Output::Logits,
            ))
        };
        let mut cache = Default::default();
        let mut fresh = Default::default();
        let known = run(&mut backend, &mut fresh, 1).unwrap();
        backend.set_pause(Rc::new(|| Box::pin(async { Err(Error::Stopped) })));
        assert_eq!(run(&mut backend, &mut cache, 1024), Err(Error::Stopped));
        backend.set_pause(Rc::new(|| Box::pin(async { Ok(()) })));
        assert_eq!(run(&mut backend, &mut cache, 1), Ok(known));
    });
}

#[test]
fn a_recurrent_cache_goes_back() {
    with_device(conformance::goes_back_in_a_recurrence);
}
