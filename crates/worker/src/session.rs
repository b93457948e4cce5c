//! Serves the page's requests on one lane, whichever backend it has.

use photofinish_engine::lens::{self, Reading};
use photofinish_engine::{Backend, Description, Device, Error, Lane, Listener, Precision, TokenId};
use photofinish_protocol::{Failure, Loaded, ModelSource, Reply, Request, StreamedToken};

use crate::download::Hub;
use crate::port::{Port, post};

/// Answers requests until the page ends the worker. The first request must be `Load`.
pub fn serve<D: Device>(open: impl AsyncFn(Precision) -> Result<D, Error> + 'static) {
    wasm_bindgen_futures::spawn_local(async move {
        let mut port = Port::open();
        let mut session: Option<Session<D::Backend>> = None;
        while let Some(request) = port.next().await {
            let reply = match (request, &mut session) {
                (Request::Load { source, precision }, None) => load(&open, &source, precision).await.map(|lane| {
                    let weight_bytes = lane.backend.weight_bytes();
                    session = Some(Session { lane, reading: None });
                    Reply::Loaded(Loaded { weight_bytes })
                }),
                (request, Some(session)) => session.answer(request, &mut port).await,
                (_, None) => Ok(out_of_turn()),
            };
            post(&reply.unwrap_or_else(|error| match error {
                Error::Stopped => Reply::Stopped,
                other => Reply::Failed(other.into()),
            }));
        }
    });
}

fn out_of_turn() -> Reply {
    Reply::Failed(Failure::Lane("A lane got a request out of turn. Press Race to load it again.".into()))
}

/// The device comes first, so that a GPU that fails its self-check costs no download.
async fn load<D: Device>(
    open: &impl AsyncFn(Precision) -> Result<D, Error>,
    source: &ModelSource,
    precision: Precision,
) -> Result<Lane<D::Backend>, Error> {
    let device = open(precision).await?;
    let mut hub = Hub::new(source);
    let mut lane = Description::read(&mut hub).await?.load(&mut hub, device, precision).await?;
    lane.warm_up().await?;
    Ok(lane)
}

struct Session<B: Backend> {
    lane: Lane<B>,
    /// The lens's place in its sequence.
    reading: Option<Reading<B>>,
}

impl<B: Backend> Session<B> {
    async fn answer(&mut self, request: Request, port: &mut Port) -> Result<Reply, Error> {
        Ok(match request {
            Request::Generate { prompt, max_tokens, sampling } => {
                self.reading = None;
                let mut page = Page { port, streams: true };
                Reply::Generated(self.lane.generate(&prompt, max_tokens, sampling, &mut page).await?)
            }
            Request::Time { prompt, tokens, sampling } => {
                Reply::Timed(self.lane.time(&prompt, tokens, sampling, &mut Page { port, streams: false }).await?)
            }
            Request::Predict { ids, from, to } => {
                Reply::Predicted(bytemuck::cast_slice(&self.predict(&ids, from, to).await?).to_vec())
            }
            Request::Score { ids, from, to, reference } => {
                let logits = self.predict(&ids, from, to).await?;
                let reference: Vec<f32> = bytemuck::pod_collect_to_vec(&reference);
                Reply::Scored(lens::score(&reference, &logits, self.lane.backend.decoder().vocabulary)?)
            }
            Request::Load { .. } | Request::Stop => out_of_turn(),
        })
    }

    async fn predict(&mut self, ids: &[TokenId], from: usize, to: usize) -> Result<Vec<f32>, Error> {
        let backend = &mut self.lane.backend;
        let reading = match self.reading.take().filter(|reading| reading.capacity() >= ids.len()) {
            Some(reading) => reading,
            None => Reading::new(backend, ids.len())?,
        };
        self.reading.insert(reading).predict(backend, &ids[..to], from).await
    }
}

struct Page<'a> {
    port: &'a mut Port,
    streams: bool,
}

impl Listener for Page<'_> {
    async fn hear(&mut self, tokens: Vec<StreamedToken>) -> Result<(), Error> {
        if self.streams && !tokens.is_empty() {
            post(&Reply::Tokens(tokens));
        }
        self.port.breathe().await
    }
}
