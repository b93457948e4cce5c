//! The description of a decoder-only transformer that every backend runs.

use photofinish_protocol::{ModelFile, TokenId};

use crate::{Error, Shape, gpt2, int8::BLOCK};

#[derive(Clone, Debug, PartialEq)]
pub struct Decoder {
    pub vocabulary: usize,
    /// The most tokens in a sequence.
    pub context: usize,
    /// The length of the residual stream.
    pub width: usize,
    /// The length of the feed-forward block's inner vector.
    pub hidden: usize,
    pub layers: usize,
    pub heads: usize,
    pub norm_epsilon: f32,
    /// Whether the token table is also the vocabulary projection.
    pub tied: bool,
    pub end_tokens: Vec<TokenId>,
}

impl Decoder {
    /// Reads a Hugging Face `config.json`.
    pub fn from_config(bytes: &[u8]) -> Result<Self, Error> {
        let config: serde_json::Value =
            serde_json::from_slice(bytes).map_err(|cause| Error::unparsed(ModelFile::Config, bytes, cause))?;
        let decoder = match config["model_type"].as_str() {
            Some("gpt2") => gpt2::read_config(config)?,
            Some(other) => return Err(Error::Unsupported(format!("the “{other}” architecture"))),
            None => return Err(Error::bad_file(ModelFile::Config, "it has no model_type")),
        };
        decoder.check()?;
        Ok(decoder)
    }

    pub fn head_width(&self) -> usize {
        self.width / self.heads
    }

    pub fn table_shape(&self) -> Shape {
        Shape { rows: self.vocabulary, columns: self.width }
    }

    /// The limits keep every product of two sizes within 32 bits, and a row of the stream within a GPU workgroup's memory.
    fn check(&self) -> Result<(), Error> {
        for (name, size, limit) in [
            ("vocabulary size", self.vocabulary, 300_000),
            ("context", self.context, 131_072),
            ("width", self.width, 2048),
            ("feed-forward width", self.hidden, 16_384),
            ("layer count", self.layers, 128),
            ("head count", self.heads, 128),
        ] {
            if !(1..=limit).contains(&size) {
                return Err(Error::Unsupported(format!("a {name} of {size} (the range is 1 to {limit})")));
            }
        }
        if !self.width.is_multiple_of(BLOCK) || !self.hidden.is_multiple_of(BLOCK) {
            return Err(Error::Unsupported(format!("a width that is no multiple of {BLOCK}")));
        }
        if !self.width.is_multiple_of(self.heads * 8) || self.head_width() > 256 {
            return Err(Error::Unsupported("a head width other than 8, 16, … 256".into()));
        }
        if !(self.norm_epsilon > 0.0 && self.norm_epsilon < 1.0) {
            return Err(Error::bad_file(ModelFile::Config, "its layer_norm_epsilon is not between 0 and 1"));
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
            (r#", "n_embd": 18446744073709551615"#, "width of"),
        ] {
            let message = read(extra).unwrap_err().to_string();
            assert!(message.contains(name), "{message}");
        }
        let message = Decoder::from_config(br#"{"model_type": "bert"}"#).unwrap_err().to_string();
        assert!(message.contains("“bert”"), "{message}");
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
