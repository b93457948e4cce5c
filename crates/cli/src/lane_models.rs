//! A model with its strategy, and that strategy's partner.

use anyhow::Result;
use photofinish_engine::{CompletionRequest, Device, Error, Lane, LoadedPartner, Precision, Sizes, Strategy};
use photofinish_protocol::Partner;

use crate::arguments::LaneFlags;
use crate::model::Model;
use crate::remote;
use crate::strategy::StrategyFlags;

pub struct LaneModels {
    pub model: Model,
    pub strategy: Strategy,
    partner: Option<Partner<Model>>,
}

impl LaneModels {
    pub async fn alone(name: &str) -> Result<Self> {
        Ok(Self { model: Model::open(name).await?, strategy: Strategy::Plain, partner: None })
    }

    pub async fn open(name: &str, flags: &StrategyFlags) -> Result<Self> {
        let (strategy, partner) = flags.read().map_err(anyhow::Error::msg)?;
        let model = Model::open(name).await?;
        let open = async |other: String| Model::open(if other.is_empty() { name } else { &other }).await;
        let partner = match partner {
            Some(partner) => Some(partner.open(open).await?),
            None => None,
        };
        if let Some(other) = partner.as_ref().and_then(Partner::model) {
            model.description.check_partner(&other.description, &strategy)?;
        }
        Ok(Self { model, strategy, partner })
    }

    pub fn partner(&self) -> Option<&Model> {
        self.partner.as_ref()?.model()
    }

    pub fn request(&self, plain: CompletionRequest, logprobs: Option<usize>) -> CompletionRequest {
        CompletionRequest { strategy: self.strategy.clone(), logprobs, ..plain }
    }

    pub async fn check(&mut self, request: &CompletionRequest) -> Result<(), Error> {
        self.model.check(request).await?;
        if let (Some(Partner::Local { model, .. }), true) = (&mut self.partner, request.strategy.partner_reads_prompt())
        {
            model.check(&request.for_partner()).await?;
        }
        self.model.description.check_room(request, Sizes::BATCH_BYTES)
    }

    /// The lane, and the precision that it really runs in.
    pub async fn load<D: Device>(
        &mut self,
        device: D,
        requested: Precision,
        flags: &LaneFlags,
    ) -> Result<(Lane<D::Backend>, Precision)> {
        let (mut lane, precision) = self.model.load(device.clone(), requested, flags).await?;
        match &mut self.partner {
            Some(Partner::Local { model, precision }) => {
                let (mut partner, _) = model.load(device, *precision, flags).await?;
                partner.warm_up().await?;
                lane.set_partner(partner);
            }
            Some(Partner::Remote { model, endpoint }) => {
                lane.partner = Some(LoadedPartner::Remote(remote::partner(model, endpoint)))
            }
            None => {}
        }
        Ok((lane, precision))
    }
}
