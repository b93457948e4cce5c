//! The GPU backend against PyTorch's answers, the plain decoder and plain burn tensors. A software adapter will do.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Mutex, OnceLock};

use photofinish_engine::self_check::{find_fault, seeded, small_decoder, small_llama};
use photofinish_engine::{Backend, Device, Error, Output, Precision, Step, TokenId, TuningStore, conformance};
use photofinish_gpu::{BaselineDevice, GpuDevice, Tuning};
use pollster::block_on;

/// A process opens its device once, and the tests take turns on it.
fn with_device(test: impl FnOnce(GpuDevice)) {
    static DEVICE: OnceLock<Mutex<GpuDevice>> = OnceLock::new();
    let open = || block_on(GpuDevice::open()).expect("these tests need a GPU or Mesa's lavapipe");
    let device = DEVICE.get_or_init(|| Mutex::new(open())).lock().unwrap_or_else(|poison| poison.into_inner());
    test(device.clone());
}

#[test]
fn tiny_gpt2_matches_pytorch() {
    let folder = conformance::fixtures().join("tiny-gpt2");
    with_device(|device| conformance::matches_pytorch(|| device.clone(), &folder, "tiny-gpt2.json", 0.0012));
}

#[test]
fn tiny_llama_matches_pytorch() {
    let folder = conformance::fixtures().join("tiny-llama");
    with_device(|device| conformance::matches_pytorch(|| device.clone(), &folder, "tiny-llama.json", 0.0025));
}

#[test]
fn odd_shapes_match_the_plain_decoder() {
    with_device(|device| conformance::matches_plain(|| device.clone()));
}

#[test]
fn matrices_in_several_parts_match_the_plain_decoder() {
    with_device(|device| conformance::matches_plain(|| device.clone().with_part_bytes(1)));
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
fn parts_can_be_traded() {
    with_device(|device| conformance::trades_parts(|| device.clone()));
}

#[test]
fn a_reused_cache_changes_no_token() {
    with_device(conformance::reuses_its_cache);
}

#[test]
fn norms_without_subgroups_match_the_plain_decoder() {
    with_device(|device| conformance::matches_plain(|| device.clone().with_subgroups(false)));
}

#[test]
fn the_kernels_match_plain_burn_tensors() {
    with_device(|device| {
        conformance::keeps_sequences_apart(BaselineDevice::from(&device));
        for model in ["tiny-gpt2", "tiny-llama"].map(|model| conformance::fixtures().join(model)) {
            for precision in Precision::ALL {
                let known =
                    conformance::logits(&mut conformance::load(BaselineDevice::from(&device), &model, precision));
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

#[test]
fn every_variant_matches_the_plain_decoder() {
    let (gpt2, mut llama) = (small_decoder(), small_llama());
    // The widest attention splits it in two, and no part of a row fills a whole workgroup.
    (llama.context, llama.hidden) = (530, 1120);
    with_device(|device| {
        for (index, tuning) in Tuning::covering().enumerate() {
            let forced = device.clone().with_tuning(tuning);
            for precision in Precision::ALL {
                assert_eq!(block_on(forced.vouch_for(precision)), Ok(()), "{tuning:?} {precision}");
                assert_eq!(block_on(find_fault(forced.clone(), &gpt2, precision)), Ok(None), "{tuning:?} {precision}");
            }
            let precision = Precision::ALL[index % Precision::ALL.len()];
            for device in [forced.clone(), forced.with_subgroups(false)] {
                assert_eq!(block_on(find_fault(device, &llama, precision)), Ok(None), "{tuning:?} {precision}");
            }
        }
    });
}

#[test]
fn a_context_longer_than_all_splits_together_matches_the_plain_decoder() {
    let mut llama = small_llama();
    (llama.context, llama.heads, llama.head_width, llama.width) = (2200, 1, 32, 32);
    with_device(|device| assert_eq!(block_on(find_fault(device, &llama, Precision::F32)), Ok(None)));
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
        let (store, folder) = (Store::default(), conformance::fixtures().join("tiny-llama"));
        let load = |precision| conformance::load(device.clone(), &folder, precision);
        let mut lane = load(Precision::Int8);
        let (known, fused) = (conformance::logits(&mut lane), lane.backend.dispatches_per_token());
        let tuned = block_on(device.tune(&mut lane.backend, &store, true)).unwrap().unwrap();
        let tasks: Vec<_> = tuned.times.chunk_by(|one, other| one.task == other.task).collect();
        assert_eq!((tasks.len(), tuned.is_adopted), (7, true));
        for times in tasks {
            assert!(times.len() >= 3 && times.iter().all(|time| time.microseconds > 0.0), "{times:?}");
            assert_eq!(times.iter().filter(|time| time.is_chosen).count(), 1);
        }
        conformance::assert_near(&conformance::logits(&mut lane), &known);

        // These variants give each norm a dispatch of its own, which shows that they were taken.
        store.0.borrow_mut().values_mut().for_each(|choice| *choice = "4444411".into());
        let mut again = load(Precision::Int8);
        assert_eq!(block_on(device.tune(&mut again.backend, &store, false)), Ok(None));
        assert!(again.backend.dispatches_per_token() > fused);
        conformance::assert_near(&conformance::logits(&mut again), &known);
        block_on(device.tune(&mut load(Precision::F32).backend, &store, true)).unwrap();
        assert_eq!(store.0.borrow().len(), 2);
    });
}

#[test]
fn stop_ends_a_long_prompt_and_leaves_its_cache_as_it_was() {
    let mut decoder = small_llama();
    (decoder.width, decoder.hidden, decoder.context) = (1024, 4096, 1024);
    with_device(|device| {
        let mut backend = seeded(device, &decoder, Precision::Int8).unwrap();
        let run = |backend: &mut photofinish_gpu::Gpu, cache: &mut _, count| {
            block_on(backend.run(&mut [Step { cache, tokens: &vec![TokenId(7); count], outputs: 1 }], Output::Logits))
        };
        let (mut cache, mut fresh) = (backend.new_cache(1024).unwrap(), backend.new_cache(1).unwrap());
        let known = run(&mut backend, &mut fresh, 1).unwrap();
        backend.set_pause(Rc::new(|| Box::pin(async { Err(Error::Stopped) })));
        assert_eq!(run(&mut backend, &mut cache, 1024), Err(Error::Stopped));
        backend.set_pause(Rc::new(|| Box::pin(async { Ok(()) })));
        assert_eq!(run(&mut backend, &mut cache, 1), Ok(known));
    });
}
