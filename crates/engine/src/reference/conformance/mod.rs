//! The checks that every backend must pass. The backend crates call them from their tests.

mod caches;
mod encoders;
mod layers;
mod masked;
mod pytorch;
mod sampling;
mod screening;
mod strategies;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub use caches::{
    goes_back_in_a_recurrence, grows_its_cache, keeps_keys_in_fewer_bits, keeps_sequences_apart,
    reuses_its_cache, runs_a_tree,
};
pub use encoders::{embeddings, encodes_as_pytorch, every_encoder_matches_pytorch};
pub use layers::{every_layer_kind, matches_plain, runs_16_bits, swaps_parts, windowed};
pub use masked::fills_masks_as_pytorch;
use photofinish_protocol::Estimate;
use pollster::block_on;
pub use pytorch::{every_family_matches_pytorch, matches_pytorch};
pub use sampling::samples_like_the_host;
pub use screening::{counts_what_a_wrong_sketch_changes, screens_without_changing_a_token};
pub use strategies::{batches_change_no_token, drafts_change_no_token, runs_fewer_experts};

use crate::model::families;
use crate::model::family::Options;
use crate::{
    Backend, Description, Device, Error, Lane, Output, Recipe, SequenceInput, Template, TokenId,
};

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures")
}

/// The folder of a seeded model for each family that writes from left to right, and of one whose
/// six heads of 24 are no whole number of blocks.
pub fn tiny_models() -> impl Iterator<Item = PathBuf> {
    let names = families::ALL
        .iter()
        .filter(|family| !family.options.contains(&Options::Encoder))
        .map(|family| family.model_type)
        .chain(["odd-widths"]);
    names.map(|name| fixtures().join(format!("tiny-{name}")))
}

/// Those whose family GGUF has.
pub fn tiny_gguf_models() -> impl Iterator<Item = PathBuf> {
    tiny_models().filter(|folder| !folder.ends_with("tiny-lfm3"))
}

fn read(path: PathBuf) -> Vec<u8> {
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The files of a model's folder, or its one GGUF file.
pub fn files(path: &Path) -> HashMap<String, Vec<u8>> {
    let listed = path.read_dir().map_or_else(
        |_| vec![path.to_owned()],
        |all| all.map(|one| one.unwrap().path()).collect(),
    );
    listed
        .into_iter()
        .map(|path| (path.file_name().unwrap().display().to_string(), read(path)))
        .collect()
}

/// Changes one JSON file of a model.
pub fn edit(
    files: &mut HashMap<String, Vec<u8>>,
    name: &str,
    change: impl FnOnce(&mut serde_json::Value),
) {
    let mut json = serde_json::from_slice(&files[name]).unwrap();
    change(&mut json);
    files.insert(name.into(), json.to_string().into());
}

/// The fixture `rope-scaling.json`: tiny-llama with each kind of scaling, and PyTorch's logits.
pub fn rope_scaling() -> serde_json::Value {
    serde_json::from_slice(&read(fixtures().join("rope-scaling.json"))).unwrap()
}

pub fn try_load<D: Device>(
    device: D,
    mut files: HashMap<String, Vec<u8>>,
    recipe: impl Into<Recipe>,
) -> Result<Lane<D::Backend>, Error> {
    block_on(async {
        let mut description = Description::read(&mut files).await?;
        description
            .read_template(&mut files, Template::render)
            .await?;
        description.load(&mut files, device, recipe).await
    })
}

pub fn load<D: Device>(device: D, path: &Path, recipe: impl Into<Recipe>) -> Lane<D::Backend> {
    try_load(device, files(path), recipe).unwrap()
}

/// The logits after each token of a short text.
pub fn logits<B: Backend>(lane: &mut Lane<B>) -> Vec<f32> {
    let tokens = lane.tokenizer.encode("The lighthouse keeper").unwrap();
    let mut cache = Default::default();
    run(&mut lane.backend, &mut cache, &tokens, tokens.len())
}

/// Over windows of `ids`, each without its first `unscored` positions.
pub fn perplexity<B: Backend>(
    lane: &mut Lane<B>,
    ids: &[TokenId],
    window: usize,
    unscored: usize,
) -> f64 {
    let mut logprobs = Vec::new();
    for ids in ids.chunks_exact(window) {
        let mut cache = Default::default();
        let logits = run(
            &mut lane.backend,
            &mut cache,
            &ids[..window - 1],
            window - 1 - unscored,
        );
        logprobs.extend(
            lane.positions(&logits, &[], (ids, unscored + 1), &[])
                .unwrap()
                .iter()
                .map(|one| one.logprob),
        );
    }
    Estimate::perplexity(&logprobs).value
}

pub fn assert_near(found: &[f32], known: &[f32]) {
    assert_eq!(found.len(), known.len());
    for (index, (found, known)) in found.iter().zip(known).enumerate() {
        assert!(
            (found - known).abs() <= 2e-3,
            "value {index} is {found}, not {known}"
        );
    }
}

fn run<B: Backend>(
    backend: &mut B,
    cache: &mut B::Cache,
    tokens: &[TokenId],
    outputs: usize,
) -> Vec<f32> {
    block_on(backend.run(
        &mut [SequenceInput {
            cache,
            tokens,
            outputs,
        }],
        Output::Logits,
    ))
    .unwrap()
}
