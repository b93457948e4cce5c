//! Whole models against PyTorch's tokens and logits.

use std::path::Path;

use photofinish_protocol::{Message, Prompt};
use pollster::block_on;
use serde::Deserialize;

use super::{assert_near, fixtures, load, read, run, tiny_models};
use crate::{Backend, Device, Precision, Sampling, Silent, TokenId, lens, math};

#[derive(Deserialize)]
struct Reference {
    tokenizer: Vec<Encoded>,
    completions: Vec<Greedy>,
    chats: Vec<Greedy>,
    passage: Passage,
    /// On the passage, where a model has a limit of its own, as where rounding can change a
    /// token's experts.
    most_int8_kl: Option<f64>,
}

#[derive(Deserialize)]
struct Encoded {
    text: String,
    ids: Vec<TokenId>,
}

#[derive(Deserialize)]
struct Greedy {
    messages: Option<Vec<Message>>,
    prompt: String,
    prompt_ids: Vec<TokenId>,
    top_logits: Vec<(usize, f32)>,
    ids: Vec<TokenId>,
    margins: Vec<f32>,
}

#[derive(Deserialize)]
struct Passage {
    tokens: usize,
    perplexity: f64,
}

/// Under this margin between the two best logits, another order of summation may fairly pick
/// another token.
const TIE: f32 = 1e-3;

/// Given the known answer so far, the backend picks its next token wherever that is no tie.
fn assert_follows<B: Backend>(
    backend: &mut B,
    prompt: &[TokenId],
    answer: &[TokenId],
    margins: &[f32],
) {
    let ids = [prompt, &answer[..answer.len() - 1]].concat();
    let logits = run(backend, &mut Default::default(), &ids, answer.len());
    for ((row, known), &margin) in logits
        .chunks(backend.sizes().vocabulary)
        .zip(answer)
        .zip(margins)
    {
        let behind = math::max(row) - row[known.index()];
        assert!(
            behind == 0.0 || (margin < TIE && behind < 2.0 * TIE),
            "{known:?} is {behind} behind"
        );
    }
}

/// The model in `folder` gives PyTorch's answers in f32, and a low mean KL in int8. The answers are
/// the fixture `NAME.json`.
pub fn matches_pytorch<D: Device>(device: impl Fn() -> D, folder: &Path, name: &str) {
    let reference: Reference =
        serde_json::from_slice(&read(fixtures().join(format!("{name}.json")))).unwrap();
    let mut full = load(device(), folder, Precision::F32);
    for case in reference.tokenizer {
        assert_eq!(
            full.tokenizer.encode(&case.text).unwrap(),
            case.ids,
            "{}",
            case.text
        );
    }
    for case in reference.completions.into_iter().chain(reference.chats) {
        let mut cache = Default::default();
        let logits = run(&mut full.backend, &mut cache, &case.prompt_ids, 1);
        let (found, known): (Vec<_>, Vec<_>) = case
            .top_logits
            .iter()
            .map(|&(id, logit)| (logits[id], logit))
            .unzip();
        assert_near(&found, &known);

        let chat = case
            .messages
            .map(|messages| Prompt::of_messages(messages, false));
        let prompt = chat.unwrap_or_else(|| case.prompt[..].into());
        let answer = block_on(full.generate(&prompt, 32, Sampling::GREEDY, &mut Silent)).unwrap();
        assert_eq!(answer.prompt_ids, case.prompt_ids);
        match case.margins.iter().position(|&margin| margin < TIE) {
            Some(tie) => {
                assert_eq!(answer.ids[..tie], case.ids[..tie], "{}", case.prompt);
                assert_follows(
                    &mut full.backend,
                    &case.prompt_ids,
                    &case.ids,
                    &case.margins,
                );
            }
            None => assert_eq!(answer.ids, case.ids, "{}", case.prompt),
        }
    }
    let cases: serde_json::Value =
        serde_json::from_slice(&read(fixtures().join("cases.json"))).unwrap();
    let mut ids = full
        .tokenizer
        .encode(cases["passage"].as_str().unwrap())
        .unwrap();
    ids.truncate(full.backend.sizes().context);
    assert_eq!(ids.len(), reference.passage.tokens);
    let mut fast = load(device(), folder, Precision::Int8);
    let comparison = block_on(lens::compare(
        &mut full.backend,
        &mut fast.backend,
        &[&ids],
        0,
        |_| (),
    ))
    .unwrap();
    assert!(
        (comparison.perplexity_full / reference.passage.perplexity - 1.0).abs() < 1e-3,
        "{comparison:?}"
    );
    let kl = comparison.divergence.mean_kl.value;
    assert!(
        kl > 0.0 && kl < reference.most_int8_kl.unwrap_or(0.0025),
        "{name}: {comparison:?}"
    );
}

pub fn every_family_matches_pytorch<D: Device>(device: impl Fn() -> D) {
    for folder in tiny_models() {
        matches_pytorch(
            &device,
            &folder,
            folder.file_name().unwrap().to_str().unwrap(),
        );
    }
}
