//! What is done to a loaded lane and to its partner alike.

use photofinish_engine::{Backend, Device, Error, Lane, Tuned, TuningStore};

/// As `Device::tune`. It returns the lane's own times.
pub async fn tune<D: Device>(
    device: &D,
    lane: &mut Lane<D::Backend>,
    store: &impl TuningStore,
    is_forced: bool,
) -> Result<Option<Tuned>, Error> {
    if let Some(partner) = lane.local_partner() {
        device.tune(&mut partner.backend, store, is_forced).await?;
    }
    device.tune(&mut lane.backend, store, is_forced).await
}

/// So that the first request is timed like any other.
pub async fn warm_up<B: Backend>(lane: &mut Lane<B>) -> Result<(), Error> {
    if let Some(partner) = lane.local_partner() {
        partner.warm_up().await?;
    }
    lane.warm_up().await
}

pub fn weight_bytes<B: Backend>(lane: &mut Lane<B>) -> u64 {
    let partners = lane
        .local_partner()
        .map_or(0, |partner| partner.backend.weight_bytes());
    lane.backend.weight_bytes() + partners
}
