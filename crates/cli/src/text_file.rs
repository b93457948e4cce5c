//! Reads a text file the same however it was saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// About four million tokens, which is hours of scoring.
const MAX_BYTES: u64 = 16 << 20;

pub fn read(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| anyhow!("Cannot read the text {name} ({error}). Check the path."))?;
    if bytes.len() as u64 > MAX_BYTES {
        bail!("{name} is over the limit of {} MiB. Score a part of it.", MAX_BYTES >> 20);
    }
    let encoding = encoding_of(&bytes);
    let (text, has_errors) = encoding.decode_with_bom_removal(&bytes);
    if has_errors || text.contains('\0') {
        bail!("{name} is not a text file, or its {} is damaged. Save it as UTF-8.", encoding.name());
    }
    if encoding == WINDOWS_1252 {
        eprintln!("note: {name} is not UTF-8, so it is read as Windows-1252");
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn encoding_of(bytes: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding;
    }
    // Mostly Latin text in UTF-16 has a zero in every other byte.
    let is_zero_at = |offset| bytes.iter().skip(offset).step_by(2).filter(|&&byte| byte == 0).count() > bytes.len() / 4;
    if is_zero_at(1) {
        UTF_16LE
    } else if is_zero_at(0) {
        UTF_16BE
    } else if bytes.utf8_chunks().all(|chunk| chunk.invalid().is_empty())
        || bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii())
    {
        UTF_8
    } else {
        WINDOWS_1252
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_bytes(bytes: &[u8]) -> Result<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path())
    }

    #[test]
    fn ordinary_ways_to_save_a_text_read_the_same() {
        let clean = "A café\nby the “sea”\n";
        let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        let marked = format!("\u{feff}{clean}");
        for bytes in [
            clean.as_bytes().to_vec(),
            marked.clone().into_bytes(),
            clean.replace('\n', "\r\n").into_bytes(),
            clean.replace('\n', "\r").into_bytes(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            utf16(clean, u16::to_le_bytes),
            utf16(clean, u16::to_be_bytes),
            b"A caf\xe9\nby the \x93sea\x94\n".to_vec(),
        ] {
            assert_eq!(read_bytes(&bytes).unwrap(), clean);
        }
    }

    #[test]
    fn what_is_not_text_is_refused() {
        for bytes in [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR and so on"[..], b"caf\xc3\xa9 and a stray \xff"] {
            assert!(read_bytes(bytes).unwrap_err().to_string().contains("Save it as UTF-8"));
        }
        assert!(read_bytes(&vec![b'a'; (16 << 20) + 1]).unwrap_err().to_string().contains("limit of 16 MiB"));
    }
}
