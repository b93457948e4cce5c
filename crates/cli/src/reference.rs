//! Whether the reference of `compare` or `eval` can show what quantizing costs.

use anyhow::{Result, bail};
use photofinish_engine::{Files, Precision};
use photofinish_protocol::Quantized;

use crate::model::Model;
use crate::output::real_path;

/// A fast lane beside the reference's f32 lane.
pub struct Pairing {
    /// Of the reference.
    pub quantized: Option<Quantized>,
    pub has_equal_weights: bool,
}

impl Pairing {
    pub async fn of(model: &mut Model, requested: Precision, reference: &mut Model) -> Result<Self> {
        let has_equal_weights = model.description.keeps_weights(requested) && is_same(model, reference).await?;
        Ok(Self { quantized: reference.description.quantized(), has_equal_weights })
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

/// One folder or file, or two copies of one.
async fn is_same(one: &mut Model, other: &mut Model) -> Result<bool> {
    let [our_place, their_place] = [&one, &other].map(|model| real_path(&model.location.root()));
    if our_place == their_place {
        return Ok(true);
    }
    let [ours, theirs] = [&one.description, &other.description];
    let may_be_same = one.location.gguf().is_some() == other.location.gguf().is_some()
        && ours.stored_precision() == theirs.stored_precision()
        && ours.spec == theirs.spec
        && ours.check_tokenizer(theirs).is_ok();
    Ok(may_be_same && one.hash_weights().await? == other.hash_weights().await?)
}
