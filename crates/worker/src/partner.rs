//! A strategy's second model: in this worker beside the lane, or at an endpoint.

use std::rc::Rc;

use photofinish_engine::{Device, Error, Lane, LoadedPartner};
use photofinish_protocol::{Partner, Reply};
use photofinish_remote::{Caller, Client};

use crate::model::Model;
use crate::port::post;
use crate::remote::Http;

pub async fn join<D: Device>(
    partner: &mut Partner<Model>,
    device: &D,
    lane: &mut Lane<D::Backend>,
) -> Result<(), Error> {
    match partner {
        Partner::Local { model, precision } => lane.set_partner(model.load(device, *precision).await?),
        Partner::Remote { model, endpoint } => {
            let client = Rc::new(Client::new(model, endpoint, Caller::Page));
            lane.partner = Some(LoadedPartner::Remote(Box::new(move |request| {
                let client = client.clone();
                Box::pin(async move {
                    Ok(client.consult(&mut Http::default(), &request, &|notice| post(&Reply::Notice(notice))).await?)
                })
            })));
        }
    }
    Ok(())
}
