//! An encoder against PyTorch's embeddings, and a classifier against its probabilities.

use std::path::Path;

use pollster::block_on;
use serde::Deserialize;

use super::{assert_near, fixtures, load, read};
use crate::task::Pooling;
use crate::{Backend, Device, Lane, Precision, TokenId};

#[derive(Deserialize)]
struct Reference {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    text: String,
    ids: Vec<TokenId>,
    /// Its first values.
    embedding: Vec<f32>,
    probabilities: Vec<f32>,
}

pub fn embeddings<B: Backend>(lane: &mut Lane<B>, messages: &[&[TokenId]]) -> Vec<Vec<f32>> {
    let width = lane.backend.sizes().width;
    let mut all = Vec::new();
    let pool = |_: &B, states: &[f32]| all.push(Pooling::Mean.pool(None, states, width));
    block_on(lane.encode_messages(messages, pool)).unwrap();
    all
}

/// The model at `path` gives what the fixture `NAME.json` has in f32, for messages alone and in one
/// pass, and nearly that in int8.
pub fn encodes_as_pytorch<D: Device>(device: impl Fn() -> D, path: &Path, name: &str) {
    let Reference { cases } =
        serde_json::from_slice(&read(fixtures().join(format!("{name}.json")))).unwrap();
    let [mut full, mut fast] =
        [Precision::F32, Precision::Int8].map(|precision| load(device(), path, precision));
    let messages: Vec<&[TokenId]> = cases.iter().map(|case| &case.ids[..]).collect();
    let together = embeddings(&mut full, &messages);
    let rounded = embeddings(&mut fast, &messages);
    for (at, case) in cases.iter().enumerate() {
        assert_eq!(
            full.tokenizer.read_message(&case.text, 512).unwrap().ids,
            case.ids
        );
        let alone = embeddings(&mut full, &messages[at..=at]).swap_remove(0);
        assert_near(&alone[..16], &case.embedding);
        assert_near(&together[at][..16], &case.embedding);
        let cosine = crate::math::dot(&alone, &rounded[at]);
        assert!(cosine > 0.998 && alone != rounded[at], "{name}: {cosine}");
    }
    assert_eq!(
        full.backend.spec().heads().is_none(),
        cases[0].probabilities.is_empty()
    );
    if full.backend.spec().heads().is_some() {
        let texts: Vec<&str> = cases.iter().map(|case| &case.text[..]).collect();
        for (answer, case) in block_on(full.answer_messages(&texts, &[]))
            .unwrap()
            .iter()
            .zip(&cases)
        {
            let found: Vec<f32> = answer
                .choices
                .iter()
                .map(|choice| choice.probability as f32)
                .collect();
            assert_near(&found, &case.probabilities);
        }
    }
}

pub fn every_encoder_matches_pytorch<D: Device>(device: impl Fn() -> D) {
    for name in ["tiny-bert", "tiny-distilbert"] {
        encodes_as_pytorch(&device, &fixtures().join(name), name);
    }
}
