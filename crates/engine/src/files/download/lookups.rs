//! What a hub says of its files, short of serving them. Each is asked once, and a failure is no answer.

use photofinish_protocol::hub::{self, Choice, Version};
use photofinish_protocol::{ModelSource, Pin};

use super::Network;

async fn small_file(url: &str, most_bytes: usize, network: &mut impl Network) -> Option<Vec<u8>> {
    let (mut reply, mut bytes) = (network.get(url, 0).await.ok().filter(|reply| reply.status == 200)?, Vec::new());
    while let Some(chunk) = network.read(&mut reply.body).await.ok()? {
        bytes.extend(Some(chunk).filter(|chunk| bytes.len() + chunk.len() <= most_bytes)?);
    }
    Some(bytes)
}

/// The size and the SHA-256 of a file of weights.
pub(super) async fn published_pin(url: &str, network: &mut impl Network) -> Option<Pin> {
    hub::read_pointer(&small_file(&hub::pointer_url(url)?, hub::MAX_POINTER_BYTES, network).await?)
}

pub async fn current_version(url: &str, network: &mut impl Network) -> Option<Version> {
    if let Some(pin) = published_pin(url, network).await {
        return Some(pin.into());
    }
    let reply = network.get(url, 0).await.ok().filter(|reply| reply.status == 200 && !reply.is_html)?;
    Some(Version { bytes: reply.length, sha256: None, tag: reply.tag.as_deref().map(hub::bare_tag) })
}

/// The GGUF files in a source's folder.
pub async fn gguf_choices(source: &ModelSource, network: &mut impl Network) -> Option<Vec<Choice>> {
    let folder = source.folder.as_ref()?;
    let listing = small_file(&hub::listing_url(folder)?, 4 << 20, network).await?;
    Some(hub::choices(&listing, &source.id, folder)).filter(|choices| !choices.is_empty())
}
