//! The engine's `Network`, through `www/worker/network.js`.

use js_sys::Uint8Array;
use photofinish_engine::download::{Network, Response};
use photofinish_protocol::{FetchError, News, Origin, Progress, RemoteFile, asked_wait};
use wasm_bindgen::prelude::*;
use web_time::{Duration, Instant};

use crate::port::{describe, tell};
use crate::relay::Relay;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[wasm_bindgen(raw_module = "./worker/network.js")]
extern "C" {
    pub type Fetch;

    #[wasm_bindgen(constructor)]
    fn new() -> Fetch;

    #[wasm_bindgen(method, catch)]
    async fn open(
        this: &Fetch,
        url: &str,
        from: f64,
        token: Option<&str>,
    ) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(method, catch)]
    async fn head(
        this: &Fetch,
        url: &str,
        etag: Option<&str>,
        token: Option<&str>,
    ) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(method, catch)]
    pub async fn post(this: &Fetch, url: &str, key: &str, body: &str) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(method, catch)]
    pub async fn read(this: &Fetch) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(method)]
    fn end(this: &Fetch);

    pub async fn sleep(seconds: u32);
}

pub struct Body(pub Fetch);

impl Default for Body {
    fn default() -> Self {
        Self(Fetch::new())
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.0.end();
    }
}

/// Fetches one file, and tells the page how far it is.
pub struct Browser<'a> {
    file: &'a RemoteFile,
    token: Option<&'a str>,
    reported: Instant,
    relay: Option<Relay>,
}

impl<'a> Browser<'a> {
    pub fn new(file: &'a RemoteFile, token: Option<&'a str>) -> Self {
        let mut browser = Self {
            relay: Relay::open(file),
            ..Self::quiet(file, token)
        };
        browser.tell(0, file.pin.as_ref().map(|pin| pin.bytes));
        browser
    }

    /// For a question about the file, which is no download.
    pub fn quiet(file: &'a RemoteFile, token: Option<&'a str>) -> Self {
        Self {
            file,
            token,
            reported: Instant::now(),
            relay: None,
        }
    }

    fn tell(&mut self, bytes: u64, total: Option<u64>) {
        let origin = if self.file.is_local() {
            Origin::Cache
        } else {
            Origin::Network
        };
        self.announce(Progress::Reading {
            file: self.file.name.clone(),
            origin,
            bytes,
            total,
        });
        self.reported = Instant::now();
    }

    fn announce(&self, progress: Progress) {
        if let Some(relay) = &self.relay {
            relay.send(&progress);
        }
        tell(News::Progress(progress));
    }
}

fn response(head: JsValue, body: Body) -> Result<Response<Body>, String> {
    let (status, tag, length, [retry_after, rate_limit], is_html): (
        _,
        _,
        _,
        [Option<String>; 2],
        _,
    ) = serde_wasm_bindgen::from_value(head).map_err(|cause| cause.to_string())?;
    let retry_after = asked_wait(retry_after.as_deref(), rate_limit.as_deref());
    Ok(Response {
        status,
        tag,
        length,
        retry_after,
        is_html,
        body,
    })
}

impl Network for Browser<'_> {
    type Body = Body;

    async fn get(&mut self, url: &str, from: u64) -> Result<Response<Body>, String> {
        let body = Body::default();
        let head = body
            .0
            .open(url, from as f64, self.token)
            .await
            .map_err(describe)?;
        response(head, body)
    }

    async fn head(&mut self, url: &str, etag: Option<&str>) -> Result<Response<Body>, String> {
        let body = Body::default();
        let head = body.0.head(url, etag, self.token).await.map_err(describe)?;
        response(head, body)
    }

    async fn read(&mut self, body: &mut Body) -> Result<Option<Vec<u8>>, String> {
        Ok(body
            .0
            .read()
            .await
            .map_err(describe)?
            .dyn_ref()
            .map(Uint8Array::to_vec))
    }

    async fn wait(&mut self, seconds: u32, _: &FetchError) {
        self.announce(Progress::Retrying { seconds });
        sleep(seconds).await;
    }

    fn report(&mut self, bytes: u64, total: Option<u64>) {
        if self.reported.elapsed() > PROGRESS_INTERVAL || Some(bytes) == total {
            self.tell(bytes, total);
        }
    }
}
