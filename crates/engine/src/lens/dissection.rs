//! Finds where a precision's error comes from, by quantizing one part of a model at a time.

use photofinish_protocol::lens::{Blame, MatrixKind, Part, Window};

use super::distribution::Distribution;
use crate::steps::Step;
use crate::{Backend, Error, KvPrefix, Listener, Spec, lower};

/// Each kind of matrix, then each layer.
pub fn parts(spec: &Spec) -> Vec<Part> {
    use MatrixKind::*;
    let steps = lower(spec);
    let is_used = |&kind: &MatrixKind| {
        steps
            .iter()
            .any(|step| matches!(step, Step::Multiply(product) if product.kind == kind))
    };
    let kinds = [
        Vocabulary,
        Qkv,
        AttentionOut,
        ConvolutionIn,
        ConvolutionOut,
        RecurrenceIn,
        RecurrenceOut,
        Gate,
        Up,
        Down,
    ]
    .into_iter()
    .filter(is_used);
    kinds
        .map(Part::Kind)
        .chain((0..spec.layers.len()).map(Part::Layer))
        .collect()
}

/// Runs `full` with each of `fast`'s parts in turn. Both are left as they were, also after an
/// error.
pub async fn dissect<B: Backend>(
    full: &mut B,
    fast: &mut B,
    window: &Window,
    listener: &mut impl Listener,
    mut on_blame: impl FnMut(Blame),
) -> Result<(), Error> {
    let inputs = &window.ids[..window.ids.len() - 1];
    let from = window.first_scored() - 1;
    let mut predict = async |backend: &mut B| {
        KvPrefix::default()
            .predict(backend, inputs, from, listener)
            .await
    };
    let reference = predict(full).await?;
    let vocabulary = full.sizes().vocabulary;
    let parts = parts(full.spec());
    let reference = reference
        .chunks(vocabulary)
        .map(Distribution::of)
        .collect::<Result<Vec<_>, _>>()?;
    for &part in &parts {
        full.swap_part(fast, part);
        let logits = predict(full).await;
        full.swap_part(fast, part);
        let mut total = 0.0;
        for (reference, row) in reference.iter().zip(logits?.chunks(vocabulary)) {
            total += reference.against(&Distribution::of(row)?).kl;
        }
        on_blame(Blame {
            part,
            mean_kl: total / reference.len() as f64,
            parts: parts.len(),
        });
    }
    Ok(())
}
