//! Each kind of layer and each format against the plain backend.

use photofinish_protocol::lens::Part;
use pollster::block_on;

use super::{assert_near, fixtures, load, logits};
use crate::model::rotary::Turning;
use crate::model::spec::{AttentionSpec, FeedForwardSpec, HeadSpec, LayerSpec, MixerSpec, MlpSpec};
use crate::self_check::{SMALL, SMALL_GROUPED, find_fault, gpt2, llama};
use crate::{
    Activation, Backend, Device, Format, NormKind, NormSpec, Precision, Recipe, Sizes, Spec, lens,
};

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
            turning: Turning::All,
            is_gated: false,
        };
        MixerSpec::Attention(attention)
    };
    let normed = AttentionSpec {
        head_norm_epsilon: Some(0.2),
        window: None,
        score_divisor: 20.0,
        rotary_base: None,
        turning: Turning::All,
        is_gated: true,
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
            attention_gates: 4,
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
    let all: Vec<Format> = Format::ALL.to_vec();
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
        for formats in others
            .chunks(1)
            .filter(|one| one[0].block_bytes() != 2)
            .chain([&others[..]])
        {
            check(&spec, formats);
        }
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
    for formats in all
        .chunks(1)
        .filter(|one| one[0].block_bytes() == 2)
        .chain(coded.chunks(1))
        .chain([&all[..]])
    {
        check(&wide, formats);
    }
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
