//! The engine's `Network`, over ureq.

use std::io::Read;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use indicatif::ProgressBar;
use photofinish_engine::download::{Network, PATIENCE_SECONDS, Response};
use photofinish_protocol::{FetchError, asked_wait};
use ureq::ResponseExt;
use ureq::http::{Method, Request, Uri};
use ureq::tls::{RootCerts, TlsConfig};

use crate::{progress, terminal};

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn client() -> ureq::config::ConfigBuilder<ureq::typestate::AgentScope> {
    ureq::Agent::config_builder()
        .tls_config(
            TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .build(),
        )
        .http_status_as_error(false)
        .timeout_connect(Some(Duration::from_secs(30)))
}

/// What a request's thread sends: its head, then its chunks. The end of the channel is the end of
/// the reply.
pub enum Arrival {
    Head(Response<()>),
    Chunk(Vec<u8>),
}

pub struct Body(Receiver<Result<Arrival, String>>);

/// Takes what has come, and says whether somebody still listens.
type Deliver<'a> = &'a dyn Fn(Arrival) -> bool;

impl Body {
    /// ureq has no limit on a silence, so a request has a thread of its own, which can be left
    /// behind.
    pub fn start(
        request: impl FnOnce(Deliver) -> Result<(), ureq::Error> + Send + 'static,
    ) -> Result<Self, String> {
        let (sender, receiver) = sync_channel(16);
        let work = move || {
            if let Err(cause) = request(&|arrival| sender.send(Ok(arrival)).is_ok()) {
                let _ = sender.send(Err(cause.to_string()));
            }
        };
        std::thread::Builder::new()
            .spawn(work)
            .map(|_| Self(receiver))
            .map_err(|cause| cause.to_string())
    }

    /// A silence is an error without a cause.
    pub fn next(&self, patience: Duration) -> Result<Option<Arrival>, Option<String>> {
        match self.0.recv_timeout(patience) {
            Ok(arrival) => arrival.map(Some).map_err(Some),
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            Err(RecvTimeoutError::Timeout) => Err(None),
        }
    }
}

/// Fetches one file, with a progress bar.
pub struct HttpClient {
    /// The longest silence.
    patience: Duration,
    token: Option<String>,
    bar: ProgressBar,
}

impl HttpClient {
    pub fn new(file: &str, token: Option<String>) -> Self {
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT")
            .and_then(|seconds| seconds.trim().parse::<u32>().ok())
            .unwrap_or(30);
        let bar = progress::bytes(format!("Downloading {}", terminal::escaped(file)), None);
        Self {
            patience: Duration::from_secs(seconds.max(1).into()),
            token,
            bar,
        }
    }

    /// For a question that a run can do without the answer to.
    pub fn impatient(token: Option<String>) -> Self {
        Self {
            patience: Duration::from_secs(PATIENCE_SECONDS.into()),
            token,
            bar: ProgressBar::hidden(),
        }
    }

    fn send(&self, wanted: FileRequest) -> Result<Response<Body>, String> {
        let token = self.token.clone();
        let body = Body::start(move |send| request(wanted, token.as_deref(), send))?;
        let Some(Arrival::Head(Response {
            status,
            tag,
            length,
            retry_after,
            is_html,
            ..
        })) = self.next(&body)?
        else {
            return Err("no reply came".into());
        };
        Ok(Response {
            status,
            tag,
            length,
            retry_after,
            is_html,
            body,
        })
    }

    fn next(&self, body: &Body) -> Result<Option<Arrival>, String> {
        body.next(self.patience).map_err(|cause| {
            cause.unwrap_or_else(|| format!("nothing came for {} s", self.patience.as_secs()))
        })
    }
}

/// A request for a file, with the one header that says which part or version of it is wanted.
struct FileRequest {
    method: Method,
    url: String,
    header: Option<(&'static str, String)>,
}

fn request(
    FileRequest {
        method,
        url,
        header,
    }: FileRequest,
    token: Option<&str>,
    send: Deliver,
) -> Result<(), ureq::Error> {
    let authorization = token.map(|token| ("authorization", format!("Bearer {token}")));
    let call = |uri: &Uri| {
        let mut request = Request::builder()
            .method(&method)
            .uri(uri)
            .header("accept-encoding", "identity");
        for (name, value) in header.iter().chain(&authorization) {
            request = request.header(*name, value);
        }
        client().build().new_agent().run(request.body(())?)
    };
    let asked: Uri = url.parse().map_err(ureq::http::Error::from)?;
    let mut reply = call(&asked)?;
    // ureq drops the token at any redirect, and could keep it only by the host's name, whatever the
    // port.
    let reached = reply.get_uri().clone();
    let is_same_origin =
        (reached.scheme(), reached.authority()) == (asked.scheme(), asked.authority());
    if token.is_some()
        && matches!(reply.status().as_u16(), 401 | 403 | 404)
        && is_same_origin
        && reached != asked
    {
        reply = call(&reached)?;
    }
    relay(reply, send)
}

pub fn relay(reply: ureq::http::Response<ureq::Body>, send: Deliver) -> Result<(), ureq::Error> {
    let header = |name| reply.headers().get(name)?.to_str().ok();
    // Some proxies compress whatever was asked for.
    let is_compressed =
        header("content-encoding").is_some_and(|encoding| encoding.contains("gzip"));
    let mut is_heard = send(Arrival::Head(Response {
        status: reply.status().as_u16(),
        tag: header("etag")
            .or(header("last-modified"))
            .map(str::to_owned),
        length: header("content-length")
            .and_then(|length| length.parse().ok())
            .filter(|_| !is_compressed),
        retry_after: asked_wait(header("retry-after"), header("ratelimit")),
        is_html: header("content-type").is_some_and(|kind| kind.contains("html")),
        body: (),
    }));
    let raw = reply.into_body().into_reader();
    let mut buffer = vec![0; 256 << 10];
    let mut reader: Box<dyn Read> = if is_compressed {
        Box::new(flate2::read::GzDecoder::new(raw))
    } else {
        Box::new(raw)
    };
    while is_heard {
        let length = reader.read(&mut buffer)?;
        is_heard = length > 0 && send(Arrival::Chunk(buffer[..length].to_vec()));
    }
    Ok(())
}

impl Network for HttpClient {
    type Body = Body;

    async fn get(&mut self, url: &str, from: u64) -> Result<Response<Body>, String> {
        let header = (from > 0).then(|| ("range", format!("bytes={from}-")));
        self.send(FileRequest {
            method: Method::GET,
            url: url.to_owned(),
            header,
        })
    }

    async fn head(&mut self, url: &str, etag: Option<&str>) -> Result<Response<Body>, String> {
        let header = etag.map(|etag| ("if-none-match", format!("\"{etag}\"")));
        self.send(FileRequest {
            method: Method::HEAD,
            url: url.to_owned(),
            header,
        })
    }

    async fn read(&mut self, body: &mut Body) -> Result<Option<Vec<u8>>, String> {
        Ok(if let Some(Arrival::Chunk(chunk)) = self.next(body)? {
            Some(chunk)
        } else {
            None
        })
    }

    async fn wait(&mut self, seconds: u32, cause: &FetchError) {
        self.bar.suspend(|| {
            say!(
                "note: {}. Trying again in {seconds} s.",
                terminal::escaped(&cause.briefly())
            )
        });
        std::thread::sleep(Duration::from_secs(seconds.into()));
    }

    fn report(&mut self, bytes: u64, total: Option<u64>) {
        if let Some(total) = total {
            self.bar.set_length(total);
        }
        self.bar.set_position(bytes);
    }
}
