//! Keeps the stored copy of a model that is not pinned the same as what its server has.
//!
//! The next version comes together beside the stored copy, and takes its place only once all of it
//! has come and can be read. So a cut or a bad upload leaves the stored copy as it was.

use super::download::Standing;
use super::source::{Consumer, Files, repairing};
use crate::{Description, Error};

/// A model's files in the caller's storage. Nobody else may update it meanwhile.
pub trait StoredCopy: Files {
    /// Asks about all the stored files that can change at once, and gives each one's name.
    async fn standings(&mut self) -> Vec<(String, Standing)>;

    /// The same model in a place beside this one. That has no whole file yet, but can have a
    /// download to go on from.
    async fn staging(&mut self) -> Self;

    async fn drop_staging(&mut self);

    /// Drops all its files but the `kept` ones, and whatever was prepared from any, and takes in
    /// those of the staging place.
    async fn replace(&mut self, kept: &[String]) -> Result<(), Error>;
}

/// `title` is what the notices call the model. It fails only if the work was called off.
pub async fn update(
    copy: &mut impl StoredCopy,
    title: &str,
    tell: impl Fn(String),
) -> Result<(), Error> {
    let standings = copy.standings().await;
    let has = |wanted| standings.iter().any(|(_, standing)| *standing == wanted);
    let has_changed = has(Standing::Changed) || (has(Standing::Gone) && has(Standing::Same));
    if !has_changed {
        if has(Standing::Gone) {
            tell(format!(
                "{title} is no longer on its server, so the stored copy is used."
            ));
        } else if has(Standing::Same) && !has(Standing::Unknown) {
            copy.drop_staging().await;
        }
        return Ok(());
    }
    let unchanged = standings
        .into_iter()
        .filter(|(_, standing)| *standing == Standing::Same)
        .map(|(name, _)| name);
    match take_next_version(copy, unchanged.collect()).await {
        Ok(()) => tell(format!(
            "{title} had changed on its server, and the new version has replaced the stored one."
        )),
        Err(error @ (Error::Stopped | Error::Removed(_))) => return Err(error),
        Err(error) => tell(format!(
            "{title} has changed on its server, but the stored copy is used, as the new one \
             failed: {error}"
        )),
    }
    Ok(())
}

async fn take_next_version<C: StoredCopy>(
    copy: &mut C,
    unchanged: Vec<String>,
) -> Result<(), Error> {
    let staging = copy.staging().await;
    let mut next = NextVersion {
        stored: copy,
        staging,
        unchanged,
    };
    repairing(
        async || {
            Description::read(&mut next)
                .await?
                .check_weights(&mut next)
                .await
        },
        drop,
    )
    .await?;
    next.stored.replace(&next.unchanged).await
}

/// Reads what is unchanged from the stored copy, and downloads the rest.
struct NextVersion<'a, C> {
    stored: &'a mut C,
    staging: C,
    unchanged: Vec<String>,
}

impl<C: Files> Files for NextVersion<'_, C> {
    async fn read(&mut self, name: &str, consumer: &mut impl Consumer) -> Result<(), Error> {
        let is_unchanged = self.unchanged.iter().any(|file| file == name);
        let place = if is_unchanged {
            &mut *self.stored
        } else {
            &mut self.staging
        };
        let read = place.read(name, consumer).await;
        if matches!(read, Err(Error::Stored { .. })) {
            self.unchanged.retain(|file| file != name);
        }
        read
    }

    /// The next version can have files that the stored one lacks, so each is asked for.
    async fn holds(&mut self, _: &str) -> bool {
        false
    }

    fn gguf(&self) -> Option<String> {
        self.stored.gguf()
    }
}
