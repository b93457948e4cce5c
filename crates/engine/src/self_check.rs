//! Runs a small seeded model on a device and compares it with the plain decoder's answers.
//!
//! An invalid shader or a faulty driver can fail silently, so the GPU must pass this before it gets a real model.

use photofinish_protocol::{Precision, Sampling, TokenId};

use crate::family::{self, Family};
use crate::layout::{Needed, Stack, Vector};
use crate::matrix::Matrix;
use crate::plain::PlainDevice;
use crate::sampler::Sampler;
use crate::{Backend, Decoder, Device, Error, Output, Step};

/// Rounding stays well below this for logits of about 1, and any wrong term is well above it.
fn tolerance(precision: Precision) -> f32 {
    // The CPU rounds activations to 12 bits for int4, and to 16 otherwise.
    if precision == Precision::Int4 { 1e-2 } else { 2e-3 }
}

/// No size is a multiple of a kernel's tile where it need not be. The heads are as wide as GPT-2's.
pub fn small_decoder() -> Decoder {
    Decoder {
        family: Family::Gpt2,
        vocabulary: 83,
        context: 32,
        width: 128,
        hidden: 96,
        layers: 1,
        heads: 2,
        kv_heads: 2,
        head_width: 64,
        centred: true,
        norm_epsilon: 1e-5,
        rotary_base: None,
        tied: true,
        end_tokens: Vec::new(),
    }
}

/// The options that `small_decoder` lacks. They run on the same shaders.
pub fn small_llama() -> Decoder {
    Decoder {
        family: Family::Llama,
        width: 96,
        kv_heads: 1,
        centred: false,
        rotary_base: Some(1e4),
        tied: false,
        ..small_decoder()
    }
}

/// A model with the same random weights on every device.
pub fn seeded<D: Device>(device: D, decoder: &Decoder, precision: Precision) -> Result<D::Backend, Error> {
    let values = |needed: &Needed, spread: f32| -> Vec<f32> {
        let seed = needed.name.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        let mut random = fastrand::Rng::with_seed(seed);
        (0..needed.len()).map(|_| (random.f32() * 2.0 - 1.0) * spread).collect()
    };
    let matrix = |stack: &Stack| {
        let columns = stack.shape().columns;
        let values: Vec<f32> =
            stack.0.iter().flat_map(|needed| values(needed, 3.0 / (columns as f32).sqrt())).collect();
        Matrix::quantize(&values, &vec![1.0; columns], precision)?.copy_to(&device)
    };
    let vector = |vector: &Vector| vector.values(decoder, |needed| Ok(values(needed, 1.0)));
    let weights = family::layout(decoder).try_map(matrix, vector)?;
    let mut backend = device.assemble(decoder.clone(), weights)?;
    backend.set_logit_bias((0..decoder.vocabulary).map(|id| (id % 7) as f32 / 7.0).collect())?;
    Ok(backend)
}

/// The logits of a prefill and of one more token, then the tokens that it samples.
async fn answers(backend: &mut impl Backend) -> Result<(Vec<f32>, Vec<TokenId>), Error> {
    const PICKS: usize = 6;
    let Decoder { vocabulary, context, .. } = *backend.decoder();
    let ids: Vec<_> = (0..context - PICKS).map(|index| TokenId(((index * 7919 + 5) % vocabulary) as u32)).collect();
    let (prefill, single) = ids.split_at(ids.len() - 2);
    let mut cache = backend.new_cache(context)?;
    let mut logits = Vec::new();
    for tokens in [prefill, &single[..1]] {
        logits.extend(
            backend.run(&mut [Step { cache: &mut cache, tokens, outputs: tokens.len() }], Output::Logits).await?,
        );
    }
    let sampling = Sampling { top_k: 9, top_p: 0.8, repetition_penalty: 1.3, ..Sampling::READABLE };
    let mut picks = Vec::new();
    backend.decode(&mut cache, &single[1..], Sampler::new(sampling, vocabulary, &ids), PICKS, &mut picks).await?;
    Ok((logits, picks))
}

/// Says how the device's answers differ from the plain decoder's, if they do.
pub async fn find_fault(device: impl Device, decoder: &Decoder, precision: Precision) -> Result<Option<String>, Error> {
    let (known_logits, known_picks) = answers(&mut seeded(PlainDevice, decoder, precision)?).await?;
    let (logits, picks) = answers(&mut seeded(device, decoder, precision)?).await?;
    let is_near = |(found, known): &(&f32, &f32)| (*found - *known).abs() <= tolerance(precision);
    Ok(if logits.len() != known_logits.len() {
        Some(format!("it gave {} logits instead of {}", logits.len(), known_logits.len()))
    } else if let Some((found, known)) = logits.iter().zip(&known_logits).find(|pair| !is_near(pair)) {
        Some(format!("it computed {found:.3} where the answer is {known:.3}"))
    } else {
        (picks != known_picks).then(|| "it sampled the wrong tokens".to_owned())
    })
}
