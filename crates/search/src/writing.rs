//! Text that a model writes itself, where the user has none. That is the very text on which a KL
//! from the model counts.

use photofinish_engine::{
    Backend, CompletionRequest, Error, Lane, Listener, Prompt, Sampling, Silent, Sizes, Strategy,
    TokenId,
};
use photofinish_protocol::{Note, Queue, StreamedToken};

use crate::texts::{Texts, WINDOW, Window};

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

/// Prose, code and, if the lane has a chat template, questions. A model with a short context does
/// without some.
fn prompts<B: Backend>(lane: &Lane<B>, length: usize) -> Vec<Window> {
    let prompts = OPENINGS
        .map(Prompt::from)
        .into_iter()
        .chain(QUESTIONS.map(|question| Prompt::chat("", &[], question, true)));
    prompts
        .filter_map(|prompt| lane.tokenizer.encode_prompt(&prompt, length).ok())
        .collect()
}

/// Each prompt, with its seed, goes on to `length` tokens at most.
async fn continued<B: Backend>(
    lane: &mut Lane<B>,
    prompts: Vec<(u32, Window)>,
    (length, sampling): (usize, Sampling),
    listener: &mut impl Listener,
) -> Result<Vec<Window>, Error> {
    let request = |(seed, prompt): &(u32, Window)| {
        CompletionRequest::plain(
            Prompt::Tokens(prompt.clone()),
            length - prompt.len(),
            Sampling {
                seed: *seed,
                ..sampling
            },
        )
    };
    let queue = Queue {
        requests: prompts.iter().map(request).collect(),
        width: Strategy::MAX_BATCH,
        is_continuous: true,
    };
    let served = lane.serve(&queue, Sizes::BATCH_BYTES, listener).await?;
    Ok(prompts
        .into_iter()
        .zip(served)
        .map(|((_, prompt), served)| [prompt, served.ids].concat())
        .collect())
}

/// Passes on how many tokens each step has written.
struct Counting<F>(F);

impl<F: FnMut(usize)> Listener for Counting<F> {
    async fn on_tokens(&mut self, _: Vec<StreamedToken>) -> Result<(), Error> {
        Ok(())
    }

    fn note(&mut self, note: Note) {
        if let Note::Stepped { requests, .. } = note {
            self.0(requests.len());
        }
    }
}

/// What a search needs. `on_step` gets the count of the tokens that are new.
pub async fn own_writing<B: Backend>(
    lane: &mut Lane<B>,
    on_step: impl FnMut(usize),
) -> Result<Texts, Error> {
    let length = lane.backend.sizes().context.min(WINDOW);
    let prompts = (1..)
        .zip(prompts(lane, length).into_iter().cycle())
        .take(Texts::TOKENS.div_ceil(WINDOW) + 6)
        .collect();
    let sampling = Sampling {
        top_k: 0,
        ..Sampling::READABLE
    };
    let written = continued(lane, prompts, (length, sampling), &mut Counting(on_step)).await?;
    Texts::of(written).ok_or_else(|| {
        Error::Unmade("This model writes too little to calibrate on. Give it a text.".into())
    })
}

/// About 400 tokens, for a first figure.
pub async fn short_writing<B: Backend>(lane: &mut Lane<B>) -> Result<Vec<Window>, Error> {
    let length = lane.backend.sizes().context.min(48);
    let prompts = (1..).zip(prompts(lane, length)).take(8).collect();
    continued(lane, prompts, (length, Sampling::READABLE), &mut Silent).await
}

/// Writes without end, for training.
pub struct Writer<B: Backend>(pub Lane<B>);

impl<B: Backend> Writer<B> {
    /// One seed gives one batch of windows.
    pub async fn write(&mut self, seed: u64) -> Result<Vec<Window>, Error> {
        let length = self.0.backend.sizes().context.min(WINDOW);
        let Self(lane) = self;
        let mut random = fastrand::Rng::with_seed(seed);
        let known = prompts(lane, length);
        let start = lane.tokenizer.start_token()?;
        let vocabulary = lane.backend.sizes().vocabulary;
        // The openings alone would soon repeat themselves, so most texts start from any token.
        // Vocabularies have the common ones first, and the unused ones last.
        let prompt = |index: usize| {
            let any = start
                .into_iter()
                .chain([TokenId(random.u32(..vocabulary as u32 / 2))])
                .collect();
            (
                random.u32(..),
                known
                    .get(random.u32(..known.len().max(1) as u32) as usize)
                    .filter(|_| index.is_multiple_of(4))
                    .cloned()
                    .unwrap_or(any),
            )
        };
        let prompts = (0..Strategy::MAX_BATCH).map(prompt).collect();
        // Left alone, a small model often falls into a loop, from which a student learns nothing.
        let sampling = Sampling {
            top_k: 0,
            repetition_penalty: 1.05,
            ..Sampling::READABLE
        };
        continued(lane, prompts, (length, sampling), &mut Silent).await
    }
}
