//! Where the command and Node.js keep a model's files, in the cache's folder `v1`.

use crate::ModelSource;

impl ModelSource {
    /// `sha256` gives a text's hash in hexadecimal digits.
    pub fn folder_name(&self, sha256: fn(&[u8]) -> String) -> Option<String> {
        // A pinned model is the same on every hub. Any other is known only by its address.
        let weights = self.weights()?;
        let hash = weights
            .pin
            .map_or_else(|| sha256(weights.url.as_bytes()), |pin| pin.sha256);
        let plain = |sign: char| match sign.is_ascii_alphanumeric() || "_.".contains(sign) {
            true => sign,
            false => '-',
        };
        let name: String = self
            .id
            .replace('/', "--")
            .chars()
            .map(plain)
            .take(200)
            .collect();
        Some(format!("{name}-{}", &hash[..16]))
    }

    /// A GGUF file's name comes from a URL, so it is not trusted to be a file name.
    pub fn name_on_disk(&self, name: &str) -> String {
        match &self.files[..] {
            _ if self.gguf().is_none() => name.to_owned(),
            [_] => "model.gguf".to_owned(),
            parts => {
                let number = 1 + parts.iter().take_while(|part| part.name != name).count();
                format!("model-{number:05}-of-{:05}.gguf", parts.len())
            }
        }
    }
}
