//! Writes a model's config as GGUF metadata.

use super::*;
use crate::files::gguf::metadata::{Entries, Typed};
use crate::model::config::LayerKind;
use crate::model::families::{qwen3_5, smollm3};
use crate::model::family::Options;
use crate::model::rotary::{RotaryScaling, Yarn};
use crate::model::spec::{AttentionSpec, LayerSpec, MixerSpec, Positions};
use crate::{Error, Sizes, Spec};

pub fn write(family: &Family, spec: &Spec, entries: &mut Entries) -> Result<(), Error> {
    entries.add(ARCHITECTURE, family.gguf_architecture);
    let Sizes {
        context,
        width,
        hidden,
        layers,
        heads,
        experts,
        active_experts,
        ..
    } = spec.sizes;
    let sizes = vec![
        (CONTEXT, context),
        (WIDTH, width),
        (HIDDEN, hidden),
        (LAYERS, layers),
        (HEADS, heads),
    ];
    let mut writer = Writer {
        family,
        spec,
        entries,
        sizes,
    };
    if family.options.contains(&Options::Experts) {
        writer
            .sizes
            .extend([(EXPERTS, experts), (ACTIVE_EXPERTS, active_experts)]);
    }
    writer.multipliers()?;
    writer.windows_and_bases();
    if spec.positions == Positions::Rotary {
        writer.heads();
    }
    if family.options.contains(&Options::Recurrence) {
        writer.recurrence()?;
    }
    if family.options.contains(&Options::Unrotated) {
        writer.check_unrotated()?;
    }
    if spec.encoder.is_some() {
        /// llama.cpp's number for an embedding that is the mean of the tokens' states.
        const MEAN: u32 = 1;
        writer.add(IS_CAUSAL, false);
        writer.add(POOLING, MEAN);
    }
    writer.rotary_scaling()?;
    for (key, size) in std::mem::take(&mut writer.sizes) {
        writer.add(key, size as u32);
    }
    writer.add(epsilon_key(family), spec.final_norm.epsilon);
    entries.add(
        END_TOKENS,
        spec.end_tokens.iter().map(|id| id.0).collect::<Vec<_>>(),
    );
    Ok(())
}

struct Writer<'a> {
    family: &'a Family,
    spec: &'a Spec,
    entries: &'a mut Entries,
    /// They are written after the other options.
    sizes: Vec<(&'static str, usize)>,
}

impl Writer<'_> {
    fn add(&mut self, key: &str, value: impl Typed) {
        self.entries.add(&full_key(self.family, key), value);
    }

    fn multipliers(&mut self) -> Result<(), Error> {
        let spec = self.spec;
        let usual_divisor = (spec.sizes.head_width as f32).sqrt();
        let mut divisors = spec.attentions().map(|attention| attention.score_divisor);
        if self.family.options.contains(&Options::Multipliers) {
            let values = [
                spec.embedding_scale,
                spec.layers[0].result_scale,
                spec.logit_divisor,
            ];
            for (key, value) in MULTIPLIERS.into_iter().zip(values) {
                self.add(key, value);
            }
            self.add(
                SCORE_SCALE,
                divisors.next().unwrap_or(usual_divisor).recip(),
            );
        } else if divisors.any(|divisor| divisor != usual_divisor) {
            return Err(Error::Unsupported(
                "a GGUF file with an attention scale of its own".into(),
            ));
        }
        Ok(())
    }

    fn windows_and_bases(&mut self) {
        let attentions: Vec<AttentionSpec> = self.spec.attentions().collect();
        let first_full = attentions
            .iter()
            .position(|attention| attention.window.is_none());
        if let Some((tokens, base)) = attentions
            .first()
            .and_then(|first| first.window.zip(first.rotary_base))
        {
            self.add(WINDOW_BASE, base);
            let period = first_full.unwrap_or(attentions.len()) + 1;
            self.sizes
                .extend([(WINDOW, tokens), (WINDOW_PERIOD, period)]);
        }
        if let Some(base) = attentions
            .get(first_full.unwrap_or(0))
            .and_then(|full| full.rotary_base)
        {
            self.add(ROTARY_BASE, base);
        }
    }

    fn heads(&mut self) {
        let Spec { sizes, layers, .. } = self.spec;
        if self.family.options.contains(&Options::Convolutions) {
            let count = |layer: &LayerSpec| layer.attention().map_or(0, |_| sizes.kv_heads as u32);
            self.add(KV_HEADS, layers.iter().map(count).collect::<Vec<_>>());
            self.sizes
                .push((TAPS, layers.iter().find_map(taps).unwrap_or(3)));
        } else {
            self.sizes.push((KV_HEADS, sizes.kv_heads));
        }
        self.sizes.push((HEAD_WIDTH, sizes.head_width));
        self.sizes.push((VALUE_WIDTH, sizes.head_width));
        self.sizes.push((ROTARY_WIDTH, 2 * self.turning_pairs()));
    }

    fn turning_pairs(&self) -> usize {
        let pairs = self.spec.sizes.head_width / 2;
        let first = self.spec.attentions().next();
        first.map_or(pairs, |attention| attention.turning.counts(pairs).0)
    }

    fn recurrence(&mut self) -> Result<(), Error> {
        let Spec { sizes, layers, .. } = self.spec;
        let own = sizes.recurrent;
        let values = [own.heads, own.key_heads, own.head_width, own.taps];
        self.sizes.extend(RECURRENT_SIZES.into_iter().zip(values));
        self.sizes.push((RECURRENT_WIDTH, own.value_width()));

        let period = layers
            .iter()
            .take_while(|layer| layer.is_recurrent())
            .count()
            + 1;
        let kinds = qwen3_5::kinds(period, layers.len()).into_iter();
        let are_recurrent = kinds.map(|kind| kind == LayerKind::Recurrence);
        if !are_recurrent.eq(layers.iter().map(LayerSpec::is_recurrent)) {
            return Err(irregular());
        }
        self.sizes.push((ATTENTION_PERIOD, period));

        // The three axes take the pairs in turn.
        let pairs = self.turning_pairs() as i32;
        self.add(
            ROTARY_SECTIONS,
            vec![(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0],
        );
        Ok(())
    }

    fn check_unrotated(&self) -> Result<(), Error> {
        let usual = smollm3::kinds(smollm3::USUAL_PERIOD, self.spec.layers.len());
        let should_rotate = usual.into_iter().map(|kind| kind == LayerKind::Attention);
        let rotate = self.spec.attentions().map(|one| one.rotary_base.is_some());
        should_rotate.eq(rotate).then_some(()).ok_or_else(irregular)
    }

    fn rotary_scaling(&mut self) -> Result<(), Error> {
        match self.spec.rotary_scaling {
            RotaryScaling::None | RotaryScaling::Llama3 { .. } | RotaryScaling::Stored => {}
            RotaryScaling::Linear(factor) => {
                self.add(SCALING, "linear");
                self.add(SCALING_FACTOR, factor);
            }
            RotaryScaling::Yarn(yarn) if yarn == Yarn::usual(yarn.factor, yarn.trained_context) => {
                self.add(SCALING, "yarn");
                self.add(SCALING_FACTOR, yarn.factor);
                self.sizes
                    .push((TRAINED_CONTEXT, yarn.trained_context as usize));
            }
            RotaryScaling::Yarn(_) => {
                return Err(Error::Unsupported(
                    "a GGUF file with YaRN settings of its own".into(),
                ));
            }
        }
        Ok(())
    }
}

fn irregular() -> Error {
    Error::Unsupported("a GGUF file with its own order of the kinds of layers".into())
}

fn taps(layer: &LayerSpec) -> Option<usize> {
    match layer.mixer {
        MixerSpec::Convolution { taps } => Some(taps),
        _ => None,
    }
}
