//! Reads a number as people type it.

/// The number in digits, with a point and no marks between its thousands. `None` if those marks are
/// out of place.
///
/// Of a comma and a point, the later one is the decimal mark. A lone comma is one too, unless it
/// parts thousands.
pub fn plain(text: &str) -> Option<String> {
    let unified = |one: char| match one {
        '０'..='９' | '，' | '．' => char::from_u32(one as u32 - 0xfee0).unwrap_or(one),
        '−' => '-',
        '\'' | '’' | '_' => ' ',
        _ if one.is_whitespace() => ' ',
        _ => one,
    };
    let text: String = text.trim().chars().map(unified).collect();
    let is_grouped = |whole: &str| {
        let mut groups = whole.trim_start_matches(['+', '-']).split([',', '.', ' ']);
        let first = groups.next().unwrap_or_default();
        let is_three =
            |group: &str| group.len() == 3 && group.bytes().all(|digit| digit.is_ascii_digit());
        (1..=3).contains(&first.len()) && !first.starts_with('0') && groups.all(is_three)
    };
    let is_decimal = |&at: &usize| {
        let before = &text[..at];
        let mark = &text[at..=at];
        !before.contains(mark) && (mark == "." || before.contains(['.', ' ']) || !is_grouped(&text))
    };
    let (whole, fraction) = text.split_at(
        text.rfind([',', '.'])
            .filter(is_decimal)
            .unwrap_or(text.len()),
    );
    (!whole.contains([',', '.', ' ']) || is_grouped(whole))
        .then(|| whole.replace([',', '.', ' '], "") + &fraction.replace(',', "."))
}

pub fn whole<T: std::str::FromStr>(text: &str) -> Option<T> {
    plain(text)?.parse().ok()
}

/// It may end in a percent sign, or in `k` for thousands.
pub fn any(text: &str) -> Option<f64> {
    let text = text.trim().trim_end_matches('%');
    let (text, unit) = text
        .strip_suffix(['k', 'K'])
        .map_or((text, 1.0), |digits| (digits, 1e3));
    Some(plain(text)?.parse::<f64>().ok()? * unit).filter(|value| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_and_decimals_are_told_apart() {
        for text in [
            "1000",
            " 1,000",
            "1 000",
            "1\u{202f}000",
            "1'000",
            "1_000",
            "1,000.0",
            "1.000,0",
            "1e3",
            "1k",
            "１０００",
        ] {
            assert_eq!(any(text), Some(1000.0), "{text}");
        }
        let others = [
            "1,5",
            "0,125",
            "1.000",
            "1,0000",
            "1.000.000",
            "1 000,250",
            "1234,567",
            "80 %",
            ",5",
            "−2",
        ];
        assert_eq!(
            others.map(any),
            [
                1.5, 0.125, 1.0, 1.0, 1e6, 1000.25, 1234.567, 80.0, 0.5, -2.0
            ]
            .map(Some)
        );
        for text in [
            "", "1,00,0", "1 0", "1.2.3", "1,0.5", "many", "NaN", "inf", "1e999",
        ] {
            assert_eq!(any(text), None, "{text}");
        }
        assert_eq!(["1,024", "1.5"].map(whole::<u32>), [Some(1024), None]);
    }
}
