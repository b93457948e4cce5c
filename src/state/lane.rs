//! The state of one lane of a race.

use photofinish_client::device::processor::Processor;
use photofinish_protocol::bench::{Limit, Spread};
use photofinish_protocol::{
    BackendKind, Completion, Estimate, News, Origin, Outline, Progress, Reply, StreamedToken,
    Timing,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaneState {
    pub processor: Option<Processor>,
    /// Whether it asks an endpoint, as a remote lane or for its strategy.
    pub sends_out: bool,
    /// What it has when it runs alone on the CPU.
    pub threads: Option<usize>,
    pub outline: Option<Outline>,
    pub transfer: Option<Transfer>,
    pub weight_bytes: Option<u64>,
    pub active_bytes: Option<u64>,
    pub screen_bytes: Option<u64>,
    pub tokens: Vec<StreamedToken>,
    pub completion: Option<Completion>,
    pub solo_runs: Vec<Timing>,
    /// Those of a lane that screens, without its screen. They take turns with the others.
    pub unscreened_runs: Vec<Timing>,
    /// Of each solo run.
    pub solo_tokens: usize,
    /// Measured after the solo runs, on a real GPU.
    pub limit: Option<Limit>,
}

/// The file that a lane is reading.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub file: String,
    pub origin: Origin,
    pub bytes: u64,
    pub total: Option<u64>,
    /// Seconds until the hub, which has failed, is asked again.
    pub retry: Option<u32>,
    started_ms: f64,
    started_with: u64,
    elapsed_ms: f64,
}

impl Transfer {
    /// `None` until there is enough to go by.
    pub fn bytes_per_s(&self) -> Option<f64> {
        let bytes = self.bytes - self.started_with;
        (self.elapsed_ms >= 200.0 && bytes > 0).then(|| bytes as f64 * 1000.0 / self.elapsed_ms)
    }

    pub fn seconds_left(&self) -> Option<f64> {
        Some(self.total?.saturating_sub(self.bytes) as f64 / self.bytes_per_s()?)
    }
}

/// One lane's speed over another's, from solo runs that took turns. `None` with fewer than two
/// rounds.
pub fn speed_ratio(
    ours: &[Timing],
    theirs: &[Timing],
    speed: impl Fn(&Timing) -> Option<f64>,
) -> Option<Estimate> {
    crate::figures::mean_ratio(
        ours.iter()
            .zip(theirs)
            .filter_map(|(ours, theirs)| speed(ours).zip(speed(theirs))),
    )
}

fn medians(runs: &[Timing]) -> Option<Timing> {
    let rates = Spread::of(runs.iter().filter_map(|run| run.decode_tokens_per_s));
    Some(Timing {
        ttft_ms: Spread::of(runs.iter().map(|run| run.ttft_ms))?.median,
        decode_tokens_per_s: rates.map(|rates| rates.median),
    })
}

impl LaneState {
    pub fn hear(&mut self, reply: Reply, now_ms: f64) {
        match reply {
            Reply::News(News::Progress(progress)) => self.progress(progress, now_ms),
            Reply::Opened(outline) => self.outline = Some(outline),
            Reply::Loaded(loaded) if !self.is_remote() => {
                self.weight_bytes = Some(loaded.weight_bytes);
                self.active_bytes = loaded.active_bytes;
                self.screen_bytes = loaded.screen_bytes;
            }
            Reply::News(News::Tokens(tokens)) => self.tokens.extend(tokens),
            Reply::Generated(completion) => {
                // Another request would be paid for, so this is its one timed run.
                if self.sends_out {
                    self.solo_tokens = completion.ids.len();
                    self.solo_runs.push(completion.timing);
                }
                self.completion = Some(completion);
            }
            Reply::Timed(answer) => {
                self.solo_tokens = answer.ids.len();
                self.solo_runs.push(answer.timing);
            }
            Reply::TimedUnscreened(timing) => self.unscreened_runs.push(timing),
            Reply::Probed(limit) => self.limit = limit,
            Reply::Threads(threads) => self.threads = Some(threads),
            _ => {}
        }
    }

    fn progress(&mut self, progress: Progress, now_ms: f64) {
        let earlier = self.transfer.take();
        if let Progress::Retrying { seconds } = progress {
            self.transfer = earlier.map(|earlier| Transfer {
                retry: Some(seconds),
                ..earlier
            });
        } else if let Progress::Reading {
            file,
            origin,
            bytes,
            total,
        } = progress
        {
            // A download that resumes first reads from the cache, which is no part of its rate.
            let (started_ms, started_with) = match earlier.filter(|earlier| earlier.file == file) {
                Some(earlier) if earlier.origin == origin => {
                    (earlier.started_ms, earlier.started_with.min(bytes))
                }
                Some(_) => (now_ms, bytes),
                None => (now_ms, 0),
            };
            let elapsed_ms = now_ms - started_ms;
            self.transfer = Some(Transfer {
                file,
                origin,
                bytes,
                total,
                retry: None,
                started_ms,
                started_with,
                elapsed_ms,
            });
        }
    }

    pub fn is_remote(&self) -> bool {
        self.processor
            .as_ref()
            .is_some_and(|processor| processor.backend == BackendKind::Remote)
    }

    pub fn picks_answers(&self) -> bool {
        self.outline.as_ref().is_some_and(Outline::picks_answers)
    }

    /// What its speed counts.
    pub fn unit(&self) -> &'static str {
        if self.picks_answers() {
            "messages"
        } else {
            "tokens"
        }
    }

    pub fn runs_on(&self) -> Option<String> {
        let Processor { backend, name, .. } = self.processor.as_ref()?;
        Some(match (backend, self.threads) {
            (BackendKind::Gpu, _) => format!("WebGPU · {name}"),
            (BackendKind::Burn, _) => format!("WebGPU in plain burn · {name}"),
            (BackendKind::Remote, _) => format!("Remote · {name}"),
            (BackendKind::Cpu, None) => format!("CPU · {name}"),
            (BackendKind::Cpu, Some(threads)) => {
                format!("CPU · {name}, {}", crate::figures::count(threads, "thread"))
            }
        })
    }

    /// Its timing so far, with the other lanes running beside it.
    pub fn live(&self) -> Option<Timing> {
        Some(Timing::of(
            self.tokens.len(),
            self.tokens.first()?.at_ms,
            self.tokens.last()?.at_ms,
        ))
    }

    /// The medians of its solo runs.
    pub fn solo(&self) -> Option<Timing> {
        medians(&self.solo_runs)
    }

    pub fn unscreened(&self) -> Option<Timing> {
        medians(&self.unscreened_runs)
    }

    /// (token index, tokens per second over the last few tokens). Tokens that came in one burst
    /// make one point.
    pub fn speeds(&self) -> Vec<(usize, f64)> {
        const WINDOW: usize = 4;
        let mut arrivals: Vec<(usize, f64)> = Vec::new();
        for (index, token) in self.tokens.iter().enumerate() {
            arrivals.pop_if(|last| last.1 == token.at_ms);
            arrivals.push((index, token.at_ms));
        }
        let speed = |at: usize| {
            let from = arrivals[at.saturating_sub(WINDOW)];
            let to = arrivals[at];
            (to.0, (to.0 - from.0) as f64 * 1000.0 / (to.1 - from.1))
        };
        (1..arrivals.len()).map(speed).collect()
    }

    /// Its text before, at and after the token at `index`. A token that ends inside a character is
    /// marked together with those that complete it.
    pub fn split_at(&self, index: Option<usize>) -> [String; 3] {
        let (before, rest) = self.tokens.split_at(index.unwrap_or(self.tokens.len()));
        let marked = rest
            .iter()
            .position(|token| !token.text.is_empty())
            .map_or(rest.len(), |last| last + 1);
        [before, &rest[..marked], &rest[marked..]]
            .map(|tokens| tokens.iter().map(|token| token.text.as_str()).collect())
    }
}
