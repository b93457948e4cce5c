//! Serves a client's requests on one lane, whichever backend it has.

use std::rc::Rc;

use js_sys::Reflect;
use photofinish_engine::screen::Sketch;
use photofinish_engine::{
    Backend, Device, Error, Lane, Listener, Pause, Precision, Recipe, Sizes, lens,
};
use photofinish_protocol::requests::{
    AnswerRows, BestThreads, Check, CheckRows, Compare, Cut, Dissect, Forget, Generate, Halve,
    Load, Open, Pace, PlanComparison, Probe, Read, Reading, Route, Serve, Threads, Time,
    TimeUnscreened, Tune, Update, WarmUp,
};
use photofinish_protocol::{
    AnyRequest, BackendKind, Failure, FailureCode, Loaded, News, Note, Outline, Partner, Reply,
    Request, StreamedToken,
};
use photofinish_session::{PlannedComparison, Session, answer_rows, tune, warm_up, weight_bytes};

use crate::download::Hub;
use crate::port::{Port, post, scope, tell};
use crate::prefixes::StoredPrefixes;
use crate::source::open_model;
use crate::threads;
use crate::tunings::Tunings;
use crate::update::update;
use crate::yielding::Yield;

pub fn serve_on_cpu() {
    serve(BackendKind::Cpu, async || Ok(photofinish_cpu::CpuDevice));
}

/// Answers requests until the client ends the worker.
pub fn serve<D: Device>(
    backend: BackendKind,
    open_device: impl AsyncFn() -> Result<D, Error> + 'static,
) {
    wasm_bindgen_futures::spawn_local(async move {
        let mut port = Port::open(if backend.is_on_gpu() {
            gpu_crash
        } else {
            cpu_crash
        });
        let mut server: Option<Server<D>> = None;
        while let Some(request) = port.next().await {
            let outcome = match (request, &mut server) {
                (request, Some(server)) => server.answer(request).await,
                (AnyRequest::Update(Update(source)), None) => {
                    update(*source).await.map(Update::reply)
                }
                (AnyRequest::Open(request), None) => {
                    let opened =
                        Server::open(request, backend, &open_device, port.yielder.clone()).await;
                    opened
                        .and_then(|opened| server.insert(opened).outline())
                        .map(Open::reply)
                }
                (_, None) => Err(Error::OutOfOrder),
            };
            post(&outcome.unwrap_or_else(|error| reply_to_error(error, backend)));
        }
    });
}

fn gpu_crash(cause: &str) -> Failure {
    Error::Gpu(format!("its worker crashed ({cause})")).into()
}

fn cpu_crash(cause: &str) -> Failure {
    Failure::new(FailureCode::Crash, format!("A lane crashed ({cause})."))
}

fn reply_to_error(error: Error, backend: BackendKind) -> Reply {
    match error {
        Error::Stopped => Reply::Stopped,
        // If the weights are at fault, the CPU will say so.
        Error::NotFinite if backend.is_on_gpu() => {
            Reply::Failed(Error::Gpu("its results were not finite".into()).into())
        }
        other => Reply::Failed(other.into()),
    }
}

/// What the weights leave for a batch, of 32-bit WebAssembly's memory and of half the device's, if
/// the browser tells that.
fn batch_room(outline: &Outline) -> u64 {
    /// The page lets a visitor try lanes that seem too large, so a small batch is never refused.
    const LEAST: u64 = 100_000_000;
    let gibibytes = Reflect::get(&scope().navigator(), &"deviceMemory".into())
        .ok()
        .and_then(|size| size.as_f64());
    let memory = (gibibytes.unwrap_or(8.0).min(8.0) * f64::from(1 << 29)) as u64;
    memory
        .saturating_sub(outline.peak_bytes)
        .clamp(LEAST, Sizes::BATCH_BYTES)
}

/// A worker's state once its model is open.
struct Server<D: Device> {
    backend: BackendKind,
    device: D,
    session: Session<Hub>,
    precision: Precision,
    yielder: Rc<Yield>,
    comparison: Option<PlannedComparison>,
    /// Once it has been measured.
    best_threads: Option<usize>,
    lane: Option<Lane<D::Backend>>,
}

impl<D: Device> Server<D> {
    async fn open(
        request: Open,
        backend: BackendKind,
        open_device: &impl AsyncFn() -> Result<D, Error>,
        yielder: Rc<Yield>,
    ) -> Result<Self, Error> {
        let device = open_device().await?;
        let model = open_model(*request.source).await?;
        let partner = match request.partner {
            Some(partner) => Some(partner.open(open_model).await?),
            None => None,
        };
        let mut session = match partner {
            Some(Partner::Local {
                model: reference, ..
            }) if request.is_comparison => Session::comparing(model, reference),
            partner => Session::new(model, &request.strategy, partner)?,
        };
        session.shortcuts = request.shortcuts;
        let precision = request.precision;
        Ok(Self {
            backend,
            device,
            session,
            precision,
            yielder,
            comparison: None,
            best_threads: None,
            lane: None,
        })
    }

    fn outline(&mut self) -> Result<Outline, Error> {
        let outline = self.session.outline(self.precision, self.backend)?;
        self.session.batch_room = batch_room(&outline);
        Ok(outline)
    }

    async fn answer(&mut self, request: AnyRequest) -> Result<Reply, Error> {
        // A removal ends only the loading that it meets.
        if self.lane.is_some() {
            self.session.model.files.forget_removal();
        }
        match request {
            AnyRequest::Halve(_) if self.lane.is_none() => self.halve().map(Halve::reply),
            AnyRequest::Load(_) if self.lane.is_none() => self.load().await.map(Load::reply),
            AnyRequest::Check(Check(request)) => {
                let checked = self.session.check(&request).await;
                self.equip();
                checked.map(Check::reply)
            }
            AnyRequest::CheckRows(CheckRows(rows)) => {
                let checked = self.session.check_rows(rows).await;
                self.equip();
                checked.map(CheckRows::reply)
            }
            AnyRequest::PlanComparison(request) => {
                self.comparison = Some(
                    self.session
                        .plan_comparison(self.precision, request)
                        .await?,
                );
                Ok(PlanComparison::reply(()))
            }
            AnyRequest::BestThreads(BestThreads(most)) => {
                self.fit_threads(most).await.map(BestThreads::reply)
            }
            AnyRequest::Dissect(request) => self.dissect(request).await.map(Dissect::reply),
            AnyRequest::Compare(_) => self.compare().await.map(Compare::reply),
            other => self.answer_on_lane(other).await,
        }
    }

    async fn answer_on_lane(&mut self, request: AnyRequest) -> Result<Reply, Error> {
        let lane = self.lane.as_mut().ok_or(Error::OutOfOrder)?;
        let quiet = &mut Forwarder {
            yielder: &self.yielder,
            streams: false,
        };
        let streaming = &mut Forwarder {
            yielder: &self.yielder,
            streams: true,
        };
        Ok(match request {
            AnyRequest::WarmUp(_) => WarmUp::reply(warm_up(lane).await?),
            AnyRequest::Tune(Tune { forced }) => {
                Tune::reply(tune(&self.device, lane, &Tunings, forced).await?)
            }
            AnyRequest::Threads(Threads(count)) => {
                Threads::reply(lane.set_threads(threads::start(count).await))
            }
            AnyRequest::Pace(_) => Pace::reply(lane.pace(quiet).await?),
            AnyRequest::Probe(_) => Probe::reply(lane.measure_limit().await?),
            AnyRequest::Generate(Generate(request)) => {
                Generate::reply(lane.complete(&request, streaming).await?)
            }
            AnyRequest::AnswerRows(AnswerRows(rows)) => {
                AnswerRows::reply(answer_rows(lane, &rows, self.session.batch_room, quiet).await?)
            }
            AnyRequest::Time(Time(request)) => Time::reply(lane.time(&request, quiet).await?),
            AnyRequest::TimeUnscreened(TimeUnscreened(request)) => {
                TimeUnscreened::reply(lane.time_unscreened(&request, quiet).await?.timing)
            }
            AnyRequest::Serve(Serve(queue)) => Serve::reply(
                lane.serve(&queue, self.session.batch_room, streaming)
                    .await?,
            ),
            AnyRequest::Cut(Cut { prompt, text }) => Cut::reply(lane.cut(prompt.as_ref(), &text)?),
            AnyRequest::Read(request) => Read::reply(read(lane, request, quiet).await?),
            AnyRequest::Route(Route(ids)) => Route::reply(lane.routing(&ids).await?),
            AnyRequest::Forget(_) => {
                lane.forget();
                Forget::reply(())
            }
            _ => return Err(Error::OutOfOrder),
        })
    }

    fn halve(&mut self) -> Result<Outline, Error> {
        self.precision = self
            .session
            .model
            .description
            .published_half
            .unwrap_or(Precision::Bf16);
        self.outline()
    }

    async fn load(&mut self) -> Result<Loaded, Error> {
        let mut lane = self
            .session
            .load(&self.device, self.precision.into())
            .await?;
        if self.session.shortcuts.stores_prompts
            && let Some(store) = StoredPrefixes::of(&self.session.model.files)
        {
            lane.set_prefix_store(Rc::new(store));
        }
        lane.backend.set_pause(pause(&self.yielder));
        if let Some(partner) = lane.local_partner() {
            partner.backend.set_pause(pause(&self.yielder));
        }
        let loaded = Loaded {
            weight_bytes: weight_bytes(&mut lane),
            active_bytes: lane.active_bytes().await?,
            screen_bytes: lane
                .is_screened()
                .then(|| Sketch::bytes_for(lane.backend.sizes())),
        };
        self.lane = Some(lane);
        Ok(loaded)
    }

    fn equip(&mut self) {
        if let Some(lane) = &mut self.lane {
            self.session.equip(lane);
        }
    }

    async fn fit_threads(&mut self, most: usize) -> Result<usize, Error> {
        let lane = self.lane.as_mut().ok_or(Error::OutOfOrder)?;
        let most = threads::start(most).await;
        Ok(match self.best_threads {
            Some(best) => lane.set_threads(best.min(most)),
            None => *self.best_threads.insert(lane.fit_threads(most).await?),
        })
    }

    async fn dissect(&mut self, Dissect { precision, window }: Dissect) -> Result<(), Error> {
        let lane = self.lane.as_mut().ok_or(Error::OutOfOrder)?;
        lane.set_experts(None)?;
        let mut fast = self
            .session
            .model
            .load_once(
                &self.device,
                Recipe {
                    precision,
                    is_pure: true,
                },
            )
            .await?;
        let quiet = &mut Forwarder {
            yielder: &self.yielder,
            streams: false,
        };
        lens::dissect(
            &mut lane.backend,
            &mut fast.backend,
            &window,
            quiet,
            |blame| tell(News::Blamed(blame)),
        )
        .await
    }

    async fn compare(&mut self) -> Result<String, Error> {
        let (lane, planned) = self
            .lane
            .as_mut()
            .zip(self.comparison.take())
            .ok_or(Error::OutOfOrder)?;
        let found = planned.run(lane, |_| ()).await?;
        Ok(planned.to_json(&found).to_string())
    }
}

async fn read<B: Backend>(
    lane: &mut Lane<B>,
    request: Read,
    listener: &mut Forwarder<'_>,
) -> Result<Reading, Error> {
    let Read {
        ids,
        from,
        to,
        reference,
        wants_logits,
        written,
        experts,
        sampling,
    } = request;
    lane.set_experts(experts)?;
    let logits = lane.predict(&ids, from..to, listener).await?;
    let mut positions = lane.positions(
        &logits,
        &bytemuck::pod_collect_to_vec(&reference),
        (&ids, from),
        &written,
    )?;
    if let Some(sampling) = sampling {
        let changes = lane
            .screening_changes(&logits, (&ids, from), sampling)
            .await?;
        for (position, is_changed) in positions.iter_mut().zip(changes) {
            position.is_changed_by_screen = Some(is_changed);
        }
    }
    let logits = if wants_logits {
        bytemuck::cast_slice(&logits).to_vec()
    } else {
        Vec::new()
    };
    Ok(Reading { positions, logits })
}

fn pause(yielder: &Rc<Yield>) -> Pause {
    let yielder = yielder.clone();
    Rc::new(move || {
        let yielder = yielder.clone();
        Box::pin(async move { yielder.take().await })
    })
}

/// Lets Stop in while a lane works, and can pass on what the lane writes.
struct Forwarder<'a> {
    yielder: &'a Yield,
    streams: bool,
}

impl Listener for Forwarder<'_> {
    async fn on_tokens(&mut self, tokens: Vec<StreamedToken>) -> Result<(), Error> {
        if self.streams && !tokens.is_empty() {
            tell(News::Tokens(tokens));
        }
        self.yielder.take().await
    }

    fn note(&mut self, note: Note) {
        if self.streams {
            tell(News::Noted(note));
        }
    }
}
