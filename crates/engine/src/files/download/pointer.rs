//! The size and the SHA-256 that a hub publishes for a large file.
//!
//! The hub's own client reads them from a redirect's headers, which a page cannot see. They are also in the file's
//! Git LFS pointer, which the hub serves under `raw` in place of `resolve`. Another hub need not have that.

use photofinish_protocol::{Pin, RemoteFile, is_gguf};

use super::Network;

const MAX_POINTER_BYTES: usize = 1024;

pub async fn published_pin(file: &RemoteFile, network: &mut impl Network) -> Option<Pin> {
    let is_large = is_gguf(&file.name) || file.name.ends_with(".safetensors");
    let (repository, rest) = file.url.split_once("/resolve/").filter(|_| is_large && file.pin.is_none())?;
    let mut reply =
        network.get(&format!("{repository}/raw/{rest}"), 0).await.ok().filter(|reply| reply.status == 200)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = network.read(&mut reply.body).await.ok()? {
        bytes.extend(Some(chunk).filter(|chunk| bytes.len() + chunk.len() <= MAX_POINTER_BYTES)?);
    }
    let text = str::from_utf8(&bytes).ok().filter(|text| text.starts_with("version "))?;
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
    Some(Pin {
        bytes: field("size ")?.parse().ok()?,
        sha256: field("oid sha256:").filter(|hash| hash.len() == 64)?.into(),
    })
}
