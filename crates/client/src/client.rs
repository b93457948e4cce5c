//! Runs a piece of work from start to end: it seats the lanes, loads them, and starts again without
//! what has failed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use photofinish_protocol::{Failure, FailureCode};

use crate::context::Context;
use crate::device::processor::{self, Processor};
use crate::storage::inventory;
use crate::{BackendChoice, Interruption, Lanes, Lineup, Options, Pool, Stage, Status, Work};

pub struct Client {
    context: Context,
    has_turn: Cell<bool>,
    /// Why these lanes gave up on the GPU.
    gpu_fault: RefCell<Option<(Lineup, String)>>,
}

impl Client {
    pub fn new(pool: Rc<Pool>, options: Options, listener: impl Fn(Status) + 'static) -> Self {
        let context = Context::new(pool, options, Box::new(listener));
        Self {
            context,
            has_turn: Cell::default(),
            gpu_fault: RefCell::default(),
        }
    }

    /// From now on, `stop` applies to the next piece of work.
    pub fn arm(&self) {
        self.context.is_stopped.set(false);
    }

    /// From now on, lanes that need up to this much are no shortage.
    pub fn allow_bytes(&self, bytes: u64) {
        self.context.allowed_bytes.set(bytes);
    }

    /// One piece of work runs at a time in a pool.
    pub async fn run<W: Work>(&self, lineup: &Lineup, work: &W) -> Result<W::Output, Interruption> {
        let turn = &self.context.pool.turn;
        self.context.go_on()?;
        if turn.try_lock().is_none() {
            self.context.tell(Status::Entered(Stage::Waiting));
        }
        let _turn = self.context.take(turn).await?;
        self.has_turn.set(true);
        self.gpu_fault
            .borrow_mut()
            .take_if(|(earlier, _)| earlier != lineup);
        let outcome = self.attempt_with_fallbacks(lineup, work).await;
        self.clean_up(failure_of(&outcome)).await;
        self.has_turn.set(false);
        outcome
    }

    /// Loaded lanes stay loaded. Loading ones are ended, which also ends their download.
    pub fn stop(&self) {
        self.context.stop();
        if self.has_turn.get() {
            self.context.pool.stop();
        }
    }

    /// Like `stop`, and it ends the loaded lanes too, whatever they are doing.
    pub fn abort(&self) {
        self.stop();
        if self.has_turn.get() {
            self.context.pool.terminate();
        }
    }

    /// Frees the loaded lanes, unless other work has them.
    pub fn release(&self) {
        let pool = &self.context.pool;
        if let Some(_turn) = pool.turn.try_lock() {
            pool.remove_all();
            pool.maker.take();
        }
    }

    /// The CPU takes over from the GPU, and one thread from several.
    async fn attempt_with_fallbacks<W: Work>(
        &self,
        lineup: &Lineup,
        work: &W,
    ) -> Result<W::Output, Interruption> {
        let mut fallbacks = vec![FailureCode::Gpu, FailureCode::SharedMemory];
        loop {
            let outcome = self.attempt(lineup, work).await;
            let Some(failure) =
                failure_of(&outcome).filter(|failure| fallbacks.contains(&failure.code))
            else {
                return outcome;
            };
            fallbacks.retain(|&code| code != failure.code);
            // Another lane may still be in the middle of a request.
            self.context.pool.remove_all();
            // `startWorker` hears of a refused shared memory by itself, and gives the next workers
            // a memory of their own.
            if failure.code == FailureCode::Gpu {
                let note = format!("{} The lanes run on the CPU instead.", failure.message);
                self.gpu_fault.replace(Some((lineup.clone(), note)));
            }
            self.context.tell(Status::FellBack(failure.clone()));
        }
    }

    async fn attempt<W: Work>(&self, lineup: &Lineup, work: &W) -> Result<W::Output, Interruption> {
        let pool = &self.context.pool;
        self.context.tell(Status::Entered(Stage::Loading));
        if work.makes_a_model() {
            pool.remove_all();
            return work
                .perform(&Lanes::new(&self.context, lineup, Vec::new(), Vec::new()))
                .await;
        }
        pool.maker.take();
        work.begin();
        let mut lanes = self.seat(lineup).await?;
        if lanes.update_models().await? {
            drop(lanes);
            lanes = self.seat(lineup).await?;
        }
        lanes.load(work).await?;
        if lanes.run_backend_trial().await? {
            // The losers' workers end before the winners load.
            drop(lanes);
            lanes = self.seat(lineup).await?;
            lanes.load(work).await?;
        }
        lanes.start_threads().await?;
        work.perform(&lanes).await
    }

    /// Gives each lane a processor and a worker. Of the pool's workers, it keeps only those that it
    /// needs.
    async fn seat<'a>(&'a self, lineup: &'a Lineup) -> Result<Lanes<'a>, Interruption> {
        let pool = &self.context.pool;
        let processors = self.choose_processors(lineup).await;
        self.context.go_on()?;
        let seats = || {
            lineup
                .lanes
                .iter()
                .zip(processors.iter().map(|processor| processor.backend))
        };
        // An instance that is not loaded by now was left in the middle of a request.
        pool.remove(|instance| {
            !instance.is_loaded() || !seats().any(|(spec, backend)| instance.suits(spec, backend))
        });
        let instances = seats()
            .map(|(spec, backend)| pool.instance(spec, backend))
            .collect::<Result<_, _>>()?;
        Ok(Lanes::new(&self.context, lineup, processors, instances))
    }

    async fn choose_processors(&self, lineup: &Lineup) -> Vec<Processor> {
        let mut processors = processor::choose(&lineup.lanes, self.context.threads()).await;
        let gpu_fault = self
            .gpu_fault
            .borrow()
            .as_ref()
            .map(|(_, note)| note.clone());
        for (lane, (spec, processor)) in lineup.lanes.iter().zip(&mut processors).enumerate() {
            if gpu_fault.is_some() && spec.backend != BackendChoice::Cpu && spec.endpoint.is_none()
            {
                *processor = processor::cpu(gpu_fault.clone());
            }
            self.context.tell(Status::Chose {
                lane,
                processor: processor.clone(),
            });
        }
        processors
    }

    /// Ends the workers that are of no more use, and removes what they left half stored, unless it
    /// can be resumed.
    async fn clean_up(&self, failure: Option<&Failure>) {
        let pool = &self.context.pool;
        let mut sources = Vec::new();
        for instance in pool.remove(|instance| !instance.is_loaded()) {
            sources.extend(instance.spec.sources().cloned());
        }
        if failure.is_some_and(|failure| failure.code != FailureCode::Input) {
            pool.remove_all();
        }
        for source in &sources {
            inventory::remove_unfinished(source, failure.is_some()).await;
        }
        inventory::announce_change();
    }
}

fn failure_of<T>(outcome: &Result<T, Interruption>) -> Option<&Failure> {
    if let Err(Interruption::Failed(failure)) = outcome {
        Some(failure)
    } else {
        None
    }
}
