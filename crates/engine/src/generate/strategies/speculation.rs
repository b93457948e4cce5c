//! Speculative decoding: a cheap draft guesses several tokens, and the lane checks them all in one pass.
//!
//! The draft draws with the sampler's own noise, and a guess is kept only if it is the token that the lane picks
//! there. So the answer is the lane's own, token for token, at any temperature, and the draft changes only the speed.

use photofinish_protocol::Note;
use web_time::Instant;

use super::draft_length::DraftLength;
use crate::generate::answer::Answer;
use crate::{Backend, Error, Lane, Listener, TokenId, TokenSink};

impl<B: Backend> Lane<B> {
    /// Without a `drafter`, drafts are looked up in the text so far.
    pub(super) async fn speculate(
        &mut self,
        drafter: Option<&mut Self>,
        answer: &mut Answer<'_, impl Listener>,
    ) -> Result<(), Error> {
        let (mut ids, mut sampler) = (answer.tokenized.prompt_ids.clone(), answer.tokenized.sampler());
        let capacity = answer.tokenized.capacity();
        let reach = drafter.as_ref().map_or(capacity, |drafter| capacity.min(drafter.backend.sizes().context));
        let mut drafter = drafter.map(Lane::resume);
        if let Some((prefix, backend)) = drafter.as_mut().filter(|_| ids.len() < reach) {
            prefix.prefill(backend, &ids, answer.listener).await?;
        }
        let tokenizer = self.tokenizer.clone();
        let (prefix, backend) = self.resume();

        let (mut draft, mut draft_length, mut begun) = (Vec::new(), DraftLength::default(), Instant::now());
        loop {
            let known = ids.len();
            ids.extend(&draft);
            let mut logits = prefix.predict(backend, &ids, known - 1, answer.listener).await?;
            ids.truncate(known);
            let mut accepted = 0;
            for row in logits.chunks_mut(answer.tokenized.vocabulary) {
                ids.push(sampler.pick(row)?);
                if draft.get(accepted) != ids.last() {
                    break;
                }
                accepted += 1;
                if answer.tokenized.has_ended(&ids) {
                    break;
                }
            }
            draft_length.observe(accepted, draft.len(), begun.elapsed());
            let work = &mut answer.work;
            (work.drafted, work.accepted) = (work.drafted + draft.len(), work.accepted + accepted);
            work.total_tokens += draft.len() + ids.len() - known - accepted;
            work.sequential_tokens += 1 + if drafter.is_some() { draft.len() } else { 0 };
            let rejected = draft[accepted..].iter().map(|&id| tokenizer.spell(id)).collect();
            answer.listener.note(Note::Checked { accepted, rejected });
            if !answer.accept(&ids[known..]).await? {
                return Ok(());
            }

            // The pass adds one token of its own.
            let length = draft_length.length().min(reach.saturating_sub(ids.len() + 1));
            draft.clear();
            begun = Instant::now();
            match &mut drafter {
                Some((prefix, backend)) if length > 0 => {
                    let last = prefix.approach(backend, &ids, ids.len() - 1, answer.listener).await?;
                    backend.decode(&mut prefix.cache, last, sampler.clone(), length, &mut draft).await?;
                    prefix.record(last, &draft);
                }
                _ => draft.extend(look_up(&ids).take(length)),
            }
        }
    }
}

/// What came after the longest earlier match of the text's end. If that runs into the end, it repeats.
fn look_up(ids: &[TokenId]) -> impl Iterator<Item = TokenId> {
    const MATCH: std::ops::RangeInclusive<usize> = 2..=8;
    let matched = |end: usize| {
        ids[..end].iter().rev().zip(ids.iter().rev()).take(*MATCH.end()).take_while(|(one, other)| one == other).count()
    };
    let end = (1..ids.len()).max_by_key(|&end| matched(end)).filter(|&end| matched(end) >= *MATCH.start());
    ids[end.unwrap_or(ids.len())..].iter().copied().cycle()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_match_wins_and_then_the_latest() {
        let next = |ids: &[u32]| -> Vec<u32> {
            look_up(&ids.iter().copied().map(TokenId).collect::<Vec<_>>()).take(3).map(|id| id.0).collect()
        };
        assert_eq!(next(&[1, 2, 3, 4, 5, 9, 2, 3, 6, 1, 2, 3]), [4, 5, 9]);
        assert_eq!(next(&[2, 3, 4, 2, 3, 6, 7, 8, 2, 3]), [6, 7, 8]);
        assert_eq!(next(&[5, 1, 2, 1, 2]), [1, 2, 1]);
        assert!(next(&[1, 2, 3, 2]).is_empty() && next(&[1]).is_empty());
    }
}
