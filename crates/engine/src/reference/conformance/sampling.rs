//! A backend that samples by itself picks the host's tokens.

use pollster::block_on;

use super::run;
use crate::sampler::Sampler;
use crate::self_check::{SMALL, gpt2, seeded};
use crate::{Backend, Device, Format, Sampling, Sizes, TokenId, math};

/// The backend's own decoding picks what the host's sampler picks from the backend's logits.
pub fn samples_like_the_host<D: Device>(device: D) {
    for vocabulary in [1501, 50_257] {
        samples_among(device.clone(), vocabulary);
    }
}

fn samples_among<D: Device>(device: D, vocabulary: usize) {
    let spec = gpt2(Sizes {
        vocabulary,
        context: 48,
        ..SMALL
    });
    let mut backend = seeded(device, &spec, &[Format::F32]).unwrap();
    let open = Sampling {
        temperature: 1.0,
        top_k: 0,
        top_p: 1.0,
        ..Sampling::GREEDY
    };
    let prompt = [3, 1500, 77].map(TokenId);
    for sampling in [
        Sampling::GREEDY,
        Sampling {
            repetition_penalty: 1.5,
            ..Sampling::GREEDY
        },
        Sampling::READABLE,
        Sampling {
            seed: u32::MAX,
            ..open
        },
        Sampling {
            top_k: 3,
            temperature: 2.0,
            ..open
        },
        Sampling {
            top_p: 0.3,
            repetition_penalty: 2.0,
            ..open
        },
    ] {
        let mut sampler = Sampler::new(sampling, vocabulary, &prompt);
        let mut cache = Default::default();
        let mut picks = Vec::new();
        block_on(backend.decode(&mut cache, &prompt, sampler.clone(), 45, &mut picks)).unwrap();

        backend.restore(&mut cache, 0);
        let mut rows = run(
            &mut backend,
            &mut cache,
            &[&prompt, &picks[..44]].concat(),
            45,
        );
        assert!(math::all_finite(&rows));
        let known: Vec<_> = rows
            .chunks_mut(vocabulary)
            .map(|row| sampler.pick(row).unwrap())
            .collect();
        assert_eq!(picks, known, "{sampling:?}");
    }
}
