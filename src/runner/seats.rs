//! Gives each lane a worker with its weights, keeping those that are already loaded.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use futures::future::try_join_all;
use futures::lock::Mutex;
use photofinish_protocol::{BackendKind, Failure, Loaded, Outline, Reply, Request};
use serde::Serialize;

use super::{Field, Job, Runner};
use crate::lane_worker::{Halt, LaneWorker};
use crate::lineup::{BackendWish, LaneWish, Lineup};
use crate::race::{Event, Question};
use crate::{figures, processor};

/// What 32-bit WebAssembly can address, less room for the cache of a long text.
const WORKER_BYTES: u64 = 4_000_000_000;
/// The share of a device's memory that a tab can hope for.
const TAB_SHARE: f64 = 0.5;

pub struct Seat {
    pub wish: LaneWish,
    /// All that it has, on the CPU.
    pub threads: Cell<Option<usize>>,
    backend: BackendKind,
    worker: LaneWorker,
    /// Lanes that share the seat take turns.
    turn: Mutex<()>,
    outline: OnceCell<Outline>,
    loaded: OnceCell<Loaded>,
    is_tuned: Cell<bool>,
}

impl Seat {
    pub fn is_loaded(&self) -> bool {
        self.loaded.get().is_some()
    }

    fn suits(&self, wish: &LaneWish, backend: BackendKind) -> bool {
        self.backend == backend && self.wish == LaneWish { backend: self.wish.backend, ..wish.clone() }
    }

    pub fn stop(&self) {
        if self.is_loaded() { self.worker.post(&Request::Stop) } else { self.worker.terminate() }
    }

    pub async fn ask(
        &self,
        request: &impl Serialize,
        go_on: impl Fn() -> Result<(), Halt>,
        on_news: impl Fn(Reply),
    ) -> Result<Reply, Halt> {
        let _turn = self.turn.lock().await;
        go_on()?;
        self.worker.ask(request, on_news).await
    }

    /// Reads all of its model but the weights. `ask` passes a request on to it.
    pub async fn open(&self, ask: impl AsyncFn(&Request) -> Result<Reply, Halt>) -> Result<(), Halt> {
        self.worker.ready().await?;
        self.wish.endpoint.iter().for_each(|endpoint| self.worker.post(endpoint));
        let LaneWish { source, precision, strategy, partner, .. } = self.wish.clone();
        let request = Request::Open { source: Box::new(source), precision, strategy, partner: partner.map(Box::new) };
        let Reply::Opened(outline) = ask(&request).await? else { return Err(Halt::out_of_turn()) };
        self.outline.set(outline).map_err(|_| Halt::out_of_turn())
    }

    pub async fn load(&self, ask: impl AsyncFn(&Request) -> Result<Reply, Halt>) -> Result<(), Halt> {
        let Reply::Loaded(loaded) = ask(&Request::Load).await? else { return Err(Halt::out_of_turn()) };
        self.loaded.set(loaded).map_err(|_| Halt::out_of_turn())
    }
}

impl Runner {
    pub(super) async fn field<'a>(&'a self, lineup: &'a Lineup) -> Result<Field<'a>, Halt> {
        let mut processors = processor::choose(&lineup.lanes, processor::threads().unwrap_or(1)).await;
        for (lane, (wish, processor)) in lineup.lanes.iter().zip(&mut processors).enumerate() {
            let fault = self.gpu_fault.borrow().as_ref().map(|fault| fault.1.clone());
            if let Some(note) = fault.filter(|_| wish.backend != BackendWish::Cpu && wish.endpoint.is_none()) {
                *processor = processor::cpu(Some(note));
            }
            (self.emit)(Event::Chose { lane, processor: processor.clone() });
        }
        self.go_on()?;
        let keys = || lineup.lanes.iter().zip(processors.iter().map(|processor| processor.backend));
        // A seat that is not loaded by now was left in the middle of a request.
        let is_kept = |seat: &Rc<Seat>| seat.is_loaded() && keys().any(|(wish, backend)| seat.suits(wish, backend));
        self.pool.seats.borrow_mut().retain(is_kept);
        let seats = keys().map(|(wish, backend)| self.seat(wish, backend)).collect::<Result<_, _>>()?;
        Ok(Field { runner: self, lineup, processors, seats })
    }

    /// The pool's seat for this lane, which may be new.
    pub(super) fn seat(&self, wish: &LaneWish, backend: BackendKind) -> Result<Rc<Seat>, Halt> {
        let mut seats = self.pool.seats.borrow_mut();
        if let Some(seat) = seats.iter().find(|seat| seat.suits(wish, backend)) {
            return Ok(seat.clone());
        }
        let (worker, turn) = (LaneWorker::spawn(backend)?, Mutex::new(()));
        let (threads, outline, loaded, is_tuned) = Default::default();
        let seat = Rc::new(Seat { wish: wish.clone(), threads, backend, worker, turn, outline, loaded, is_tuned });
        seats.push(seat.clone());
        Ok(seat)
    }
}

impl Field<'_> {
    pub fn outline(&self, lane: usize) -> Result<&Outline, Halt> {
        self.seats[lane].outline.get().ok_or_else(Halt::out_of_turn)
    }

    pub fn backend(&self, lane: usize) -> BackendKind {
        self.seats[lane].backend
    }

    pub fn has_reference_tokenizer(&self, lane: usize) -> bool {
        self.lineup.has_reference_tokenizer(lane, |lane| self.seats[lane].outline.get())
    }

    pub fn has_same_weights(&self, lane: usize) -> bool {
        self.lineup.has_same_weights(lane, |lane| Some((self.seats[lane].outline.get()?, self.backend(lane))))
    }

    /// The first lane of each seat.
    pub fn owners(&self) -> impl Iterator<Item = usize> {
        self.lanes().filter(|&lane| !self.seats[..lane].iter().any(|earlier| Rc::ptr_eq(earlier, &self.seats[lane])))
    }

    /// What a model cannot take, or the device cannot hold, is found before its weights download.
    pub async fn load(&self, job: &Job) -> Result<(), Halt> {
        let fresh: Vec<usize> = self.owners().filter(|&lane| !self.seats[lane].is_loaded()).collect();
        let open = async |&lane: &usize| {
            self.seats[lane]
                .open(async |request| self.ask(lane, request).await)
                .await
                .map_err(|halt| self.name(lane, halt))
        };
        try_join_all(fresh.iter().map(open)).await?;
        for lane in self.lanes() {
            self.hear(lane, Reply::Opened(self.outline(lane)?.clone()));
            if let Some(start) = job.first_start() {
                self.ask(lane, &Request::Check(self.order(lane, &start)))
                    .await
                    .map_err(|halt| self.name(lane, halt))?;
            }
        }
        if !fresh.is_empty() {
            self.check_memory(None)?;
        }
        let load = async |&lane: &usize| {
            self.seats[lane]
                .load(async |request| self.ask(lane, request).await)
                .await
                .map_err(|halt| self.name(lane, halt))
        };
        let late = self.latecomers(job).await;
        let load_all = async |are_late| {
            try_join_all(fresh.iter().filter(|lane| late.contains(lane) == are_late).map(&load)).await.map(drop)
        };
        load_all(false).await?;
        if let (Job::Race(start), false) = (job, late.is_empty()) {
            self.head_start(start, &late, load_all(true)).await?;
        }
        for (lane, seat) in self.seats.iter().enumerate() {
            seat.loaded.get().into_iter().for_each(|loaded| self.hear(lane, Reply::Loaded(loaded.clone())));
        }
        // One at a time, since this times the GPU.
        for lane in
            self.owners().filter(|&lane| self.backend(lane) == BackendKind::Gpu && !self.seats[lane].is_tuned.get())
        {
            self.ask_quietly(lane, &Request::Tune { forced: false }).await?;
            self.seats[lane].is_tuned.set(true);
        }
        Ok(())
    }

    /// Among several models, a failure says whose it is.
    fn name(&self, lane: usize, mut halt: Halt) -> Halt {
        if let Halt::Failed(Failure::Input(message) | Failure::Lane(message)) = &mut halt
            && self.lineup.sources().len() > 1
        {
            *message = format!("{}: {message}", self.seats[lane].wish.source.title);
        }
        halt
    }

    /// `again` is a lane that is to be loaded a second time, on the CPU.
    pub fn check_memory(&self, again: Option<usize>) -> Result<(), Halt> {
        let mut needed = 0;
        let seats = self.owners().map(|lane| (lane, self.backend(lane)));
        for (lane, backend) in seats.chain(again.map(|lane| (lane, BackendKind::Cpu))) {
            let Outline { peak_bytes, precision, .. } = *self.outline(lane)?;
            if peak_bytes > WORKER_BYTES && backend == BackendKind::Cpu {
                let (title, size, most) =
                    (&self.seats[lane].wish.source.title, figures::bytes(peak_bytes), figures::bytes(WORKER_BYTES));
                return Err(Halt::Failed(Failure::Input(format!(
                    "{title} in {precision} would need about {size} of memory, estimated from its sizes, and a browser gives a lane \
                     at most {most}. Choose a lower precision or a smaller model."
                ))));
            }
            needed += peak_bytes;
        }
        let is_too_little =
            |&device: &u64| needed > ((device as f64 * TAB_SHARE) as u64).max(self.runner.allowed_bytes.get());
        processor::device_memory()
            .filter(is_too_little)
            .map_or(Ok(()), |device| Err(Halt::Asking(Question::Memory { needed, device })))
    }
}
