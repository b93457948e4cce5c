//! A lineup whose lanes each have a worker, and how those are asked.

mod loading;
mod memory;
mod trial;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use futures::future::join_all;
use photofinish_protocol::requests::{BestThreads, Threads};
use photofinish_protocol::{BackendKind, FailureCode, News, Outline, Request};

use crate::context::Context;
use crate::device::processor::Processor;
use crate::{Instance, Interruption, Lineup};

/// What lanes are loaded for. After a fallback, all of it is called again.
pub trait Work {
    type Output;

    /// Whether it needs no lanes, but `Lanes::make`.
    fn makes_a_model(&self) -> bool {
        false
    }

    /// Called before the lanes are seated, and again after a head start.
    fn begin(&self) {}

    /// Fails if a lane cannot do its part. Its weights have not been read yet.
    async fn check(&self, _lanes: &Lanes<'_>, _lane: usize) -> Result<(), Interruption> {
        Ok(())
    }

    /// Whether it has a `head_start`.
    fn has_head_start(&self) -> bool {
        false
    }

    /// What a lane does while others, whose files are larger, still download.
    async fn head_start(&self, _lanes: &Lanes<'_>, _lane: usize) -> Result<(), Interruption> {
        Ok(())
    }

    async fn perform(&self, lanes: &Lanes<'_>) -> Result<Self::Output, Interruption>;
}

pub struct Lanes<'a> {
    pub(crate) context: &'a Context,
    pub lineup: &'a Lineup,
    pub processors: Vec<Processor>,
    /// Lanes with the same weights have the same.
    pub instances: Vec<Rc<Instance>>,
}

impl<'a> Lanes<'a> {
    pub(crate) fn new(
        context: &'a Context,
        lineup: &'a Lineup,
        processors: Vec<Processor>,
        instances: Vec<Rc<Instance>>,
    ) -> Self {
        Self {
            context,
            lineup,
            processors,
            instances,
        }
    }

    pub fn lanes(&self) -> Range<usize> {
        0..self.instances.len()
    }

    /// The first lane of each instance.
    pub fn owners(&self) -> impl Iterator<Item = usize> {
        let is_shared = |lane: usize| {
            self.instances[..lane]
                .iter()
                .any(|earlier| Rc::ptr_eq(earlier, &self.instances[lane]))
        };
        self.lanes().filter(move |&lane| !is_shared(lane))
    }

    pub fn outline(&self, lane: usize) -> Outline {
        self.instances[lane].outline()
    }

    pub fn backend(&self, lane: usize) -> BackendKind {
        self.instances[lane].backend
    }

    pub fn weight_bytes(&self, lane: usize) -> u64 {
        self.instances[lane]
            .loaded()
            .map_or(0, |loaded| loaded.weight_bytes)
    }

    /// Those that a token reads of a mixture of experts, and 0 of any other model.
    pub fn active_bytes(&self, lane: usize) -> u64 {
        self.instances[lane]
            .loaded()
            .and_then(|loaded| loaded.active_bytes)
            .unwrap_or(0)
    }

    pub fn has_lens(&self, lane: usize) -> bool {
        self.lineup.has_lens(lane, Some(&self.outline(lane)))
    }

    fn outlines(&self) -> Vec<Outline> {
        self.instances
            .iter()
            .map(|instance| instance.outline())
            .collect()
    }

    pub fn has_reference_tokenizer(&self, lane: usize) -> bool {
        let outlines = self.outlines();
        self.lineup
            .has_reference_tokenizer(lane, |lane| outlines.get(lane))
    }

    pub fn has_same_weights(&self, lane: usize) -> bool {
        let outlines = self.outlines();
        self.lineup
            .has_same_weights(lane, |lane| Some((&outlines[lane], self.backend(lane))))
    }

    pub fn notify(&self, notice: String) {
        self.context.tell_news(0, News::Notice(notice));
    }

    /// The client's listener hears all replies.
    pub async fn ask<R: Request>(
        &self,
        lane: usize,
        request: R,
    ) -> Result<R::Output, Interruption> {
        let output = self
            .ask_hearing(lane, request, &|news| self.context.tell_news(lane, news))
            .await?;
        self.context.tell_reply(lane, R::reply(output.clone()));
        Ok(output)
    }

    /// The listener hears only notices.
    pub async fn ask_quietly<R: Request>(
        &self,
        lane: usize,
        request: R,
    ) -> Result<R::Output, Interruption> {
        self.ask_hearing(lane, request, &drop).await
    }

    /// The listener hears notices, and `on_news` all other news.
    pub async fn ask_hearing<R: Request>(
        &self,
        lane: usize,
        request: R,
        on_news: &dyn Fn(News),
    ) -> Result<R::Output, Interruption> {
        let on_news = |news| match news {
            News::Notice(_) => self.context.tell_news(lane, news),
            _ => on_news(news),
        };
        self.instances[lane]
            .ask_unless(&self.context.is_stopped, request, &on_news)
            .await
    }

    /// Gives each CPU lane the threads that it has when it runs alone.
    pub async fn start_threads(&self) -> Result<(), Interruption> {
        let _stopwatch = self.context.take_stopwatch().await?;
        for lane in self
            .lanes()
            .filter(|&lane| self.backend(lane) == BackendKind::Cpu)
        {
            let threads = match self.context.options.threads {
                Some(count) => self.ask_quietly(lane, Threads(count)).await?,
                None => {
                    self.ask_quietly(lane, BestThreads(self.context.threads()))
                        .await?
                }
            };
            self.instances[lane].threads.set(Some(threads));
            self.context.tell_reply(lane, Threads::reply(threads));
        }
        Ok(())
    }

    /// Threads that wait for a core hold up the others, so lanes that run together take equal
    /// shares.
    pub async fn share_threads(&self) -> Result<(), Interruption> {
        let with_threads = |lane: usize| Some((lane, self.instances[lane].threads.get()?));
        let pools: Vec<_> = self.owners().filter_map(with_threads).collect();
        for &(lane, threads) in &pools {
            self.ask_quietly(lane, Threads((threads / pools.len()).max(1)))
                .await?;
        }
        Ok(())
    }

    /// Like `together`, on loaded lanes. One that fails stops the others, so that the user hears of
    /// it at once.
    pub async fn all_or_none<T>(
        &self,
        work: impl AsyncFn(usize) -> Result<T, Interruption>,
    ) -> Result<Vec<T>, Interruption> {
        let first_failure = RefCell::new(None);
        let watched = async |lane| match work(lane).await {
            Err(Interruption::Failed(failure)) => {
                first_failure.borrow_mut().get_or_insert(failure);
                for instance in &self.instances {
                    instance.stop();
                }
                Err(Interruption::Stopped)
            }
            outcome => outcome,
        };
        let outcome = self.together(watched).await;
        first_failure
            .take()
            .map_or(outcome, |failure| Err(failure.into()))
    }

    /// Every lane is awaited even if one fails, so that no reply is left for the next request.
    async fn together<T>(
        &self,
        work: impl AsyncFn(usize) -> Result<T, Interruption>,
    ) -> Result<Vec<T>, Interruption> {
        join_all(self.lanes().map(|lane| work(lane)))
            .await
            .into_iter()
            .collect()
    }

    /// Among lanes of several models, a failure says whose it is.
    fn attribute(&self, lane: usize, mut interruption: Interruption) -> Interruption {
        if let Interruption::Failed(failure) = &mut interruption
            && matches!(failure.code, FailureCode::Input | FailureCode::Lane)
            && self.lineup.lanes.len() > 1
            && self.lineup.sources().len() > 1
        {
            failure.message = format!(
                "{}: {}",
                self.lineup.lanes[lane].source.title, failure.message
            );
        }
        interruption
    }
}
