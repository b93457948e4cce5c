//! A worker with one lane's weights. Lanes that have the same weights share one.

use std::cell::{Cell, RefCell};

use futures::lock::Mutex;
use photofinish_protocol::requests::{Halve, Load, Open, Update, WarmUp};
use photofinish_protocol::store::Manifest;
use photofinish_protocol::{BackendKind, Loaded, ModelSource, News, Outline, Partner, Request};

use crate::storage::inventory;
use crate::worker::Worker;
use crate::{Interruption, LaneSpec};

pub struct Instance {
    pub spec: LaneSpec,
    pub backend: BackendKind,
    /// All that it has, on the CPU.
    pub threads: Cell<Option<usize>>,
    pub(crate) is_tuned: Cell<bool>,
    worker: Worker,
    is_ready: Cell<bool>,
    /// Lanes that share the instance take turns.
    turn: Mutex<()>,
    /// It is empty until the model is open.
    outline: RefCell<Outline>,
    loaded: RefCell<Option<Loaded>>,
    /// Of each model that it has loaded.
    versions: RefCell<Vec<(ModelSource, Vec<Manifest>)>>,
}

impl Instance {
    pub(crate) fn start(spec: &LaneSpec, backend: BackendKind) -> Result<Self, Interruption> {
        Ok(Self {
            spec: spec.clone(),
            backend,
            threads: Cell::default(),
            is_tuned: Cell::default(),
            worker: Worker::start(backend)?,
            is_ready: Cell::default(),
            turn: Mutex::new(()),
            outline: RefCell::new(Outline::empty(spec.precision)),
            loaded: RefCell::default(),
            versions: RefCell::default(),
        })
    }

    pub fn outline(&self) -> Outline {
        self.outline.borrow().clone()
    }

    pub fn loaded(&self) -> Option<Loaded> {
        self.loaded.borrow().clone()
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.loaded.borrow().is_some()
    }

    pub(crate) fn suits(&self, spec: &LaneSpec, backend: BackendKind) -> bool {
        self.backend == backend
            && self.spec
                == LaneSpec {
                    backend: self.spec.backend,
                    ..spec.clone()
                }
    }

    pub(crate) fn uses(&self, source: &ModelSource) -> bool {
        self.spec.sources().any(|own| own == source)
    }

    pub(crate) fn has_other_version(&self, source: &ModelSource, version: &[Manifest]) -> bool {
        self.versions
            .borrow()
            .iter()
            .any(|(own, loaded)| own == source && loaded != version)
    }

    /// A loaded lane stays loaded. A loading one is ended, which also ends its download.
    pub fn stop(&self) {
        if self.is_loaded() {
            self.worker.stop()
        } else {
            self.terminate()
        }
    }

    pub fn terminate(&self) {
        self.worker.terminate();
    }

    pub async fn ask<R: Request>(
        &self,
        request: R,
        on_news: &dyn Fn(News),
    ) -> Result<R::Output, Interruption> {
        self.ask_unless(&Cell::new(false), request, on_news).await
    }

    /// A request that has had to wait for its turn is dropped if the work `is_stopped` by then.
    pub(crate) async fn ask_unless<R: Request>(
        &self,
        is_stopped: &Cell<bool>,
        request: R,
        on_news: &dyn Fn(News),
    ) -> Result<R::Output, Interruption> {
        let _turn = self.turn.lock().await;
        if !self.is_ready.get() {
            self.worker.ready().await?;
            self.is_ready.set(true);
        }
        if is_stopped.get() {
            return Err(Interruption::Stopped);
        }
        self.worker.ask(request, on_news).await
    }

    pub(crate) async fn update(
        &self,
        source: &ModelSource,
        on_news: &dyn Fn(News),
    ) -> Result<(), Interruption> {
        self.ask(Update(Box::new(source.clone())), on_news).await
    }

    /// Reads all of its model but the weights.
    pub(crate) async fn open(&self, on_news: &dyn Fn(News)) -> Result<(), Interruption> {
        let LaneSpec {
            source,
            precision,
            strategy,
            shortcuts,
            partner,
            endpoint,
            is_comparison,
            ..
        } = self.spec.clone();
        let partner = endpoint
            .map(|endpoint| Partner::Remote {
                model: source.id.clone(),
                endpoint,
            })
            .or(partner);
        let request = Open {
            source: Box::new(source),
            precision,
            strategy,
            shortcuts,
            partner: partner.map(Box::new),
            is_comparison,
        };
        self.outline.replace(self.ask(request, on_news).await?);
        Ok(())
    }

    pub(crate) async fn halve(&self) -> Result<(), Interruption> {
        self.outline.replace(self.ask(Halve, &drop).await?);
        Ok(())
    }

    pub(crate) async fn load(
        &self,
        warms_up: bool,
        on_news: &dyn Fn(News),
    ) -> Result<(), Interruption> {
        let loaded = self.ask(Load, on_news).await?;
        if warms_up && self.backend != BackendKind::Remote {
            self.ask(WarmUp, on_news).await?;
        }
        self.loaded.replace(Some(loaded));
        for source in self.spec.sources() {
            let version = inventory::stored_version(source).await;
            self.versions.borrow_mut().push((source.clone(), version));
        }
        Ok(())
    }
}
