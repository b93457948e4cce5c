//! Reads a text file the same however it was saved.

/// About four million tokens, which is hours of scoring.
pub const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TextError {
    #[error("{0} is over the limit of {limit} MiB. Use a part of it.", limit = .1 >> 20)]
    TooLarge(String, usize),
    #[error("{0} is not a text file, or it is damaged. Save it as UTF-8.")]
    NotText(String),
}

/// The text, and the name of its encoding where that is a guess among the legacy ones.
#[cfg(feature = "decode")]
pub fn decode(name: &str, bytes: &[u8]) -> Result<(String, Option<&'static str>), TextError> {
    decode_up_to(MAX_BYTES, name, bytes)
}

#[cfg(feature = "decode")]
pub fn decode_up_to(
    most: usize,
    name: &str,
    bytes: &[u8],
) -> Result<(String, Option<&'static str>), TextError> {
    use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
    use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

    if bytes.len() > most {
        return Err(TextError::TooLarge(name.to_owned(), most));
    }
    let detect = || {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        // A Western domain keeps a text with few accents in Windows-1252.
        detector.guess(Some(b"us"), Utf8Detection::Allow)
    };
    // The detector never answers UTF-16. Without a byte-order mark, Latin text in it has a zero in
    // every other byte.
    let is_zero_at = |offset| {
        bytes
            .iter()
            .skip(offset)
            .step_by(2)
            .filter(|&&byte| byte == 0)
            .count()
            > bytes.len() / 4
    };
    let unmarked = [UTF_16BE, UTF_16LE]
        .into_iter()
        .enumerate()
        .find(|&(offset, _)| is_zero_at(offset));
    let (text, encoding, has_errors) = unmarked.map_or_else(detect, |found| found.1).decode(bytes);

    let legacy = (encoding.output_encoding() != UTF_8).then(|| encoding.name());
    // One stray byte must not turn all the accents of a UTF-8 file into nonsense.
    let is_damaged_utf8 =
        legacy.is_some() && bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
    if has_errors || is_damaged_utf8 || text.contains('\0') {
        return Err(TextError::NotText(name.to_owned()));
    }
    Ok((text.replace("\r\n", "\n").replace('\r', "\n"), legacy))
}
