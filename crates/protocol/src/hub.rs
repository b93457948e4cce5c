//! What is particular to Hugging Face's hub and those like it: its names, its lists of files, and a
//! file's versions.

use serde::{Deserialize, Serialize};

use crate::{DEFAULT_HUB, Pin, gguf_parts, is_gguf};

/// Of the default hub.
const HOSTS: [&str; 3] = ["huggingface.co/", "www.huggingface.co/", "hf.co/"];

pub(crate) fn is_plain_name(name: &str) -> bool {
    (1..=160).contains(&name.len())
        && !name.starts_with('.')
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn without_host(name: &str) -> Option<&str> {
    HOSTS.iter().find_map(|host| name.strip_prefix(host))
}

/// What serves the files of a name on `hub`, or of the address of a page of that hub or of the
/// default one.
pub(crate) fn address(name: &str, hub: &str) -> Option<String> {
    let (hub, path) = hub_and_path(name, hub)?;
    let without_fragment = path.split('#').next()?;
    let (bare, query) = without_fragment
        .split_once('?')
        .unwrap_or((without_fragment, ""));
    let shown = shown_file(query);
    let is_name_with_query = path == name && bare != path;
    if is_name_with_query && shown.is_none() {
        return None;
    }
    let bare = unescaped(bare);
    let parts = path_parts(&bare);
    let [owner, name, ref within @ ..] = parts[..] else {
        return None;
    };
    let (revision, file) = revision_and_file(within)?;
    // A shown file's path is from the top of its repository.
    let file = match &shown {
        Some(shown) => shown.split('/').collect(),
        None => file.to_vec(),
    };
    let is_plain = parts.iter().chain(&file).all(|part| is_plain_name(part));
    is_plain.then(|| format!("{hub}/{owner}/{name}/resolve/{revision}/{}", file.join("/")))
}

fn hub_and_path<'a>(name: &'a str, hub: &'a str) -> Option<(&'a str, &'a str)> {
    let Some((_, without_scheme)) = name.split_once("://") else {
        return Some((hub, without_host(name).unwrap_or(name)));
    };
    let on_hub = name
        .strip_prefix(hub)
        .and_then(|path| path.strip_prefix('/'));
    match on_hub {
        Some(path) => Some((hub, path)),
        None => Some((DEFAULT_HUB, without_host(without_scheme)?)),
    }
}

/// The GGUF file whose details a repository's page has open.
fn shown_file(query: &str) -> Option<String> {
    query
        .split('&')
        .find_map(|pair| pair.strip_prefix("show_file_info="))
        .filter(|file| is_gguf(file))
        .map(unescaped)
}

fn unescaped(path: &str) -> String {
    path.replace("%2F", "/")
        .replace("%2f", "/")
        .replace("%40", "@")
}

/// `NAME@REVISION` reads as `NAME/tree/REVISION`.
fn path_parts(path: &str) -> Vec<&str> {
    fn split(path: &str) -> Vec<&str> {
        path.trim_end_matches('/').split('/').collect()
    }
    match path.split_once('@') {
        Some((repository, revision)) => [split(repository), vec!["tree"], split(revision)].concat(),
        None => split(path),
    }
}

/// Of the parts that follow a repository's name.
fn revision_and_file<'a, 'b>(parts: &'a [&'b str]) -> Option<(String, &'a [&'b str])> {
    match parts {
        ["tree" | "blob" | "resolve", "refs", kind, id, file @ ..] => {
            Some((format!("refs%2F{kind}%2F{id}"), file))
        }
        ["tree" | "blob" | "resolve", revision, file @ ..] => Some((revision.to_string(), file)),
        file if file.last().is_none_or(|name| is_gguf(name)) => Some(("main".into(), file)),
        _ => None,
    }
}

/// `HUB/OWNER/NAME`, the revision and the path of an address that serves files.
fn split(url: &str) -> Option<(&str, &str, &str)> {
    let (repository, rest) = url.split_once("/resolve/")?;
    rest.split_once('/')
        .map(|(revision, path)| (repository, revision, path))
}

/// Where the hub lists the files in this folder and below.
pub fn listing_url(folder: &str) -> Option<String> {
    let (repository, revision, path) = split(folder)?;
    let (hub, name) = repository.split_at(repository.rmatch_indices('/').nth(1)?.0);
    Some(format!(
        "{}?recursive=true",
        format!("{hub}/api/models{name}/tree/{revision}/{path}").trim_end_matches('/')
    ))
}

/// A GGUF file in a repository, with all its parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub path: String,
    /// What it is asked for by.
    pub model: String,
    pub bytes: u64,
}

impl Choice {
    /// Why it cannot be loaded, as far as its name tells.
    pub fn refusal(&self) -> Option<String> {
        const UNKNOWN: [&str; 7] = ["IQ1", "IQ2", "IQ3", "TQ1", "TQ2", "Q2_0", "NVFP4"];
        let name = self.path.to_ascii_uppercase();
        let is_named = |format: &&str| {
            let mut places = name.match_indices(format);
            places.any(|(at, _)| !name[..at].ends_with(|sign: char| sign.is_ascii_alphanumeric()))
        };
        let format = UNKNOWN.into_iter().find(is_named)?;
        Some(format!("Photofinish cannot run {format}"))
    }
}

/// The models in a listing of `folder`: the smallest first, but those that cannot be loaded last. `id` is what that folder was asked for
/// by.
pub fn choices(listing: &[u8], id: &str, folder: &str) -> Vec<Choice> {
    #[derive(Deserialize)]
    struct Listed {
        path: String,
        #[serde(default)]
        size: u64,
    }
    let listed: Vec<Listed> = serde_json::from_slice(listing).unwrap_or_default();
    let mut choices: Vec<Choice> = Vec::new();
    let Some((repository, revision, _)) = split(folder) else {
        return choices;
    };
    let is_short = id.split('/').count() == 2 && id.split('/').all(is_plain_name);
    let start = if is_short {
        id.to_owned()
    } else {
        format!("{repository}/resolve/{revision}")
    };
    // The others are a vision tower and calibration data.
    let is_model = |path: &str| {
        is_gguf(path)
            && !path.contains("mmproj")
            && !path.to_ascii_lowercase().ends_with("imatrix.gguf")
    };
    for Listed { path, size } in listed
        .into_iter()
        .filter(|file| is_model(&file.path) && file.path.split('/').all(is_plain_name))
    {
        let path = gguf_parts(&path).swap_remove(0);
        match choices.iter_mut().find(|choice| choice.path == path) {
            Some(choice) => choice.bytes = choice.bytes.saturating_add(size),
            None => choices.push(Choice {
                model: format!("{start}/{path}"),
                path,
                bytes: size,
            }),
        }
    }
    choices.sort_by_cached_key(|choice| (choice.refusal().is_some(), choice.bytes));
    choices
}

/// Whether the address can serve other bytes later, as any can that does not name one commit of a
/// hub.
pub fn can_change(url: &str) -> bool {
    let is_commit = |revision: &str| {
        revision.len() == 40 && revision.bytes().all(|digit| digit.is_ascii_hexdigit())
    };
    !split(url).is_some_and(|(_, revision, _)| is_commit(revision))
}

/// Where a file of weights has its Git LFS pointer. The hub's own client reads the same from a
/// redirect's headers, which a page cannot see. Another hub need not have it.
pub fn pointer_url(url: &str) -> Option<String> {
    let (repository, revision, path) =
        split(url).filter(|_| is_gguf(url) || url.ends_with(".safetensors"))?;
    Some(format!("{repository}/raw/{revision}/{path}"))
}

pub const MAX_POINTER_BYTES: usize = 1024;

pub fn read_pointer(bytes: &[u8]) -> Option<Pin> {
    let text = str::from_utf8(bytes)
        .ok()
        .filter(|text| text.starts_with("version "))?;
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
    Some(Pin {
        bytes: field("size ")?.parse().ok()?,
        sha256: field("oid sha256:").filter(|hash| hash.len() == 64)?.into(),
    })
}

/// Servers mark the tag of a reply that they have compressed, and a range is never compressed.
pub fn bare_tag(tag: &str) -> String {
    tag.trim_start_matches("W/")
        .trim_matches('"')
        .trim_end_matches("-gzip")
        .trim_end_matches("-br")
        .to_owned()
}

/// What is known of a file's content. As JSON, one with a size and a hash is also a `Pin`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub bytes: Option<u64>,
    pub sha256: Option<String>,
    /// The `ETag`, or else `Last-Modified`.
    pub tag: Option<String>,
}

impl From<Pin> for Version {
    fn from(Pin { bytes, sha256 }: Pin) -> Self {
        Self {
            bytes: Some(bytes),
            sha256: Some(sha256),
            tag: None,
        }
    }
}

impl Version {
    /// Its tag, unless that is only a date.
    pub fn etag(&self) -> Option<&str> {
        self.tag.as_deref().filter(|tag| !tag.ends_with(" GMT"))
    }

    /// A hash has the last word, and then an `ETag`. A date can stay the same while the file
    /// changes, so the size counts too.
    pub fn differs(&self, other: &Self) -> bool {
        fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> Option<bool> {
            Some(one? != other?)
        }
        let surely = differ(self.sha256.as_ref(), other.sha256.as_ref())
            .or(differ(self.etag(), other.etag()));
        let hints = [
            differ(self.tag.as_ref(), other.tag.as_ref()),
            differ(self.bytes, other.bytes),
        ];
        surely.unwrap_or(hints.contains(&Some(true)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_listing_gives_each_model_once_with_all_its_parts() {
        let files = [
            ("q8/m-00002-of-00002.gguf", 5),
            ("q8/m-00001-of-00002.gguf", 4),
            ("m-Q4.gguf", 6),
            ("m.iq2_xs.gguf", 2),
            ("mmproj-f16.gguf", 1),
            ("README.md", 1),
            ("../x.gguf", 1),
        ];
        let listing =
            json!(files.map(|(path, size)| json!({"type": "file", "path": path, "size": size})))
                .to_string();
        let found = |id, folder| {
            choices(listing.as_bytes(), id, folder)
                .into_iter()
                .map(|one| (one.model, one.bytes))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            found("a/b", "h/a/b/resolve/main/"),
            [
                ("a/b/m-Q4.gguf".into(), 6),
                ("a/b/q8/m-00001-of-00002.gguf".into(), 9),
                ("a/b/m.iq2_xs.gguf".into(), 2)
            ]
        );
        assert_eq!(
            found("a/b@v2", "h/a/b/resolve/v2/")[0].0,
            "h/a/b/resolve/v2/m-Q4.gguf"
        );
        assert_eq!(
            listing_url("http://h/x/a/b/resolve/v2/").unwrap(),
            "http://h/x/api/models/a/b/tree/v2?recursive=true"
        );
        assert_eq!(choices(b"<html>", "a/b", "h/a/b/resolve/main/"), []);
    }

    #[test]
    fn a_hash_has_the_last_word_on_a_change_and_a_commit_never_changes() {
        let version = |sha256: Option<&str>, tag: &str| Version {
            bytes: Some(1),
            sha256: sha256.map(Into::into),
            tag: Some(tag.into()),
        };
        assert!(
            !version(Some("a"), "1").differs(&version(Some("a"), "2"))
                && version(None, "1").differs(&version(Some("a"), "2"))
        );
        assert!(!version(None, "1").differs(&Version::default()));
        let dated = |bytes| Version {
            bytes: Some(bytes),
            ..version(None, "Thu, 01 Jan 1970 00:00:01 GMT")
        };
        assert!(dated(1).differs(&dated(2)) && !dated(1).differs(&dated(1)));
        assert!(can_change("https://site.test/support.gguf"));
        assert!(
            can_change("h/a/b/resolve/main/x")
                && !can_change(&format!("h/a/b/resolve/{}/x", "f".repeat(40)))
        );
    }
}
