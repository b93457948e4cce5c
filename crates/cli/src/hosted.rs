//! Has an endpoint answer many rows, a few at once and within its rate limit.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use photofinish_engine::{Completion, Error};
use photofinish_protocol::{Endpoint, News, SetRow, Timing};
use photofinish_remote::{Client, Fault, Transport};

use crate::arguments::ConcurrencyFlag;
use crate::notices::tell;
use crate::remote::{Http, client_of};

const USUAL_CONCURRENCY: usize = 4;
/// The seconds before each new try of a request that was turned away, unless the endpoint says.
const WAITS: [u32; 6] = [1, 2, 4, 8, 16, 32];
/// An endpoint that asks for a longer wait has used up a quota.
const LONGEST_WAIT: u32 = 120;

pub struct Hosted {
    pub model: String,
    pub endpoint: Endpoint,
    concurrency: usize,
    /// No request starts before this.
    open_from: Mutex<Instant>,
}

/// Tries again when the endpoint is too busy, and makes all other requests wait too.
struct Patient<'a> {
    hosted: &'a Hosted,
    http: Http,
    /// When the try that was answered began.
    began: Instant,
}

impl Transport for Patient<'_> {
    async fn post(&mut self, url: &str, key: &str, body: String) -> Result<u16, Fault> {
        let open_from = || {
            self.hosted
                .open_from
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let mut waits = WAITS.into_iter();
        loop {
            let wait = open_from().saturating_duration_since(Instant::now());
            if !wait.is_zero() {
                std::thread::sleep(wait);
                continue;
            }
            self.began = Instant::now();
            let status = self.http.post(url, key, body.clone()).await?;
            let seconds = waits
                .next()
                .map(|usual| self.http.retry_after.unwrap_or(usual));
            match seconds {
                Some(seconds @ ..=LONGEST_WAIT)
                    if matches!(status, 429 | 500 | 502 | 503 | 504 | 529) =>
                {
                    tell(format!(
                        "{} answered with HTTP {status}, so the requests wait and are sent again",
                        self.hosted.endpoint.url
                    ));
                    let mut open_from = open_from();
                    *open_from =
                        (*open_from).max(Instant::now() + Duration::from_secs(seconds.into()));
                }
                _ => return Ok(status),
            }
        }
    }

    async fn read(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        self.http.read().await
    }
}

impl Hosted {
    pub fn new(model: String, endpoint: Endpoint, flag: &ConcurrencyFlag) -> Result<Self> {
        if endpoint.origin().is_none() {
            bail!(Endpoint::NEEDED);
        }
        let concurrency = flag.concurrency.unwrap_or(USUAL_CONCURRENCY);
        Ok(Self {
            model,
            endpoint,
            concurrency,
            open_from: Instant::now().into(),
        })
    }

    /// Gives `take` each row's index and its answer, as they come. After a failure no more are
    /// asked, and it still gets those that were under way.
    pub fn answer_all(
        &self,
        count: usize,
        row: &(impl Fn(usize) -> SetRow + Sync),
        mut take: impl FnMut(usize, Completion) -> Result<()>,
    ) -> Result<()> {
        let next = AtomicUsize::new(0);
        let give_up = || next.store(count, Ordering::Relaxed);
        let (sender, receiver) = mpsc::channel();
        let work = |sender: mpsc::Sender<_>| {
            let client = client_of(&self.model, &self.endpoint);
            let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for at in indices.take_while(|&at| at < count) {
                let answer = pollster::block_on(self.answer(&client, &row(at)));
                _ = sender.send((at, answer.inspect_err(|_| give_up())));
            }
        };
        std::thread::scope(|scope| {
            for sender in vec![sender; self.concurrency] {
                scope.spawn(|| work(sender));
            }
            let mut outcome = Ok(());
            for (at, answer) in receiver {
                let taken = answer
                    .map_err(Into::into)
                    .and_then(|answer| take(at, answer));
                outcome = outcome.and(taken.inspect_err(|_| give_up()));
            }
            outcome
        })
    }

    /// The whole answer counts as come at once. Its time leaves out the waits for the rate limit.
    async fn answer(
        &self,
        client: &Client,
        SetRow { line, request, .. }: &SetRow,
    ) -> Result<Completion, Error> {
        let mut transport = Patient {
            hosted: self,
            http: Http::default(),
            began: Instant::now(),
        };
        let hear = |news| {
            if let News::Notice(notice) = news {
                tell(notice);
            }
        };
        let in_row = |cause: Error| Error::InRow {
            line: *line,
            cause: cause.into(),
        };
        let mut answer = client
            .answer(&mut transport, request, &hear, &|_| ())
            .await
            .map_err(|error| in_row(error.into()))?;
        let ttft_ms = transport.began.elapsed().as_secs_f64() * 1000.0;
        answer.timing = Timing {
            ttft_ms,
            decode_tokens_per_s: None,
        };
        if let Some(schema) = &request.constraints.schema {
            answer
                .validate(|text| photofinish_schema::fault_in(schema, text))
                .map_err(Error::Constraint)?;
        }
        Ok(answer)
    }
}
