//! The models that a lab has made, kept on this device: stored format version 1.
//!
//! Each has a cache of its own, named after the time and its title, which holds its files whole.
//! The list of their names is written last.

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::future::{FutureExt, RemoteHandle};
use js_sys::{Array, Date};
use leptos::task::spawn_local;
use photofinish_client::storage::{caches, inventory};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, Cache, File, Response};

const PREFIX: &str = "photofinish/made/v1/";
const NAMES_KEY: &str = "https://photofinish.invalid/names";

fn file_key(index: usize) -> String {
    format!("https://photofinish.invalid/file/{index}")
}

#[derive(Clone)]
pub struct Made {
    pub cache: String,
    pub title: String,
    /// In milliseconds since 1970.
    pub at: f64,
    pub files: Vec<File>,
}

/// The newest first.
pub async fn all() -> Vec<Made> {
    let mut all = Vec::new();
    for cache in caches::names().await.unwrap_or_default().into_iter().rev() {
        all.extend(read(cache).await);
    }
    all
}

async fn read(cache: String) -> Option<Made> {
    let (at, title) = cache.strip_prefix(PREFIX)?.split_once('/')?;
    let mut files = Vec::new();
    for (index, name) in caches::text(&cache, NAMES_KEY).await?.lines().enumerate() {
        let response = caches::find(&cache, &file_key(index)).await?;
        let blob: Blob = JsFuture::from(response.blob().ok()?)
            .await
            .ok()?
            .unchecked_into();
        files.push(File::new_with_blob_sequence(&Array::of1(&blob), name).ok()?);
    }
    Some(Made {
        at: at.parse().ok()?,
        title: title.to_owned(),
        files,
        cache,
    })
}

pub async fn remove(cache: String) {
    caches::delete(&[cache]).await;
    inventory::announce_change();
}

async fn put(cache: &Cache, key: &str, response: Option<Response>) -> Option<()> {
    JsFuture::from(cache.put_with_str(key, &response?))
        .await
        .ok()
        .map(drop)
}

async fn write(name: &str, files: &[File]) -> Option<()> {
    let cache = caches::create(name).await?;
    for (index, file) in files.iter().enumerate() {
        put(
            &cache,
            &file_key(index),
            Response::new_with_opt_blob(Some(file)).ok(),
        )
        .await?;
    }
    let names = files.iter().map(File::name).collect::<Vec<_>>().join("\n");
    put(
        &cache,
        NAMES_KEY,
        Response::new_with_opt_str(Some(&names)).ok(),
    )
    .await
}

/// Stores what one run makes. Each model takes the place of the run's last, once it is whole.
pub struct Keeper {
    queue: UnboundedSender<(String, Vec<File>)>,
    has_kept_last: RemoteHandle<bool>,
}

impl Default for Keeper {
    fn default() -> Self {
        let (queue, mut models) = unbounded::<(String, Vec<File>)>();
        let work = async move {
            let mut kept = None;
            let mut has_kept_last = true;
            while let Some((title, files)) = models.next().await {
                let name = format!("{PREFIX}{}/{title}", Date::now());
                has_kept_last = write(&name, &files).await.is_some();
                let spare = if has_kept_last {
                    kept.replace(name.clone()).filter(|last| *last != name)
                } else {
                    Some(name)
                };
                caches::delete(spare.as_slice()).await;
                inventory::announce_change();
            }
            has_kept_last
        };
        let (work, has_kept_last) = work.remote_handle();
        spawn_local(work);
        Self {
            queue,
            has_kept_last,
        }
    }
}

impl Keeper {
    pub fn keep(&self, title: &str, files: Vec<File>) {
        _ = self.queue.unbounded_send((title.to_owned(), files));
    }

    /// Whether the last model is stored.
    pub async fn finish(self) -> bool {
        drop(self.queue);
        self.has_kept_last.await
    }
}
