//! Splits a table into cells, as a spreadsheet or Markdown writes it.

use csv_core::ReadFieldResult;

/// A row's line, and its trimmed cells.
pub type Row = (usize, Vec<String>);

pub fn rows(text: &str, first_line: usize, separator: u8) -> Box<dyn Iterator<Item = Row> + '_> {
    if separator == b'|' && text.lines().nth(1).is_some_and(is_rule) {
        return Box::new(
            (first_line..)
                .zip(text.lines())
                .filter(|(_, line)| !is_rule(line))
                .map(markdown),
        );
    }
    Box::new(quoted(text, first_line, separator))
}

fn is_rule(line: &str) -> bool {
    line.contains('-') && line.chars().all(|character| "|-: \t".contains(character))
}

/// Markdown has no quoting, and writes a bar in a cell as `\|`.
fn markdown((number, line): (usize, &str)) -> Row {
    let line = line.trim();
    let mut cells = Vec::<String>::new();
    for piece in line.strip_prefix('|').unwrap_or(line).split('|') {
        match cells.last_mut() {
            Some(cell) if cell.ends_with('\\') => {
                cell.replace_range(cell.len() - 1.., &format!("|{piece}"))
            }
            _ => cells.push(piece.to_owned()),
        }
    }
    (
        number,
        cells.iter().map(|cell| cell.trim().to_owned()).collect(),
    )
}

fn quoted(text: &str, mut line: usize, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv_core::ReaderBuilder::new().delimiter(separator).build();
    let mut rest = text.as_bytes();
    let mut cell = vec![0; text.len()];
    std::iter::from_fn(move || {
        line += rest
            .split_off(..rest.iter().take_while(|&&byte| byte == b'\n').count())?
            .len();
        let start = line;
        let mut row = Vec::new();
        loop {
            rest = Some(without_spaces(rest))
                .filter(|rest| is_quoted_cell(rest, separator))
                .unwrap_or(rest);
            let (result, read, written) = reader.read_field(rest, &mut cell);
            line += rest
                .split_off(..read)?
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count();
            row.push(String::from_utf8_lossy(&cell[..written]).trim().to_owned());
            match result {
                ReadFieldResult::Field { record_end: false } => {}
                ReadFieldResult::End => return None,
                _ => return Some((start, row)),
            }
        }
    })
}

fn without_spaces(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take_while(|&&byte| byte == b' ').count()..]
}

/// Whether the quote that opens `bytes` is closed at the end of a cell.
fn is_quoted_cell(mut bytes: &[u8], separator: u8) -> bool {
    while let Some(inside) = bytes.strip_prefix(b"\"") {
        let Some(closing) = inside.iter().position(|&byte| byte == b'"') else {
            return false;
        };
        bytes = &inside[closing + 1..];
        if without_spaces(bytes)
            .first()
            .is_some_and(|&next| next == separator || next == b'\n')
        {
            return true;
        }
    }
    false
}
