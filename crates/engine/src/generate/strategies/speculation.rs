//! Speculative decoding: a cheap draft guesses several tokens, and the lane checks them all in one
//! pass.
//!
//! The draft draws with the sampler's own noise, and a guess is kept only if it is the token that
//! the lane picks there. So the answer is the lane's own, token for token, at any temperature, and
//! the draft changes only the speed.

use std::ops::Range;

use photofinish_protocol::Note;
use web_time::Instant;

use super::draft_length::DraftLength;
use crate::generate::answer::{AnswerWriter, TokenizedRequest};
use crate::generate::kv_prefix::KvPrefix;
use crate::sampler::Sampler;
use crate::{Backend, Error, Lane, Listener, Sizes, TokenId, TokenSink, Tokenizer};

/// Adds the lane's own picks to `ids`, up to the first that the draft has not guessed. Returns how
/// many it has.
fn check_draft(
    draft: &[TokenId],
    logits: &mut [f32],
    sampler: &mut Sampler,
    request: &TokenizedRequest<'_>,
    ids: &mut Vec<TokenId>,
) -> Result<usize, Error> {
    let mut accepted = 0;
    for row in logits.chunks_mut(request.vocabulary) {
        ids.push(sampler.pick(row)?);
        if draft.get(accepted) != ids.last() {
            break;
        }
        accepted += 1;
        if request.has_ended(ids) {
            break;
        }
    }
    Ok(accepted)
}

impl<B: Backend> Lane<B> {
    /// Without a `drafter`, drafts are looked up in the text so far.
    pub(super) async fn speculate(
        &mut self,
        drafter: Option<&mut Self>,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        let mut ids = answer.tokenized.prompt_ids.clone();
        let mut sampler = answer.tokenized.sampler();
        let capacity = answer.tokenized.capacity();
        let reach = drafter.as_ref().map_or(capacity, |drafter| {
            capacity.min(drafter.backend.sizes().context)
        });
        let mut drafter = drafter.map(Lane::resume);
        if let Some((prefix, backend)) = drafter.as_mut().filter(|_| ids.len() < reach) {
            prefix.prefill(backend, &ids, answer.listener).await?;
        }
        let tokenizer = self.tokenizer.clone();
        let (prefix, backend) = self.resume();

        let mut draft = Vec::new();
        let mut draft_length = DraftLength::default();
        let mut begun = Instant::now();
        loop {
            let known = ids.len();
            ids.extend(&draft);
            let mut logits = prefix
                .predict(backend, &ids, known - 1, answer.listener)
                .await?;
            ids.truncate(known);
            let accepted = check_draft(
                &draft,
                &mut logits,
                &mut sampler,
                &answer.tokenized,
                &mut ids,
            )?;
            draft_length.observe(accepted, draft.len(), begun.elapsed());
            let written = ids.len() - known;
            let drafting_passes = if drafter.is_some() { draft.len() } else { 0 };
            answer.work.drafted += draft.len();
            answer.work.accepted += accepted;
            answer.work.total_tokens += draft.len() - accepted + written;
            answer.work.sequential_tokens += 1 + drafting_passes;
            answer.listener.note(checked(&draft, accepted, &tokenizer));
            if !answer.accept(&ids[known..]).await? {
                return Ok(());
            }

            // The pass adds one token of its own.
            let room = reach.saturating_sub(ids.len() + 1);
            let length = draft_length.length().min(room);
            begun = Instant::now();
            draft = match &mut drafter {
                Some((prefix, backend)) if length > 0 => {
                    let sampler = sampler.clone();
                    write_draft(prefix, *backend, &ids, sampler, length, answer).await?
                }
                _ => look_up(&ids).take(length).collect(),
            };
        }
    }
}

fn checked(draft: &[TokenId], accepted: usize, tokenizer: &Tokenizer) -> Note {
    let rejected = draft[accepted..].iter().map(|&id| tokenizer.spell(id));
    Note::Checked {
        accepted,
        rejected: rejected.collect(),
    }
}

/// The draft model's guess at the `length` tokens after `ids`.
async fn write_draft<B: Backend>(
    prefix: &mut KvPrefix<B>,
    backend: &mut B,
    ids: &[TokenId],
    sampler: Sampler,
    length: usize,
    answer: &mut AnswerWriter<'_, impl Listener>,
) -> Result<Vec<TokenId>, Error> {
    let last = prefix
        .prefill_before(backend, ids, ids.len() - 1, answer.listener)
        .await?;
    let shortlist = shortlist(backend.sizes(), ids, &answer.tokenized.end_tokens);
    let draft = backend
        .draft(&mut prefix.cache, last, sampler, shortlist, length)
        .await?;
    prefix.record(last, &draft);
    Ok(draft)
}

/// The token ids that a draft picks among: the first ones, which a tokenizer gives to its commonest
/// tokens, and the others that the text has had of late. A token outside them costs only the rest
/// of its draft.
fn shortlist(sizes: Sizes, ids: &[TokenId], end_tokens: &[TokenId]) -> Vec<Range<usize>> {
    const RECENT: usize = 128;
    /// The rows that a kernel takes at once.
    const ROWS: usize = 32;
    // Projecting onto these costs about a seventh of what the layers do.
    let inner = sizes.hidden * sizes.active_experts.max(1);
    let common = (sizes.layers * (sizes.qkv_width() + sizes.query_width() + 3 * inner) / 8)
        .max(8192)
        .next_multiple_of(ROWS);
    let recent = &ids[ids.len().saturating_sub(RECENT)..];
    let is_rare = |id: &&TokenId| (common..sizes.vocabulary).contains(&id.index());
    // A text in another language has too many others.
    let is_whole =
        common >= sizes.vocabulary || 3 * recent.iter().filter(is_rare).count() > recent.len();
    let mut all = Vec::from_iter(std::iter::once(
        0..if is_whole { sizes.vocabulary } else { common },
    ));
    for first in recent
        .iter()
        .chain(end_tokens)
        .filter(is_rare)
        .map(|id| id.index() / ROWS * ROWS)
    {
        if !all.iter().any(|rows| rows.contains(&first)) {
            all.push(first..sizes.vocabulary.min(first + ROWS));
        }
    }
    all
}

/// What came after the longest earlier match of the text's end. If that runs into the end, it
/// repeats.
fn look_up(ids: &[TokenId]) -> impl Iterator<Item = TokenId> {
    const MATCH: std::ops::RangeInclusive<usize> = 2..=8;
    let matched = |end: usize| {
        ids[..end]
            .iter()
            .rev()
            .zip(ids.iter().rev())
            .take(*MATCH.end())
            .take_while(|(one, other)| one == other)
            .count()
    };
    let end = (1..ids.len())
        .max_by_key(|&end| matched(end))
        .filter(|&end| matched(end) >= *MATCH.start());
    ids[end.unwrap_or(ids.len())..].iter().copied().cycle()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortlist_has_the_common_tokens_and_those_of_the_text_unless_most_are_rare() {
        let sizes = Sizes {
            vocabulary: 50_257,
            ..crate::self_check::SMALL
        };
        let list = |ids: &[u32]| {
            shortlist(
                sizes,
                &ids.iter().copied().map(TokenId).collect::<Vec<_>>(),
                &[TokenId(50_256)],
            )
        };
        assert_eq!(
            list(&[1, 2, 3, 4, 9000, 9001]),
            [0..8192, 8992..9024, 50_240..50_257]
        );
        assert_eq!(list(&[1, 9000, 20_000]).pop(), Some(0..50_257));
    }

    #[test]
    fn the_longest_match_wins_and_then_the_latest() {
        let next = |ids: &[u32]| -> Vec<u32> {
            look_up(&ids.iter().copied().map(TokenId).collect::<Vec<_>>())
                .take(3)
                .map(|id| id.0)
                .collect()
        };
        assert_eq!(next(&[1, 2, 3, 4, 5, 9, 2, 3, 6, 1, 2, 3]), [4, 5, 9]);
        assert_eq!(next(&[2, 3, 4, 2, 3, 6, 7, 8, 2, 3]), [6, 7, 8]);
        assert_eq!(next(&[5, 1, 2, 1, 2]), [1, 2, 1]);
        assert!(next(&[1, 2, 3, 2]).is_empty() && next(&[1]).is_empty());
    }
}
