//! Runs a job on the lanes: a race, the lens on a text, a dissection, a test set, the benchmark or a lab.

mod backend_trial;
pub mod benchmark;
pub mod dissection;
mod head_start;
mod instances;
mod lane_worker;
mod maker;
mod memory;
mod pool;
mod race;
pub mod scoring;
pub mod test_set;
mod update;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::future::{AbortHandle, LocalBoxFuture, abortable};
use futures::lock::MutexGuard;
use instances::Instance;
pub use lane_worker::Interruption;
use photofinish_protocol::{BackendKind, CompletionRequest, Failure, Reply, Request};
use pool::Pool;
use web_time::Instant;

use crate::browser::{inventory, processor};
use crate::state::lane::Processor;
use crate::state::lineup::Lineup;
use crate::state::race::{Event, Panel, Phase, Race};
use crate::state::start::Start;

pub type Work<'a> = LocalBoxFuture<'a, Result<(), Interruption>>;

/// What loaded lanes can be asked to do.
pub trait Job {
    fn panel(&self) -> Panel;

    /// What the lanes are checked with before their weights download, if it has them write.
    fn first_start(&self) -> Option<Start> {
        None
    }

    fn perform<'a>(&'a self, lanes: &'a LaneSet<'a>) -> Work<'a>;
}

pub struct Runner {
    emit: Box<dyn Fn(Event)>,
    pool: Rc<Pool>,
    /// Ends the wait for the pool's turn.
    queue: RefCell<Option<AbortHandle>>,
    has_turn: Cell<bool>,
    /// Why these lanes gave up on the GPU.
    gpu_fault: RefCell<Option<(Lineup, String)>>,
    /// The memory in bytes that the visitor has agreed to try.
    pub allowed_bytes: Cell<u64>,
    is_stopped: Cell<bool>,
    epoch: Instant,
}

/// A runner with an instance for each lane. Lanes with the same weights have the same instance.
pub struct LaneSet<'a> {
    runner: &'a Runner,
    pub lineup: &'a Lineup,
    processors: Vec<Processor>,
    instances: Vec<Rc<Instance>>,
}

impl Runner {
    pub fn new(emit: impl Fn(Event) + 'static) -> Self {
        Self {
            emit: Box::new(emit),
            pool: Pool::shared(),
            queue: RefCell::default(),
            has_turn: Cell::default(),
            gpu_fault: RefCell::default(),
            allowed_bytes: Cell::default(),
            is_stopped: Cell::default(),
            epoch: Instant::now(),
        }
    }

    /// From now on, `stop` applies to the next job.
    pub fn arm(&self) {
        self.is_stopped.set(false);
    }

    /// Ends in a phase that is not busy. One job runs at a time.
    pub async fn run(&self, lineup: &Lineup, job: &dyn Job) {
        self.gpu_fault.borrow_mut().take_if(|fault| fault.0 != *lineup);
        let Some(_turn) = self.take_turn().await else { return (self.emit)(Event::Entered(Phase::Stopped)) };
        self.has_turn.set(true);
        let mut outcome = self.attempt(lineup, job).await;
        if let Err(Interruption::Failed(Failure::Gpu(cause))) = &outcome {
            // Another lane may still be in the middle of a request.
            self.pool.instances.take();
            self.gpu_fault.replace(Some((lineup.clone(), format!("{cause} The lanes run on the CPU instead."))));
            outcome = self.attempt(lineup, job).await;
        }
        if let Err(Interruption::Failed(Failure::SharedMemory(_))) = &outcome {
            // `startWorker` has heard it too, and gives the next workers a memory of their own.
            self.pool.instances.take();
            outcome = self.attempt(lineup, job).await;
        }
        let unloaded: Vec<_> =
            self.pool.instances.borrow_mut().extract_if(.., |instance| !instance.is_loaded()).collect();
        let sources: Vec<_> =
            unloaded.into_iter().flat_map(|instance| instance.spec.sources().cloned().collect::<Vec<_>>()).collect();
        if matches!(outcome, Err(Interruption::Failed(Failure::Lane(_)))) {
            self.pool.instances.take();
        }
        for source in &sources {
            inventory::remove_unfinished(source, matches!(outcome, Err(Interruption::Failed(_)))).await;
        }
        inventory::announce_change();
        self.has_turn.set(false);
        (self.emit)(Event::Entered(match outcome {
            Ok(()) => Phase::Done,
            Err(Interruption::Stopped) => Phase::Stopped,
            Err(Interruption::Failed(failure)) => Phase::Failed(failure.to_string()),
            Err(Interruption::Asking(question)) => Phase::Asking(question),
        }));
    }

    /// Loaded lanes stay loaded. Loading ones are ended, which also ends their download.
    pub fn stop(&self) {
        self.is_stopped.set(true);
        self.queue.take().inspect(|queue| queue.abort());
        if self.has_turn.get() {
            self.pool.instances.borrow().iter().for_each(|instance| instance.stop());
            self.pool.maker.take().inspect(|maker| maker.worker.terminate());
        }
    }

    /// Frees the loaded lanes, unless another job has them.
    pub fn release(&self) {
        if let Some(_turn) = self.pool.turn.try_lock() {
            self.pool.instances.take();
            self.pool.maker.take();
        }
    }

    /// `None` if it was stopped first.
    async fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        self.go_on().ok()?;
        if let Some(turn) = self.pool.turn.try_lock() {
            return Some(turn);
        }
        (self.emit)(Event::Entered(Phase::Waiting));
        let (turn, handle) = abortable(self.pool.turn.lock());
        self.queue.replace(Some(handle));
        turn.await.ok()
    }

    fn go_on(&self) -> Result<(), Interruption> {
        if self.is_stopped.get() { Err(Interruption::Stopped) } else { Ok(()) }
    }

    async fn attempt(&self, lineup: &Lineup, job: &dyn Job) -> Result<(), Interruption> {
        (self.emit)(Event::Entered(Phase::Loading));
        if job.panel().makes_a_model() {
            self.pool.instances.take();
            return job.perform(&LaneSet { runner: self, lineup, processors: Vec::new(), instances: Vec::new() }).await;
        }
        self.pool.maker.take();
        if let (Panel::Race, Some(start)) = (job.panel(), job.first_start()) {
            (self.emit)(Event::Began(start));
        }
        let mut lane_set = self.lane_set(lineup).await?;
        if lane_set.update_models().await? {
            drop(lane_set);
            lane_set = self.lane_set(lineup).await?;
        }
        lane_set.load(job).await?;
        if lane_set.run_backend_trial().await? {
            // The losers' workers end before the winners load.
            drop(lane_set);
            lane_set = self.lane_set(lineup).await?;
            lane_set.load(job).await?;
        }
        lane_set.start_threads().await?;
        job.perform(&lane_set).await
    }
}

impl LaneSet<'_> {
    pub fn emit(&self, event: Event) {
        (self.runner.emit)(event);
    }

    /// Adds to the job's findings, which are the default until then.
    pub fn find<T: Default + Send + Sync + 'static>(&self, add: impl FnOnce(&mut T) + 'static) {
        self.sketch(add);
        self.emit(Event::Found(Box::new(|race| race.is_sketch = false)));
    }

    /// Like `find`, for work in progress, which takes no earlier result's place.
    pub fn sketch<T: Default + Send + Sync + 'static>(&self, add: impl FnOnce(&mut T) + 'static) {
        self.emit(Event::Found(Box::new(|race: &mut Race| {
            race.is_sketch |= race.findings.is_none();
            race.findings.get_or_insert_with(|| Box::new(T::default())).downcast_mut().map(add);
        })));
    }

    pub fn notify(&self, notice: String) {
        self.hear(0, Reply::Notice(notice));
    }

    pub fn lanes(&self) -> std::ops::Range<usize> {
        0..self.instances.len()
    }

    pub fn request(&self, lane: usize, start: &Start) -> CompletionRequest {
        let (prompt, strategy) =
            (start.prompt_for(self.has_reference_tokenizer(lane)), self.lineup.lanes[lane].strategy.clone());
        CompletionRequest {
            strategy,
            constraints: start.constraints.clone(),
            ..CompletionRequest::plain(prompt, start.max_tokens, start.sampling)
        }
    }

    fn hear(&self, lane: usize, reply: Reply) {
        self.emit(Event::Heard { lane, reply, now_ms: self.runner.epoch.elapsed().as_secs_f64() * 1000.0 });
    }

    /// Like `ask`, but only the runner sees the replies.
    pub async fn ask_quietly(&self, lane: usize, request: &Request) -> Result<Reply, Interruption> {
        self.ask_hearing(lane, request, &|_| ()).await
    }

    /// `on_news` gets the replies before the last one. A notice goes to the visitor.
    pub async fn ask_hearing(
        &self,
        lane: usize,
        request: &Request,
        on_news: &dyn Fn(Reply),
    ) -> Result<Reply, Interruption> {
        let on_news = |news| if matches!(news, Reply::Notice(_)) { self.hear(lane, news) } else { on_news(news) };
        self.instances[lane].ask(request, &|| self.runner.go_on(), &on_news).await
    }

    async fn ask(&self, lane: usize, request: &Request) -> Result<Reply, Interruption> {
        let reply = self.ask_hearing(lane, request, &|news| self.hear(lane, news)).await?;
        self.hear(lane, reply.clone());
        Ok(reply)
    }

    /// Gives each CPU lane the threads that it is fastest on when it runs alone.
    async fn start_threads(&self) -> Result<(), Interruption> {
        for lane in self.lanes().filter(|&lane| self.backend(lane) == BackendKind::Cpu) {
            match self.ask(lane, &Request::BestThreads(processor::threads().unwrap_or(1))).await? {
                Reply::Threads(threads) => self.instances[lane].threads.set(Some(threads)),
                _ => return Err(Interruption::out_of_turn()),
            }
        }
        Ok(())
    }

    /// Threads that wait for a core hold up the others, so lanes that run together take equal shares.
    async fn share_threads(&self) -> Result<(), Interruption> {
        let pools: Vec<_> =
            self.owners().filter_map(|lane| Some((lane, self.instances[lane].threads.get()?))).collect();
        for &(lane, threads) in &pools {
            self.ask_quietly(lane, &Request::Threads((threads / pools.len()).max(1))).await?;
        }
        Ok(())
    }

    /// Like `together`, on loaded lanes. One that fails stops the others, so that the visitor hears of it at once.
    async fn all_or_none<T>(
        &self,
        work: impl AsyncFn(usize) -> Result<T, Interruption>,
    ) -> Result<Vec<T>, Interruption> {
        let failure = RefCell::new(None);
        let watched = async |lane| match work(lane).await {
            Err(Interruption::Failed(cause)) => {
                failure.borrow_mut().get_or_insert(cause);
                self.instances.iter().for_each(|instance| instance.stop());
                Err(Interruption::Stopped)
            }
            outcome => outcome,
        };
        let outcome = self.together(watched).await;
        failure.take().map_or(outcome, |cause| Err(Interruption::Failed(cause)))
    }

    /// Every lane is awaited even if one fails, so that no reply is left for the next request.
    async fn together<T>(&self, work: impl AsyncFn(usize) -> Result<T, Interruption>) -> Result<Vec<T>, Interruption> {
        futures::future::join_all(self.lanes().map(|lane| work(lane))).await.into_iter().collect()
    }
}
