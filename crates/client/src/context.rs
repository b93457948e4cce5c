//! What a client shares with the lanes that it loads: its pool, its options, its listener, and
//! whether it has been stopped.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::future::{AbortHandle, abortable};
use futures::lock::{Mutex, MutexGuard};
use photofinish_protocol::{Failure, News, Reply};

use crate::device::memory::Shortage;
use crate::device::processor::{self, Processor};
use crate::{Interruption, Pool};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Of each CPU lane. Without a count, it takes the one that it is fastest on.
    pub threads: Option<usize>,
    /// Whether lanes that seem too large for the device are tried, where nobody can be asked.
    pub ignores_shortage: bool,
    /// For an app, which wants its first token soon more than it wants that timed fairly.
    pub skips_warm_up: bool,
}

/// What a client tells its listener.
pub enum Status {
    Entered(Stage),
    Chose {
        lane: usize,
        processor: Processor,
    },
    Heard {
        lane: usize,
        reply: Box<Reply>,
    },
    /// The lanes start again without what has failed.
    FellBack(Failure),
    /// It goes on all the same, as its options say.
    Short(Shortage),
}

#[derive(Clone, Copy)]
pub enum Stage {
    /// For another client of the pool to finish.
    Waiting,
    Loading,
    /// Between the GPU and the CPU.
    Choosing,
}

pub struct Context {
    pub pool: Rc<Pool>,
    pub options: Options,
    /// The memory in bytes that the user has agreed to try.
    pub allowed_bytes: Cell<u64>,
    pub is_stopped: Cell<bool>,
    /// Ends the wait for a turn.
    wait: RefCell<Option<AbortHandle>>,
    listener: Box<dyn Fn(Status)>,
}

impl Context {
    pub fn new(pool: Rc<Pool>, options: Options, listener: Box<dyn Fn(Status)>) -> Self {
        Self {
            pool,
            options,
            allowed_bytes: Cell::default(),
            is_stopped: Cell::default(),
            wait: RefCell::default(),
            listener,
        }
    }

    pub fn tell(&self, status: Status) {
        (self.listener)(status);
    }

    pub fn tell_reply(&self, lane: usize, reply: Reply) {
        self.tell(Status::Heard {
            lane,
            reply: Box::new(reply),
        });
    }

    pub fn tell_news(&self, lane: usize, news: News) {
        self.tell_reply(lane, Reply::News(news));
    }

    /// The most that a CPU lane computes on.
    pub fn threads(&self) -> usize {
        self.options
            .threads
            .or_else(processor::threads)
            .unwrap_or(1)
    }

    pub fn stop(&self) {
        self.is_stopped.set(true);
        if let Some(wait) = self.wait.take() {
            wait.abort();
        }
    }

    pub fn go_on(&self) -> Result<(), Interruption> {
        if self.is_stopped.get() {
            Err(Interruption::Stopped)
        } else {
            Ok(())
        }
    }

    /// Waits for it, until the work is stopped.
    pub async fn take<'a>(&self, turn: &'a Mutex<()>) -> Result<MutexGuard<'a, ()>, Interruption> {
        self.go_on()?;
        let (taken, handle) = abortable(turn.lock());
        self.wait.replace(Some(handle));
        taken.await.map_err(|_| Interruption::Stopped)
    }

    /// Lanes that load at once, in any pool, take turns at what is timed.
    pub async fn take_stopwatch(&self) -> Result<MutexGuard<'static, ()>, Interruption> {
        static STOPWATCH: Mutex<()> = Mutex::new(());
        self.take(&STOPWATCH).await
    }
}
