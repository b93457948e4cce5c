//! The description of a decoder-only transformer that every backend runs.

use photofinish_protocol::{ModelFile, TokenId};

use crate::blocks::BLOCK;
use crate::family::{self, Family};
use crate::{Error, math};

#[derive(Clone, Debug, PartialEq)]
pub struct Decoder {
    /// Says only how the checkpoint names things. What is computed is in the other fields.
    pub(crate) family: Family,
    pub vocabulary: usize,
    /// The most tokens in a sequence.
    pub context: usize,
    /// The length of the residual stream.
    pub width: usize,
    /// The length of the feed-forward block's inner vector.
    pub hidden: usize,
    pub layers: usize,
    pub heads: usize,
    /// Consecutive query heads share a key and value head when there are fewer of these.
    pub kv_heads: usize,
    pub head_width: usize,
    /// Whether a norm first subtracts the mean, as LayerNorm does and RMSNorm does not.
    pub centred: bool,
    pub norm_epsilon: f32,
    /// With a base, queries and keys are rotated by their position. Without, a learned row is added to the stream.
    pub rotary_base: Option<f32>,
    /// Whether the token table is also the vocabulary projection.
    pub tied: bool,
    pub end_tokens: Vec<TokenId>,
}

impl Decoder {
    /// Reads a Hugging Face `config.json`.
    pub fn from_config(bytes: &[u8]) -> Result<Self, Error> {
        let config: serde_json::Value =
            serde_json::from_slice(bytes).map_err(|cause| Error::unparsed(ModelFile::Config, bytes, cause))?;
        let decoder = family::read_config(config)?;
        decoder.check(ModelFile::Config.name())?;
        Ok(decoder)
    }

    /// The length of a token's queries, over all heads.
    pub fn query_width(&self) -> usize {
        self.heads * self.head_width
    }

    /// The length of a token's keys, and of its values.
    pub fn kv_width(&self) -> usize {
        self.kv_heads * self.head_width
    }

    pub fn qkv_width(&self) -> usize {
        self.query_width() + 2 * self.kv_width()
    }

    /// The most memory for the caches of a batch. It leaves a browser's 4 GB room for the weights.
    pub const BATCH_BYTES: u64 = 2_000_000_000;

    /// Fails if this many sequences of this many tokens need more than `room` bytes.
    pub(crate) fn check_batch(&self, sequences: usize, tokens: usize, room: u64) -> Result<(), Error> {
        let bytes = [sequences, tokens, self.layers, 2 * self.kv_width(), size_of::<f32>()]
            .iter()
            .map(|&size| size as u64)
            .product::<u64>();
        let [needed, free] = [bytes.div_ceil(1_000_000), room / 1_000_000];
        if bytes > room { Err(Error::BatchTooLarge { sequences, tokens, needed, free }) } else { Ok(()) }
    }

    /// `[context, head_width]`: each position's cosines, then its sines. Value `i` of a head turns with
    /// value `i + head_width / 2`. A table spares the backends a GPU's coarse trigonometry.
    pub(crate) fn rotations(&self, base: f32) -> Result<Vec<f32>, Error> {
        let half = self.head_width / 2;
        // The angles are rounded to f32 as transformers rounds them. Functions in f64 give the same f32 on every system.
        let power = |index: usize| f64::from(base).powf((index as f32 / half as f32).into()) as f32;
        let speeds: Vec<f32> = (0..half).map(|index| 1.0 / power(index)).collect();
        let mut table = math::zeros(self.context * self.head_width)?;
        for (position, row) in table.chunks_mut(self.head_width).enumerate() {
            for (index, speed) in speeds.iter().enumerate() {
                let (sine, cosine) = f64::from(position as f32 * speed).sin_cos();
                (row[index], row[half + index]) = (cosine as f32, sine as f32);
            }
        }
        Ok(table)
    }

    /// The limits keep every product of two sizes within 32 bits.
    pub(crate) fn check(&self, file: &str) -> Result<(), Error> {
        for (name, size, limit) in [
            ("vocabulary size", self.vocabulary, 300_000),
            ("context", self.context, 131_072),
            ("width", self.width, 8192),
            ("feed-forward width", self.hidden, 32_768),
            ("layer count", self.layers, 128),
            ("head count", self.heads, 128),
            ("head width", self.head_width, 256),
        ] {
            if !(1..=limit).contains(&size) {
                return Err(Error::Unsupported(format!("a {name} of {size} (the range is 1 to {limit})")));
            }
        }
        if [self.width, self.hidden, self.query_width()].iter().any(|width| !width.is_multiple_of(BLOCK)) {
            return Err(Error::Unsupported(format!("a width that is no multiple of {BLOCK}")));
        }
        if !self.head_width.is_multiple_of(8) {
            return Err(Error::Unsupported("a head width that is no multiple of 8".into()));
        }
        if !self.heads.is_multiple_of(self.kv_heads) {
            return Err(Error::bad_file(file, "its key and value heads do not divide its heads"));
        }
        if !(self.norm_epsilon > 0.0 && self.norm_epsilon < 1.0) {
            return Err(Error::bad_file(file, "its norm's epsilon is not between 0 and 1"));
        }
        if let Some(base) = self.rotary_base.filter(|base| !(1.0..f32::INFINITY).contains(base)) {
            return Err(Error::bad_file(file, format!("its rope_theta is {base}")));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(extra: &str) -> Result<Decoder, Error> {
        Decoder::from_config(format!(r#"{{"model_type": "gpt2"{extra}}}"#).as_bytes())
    }

    #[test]
    fn absent_keys_take_the_defaults_of_transformers() {
        let decoder = read("").unwrap();
        assert_eq!((decoder.width, decoder.hidden, decoder.layers), (768, 3072, 12));
        assert_eq!(decoder.end_tokens, [TokenId(50256)]);
        assert!(decoder.tied);
    }

    #[test]
    fn end_tokens_come_in_three_spellings() {
        assert_eq!(read(r#", "eos_token_id": 3"#).unwrap().end_tokens, [TokenId(3)]);
        assert_eq!(read(r#", "eos_token_id": [3, 4]"#).unwrap().end_tokens, [TokenId(3), TokenId(4)]);
        assert_eq!(read(r#", "eos_token_id": null"#).unwrap().end_tokens, []);
    }

    #[test]
    fn what_is_not_implemented_is_refused_by_name() {
        for (extra, name) in [
            (r#", "activation_function": "relu""#, "relu"),
            (r#", "scale_attn_by_inverse_layer_idx": true"#, "scale_attn_by_inverse_layer_idx"),
            (r#", "scale_attn_weights": false"#, "scale_attn_weights"),
            (r#", "add_cross_attention": true"#, "add_cross_attention"),
            (r#", "n_head": 0"#, "head count of 0"),
            (r#", "n_head": 7"#, "head width"),
            (r#", "n_embd": 72"#, "multiple of 32"),
            (r#", "n_embd": 4294967292"#, "width of"),
        ] {
            let message = read(extra).unwrap_err().to_string();
            assert!(message.contains(name), "{message}");
        }
        let message = Decoder::from_config(br#"{"model_type": "bert"}"#).unwrap_err().to_string();
        assert!(message.contains("“bert”"), "{message}");
    }

    fn read_llama(extra: &str) -> Result<Decoder, Error> {
        Decoder::from_config(format!(r#"{{"model_type": "llama", "hidden_size": 512{extra}}}"#).as_bytes())
    }

    #[test]
    fn the_rotary_base_is_read_in_both_layouts() {
        let old = read_llama(r#", "rope_theta": 100000, "rope_scaling": null"#).unwrap();
        let new = read_llama(r#", "rope_parameters": {"rope_theta": 100000.0, "rope_type": "default"}"#).unwrap();
        assert_eq!((old.rotary_base, old.kv_heads, old.head_width), (Some(100_000.0), 32, 16));
        assert_eq!(old, new);
    }

    #[test]
    fn llama_options_that_are_not_implemented_are_refused_by_name() {
        for (extra, name) in [
            (r#", "rope_scaling": {"type": "linear", "factor": 2.0}"#, "“linear” RoPE scaling"),
            (r#", "rope_parameters": {"rope_type": "llama3"}"#, "“llama3” RoPE scaling"),
            (r#", "rope_parameters": {"partial_rotary_factor": 0.5}"#, "partial_rotary_factor"),
            (r#", "rope_interleaved": true"#, "rope_interleaved"),
            (r#", "rope_theta": 0"#, "rope_theta"),
            (r#", "attention_bias": true"#, "attention_bias"),
            (r#", "mlp_bias": true"#, "mlp_bias"),
            (r#", "hidden_act": "gelu""#, "gelu"),
            (r#", "quantization_config": {"bits": 4}"#, "quantization_config"),
            (r#", "num_key_value_heads": 5"#, "do not divide"),
            (r#", "num_key_value_heads": 0"#, "do not divide"),
            (r#", "head_dim": 12"#, "head width"),
        ] {
            let message = read_llama(extra).unwrap_err().to_string();
            assert!(message.contains(name), "{message}");
        }
    }

    #[test]
    fn impostors_are_named() {
        let message = |bytes| Decoder::from_config(bytes).unwrap_err().to_string();
        assert!(message(b"\n<!DOCTYPE html>").contains("web page"));
        assert!(message(b"version https://git-lfs.github.com/spec/v1").contains("Git LFS"));
        assert!(message(b"").contains("empty"));
        assert!(message(b"[1]").contains("model_type"));
    }
}
