//! The user's text or test set, as the windows of tokens that a model is calibrated or trained on.

use std::path::Path;

use anyhow::{Result, anyhow};
use photofinish_engine::Description;
use photofinish_search::{Texts, Window};
use photofinish_tasks::{Setup, parse};

use crate::text_file;

/// A test set's row is its prompt, as the model would get it, and then its first expected answer.
pub fn read(path: &Path, description: &Description) -> Result<Vec<Window>> {
    let Description {
        tokenizer, spec, ..
    } = description;
    let name = path.display().to_string();
    let text = text_file::read(path)?;
    let context = spec.sizes.context;
    let is_set = path.extension().is_some_and(|ending| {
        ["jsonl", "json", "csv", "tsv"]
            .iter()
            .any(|known| ending.eq_ignore_ascii_case(known))
    });
    if !is_set {
        return Ok(Texts::windows(&text, description)?);
    }
    let mut windows = Vec::new();
    for task in parse(&name, &text)? {
        let prompt = Setup::default().prompt(&task);
        let mut ids = tokenizer
            .encode_prompt(&prompt, context)
            .map_err(|error| anyhow!("Line {} of the test set: {error}", task.line))?;
        let space = if prompt.is_chat() || task.prompt.ends_with(char::is_whitespace) {
            ""
        } else {
            " "
        };
        ids.extend(
            task.answer_texts()
                .first()
                .map(|answer| tokenizer.encode_sequel(&format!("{space}{answer}")))
                .transpose()?
                .into_iter()
                .flatten(),
        );
        ids.truncate(context);
        windows.push(ids);
    }
    Ok(windows)
}
