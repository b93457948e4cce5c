//! The text that a search goes by, in three parts that share no window.

use photofinish_engine::{Description, Error, TokenId};

pub type Window = Vec<TokenId>;

/// The tokens of a window of plain text.
pub const WINDOW: usize = 256;
/// The most tokens of each part, and of one window of the probes.
const CALIBRATION: usize = 8192;
const PROBES: usize = 288;
const PROBE_WINDOW: usize = 96;

pub struct Texts {
    /// The rounding is fitted to these.
    pub calibration: Vec<Window>,
    /// The cost of each matrix is measured on these.
    pub probes: Vec<Window>,
    /// No choice is made on these.
    pub held_out: Vec<Window>,
}

impl Texts {
    /// The most tokens that are held out.
    pub const HELD_OUT: usize = 1024;
    /// The most that all parts take together.
    pub const TOKENS: usize = CALIBRATION + Self::HELD_OUT + PROBES;
    /// With fewer tokens than this, the rounding fits their accidents.
    pub const AMPLE: usize = CALIBRATION / 4;

    /// Cuts a running text for this model.
    pub fn windows(
        text: &str,
        Description {
            tokenizer, spec, ..
        }: &Description,
    ) -> Result<Vec<Window>, Error> {
        Ok(Self::cut(
            &tokenizer.encode_long(text)?,
            tokenizer.start_token()?,
            spec.sizes.context,
        ))
    }

    /// `start` is the model's start token, if it has one.
    fn cut(ids: &[TokenId], start: Option<TokenId>, context: usize) -> Vec<Window> {
        let length = (ids.len() / 8).clamp(16, WINDOW).min(context) - usize::from(start.is_some());
        ids.chunks(length.max(1))
            .map(|window| [start.as_slice(), window].concat())
            .collect()
    }

    /// An eighth of the windows at most, from all over, and the others. Any first few of those are
    /// from all over too.
    pub fn hold_out(mut windows: Vec<Window>) -> (Vec<Window>, Vec<Window>) {
        windows.retain(|window| window.len() > 1);
        let mut order: Vec<usize> = (0..windows.len()).collect();
        order.sort_by_key(|index| index.reverse_bits());
        let share = windows.len().div_ceil(8);
        let mut left = order
            .into_iter()
            .map(|index| std::mem::take(&mut windows[index]));
        (
            take(left.by_ref().take(share), Self::HELD_OUT, Self::HELD_OUT),
            left.collect(),
        )
    }

    /// `None` with fewer than three windows of two tokens.
    pub fn of(windows: Vec<Window>) -> Option<Self> {
        let (held_out, left) = Self::hold_out(windows);
        let share = (held_out.len() + left.len()).div_ceil(8);
        let mut left = left.into_iter();
        let probes = take(left.by_ref().take(share), PROBES, PROBE_WINDOW);
        Some(Self {
            calibration: take(left, CALIBRATION, Self::HELD_OUT),
            probes,
            held_out,
        })
        .filter(|texts| !texts.calibration.is_empty())
    }
}

/// Windows until they have this many tokens, each cut to the `longest`.
fn take(mut left: impl Iterator<Item = Window>, tokens: usize, longest: usize) -> Vec<Window> {
    let mut taken = Vec::new();
    let mut count = 0;
    while let Some(mut window) = (count < tokens).then(|| left.next()).flatten() {
        // A test set's rows differ at their ends.
        window.drain(1..1 + window.len().saturating_sub(longest));
        count += window.len();
        taken.push(window);
    }
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_share_no_token_and_stay_within_their_sizes() {
        for (tokens, sizes) in [
            (40, [8, 16, 16]),
            (8192, [25 * 256, 288, 1024]),
            (1_000_000, [8192, 288, 1024]),
        ] {
            let ids: Vec<_> = (0..tokens).map(TokenId).collect();
            let Texts {
                calibration,
                probes,
                held_out,
            } = Texts::of(Texts::cut(&ids, None, 512)).unwrap();
            let parts = [calibration, probes, held_out].map(|part| part.concat());
            let all: std::collections::HashSet<_> = parts.iter().flatten().collect();
            assert_eq!(all.len(), parts.iter().map(Vec::len).sum::<usize>());
            assert_eq!(
                parts.iter().map(Vec::len).sum::<usize>(),
                sizes.iter().sum::<usize>(),
                "{tokens}"
            );
        }
        assert!(Texts::of(Texts::cut(&[TokenId(1); 33], None, 512)).is_none());
    }
}
