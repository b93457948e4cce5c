//! The checks that every backend must pass. The backend crates call them from their tests.

mod masked;
mod strategies;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub use masked::fills_masks_as_pytorch;
use photofinish_protocol::lens::Part;
use photofinish_protocol::{Estimate, Message, Prompt};
use pollster::block_on;
use serde::Deserialize;
pub use strategies::{batches_change_no_token, drafts_change_no_token, runs_fewer_experts};

use crate::model::families;
use crate::model::spec::{AttentionSpec, FeedForwardSpec, HeadSpec, LayerSpec, MixerSpec, MlpSpec};
use crate::plain::PlainDevice;
use crate::sampler::Sampler;
use crate::self_check::{SMALL, SMALL_GROUPED, find_fault, gpt2, llama, seeded};
use crate::{
    Activation, Backend, CompletionRequest, Description, Device, Error, Format, Lane, NormKind,
    NormSpec, Output, Precision, Recipe, Sampling, SequenceInput, Silent, Sizes, Spec, Template,
    TokenId, lens, math,
};

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures")
}

/// The folder of a seeded model for each family that writes from left to right, and of one whose
/// six heads of 24 are no whole number of blocks.
pub fn tiny_models() -> impl Iterator<Item = PathBuf> {
    let names = families::ALL
        .iter()
        .map(|family| family.model_type)
        .filter(|&name| name != "roberta")
        .chain(["odd-widths"]);
    names.map(|name| fixtures().join(format!("tiny-{name}")))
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

pub fn assert_near(found: &[f32], known: &[f32]) {
    assert_eq!(found.len(), known.len());
    for (index, (found, known)) in found.iter().zip(known).enumerate() {
        assert!(
            (found - known).abs() <= 2e-3,
            "value {index} is {found}, not {known}"
        );
    }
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

        let chat = case.messages.map(|messages| Prompt::Chat {
            messages,
            begun: String::new(),
            skips_thinking: false,
        });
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

/// A model that is published in bf16 has the bits of f32 in that precision, in half the memory. f16
/// is near.
pub fn runs_16_bits<D: Device>(device: D) {
    let [mut full, mut exact, mut near] = [Precision::F32, Precision::Bf16, Precision::F16]
        .map(|one| load(device.clone(), &fixtures().join("tiny-qwen3"), one));
    assert_eq!(logits(&mut exact), logits(&mut full));
    assert_near(&logits(&mut near), &logits(&mut full));
    let bytes = [full, exact, near].map(|lane| lane.backend.weight_bytes() as f64);
    assert!(
        bytes[1] == bytes[2] && bytes[1] / bytes[0] < 0.53,
        "{bytes:?}"
    );
}

/// Swapping every part of one sort makes a backend into the other, and no single part does.
pub fn swaps_parts<D: Device>(device: impl Fn() -> D) {
    let folder = fixtures().join("tiny-llama");
    let recipe = Recipe {
        precision: Precision::Int4,
        is_pure: true,
    };
    let mut full = load(device(), &folder, Precision::F32);
    let mut fast = load(device(), &folder, recipe);
    let before = logits(&mut full);
    let after = logits(&mut fast);
    let (kinds, layers): (Vec<_>, Vec<_>) = lens::parts(full.backend.spec())
        .into_iter()
        .partition(|part| matches!(part, Part::Kind(_)));
    for (parts, from, to) in [
        (&kinds, &before, &after),
        (&[&kinds[..1], &layers].concat(), &after, &before),
    ] {
        let mut last = from.clone();
        for &part in parts {
            assert_ne!(&last, to);
            full.backend.swap_part(&mut fast.backend, part);
            assert_ne!(
                std::mem::replace(&mut last, logits(&mut full)),
                last,
                "{part}"
            );
        }
        assert_eq!(&last, to);
    }
}

/// No two layers are alike, and no layer is any family's, so a backend that infers one option from
/// another fails.
pub fn every_layer_kind() -> Spec {
    use Activation::{Gelu, Silu};
    use FeedForwardSpec::{Dense, Experts};
    let centred = NormSpec {
        kind: NormKind::Layer,
        epsilon: 0.3,
    };
    let rms = NormSpec {
        kind: NormKind::Rms,
        epsilon: 1e-6,
    };
    let gated = |activation| MlpSpec {
        activation,
        is_gated: true,
    };
    let ungated = |activation| MlpSpec {
        activation,
        is_gated: false,
    };
    let windowed = |window, score_divisor, base| {
        let attention = AttentionSpec {
            head_norm_epsilon: None,
            window: Some(window),
            score_divisor,
            rotary_base: Some(base),
        };
        MixerSpec::Attention(attention)
    };
    let normed = AttentionSpec {
        head_norm_epsilon: Some(0.2),
        window: None,
        score_divisor: 20.0,
        rotary_base: None,
    };
    let layer = |mixer_norm, mixer, feed_norm, feed_forward| LayerSpec {
        mixer_norm,
        mixer,
        feed_norm,
        feed_forward,
        result_scale: 1.0,
        output_norm: None,
    };
    let layers = vec![
        LayerSpec {
            output_norm: Some(centred),
            ..layer(centred, windowed(5, 3.0, 50.0), rms, Dense(gated(Gelu)))
        },
        layer(
            centred,
            MixerSpec::Convolution { taps: 4 },
            centred,
            Experts(ungated(Gelu)),
        ),
        LayerSpec {
            result_scale: 0.7,
            ..layer(
                rms,
                MixerSpec::Attention(normed),
                centred,
                Dense(ungated(Silu)),
            )
        },
        LayerSpec {
            output_norm: Some(rms),
            ..layer(
                NormSpec {
                    epsilon: 0.5,
                    ..rms
                },
                windowed(11, 7.0, 1e6),
                rms,
                Dense(gated(Silu)),
            )
        },
        LayerSpec {
            result_scale: 0.4,
            ..layer(
                rms,
                MixerSpec::Convolution { taps: 2 },
                rms,
                Experts(gated(Silu)),
            )
        },
    ];
    Spec {
        layers,
        embedding_scale: 1.5,
        final_norm: centred,
        logit_divisor: 1.3,
        ..llama(Sizes {
            layers: 5,
            heads: 4,
            kv_heads: 2,
            head_width: 24,
            experts: 7,
            active_experts: 3,
            ..SMALL
        })
    }
}

/// Llama with a sliding window in each layer, and norms on its heads.
pub fn windowed(sizes: Sizes, window: usize) -> Spec {
    let mut spec = llama(sizes);
    for layer in &mut spec.layers {
        if let MixerSpec::Attention(attention) = &mut layer.mixer {
            attention.window = Some(window);
            attention.head_norm_epsilon = Some(1e-6);
        }
    }
    spec
}

/// Seeded models of awkward shapes give the plain backend's logits and samples, in each format and
/// in all at once.
pub fn matches_plain<D: Device>(device: impl Fn() -> D) {
    let sizes = |vocabulary, context, width, hidden, heads| Sizes {
        vocabulary,
        context,
        width,
        hidden,
        heads,
        kv_heads: heads,
        head_width: width / heads,
        ..SMALL
    };
    let grouped = Sizes {
        context: 280,
        width: 32,
        heads: 12,
        kv_heads: 3,
        head_width: 24,
        layers: 2,
        ..SMALL
    };
    let specs = [
        gpt2(SMALL),
        llama(SMALL_GROUPED),
        every_layer_kind(),
        crate::self_check::masked(Sizes { layers: 2, ..SMALL }),
        windowed(
            Sizes {
                context: 700,
                heads: 1,
                head_width: 256,
                width: 32,
                ..SMALL_GROUPED
            },
            333,
        ),
        gpt2(sizes(9, 9, 32, 32, 4)),
        Spec {
            head: HeadSpec::Untied,
            ..gpt2(Sizes {
                layers: 3,
                ..sizes(613, 45, 96, 160, 4)
            })
        },
        gpt2(sizes(257, 300, 32, 1120, 1)),
        gpt2(sizes(40, 21, 512, 64, 2)),
        gpt2(sizes(40, 20, 2080, 32, 13)),
        llama(Sizes {
            width: 8192,
            hidden: 32,
            heads: 1,
            vocabulary: 20,
            context: 18,
            ..SMALL_GROUPED
        }),
        Spec {
            head: HeadSpec::Tied,
            ..llama(grouped)
        },
        llama(Sizes {
            width: 72,
            hidden: 40,
            heads: 6,
            kv_heads: 2,
            head_width: 24,
            ..SMALL
        }),
    ];
    let all: Vec<Format> = Format::with_kernels().collect();
    let check = |spec: &Spec, formats: &[Format]| {
        assert_eq!(
            block_on(find_fault(device(), spec, formats)),
            Ok(None),
            "{formats:?} {spec:?}"
        );
    };
    let (coded, others): (Vec<Format>, Vec<Format>) =
        all.iter().partition(|format| format.coding().is_some());
    for spec in specs {
        // The formats of 16 bits differ from f32 only in how they are read.
        others
            .chunks(1)
            .filter(|one| one[0].block_bytes() != 2)
            .chain([&others[..]])
            .for_each(|formats| check(&spec, formats));
    }
    // Among so many experts, coarsely rounded activations would fairly change a choice.
    check(
        &llama(Sizes {
            experts: 128,
            active_experts: 9,
            width: 32,
            hidden: 32,
            context: 70,
            ..SMALL_GROUPED
        }),
        &[Format::F32],
    );
    // Each expert starts in the middle of a tile's rows, and its own rows end inside a block.
    check(
        &llama(Sizes {
            experts: 5,
            active_experts: 2,
            width: 40,
            hidden: 72,
            ..SMALL_GROUPED
        }),
        &[Format::F32],
    );
    // Its rows are one or more of the longest blocks.
    let wide = llama(Sizes {
        width: 256,
        hidden: 768,
        heads: 4,
        ..SMALL_GROUPED
    });
    all.chunks(1)
        .filter(|one| one[0].block_bytes() == 2)
        .chain(coded.chunks(1))
        .chain([&all[..]])
        .for_each(|formats| check(&wide, formats));
    check(
        &llama(Sizes {
            experts: 3,
            active_experts: 2,
            hidden: 256,
            ..wide.sizes
        }),
        &coded[3..],
    );
}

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

/// The backend's own decoding picks what the host's sampler picks from the backend's logits.
pub fn samples_like_the_host<D: Device>(device: D) {
    [1501, 50_257]
        .into_iter()
        .for_each(|vocabulary| samples_among(device.clone(), vocabulary));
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
