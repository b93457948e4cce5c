//! Prints text that a model or a file wrote.

use std::io::{self, Write};

/// A model can write control characters, which a terminal would obey. They are shown as escapes.
pub fn escaped(text: &str) -> String {
    let shown = |character: char| match character {
        _ if character.is_control() && !"\n\t".contains(character) => {
            character.escape_default().to_string()
        }
        _ => character.to_string(),
    };
    text.chars().map(shown).collect()
}

pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(escaped(text).as_bytes())?;
    stdout.flush()
}
