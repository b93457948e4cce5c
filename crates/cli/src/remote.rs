//! An OpenAI-compatible endpoint over ureq, and one as a strategy's strong lane.

use std::rc::Rc;
use std::time::Duration;

use photofinish_engine::Remote;
use photofinish_protocol::Endpoint;
use photofinish_remote::{Caller, Client, Fault, PATIENCE_SECONDS, Transport};

use crate::network::{Arrival, Body, client, relay, variable};
use crate::notices::tell;

/// With the key from the environment.
pub fn client_of(model: &str, endpoint: &Endpoint) -> Client {
    let endpoint = Endpoint {
        key: variable("PHOTOFINISH_KEY").unwrap_or_default(),
        ..endpoint.clone()
    };
    Client::new(model, &endpoint, Caller::Command)
}

pub fn partner(model: &str, endpoint: &Endpoint) -> Remote {
    let client = Rc::new(client_of(model, endpoint));
    Box::new(move |request| {
        let client = client.clone();
        Box::pin(async move {
            Ok(client
                .consult(&mut Http::default(), &request, &tell)
                .await?)
        })
    })
}

pub struct Http {
    patience: Duration,
    body: Option<Body>,
    /// The seconds that the last reply asked to be left alone for.
    pub retry_after: Option<u32>,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            patience: Duration::from_secs(PATIENCE_SECONDS),
            body: None,
            retry_after: None,
        }
    }
}

impl Http {
    fn next(&self) -> Result<Option<Arrival>, Fault> {
        let next = self
            .body
            .as_ref()
            .map_or(Ok(None), |body| body.next(self.patience));
        next.map_err(|cause| cause.map_or(Fault::Silence, Fault::Broken))
    }
}

impl Transport for Http {
    async fn post(&mut self, url: &str, key: &str, body: String) -> Result<u16, Fault> {
        let mut request = client()
            .max_redirects(0)
            .build()
            .new_agent()
            .post(url)
            .content_type("application/json");
        if !key.is_empty() {
            request = request.header("authorization", format!("Bearer {key}"));
        }
        self.body =
            Some(Body::start(move |send| relay(request.send(body)?, send)).map_err(Fault::Broken)?);
        match self.next()? {
            Some(Arrival::Head(head)) => {
                self.retry_after = head.retry_after;
                Ok(head.status)
            }
            _ => Err(Fault::Broken("no reply came".into())),
        }
    }

    async fn read(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        Ok(if let Some(Arrival::Chunk(chunk)) = self.next()? {
            Some(chunk)
        } else {
            None
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_silence_ends_the_wait_before_a_reply_and_within_it() {
        for sent in ["", "HTTP/1.1 200 OK\r\n\r\ndata:"] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            let server = std::thread::spawn(move || {
                listener
                    .accept()
                    .and_then(|(mut peer, _)| peer.write_all(sent.as_bytes()).map(|()| peer))
            });
            let mut http = Http {
                patience: Duration::from_millis(500),
                ..Http::default()
            };
            let outcome = pollster::block_on(async {
                http.post(&url, "", String::new()).await?;
                while http.read().await?.is_some() {}
                Ok(())
            });
            assert_eq!(outcome, Err(Fault::Silence));
            server.join().unwrap().unwrap();
        }
    }
}
