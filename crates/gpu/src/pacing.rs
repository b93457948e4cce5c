//! Streams tokens from a GPU that feeds itself, and times it truly however late its answers come.

use std::ops::Range;

use photofinish_engine::{Error, TokenId, TokenSink};

use crate::backlog::{Backlog, Readback};

/// What is assumed of a GPU until it has been seen at work.
pub const GUESSED_TOKENS_PER_S: f64 = 100.0;
/// The lead is read back in this many bursts, so that it is topped up before it has run far down.
const BURSTS: f64 = 8.0;
/// A burst is also what the page gets at once, and its dispatches are one submit's worth of the
/// host's time.
const MAX_BURST: usize = 32;
/// A timed run lasts this many lags, so that the wait for its last token is under a tenth of it.
const LAGS_TIMED: f64 = 13.0;
/// Firefox's tick. A longer wait means that the GPU was busy with something else.
const MAX_LAG: f64 = 0.11;

/// A sequence whose token 0 has been picked. Step `n` runs token `n − 1`, and picks token `n`.
pub trait Sequence {
    /// Queues these steps, which are the next ones, and sends for their picks.
    fn queue(&mut self, steps: Range<usize>) -> Result<Readback, Error>;

    /// Makes step 1 the next again.
    fn rewind(&mut self);

    /// Sends for an answer that needs no work.
    fn ping(&self) -> Readback;
}

/// Gives the sink tokens 1 to `limit − 1`, and leaves the GPU idle, so that whatever runs next is
/// timed fairly.
pub async fn stream(
    sequence: &mut impl Sequence,
    backlog: &mut Backlog,
    limit: usize,
    sink: &mut impl TokenSink,
) -> Result<(), Error> {
    let deliver = async |ids: Vec<u32>| {
        sink.accept(&ids.into_iter().map(TokenId).collect::<Vec<_>>())
            .await
    };
    let steps = limit - 1;
    let mut lead_rate = backlog.rate();
    let mut seconds = run_laps(sequence, backlog, steps, 1, deliver).await?;
    if sink.is_timed() || backlog.lag == 0.0 {
        backlog.lag = lag(backlog, || sequence.ping()).await?;
    }
    let mut rate = steps as f64 / seconds;
    let is_sound = |backlog: &Backlog, lead_rate, rate, seconds| {
        seconds >= LAGS_TIMED * backlog.lag && backlog.kept_up(lead_rate, rate)
    };
    if !sink.is_timed() || steps == 0 || is_sound(backlog, lead_rate, rate, seconds) {
        return Ok(());
    }

    // The run was too short for this browser's clockwork, or the GPU may have waited for work. The
    // same steps are run again and again without a gap.
    loop {
        lead_rate = backlog.rate();
        let laps = (1.15 * lead_rate.max(rate) * LAGS_TIMED * backlog.lag / steps as f64)
            .ceil()
            .max(1.0) as usize;
        sequence.rewind();
        seconds = run_laps(sequence, backlog, steps, laps, async |_| {
            sink.accept(&[]).await.map(|_| true)
        })
        .await?;
        rate = (laps * steps) as f64 / seconds;
        if is_sound(backlog, lead_rate, rate, seconds) {
            sink.set_rate(rate);
            return Ok(());
        }
    }
}

/// The seconds that an answer takes from an idle GPU. Right after another, it is a whole tick where
/// they come on one.
pub async fn lag(backlog: &Backlog, ping: impl Fn() -> Readback) -> Result<f64, Error> {
    let mut least = MAX_LAG;
    for _ in 0..2 {
        let started = (backlog.clock)();
        ping().await?;
        least = least.min((backlog.clock)() - started);
    }
    // A browser's clock is coarse, and can stand still.
    Ok(least.max(1e-4))
}

/// Tokens are recorded in pairs, and an odd one costs the host far more.
fn burst_length(backlog: &Backlog) -> usize {
    match (backlog.lead() / BURSTS).ceil() as usize {
        ..=1 => 1,
        tokens => tokens.next_multiple_of(2).min(MAX_BURST),
    }
}

/// Runs steps 1 to `steps`, `laps` times over or until no more are wanted, and returns the seconds
/// that took.
async fn run_laps(
    sequence: &mut impl Sequence,
    backlog: &mut Backlog,
    steps: usize,
    laps: usize,
    mut deliver: impl AsyncFnMut(Vec<u32>) -> Result<bool, Error>,
) -> Result<f64, Error> {
    let started = (backlog.clock)();
    let mut queued = 0;
    let mut arrived = started;
    let outcome = async {
        loop {
            while queued < laps * steps && !backlog.is_full() {
                let done = queued % steps;
                if done == 0 && queued > 0 {
                    sequence.rewind();
                }
                let burst = burst_length(backlog).min(steps - done);
                backlog.add(burst as f64);
                backlog.expect(sequence.queue(done + 1..done + 1 + burst)?);
                queued += burst;
            }
            let Some(ids) = backlog.next().await? else {
                return Ok(());
            };
            arrived = (backlog.clock)();
            if !deliver(ids).await? {
                return Ok(());
            }
        }
    };
    let outcome: Result<(), Error> = outcome.await;
    outcome
        .and(backlog.drain().await)
        .map(|_| arrived - started)
}

#[cfg(test)]
mod tests;
