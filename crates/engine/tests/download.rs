//! Downloads over a scripted network: cuts at any byte, ignored ranges, busy hubs and files that
//! change.

use std::collections::VecDeque;

use photofinish_engine::download::{
    DownloadStore, Network, OVERLAP, PartialDownload, Response, download, sha256,
};
use photofinish_engine::{Consumer, Error};
use photofinish_protocol::store::Mark;
use photofinish_protocol::{FetchError, Pin, RemoteFile};
use pollster::block_on;

#[derive(Clone, Debug)]
enum Fault {
    /// After this many bytes of the reply.
    Cut(usize),
    /// Like a cut, but it looks like the end.
    End(usize),
    Status(u16, Option<u32>),
    Down,
    Page,
    Becomes(Vec<u8>, Option<&'static str>),
}

#[derive(Default)]
struct Hub {
    file: Vec<u8>,
    part_bytes: Option<usize>,
    tag: Option<&'static str>,
    pointer: Option<String>,
    ignores_ranges: bool,
    /// One for each request, and after them the file.
    faults: VecDeque<Fault>,
    sent: usize,
    waits: Vec<u32>,
}

impl Network for Hub {
    /// The bytes to come, and whether a cut follows them.
    type Body = (VecDeque<u8>, bool);

    async fn head(&mut self, url: &str, _: Option<&str>) -> Result<Response<Self::Body>, String> {
        self.get(url, 0).await
    }

    async fn get(&mut self, url: &str, from: u64) -> Result<Response<Self::Body>, String> {
        let reply = |status, bytes: &[u8], is_cut| {
            let body = (bytes.to_vec().into(), is_cut);
            Response {
                status,
                tag: None,
                length: None,
                retry_after: None,
                is_html: false,
                body,
            }
        };
        if url.contains("/raw/") {
            return Ok(self
                .pointer
                .as_ref()
                .map_or(reply(404, b"", false), |text| {
                    reply(200, text.as_bytes(), false)
                }));
        }
        let mut most = usize::MAX;
        let mut is_cut = false;
        match self.faults.pop_front() {
            Some(Fault::Cut(bytes)) => {
                most = bytes;
                is_cut = true;
            }
            Some(Fault::End(bytes)) => most = bytes,
            Some(Fault::Status(status, retry_after)) => {
                return Ok(Response {
                    retry_after,
                    ..reply(status, b"", false)
                });
            }
            Some(Fault::Down) => return Err("down".into()),
            Some(Fault::Page) => {
                return Ok(Response {
                    is_html: true,
                    ..reply(200, b"<html>", false)
                });
            }
            Some(Fault::Becomes(file, tag)) => {
                self.file = file;
                self.tag = tag;
            }
            None => {}
        }
        let part = url
            .split_once(".part")
            .map_or(0, |(_, number)| number.parse().unwrap());
        let part = self
            .file
            .chunks(self.part_bytes.unwrap_or(usize::MAX))
            .nth(part)
            .unwrap();
        let from = if self.ignores_ranges {
            0
        } else {
            from as usize
        };
        let Some(rest) = part.get(from..) else {
            return Ok(reply(416, b"", false));
        };
        Ok(Response {
            tag: self.tag.map(Into::into),
            ..reply(
                if from > 0 { 206 } else { 200 },
                &rest[..most.min(rest.len())],
                is_cut,
            )
        })
    }

    async fn read(&mut self, (bytes, is_cut): &mut Self::Body) -> Result<Option<Vec<u8>>, String> {
        let chunk: Vec<u8> = bytes.drain(..bytes.len().min(30_011)).collect();
        self.sent += chunk.len();
        if chunk.is_empty() && *is_cut {
            Err("cut".into())
        } else {
            Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
        }
    }

    async fn wait(&mut self, seconds: u32, _: &FetchError) {
        self.waits.push(seconds);
    }

    fn report(&mut self, _: u64, _: Option<u64>) {}
}

/// A store, and a consumer.
#[derive(Default)]
struct Kept(Vec<u8>, Mark);

impl DownloadStore for Kept {
    async fn partial(&mut self) -> Option<PartialDownload> {
        let tail = self.0[self.0.len().saturating_sub(OVERLAP)..].to_vec();
        Some(PartialDownload {
            mark: self.1.clone(),
            bytes: self.0.len() as u64,
            tail,
        })
    }

    async fn replay(&mut self, consumer: &mut dyn Consumer) -> Result<(), Error> {
        consumer.feed(&self.0)
    }

    async fn append(&mut self, bytes: &[u8], mark: &Mark) {
        self.0.extend(bytes);
        self.1 = mark.clone();
    }

    async fn clear(&mut self) {
        self.0.clear();
    }
}

impl Consumer for Kept {
    fn feed(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.0.extend(bytes);
        Ok(())
    }

    fn end(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

const SIZE: usize = 300_000;

fn content(seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; SIZE];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn hub(faults: impl IntoIterator<Item = Fault>) -> Hub {
    Hub {
        file: content(1),
        faults: faults.into_iter().collect(),
        ..Hub::default()
    }
}

/// On success, both the consumer and the store have the hub's file.
fn fetch(hub: &mut Hub, store: &mut Kept, is_pinned: bool) -> Result<(), String> {
    let pin = is_pinned.then(|| Pin {
        bytes: SIZE as u64,
        sha256: sha256(&content(1)),
    });
    let parts = hub.part_bytes.map(|bytes| SIZE.div_ceil(bytes));
    let file = RemoteFile {
        name: "m.gguf".into(),
        url: "a/b/resolve/main/m.gguf".into(),
        pin,
        parts,
    };
    let mut fed = Kept::default();
    block_on(download(&file, hub, store, &mut fed)).map_err(|error| error.to_string())?;
    assert!(fed.0 == hub.file && store.0 == hub.file);
    Ok(())
}

#[test]
fn cuts_at_any_byte_are_resumed_within_a_run_and_across_runs() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..400 {
        let mut place = || {
            [
                random.usize(..SIZE),
                random.usize(..3),
                OVERLAP - 1 + random.usize(..3),
                SIZE - random.usize(..2),
            ][random.usize(..4)]
        };
        let cuts = [place(), place(), place()].map(Fault::Cut);
        let mut hub = Hub {
            ignores_ranges: round % 2 == 0,
            part_bytes: (round % 3 == 0).then_some(110_000),
            ..hub(cuts)
        };
        let mut store = Kept::default();
        if round % 5 < 2 {
            hub.faults.insert(1, Fault::Status(403, None));
            assert!(
                fetch(&mut hub, &mut store, true)
                    .unwrap_err()
                    .contains("403")
            );
        }
        assert_eq!(
            fetch(&mut hub, &mut store, round % 7 < 4),
            Ok(()),
            "round {round}"
        );
        assert!(hub.ignores_ranges || hub.sent <= SIZE + 3 * OVERLAP);
    }
}

#[test]
fn it_backs_off_and_gives_up_only_without_progress() {
    let waits = |faults: Vec<Fault>| {
        let mut hub = hub(faults);
        (
            fetch(&mut hub, &mut Kept::default(), true).is_ok(),
            hub.waits,
        )
    };
    assert_eq!(
        waits(
            [408, 429, 500, 502, 504]
                .map(|status| Fault::Status(status, None))
                .into()
        ),
        (true, vec![1, 2, 4, 8, 8])
    );
    assert_eq!(
        waits(vec![Fault::Status(503, None); 6]),
        (false, vec![1, 2, 4, 8, 8])
    );
    assert_eq!(
        waits(vec![
            Fault::Status(429, Some(17)),
            Fault::Status(429, Some(999))
        ]),
        (false, vec![17])
    );
    assert_eq!(waits(vec![Fault::Status(404, None)]), (false, vec![]));
    assert_eq!(waits(vec![Fault::Down; 2]), (false, vec![1]));
    assert_eq!(
        waits(vec![Fault::End(9), Fault::Down, Fault::Page, Fault::Down]),
        (true, vec![1, 2, 4, 8])
    );
    assert_eq!(
        waits(vec![Fault::Cut(OVERLAP + 9000); 20]),
        (true, vec![1; 20])
    );
}

#[test]
fn two_versions_of_a_file_are_never_joined() {
    let mut early = content(1);
    early[0] ^= 1;
    for (file, tag) in [
        (content(2), None),
        (content(1)[..1000].to_vec(), None),
        (content(1)[..190_000].to_vec(), None),
        (early, Some("2")),
    ] {
        let start = |faults: Vec<Fault>| Hub {
            tag: Some("W/\"1-gzip\""),
            ..hub([vec![Fault::Cut(200_000)], faults].concat())
        };
        let change = Fault::Becomes(file, tag);
        let mut store = Kept::default();
        assert!(
            fetch(&mut start(vec![change.clone()]), &mut store, false)
                .unwrap_err()
                .contains("changed on the hub")
        );
        assert!(store.0.is_empty());

        // Between two runs, it simply starts over.
        let mut hub = start(vec![Fault::Status(403, None), change]);
        assert!(fetch(&mut hub, &mut store, false).is_err() && store.0.len() == 200_000);
        assert_eq!(fetch(&mut hub, &mut store, false), Ok(()));
        assert_eq!(
            fetch(
                &mut start(vec![Fault::Becomes(content(1), Some("\"1\""))]),
                &mut Kept::default(),
                false
            ),
            Ok(())
        );
    }
}

#[test]
fn a_flipped_bit_is_found_by_the_catalogs_hash_or_by_the_hubs() {
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {SIZE}\n",
        sha256(&content(1))
    );
    for (is_pinned, pointer) in [(true, None), (false, Some(pointer))] {
        let mut hub = Hub { pointer, ..hub([]) };
        let mut store = Kept::default();
        hub.file[SIZE / 2] ^= 4;
        assert!(
            fetch(&mut hub, &mut store, is_pinned)
                .unwrap_err()
                .contains("SHA-256")
                && store.0.is_empty()
        );
        hub.file = content(1);
        assert_eq!(fetch(&mut hub, &mut store, is_pinned), Ok(()));
    }
    assert_eq!(
        fetch(
            &mut Hub {
                pointer: Some("version 1".repeat(999)),
                ..hub([])
            },
            &mut Kept::default(),
            false
        ),
        Ok(())
    );
}
