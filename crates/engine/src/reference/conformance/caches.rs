//! A cache grows, forks and is reused without changing any result.

use std::cell::Cell;
use std::rc::Rc;

use photofinish_protocol::Prompt;
use pollster::block_on;

use super::{assert_near, every_layer_kind, fixtures, load, run};
use crate::model::spec::{FeedForwardSpec, LayerSpec};
use crate::plain::PlainDevice;
use crate::sampler::Sampler;
use crate::self_check::seeded;
use crate::{
    Backend, Completion, CompletionRequest, Device, Error, Format, KvPrecision, Output, Precision,
    Sampling, SequenceInput, Silent, Sizes, Spec, TokenId,
};

/// Sequences that share a pass, are forked or are truncated give what they give alone.
pub fn keeps_sequences_apart<D: Device>(device: D) {
    let spec = every_layer_kind();
    let mut backend = seeded(device, &spec, &[Format::F32]).unwrap();
    let mut plain = seeded(PlainDevice, &spec, &[Format::F32]).unwrap();
    let mut alone = |ids: &[u32], outputs| {
        run(
            &mut plain,
            &mut Vec::new(),
            &ids.iter().copied().map(TokenId).collect::<Vec<_>>(),
            outputs,
        )
    };
    let mut trunk = Default::default();
    assert!(run(&mut backend, &mut trunk, &[1, 2, 3, 4].map(TokenId), 0).is_empty());
    let mut branch = backend.fork(&trunk).unwrap();
    backend.restore(&mut branch, 2);
    let mut inputs = [
        SequenceInput {
            cache: &mut branch,
            tokens: &[7, 8, 9].map(TokenId),
            outputs: 2,
        },
        SequenceInput {
            cache: &mut trunk,
            tokens: &[TokenId(5)],
            outputs: 1,
        },
    ];
    let logits = block_on(backend.run(&mut inputs, Output::Logits)).unwrap();
    assert_near(
        &logits,
        &[alone(&[1, 2, 7, 8, 9], 2), alone(&[1, 2, 3, 4, 5], 1)].concat(),
    );
}

/// Each token of a tree gives what its own path gives, also where a pass ends inside a branch.
pub fn runs_a_tree<D: Device>(device: D) {
    let spec = every_layer_kind();
    let mut backend = seeded(device, &spec, &[Format::F32]).unwrap();
    let mut plain = seeded(PlainDevice, &spec, &[Format::F32]).unwrap();
    let mut random = fastrand::Rng::with_seed(4);
    let mut path = [1, 2, 3].map(TokenId).to_vec();
    let mut cache = Default::default();
    run(&mut backend, &mut cache, &path, 0);
    for count in [1, 5, 14, 3] {
        let mut tokens = Vec::new();
        let mut positions = Vec::new();
        let mut known = Vec::new();
        for _ in 0..count {
            path.truncate(random.usize(3..path.len() + 3));
            positions.push(path.len());
            tokens.push(TokenId(random.u32(..20)));
            path.extend(tokens.last());
            known.extend(run(&mut plain, &mut Default::default(), &path, 1));
        }
        let found = block_on(backend.run_tree(&mut cache, &tokens, &positions)).unwrap();
        assert_near(&found, &known);
    }
}

/// A cache that grows several times in one answer gives the tokens that the plain backend picks.
pub fn grows_its_cache<D: Device>(device: D) {
    const PICKS: usize = 700;
    let Spec { sizes, layers, .. } = every_layer_kind();
    let feed_forward = FeedForwardSpec::Dense(layers[1].feed_forward.mlp());
    let layers = vec![
        LayerSpec {
            feed_forward,
            ..layers[1]
        },
        layers[0],
        layers[3],
    ];
    let spec = Spec {
        sizes: Sizes {
            layers: 3,
            width: 32,
            context: Sizes::MAX_CONTEXT,
            ..sizes
        },
        layers,
        ..every_layer_kind()
    };
    let prompt = [TokenId(3)];
    let mut picks = Vec::new();
    let mut sampler = Sampler::new(
        Sampling {
            temperature: 1.5,
            ..Sampling::READABLE
        },
        sizes.vocabulary,
        &prompt,
    );
    let mut backend = seeded(device, &spec, &[Format::F32]).unwrap();
    block_on(backend.decode(
        &mut Default::default(),
        &prompt,
        sampler.clone(),
        PICKS,
        &mut picks,
    ))
    .unwrap();

    let mut plain = seeded(PlainDevice, &spec, &[Format::F32]).unwrap();
    let mut rows = run(
        &mut plain,
        &mut Vec::new(),
        &[&prompt, &picks[..PICKS - 1]].concat(),
        PICKS,
    );
    assert_eq!(
        picks,
        rows.chunks_mut(sizes.vocabulary)
            .map(|row| sampler.pick(row).unwrap())
            .collect::<Vec<_>>()
    );
}

/// A lane that goes on from what it has read, in a cache that has to grow, answers as one that
/// starts afresh.
pub fn reuses_its_cache<D: Device>(device: D) {
    let mut lane = load(device, &fixtures().join("tiny-llama"), Precision::F32);
    let mut ids: Vec<_> = (10..30).map(TokenId).collect();
    for cut in [0, 0, 9, 30, 1] {
        ids.truncate(ids.len() - cut);
        ids.extend((40..51).map(TokenId));
        let prompt = Prompt::Tokens(ids.clone());
        let answer = block_on(lane.generate(&prompt, 12, Sampling::READABLE, &mut Silent))
            .unwrap()
            .ids;
        assert_eq!(
            answer,
            block_on(lane.time(
                &CompletionRequest::plain(prompt, answer.len(), Sampling::READABLE),
                &mut Silent
            ))
            .unwrap()
            .ids
        );
        ids.extend(answer);
    }
}

/// Keys and values in each of its `precisions` give nearly the logits of f32, and the same however the text is cut
/// into passes. The text is long enough for the kernels of a long context.
pub fn keeps_keys_in_fewer_bits<D: Device>(device: D, precisions: &[KvPrecision]) {
    let spec = every_layer_kind();
    let sizes = Sizes {
        context: 300,
        ..spec.sizes
    };
    let spec = Spec { sizes, ..spec };
    let ids: Vec<_> = (0..sizes.context)
        .map(|at| TokenId((at * 31 % sizes.vocabulary) as u32))
        .collect();
    let (prompt, last) = ids.split_at(ids.len() - 3);
    let mut backend = seeded(device, &spec, &[Format::F32]).unwrap();
    let logits = |backend: &mut D::Backend, pass: usize| {
        let mut cache = Default::default();
        run(backend, &mut cache, prompt, 0);
        let rows = last
            .chunks(pass)
            .map(|tokens| run(backend, &mut cache, tokens, tokens.len()));
        rows.flatten().collect::<Vec<f32>>()
    };
    let known = logits(&mut backend, 3);
    assert_eq!(logits(&mut backend, 1), known);
    for (kv, tolerance) in [
        (KvPrecision::F16, 0.02),
        (KvPrecision::Bf16, 0.15),
        (KvPrecision::Int16, 0.02),
        (KvPrecision::Int8, 0.3),
    ] {
        assert_eq!(backend.set_kv(kv), precisions.contains(&kv), "{kv}");
        if !precisions.contains(&kv) {
            continue;
        }
        let found = logits(&mut backend, 3);
        assert_eq!(logits(&mut backend, 1), found);
        let errors = found
            .iter()
            .zip(&known)
            .map(|(found, known)| (found - known).abs());
        let worst = errors.fold(0.0, f32::max);
        assert!(0.0 < worst && worst < tolerance, "{kv}: {worst}");
    }
}

/// A recurrent lane answers as a fresh one does: after another prompt, with choices, and after a
/// pass that was stopped.
pub fn goes_back_in_a_recurrence<D: Device>(device: D) {
    let folder = fixtures().join("tiny-qwen3_5");
    let mut lane = load(device, &folder, Precision::F32);
    let mut plain = load(PlainDevice, &folder, Precision::F32);
    let mut ids: Vec<_> = (10..100).map(TokenId).collect();
    for (cut, choices) in [(0, 0), (0, 0), (9, 4), (30, 0), (1, 3), (100, 0)] {
        ids.truncate(ids.len() - cut);
        ids.extend((40..45).map(TokenId));
        let mut request =
            CompletionRequest::plain(Prompt::Tokens(ids.clone()), 9, Sampling::GREEDY);
        let texts = [" the keeper's lamp", " the keeper slept", " the sea", "xyz"];
        request.constraints.choices = texts[..choices].iter().map(|&text| text.into()).collect();
        let found = block_on(lane.complete(&request, &mut Silent)).unwrap();
        let known = block_on(plain.complete(&request, &mut Silent)).unwrap();
        assert_eq!(found.ids, known.ids);
        let shares = |answer: &Completion| -> Vec<f32> {
            answer
                .choices
                .iter()
                .map(|one| one.probability.ln() as f32)
                .collect()
        };
        assert_near(&shares(&found), &shares(&known));
        ids.extend(found.ids);
    }

    let pauses = Rc::new(Cell::new(0));
    lane.backend.set_pause(Rc::new(move || {
        let is_stopped = pauses.replace(pauses.get() + 1) == 3;
        Box::pin(async move {
            if is_stopped {
                Err(Error::NotFinite)
            } else {
                Ok(())
            }
        })
    }));
    ids.extend((50..90).map(TokenId));
    let request = CompletionRequest::plain(Prompt::Tokens(ids), 9, Sampling::GREEDY);
    _ = block_on(lane.complete(&request, &mut Silent));
    assert_eq!(
        block_on(lane.complete(&request, &mut Silent)).unwrap().ids,
        block_on(plain.complete(&request, &mut Silent)).unwrap().ids
    );
}
