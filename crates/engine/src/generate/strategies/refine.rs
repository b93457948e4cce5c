//! Parallel-Distill-Refine (arXiv 2510.01123): parallel drafts, which the model condenses into a
//! workspace of bounded size. The next round's drafts, and at last the answer, see the prompt and
//! that workspace, and no earlier draft.

use photofinish_protocol::{CompletionRequest, Note, Prompt};

use super::{reword, tail, with_notes};
use crate::generate::answer::AnswerWriter;
use crate::{Backend, Error, Lane, Listener, Tokenizer};

/// A model that only continues text gets the drafts as tries at the prompt's end, and writes one
/// more.
fn condensing(prompt: &Prompt, drafts: &[String]) -> Prompt {
    let text = |text: &str| {
        let tries: String = drafts
            .iter()
            .map(|draft| format!("{}\n{}", draft.trim_end(), tail(text)))
            .collect();
        format!("{text}{tries}")
    };
    let chat = |asked: &str| {
        let list: String = drafts
            .iter()
            .map(|draft| format!("- {}\n", draft.trim()))
            .collect();
        format!(
            "{asked}\n\nHere are some draft answers:\n{list}\nSay briefly what the drafts agree \
             on."
        )
    };
    reword(prompt, false, text, chat)
}

/// Fails if the drafts cannot all be read at once.
pub(super) fn check_room(
    tokenizer: &Tokenizer,
    context: usize,
    request: &CompletionRequest,
    workspace: usize,
) -> Result<(), Error> {
    let drafts = request.strategy.width();
    let frame = tokenizer
        .encode_prompt(
            &condensing(&request.prompt, &vec![String::new(); drafts]),
            16 * context,
        )?
        .len();
    match drafts
        .saturating_mul(request.max_tokens)
        .saturating_add(frame + workspace)
    {
        tokens if tokens > context => Err(Error::DraftsTooLong {
            drafts,
            tokens,
            context,
        }),
        _ => Ok(()),
    }
}

impl<B: Backend> Lane<B> {
    pub(super) async fn refine(
        &mut self,
        rounds: usize,
        drafts: usize,
        workspace: usize,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        let prompt = self.spoken(answer.tokenized.request)?;
        let mut tokenized = answer.tokenized.clone();
        for round in 0..rounds {
            self.sample(&tokenized, round * drafts..(round + 1) * drafts, answer)
                .await?;
            let mut summary = self.retokenize(
                &tokenized,
                &condensing(&prompt, &answer.work.samples),
                workspace,
            )?;
            // The workspace is in words, whatever the answer's schema.
            summary.guide = None;
            let (notes, tokens) = self.write_hidden(&summary, answer.listener).await?;
            answer.count([tokens]);
            tokenized = self.retokenize(
                &tokenized,
                &with_notes(&prompt, "Notes", &notes),
                tokenized.limit,
            )?;
            answer.listener.note(Note::Wrote(notes.clone()));
            answer.work.notes = Some(notes);
        }
        self.stream(&tokenized, answer).await
    }
}
