//! How much memory the lanes can hope for, and whether a catalog model's would fit.

use photofinish_protocol::{CatalogEntry, Precision, figures};

/// What 32-bit WebAssembly can address, less room for the cache of a long text.
pub const WORKER_BYTES: u64 = 4_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    /// The device's, in bytes. A browser rounds it, and may cap it.
    Reported(u64),
    /// A phone or a tablet that reports none. Safari on an iPhone ends a tab at about 1.5 GB.
    Phone,
}

impl Memory {
    /// In bytes, for all lanes.
    pub fn budget(self) -> u64 {
        /// The system and other programs take about this much, or half of a small device.
        const OTHERS: u64 = 3_000_000_000;
        match self {
            Self::Reported(bytes) => bytes - OTHERS.min(bytes / 2),
            // The page and the lanes' caches take the rest.
            Self::Phone => 1_200_000_000,
        }
    }

    pub fn clause(self) -> String {
        match self {
            Self::Reported(bytes) => {
                format!("this device reports {} in all", figures::bytes(bytes))
            }
            Self::Phone => "a phone’s browser may end a tab that takes about 1.5 GB".into(),
        }
    }
}

/// Lanes that seem to need more than the device has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortage {
    /// An estimate, in bytes.
    pub needed: u64,
    pub device: Memory,
}

/// About the most that a lane takes while it loads. A lane's outline is nearer, but needs the
/// model's config.
fn peak_bytes(entry: &CatalogEntry, precision: Precision) -> u64 {
    // Fewer bits are first loaded in int8.
    let bytes = if precision.is_quantized() {
        if precision.bits() < 8 { 1.4 } else { 1.2 }
    } else {
        f64::from(precision.bits() / 8)
    };
    // A tokenizer and the compiler of schemas take some times the size of its file.
    (entry.parameters as f64 * bytes) as u64 + 35_000_000 + 12 * entry.tokenizer.bytes
}

/// Whether lanes of this model fit, as a few words.
pub fn fit(entry: &CatalogEntry, lanes: &[Precision], memory: Option<Memory>) -> String {
    let needed = |full| {
        let peaks = lanes
            .iter()
            .map(|&lane| peak_bytes(entry, if lane == Precision::F32 { full } else { lane }));
        (peaks.clone().sum(), peaks.max() <= Some(WORKER_BYTES))
    };
    let fits = |(bytes, is_addressable): (u64, bool)| {
        is_addressable && memory.is_none_or(|memory| bytes <= memory.budget())
    };
    let half = entry.published_half().filter(|half| {
        !fits(needed(Precision::F32)) && lanes.contains(&Precision::F32) && !lanes.contains(half)
    });
    let needed = needed(half.unwrap_or(Precision::F32));
    let size = figures::bytes(needed.0);
    let stand_in = half
        .map(|half| format!(", with {half} for f32"))
        .unwrap_or_default();
    match (fits(needed), memory) {
        (false, _) => format!("Too large for this device: about {size}{stand_in}"),
        (true, Some(_)) => format!("Fits this device: about {size}{stand_in}"),
        (true, None) => format!("Needs about {size}{stand_in}"),
    }
}

#[cfg(test)]
mod tests {
    use photofinish_protocol::catalog;

    use super::*;

    #[test]
    fn a_model_fits_by_its_lanes_and_the_device() {
        let said = |id: &str, fast, memory| {
            fit(
                catalog().find(|entry| entry.id == id).unwrap(),
                &[fast, Precision::F32],
                memory,
            )
        };
        let laptop = Some(Memory::Reported(8 << 30));
        assert_eq!(
            said("distilgpt2", Precision::Int8, Some(Memory::Phone)),
            "Fits this device: about 528 MB"
        );
        assert!(
            said("smollm2-360m", Precision::Int4, Some(Memory::Phone)).starts_with("Too large")
        );
        assert!(said("smollm2-360m", Precision::Int8, None).starts_with("Needs about 2"));
        let halved = said("granite-3.1-1b-a400m", Precision::Int4, laptop);
        assert!(
            halved.starts_with("Fits") && halved.ends_with("with bf16 for f32"),
            "{halved}"
        );
        assert!(said("granite-3.1-1b-a400m", Precision::Bf16, None).starts_with("Too large"));
    }
}
