//! Splits a text into the words that are compared.

/// The marks that some write between thousands, beside the comma.
const THOUSANDS: &str = "'’_\u{a0}\u{2009}\u{202f}";

/// Runs of letters and digits, in lower case. A number is one word, which is the same however it is
/// written, and `C++` and `C#` keep their signs.
pub fn words(text: &str) -> Vec<String> {
    let plain = |character| if character == '−' { '-' } else { character };
    let characters: Vec<char> = text.to_lowercase().chars().map(plain).collect();
    let mut words = Vec::new();
    let mut word = String::new();
    let mut index = 0;
    while let Some((&character, after)) = characters[index..].split_first() {
        let digits = after
            .iter()
            .take(4)
            .take_while(|next| next.is_ascii_digit())
            .count();
        let is_after_digit = word.ends_with(|last: char| last.is_ascii_digit());
        let is_after_letter = matches!(word.as_bytes(), [letter] if letter.is_ascii_alphabetic());
        let is_in_word = match (character, after) {
            ('.' | ',', _) if is_after_digit => digits > 0,
            ('.', _) => {
                digits > 0
                    && matches!(&word[..], "" | "-")
                    && !characters[..index].ends_with(&['.'])
            }
            ('-', ['$' | '€' | '£' | '¥' | '.', digit, ..] | [digit, ..]) => {
                word.is_empty() && digit.is_ascii_digit()
            }
            ('+', ['+', ..]) => is_after_letter,
            ('+', _) if word.len() == 2 && word.ends_with('+') => true,
            ('+' | '#', _) => {
                is_after_letter
                    && !after
                        .first()
                        .is_some_and(|&next| next.is_alphanumeric() || next == '#')
            }
            _ => character.is_alphanumeric(),
        };
        // Chinese and Japanese have no spaces between words, so each of their characters is one.
        if ('\u{3040}'..='\u{9fff}').contains(&character) {
            words.extend([std::mem::take(&mut word), character.into()]);
        } else if is_in_word {
            words.extend(
                (character != '+' && word.ends_with('+')).then(|| std::mem::take(&mut word)),
            );
            word.push(character);
        } else if THOUSANDS.contains(character) && is_after_digit && digits == 3 {
            word.push(',');
        } else if word != "-" {
            words.push(std::mem::take(&mut word));
        }
        index += 1;
    }
    words
        .into_iter()
        .chain([word])
        .filter(|word| !word.is_empty())
        .map(|word| number(&word).unwrap_or(word))
        .collect()
}

/// The shortest spelling of a number. Leading zeros stay, since they tell codes apart.
pub fn number(word: &str) -> Option<String> {
    let (sign, size) = word.split_at(usize::from(word.starts_with('-')));
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let read = |point: char, comma: char| {
        let (whole, fraction) = size.split_once(point).unwrap_or((size, ""));
        let is_grouped = whole.split_once(comma).is_none_or(|(first, rest)| {
            first.len() <= 3
                && !first.starts_with('0')
                && rest.split(comma).all(|group| group.len() == 3)
        });
        let whole = whole.replace(comma, "");
        let fraction = fraction.trim_end_matches('0');
        let zero = if whole.is_empty() { "0" } else { "" };
        let point = if fraction.is_empty() { "" } else { "." };
        (is_grouped && is_digits(&whole) && is_digits(fraction))
            .then(|| [sign, zero, &whole, point, fraction].concat())
    };
    read('.', ',').or_else(|| read(',', '.'))
}
