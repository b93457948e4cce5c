//! Reads a text or a test set from disk.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use photofinish_tasks::text;

pub fn read(path: &Path) -> Result<String> {
    read_up_to(text::MAX_BYTES, path)
}

/// For a set that is learned from, or of which only some rows are run.
pub fn read_large(path: &Path) -> Result<String> {
    read_up_to(256 << 20, path)
}

/// Texts as a JSON list, or one on each line.
pub fn read_list(path: &Path) -> Result<Vec<String>> {
    let text = read(path)?;
    let lines = || {
        text.lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .map(Into::into)
            .collect()
    };
    let list: Vec<String> = serde_json::from_str(&text).unwrap_or_else(|_| lines());
    if list.is_empty() {
        bail!("{} has no choices. Put one on each line.", path.display());
    }
    Ok(list)
}

fn read_up_to(most: usize, path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| anyhow!("Cannot read the text {name} ({error}). Check the path."))?;
    let (text, guess) = text::decode_up_to(most, &name, &bytes)?;
    if let Some(encoding) = guess {
        say!("note: {name} is not UTF-8, so it is read as {encoding}");
    }
    Ok(text)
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
        let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| {
            text.encode_utf16().flat_map(order).collect::<Vec<_>>()
        };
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
    fn a_legacy_encoding_is_recognized_also_from_a_few_words() {
        use encoding_rs::{WINDOWS_1251, WINDOWS_1252};
        let western = [
            "naïve",
            "é",
            "5 € or £4",
            "Größe",
            "¿Qué año?",
            "prompt;expected\nDéjà vu;œuf",
            "it’s ½",
            "Ångström",
            "São João",
            "þú ert",
        ];
        let cases = western
            .map(|text| (WINDOWS_1252, text))
            .into_iter()
            .chain([(WINDOWS_1251, "Смотритель маяка открыл дверь")]);
        for (encoding, text) in cases {
            assert_eq!(read_bytes(&encoding.encode(text).0).unwrap(), text);
        }
    }

    #[test]
    fn what_is_not_text_is_refused() {
        for bytes in [
            &b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR and so on"[..],
            b"caf\xc3\xa9 and a stray \xff",
        ] {
            assert!(
                read_bytes(bytes)
                    .unwrap_err()
                    .to_string()
                    .contains("Save it as UTF-8")
            );
        }
        assert!(
            read_bytes(&vec![b'a'; (16 << 20) + 1])
                .unwrap_err()
                .to_string()
                .contains("limit of 16 MiB")
        );
    }
}
