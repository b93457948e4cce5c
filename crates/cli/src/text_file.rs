//! Reads a text or a test set from disk.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow};
use encoding_rs::Encoding;
use photofinish_tasks::text;

pub fn read(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(text::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| anyhow!("Cannot read the text {name} ({error}). Check the path."))?;
    Ok(text::read(&name, &bytes, |label| {
        if label == text::WINDOWS_1252 {
            eprintln!("note: {name} is not UTF-8, so it is read as Windows-1252");
        }
        let (text, has_errors) = Encoding::for_label(label.as_bytes())?.decode_with_bom_removal(&bytes);
        (!has_errors).then(|| text.into_owned())
    })?)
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
