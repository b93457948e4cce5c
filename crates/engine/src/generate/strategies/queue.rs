//! Serves a queue of requests in static or continuous batches.

use photofinish_protocol::{Note, Queue, Served, Strategy};
use web_time::Instant;

use super::batch::{Sequence, advance};
use crate::{Backend, Error, Lane, Listener};

impl<B: Backend> Lane<B> {
    /// `room` is the bytes that a batch's caches may take.
    pub async fn serve(
        &mut self,
        queue: &Queue,
        room: u64,
        listener: &mut impl Listener,
    ) -> Result<Vec<Served>, Error> {
        self.set_experts(None)?;
        let started = Instant::now();
        let briefs = queue
            .requests
            .iter()
            .map(|request| self.tokenize(request, true))
            .collect::<Result<Vec<_>, _>>()?;
        let width = queue.width.clamp(1, Strategy::MAX_BATCH);
        let longest = briefs
            .iter()
            .map(|tokenized| tokenized.capacity())
            .max()
            .unwrap_or(0);
        self.backend
            .spec()
            .check_batch(width.min(briefs.len()), longest, room)?;

        let mut served = vec![Served::default(); briefs.len()];
        let mut waiting = briefs
            .into_iter()
            .enumerate()
            .filter(|(_, tokenized)| tokenized.limit > 0);
        // The batch, and the request that each of its sequences is.
        let mut batch = Vec::new();
        let mut requests = Vec::new();
        let mut logits = Vec::new();
        loop {
            if queue.is_continuous || batch.is_empty() {
                for (request, tokenized) in waiting.by_ref().take(width - batch.len()) {
                    batch.push(Sequence::new(tokenized));
                    requests.push(request);
                }
            }
            if batch.is_empty() {
                return Ok(served);
            }
            let written = advance((&mut self.backend, None), &mut batch, &mut logits).await?;
            let at_ms = started.elapsed().as_secs_f64() * 1000.0;
            listener.note(Note::Stepped {
                at_ms,
                requests: written.iter().map(|&place| requests[place]).collect(),
            });
            for &place in written.iter().rev() {
                if batch[place].ids.len() == 1 {
                    served[requests[place]].first_ms = at_ms;
                }
                if batch[place].is_over() {
                    let request = &mut served[requests.remove(place)];
                    request.ids = batch.remove(place).ids;
                    request.last_ms = at_ms;
                }
            }
            listener.on_tokens(Vec::new()).await?;
        }
    }
}
