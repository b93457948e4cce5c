//! The real decoding loop on a simulated GPU of known speed, with a simulated clock.

use std::cell::Cell;

use photofinish_protocol::Timing;
use pollster::block_on;

use super::*;

thread_local!(static NOW: Cell<f64> = const { Cell::new(0.0) });

fn now() -> f64 {
    NOW.get()
}

#[derive(Clone, Copy, Debug)]
enum Answers {
    /// Only at multiples of this many seconds, as in Firefox.
    OnTick(f64),
    After(f64),
}

struct Simulated {
    rate: f64,
    answers: Answers,
    /// When it will have done all that it has been given.
    busy_until: f64,
    /// The seconds that it has had nothing to do between two steps.
    idle: f64,
    next_step: usize,
}

impl Simulated {
    fn answer(&self, words: Vec<u32>) -> Readback {
        let done = self.busy_until.max(now());
        let arrival = match self.answers {
            Answers::OnTick(tick) => (((done + 1e-9) / tick).floor() + 1.0) * tick,
            Answers::After(lag) => done + lag,
        };
        Box::pin(async move {
            NOW.set(now().max(arrival));
            Ok(words)
        })
    }
}

impl Sequence for Simulated {
    fn queue(&mut self, steps: Range<usize>) -> Result<Readback, Error> {
        assert_eq!(
            std::mem::replace(&mut self.next_step, steps.end),
            steps.start
        );
        // The host takes time to queue a step, too.
        NOW.set(now() + 5e-5 * steps.len() as f64);
        self.idle += if steps.start > 1 {
            (now() - self.busy_until).max(0.0)
        } else {
            0.0
        };
        self.busy_until = self.busy_until.max(now()) + steps.len() as f64 / self.rate;
        Ok(self.answer(steps.map(|step| step as u32).collect()))
    }

    fn rewind(&mut self) {
        self.next_step = 1;
    }

    fn ping(&self) -> Readback {
        self.answer(Vec::new())
    }
}

/// Times the tokens as the engine's answer does.
struct Stopwatch {
    is_timed: bool,
    ids: Vec<u32>,
    last: f64,
    rate: Option<f64>,
    stop_at: f64,
}

impl TokenSink for Stopwatch {
    async fn accept(&mut self, tokens: &[TokenId]) -> Result<bool, Error> {
        self.ids.extend(tokens.iter().map(|id| id.0));
        self.last = if tokens.is_empty() { self.last } else { now() };
        if now() < self.stop_at {
            Ok(true)
        } else {
            Err(Error::Stopped)
        }
    }

    fn is_timed(&self) -> bool {
        self.is_timed
    }

    fn set_rate(&mut self, tokens_per_s: f64) {
        self.rate = Some(tokens_per_s);
    }
}

struct Harness {
    gpu: Simulated,
    backlog: Backlog,
}

impl Harness {
    /// As loading leaves it, after the three tokens of its warm-up.
    fn new(rate: f64, answers: Answers) -> Self {
        let gpu = Simulated {
            rate,
            answers,
            busy_until: 0.0,
            idle: 0.0,
            next_step: 1,
        };
        let mut lane = Self {
            gpu,
            backlog: Backlog::new(now, GUESSED_TOKENS_PER_S),
        };
        lane.run(3, false, f64::INFINITY).unwrap();
        lane
    }

    /// The speed that is reported. Stop is pressed `stop_after` seconds from the first token.
    fn run(&mut self, limit: usize, is_timed: bool, stop_after: f64) -> Result<f64, Error> {
        NOW.set(now() + 1.234);
        block_on(self.gpu.ping())?;
        self.gpu.next_step = 1;
        self.gpu.idle = 0.0;
        let first = now();
        let mut sink = Stopwatch {
            is_timed,
            ids: vec![0],
            last: first,
            rate: None,
            stop_at: first + stop_after,
        };
        block_on(stream(&mut self.gpu, &mut self.backlog, limit, &mut sink))?;
        assert_eq!(sink.ids, (0..limit as u32).collect::<Vec<_>>());
        Ok(sink
            .rate
            .or(Timing::of(limit, first * 1e3, sink.last * 1e3).decode_tokens_per_s)
            .unwrap())
    }
}

const ANSWERS: [Answers; 3] = [
    Answers::OnTick(0.1),
    Answers::OnTick(0.004),
    Answers::After(0.002),
];

#[test]
fn every_timed_run_reports_the_true_speed_within_a_tenth() {
    for answers in ANSWERS {
        for rate in (150..=2000).step_by(37).chain([2000]).map(f64::from) {
            for limit in [16, 64, 128, 1000] {
                let mut lane = Harness::new(rate, answers);
                for round in 0..3 {
                    let found = lane.run(limit, true, f64::INFINITY).unwrap();
                    assert!(
                        (0.9..=1.001).contains(&(found / rate)),
                        "{found} for {rate}: {answers:?} {limit} {round}"
                    );
                }
            }
        }
    }
}

#[test]
fn once_its_speed_is_known_the_gpu_never_waits_for_the_host() {
    for answers in ANSWERS {
        for rate in [5.0, 150.0, 700.0, 2000.0] {
            let mut lane = Harness::new(rate, answers);
            lane.run(64, true, f64::INFINITY).unwrap();
            lane.run(4000, false, f64::INFINITY).unwrap();
            assert_eq!(lane.gpu.idle, 0.0, "{rate} {answers:?}");
        }
    }
}

#[test]
fn stop_waits_for_little_work() {
    for rate in [15.0, 150.0, 2000.0] {
        let mut lane = Harness::new(rate, Answers::OnTick(0.004));
        let pressed = now() + 1.234 + 0.004 + 0.5;
        assert_eq!(lane.run(4000, false, 0.5), Err(Error::Stopped));
        assert!(
            now() - pressed < 0.2 && lane.gpu.busy_until <= now(),
            "{rate}: {}",
            now() - pressed
        );
    }
}
