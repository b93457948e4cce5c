//! The text that a student learns from, and the text that it is tested on.

use photofinish_engine::{Backend, Error};
use photofinish_search::{Texts, Window, Writer};

/// The tokens of one step of the optimizer, about.
pub const STEP_TOKENS: usize = 512;

pub struct Lessons<B: Backend> {
    source: Source<B>,
    /// It is never trained on.
    pub held_out: Vec<Window>,
    /// The number of a round, and its windows.
    round: Option<(u64, Vec<Window>)>,
}

enum Source<B: Backend> {
    Given(Vec<Window>),
    Written(Box<Writer<B>>),
}

impl<B: Backend> Lessons<B> {
    /// `None` with fewer than two windows of two tokens.
    pub fn given(windows: Vec<Window>) -> Option<Self> {
        let (held_out, others) = Texts::hold_out(windows);
        (!others.is_empty()).then_some(Self {
            source: Source::Given(others),
            held_out,
            round: None,
        })
    }

    /// The held-out text is the same for every seed.
    pub async fn written(mut writer: Writer<B>) -> Result<Self, Error> {
        let mut written = writer.write(u64::MAX).await?;
        let mut tokens = 0;
        for window in &mut written {
            window.truncate(Texts::HELD_OUT / 8);
        }
        written.retain(|window| {
            tokens += window.len();
            window.len() > 1 && tokens - window.len() < Texts::HELD_OUT
        });
        if written.is_empty() {
            return Err(Error::Unmade(
                "This model writes too little to learn from. Give it a text.".into(),
            ));
        }
        Ok(Self {
            source: Source::Written(writer.into()),
            held_out: written,
            round: None,
        })
    }

    /// The user's text, if it is that.
    pub fn text(&self) -> Option<&[Window]> {
        if let Source::Given(windows) = &self.source {
            Some(windows)
        } else {
            None
        }
    }

    /// The windows of a step. `place` is the round and the window in it that come next, and goes
    /// on.
    pub(crate) async fn next(
        &mut self,
        seed: u32,
        place: &mut (u64, usize),
    ) -> Result<Vec<Window>, Error> {
        let mut step = Vec::new();
        let mut tokens = 0;
        while tokens < STEP_TOKENS * 7 / 8 {
            let round = match self.round.take().filter(|round| round.0 == place.0) {
                Some(round) => round.1,
                None => self.source.round(u64::from(seed) << 32 | place.0).await?,
            };
            if let Some(window) = self.round.insert((place.0, round)).1.get(place.1) {
                tokens += window.len();
                place.1 += 1;
                step.push(window.clone());
            } else {
                *place = (place.0 + 1, 0);
            }
        }
        Ok(step)
    }
}

impl<B: Backend> Source<B> {
    async fn round(&mut self, seed: u64) -> Result<Vec<Window>, Error> {
        let mut windows = match self {
            Self::Given(windows) => windows.clone(),
            Self::Written(writer) => writer.write(seed).await?,
        };
        // `usize` would give another order in 32-bit WebAssembly.
        let mut random = fastrand::Rng::with_seed(seed);
        windows.sort_by_cached_key(|_| random.u64(..));
        Ok(windows)
    }
}
