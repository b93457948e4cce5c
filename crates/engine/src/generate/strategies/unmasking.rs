//! A masked model starts from masks, and fills several places in each pass over the whole text.
//!
//! Places that are filled in one pass know nothing of each other, which is what fewer passes cost.

use photofinish_protocol::{CompletionRequest, Note, Prompt, Strategy};

use crate::generate::answer::AnswerWriter;
use crate::lens::Distribution;
use crate::sampler::BARRED;
use crate::{Backend, Error, Lane, Listener, TokenId, Tokenizer};

const USUAL_BLOCK: usize = 32;

/// The text around an answer, and how the answer's places are shared among the passes.
pub(crate) struct Canvas {
    before: Vec<TokenId>,
    /// With the token that closes a text.
    after: Vec<TokenId>,
    /// Whether the answer is in the middle of the prompt.
    is_gap: bool,
    mask: TokenId,
    special: Vec<TokenId>,
    /// For each block, the places that each of its passes fills.
    blocks: Vec<Vec<usize>>,
}

/// `total` in `parts` that differ by at most one, the larger first.
fn shares(total: usize, parts: usize) -> impl Iterator<Item = usize> {
    (0..parts).map(move |part| (total + parts - 1 - part) / parts)
}

fn schedule(places: usize, passes: usize, block: Option<usize>) -> Result<Vec<Vec<usize>>, Error> {
    let block = block.unwrap_or(
        places
            .div_ceil(passes)
            .clamp(USUAL_BLOCK, Strategy::MAX_BLOCK),
    );
    let count = places.div_ceil(block);
    let mut left = passes.min(places);
    if passes < count {
        return Err(Error::Constraint(format!(
            "An answer of {places} tokens has {count} blocks of up to {block}, and each needs a \
             pass. Raise passes to {count}, or ask for fewer tokens."
        )));
    }
    let of_block = |index: usize| {
        let open = places - index * block;
        let later = count - index - 1;
        let own = block.min(open);
        let passes = (left * own).div_ceil(open).min(left - later).min(own);
        left -= passes;
        shares(own, passes).collect()
    };
    Ok((0..count).map(of_block).collect())
}

impl Canvas {
    pub fn new(
        tokenizer: &Tokenizer,
        request: &CompletionRequest,
        context: usize,
    ) -> Result<Self, Error> {
        let Strategy::Passes { passes, block, .. } = request.strategy else {
            return Err(Error::NotMasked);
        };
        if request.logprobs.is_some() {
            return Err(Error::Masked("give the log-probabilities of its answer"));
        }
        let (special, mask) = tokenizer.special_tokens(Strategy::GAP);
        let mask = mask.ok_or_else(|| {
            Error::Unsupported(format!("another mask token than {}", Strategy::GAP))
        })?;
        let mut before = tokenizer.encode_prompt(&request.prompt, context)?;
        let places = request.max_tokens.min(context - before.len());
        let gap = before.iter().position(|&id| id == mask);
        let is_closed = matches!(request.prompt, Prompt::Text(_))
            && before.last().is_some_and(|id| special.contains(id));
        let mut after = before.split_off(gap.unwrap_or(before.len() - usize::from(is_closed)));
        after.drain(..usize::from(gap.is_some()));
        if after.contains(&mask) {
            return Err(Error::Constraint(format!(
                "The prompt has more than one {}. Mark the gap with one, and give its length as \
                 the most tokens.",
                Strategy::GAP
            )));
        }
        Ok(Self {
            before,
            after,
            is_gap: gap.is_some(),
            mask,
            special,
            blocks: schedule(places, passes, block)?,
        })
    }

    /// Every token of the text with its position. The `wanted` places of the answer come last.
    fn arranged(&self, answer: &[Option<TokenId>], wanted: &[usize]) -> (Vec<TokenId>, Vec<usize>) {
        let own = answer.iter().map(|id| id.unwrap_or(self.mask));
        let ids: Vec<_> = self
            .before
            .iter()
            .copied()
            .chain(own)
            .chain(self.after.iter().copied())
            .collect();
        let last: Vec<_> = wanted
            .iter()
            .map(|place| self.before.len() + place)
            .collect();
        let positions: Vec<_> = (0..ids.len())
            .filter(|at| !last.contains(at))
            .chain(last.iter().copied())
            .collect();
        (positions.iter().map(|&at| ids[at]).collect(), positions)
    }
}

impl<B: Backend> Lane<B> {
    /// The answer comes in one piece, since its first token can be the last that is known.
    pub(super) async fn unmask(
        &mut self,
        by_confidence: bool,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        let request = answer.tokenized.request;
        let sizes = self.backend.sizes();
        let canvas = Canvas::new(&self.tokenizer, request, sizes.context)?;
        let mut sampler = answer.tokenized.sampler();
        let mut random = fastrand::Rng::with_seed(request.sampling.seed.into());
        let mut ids = vec![None; answer.tokenized.limit];
        let mut end = 0;
        for counts in &canvas.blocks {
            let start = end;
            end += counts.iter().sum::<usize>();
            // A shuffle would differ between 32 and 64 bits.
            let mut open: Vec<usize> = Vec::new();
            for place in start..end {
                open.insert(random.u32(..=open.len() as u32) as usize, place);
            }
            for &count in counts {
                // A text that goes on ends after this block, which saves running the later ones.
                let wanted = &open[..if by_confidence { open.len() } else { count }];
                let (tokens, positions) =
                    canvas.arranged(if canvas.is_gap { &ids } else { &ids[..end] }, wanted);
                let mut logits = self
                    .backend
                    .run_masked(&tokens, &positions, wanted.len())
                    .await?;
                let mut rows = Vec::new();
                for (row, &place) in logits.chunks_mut(sizes.vocabulary).zip(wanted) {
                    for id in &canvas.special {
                        row[id.index()] = BARRED;
                    }
                    let confidence = if by_confidence {
                        Distribution::of(row)?.confidence()
                    } else {
                        0.0
                    };
                    let rank = rows.partition_point(|other: &(f64, _, _)| other.0 >= confidence);
                    rows.insert(rank, (confidence, place, row));
                }
                for (_, place, row) in rows.into_iter().take(count) {
                    ids[place] = Some(sampler.pick(row)?);
                }
                open.retain(|&place| ids[place].is_none());
                answer.work.sequential_tokens += 1;
                answer.listener.note(Note::Unmasked(
                    ids.iter()
                        .map(|id| id.map(|id| self.tokenizer.spell(id)))
                        .collect(),
                ));
                answer.listener.on_tokens(Vec::new()).await?;
            }
        }
        answer.work.total_tokens = ids.len();
        answer
            .take(&ids.into_iter().flatten().collect::<Vec<_>>(), true)
            .await
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_place_is_filled_once_in_just_the_passes_that_were_asked_for() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let places = random.usize(1..200);
            let passes = random.usize(1..220);
            let block = random.bool().then(|| random.usize(1..=Strategy::MAX_BLOCK));
            let Ok(blocks) = schedule(places, passes, block) else {
                assert!(passes * block.unwrap_or(Strategy::MAX_BLOCK) < places);
                continue;
            };
            let counts = blocks.concat();
            assert_eq!(
                (counts.iter().sum::<usize>(), counts.len()),
                (places, passes.min(places)),
                "{blocks:?}"
            );
            assert!(!counts.contains(&0));
            assert!(
                blocks
                    .iter()
                    .all(|counts| counts.iter().sum::<usize>()
                        <= block.unwrap_or(Strategy::MAX_BLOCK))
            );
        }
        assert_eq!(schedule(40, 5, None), Ok(vec![vec![8; 4], vec![8]]));
    }
}
