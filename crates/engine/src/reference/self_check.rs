//! Runs a small seeded model on a device and compares it with the plain backend's answers.
//!
//! An invalid shader or a faulty driver can fail silently, so the GPU must pass this before it gets a real model.

use std::cell::Cell;

use photofinish_protocol::{Sampling, TokenId};

use crate::matrix::Matrix;
use crate::model::config::Config;
use crate::model::families::{gemma3, gpt2, llama};
use crate::model::family::Family;
use crate::model::layout::{TensorSpec, Vector};
use crate::model::spec::Positions;
use crate::plain::PlainDevice;
use crate::quant::plan::Band;
use crate::sampler::Sampler;
use crate::{Backend, Device, Error, Format, Output, Plan, SequenceInput, Sizes, Spec};

/// No size is a multiple of a kernel's tile where it need not be. The heads are as wide as GPT-2's.
pub const SMALL: Sizes =
    Sizes { vocabulary: 83, context: 32, width: 128, hidden: 96, layers: 1, heads: 2, kv_heads: 2, head_width: 64 };

/// Its heads share their keys, and together are wider than the stream.
pub const SMALL_GROUPED: Sizes = Sizes { width: 96, kv_heads: 1, ..SMALL };

fn spec_of(family: &Family, sizes: Sizes, rotary_base: Option<f32>, tied: bool) -> Spec {
    let (rotary_scaling, score_divisor, windows, end_tokens) = Default::default();
    let config =
        Config { sizes, norm_epsilon: 1e-5, rotary_base, rotary_scaling, score_divisor, windows, tied, end_tokens };
    family.spec(&config, "a seeded model").expect("its sizes are within the limits")
}

pub fn gpt2(sizes: Sizes) -> Spec {
    spec_of(&gpt2::FAMILY, sizes, None, true)
}

/// It has the options that `gpt2` lacks. They run on the same shaders.
pub fn llama(sizes: Sizes) -> Spec {
    spec_of(&llama::FAMILY, sizes, Some(1e4), false)
}

/// A model with the same random weights on every device. Its matrices take the formats in turn.
pub fn seeded<D: Device>(device: D, spec: &Spec, formats: &[Format]) -> Result<D::Backend, Error> {
    let values = |tensor: &TensorSpec, spread: f32| -> Vec<f32> {
        let seed = tensor.name.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        let mut random = fastrand::Rng::with_seed(seed);
        (0..tensor.len()).map(|_| (random.f32() * 2.0 - 1.0) * spread).collect()
    };
    let matrix = |band: &Band| {
        let columns = band.shape().columns;
        let values: Vec<f32> =
            band.tensors.iter().flat_map(|tensor| values(tensor, 3.0 / (columns as f32).sqrt())).collect();
        Matrix::quantize(&values, &vec![1.0; columns], band.format)?.copy_to(&device)
    };
    // The names are the seeds.
    let family = match spec.positions {
        Positions::Learned => &gpt2::FAMILY,
        Positions::Rotary if spec.layers.iter().any(|layer| layer.output_norm.is_some()) => &gemma3::FAMILY,
        Positions::Rotary => &llama::FAMILY,
    };
    let turn = Cell::new(0);
    let next = |_, _: &TensorSpec| formats[turn.replace(turn.get() + 1) % formats.len()];
    let plan = Plan::new(&family.checkpoint_names.layout(spec), &next, &|_| None)?;
    let weights = plan.0.try_map(matrix, |vector: &Vector| vector.values(spec, |tensor| values(tensor, 1.0)))?;
    let mut backend = device.assemble(spec.clone(), weights)?;
    backend.set_logit_bias((0..spec.sizes.vocabulary).map(|id| (id % 7) as f32 / 7.0).collect())?;
    Ok(backend)
}

/// The logits of a prefill and of one more token, then the tokens that it samples.
async fn answers(backend: &mut impl Backend) -> Result<(Vec<f32>, Vec<TokenId>), Error> {
    const PICKS: usize = 6;
    let Sizes { vocabulary, context, .. } = backend.sizes();
    let ids: Vec<_> = (0..context - PICKS).map(|index| TokenId(((index * 7919 + 5) % vocabulary) as u32)).collect();
    let (prefill, single) = ids.split_at(ids.len() - 2);
    let mut cache = backend.new_cache(context)?;
    let mut logits = Vec::new();
    for tokens in [prefill, &single[..1]] {
        logits.extend(
            backend
                .run(&mut [SequenceInput { cache: &mut cache, tokens, outputs: tokens.len() }], Output::Logits)
                .await?,
        );
    }
    let sampling = Sampling { top_k: 9, top_p: 0.8, repetition_penalty: 1.3, ..Sampling::READABLE };
    let mut picks = Vec::new();
    backend.decode(&mut cache, &single[1..], Sampler::new(sampling, vocabulary, &ids), PICKS, &mut picks).await?;
    Ok((logits, picks))
}

/// Says how the device's answers differ from the plain backend's, if they do.
pub async fn find_fault(device: impl Device, spec: &Spec, formats: &[Format]) -> Result<Option<String>, Error> {
    let (known_logits, known_picks) = answers(&mut seeded(PlainDevice, spec, formats)?).await?;
    let (logits, picks) = answers(&mut seeded(device, spec, formats)?).await?;
    // Rounding stays well below this for logits of about 1, and any wrong term is well above it. The CPU rounds
    // activations to 12 bits for Q4_0, and to 16 otherwise.
    let tolerance = if formats.contains(&Format::Q4_0) { 1e-2 } else { 2e-3 };
    let is_near = |(found, known): &(&f32, &f32)| (*found - *known).abs() <= tolerance;
    Ok(if logits.len() != known_logits.len() {
        Some(format!("it gave {} logits instead of {}", logits.len(), known_logits.len()))
    } else if let Some((found, known)) = logits.iter().zip(&known_logits).find(|pair| !is_near(pair)) {
        Some(format!("it computed {found:.3} where the answer is {known:.3}"))
    } else {
        (picks != known_picks).then(|| "it sampled the wrong tokens".to_owned())
    })
}
