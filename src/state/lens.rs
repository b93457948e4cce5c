//! What the lens found: every lane's predictions of one text, and their figures.

use photofinish_protocol::lens::{Candidate, Position, PositionScore, Window};
use photofinish_protocol::{Divergence, Estimate, Prompt, TokenId};

/// The tokens that are drawn and can be inspected. The figures cover all of them.
pub const SHOWN_TOKENS: usize = 2000;

#[derive(Debug)]
pub struct Lens {
    /// What the text answers, if anything.
    pub prompt: Option<Prompt>,
    /// What is shown before the first token.
    pub given: String,
    /// The text in the reference's tokens.
    pub windows: Vec<Window>,
    pub predictions: Vec<Predictions>,
}

/// A lens never changes, so views tell two apart by their address.
impl PartialEq for Lens {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// One lane's predictions.
#[derive(Debug)]
pub struct Predictions {
    pub tokens: usize,
    /// Those of the shown tokens. A lane with another tokenizer has none.
    pub positions: Vec<Position>,
    pub divergence: Option<Divergence>,
    pub perplexity: Option<Estimate>,
    pub bits_per_byte: Option<Estimate>,
    /// The steps at which screening changes its pick, if it screens.
    pub changed_by_screen: Option<usize>,
}

impl Predictions {
    /// `windows` are in the lane's own tokens.
    pub fn of(
        windows: &[Window],
        mut positions: Vec<Position>,
        has_reference_tokenizer: bool,
    ) -> Self {
        let logprobs: Vec<f64> = positions.iter().map(|position| position.logprob).collect();
        let scores: Vec<PositionScore> = positions
            .iter()
            .filter_map(|position| position.score)
            .collect();
        let changes = positions
            .iter()
            .filter_map(|position| position.is_changed_by_screen);
        let changed_by_screen = changes.map(usize::from).reduce(usize::saturating_add);
        // An end token has no bytes, and a lane that was given only the text does not predict one.
        let lengths: Vec<usize> = windows
            .iter()
            .flat_map(|window| &window.texts)
            .map(String::len)
            .collect();
        let last_written = lengths.iter().rposition(|&length| length > 0);
        positions.truncate(if has_reference_tokenizer {
            SHOWN_TOKENS
        } else {
            0
        });
        positions.shrink_to_fit();
        Self {
            tokens: logprobs.len(),
            positions,
            changed_by_screen,
            divergence: Divergence::of(&scores),
            perplexity: (!logprobs.is_empty()).then(|| Estimate::perplexity(&logprobs)),
            bits_per_byte: last_written
                .map(|last| Estimate::bits_per_byte(&logprobs[..=last], lengths.iter().sum())),
        }
    }

    pub fn score(&self, index: usize) -> Option<PositionScore> {
        self.positions.get(index)?.score
    }
}

impl Lens {
    /// The shown tokens.
    pub fn tokens(&self) -> impl Iterator<Item = (TokenId, &str)> {
        let scored = self.windows.iter().flat_map(|window| {
            window.ids[window.first_scored()..]
                .iter()
                .zip(&window.texts)
        });
        scored.map(|(&id, text)| (id, &text[..])).take(SHOWN_TOKENS)
    }

    /// All that stands before the token at `index`, and `candidate` in that token's place. A text
    /// of the visitor's own is cut at its start, to at most `room` tokens.
    pub fn fork(&self, index: usize, candidate: &Candidate, room: usize) -> Option<Fork> {
        let first = self.windows.first()?;
        let kept: Vec<_> = self
            .tokens()
            .take(index)
            .chain([(candidate.id, &candidate.text[..])])
            .collect();
        let given = &first.ids[..first.first_scored()];
        let dropped = if self.prompt.is_some() {
            0
        } else {
            (given.len() + kept.len()).saturating_sub(room.max(1))
        };
        let ids = given
            .iter()
            .copied()
            .chain(kept.iter().map(|token| token.0))
            .skip(dropped)
            .collect();
        let text: String = kept
            .iter()
            .skip(dropped.saturating_sub(given.len()))
            .map(|token| token.1)
            .collect();
        let prompt = match self.prompt.clone() {
            Some(Prompt::Chat {
                messages,
                begun,
                skips_thinking,
                tools,
            }) => Prompt::Chat {
                messages,
                begun: begun + &text,
                skips_thinking,
                tools,
            },
            _ if dropped > 0 => Prompt::Text(text),
            _ => Prompt::Text(format!("{}{text}", self.given)),
        };
        Some(Fork {
            prompt,
            ids,
            dropped,
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Fork {
    pub prompt: Prompt,
    pub ids: Vec<TokenId>,
    /// The tokens that had to be left out at the start.
    pub dropped: usize,
}

/// Drops the tokens past `length`.
pub fn clipped(window: &Window, length: usize) -> Window {
    let first = window.first_scored();
    let end = window.ids.len().min(length);
    Window {
        ids: window.ids[..end].to_vec(),
        texts: window.texts[..end.saturating_sub(first)].to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(ids: &[u32], texts: &[&str]) -> Window {
        Window {
            ids: ids.iter().copied().map(TokenId).collect(),
            texts: texts.iter().map(|&text| text.into()).collect(),
        }
    }

    #[test]
    fn a_fork_keeps_all_of_the_text_that_there_is_room_for() {
        let windows = vec![
            window(&[1, 2, 3], &["b", "c"]),
            window(&[3, 4, 5], &["d", "e"]),
        ];
        let mut lens = Lens {
            prompt: None,
            given: "a".into(),
            windows,
            predictions: Vec::new(),
        };
        let candidate = Candidate {
            id: TokenId(9),
            text: "X".into(),
            probability: 0.1,
            is_end: false,
        };
        let fork = |text: &str, ids, dropped| {
            Some(Fork {
                prompt: text.into(),
                ids: window(ids, &[]).ids,
                dropped,
            })
        };
        assert_eq!(lens.fork(1, &candidate, 9), fork("abX", &[1, 2, 9], 0));
        assert_eq!(
            lens.fork(3, &candidate, 5),
            fork("abcdX", &[1, 2, 3, 4, 9], 0)
        );
        assert_eq!(lens.fork(3, &candidate, 3), fork("cdX", &[3, 4, 9], 2));
        lens.prompt = Some(Prompt::chat("", &[], "Hi", false));
        assert!(
            matches!(lens.fork(1, &candidate, 1).unwrap().prompt, Prompt::Chat { begun, .. } if begun == "bX")
        );
    }

    #[test]
    fn bits_per_byte_leave_out_the_end_token() {
        let positions = [2f64, 4.0, 100.0].map(|odds| Position {
            logprob: -odds.ln(),
            ..Position::default()
        });
        let reading = Predictions::of(
            &[window(&[0, 1, 2, 3], &["", "é!", ""])],
            positions.into(),
            true,
        );
        assert!((reading.bits_per_byte.unwrap().value - 1.0).abs() < 1e-9);
        assert_eq!((reading.tokens, reading.divergence), (3, None));
        assert_eq!(Predictions::of(&[], Vec::new(), false).perplexity, None);
    }

    #[test]
    fn clipping_keeps_texts_with_their_tokens() {
        let whole = window(&[1, 2, 3, 4], &["c", "d"]);
        assert_eq!(
            [9, 3, 1].map(|length| clipped(&whole, length)),
            [whole.clone(), window(&[1, 2, 3], &["c"]), window(&[1], &[])]
        );
    }
}
