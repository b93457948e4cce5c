//! The text that a search goes by, in three parts that share no window.

use photofinish_engine::{
    Backend, CompletionRequest, Error, Lane, Listener, Prompt, Sampling, Sizes, Strategy, TokenId,
};
use photofinish_protocol::Queue;

type Window = Vec<TokenId>;

/// The tokens of a window of plain text.
const WINDOW: usize = 256;
/// The most tokens of each part, and of one window of the probes.
const CALIBRATION: usize = 8192;
const HELD_OUT: usize = 1024;
const PROBES: usize = 288;
const PROBE_WINDOW: usize = 96;

/// What a model goes on from, where the user has no text. They were written for this purpose.
const OPENINGS: [&str; 16] = [
    "The town was founded in",
    "In the years after the war, the company",
    "She put the letter down and",
    "Photosynthesis is the process by which",
    "The match was played on",
    "To make the dough, first",
    "The court ruled on Tuesday that",
    "The album, which was released in",
    "I have been trying to",
    "Let x be a number such that",
    "The species is found in",
    "Die Stadt liegt am",
    "import json\n\n\ndef",
    "function render(items) {\n",
    "#include <stdio.h>\n\nint",
    "{\"id\": 17, \"name\":",
];
const QUESTIONS: [&str; 6] = [
    "Explain how a bicycle's gears work.",
    "Write a short story about a night train.",
    "A shop sells pens at 3 for $4. What do 18 cost? Show your steps.",
    "Write a Python function that merges two sorted lists.",
    "Draft an email that asks a landlord to mend the heating.",
    "Compare renting and buying a home.",
];

pub struct Texts {
    /// The rounding is fitted to these.
    pub calibration: Vec<Window>,
    /// The cost of each matrix is measured on these.
    pub probes: Vec<Window>,
    /// No choice is made on these.
    pub held_out: Vec<Window>,
}

impl Texts {
    /// With fewer tokens than this, the rounding fits their accidents.
    pub const AMPLE: usize = CALIBRATION / 4;

    /// Cuts a running text. `start` is the model's start token, if it has one.
    pub fn windows(ids: &[TokenId], start: Option<TokenId>, context: usize) -> Vec<Window> {
        let length = (ids.len() / 8).clamp(16, WINDOW).min(context) - usize::from(start.is_some());
        ids.chunks(length.max(1)).map(|window| [start.as_slice(), window].concat()).collect()
    }

    /// `None` with fewer than three windows of two tokens. Of many, each part takes some from all over.
    pub fn of(mut windows: Vec<Window>) -> Option<Self> {
        windows.retain(|window| window.len() > 1);
        let mut order: Vec<usize> = (0..windows.len()).collect();
        order.sort_by_key(|index| index.reverse_bits());
        let (share, mut left) =
            (windows.len().div_ceil(8), order.into_iter().map(|index| std::mem::take(&mut windows[index])));
        let mut take = |windows: usize, tokens: usize, longest: usize| {
            let (mut taken, mut count) = (Vec::new(), 0);
            while let Some(mut window) = (taken.len() < windows && count < tokens).then(|| left.next()).flatten() {
                // A test set's rows differ at their ends.
                window.drain(1..1 + window.len().saturating_sub(longest));
                count += window.len();
                taken.push(window);
            }
            taken
        };
        let (held_out, probes) = (take(share, HELD_OUT, HELD_OUT), take(share, PROBES, PROBE_WINDOW));
        Some(Self { calibration: take(usize::MAX, CALIBRATION, HELD_OUT), probes, held_out })
            .filter(|texts| !texts.calibration.is_empty())
    }
}

/// Prose, code and, if the lane has a chat template, answers, as the model itself writes them. That is the very text on which a
/// KL from it counts.
pub async fn own_writing<B: Backend>(lane: &mut Lane<B>, listener: &mut impl Listener) -> Result<Vec<Window>, Error> {
    let context = lane.backend.sizes().context.min(WINDOW);
    let prompts =
        OPENINGS.map(Prompt::from).into_iter().chain(QUESTIONS.map(|question| Prompt::chat("", &[], question, true)));
    // A model without a template, or with a short context, does without some.
    let prompts: Vec<_> = prompts.filter_map(|prompt| lane.tokenizer.encode_prompt(&prompt, context).ok()).collect();
    let prompts: Vec<_> = prompts.iter().cycle().take((CALIBRATION + HELD_OUT + PROBES).div_ceil(WINDOW) + 6).collect();
    let request = |(seed, prompt): (u32, &&Window)| {
        let sampling = Sampling { top_k: 0, seed, ..Sampling::READABLE };
        CompletionRequest::plain(Prompt::Tokens(prompt.to_vec()), context - prompt.len(), sampling)
    };
    let queue =
        Queue { requests: (1..).zip(&prompts).map(request).collect(), width: Strategy::MAX_BATCH, is_continuous: true };
    let served = lane.serve(&queue, Sizes::BATCH_BYTES, listener).await?;
    Ok(prompts.into_iter().zip(served).map(|(prompt, served)| [&prompt[..], &served.ids].concat()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_share_no_token_and_stay_within_their_sizes() {
        for (tokens, sizes) in [(40, [8, 16, 16]), (8192, [25 * 256, 288, 1024]), (1_000_000, [8192, 288, 1024])] {
            let ids: Vec<_> = (0..tokens).map(TokenId).collect();
            let Texts { calibration, probes, held_out } = Texts::of(Texts::windows(&ids, None, 512)).unwrap();
            let parts = [calibration, probes, held_out].map(|part| part.concat());
            let all: std::collections::HashSet<_> = parts.iter().flatten().collect();
            assert_eq!(all.len(), parts.iter().map(Vec::len).sum::<usize>());
            assert_eq!(parts.iter().map(Vec::len).sum::<usize>(), sizes.iter().sum::<usize>(), "{tokens}");
        }
        assert!(Texts::of(Texts::windows(&[TokenId(1); 33], None, 512)).is_none());
    }
}
