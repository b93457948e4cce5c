//! In Node.js, keeps a lane's quantized weights in its model's folder of the command's cache.
//!
//! They are one file of the same pieces as a browser stores, whose manifest is that file's pin. Its
//! name has their version and the hash of the weights that they were made from.

use std::cell::RefCell;

use photofinish_engine::prepared::VERSION;
use photofinish_engine::{Description, Device, Error, Lane, Plan, Precision};
use photofinish_protocol::store::Manifest;

use crate::disk::DiskFile;
use crate::download::Hub;

/// `None` in a browser, and while the hash of the weights is not known.
pub fn place(hub: &Hub, precision: Precision) -> Option<DiskFile> {
    let weights = hub.source.weights()?;
    let hash = DiskFile::of(&hub.source, &weights)?.sha256(&weights)?;
    let name = format!("prepared-{VERSION}-{precision}-{}", hash.get(..16)?);
    DiskFile::beside(&hub.source, &name)
}

pub async fn load<D: Device>(
    (description, plan): (&Description, &Plan),
    hub: &mut Hub,
    device: &D,
    file: DiskFile,
) -> Result<Lane<D::Backend>, Error> {
    if let Some(backend) = replay(description, plan, device.clone(), &file).await {
        return Ok(Lane::new(backend, description.tokenizer.clone()));
    }
    let manifest = RefCell::new(Manifest::default());
    let sink = |head: &[u8], bytes: &[u8]| {
        let piece = [head, bytes].concat();
        manifest.borrow_mut().add(&piece);
        file.append(&piece);
    };
    let lane = description.load_planned(hub, device.clone(), plan, Some(&sink));
    let lane = lane.await.inspect_err(|_| file.discard())?;
    _ = file.commit(serde_json::to_string(&manifest).ok());
    Ok(lane)
}

async fn replay<D: Device>(
    description: &Description,
    plan: &Plan,
    device: D,
    file: &DiskFile,
) -> Option<D::Backend> {
    let manifest: Manifest = serde_json::from_str(&file.pin()?).ok()?;
    let mut replay = description.replay(device, plan);
    let mut done = 0.0;
    for (index, &length) in manifest.pieces.iter().enumerate() {
        let piece = file.read(done, length.into()).ok()?.to_vec();
        if !manifest.is_piece(index, &piece) {
            return None;
        }
        replay.feed(&piece).await.ok()?;
        done += f64::from(length);
    }
    replay.finish().ok()
}
