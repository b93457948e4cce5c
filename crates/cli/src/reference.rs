//! Whether the reference of `compare` or `eval` can show what quantizing costs.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use photofinish_engine::Precision;
use photofinish_engine::download::Fingerprint;
use photofinish_protocol::Quantized;

use crate::disk::read_file;
use crate::model::Model;

/// A fast lane beside the reference's f32 lane.
pub struct Pairing {
    /// Of the reference.
    pub quantized: Option<Quantized>,
    pub has_equal_weights: bool,
}

impl Pairing {
    pub fn of(model: &Model, requested: Precision, reference: &Model) -> Self {
        Self {
            quantized: reference.description.quantized(),
            has_equal_weights: model.description.keeps_weights(requested)
                && is_same(&model.location.root(), &reference.location.root()),
        }
    }

    /// Whether its figures would pass for the cost of quantizing, though they only hold a quantized file against itself.
    pub fn has_same_weights(&self) -> bool {
        self.has_equal_weights && self.quantized.is_some()
    }
}

/// Refuses the first of these flags that is given, if no fast lane can differ from the reference.
pub fn check_limits(pairings: &[Pairing], flags: &[(&str, bool)]) -> Result<()> {
    let cannot_differ = pairings.iter().all(|pairing| pairing.has_equal_weights);
    let Some((flag, _)) = flags.iter().find(|flag| flag.1 && cannot_differ) else { return Ok(()) };
    let quantized = pairings.iter().find_map(|pairing| pairing.quantized.as_ref());
    let way_out =
        quantized.map_or("Name another model with --reference, or a lower precision with --fast.".into(), way_out);
    bail!("{flag} cannot fail here, since the fast side and the reference hold the same weights. {way_out}")
}

fn way_out(quantized: &Quantized) -> String {
    match &quantized.source_model {
        Some(name) if quantized.original().is_some() => {
            format!("To measure against the original, add --reference {name}.")
        }
        Some(name) => format!("To measure against the original, give the place of {name} with --reference."),
        None => "To measure against the original, name it with --reference.".to_owned(),
    }
}

/// The last line of a report.
pub fn warning(quantized: &Quantized) -> String {
    format!("{} {}", quantized.warning(), way_out(quantized))
}

/// One folder or file, or two copies of a file.
fn is_same(one: &Path, other: &Path) -> bool {
    let [one_path, other_path] = [one, other].map(|path| path.canonicalize().unwrap_or_else(|_| path.to_owned()));
    let [one_size, other_size] =
        [one, other].map(|path| fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| file.len()));
    let hash = |path| {
        let mut fingerprint = Fingerprint::default();
        read_file(path, &mut fingerprint).ok().map(|()| fingerprint.pin().sha256)
    };
    one_path == other_path
        || (one_size.is_some() && one_size == other_size && hash(one).is_some_and(|ours| Some(ours) == hash(other)))
}
