//! Makes quantized weights better by measuring their inputs on a short passage.
//!
//! The passages were written for this purpose, so that they are never a text that gets scored.

mod narrowing;
mod residual;

pub use narrowing::{mixed_passage, narrow};
use photofinish_protocol::TokenId;
pub use residual::Residual;

use crate::{Error, Sizes, Tokenizer};

/// `None` if the model cannot read two of its tokens. The first position is unlike any other.
fn passage(
    text: &str,
    most: usize,
    tokenizer: &Tokenizer,
    sizes: Sizes,
) -> Result<Option<Vec<TokenId>>, Error> {
    let mut tokens = tokenizer.encode_framed(text, true)?;
    tokens.truncate(most.min(sizes.context));
    Ok((tokens.len() > 1).then_some(tokens))
}
