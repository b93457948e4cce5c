//! A masked model against PyTorch's logits.

use std::path::Path;

use pollster::block_on;
use serde::Deserialize;

use super::{assert_near, fixtures, load, read};
use crate::lens::Distribution;
use crate::{Backend, Device, Precision, TokenId};

#[derive(Deserialize)]
struct Reference {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    ids: Vec<TokenId>,
    places: Vec<usize>,
    top_logits: Vec<Vec<(usize, f32)>>,
}

/// The model in `folder` gives the logits of the fixture `NAME.json` in f32, and nearly those in
/// int8.
pub fn fills_masks_as_pytorch<D: Device>(device: impl Fn() -> D, folder: &Path, name: &str) {
    let reference: Reference =
        serde_json::from_slice(&read(fixtures().join(format!("{name}.json")))).unwrap();
    let mut lanes =
        [Precision::F32, Precision::Int8].map(|precision| load(device(), folder, precision));
    for Case {
        ids,
        places,
        top_logits,
    } in reference.cases
    {
        let positions: Vec<_> = (0..ids.len())
            .filter(|at| !places.contains(at))
            .chain(places.iter().copied())
            .collect();
        let tokens: Vec<_> = positions.iter().map(|&at| ids[at]).collect();
        let [full, fast] = lanes.each_mut().map(|lane| {
            block_on(lane.backend.run_masked(&tokens, &positions, places.len())).unwrap()
        });
        let vocabulary = lanes[0].backend.sizes().vocabulary;
        assert_eq!(full.len(), places.len() * vocabulary);
        for ((full, fast), top) in full
            .chunks(vocabulary)
            .zip(fast.chunks(vocabulary))
            .zip(top_logits)
        {
            let (found, known): (Vec<_>, Vec<_>) =
                top.iter().map(|&(id, logit)| (full[id], logit)).unzip();
            assert_near(&found, &known);
            let kl = Distribution::of(full)
                .unwrap()
                .against(&Distribution::of(fast).unwrap())
                .kl;
            assert!(kl < 0.02 && full != fast, "{name}: {kl}");
        }
    }
}
