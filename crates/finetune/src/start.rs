//! Cuts a published model down for a task: to the tokens, the positions and the layers that it
//! needs.

use std::collections::HashMap;

use half::f16;
use photofinish_engine::matrix::Matrix;
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::task::Task;
use photofinish_engine::{
    Affine, Backend, Device, Error, FieldHead, Format, Head, HeadSpec, Lane, Norm, Spec, TokenId,
};

use crate::Example;

/// With the task's own, a model keeps up to this many tokens for ordinary text.
const USUAL_TOKENS: usize = 12_000;
/// The share of a limited file that its token table gets, in the smallest format.
const TABLE_SHARE: f64 = 0.2;
/// An encoder reads at least this many tokens, and twice its longest example.
const LEAST_CONTEXT: usize = 256;

pub(crate) fn assemble(spec: Spec, from: Plain) -> Result<Plain, Error> {
    let mut plain = PlainDevice.assemble(spec, from.weights)?;
    plain.logit_bias = from.logit_bias;
    Ok(plain)
}

/// Gives a model the task. An encoder loses its head for one of zeros.
pub(crate) fn give_task(mut whole: Plain, task: Task) -> Result<Plain, Error> {
    let spec = whole.spec.with_task(task);
    if let HeadSpec::Fields { rows, .. } = spec.head {
        let output = Affine {
            weights: vec![0.0; rows * spec.sizes.width],
            bias: vec![0.0; rows],
        };
        whole.weights.head = Head::Fields(FieldHead {
            pooler: None,
            output,
        });
        whole.weights.final_norm = Norm {
            gain: Vec::new(),
            bias: Vec::new(),
        };
        whole.logit_bias.fill(0.0);
    }
    assemble(spec, whole)
}

/// A name in a new message is often in no example. So where parts of the message are picked, a
/// token that only one example has is not needed, and the model learns to read such words in
/// pieces.
fn needed_tokens(spec: &Spec, examples: &[Example]) -> Vec<TokenId> {
    let picks_spans = spec.heads().is_some_and(|heads| heads.span_rows() > 0);
    let mut counts = HashMap::<TokenId, usize>::new();
    for example in examples {
        for &id in example.tokens.iter().chain(&example.answer) {
            *counts.entry(id).or_default() += 1;
        }
    }
    counts.retain(|_, &mut count| count > usize::from(picks_spans));
    counts
        .into_keys()
        .chain(spec.end_tokens.iter().copied())
        .collect()
}

fn only_rows(matrix: &Matrix, kept: &[usize]) -> Result<Matrix, Error> {
    let rows = kept
        .iter()
        .flat_map(|&row| matrix.rows(row..row + 1).bytes());
    Matrix::of_bytes(
        &rows.copied().collect::<Vec<_>>(),
        matrix.shape.columns,
        matrix.format,
    )
}

/// `most_bytes` are those of the file.
pub(crate) fn with_fewer_tokens(
    whole: Lane<Plain>,
    examples: &[Example],
    most_bytes: Option<u64>,
) -> Result<Lane<Plain>, Error> {
    let Lane {
        backend: mut plain,
        tokenizer,
        ..
    } = whole;
    let mut spec = plain.spec.clone();
    let row_bytes = Format::Q4_0.bytes(spec.sizes.width.next_multiple_of(32)) as f64;
    let affordable = most_bytes.map_or(usize::MAX, |bytes| {
        (bytes as f64 * TABLE_SHARE / row_bytes) as usize
    });
    let kept =
        tokenizer.tokens_to_keep(needed_tokens(&spec, examples), affordable.min(USUAL_TOKENS));

    let renumbered = |id: &TokenId| Some(TokenId(kept.binary_search(&id.index()).ok()? as u32));
    spec.end_tokens = spec.end_tokens.iter().filter_map(renumbered).collect();
    spec.sizes.vocabulary = kept.len();
    plain.weights.table = only_rows(&plain.weights.table, &kept)?;
    if let Head::Untied(head) = &mut plain.weights.head {
        *head = only_rows(head, &kept)?;
    }
    plain.logit_bias = kept.iter().map(|&id| plain.logit_bias[id]).collect();
    let tokenizer = tokenizer.pruned(&kept)?.for_model(&spec, "The tokenizer")?;
    Ok(Lane::new(assemble(spec, plain)?, tokenizer))
}

/// An encoder's positions are also rounded to f16, in which its file then has them.
pub(crate) fn with_fewer_positions(mut plain: Plain, longest: usize) -> Result<Plain, Error> {
    if !plain.spec.gives_states() {
        return Ok(plain);
    }
    let mut spec = plain.spec.clone();
    let sizes = &mut spec.sizes;
    sizes.context = sizes.context.min(LEAST_CONTEXT.max(2 * longest));
    let positions = &mut plain.weights.positions;
    positions.truncate(sizes.context * sizes.width);
    for value in positions {
        *value = f16::from_f32(*value).to_f32();
    }
    assemble(spec, plain)
}

pub(crate) fn without_last_layer(mut plain: Plain) -> Result<Plain, Error> {
    plain.weights.layers.pop();
    assemble(plain.spec().shortened(plain.weights.layers.len()), plain)
}
