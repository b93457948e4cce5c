//! What the views share: the signals that they draw, and the actions that they offer.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_protocol::RaceReport;
use web_sys::{CustomEvent, CustomEventInit, File, HtmlElement};

use crate::browser::{device_files, inventory};
use crate::mount::to_js;
use crate::runner::{Job, Runner, Script};
use crate::state::form::{Form, WAY_OUT, WAY_OUT_OF_A_LINK};
use crate::state::lane::LaneState;
use crate::state::lens::Lens;
use crate::state::lineup::Lineup;
use crate::state::link::Parameters;
use crate::state::race::{Event, Panel, Phase, Question, Race};
use crate::state::record::Record;
use crate::state::start::Start;

/// Tokens can come much faster than this, but drawing takes processor time from the lanes.
const FRAME: Duration = Duration::from_millis(40);

/// What a console is a part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Page,
    /// A widget whose attributes come from a link.
    Frame,
    /// A widget whose attributes the site's author wrote, so its hub needs no consent.
    Tag,
}

type Sequel = Option<Box<dyn FnOnce()>>;

#[derive(Clone, Copy)]
pub struct Console {
    pub setting: Setting,
    pub form: RwSignal<Form>,
    /// The form's lanes. The race's are those that last ran.
    pub lineup: Memo<Result<Lineup, String>>,
    pub race: RwSignal<Race>,
    pub phase: Memo<Phase>,
    pub names: Memo<Vec<String>>,
    pub lens: Memo<Option<Arc<Lens>>>,
    /// The lane that the lens holds against the reference.
    pub focus: Memo<usize>,
    pub chosen_focus: RwSignal<usize>,
    /// The test set's file name, if it has one, and its text.
    pub test_set: RwSignal<(String, String)>,
    pub prompt: NodeRef<leptos::html::Textarea>,
    /// The element that the `result` event starts from.
    root: StoredValue<HtmlElement, LocalStorage>,
    runner: StoredValue<Rc<Runner>, LocalStorage>,
    /// What waits for the visitor's answer to a question.
    waiting: StoredValue<Option<(Lineup, Job)>, LocalStorage>,
    /// What the visitor has allowed, for this visit.
    allowed: StoredValue<Vec<Question>>,
    /// The form as it was when the last race began.
    raced_with: StoredValue<Parameters>,
    /// What waits for the running job to end.
    sequel: StoredValue<Sequel, LocalStorage>,
    /// True from the press of a button, which is before the phase says so.
    is_running: StoredValue<bool>,
}

fn note_if_hidden(race: &mut Race) {
    if document().hidden() {
        race.apply(Event::Hid);
    }
}

fn runner_for(race: RwSignal<Race>) -> Runner {
    let is_frame_due = StoredValue::new(false);
    Runner::new(move |event| {
        if !matches!(event, Event::Heard { .. } | Event::Advanced(..)) {
            return race.update(|race| {
                race.apply(event);
                note_if_hidden(race);
            });
        }
        race.update_untracked(|race| race.apply(event));
        // Nothing is drawn while a lane is timed alone.
        if !is_frame_due.get_value() && race.read_untracked().phase != Phase::Timing {
            is_frame_due.set_value(true);
            let draw = move || {
                // The widget may have been removed since.
                is_frame_due.try_set_value(false);
                race.try_update(|_| ());
            };
            set_timeout(draw, FRAME);
        }
    })
}

impl Console {
    pub fn new(form: Form, setting: Setting, root: HtmlElement) -> Self {
        let mut race = Race::default();
        race.start.max_tokens = form.start().map_or(1, |start| start.max_tokens);
        race.apply(Event::Lined(Form::from_link(|_| None, Vec::new()).lineup("").unwrap_or_default()));
        let (form, race, chosen_focus) = (RwSignal::new(form), RwSignal::new(race), RwSignal::new(0));
        let focus = Memo::new(move |_| {
            let (race, chosen) = (race.read(), chosen_focus.get());
            race.lineup.rivals().find(|&lane| lane == chosen).or(race.lineup.rivals().next()).unwrap_or(0)
        });
        let console = Self {
            setting,
            form,
            lineup: Memo::new(move |_| form.with(|form| form.lineup(&inventory::hub_url(&form.hub)?))),
            race,
            phase: Memo::new(move |_| race.read().phase.clone()),
            names: Memo::new(move |_| race.read().names()),
            lens: Memo::new(move |_| race.read().lens().cloned()),
            focus,
            chosen_focus,
            test_set: RwSignal::default(),
            prompt: NodeRef::new(),
            root: StoredValue::new_local(root),
            raced_with: StoredValue::default(),
            sequel: StoredValue::new_local(None),
            runner: StoredValue::new_local(Rc::new(runner_for(race))),
            waiting: StoredValue::new_local(None),
            allowed: StoredValue::default(),
            is_running: StoredValue::default(),
        };
        let listener = window_event_listener_untyped("visibilitychange", move |_| race.update(note_if_hidden));
        on_cleanup(move || listener.remove());
        // Results stay until the next run, whatever is typed meanwhile.
        Effect::new(move || {
            console.lineup.with(|_| ());
            if console.phase.get_untracked() == Phase::Idle {
                console.show_lineup();
            }
        });
        console
    }

    /// A value derived from the race. What draws it is redrawn only when it changes.
    pub fn watch<T: PartialEq + Send + Sync + 'static>(
        self,
        derive: impl Fn(&Race) -> T + Send + Sync + 'static,
    ) -> Memo<T> {
        Memo::new(move |_| derive(&self.race.read()))
    }

    /// Like `watch`, for a lane that may have just been removed.
    pub fn watch_lane<T: PartialEq + Send + Sync + 'static>(
        self,
        lane: usize,
        derive: impl Fn(&Race, &LaneState) -> Option<T> + Send + Sync + 'static,
    ) -> Memo<Option<T>> {
        self.watch(move |race| derive(race, race.lanes.get(lane)?))
    }

    pub fn name(self, lane: usize) -> String {
        self.names.read().get(lane).cloned().unwrap_or_default()
    }

    pub fn is_busy(self) -> bool {
        self.phase.read().is_busy()
    }

    /// Draws the form's lanes in place of the last race's.
    pub fn show_lineup(self) {
        if let (Ok(lineup), false) = (self.lineup.get_untracked(), self.is_running.get_value()) {
            self.apply(Event::Lined(lineup));
        }
    }

    /// Ends the running job, and frees its lanes, if the form has gone on to other models.
    pub fn leave_earlier_models(self) {
        let Ok(lineup) = self.lineup.get_untracked() else { return };
        let is_left =
            self.race.read_untracked().lineup.sources().iter().any(|source| !lineup.sources().contains(source));
        if is_left && self.is_running.get_value() {
            self.interrupt(move || {
                self.runner.get_value().release();
                self.show_lineup();
            });
        }
    }

    pub fn start(self) {
        self.run(Panel::Race, self.form.read_untracked().start().map(Job::Race));
    }

    /// Runs a job on the form's lanes, or shows in its panel why there is none.
    pub fn run(self, panel: Panel, job: Result<Job, String>) {
        match job.and_then(|job| Ok((self.lineup.get_untracked()?, job))) {
            Ok((lineup, job)) => self.launch(lineup, job),
            Err(message) => self.fail(panel, message),
        }
    }

    /// Runs a job on the lanes that are on show.
    pub fn follow_up(self, job: Job) {
        self.launch(self.race.with_untracked(|race| race.lineup.clone()), job);
    }

    /// Stops the running job, and calls `then` once it has ended. A later call takes an earlier one's place.
    pub fn interrupt(self, then: impl FnOnce() + 'static) {
        if self.is_running.get_value() {
            self.sequel.set_value(Some(Box::new(then)));
            self.stop();
        } else {
            then();
        }
    }

    /// Starts over with another form.
    pub fn refill(self, form: Form, starts: bool) {
        let start = form.start();
        self.form.set(form);
        self.apply(Event::Entered(Phase::Idle));
        self.show_lineup();
        let max_tokens = start.as_ref().map_or(1, |start| start.max_tokens);
        self.apply(Event::Began(Start { max_tokens, ..Start::default() }));
        match start.and(self.lineup.get_untracked()) {
            _ if starts => self.start(),
            // The page may be showing a saved race whose model is not to be had here.
            Err(message) if self.setting != Setting::Page => self.fail(Panel::Race, message),
            _ => {}
        }
    }

    /// Runs a lab on this form's lanes. The keys that were typed stay.
    pub fn experiment(self, mut form: Form, script: Script) {
        for (lane, earlier) in form.lanes.iter_mut().zip(self.form.get_untracked().lanes) {
            if lane.destination() == earlier.destination() {
                lane.endpoint.key = earlier.endpoint.key;
            }
        }
        let job = form.start().map(|start| Job::Lab(start, script));
        self.form.set(form);
        self.run(Panel::Lab, job);
    }

    pub fn record(self) -> Option<Record> {
        Record::of(&self.race.read_untracked(), self.raced_with.get_value())
    }

    pub fn fail(self, panel: Panel, mut message: String) {
        let cause = [WAY_OUT, WAY_OUT_OF_A_LINK].iter().find_map(|way_out| message.strip_suffix(way_out));
        let way_out = match self.setting {
            Setting::Page => None,
            _ if panel == Panel::Lab => Some("Change it under Options, or in the lab’s link or tag."),
            Setting::Frame => Some("The author of this page can correct it in the frame’s address."),
            Setting::Tag => Some("The author of this page can correct it in the tag."),
        };
        if let Some((cause, way_out)) = cause.zip(way_out) {
            message = format!("{cause} {way_out}");
        }
        if !self.is_running.get_value() {
            self.apply(Event::Turned(panel));
            self.apply(Event::Entered(Phase::Failed(message)));
        }
    }

    pub fn allow(self, question: Question) {
        // A key may have been typed while the question stood.
        let current = self.lineup.get_untracked().ok().filter(|_| matches!(question, Question::Remote(_)));
        match question {
            Question::Memory { needed, .. } => self.runner.get_value().allowed_bytes.set(needed),
            other => self.allowed.write_value().push(other),
        }
        if let Some((lineup, job)) = self.waiting.get_value() {
            self.launch(current.unwrap_or(lineup), job);
        }
    }

    pub fn stop(self) {
        if self.is_running.get_value() {
            self.runner.get_value().stop();
        }
        if matches!(self.phase.get_untracked(), Phase::Asking(_)) {
            self.apply(Event::Entered(Phase::Idle));
        }
    }

    /// Makes the files the form's model.
    pub fn open_model(self, files: &[File]) {
        match device_files::model(files) {
            Ok(source) => self.form.update(|form| {
                form.opened.retain(|earlier| earlier.id != source.id);
                form.model.clone_from(&source.id);
                form.opened.push(source);
            }),
            Err(message) => self.fail(Panel::Race, message),
        }
        self.leave_earlier_models();
    }

    pub fn open_test_set(self, file: File) {
        spawn_local(async move {
            match device_files::text(&file).await {
                Ok(text) => self.test_set.set((file.name(), text)),
                Err(message) => self.fail(Panel::TestSet, message),
            }
        });
    }

    fn apply(self, event: Event) {
        self.race.update(|race| race.apply(event));
    }

    fn launch(self, lineup: Lineup, job: Job) {
        if self.is_running.get_value() {
            return;
        }
        self.is_running.set_value(true);
        self.runner.get_value().arm();
        if let Job::Race(start) = &job {
            self.raced_with.set_value(Form { prompt: start.asked().to_owned(), ..self.form.get_untracked() }.to_link());
        }
        self.waiting.set_value(Some((lineup.clone(), job.clone())));
        self.apply(Event::Entered(Phase::Idle));
        self.apply(Event::Turned(job.panel()));
        spawn_local(async move {
            match self.open_question(&lineup, &job).await {
                Some(question) => self.apply(Event::Entered(Phase::Asking(question))),
                None => self.runner.get_value().run(&lineup, &job).await,
            }
            // A listener finds the page showing the result, and ready for another race.
            leptos::task::tick().await;
            self.is_running.set_value(false);
            if let Some(sequel) = self.sequel.try_update_value(Option::take).flatten() {
                return sequel();
            }
            let has_raced = job.panel() == Panel::Race && self.phase.get_untracked() == Phase::Done;
            if let Some(report) = self.race.with_untracked(Race::report).filter(|_| has_raced) {
                self.announce(&report);
            }
        });
    }

    async fn open_question(self, lineup: &Lineup, job: &Job) -> Option<Question> {
        let is_open = |question: &Question| !self.allowed.read_value().contains(question);
        let is_chat = job.first_start().is_some_and(|start| start.prompt.is_chat());
        for source in lineup.sources() {
            let question = Question::Origin(inventory::origin(source));
            if self.setting != Setting::Tag
                && inventory::is_foreign(source)
                && is_open(&question)
                && inventory::needs_hub(source, is_chat).await
            {
                return Some(question);
            }
        }
        // A remote lane only races, and any other job is refused without a question.
        let senders = lineup.lanes.iter().filter(|lane| lane.endpoint.is_none() || job.panel() == Panel::Race);
        let origins = senders.filter_map(|lane| lane.destination()?.origin());
        origins.map(|origin| Question::Remote(origin.to_owned())).find(is_open).filter(|_| job.first_start().is_some())
    }

    fn announce(self, report: &RaceReport) -> Option<bool> {
        let options = CustomEventInit::new();
        options.set_bubbles(true);
        options.set_composed(true);
        options.set_detail(&to_js(report));
        let event = CustomEvent::new_with_event_init_dict("result", &options).ok()?;
        self.root.get_value().dispatch_event(&event).ok()
    }
}
