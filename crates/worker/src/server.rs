//! Serves the page's requests on one lane, whichever backend it has.

use std::rc::Rc;

use js_sys::Reflect;
use photofinish_engine::{
    Backend, Device, Error, Lane, Listener, LoadedPartner, Pause, Precision, Recipe, Sizes, lens,
};
use photofinish_protocol::{BackendKind, Failure, Loaded, Note, Outline, Partner, Reply, Request, StreamedToken};

use crate::model::Model;
use crate::port::{Port, post, scope};
use crate::tunings::Tunings;
use crate::update::update;
use crate::yielding::Yield;
use crate::{partner, threads};

/// Generic code is compiled in the crate that names its types, and this one is built for size.
pub fn serve_on_cpu() {
    serve(BackendKind::Cpu, async || Ok(photofinish_cpu::CpuDevice));
}

/// Answers requests until the page ends the worker.
pub fn serve<D: Device>(backend: BackendKind, open_device: impl AsyncFn() -> Result<D, Error> + 'static) {
    wasm_bindgen_futures::spawn_local(async move {
        let is_on_gpu = backend.is_on_gpu();
        let mut port = Port::open(match is_on_gpu {
            true => |cause| Error::Gpu(format!("its worker crashed ({cause})")).into(),
            false => |cause| Failure::Lane(format!("A lane crashed ({cause}). Press Race to load it again.")),
        });
        let mut session = None;
        while let Some(request) = port.next().await {
            let answer = async {
                match (request, &mut session) {
                    (Request::Update(source), None) => update(*source).await.map(|()| Reply::Done),
                    (Request::Open { source, precision, strategy, partner }, None) => {
                        let (device, model) = (open_device().await?, Model::open(*source).await?);
                        // A comparison has a partner and no strategy, and says itself what it cannot do.
                        if partner.is_none() || !strategy.is_plain() {
                            model.description.spec.check_strategy(&strategy)?;
                        }
                        let partner = match partner {
                            Some(partner) => Some(partner.open(Model::open).await?),
                            None => None,
                        };
                        if let Some(other) = partner.as_ref().and_then(Partner::model).filter(|_| !strategy.is_plain())
                        {
                            model.description.check_partner(&other.description, &strategy)?;
                        }
                        session
                            .insert(Session {
                                backend,
                                device,
                                model,
                                precision,
                                partner,
                                room: 0,
                                best_threads: None,
                                lane: None,
                            })
                            .outline()
                    }
                    (Request::Halve, Some(session @ Session { lane: None, .. })) => {
                        session.precision = session.model.description.published_half.unwrap_or(Precision::Bf16);
                        session.outline()
                    }
                    (request, Some(session)) => session.answer(request, &port.yielder).await,
                    (_, None) => Ok(Reply::Failed(Failure::out_of_turn())),
                }
            };
            post(&answer.await.unwrap_or_else(|error| match error {
                Error::Stopped => Reply::Stopped,
                // If the weights are at fault, the CPU will say so.
                Error::NotFinite if is_on_gpu => Reply::Failed(Error::Gpu("its results were not finite".into()).into()),
                other => Reply::Failed(other.into()),
            }));
        }
    });
}

/// What the weights leave for a batch, of 32-bit WebAssembly's memory and of half the device's, if the browser tells that.
fn room(outline: &Outline) -> u64 {
    /// The page lets a visitor try lanes that seem too large, so a small batch is never refused.
    const LEAST: u64 = 100_000_000;
    let gibibytes = Reflect::get(&scope().navigator(), &"deviceMemory".into()).ok().and_then(|size| size.as_f64());
    let memory = (gibibytes.unwrap_or(8.0).min(8.0) * f64::from(1 << 29)) as u64;
    memory.saturating_sub(outline.peak_bytes).clamp(LEAST, Sizes::BATCH_BYTES)
}

struct Session<D: Device> {
    backend: BackendKind,
    device: D,
    model: Model,
    precision: Precision,
    partner: Option<Partner<Model>>,
    /// In bytes, for the caches of a batch.
    room: u64,
    /// Once it has been measured.
    best_threads: Option<usize>,
    lane: Option<Lane<D::Backend>>,
}

impl<D: Device> Session<D> {
    fn outline(&mut self) -> Result<Reply, Error> {
        let mut outline = self.outline_of(&self.model, self.precision)?;
        if let Some(Partner::Local { model, precision }) = &self.partner {
            outline.peak_bytes += self.outline_of(model, *precision)?.peak_bytes;
        }
        self.room = room(&outline);
        Ok(Reply::Opened(outline))
    }

    fn outline_of(&self, model: &Model, precision: Precision) -> Result<Outline, Error> {
        let mut outline = model.description.outline(precision)?;
        // Plain burn takes the loaded weights, and makes a copy of them in f32.
        if self.backend == BackendKind::Burn {
            outline.peak_bytes += model.description.outline(Precision::F32)?.peak_bytes;
        }
        Ok(outline)
    }

    async fn answer(&mut self, request: Request, yielder: &Rc<Yield>) -> Result<Reply, Error> {
        let Self { device, model, precision, partner, room, best_threads, lane, .. } = self;
        // A removal ends only the loading that it meets.
        if lane.is_some() {
            model.hub.forget_removal();
        }
        let page = &mut Page { yielder, streams: matches!(request, Request::Generate(_) | Request::Serve(_)) };

        Ok(match (request, lane) {
            (Request::Check(request), lane) => {
                model.check(&request, lane.as_mut()).await?;
                if let (Some(Partner::Local { model, .. }), true) =
                    (&mut *partner, request.strategy.partner_reads_prompt())
                {
                    model.check(&request.for_partner(), lane.as_mut().and_then(Lane::local_partner)).await?;
                }
                model.description.check_room(&request, *room).map(|()| Reply::Done)?
            }
            (Request::Load, empty @ None) => {
                let lane = empty.insert(model.load(device, *precision).await?);
                if let Some(partner) = partner {
                    partner::join(partner, device, lane).await?;
                }
                lane.backend.set_pause(pause(yielder));
                let partners = lane.local_partner().map_or(0, |partner| {
                    partner.backend.set_pause(pause(yielder));
                    partner.backend.weight_bytes()
                });
                let active_bytes = lane.active_bytes().await?;
                Reply::Loaded(Loaded { weight_bytes: lane.backend.weight_bytes() + partners, active_bytes })
            }
            (Request::Tune { forced }, Some(lane)) => {
                if let Some(partner) = lane.local_partner() {
                    device.tune(&mut partner.backend, &Tunings, forced).await?;
                }
                Reply::Tuned(device.tune(&mut lane.backend, &Tunings, forced).await?)
            }
            (Request::Pace, Some(lane)) => Reply::Paced(lane.pace(page).await?),
            (Request::Threads(count), Some(lane)) => Reply::Threads(lane.set_threads(threads::start(count).await)),
            (Request::BestThreads(most), Some(lane)) => {
                let most = threads::start(most).await;
                Reply::Threads(match *best_threads {
                    Some(best) => lane.set_threads(best.min(most)),
                    None => *best_threads.insert(lane.fit_threads(most).await?),
                })
            }
            (Request::Probe, Some(lane)) => Reply::Probed(lane.measure_limit().await?),
            (Request::Route(ids), Some(lane)) => Reply::Routed(lane.routing(&ids).await?),
            (Request::Forget, Some(lane)) => {
                lane.forget();
                Reply::Done
            }
            (Request::Generate(request), Some(lane)) => Reply::Generated(lane.complete(&request, page).await?),
            (Request::Time(request), Some(lane)) => Reply::Timed(lane.time(&request, page).await?),
            (Request::Serve(queue), Some(lane)) => Reply::Served(lane.serve(&queue, *room, page).await?),
            (Request::Cut { prompt, text }, Some(lane)) => Reply::Cut(lane.cut(prompt.as_ref(), &text)?),
            (Request::Read { ids, from, to, reference, wants_logits, written, experts }, Some(lane)) => {
                lane.set_experts(experts)?;
                let logits = lane.predict(&ids, from..to, page).await?;
                let positions =
                    lane.positions(&logits, &bytemuck::pod_collect_to_vec(&reference), (&ids, from), &written)?;
                let logits = if wants_logits { bytemuck::cast_slice(&logits).to_vec() } else { Vec::new() };
                Reply::Read { positions, logits }
            }
            (Request::Dissect { precision, window }, Some(lane)) => {
                lane.set_experts(None)?;
                let mut fast = model.load_as(device, Recipe { precision, is_pure: true }).await?;
                let tell = |blame| post(&Reply::Blamed(blame));
                lens::dissect(&mut lane.backend, &mut fast.backend, &window, page, tell).await?;
                Reply::Done
            }
            (Request::Compare { text, window, unscored, experts }, lane) => {
                let Some(reference) = partner.as_ref().and_then(Partner::model) else { return Err(Error::NoPartner) };
                let passage = lens::Passage::cut(&model.description, &reference.description, &text, window, unscored)?;
                let drops_experts = model.description.spec.drops_experts(experts)?;
                let Some(lane) = lane else { return Ok(Reply::Done) };
                lane.set_experts(experts)?;
                let Lane { backend, partner: Some(LoadedPartner::Local { lane: full, .. }), .. } = lane else {
                    return Err(Error::NoPartner);
                };
                let found = lens::compare(&mut full.backend, backend, &passage.windows(), unscored, |_| ()).await?;
                let (quantized, is_same) = (
                    reference.description.quantized(),
                    model.has_same_weights(*precision, reference) && !drops_experts,
                );
                Reply::Compared(found.to_json(quantized.as_ref(), is_same).to_string())
            }
            _ => Reply::Failed(Failure::out_of_turn()),
        })
    }
}

fn pause(yielder: &Rc<Yield>) -> Pause {
    let yielder = yielder.clone();
    Rc::new(move || {
        let yielder = yielder.clone();
        Box::pin(async move { yielder.take().await })
    })
}

struct Page<'a> {
    yielder: &'a Yield,
    streams: bool,
}

impl Listener for Page<'_> {
    async fn on_tokens(&mut self, tokens: Vec<StreamedToken>) -> Result<(), Error> {
        if self.streams && !tokens.is_empty() {
            post(&Reply::Tokens(tokens));
        }
        self.yielder.take().await
    }

    fn note(&mut self, note: Note) {
        if self.streams {
            post(&Reply::Noted(note));
        }
    }
}
