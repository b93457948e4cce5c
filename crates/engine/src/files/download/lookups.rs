//! What a server says of its files, short of serving them. Each is asked once, and a failure is no
//! answer.

use photofinish_protocol::hub::{self, Choice, Version};
use photofinish_protocol::{ModelSource, Pin};

use super::Network;

/// How long a stored model waits to hear whether it has changed.
pub const PATIENCE_SECONDS: u32 = 3;

/// How a stored file stands to what its server has now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Same,
    Changed,
    Gone,
    Unknown,
}

/// `None` if the server answers with anything but a file of that size.
async fn small_file(
    url: &str,
    most_bytes: usize,
    network: &mut impl Network,
) -> Result<Option<Vec<u8>>, String> {
    let mut reply = network.get(url, 0).await?;
    let mut bytes = Vec::new();
    while reply.status == 200 && bytes.len() <= most_bytes {
        match network.read(&mut reply.body).await? {
            Some(chunk) => bytes.extend(chunk),
            None => return Ok(Some(bytes)),
        }
    }
    Ok(None)
}

/// The size and the SHA-256 of a file of weights.
pub(super) async fn published_pin(
    url: &str,
    network: &mut impl Network,
) -> Result<Option<Pin>, String> {
    let Some(pointer) = hub::pointer_url(url) else {
        return Ok(None);
    };
    Ok(small_file(&pointer, hub::MAX_POINTER_BYTES, network)
        .await?
        .and_then(|bytes| hub::read_pointer(&bytes)))
}

pub async fn standing(url: &str, stored: &Version, network: &mut impl Network) -> Standing {
    ask_standing(url, stored, network)
        .await
        .unwrap_or(Standing::Unknown)
}

async fn ask_standing(
    url: &str,
    stored: &Version,
    network: &mut impl Network,
) -> Result<Standing, String> {
    let beside_stored = |current: Version| {
        if current.differs(stored) {
            Standing::Changed
        } else {
            Standing::Same
        }
    };
    if stored.sha256.is_some()
        && let Some(pin) = published_pin(url, network).await?
    {
        return Ok(beside_stored(pin.into()));
    }
    let mut reply = network.head(url, stored.etag()).await?;
    // An address that is signed for GET, or a plain server, refuses HEAD.
    if matches!(reply.status, 403 | 405 | 501) {
        reply = network.get(url, 0).await?;
    }
    Ok(match reply.status {
        304 => Standing::Same,
        200 | 206 if !reply.is_html => beside_stored(Version {
            bytes: reply.length,
            sha256: None,
            tag: reply.tag.as_deref().map(hub::bare_tag),
        }),
        404 | 410 => Standing::Gone,
        _ => Standing::Unknown,
    })
}

/// The GGUF files in a source's folder.
pub async fn gguf_choices(source: &ModelSource, network: &mut impl Network) -> Option<Vec<Choice>> {
    let folder = source.folder.as_ref()?;
    let listing = small_file(&hub::listing_url(folder)?, 4 << 20, network)
        .await
        .ok()??;
    Some(hub::choices(&listing, &source.id, folder)).filter(|choices| !choices.is_empty())
}
