//! Opens and loads a lane as the flags ask.

use anyhow::Result;
use photofinish_engine::{Device, Lane, Precision, Strategy, threads};
use photofinish_protocol::Partner;

use crate::arguments::LaneFlags;
use crate::location::Location;
use crate::model::{self, running_precision};
use crate::strategy::StrategyFlags;
use crate::tunings::Tunings;

pub type Session = photofinish_session::Session<Location>;

/// It also returns the strategy that the flags name.
pub async fn open(name: &str, flags: &StrategyFlags) -> Result<(Session, Strategy)> {
    let (strategy, partner) = flags.read().map_err(anyhow::Error::msg)?;
    let model = model::open(name).await?;
    let open_partner =
        async |other: String| model::open(if other.is_empty() { name } else { &other }).await;
    let partner = match partner {
        Some(partner) => Some(partner.open(open_partner).await?),
        None => None,
    };
    Ok((Session::new(model, &strategy, partner)?, strategy))
}

/// The lane with tuned kernels and its threads, and the precision that it really runs in.
pub async fn load<D: Device>(
    session: &mut Session,
    device: &D,
    requested: Precision,
    flags: &LaneFlags,
) -> Result<(Lane<D::Backend>, Precision)> {
    let precision = running_precision(&session.model, requested);
    if let Some(Partner::Local { model, precision }) = &session.partner {
        running_precision(model, *precision);
    }
    threads::set_loading_threads(flags.threads());
    let mut lane = session.load(device, flags.mix.recipe(requested)).await?;
    photofinish_session::tune(device, &mut lane, &Tunings, false).await?;
    lane.set_threads(flags.threads());
    if !flags.threads.is_given() {
        lane.fit_threads(flags.threads()).await?;
    }
    Ok((lane, precision))
}
