//! Gives each lane a worker with its weights, keeping those that are already loaded.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use futures::future::try_join_all;
use futures::lock::Mutex;
use photofinish_protocol::store::Manifest;
use photofinish_protocol::{BackendKind, Failure, Loaded, ModelSource, Outline, Partner, Reply, Request};

use super::{Job, LaneSet, Runner};
use crate::browser::{inventory, processor};
use crate::runner::lane_worker::{Interruption, LaneWorker};
use crate::state::lineup::{BackendChoice, LaneSpec, Lineup};
use crate::state::race::Event;

/// A worker with one lane's weights.
pub struct Instance {
    pub spec: LaneSpec,
    /// All that it has, on the CPU.
    pub threads: Cell<Option<usize>>,
    backend: BackendKind,
    worker: LaneWorker,
    /// Lanes that share the instance take turns.
    turn: Mutex<()>,
    outline: OnceCell<Outline>,
    /// Takes the other's place, once f32 has proved too large.
    pub(super) halved: OnceCell<Outline>,
    loaded: OnceCell<Loaded>,
    /// Of each model that it has loaded.
    editions: RefCell<Vec<(ModelSource, Vec<Manifest>)>>,
    is_ready: Cell<bool>,
    is_tuned: Cell<bool>,
}

impl Instance {
    pub fn is_loaded(&self) -> bool {
        self.loaded.get().is_some()
    }

    pub fn uses(&self, source: &ModelSource) -> bool {
        self.spec.sources().any(|own| own == source)
    }

    pub fn has_other_edition(&self, source: &ModelSource, edition: &[Manifest]) -> bool {
        self.editions.borrow().iter().any(|(own, loaded)| own == source && loaded != edition)
    }

    /// Waits for its worker to start.
    pub async fn ready(&self) -> Result<(), Interruption> {
        if !self.is_ready.get() {
            self.worker.ready().await?;
            self.is_ready.set(true);
        }
        Ok(())
    }

    fn suits(&self, spec: &LaneSpec, backend: BackendKind) -> bool {
        self.backend == backend && self.spec == LaneSpec { backend: self.spec.backend, ..spec.clone() }
    }

    pub fn stop(&self) {
        if self.is_loaded() { self.worker.post(&Request::Stop) } else { self.worker.terminate() }
    }

    pub async fn ask(
        &self,
        request: &Request,
        go_on: &dyn Fn() -> Result<(), Interruption>,
        on_news: &dyn Fn(Reply),
    ) -> Result<Reply, Interruption> {
        let _turn = self.turn.lock().await;
        go_on()?;
        self.worker.ask(request, on_news).await
    }

    /// Reads all of its model but the weights. `ask` passes a request on to it.
    pub async fn open(&self, ask: impl AsyncFn(&Request) -> Result<Reply, Interruption>) -> Result<(), Interruption> {
        self.ready().await?;
        let LaneSpec { source, precision, strategy, partner, endpoint, .. } = self.spec.clone();
        let partner = endpoint.map(|endpoint| Partner::Remote { model: source.id.clone(), endpoint }).or(partner);
        let request = Request::Open { source: Box::new(source), precision, strategy, partner: partner.map(Box::new) };
        let Reply::Opened(outline) = ask(&request).await? else { return Err(Interruption::out_of_turn()) };
        self.outline.set(outline).map_err(|_| Interruption::out_of_turn())
    }

    pub async fn load(&self, ask: impl AsyncFn(&Request) -> Result<Reply, Interruption>) -> Result<(), Interruption> {
        let Reply::Loaded(loaded) = ask(&Request::Load).await? else { return Err(Interruption::out_of_turn()) };
        self.loaded.set(loaded).map_err(|_| Interruption::out_of_turn())?;
        for source in self.spec.sources() {
            let edition = inventory::edition(source).await;
            self.editions.borrow_mut().push((source.clone(), edition));
        }
        Ok(())
    }
}

impl Runner {
    pub(super) async fn lane_set<'a>(&'a self, lineup: &'a Lineup) -> Result<LaneSet<'a>, Interruption> {
        let mut processors = processor::choose(&lineup.lanes, processor::threads().unwrap_or(1)).await;
        for (lane, (spec, processor)) in lineup.lanes.iter().zip(&mut processors).enumerate() {
            let fault = self.gpu_fault.borrow().as_ref().map(|fault| fault.1.clone());
            if let Some(note) = fault.filter(|_| spec.backend != BackendChoice::Cpu && spec.endpoint.is_none()) {
                *processor = processor::cpu(Some(note));
            }
            (self.emit)(Event::Chose { lane, processor: processor.clone() });
        }
        self.go_on()?;
        let keys = || lineup.lanes.iter().zip(processors.iter().map(|processor| processor.backend));
        // An instance that is not loaded by now was left in the middle of a request.
        let is_kept = |instance: &Rc<Instance>| {
            instance.is_loaded() && keys().any(|(spec, backend)| instance.suits(spec, backend))
        };
        self.pool.instances.borrow_mut().retain(is_kept);
        let instances = keys().map(|(spec, backend)| self.instance(spec, backend)).collect::<Result<_, _>>()?;
        Ok(LaneSet { runner: self, lineup, processors, instances })
    }

    /// The pool's instance for this lane, which may be new.
    pub(super) fn instance(&self, spec: &LaneSpec, backend: BackendKind) -> Result<Rc<Instance>, Interruption> {
        let mut instances = self.pool.instances.borrow_mut();
        if let Some(instance) = instances.iter().find(|instance| instance.suits(spec, backend)) {
            return Ok(instance.clone());
        }
        let instance = Rc::new(Instance {
            spec: spec.clone(),
            threads: Cell::default(),
            backend,
            worker: LaneWorker::spawn(backend)?,
            turn: Mutex::new(()),
            outline: OnceCell::new(),
            halved: OnceCell::new(),
            loaded: OnceCell::new(),
            editions: RefCell::default(),
            is_ready: Cell::default(),
            is_tuned: Cell::default(),
        });
        instances.push(instance.clone());
        Ok(instance)
    }
}

impl LaneSet<'_> {
    pub fn outline(&self, lane: usize) -> Result<&Outline, Interruption> {
        let Instance { outline, halved, .. } = &*self.instances[lane];
        halved.get().or(outline.get()).ok_or_else(Interruption::out_of_turn)
    }

    pub fn weight_bytes(&self, lane: usize) -> u64 {
        self.instances[lane].loaded.get().map_or(0, |loaded| loaded.weight_bytes)
    }

    /// Those that a token reads of a mixture of experts, and 0 of any other model.
    pub fn active_bytes(&self, lane: usize) -> u64 {
        self.instances[lane].loaded.get().and_then(|loaded| loaded.active_bytes).unwrap_or(0)
    }

    pub fn backend(&self, lane: usize) -> BackendKind {
        self.instances[lane].backend
    }

    pub fn has_reference_tokenizer(&self, lane: usize) -> bool {
        self.lineup.has_reference_tokenizer(lane, |lane| self.outline(lane).ok())
    }

    pub fn has_same_weights(&self, lane: usize) -> bool {
        self.lineup.has_same_weights(lane, |lane| Some((self.outline(lane).ok()?, self.backend(lane))))
    }

    /// The first lane of each instance.
    pub fn owners(&self) -> impl Iterator<Item = usize> {
        self.lanes()
            .filter(|&lane| !self.instances[..lane].iter().any(|earlier| Rc::ptr_eq(earlier, &self.instances[lane])))
    }

    /// What a model cannot take, or the device cannot hold, is found before its weights download.
    pub async fn load(&self, job: &dyn Job) -> Result<(), Interruption> {
        let fresh: Vec<usize> = self.owners().filter(|&lane| !self.instances[lane].is_loaded()).collect();
        let open = async |&lane: &usize| {
            self.instances[lane]
                .open(async |request| self.ask(lane, request).await)
                .await
                .map_err(|interruption| self.name(lane, interruption))
        };
        try_join_all(fresh.iter().map(open)).await?;
        self.halve_what_is_too_large(&fresh).await?;
        for lane in self.lanes() {
            self.hear(lane, Reply::Opened(self.outline(lane)?.clone()));
            if let Some(start) = job.first_start() {
                self.ask(lane, &Request::Check(self.request(lane, &start)))
                    .await
                    .map_err(|interruption| self.name(lane, interruption))?;
            }
        }
        if !fresh.is_empty() {
            self.check_memory(None)?;
        }
        let load = async |&lane: &usize| {
            self.instances[lane]
                .load(async |request| self.ask(lane, request).await)
                .await
                .map_err(|interruption| self.name(lane, interruption))
        };
        let late = self.latecomers(job).await;
        let load_all = async |are_late| {
            try_join_all(fresh.iter().filter(|lane| late.contains(lane) == are_late).map(&load)).await.map(drop)
        };
        load_all(false).await?;
        if let (Some(start), false) = (job.first_start(), late.is_empty()) {
            self.head_start(&start, &late, load_all(true)).await?;
        }
        for (lane, instance) in self.instances.iter().enumerate() {
            instance.loaded.get().into_iter().for_each(|loaded| self.hear(lane, Reply::Loaded(loaded.clone())));
        }
        // One at a time, since this times the GPU.
        for lane in
            self.owners().filter(|&lane| self.backend(lane) == BackendKind::Gpu && !self.instances[lane].is_tuned.get())
        {
            self.ask_quietly(lane, &Request::Tune { forced: false }).await?;
            self.instances[lane].is_tuned.set(true);
        }
        Ok(())
    }

    /// Among several models, a failure says whose it is.
    fn name(&self, lane: usize, mut interruption: Interruption) -> Interruption {
        if let Interruption::Failed(Failure::Input(message) | Failure::Lane(message)) = &mut interruption
            && self.lineup.sources().len() > 1
        {
            *message = format!("{}: {message}", self.instances[lane].spec.source.title);
        }
        interruption
    }
}
