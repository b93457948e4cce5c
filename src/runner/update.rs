//! Brings the stored models up to date before lanes load them.

use std::rc::Rc;

use photofinish_protocol::{ModelSource, Request};

use super::{Interruption, LaneSet};
use crate::browser::inventory;

impl LaneSet<'_> {
    /// Each model that is about to load is asked for once. Returns whether a loaded lane was dropped for holding another
    /// version of one, so that the lanes must be seated again.
    pub async fn update_models(&self) -> Result<bool, Interruption> {
        let mut has_dropped = false;
        for source in self.lineup.sources().into_iter().filter(|source| source.can_change()) {
            let loads_it = |&lane: &usize| !self.instances[lane].is_loaded() && self.instances[lane].uses(source);
            let Some(lane) = self.lanes().find(loads_it) else { continue };
            self.instances[lane].ready().await?;
            self.ask(lane, &Request::Update(Box::new(source.clone()))).await?;
            has_dropped |= self.drop_other_versions(source).await;
        }
        Ok(has_dropped)
    }

    async fn drop_other_versions(&self, source: &ModelSource) -> bool {
        let stored = inventory::edition(source).await;
        let stale: Vec<_> =
            self.instances.iter().filter(|instance| instance.has_other_edition(source, &stored)).collect();
        self.runner.pool.instances.borrow_mut().retain(|instance| !stale.iter().any(|one| Rc::ptr_eq(one, instance)));
        !stale.is_empty()
    }
}
