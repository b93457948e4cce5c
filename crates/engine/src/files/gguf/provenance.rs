//! Where a file's weights came from, and whether they have been rounded since.

use photofinish_protocol::Quantized;

use super::metadata::{Entries, Metadata};

const SOURCE_KEY: &str = "photofinish.source_model";
/// In a file that was made from a quantized one. If it is in f32, nothing else shows that.
const ROUNDED_KEY: &str = "photofinish.rounded_to";
/// In a file whose formats were chosen by measuring, and so have no common name.
const PLANNED_KEY: &str = "photofinish.planned";
/// Both texts go into sentences.
const MAX_BYTES: usize = 255;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// As `Quantized` has it.
    pub source_model: Option<String>,
    pub rounded_to: Option<String>,
    pub is_planned: bool,
}

impl Provenance {
    /// What a planned file's formats are called.
    pub const MIXED: &str = "mixed";

    /// `stored` is the quantized format that the file's tensors are in, if any.
    pub(super) fn read(metadata: &Metadata, stored: Option<&str>) -> Self {
        let text = |key| {
            metadata
                .values
                .get(key)?
                .as_str()
                .filter(|text| (1..=MAX_BYTES).contains(&text.len()))
        };
        let is_name = |name: &&str| name.starts_with("./") || Quantized::is_hub_name(name);
        let source_model = text(SOURCE_KEY).filter(is_name);
        let rounded_to = stored.or(text(ROUNDED_KEY));
        let is_planned = stored.is_some()
            && metadata
                .values
                .get(PLANNED_KEY)
                .is_some_and(|flag| flag == true);
        let rounded_to = if is_planned {
            Some(Self::MIXED)
        } else {
            rounded_to
        };
        Self {
            source_model: source_model.map(str::to_owned),
            rounded_to: rounded_to.map(str::to_owned),
            is_planned,
        }
    }

    pub(super) fn write(&self, entries: &mut Entries) {
        for (key, value) in [
            (SOURCE_KEY, &self.source_model),
            (ROUNDED_KEY, &self.rounded_to),
        ] {
            if let Some(value) = value {
                entries.add(key, value.as_str());
            }
        }
        if self.is_planned {
            entries.add(PLANNED_KEY, true);
        }
    }

    pub fn quantized(&self) -> Option<Quantized> {
        Some(Quantized {
            format: self.rounded_to.clone()?,
            source_model: self.source_model.clone(),
        })
    }
}
