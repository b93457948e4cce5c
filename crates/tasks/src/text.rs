//! Reads a text file the same however it was saved.

/// About four million tokens, which is hours of scoring.
pub const MAX_BYTES: usize = 16 << 20;

pub const WINDOWS_1252: &str = "windows-1252";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TextError {
    #[error("{0} is over the limit of {limit} MiB. Use a part of it.", limit = MAX_BYTES >> 20)]
    TooLarge(String),
    #[error("{0} is not a text file, or its {1} is damaged. Save it as UTF-8.")]
    NotText(String, &'static str),
}

/// `decode` is the platform's decoder. It gets an encoding's standard label, drops a byte-order mark, and
/// gives `None` for damaged text.
pub fn read(name: &str, bytes: &[u8], decode: impl FnOnce(&str) -> Option<String>) -> Result<String, TextError> {
    if bytes.len() > MAX_BYTES {
        return Err(TextError::TooLarge(name.to_owned()));
    }
    let encoding = encoding_of(bytes);
    let text = decode(encoding).filter(|text| !text.contains('\0'));
    Ok(text.ok_or_else(|| TextError::NotText(name.to_owned(), encoding))?.replace("\r\n", "\n").replace('\r', "\n"))
}

fn encoding_of(bytes: &[u8]) -> &'static str {
    // Mostly Latin text in UTF-16 has a zero in every other byte.
    let is_zero_at = |offset| bytes.iter().skip(offset).step_by(2).filter(|&&byte| byte == 0).count() > bytes.len() / 4;
    match bytes {
        [0xff, 0xfe, ..] => "UTF-16LE",
        [0xfe, 0xff, ..] => "UTF-16BE",
        _ if is_zero_at(1) => "UTF-16LE",
        _ if is_zero_at(0) => "UTF-16BE",
        _ if str::from_utf8(bytes).is_ok() || bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) => "UTF-8",
        _ => WINDOWS_1252,
    }
}
