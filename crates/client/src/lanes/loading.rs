//! Brings the lanes' models up to date, opens them, has them checked, and reads their weights.

use std::rc::Rc;

use futures::future::{join, try_join_all};
use photofinish_protocol::requests::Tune;
use photofinish_protocol::{BackendKind, ModelSource, Reply};

use super::{Lanes, Work};
use crate::Interruption;
use crate::storage::inventory;

impl Lanes<'_> {
    /// Each model that is about to load is asked for once. Returns whether a loaded lane was
    /// dropped for holding another version of one, so that the lanes must be seated again.
    pub(crate) async fn update_models(&self) -> Result<bool, Interruption> {
        let mut has_dropped = false;
        for source in self
            .lineup
            .sources()
            .into_iter()
            .filter(|source| source.can_change())
        {
            let loads_it = |&lane: &usize| {
                !self.instances[lane].is_loaded() && self.instances[lane].uses(source)
            };
            let Some(lane) = self.lanes().find(loads_it) else {
                continue;
            };
            self.instances[lane]
                .update(source, &|news| self.context.tell_news(lane, news))
                .await?;
            has_dropped |= self.drop_other_versions(source).await;
        }
        Ok(has_dropped)
    }

    async fn drop_other_versions(&self, source: &ModelSource) -> bool {
        let stored = inventory::stored_version(source).await;
        let is_seated = |instance: &_| self.instances.iter().any(|own| Rc::ptr_eq(own, instance));
        let stale = self
            .context
            .pool
            .remove(|instance| is_seated(instance) && instance.has_other_version(source, &stored));
        !stale.is_empty()
    }

    /// What a model cannot take, or the device cannot hold, is found before its weights download.
    pub(crate) async fn load(&self, work: &impl Work) -> Result<(), Interruption> {
        let fresh: Vec<usize> = self
            .owners()
            .filter(|&lane| !self.instances[lane].is_loaded())
            .collect();
        try_join_all(fresh.iter().map(|&lane| self.open(lane))).await?;
        self.halve_what_is_too_large(&fresh).await?;
        for lane in self.lanes() {
            self.context
                .tell_reply(lane, Reply::Opened(self.outline(lane)));
            work.check(self, lane)
                .await
                .map_err(|interruption| self.attribute(lane, interruption))?;
        }
        if !fresh.is_empty() {
            self.check_memory()?;
        }
        let late = if work.has_head_start() {
            self.latecomers().await
        } else {
            Vec::new()
        };
        let (later, first): (Vec<usize>, Vec<usize>) =
            fresh.iter().partition(|lane| late.contains(lane));
        self.read_weights(&first).await?;
        if !late.is_empty() {
            let head_start = async |lane| {
                if late.contains(&lane) {
                    Ok(())
                } else {
                    work.head_start(self, lane).await
                }
            };
            let (arrived, started) =
                join(self.read_weights(&later), self.together(head_start)).await;
            arrived.and(started)?;
            work.begin();
        }
        for (lane, instance) in self.instances.iter().enumerate() {
            self.context
                .tell_reply(lane, Reply::Loaded(instance.loaded().unwrap_or_default()));
        }
        self.tune().await
    }

    async fn open(&self, lane: usize) -> Result<(), Interruption> {
        let instance = &self.instances[lane];
        let opened = instance
            .open(&|news| self.context.tell_news(lane, news))
            .await;
        opened.map_err(|interruption| self.attribute(lane, interruption))?;
        self.context
            .tell_reply(lane, Reply::Opened(instance.outline()));
        Ok(())
    }

    async fn read_weights(&self, lanes: &[usize]) -> Result<(), Interruption> {
        let load = async |&lane: &usize| {
            let loaded = self.instances[lane]
                .load(!self.context.options.skips_warm_up, &|news| {
                    self.context.tell_news(lane, news)
                })
                .await;
            loaded.map_err(|interruption| self.attribute(lane, interruption))
        };
        try_join_all(lanes.iter().map(load)).await.map(drop)
    }

    /// On a site that serves a file for each precision, the lanes that must download more than the
    /// smallest.
    async fn latecomers(&self) -> Vec<usize> {
        let size = |lane: usize| Some(self.lineup.lanes[lane].source.gguf()?.pin.as_ref()?.bytes);
        let least = self.lanes().filter_map(size).min();
        let mut late = Vec::new();
        for lane in self.lanes().filter(|&lane| size(lane) > least) {
            let instance = &self.instances[lane];
            if !instance.is_loaded() && inventory::needs_hub(&instance.spec.source, false).await {
                late.push(lane);
            }
        }
        late
    }

    /// One lane at a time, since this times the GPU.
    async fn tune(&self) -> Result<(), Interruption> {
        for lane in self.owners() {
            let instance = &self.instances[lane];
            if instance.backend == BackendKind::Gpu && !instance.is_tuned.get() {
                let _stopwatch = self.context.take_stopwatch().await?;
                self.ask_quietly(lane, Tune { forced: false }).await?;
                instance.is_tuned.set(true);
            }
        }
        Ok(())
    }
}
