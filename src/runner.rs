//! Runs a race: loads the lanes, races them together, scores them, then times each alone.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::future::{join, try_join};
use photofinish_protocol::{Completion, Failure, ModelSource, Reply, Request};
use web_time::{Duration, Instant};

use crate::form::{BackendWish, Entry};
use crate::inventory::Supply;
use crate::lane_worker::{Halt, LaneWorker};
use crate::processor;
use crate::race::{Event, FAST, PRECISIONS, Phase, Processor, REFERENCE};

/// A solo run has as many tokens as the race, within these bounds.
const SOLO_TOKENS: (usize, usize) = (16, 64);
/// Solo runs take turns, for this many rounds. A slow device stops early, at an odd count, once the budget has gone.
const SOLO_ROUNDS: usize = 5;
const SOLO_BUDGET: Duration = Duration::from_secs(3);
/// Positions per lens request. Their logits pass through the page, at 200 kB each for GPT-2,
/// and more of them would make a long task.
const LENS_ROWS: usize = 8;

/// The workers that are loaded, or loading.
struct Lanes {
    source: ModelSource,
    wish: BackendWish,
    workers: [LaneWorker; 2],
    is_loaded: Cell<bool>,
}

pub struct Runner {
    emit: Box<dyn Fn(Event)>,
    lanes: RefCell<Option<Rc<Lanes>>>,
    is_stopped: Cell<bool>,
    epoch: Instant,
}

impl Runner {
    pub fn new(emit: impl Fn(Event) + 'static) -> Self {
        Self { emit: Box::new(emit), lanes: RefCell::default(), is_stopped: Cell::default(), epoch: Instant::now() }
    }

    /// Ends in the phase `Done`, `Stopped` or `Failed`. One race runs at a time.
    pub async fn race(&self, entry: &Entry, supply: &Supply) {
        self.is_stopped.set(false);
        let mut outcome = self.attempt(entry, &supply.source, None).await;
        if let Err(Halt::Failed(Failure::Gpu(cause))) = &outcome {
            let cpu = processor::cpu(Some(format!("{cause} The lanes run on the CPU instead.")));
            outcome = self.attempt(entry, &supply.source, Some(cpu)).await;
        }
        let is_loaded = self.lanes.borrow().as_ref().is_some_and(|lanes| lanes.is_loaded.get());
        if !is_loaded || matches!(outcome, Err(Halt::Failed(Failure::Lane(_)))) {
            self.unload();
            supply.remove_unfinished().await;
        }
        (self.emit)(Event::Entered(match outcome {
            Ok(()) => Phase::Done,
            Err(Halt::Stopped) => Phase::Stopped,
            Err(Halt::Failed(failure)) => Phase::Failed(failure.to_string()),
        }));
    }

    /// Loaded lanes stay loaded. Loading ones are ended, which also ends their download.
    pub fn stop(&self) {
        self.is_stopped.set(true);
        for lanes in self.lanes.borrow().iter() {
            for worker in &lanes.workers {
                if lanes.is_loaded.get() { worker.post(&Request::Stop) } else { worker.terminate() }
            }
        }
    }

    fn unload(&self) {
        self.lanes.take();
        (self.emit)(Event::Unloaded);
    }

    fn go_on(&self) -> Result<(), Halt> {
        if self.is_stopped.get() { Err(Halt::Stopped) } else { Ok(()) }
    }

    async fn attempt(&self, entry: &Entry, source: &ModelSource, fallback: Option<Processor>) -> Result<(), Halt> {
        let Entry { prompt, max_tokens, sampling, backend: wish } = entry.clone();
        (self.emit)(Event::Began { model: source.id.clone(), prompt: prompt.clone(), max_tokens });
        let kept = self.lanes.borrow().clone().filter(|lanes| (&lanes.source, lanes.wish) == (source, wish));
        let lanes = match kept.filter(|_| fallback.is_none()) {
            Some(lanes) => lanes,
            None => self.load(source, wish, fallback).await?,
        };

        (self.emit)(Event::Entered(Phase::Racing));
        let generate = Request::Generate { prompt: prompt.clone(), max_tokens, sampling };
        // Both answers are awaited even if one fails, so that no reply is left for the next request.
        let (fast, reference) = join(self.ask(&lanes, FAST, &generate), self.ask(&lanes, REFERENCE, &generate)).await;
        let (Reply::Generated(_), Reply::Generated(reference)) = (fast?, reference?) else { return Err(out_of_turn()) };

        (self.emit)(Event::Entered(Phase::Scoring));
        self.score(&lanes, reference).await?;

        (self.emit)(Event::Entered(Phase::Timing));
        let time = Request::Time { prompt, tokens: max_tokens.clamp(SOLO_TOKENS.0, SOLO_TOKENS.1), sampling };
        let started = Instant::now();
        for _ in (0..SOLO_ROUNDS).take_while(|done| done % 2 == 0 || started.elapsed() < SOLO_BUDGET) {
            self.ask(&lanes, FAST, &time).await?;
            self.ask(&lanes, REFERENCE, &time).await?;
        }
        Ok(())
    }

    async fn load(
        &self,
        source: &ModelSource,
        wish: BackendWish,
        fallback: Option<Processor>,
    ) -> Result<Rc<Lanes>, Halt> {
        self.unload();
        let processor = match fallback {
            Some(processor) => processor,
            None => processor::choose(wish).await,
        };
        self.go_on()?;
        let backend = processor.backend;
        (self.emit)(Event::Chose(processor));
        let workers = [LaneWorker::spawn(backend)?, LaneWorker::spawn(backend)?];
        let lanes = Rc::new(Lanes { source: source.clone(), wish, workers, is_loaded: Cell::new(false) });
        self.lanes.replace(Some(lanes.clone()));
        let load = async |lane: usize| {
            lanes.workers[lane].ready().await?;
            self.ask(&lanes, lane, &Request::Load { source: Box::new(source.clone()), precision: PRECISIONS[lane] })
                .await
        };
        try_join(load(FAST), load(REFERENCE)).await?;
        lanes.is_loaded.set(true);
        Ok(lanes)
    }

    /// Both lanes read the prompt and the reference's answer. Each position that predicts an answer token is scored.
    async fn score(&self, lanes: &Lanes, reference: Completion) -> Result<(), Halt> {
        let first = reference.prompt_ids.len() - 1;
        let mut ids = [reference.prompt_ids, reference.ids].concat();
        ids.pop();
        for start in (0..ids.len()).step_by(LENS_ROWS) {
            let to = ids.len().min(start + LENS_ROWS);
            let from = first.clamp(start, to);
            let predict = Request::Predict { ids: ids.clone(), from, to };
            let Reply::Predicted(reference) = self.ask_quietly(lanes, REFERENCE, &predict).await? else {
                return Err(out_of_turn());
            };
            self.ask(lanes, FAST, &Request::Score { ids: ids.clone(), from, to, reference }).await?;
        }
        Ok(())
    }

    fn hear(&self, lane: usize, reply: Reply) {
        (self.emit)(Event::Heard { lane, reply, now_ms: self.epoch.elapsed().as_secs_f64() * 1000.0 });
    }

    /// Like `ask`, but the last reply is for the runner alone.
    async fn ask_quietly(&self, lanes: &Lanes, lane: usize, request: &Request) -> Result<Reply, Halt> {
        self.go_on()?;
        lanes.workers[lane].ask(request, |news| self.hear(lane, news)).await
    }

    async fn ask(&self, lanes: &Lanes, lane: usize, request: &Request) -> Result<Reply, Halt> {
        let reply = self.ask_quietly(lanes, lane, request).await?;
        self.hear(lane, reply.clone());
        Ok(reply)
    }
}

fn out_of_turn() -> Halt {
    Halt::Failed(Failure::Lane("A lane answered out of turn. Press Race to load it again.".into()))
}
