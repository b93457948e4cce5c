//! Whether the reference of `compare` or `eval` can show what quantizing costs.

use anyhow::{Result, bail};
use photofinish_protocol::{Quantized, Sameness};
use photofinish_session::Pairing;

/// Refuses the first of these flags that is given, if no fast lane can differ from the reference.
pub fn check_limits(pairings: &[Pairing], flags: &[(&str, bool)]) -> Result<()> {
    let cannot_differ = pairings
        .iter()
        .all(|pairing| pairing.sameness != Sameness::Different);
    let Some((flag, _)) = flags.iter().find(|flag| flag.1 && cannot_differ) else {
        return Ok(());
    };
    let quantized = pairings
        .iter()
        .find_map(|pairing| pairing.quantized.as_ref());
    let way_out = quantized.map_or(
        "Name another model with --reference, or a lower precision with --fast.".into(),
        way_out,
    );
    bail!(
        "{flag} cannot fail here, since the fast side and the reference hold the same weights. \
         {way_out}"
    )
}

fn way_out(quantized: &Quantized) -> String {
    match &quantized.source_model {
        Some(name) if quantized.original().is_some() => {
            format!("To measure against the original, add --reference {name}.")
        }
        Some(name) => {
            format!("To measure against the original, give the place of {name} with --reference.")
        }
        None => "To measure against the original, name it with --reference.".to_owned(),
    }
}

/// The last line of a report.
pub fn warning(quantized: &Quantized) -> String {
    format!("{} {}", quantized.warning(), way_out(quantized))
}
