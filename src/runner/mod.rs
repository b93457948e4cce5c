//! Runs a job on the client's lanes: a race, the lens on a text, a dissection, a test set, the
//! benchmark or a lab.

pub mod benchmark;
pub mod dissection;
mod race;
pub mod scoring;
pub mod test_set;

use std::ops::Deref;
use std::rc::Rc;

use futures::future::LocalBoxFuture;
use photofinish_client::{Client, Interruption, Lanes, Lineup, Options, Pool, Stage, Status};
use photofinish_protocol::CompletionRequest;
use photofinish_protocol::requests::{Check, Generate};
use web_time::Instant;

use crate::form::panel::Panel;
use crate::form::start::Start;
use crate::state::findings::Finding;
use crate::state::race::{Event, Phase, Question};

pub type Work<'a> = LocalBoxFuture<'a, Result<(), Interruption>>;

/// What loaded lanes can be asked to do.
pub trait Job {
    fn panel(&self) -> Panel;

    /// The first thing that it has the lanes write, if it has them write.
    fn first_start(&self) -> Option<Start> {
        None
    }

    /// Fails if a lane cannot do its part. Its weights have not been read yet.
    fn check<'a>(&'a self, lanes: &'a LaneSet<'a>, lane: usize) -> Work<'a> {
        Box::pin(async move {
            let Some(start) = self.first_start() else {
                return Ok(());
            };
            lanes.ask(lane, Check(lanes.request(lane, &start))).await
        })
    }

    fn perform<'a>(&'a self, lanes: &'a LaneSet<'a>) -> Work<'a>;
}

type Emit = dyn Fn(Event);

/// Turns all that happens in a job into events.
pub struct Runner {
    pub client: Client,
    emit: Rc<Emit>,
}

impl Runner {
    pub fn new(emit: impl Fn(Event) + 'static) -> Self {
        let emit: Rc<Emit> = Rc::new(emit);
        let forward = emit.clone();
        let epoch = Instant::now();
        let listener = move |status| event_of(status, epoch).into_iter().for_each(&*forward);
        Self {
            client: Client::new(Pool::shared(), Options::default(), listener),
            emit,
        }
    }

    /// Ends in a phase that is not busy.
    pub async fn run(&self, lineup: &Lineup, job: &dyn Job) {
        let phase = match self
            .client
            .run(
                lineup,
                &Running {
                    job,
                    emit: &*self.emit,
                },
            )
            .await
        {
            Ok(()) => Phase::Done,
            Err(Interruption::Stopped) => Phase::Stopped,
            Err(Interruption::Failed(failure)) => Phase::Failed(failure.explain("Press Race")),
            Err(Interruption::Short(shortage)) => Phase::Asking(Question::Memory(shortage)),
        };
        (self.emit)(Event::Entered(phase));
    }
}

fn event_of(status: Status, epoch: Instant) -> Option<Event> {
    Some(match status {
        Status::Entered(Stage::Waiting) => Event::Entered(Phase::Waiting),
        Status::Entered(Stage::Loading) => Event::Entered(Phase::Loading),
        Status::Entered(Stage::Choosing) => Event::Entered(Phase::Choosing),
        Status::Chose { lane, processor } => Event::Chose { lane, processor },
        Status::Heard { lane, reply } => Event::Heard {
            lane,
            reply: *reply,
            now_ms: epoch.elapsed().as_secs_f64() * 1000.0,
        },
        // A processor's note says why it has taken over, and the visitor is asked about a shortage.
        Status::FellBack(_) | Status::Short(_) => return None,
    })
}

/// A job as the client's work.
struct Running<'a> {
    job: &'a dyn Job,
    emit: &'a Emit,
}

impl Running<'_> {
    fn race_start(&self) -> Option<Start> {
        self.job
            .first_start()
            .filter(|_| self.job.panel() == Panel::Race)
    }

    fn on<'a>(&'a self, lanes: &'a Lanes<'a>) -> LaneSet<'a> {
        LaneSet {
            lanes,
            emit: self.emit,
        }
    }
}

impl photofinish_client::Work for Running<'_> {
    type Output = ();

    fn makes_a_model(&self) -> bool {
        self.job.panel().makes_a_model()
    }

    fn begin(&self) {
        if let Some(start) = self.race_start() {
            (self.emit)(Event::Began(start));
        }
    }

    async fn check(&self, lanes: &Lanes<'_>, lane: usize) -> Result<(), Interruption> {
        self.job.check(&self.on(lanes), lane).await
    }

    fn has_head_start(&self) -> bool {
        self.race_start().is_some()
    }

    /// It is not timed, since the race then starts over for all. An endpoint would be paid twice,
    /// and so waits.
    async fn head_start(&self, lanes: &Lanes<'_>, lane: usize) -> Result<(), Interruption> {
        match self.race_start() {
            Some(start) if lanes.lineup.lanes[lane].destination().is_none() => lanes
                .ask(lane, Generate(self.on(lanes).request(lane, &start)))
                .await
                .map(drop),
            _ => Ok(()),
        }
    }

    async fn perform(&self, lanes: &Lanes<'_>) -> Result<(), Interruption> {
        self.job.perform(&self.on(lanes)).await
    }
}

/// The client's lanes, and the way to the state of the job that they run.
pub struct LaneSet<'a> {
    lanes: &'a Lanes<'a>,
    emit: &'a Emit,
}

impl<'a> Deref for LaneSet<'a> {
    type Target = Lanes<'a>;

    fn deref(&self) -> &Lanes<'a> {
        self.lanes
    }
}

impl LaneSet<'_> {
    pub fn emit(&self, event: Event) {
        (self.emit)(event);
    }

    /// Adds to the job's findings, which are the default until then.
    pub fn find<T: Finding + Default>(&self, add: impl FnOnce(&mut T) + 'static) {
        self.sketch(add);
        self.emit(Event::Found(Box::new(|race| race.is_sketch = false)));
    }

    /// Like `find`, for work in progress, which takes no earlier result's place.
    pub fn sketch<T: Finding + Default>(&self, add: impl FnOnce(&mut T) + 'static) {
        self.emit(Event::Found(Box::new(|race| race.sketch(add))));
    }

    pub fn request(&self, lane: usize, start: &Start) -> CompletionRequest {
        let prompt = start.prompt_for(self.has_reference_tokenizer(lane));
        CompletionRequest {
            strategy: self.lineup.lanes[lane].strategy.clone(),
            constraints: start.constraints.clone(),
            ..CompletionRequest::plain(prompt, start.max_tokens, start.sampling)
        }
    }
}
