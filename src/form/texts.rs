//! A field that holds several texts, such as stop texts or choices.

/// A JSON list, or else a text on each line, in which `\n`, `\t` and `\\` stand for a line break, a
/// tab and a backslash. Spaces count, since a model's word begins with one.
pub fn read(field: &str) -> Vec<String> {
    let unescaped = |line: &str| {
        line.split(r"\\")
            .map(|part| part.replace(r"\n", "\n").replace(r"\t", "\t"))
            .collect::<Vec<_>>()
            .join(r"\")
    };
    serde_json::from_str(field).unwrap_or_else(|_| {
        field
            .lines()
            .filter(|line| !line.is_empty())
            .map(unescaped)
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_a_json_list_read_the_same() {
        for field in [
            " yes\r\n\r\n\\n\\n\r\n[a]\\\\n\r\n",
            r#"[" yes", "\n\n", "[a]\\n"]"#,
        ] {
            assert_eq!(read(field), [" yes", "\n\n", "[a]\\n"]);
        }
    }
}
