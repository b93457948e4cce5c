//! Lists and removes the models that are stored on this device, for the page and for the JavaScript
//! API.

use futures::future::join_all;
use photofinish_protocol::store::{
    BY_HASH, BY_URL, MANIFEST_KEY, REMOVALS, STAGED, UNFINISHED_KEY,
};
use photofinish_protocol::{ModelSource, StoredFile, StoredModel, stored_name};
use web_sys::BroadcastChannel;

use super::{caches, inventory};

/// `None` if this page may store nothing.
pub async fn models() -> Option<Vec<StoredModel>> {
    let is_a_file = |name: &String| {
        [BY_HASH, BY_URL, STAGED]
            .iter()
            .any(|kind| name.starts_with(kind))
    };
    let files = join_all(
        caches::names()
            .await?
            .into_iter()
            .filter(is_a_file)
            .map(describe),
    )
    .await;
    Some(StoredModel::group(
        &files.into_iter().flatten().collect::<Vec<_>>(),
    ))
}

/// `None` for an empty cache.
async fn describe(cache: String) -> Option<StoredFile> {
    let keys = Some(caches::keys(&cache).await).filter(|keys| !keys.is_empty())?;
    let mut file = StoredFile {
        cache,
        title: String::new(),
        bytes: 0,
        is_whole: false,
    };
    // Prepared weights have manifests of their own.
    for key in keys
        .iter()
        .filter(|key| key.ends_with("/manifest") || *key == UNFINISHED_KEY)
    {
        let Some(manifest) = caches::manifest(&file.cache, key).await else {
            continue;
        };
        file.bytes += manifest.bytes();
        file.is_whole |= key == MANIFEST_KEY;
        if !manifest.model.is_empty() {
            file.title = manifest.model;
        }
    }
    Some(file)
}

/// Removes the models with these names, and returns whether any was stored.
pub async fn remove(names: &[String]) -> bool {
    remove_files(names, |_| true).await
}

/// Of a model that a site has in several precisions, it removes only this one.
pub async fn remove_source(source: &ModelSource) {
    remove_files(&[stored_name(source)], |cache| {
        inventory::is_cache_of(source, cache)
    })
    .await;
}

/// A file that another stored model needs stays.
async fn remove_files(names: &[String], is_chosen: impl Fn(&str) -> bool) -> bool {
    stop_downloads(names);
    let all = models().await.unwrap_or_default();
    let (going, staying): (Vec<_>, Vec<_>) =
        all.iter().partition(|model| names.contains(&model.name));
    let is_needed = |cache: &str| staying.iter().any(|model| model.has_cache(cache));
    let caches = going
        .iter()
        .flat_map(|model| &model.files)
        .map(|file| file.cache.clone());
    caches::delete(
        &caches
            .filter(|cache| is_chosen(cache) && !is_needed(cache))
            .collect::<Vec<_>>(),
    )
    .await;
    inventory::announce_change();
    !going.is_empty()
}

fn stop_downloads(names: &[String]) {
    let Ok(channel) = BroadcastChannel::new(REMOVALS) else {
        return;
    };
    for name in names {
        _ = channel.post_message(&name.into());
    }
    channel.close();
}
