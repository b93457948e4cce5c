//! Where a recurrent model's cache can go back to. A recurrence overwrites its state, so that is
//! only to the copies that were made of it.

/// The earliest, which is usually at the end of a system prompt, and the latest two.
pub const MOST_SNAPSHOTS: usize = 3;

#[derive(Clone)]
pub struct Snapshots<S> {
    /// With how many tokens each has read, the earliest first.
    saved: Vec<(usize, S)>,
    /// Whether a pass has changed the states and then not ended.
    pub is_torn: bool,
}

impl<S> Default for Snapshots<S> {
    fn default() -> Self {
        Self {
            saved: Vec::new(),
            is_torn: false,
        }
    }
}

impl<S> Snapshots<S> {
    pub fn save<E>(&mut self, tokens: usize, copy: impl FnOnce() -> Result<S, E>) -> Result<(), E> {
        if tokens > self.saved.last().map_or(0, |&(latest, _)| latest) {
            if self.saved.len() == MOST_SNAPSHOTS {
                self.saved.remove(1);
            }
            self.saved.push((tokens, copy()?));
        }
        Ok(())
    }

    /// As `Backend::restore`, for a cache of `held` tokens. `put` takes the states that it goes
    /// back to. At 0 tokens it gets none, since a sequence's first token ignores them.
    pub fn restore(&mut self, held: usize, tokens: usize, put: impl FnOnce(&S)) -> usize {
        if !std::mem::take(&mut self.is_torn) && tokens >= held {
            return held;
        }
        self.saved.retain(|&(saved, _)| saved <= tokens.min(held));
        self.saved.last().map_or(0, |(saved, states)| {
            put(states);
            *saved
        })
    }
}
