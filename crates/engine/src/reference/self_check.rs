//! Runs a small seeded model on a device and compares it with the plain backend's answers.
//!
//! An invalid shader or a faulty driver can fail silently, so the GPU must pass this before it gets
//! a real model.

use std::cell::Cell;

use half::f16;
use photofinish_protocol::{Sampling, TokenId};

use crate::blocks::int8;
use crate::matrix::Matrix;
use crate::model::config::Config;
use crate::model::families::{gpt2, llama, roberta};
use crate::model::family::Family;
use crate::model::names::Names;
use crate::model::sizes::RecurrentSizes;
use crate::model::spec::{
    AttentionSpec, Encoder, FeedForwardSpec, HeadSpec, LayerSpec, MixerSpec, Positions,
};
use crate::model::tensor::{TensorSpec, Vector};
use crate::plain::PlainDevice;
use crate::quant::plan::Band;
use crate::sampler::Sampler;
use crate::{
    Backend, Device, Error, Format, Output, Plan, SequenceInput, Shape, Sizes, Spec, math,
};

/// No size is a multiple of a kernel's tile where it need not be. The heads are as wide as GPT-2's.
pub const SMALL: Sizes = Sizes {
    vocabulary: 83,
    context: 32,
    width: 128,
    hidden: 96,
    layers: 1,
    heads: 2,
    kv_heads: 2,
    head_width: 64,
    experts: 0,
    active_experts: 0,
    attention_gates: 0,
    recurrent: RecurrentSizes::NONE,
};

/// Its heads share their keys, and together are wider than the stream.
pub const SMALL_GROUPED: Sizes = Sizes {
    width: 96,
    kv_heads: 1,
    ..SMALL
};

/// The next sizes whose rows are whole blocks of a format.
pub fn fitting(sizes: Sizes, format: Format) -> Sizes {
    let [width, hidden] =
        [sizes.width, sizes.hidden].map(|size| size.next_multiple_of(format.block()));
    Sizes {
        width,
        hidden,
        ..sizes
    }
}

fn spec_of(family: &Family, sizes: Sizes, rotary_base: Option<f32>, tied: bool) -> Spec {
    let config = Config {
        sizes,
        norm_epsilon: 1e-5,
        rotary_base,
        tied,
        ..Config::default()
    };
    family
        .spec(config, "a seeded model")
        .expect("its sizes are within the limits")
}

pub fn gpt2(sizes: Sizes) -> Spec {
    spec_of(&gpt2::FAMILY, sizes, None, true)
}

/// It has the options that `gpt2` lacks. They run on the same shaders.
pub fn llama(sizes: Sizes) -> Spec {
    spec_of(&llama::FAMILY, sizes, Some(1e4), false)
}

pub fn masked(sizes: Sizes) -> Spec {
    let encoder = Some(Encoder {
        first_position: 2,
        token_types: 1,
    });
    Spec {
        encoder,
        head: HeadSpec::Masked,
        ..spec_of(&roberta::FAMILY, sizes, None, true)
    }
}

/// The kinds of `layer`, with the numbers of `small`.
fn layer_likeness(layer: &LayerSpec, small: &LayerSpec) -> LayerSpec {
    let mixer = match (layer.mixer, small.mixer) {
        (MixerSpec::Attention(own), MixerSpec::Attention(small)) => {
            MixerSpec::Attention(AttentionSpec {
                head_norm_epsilon: own.head_norm_epsilon,
                window: own.window.map(|_| 11),
                is_gated: own.is_gated,
                ..small
            })
        }
        (own, _) => own,
    };
    let feed_forward = match layer.feed_forward {
        FeedForwardSpec::Dense(_) => FeedForwardSpec::Dense(small.feed_forward.mlp()),
        FeedForwardSpec::Experts(_) => FeedForwardSpec::Experts(small.feed_forward.mlp()),
    };
    LayerSpec {
        mixer,
        feed_forward,
        output_norm: layer.output_norm,
        ..*small
    }
}

/// A small model with each kind of layer that this one has, and that neither `gpt2` nor `llama`
/// has. Its rows end inside a run of columns if that one's do.
pub fn likeness(spec: &Spec, format: Format) -> Option<Spec> {
    // Its prompt has a long piece too.
    let context = 48;
    if spec.encoder.is_some() {
        return Some(masked(fitting(
            Sizes {
                layers: 2,
                context,
                ..SMALL
            },
            format,
        )));
    }
    let widths = [
        spec.sizes.width,
        spec.sizes.hidden,
        spec.sizes.query_width(),
    ];
    let is_ragged = widths
        .iter()
        .any(|width| !width.is_multiple_of(Sizes::COLUMN_STEP));
    let [experts, active_experts] = if spec.sizes.experts > 0 {
        [5, 2]
    } else {
        [0, 0]
    };
    let sizes = Sizes {
        context,
        experts,
        active_experts,
        hidden: if is_ragged { 72 } else { 96 },
        recurrent: RecurrentSizes {
            heads: spec.sizes.recurrent.heads.min(2),
            key_heads: spec.sizes.recurrent.heads.min(1),
            ..spec.sizes.recurrent
        },
        ..SMALL_GROUPED
    };
    let small = llama(fitting(sizes, format));
    let mut layers = Vec::new();
    for layer in &spec.layers {
        let alike = layer_likeness(layer, &small.layers[0]);
        if !layers.contains(&alike) {
            layers.push(alike);
        }
    }
    let sizes = Sizes {
        layers: layers.len(),
        attention_gates: spec.sizes.attention_gates.min(small.sizes.heads),
        ..small.sizes
    };
    (is_ragged || layers != llama(SMALL).layers).then_some(Spec {
        sizes,
        layers,
        ..small
    })
}

/// Its codes include −128, which our encoder never writes and another's may.
fn random_int8(shape: Shape, spread: f32, random: &mut fastrand::Rng) -> Result<Matrix, Error> {
    let block = |_| int8::Block {
        scale: f16::from_f32(spread / 127.0 * (1.0 - 0.1 * random.f32())),
        values: std::array::from_fn(|_| random.i8(..)),
    };
    let count = shape.rows * shape.columns / int8::BLOCK;
    let blocks: Vec<_> = (0..count).map(block).collect();
    Matrix::of_bytes(bytemuck::cast_slice(&blocks), shape.columns, Format::Q8_0)
}

/// Random weights within about `spread` of zero. A format that has no encoder gets random codes,
/// with scales to suit.
pub fn random_matrix(
    shape: Shape,
    format: Format,
    spread: f32,
    random: &mut fastrand::Rng,
) -> Result<Matrix, Error> {
    if format == Format::Q8_0 {
        return random_int8(shape, spread, random);
    }
    let Some(coding) = format.coding() else {
        let values: Vec<f32> = (0..shape.rows * shape.columns)
            .map(|_| (random.f32() * 2.0 - 1.0) * spread)
            .collect();
        return Matrix::quantize(&values, &vec![1.0; shape.columns], format);
    };
    let mut bytes: Vec<u8> = (0..shape.rows * format.bytes(shape.columns))
        .map(|_| random.u8(..))
        .collect();
    for block in bytes.chunks_mut(format.block_bytes()) {
        let mut values_with = |scale: f32, offset: f32| {
            for (at, value) in [(coding.scale_at, scale)]
                .into_iter()
                .chain(coding.offset_at.map(|at| (at, offset)))
            {
                block[at..at + 2].copy_from_slice(&f16::from_f32(value).to_le_bytes());
            }
            let mut values = Vec::new();
            format.decode(block, &mut values);
            (math::max_magnitude(&values), values.iter().sum::<f32>())
        };
        let (largest, sum) = values_with(1.0, 0.0);
        let (_, offset_sum) = values_with(0.0, 1.0);
        // The offset takes the mean away.
        let scale = spread / largest * if coding.has_offsets() { 2.0 } else { 1.0 };
        values_with(scale, -scale * sum / offset_sum);
    }
    Matrix::of_bytes(&bytes, shape.columns, format)
}

/// A model with the same random weights on every device. Its matrices take the formats in turn, and
/// f32 where they are no whole blocks of theirs.
pub fn seeded<D: Device>(device: D, spec: &Spec, formats: &[Format]) -> Result<D::Backend, Error> {
    let random = |name: &str| {
        fastrand::Rng::with_seed(name.bytes().fold(0, |seed: u64, byte| {
            seed.wrapping_mul(31).wrapping_add(byte.into())
        }))
    };
    let matrix = |band: &Band| {
        let spread = 3.0 / (band.shape().columns as f32).sqrt();
        random_matrix(band.shape(), band.format, spread, &mut random(band.name()))?.copy_to(&device)
    };
    let values = |tensor: &TensorSpec| {
        let mut random = random(&tensor.name);
        // A state must fade.
        let is_rate = tensor.name.ends_with(Names::GGUF.recurrence.rates);
        let span = if is_rate { 1.0 } else { 2.0 };
        (0..tensor.len())
            .map(|_| random.f32() * span - 1.0)
            .collect()
    };
    let turn = Cell::new(0);
    let next = |_, tensor: &TensorSpec| {
        let format = formats[turn.replace(turn.get() + 1) % formats.len()];
        if tensor.shape().columns.is_multiple_of(format.block()) {
            format
        } else {
            Format::F32
        }
    };
    // The names are the seeds.
    let names = match (spec.encoder, spec.positions) {
        (Some(_), _) => &roberta::FAMILY.checkpoint_names,
        (None, Positions::Learned) => &gpt2::FAMILY.checkpoint_names,
        (None, Positions::Rotary) => &Names::GGUF,
    };
    let plan = Plan::new(&names.layout(spec), &next, &|_| None)?;
    let weights = plan
        .0
        .try_map(matrix, |vector: &Vector| vector.values(spec, values))?;
    let mut backend = device.assemble(spec.clone(), weights)?;
    backend.set_logit_bias(
        (0..spec.sizes.vocabulary)
            .map(|id| (id % 7) as f32 / 7.0)
            .collect(),
    )?;
    Ok(backend)
}

/// The logits of a prompt that comes in pieces, then the tokens that it samples.
async fn answers(backend: &mut impl Backend) -> Result<(Vec<f32>, Vec<TokenId>), Error> {
    const PICKS: usize = 6;
    /// Before the last token. A backend can have kernels of their own for one token, for a few, and
    /// for a short prompt.
    const LAST_PIECES: [usize; 3] = [1, 3, 12];
    let Sizes {
        vocabulary,
        context,
        ..
    } = backend.sizes();
    let ids: Vec<_> = (0..context - PICKS)
        .map(|index| TokenId(((index * 7919 + 5) % vocabulary) as u32))
        .collect();
    let (mut start, last) = ids.split_at(ids.len() - 1);
    let mut pieces: Vec<_> = LAST_PIECES
        .iter()
        .filter_map(|length| start.split_off(start.len().checked_sub(*length)?..))
        .collect();
    pieces.push(start);
    let mut cache = Default::default();
    let mut logits = Vec::new();
    for tokens in pieces.into_iter().rev().filter(|piece| !piece.is_empty()) {
        let input = SequenceInput {
            cache: &mut cache,
            tokens,
            outputs: tokens.len(),
        };
        logits.extend(backend.run(&mut [input], Output::Logits).await?);
    }
    let sampling = Sampling {
        top_k: 9,
        top_p: 0.8,
        repetition_penalty: 1.3,
        ..Sampling::READABLE
    };
    let mut picks = Vec::new();
    backend
        .decode(
            &mut cache,
            last,
            Sampler::new(sampling, vocabulary, &ids),
            PICKS,
            &mut picks,
        )
        .await?;
    Ok((logits, picks))
}

/// Says how the device's answers differ from the plain backend's, if they do.
pub async fn find_fault(
    device: impl Device,
    spec: &Spec,
    formats: &[Format],
) -> Result<Option<String>, Error> {
    let (known_logits, known_picks) = answers(&mut seeded(PlainDevice, spec, formats)?).await?;
    // Rounding stays well below this for logits of about 1, and any wrong term is well above it.
    let tolerance = formats
        .iter()
        .map(|&format| 20.0 * device.input_step(format))
        .fold(2e-3, f32::max);
    let (logits, picks) = answers(&mut seeded(device, spec, formats)?).await?;
    let error = |(found, known): &(&f32, &f32)| (*found - *known).abs();
    let worst = logits
        .iter()
        .zip(&known_logits)
        .max_by(|one, other| error(one).total_cmp(&error(other)));
    Ok(if logits.len() != known_logits.len() {
        Some(format!(
            "it gave {} logits instead of {}",
            logits.len(),
            known_logits.len()
        ))
    } else if let Some((found, known)) =
        worst.filter(|pair| error(pair) > tolerance || error(pair).is_nan())
    {
        Some(format!(
            "it computed {found:.3} where the answer is {known:.3}"
        ))
    } else {
        // Activations of 8 bits move the logits so far that another token may fairly be drawn.
        let is_fair = picks == known_picks || (tolerance > 0.1 && picks.len() == known_picks.len());
        (!is_fair).then(|| "it sampled the wrong tokens".to_owned())
    })
}
