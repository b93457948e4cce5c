//! Work that the GPU has been given and has not yet been heard to finish.
//!
//! With too little of it the GPU idles while an answer travels, which takes under a millisecond in
//! one browser and 100 ms in another. With too much, Stop has to wait, since nothing can be taken
//! back. So it is held to a span of time.

use std::collections::VecDeque;

use photofinish_engine::Error;

use crate::BoxedFuture;

/// Words on their way from the GPU. They are sent for when it is made, and it must be awaited.
pub type Readback = BoxedFuture<'static, Vec<u32>>;

/// Seconds since any fixed moment.
pub type Clock = fn() -> f64;

/// How long the host may be busy elsewhere before the GPU runs dry, in seconds.
const SLACK: f64 = 0.03;
/// The shortest time that the GPU's speed is judged over.
const WINDOW: f64 = 0.01;

/// Work, in any one unit, and the seconds that it took.
#[derive(Clone, Copy, Default)]
struct Progress {
    work: f64,
    seconds: f64,
}

pub struct Backlog {
    pub clock: Clock,
    /// The seconds that an answer takes to come when the GPU has nothing else to do.
    pub lag: f64,
    /// Each with the work that it reports the end of.
    waiting: VecDeque<(f64, Readback)>,
    /// Since the last readback was sent for.
    unreported: f64,
    /// When the GPU was last heard from, or was given work after a rest.
    heard: f64,
    /// When anything last happened.
    touched: f64,
    window: Progress,
    /// Of all earlier windows, each counting half as much as the next.
    past: Progress,
}

impl Backlog {
    /// `guess` is the work in a second, until that has been seen.
    pub fn new(clock: Clock, guess: f64) -> Self {
        let past = Progress {
            work: guess * 1e-4,
            seconds: 1e-4,
        };
        let window = Progress::default();
        Self {
            clock,
            lag: 0.0,
            waiting: VecDeque::new(),
            unreported: 0.0,
            heard: 0.0,
            touched: 0.0,
            window,
            past,
        }
    }

    /// Work in a second, lately. If the GPU ran dry it is too low, but then the lead that follows
    /// from it grows.
    pub fn rate(&self) -> f64 {
        self.past.work / self.past.seconds
    }

    fn horizon(&self) -> f64 {
        1.7 * self.lag + SLACK
    }

    /// The work that keeps the GPU busy.
    pub fn lead(&self) -> f64 {
        self.rate() * self.horizon()
    }

    /// Whether the lead for the `assumed` rate kept busy a GPU that was then `seen` to have
    /// another. One that runs dry does its whole lead in little more than a lag.
    pub fn kept_up(&self, assumed: f64, seen: f64) -> bool {
        1.75 * self.lag * seen < assumed * self.horizon()
    }

    pub fn unreported(&self) -> f64 {
        self.unreported
    }

    /// One answer is always on its way behind the one that is awaited, however slow the GPU.
    pub fn is_full(&self) -> bool {
        self.waiting.len() > 1
            && self.waiting.iter().map(|waiting| waiting.0).sum::<f64>() >= self.lead()
    }

    /// Notes work that is about to be queued.
    pub fn add(&mut self, work: f64) {
        let now = (self.clock)();
        let has_rested = now - self.touched > self.horizon();
        if has_rested {
            // Nobody saw when that work ended.
            for waiting in &mut self.waiting {
                waiting.0 = 0.0;
            }
            self.unreported = 0.0;
        }
        if has_rested || (self.waiting.is_empty() && self.unreported == 0.0) {
            self.heard = now;
        }
        self.touched = now;
        self.unreported += work;
    }

    /// This readback reports the end of all the work so far.
    pub fn expect(&mut self, readback: Readback) {
        self.touched = (self.clock)();
        self.waiting
            .push_back((std::mem::take(&mut self.unreported), readback));
    }

    /// Waits for the oldest readback, if there is one.
    pub async fn next(&mut self) -> Result<Option<Vec<u32>>, Error> {
        let Some((work, readback)) = self.waiting.pop_front() else {
            return Ok(None);
        };
        let words = readback.await?;
        let now = (self.clock)();
        self.window = Progress {
            work: self.window.work + work,
            seconds: self.window.seconds + now - self.heard,
        };
        self.heard = now;
        self.touched = now;
        // Answers that were held back come all at once, so a window must be as long as they are
        // held.
        if self.window.seconds >= WINDOW.max(0.9 * self.lag) && self.window.work > 0.0 {
            let Progress { work, seconds } = std::mem::take(&mut self.window);
            self.past = Progress {
                work: self.past.work / 2.0 + work,
                seconds: self.past.seconds / 2.0 + seconds,
            };
        }
        Ok(Some(words))
    }

    /// Waits for every readback, and returns the newest.
    pub async fn drain(&mut self) -> Result<Vec<u32>, Error> {
        let mut newest = Ok(Vec::new());
        while let Some(words) = self.next().await.transpose() {
            newest = newest.and(words);
        }
        newest
    }
}
