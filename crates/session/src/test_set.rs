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

pub async fn answer_row<B: Backend>(
    lane: &mut Lane<B>,
    row: &SetRow,
    listener: &mut impl Listener,
) -> Result<Completion, Error> {
    lane.complete(&row.request, listener)
        .await
        .map_err(|error| blame_row(error, row))
}

fn blame_row(error: Error, row: &SetRow) -> Error {
    let is_the_rows = match error {
        Error::EmptyPrompt
        | Error::PromptTooLong { .. }
        | Error::PromptTooLarge { .. }
        | Error::MessageTooLong { .. }
        | Error::DraftsTooLong { .. }
        | Error::TokenWithoutRow(_)
        | Error::CacheFull { .. }
        | Error::Remote(_) => true,
        Error::Template(_) | Error::NoTemplate => row.has_own_messages,
        Error::Constraint(_) => row.has_own_choices,
        _ => false,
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
