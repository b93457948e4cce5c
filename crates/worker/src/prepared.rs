//! Keeps a lane's quantized weights beside the file that they were made from, so that a later visit
//! starts at once.
//!
//! They are only a short cut. Whatever goes wrong with them, the lane loads from the model's files.

use std::cell::RefCell;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use js_sys::Uint8Array;
use photofinish_engine::prepared::VERSION;
use photofinish_engine::{Description, Device, Error, Lane, Plan, Precision};
use photofinish_protocol::store::{Manifest, PREPARED, cache_name};
use photofinish_protocol::{News, Progress, RemoteFile};

use crate::download::Hub;
use crate::port::tell;
use crate::prepared_on_disk;
use crate::store::FileCache;

const PIECE_BYTES: usize = 2 << 20;

pub async fn load<D: Device>(
    description: &Description,
    hub: &mut Hub,
    device: &D,
    precision: Precision,
) -> Result<Lane<D::Backend>, Error> {
    let file = hub
        .source
        .weights()
        .filter(|file| !file.is_local() && description.quantizes(precision));
    let Some(file) = file else {
        return description.load(hub, device.clone(), precision).await;
    };
    let plan = &description.plan(precision)?;
    let lane = match prepared_on_disk::place(hub, precision) {
        Some(on_disk) => prepared_on_disk::load((description, plan), hub, device, on_disk).await,
        None => {
            let prefix = format!("{PREPARED}{VERSION}/{precision}/");
            let store = PreparedStore { file, prefix };
            replay_or_load(description, hub, device, plan, &store).await
        }
    };
    match lane {
        Err(Error::HeadNotTied) => {
            description
                .load_untied(hub, device.clone(), precision.into())
                .await
        }
        lane => lane,
    }
}

async fn replay_or_load<D: Device>(
    description: &Description,
    hub: &mut Hub,
    device: &D,
    plan: &Plan,
    store: &PreparedStore,
) -> Result<Lane<D::Backend>, Error> {
    match store.replay(description, plan, device.clone()).await {
        Ok(Some(backend)) => Ok(Lane::new(backend, description.tokenizer.clone())),
        Ok(None) | Err(Error::Stored { .. }) => {
            load_and_store(description, hub, device.clone(), plan, store).await
        }
        Err(error) => Err(error),
    }
}

/// The cache and the key that a screen lies under, if the model is stored.
pub async fn place_of_screen(hub: &Hub, key: &str) -> Option<(FileCache, String)> {
    let file = hub.source.weights().filter(|file| !file.is_local())?;
    let cache = FileCache::find(cache_name(&file)).await?;
    Some((cache, format!("{PREPARED}{VERSION}/screen/{key}")))
}

/// The weights are stored while they are made.
async fn load_and_store<D: Device>(
    description: &Description,
    hub: &mut Hub,
    device: D,
    plan: &Plan,
    store: &PreparedStore,
) -> Result<Lane<D::Backend>, Error> {
    let (sender, pieces) = unbounded();
    let loading = async {
        let cutter = RefCell::new(Cutter {
            piece: Vec::new(),
            manifest: Manifest::default(),
            sender,
        });
        let sink = |head: &[u8], bytes: &[u8]| cutter.borrow_mut().add(head, bytes);
        let lane = description
            .load_planned(hub, device, plan, Some(&sink))
            .await;
        match lane {
            Ok(lane) => (Ok(lane), Some(cutter.into_inner().finish())),
            Err(error) => (Err(error), None),
        }
    };
    let ((lane, manifest), stored) = futures::future::join(loading, store.store(pieces)).await;
    store.conclude(stored.and(manifest)).await;
    lane
}

/// Cuts prepared weights into the pieces that are stored.
struct Cutter {
    piece: Vec<u8>,
    manifest: Manifest,
    sender: UnboundedSender<Uint8Array>,
}

impl Cutter {
    fn add(&mut self, head: &[u8], bytes: &[u8]) {
        if self.piece.len() + bytes.len() > PIECE_BYTES {
            self.send();
        }
        self.piece.extend_from_slice(head);
        self.piece.extend_from_slice(bytes);
    }

    fn send(&mut self) {
        self.manifest.add(&self.piece);
        // Nobody takes the pieces once one could not be stored.
        let _ = self.sender.unbounded_send(self.piece.as_slice().into());
        self.piece.clear();
    }

    fn finish(mut self) -> Manifest {
        self.send();
        self.manifest
    }
}

struct PreparedStore {
    file: RemoteFile,
    /// Of its keys.
    prefix: String,
}

impl PreparedStore {
    fn manifest_key(&self) -> String {
        format!("{}manifest", self.prefix)
    }

    async fn replay<D: Device>(
        &self,
        description: &Description,
        plan: &Plan,
        device: D,
    ) -> Result<Option<D::Backend>, Error> {
        let Some(entry) = FileCache::find(cache_name(&self.file)).await else {
            return Ok(None);
        };
        let Some(manifest) = entry.manifest_at(&self.manifest_key(), &self.prefix).await else {
            return Ok(None);
        };
        let mut replay = description.replay(device, plan);
        let mut pieces = entry.pieces(&self.file, &self.prefix, &manifest);
        while let Some(piece) = pieces.next().await? {
            replay.feed(piece).await?;
        }
        tell(News::Progress(Progress::Preparing));
        replay.finish().map(Some)
    }

    async fn store(&self, mut pieces: UnboundedReceiver<Uint8Array>) -> Option<()> {
        let mut entry = None;
        let mut count = 0;
        while let Some(piece) = pieces.next().await {
            // Not sooner: a model in shards first finds that it has no such file, and removes that
            // cache.
            let entry = match &mut entry {
                Some(entry) => entry,
                None => entry.insert(FileCache::open(cache_name(&self.file)).await.ok()?),
            };
            entry
                .put(&format!("{}{count}", self.prefix), piece)
                .await
                .ok()?;
            count += 1;
        }
        Some(())
    }

    /// Makes the pieces count if there is a manifest, and removes them if not. Other versions go
    /// either way.
    async fn conclude(&self, manifest: Option<Manifest>) {
        let Some(entry) = FileCache::find(cache_name(&self.file)).await else {
            return;
        };
        let is_kept = match manifest.and_then(|manifest| serde_json::to_vec(&manifest).ok()) {
            Some(json) => entry
                .put(&self.manifest_key(), json[..].into())
                .await
                .is_ok(),
            None => false,
        };
        let current = format!("{PREPARED}{VERSION}/");
        for key in entry.keys(PREPARED).await {
            if !key.starts_with(&current) || (!is_kept && key.starts_with(&self.prefix)) {
                entry.delete(&key).await;
            }
        }
    }
}
