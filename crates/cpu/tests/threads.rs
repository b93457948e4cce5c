//! What the CPU backend promises about its threads and its memory.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use photofinish_cpu::CpuDevice;
use photofinish_engine::sampler::Sampler;
use photofinish_engine::self_check::{SMALL, SMALL_GROUPED, gpt2, llama, seeded};
use photofinish_engine::{
    Backend, Error, Format, Output, Sampling, SequenceInput, Sizes, Spec, TokenId,
};
use pollster::block_on;

fn specs() -> [Spec; 2] {
    let larger = |sizes| Sizes {
        vocabulary: 5003,
        context: 90,
        layers: 2,
        ..sizes
    };
    [gpt2(larger(SMALL)), llama(larger(SMALL_GROUPED))]
}

#[test]
fn the_bits_depend_neither_on_the_threads_nor_on_how_a_text_is_cut_into_passes() {
    let tokens: Vec<_> = (0..47).map(|index| TokenId(index * 101)).collect();
    for spec in specs() {
        for &format in Format::ALL {
            let mut backend = seeded(CpuDevice, &spec, &[format]).unwrap();
            let mut logits = |threads, pass| {
                assert_eq!(backend.set_threads(threads), threads);
                let mut cache = Default::default();
                let mut rows = Vec::new();
                for tokens in tokens.chunks(pass) {
                    let input = SequenceInput {
                        cache: &mut cache,
                        tokens,
                        outputs: tokens.len(),
                    };
                    rows.extend(block_on(backend.run(&mut [input], Output::Logits)).unwrap());
                }
                rows
            };
            let known = logits(1, 47);
            for (threads, pass) in [(1, 1), (2, 1), (2, 47), (3, 6), (7, 21)] {
                assert!(
                    logits(threads, pass) == known,
                    "{format} on {threads} threads, {pass} at a time"
                );
            }
        }
    }
}

/// In a browser a piece must not allocate at all. On one thread, every piece is counted here.
#[test]
fn once_it_is_warm_neither_a_prompt_nor_a_token_allocates() {
    let prompt = [TokenId(1); 9];
    for spec in specs() {
        for &format in Format::ALL {
            let mut backend = seeded(CpuDevice, &spec, &[format]).unwrap();
            let mut cache = Default::default();
            let mut rows = Vec::new();
            let mut pass = || {
                backend.restore(&mut cache, 0);
                let inputs = &mut [SequenceInput {
                    cache: &mut cache,
                    tokens: &prompt,
                    outputs: 9,
                }];
                // `block_on` itself allocates.
                let running = pin!(backend.run_into(inputs, Output::Logits, &mut rows));
                let poll = || {
                    assert_eq!(
                        running.poll(&mut Context::from_waker(Waker::noop())),
                        Poll::Ready(Ok(()))
                    )
                };
                allocation_counter::measure(poll)
            };
            assert!(pass().count_total > 0);
            assert_eq!(pass().count_total, 0);

            // The cache grows once.
            backend.restore(&mut cache, 0);
            let growing = Sampler::new(Sampling::GREEDY, 5003, &prompt);
            block_on(backend.decode(&mut cache, &prompt, growing, 80, &mut Vec::new())).unwrap();
            for sampling in [
                Sampling::GREEDY,
                Sampling::READABLE,
                Sampling {
                    top_k: 0,
                    ..Sampling::READABLE
                },
            ] {
                let [few, many] = [1, 80].map(|limit| {
                    let sampler = Sampler::new(sampling, 5003, &prompt);
                    let mut picks = Vec::with_capacity(limit);
                    backend.restore(&mut cache, 0);
                    let decoding = backend.decode(&mut cache, &prompt, sampler, limit, &mut picks);
                    allocation_counter::measure(|| block_on(decoding).unwrap()).count_total
                });
                assert_eq!(few, many, "{format} {sampling:?}");
            }
        }
    }
}

#[test]
fn the_read_limit_counts_the_matrices_that_a_token_reads() {
    let bytes = |spec| {
        pollster::block_on(
            seeded(CpuDevice, &spec, &[Format::Q8_0])
                .unwrap()
                .read_weights(1),
        )
        .unwrap()
        .unwrap()
    };
    // Rows are padded to a multiple of 8. An untied table gives only one row to a token.
    assert_eq!(
        bytes(gpt2(SMALL)),
        (88 * 128 + 4 * 128 * 128 + 2 * 96 * 128) / 32 * 34
    );
    assert_eq!(
        bytes(llama(SMALL_GROUPED)),
        (88 * 96 + 256 * 96 + 96 * 128 + 3 * 96 * 96) / 32 * 34
    );
}

#[test]
fn a_pass_can_be_stopped_at_each_matrix_and_leaves_its_cache_as_it_was() {
    for spec in specs() {
        let mut backend = seeded(CpuDevice, &spec, &[Format::Q8_0]).unwrap();
        let patience = Rc::new(Cell::new(0usize));
        let left = patience.clone();
        backend.set_pause(Rc::new(move || {
            Box::pin(std::future::ready(
                left.get()
                    .checked_sub(1)
                    .map(|fewer| left.set(fewer))
                    .ok_or(Error::Stopped),
            ))
        }));
        let [mut fresh, mut used] = [(); 2].map(|()| Default::default());
        let mut run = |cache: &mut _, pauses| {
            patience.set(pauses);
            block_on(backend.run(
                &mut [SequenceInput {
                    cache,
                    tokens: &[TokenId(7); 9],
                    outputs: 1,
                }],
                Output::Logits,
            ))
        };
        for pauses in 0..5 * spec.sizes.layers {
            assert_eq!(run(&mut used, pauses), Err(Error::Stopped));
        }
        assert_eq!(
            run(&mut used, usize::MAX).unwrap(),
            run(&mut fresh, usize::MAX).unwrap()
        );
    }
}
