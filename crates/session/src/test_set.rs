//! Checks and answers the rows of a test set. An error that is a row's own names its line.

use photofinish_engine::{Backend, Completion, Error, Lane, Listener};
use photofinish_protocol::SetRow;

use crate::{Session, Source};

impl<S: Source> Session<S> {
    /// Like `check`.
    pub async fn check_rows(
        &mut self,
        rows: impl IntoIterator<Item = SetRow>,
    ) -> Result<(), Error> {
        for row in rows {
            self.check(&row.request)
                .await
                .map_err(|error| blame_row(error, &row))?;
        }
        Ok(())
    }
}

/// `room` is the bytes that a batch's caches may take.
pub async fn answer_rows<B: Backend>(
    lane: &mut Lane<B>,
    rows: &[SetRow],
    room: u64,
    listener: &mut impl Listener,
) -> Result<Vec<Completion>, Error> {
    let requests: Vec<_> = rows.iter().map(|row| &row.request).collect();
    match lane.complete_together(&requests, room, listener).await {
        Ok(Some(answers)) => return Ok(answers),
        Err(error) if !is_of_a_row(&error) => return Err(error),
        // One by one, they show which of them is at fault.
        Ok(None) | Err(_) => {}
    }
    let mut answers = Vec::new();
    for row in rows {
        let answer = lane.complete(&row.request, listener).await;
        answers.push(answer.map_err(|error| blame_row(error, row))?);
    }
    Ok(answers)
}

fn is_of_a_row(error: &Error) -> bool {
    matches!(
        error,
        Error::EmptyPrompt
            | Error::PromptTooLong { .. }
            | Error::PromptTooLarge { .. }
            | Error::MessageTooLong { .. }
            | Error::DraftsTooLong { .. }
            | Error::TokenWithoutRow(_)
            | Error::CacheFull { .. }
            | Error::Remote(_)
    )
}

fn blame_row(error: Error, row: &SetRow) -> Error {
    let is_the_rows = match error {
        Error::Template(_) | Error::NoTemplate => row.has_own_messages,
        Error::Constraint(_) => row.has_own_choices,
        _ => is_of_a_row(&error),
    };
    if is_the_rows {
        Error::InRow {
            line: row.line,
            cause: Box::new(error),
        }
    } else {
        error
    }
}
