//! Finds an expected text in an answer.

use crate::words::{number, words};

/// What comes before the result of a worked answer.
const RESULT: &str = "####";

/// An answer is right if it has the expected words in a row, whatever their case and the
/// punctuation between them.
pub fn is_right(answer: &str, expected: &str) -> bool {
    let expected = result_of(expected);
    let wanted = words(expected);
    let result = worked_number(answer);
    let answer = result.filter(|_| is_number(&wanted)).unwrap_or(answer);
    match &wanted[..] {
        [] => answer.contains(expected),
        [word] if word.len() == 1 && !is_number(&wanted) => {
            // A bare `a` or `i` may be meant as that word.
            has_letter(
                answer,
                char::from(word.as_bytes()[0]),
                expected.trim() != word,
            ) || answer == expected
        }
        _ => words(answer)
            .windows(wanted.len())
            .any(|found| found == wanted),
    }
}

/// All of an expected answer, unless it is a worked one.
pub fn result_of(expected: &str) -> &str {
    let last_line = expected
        .lines()
        .last()
        .and_then(|line| line.rsplit_once(RESULT))
        .map(|(_, result)| result.trim());
    worked_number(expected)
        .or(last_line.filter(|result| !result.is_empty()))
        .unwrap_or(expected)
}

/// The numbers of a worked answer's result, or else of the whole text, each in its shortest
/// spelling.
pub fn numbers(text: &str) -> Vec<String> {
    words(worked_number(text).unwrap_or(text))
        .iter()
        .filter_map(|word| number(word))
        .collect()
}

fn is_number(words: &[String]) -> bool {
    matches!(words, [word] if number(word).is_some())
}

/// The first result that is a number. A Markdown heading has the same mark, and a model can go on
/// to a question of its own.
fn worked_number(text: &str) -> Option<&str> {
    text.lines()
        .filter_map(|line| Some(line.rsplit_once(RESULT)?.1))
        .find(|result| is_number(&words(result)))
}

/// Whether the letter stands alone, and not as in `it's`, `e.g.` or `C++`. An option is also not
/// the word in `a cat` or `I think`.
fn has_letter(answer: &str, letter: char, is_option: bool) -> bool {
    let is_joined = |side: &mut dyn Iterator<Item = char>| match (side.next(), side.next()) {
        (Some('\'' | '’' | '.' | '-'), Some(beyond)) => beyond.is_alphabetic(),
        (next, _) => next.is_some_and(|next| next.is_alphanumeric() && next < '\u{3040}'),
    };
    answer
        .match_indices([letter, letter.to_ascii_uppercase()])
        .any(|(at, _)| {
            let before = &answer[..at];
            let after = &answer[at + 1..];
            let next = after
                .strip_prefix(' ')
                .and_then(|rest| rest.split(|one: char| !one.is_alphanumeric()).next());
            let leads_words = next.is_some_and(|next| {
                next.len() > 1 && !["is", "and", "or", "because"].contains(&next)
            });
            let is_in_sentence = before.trim_end_matches(' ').ends_with(char::is_alphabetic);
            let is_word = match &answer[at..=at] {
                "A" => leads_words && !is_in_sentence,
                "a" | "i" | "I" => leads_words,
                _ => false,
            };
            let is_apart = !is_joined(&mut before.chars().rev()) && !is_joined(&mut after.chars());
            is_apart && !after.starts_with(['+', '#']) && !(is_option && is_word)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_grades(expected: &str, right: &[&str], wrong: &[&str]) {
        for answer in right {
            assert!(is_right(answer, expected), "{answer} is {expected}");
        }
        for answer in wrong {
            assert!(!is_right(answer, expected), "{answer} is not {expected}");
        }
    }

    #[test]
    fn whole_words_count_and_parts_of_words_do_not() {
        assert_grades(
            "Paris",
            &[" It is PARIS.", "#### 1\nParis"],
            &["Parisian", ""],
        );
        assert_grades("new york", &["in New\nYork, then"], &["York, New"]);
        assert_grades("東京", &["答えは東京です"], &["京都"]);
        assert_grades("=>", &["x => y"], &["x = y"]);
    }

    #[test]
    fn equal_numbers_match_however_they_are_written() {
        let same = [
            "12000",
            "$12,000 in all.",
            "12,000.00",
            "12.000,0",
            "12\u{202f}000",
            "12'000",
            "+12000",
        ];
        for expected in ["12000", "12,000", "€12000.0"] {
            assert_grades(
                expected,
                &same,
                &[
                    "12", "120000", "12,000.5", "12.000", "1,2000", "-12000", "-$12,000",
                ],
            );
        }
        assert_grades(
            "-0.5",
            &["−0.50", "-.5", "-0,5", "-$0.50"],
            &["0.5", "-5", "-0.05"],
        );
        assert_grades(
            "4",
            &["4.", "pages 3-4", "well...4", "4.0"],
            &["14, 4.5, -4 or 4,000", ".4", "4.0.1", "12:04"],
        );
    }

    #[test]
    fn a_worked_answer_counts_by_its_result() {
        let right = [
            " 18 cars.",
            "3 * 6\n#### 18\n\nQuestion: 2 + 3?\n#### 5",
            "#### Step 1\nIt is 18.",
        ];
        for expected in [
            "Each trip takes 6, so 3*6=<<3*6=18>>18 cross.\n#### 18",
            "18",
        ] {
            assert_grades(expected, &right, &["6 cars", "18 - 1 = 17\n#### 17"]);
        }
        assert_grades(
            "It is on the Seine.\n#### Paris",
            &["Paris"],
            &["It is on the Seine."],
        );
    }

    #[test]
    fn an_options_letter_is_not_found_in_ordinary_words() {
        let right = [
            "A",
            " a.",
            "(A) Paris",
            "**A**",
            "Answer:A",
            "A is right",
            "I pick A since",
            "答えはAです",
        ];
        for expected in ["A", "(a)", "A."] {
            assert_grades(
                expected,
                &right,
                &[
                    "It is a cat",
                    "A good guess is B",
                    "No. A cat",
                    "the U.S.A.",
                    "A+",
                ],
            );
        }
        assert_grades("D", &["I'd say D"], &["I'd say B", "D-day"]);
        assert_grades("E", &[" E F G"], &["B, e.g. this", "an e-mail"]);
        assert_grades("I", &["I)"], &["I think B"]);
        assert_grades("a", &[" a doctor"], &["an egg"]);
    }

    #[test]
    fn signs_that_are_part_of_a_name_count() {
        assert_grades("C++", &["In c++.", "C/C++", "C++11"], &["C", "C#", "C+"]);
        assert_grades("C", &["C/C++"], &["C++", "C#", "C++11"]);
        assert_grades("Visual C#", &["visual c#,"], &["Visual C"]);
        assert_grades("apples", &["apples+ pears", "i++apples"], &["pears"]);
        assert_grades("a + b", &["a+b"], &["a + c"]);
    }
}
