//! What a lane measures of itself: its limits, its pace, and the threads that it is fastest on.

use photofinish_protocol::bench::Limit;
use photofinish_protocol::{CompletionRequest, Prompt, Sampling, TokenId};
use web_time::Instant;

use crate::sampler::Sampler;
use crate::{Backend, Error, Lane, Listener, Output, SequenceInput, screen};

/// How often a second the work is done, given a way to do it several times.
async fn rate(
    seconds: f64,
    repeat: impl AsyncFn(usize) -> Result<(), Error>,
) -> Result<f64, Error> {
    let started = Instant::now();
    let mut done = 0;
    while started.elapsed().as_secs_f64() < seconds {
        // More and more at a time, so that waiting for a GPU's answer hardly counts.
        let more = 1 + done / 2;
        repeat(more).await?;
        done += more;
    }
    Ok(done as f64 / started.elapsed().as_secs_f64())
}

/// The best count of threads up to `most`, given the seconds that a turn takes on each. Cores
/// differ in speed, some share their units, and memory serves only so many. A prompt gains from
/// every thread, so fewer must clearly be faster.
async fn best_threads(
    most: usize,
    mut time: impl AsyncFnMut(usize) -> Result<f64, Error>,
) -> Result<usize, Error> {
    const ROUNDS: usize = 4;
    const SECONDS: f64 = 0.5;
    const MARGIN: f64 = 0.92;
    let mut counts: Vec<_> = [most, most * 3 / 4, most / 2, most / 4]
        .map(|count| (count.max(2), f64::INFINITY))
        .into();
    counts.dedup();
    let mut spent = 0.0;
    for round in 0..ROUNDS {
        for (count, least) in &mut counts {
            let seconds = time(*count).await?;
            *least = least.min(seconds);
            spent += seconds;
        }
        if round > 0 && spent > SECONDS {
            break;
        }
    }
    let best = counts
        .into_iter()
        .reduce(|best, next| if next.1 < best.1 * MARGIN { next } else { best });
    Ok(best.map_or(most, |best| best.0))
}

impl<B: Backend> Lane<B> {
    /// Takes the count of threads, up to `most`, on which it decodes fastest, and returns that.
    pub async fn fit_threads(&mut self, most: usize) -> Result<usize, Error> {
        /// A smaller model's tokens are too quick for a browser's clock.
        const LEAST_BYTES: u64 = 20_000_000;
        let most = self.set_threads(most);
        if most <= 2
            || self.backend.weight_bytes() < LEAST_BYTES
            || self.backend.spec().encoder.is_some()
        {
            return Ok(most);
        }
        let backend = &mut self.backend;
        let mut cache = B::Cache::default();
        let mut rows = Vec::new();
        let time = async |threads| {
            backend.set_threads(threads);
            let started = Instant::now();
            for _ in 0..2 {
                backend.restore(&mut cache, 0);
                let input = SequenceInput {
                    cache: &mut cache,
                    tokens: &[TokenId(0)],
                    outputs: 1,
                };
                backend
                    .run_into(&mut [input], Output::Logits, &mut rows)
                    .await?;
            }
            Ok(started.elapsed().as_secs_f64())
        };
        let best = best_threads(most, time).await?;
        Ok(self.set_threads(best))
    }

    /// How fast its weights can merely be read, and a prompt merely be multiplied, where the
    /// backend can tell.
    pub async fn measure_limit(&self) -> Result<Option<Limit>, Error> {
        const PROMPT_TOKENS: usize = 4;
        // The first pass wakes the threads, and has a browser optimize the code.
        let backend = &self.backend;
        let mut prompt_tokens_per_s = None;
        let Some(bytes) = backend.read_weights(1).await? else {
            return Ok(None);
        };
        if backend.multiply_without_reading(1) {
            let multiply =
                async |times| Ok(_ = backend.multiply_without_reading(times * PROMPT_TOKENS));
            prompt_tokens_per_s = Some(PROMPT_TOKENS as f64 * rate(0.08, multiply).await?);
        }
        let tokens_per_s = rate(0.2, async |times| {
            backend.read_weights(times).await.map(drop)
        })
        .await?;
        Ok(Some(Limit {
            bytes,
            tokens_per_s,
            dispatches: backend.dispatches_per_token(),
            prompt_tokens_per_s,
        }))
    }

    /// Its decode speed in tokens per second: the best of a few short runs, and of just one on a
    /// slow device. For an encoder, it is its passes over a short text.
    pub async fn pace(&mut self, listener: &mut impl Listener) -> Result<Option<f64>, Error> {
        const SECONDS: f64 = 0.4;
        if self.backend.spec().encoder.is_some() {
            let started = Instant::now();
            self.read_short_text().await?;
            return Ok(Some(1.0 / started.elapsed().as_secs_f64().max(1e-4)));
        }
        let started = Instant::now();
        let mut best = None::<f64>;
        for tokens in [6, 24, 24] {
            let request = CompletionRequest::plain(
                Prompt::Tokens(vec![TokenId(0)]),
                tokens,
                Sampling::READABLE,
            );
            let rate = self
                .time(&request, listener)
                .await?
                .timing
                .decode_tokens_per_s;
            best = best.into_iter().chain(rate).reduce(f64::max);
            if started.elapsed().as_secs_f64() > SECONDS {
                break;
            }
        }
        Ok(best)
    }

    async fn read_short_text(&mut self) -> Result<Vec<f32>, Error> {
        let positions: Vec<_> = (0..self.backend.sizes().context.min(32)).collect();
        let tokens = vec![TokenId(0); positions.len()];
        match self.backend.spec().gives_states() {
            true => self.backend.encode(&[&tokens]).await,
            false => self.backend.run_masked(&tokens, &positions, 1).await,
        }
    }

    /// Runs each kernel once, so that compiling them is not timed as part of an answer.
    pub async fn warm_up(&mut self) -> Result<(), Error> {
        if self.backend.spec().gives_states() {
            return self.read_short_text().await.map(drop);
        }
        let sizes = self.backend.sizes();
        for (prompt, limit) in [(20, 1), (2, 3)] {
            let tokens = vec![TokenId(0); prompt];
            if prompt + limit <= sizes.context {
                let sampler = Sampler::new(Sampling::READABLE, sizes.vocabulary, &tokens);
                let mut cache = B::Cache::default();
                let decoder = (&mut self.backend, self.screen.as_mut());
                screen::decode(
                    decoder,
                    &mut cache,
                    &tokens,
                    sampler,
                    limit,
                    &mut Vec::new(),
                )
                .await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fewer_threads_are_taken_only_where_they_are_clearly_faster() {
        let best = |most, seconds: fn(usize) -> f64| {
            // The first turn is disturbed.
            let mut delay = 1.0;
            pollster::block_on(best_threads(most, async |count| {
                Ok(seconds(count) + std::mem::take(&mut delay))
            }))
            .unwrap()
        };
        assert_eq!(best(8, |count| 0.1 / count as f64), 8);
        assert_eq!(
            best(8, |count| if count > 4 { 0.05 } else { 0.1 / count as f64 }),
            4
        );
        assert_eq!(best(6, |count| 0.02 + 0.0001 * count as f64), 6);
        assert_eq!(best(3, |count| 0.01 * count as f64), 2);
    }
}
