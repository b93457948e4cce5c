//! What the views share: the signals that they draw, and the actions that they offer.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_protocol::RaceReport;
use serde::Serialize;
use web_sys::{CustomEvent, CustomEventInit, File};

use crate::form::Form;
use crate::lane::Lane;
use crate::lens::Lens;
use crate::lineup::Lineup;
use crate::race::{Event, Panel, Phase, Question, Race};
use crate::runner::{Job, Runner};
use crate::{device_files, inventory};

/// Tokens can come much faster than this, but drawing takes processor time from the lanes.
const FRAME: Duration = Duration::from_millis(40);

#[derive(Clone, Copy)]
pub struct Console {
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
    /// The element that the `result` event starts from.
    pub root: NodeRef<leptos::html::Main>,
    runner: StoredValue<Rc<Runner>, LocalStorage>,
    /// What waits for the visitor's answer to a question.
    waiting: StoredValue<Option<(Lineup, Job)>>,
    /// Foreign origins that the visitor has allowed, for this visit.
    allowed: StoredValue<Vec<String>>,
    /// True from the press of a button, which is before the phase says so.
    is_running: StoredValue<bool>,
}

fn runner_for(race: RwSignal<Race>) -> Runner {
    let is_frame_due = StoredValue::new(false);
    Runner::new(move |event| {
        if !matches!(event, Event::Heard { .. } | Event::Advanced(..)) {
            return race.update(|race| race.apply(event));
        }
        race.update_untracked(|race| race.apply(event));
        // Nothing is drawn while a lane is timed alone.
        if !is_frame_due.get_value() && race.read_untracked().phase != Phase::Timing {
            is_frame_due.set_value(true);
            let draw = move || {
                is_frame_due.set_value(false);
                race.notify();
            };
            set_timeout(draw, FRAME);
        }
    })
}

impl Console {
    pub fn new(form: Form) -> Self {
        let mut race = Race::default();
        race.start.max_tokens = form.start().map_or(1, |start| start.max_tokens);
        race.apply(Event::Lined(Form::from_link(|_| None).lineup("").unwrap_or_default()));
        let (form, race, chosen_focus) = (RwSignal::new(form), RwSignal::new(race), RwSignal::new(0));
        let focus = Memo::new(move |_| {
            let (race, chosen) = (race.read(), chosen_focus.get());
            race.lineup.rivals().find(|&lane| lane == chosen).or(race.lineup.rivals().next()).unwrap_or(0)
        });
        let console = Self {
            form,
            lineup: Memo::new(move |_| form.with(|form| form.lineup(&inventory::hub_url(&form.hub)?))),
            race,
            phase: Memo::new(move |_| race.read().phase.clone()),
            names: Memo::new(move |_| race.read().names()),
            lens: Memo::new(move |_| race.read().lens().cloned()),
            focus,
            chosen_focus,
            test_set: RwSignal::default(),
            root: NodeRef::new(),
            runner: StoredValue::new_local(Rc::new(runner_for(race))),
            waiting: StoredValue::default(),
            allowed: StoredValue::default(),
            is_running: StoredValue::default(),
        };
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
        derive: impl Fn(&Race, &Lane) -> Option<T> + Send + Sync + 'static,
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

    pub fn fail(self, panel: Panel, message: String) {
        if !self.is_running.get_value() {
            self.apply(Event::Turned(panel));
            self.apply(Event::Entered(Phase::Failed(message)));
        }
    }

    pub fn allow(self, question: Question) {
        match question {
            Question::Origin(origin) => self.allowed.write_value().push(origin),
            Question::Memory { needed, .. } => self.runner.get_value().allowed_bytes.set(needed),
        }
        if let Some((lineup, job)) = self.waiting.get_value() {
            self.launch(lineup, job);
        }
    }

    pub fn stop(self) {
        match self.phase.get_untracked() {
            Phase::Asking(_) => self.apply(Event::Entered(Phase::Idle)),
            phase if phase.is_busy() => self.runner.get_value().stop(),
            _ => {}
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
        self.waiting.set_value(Some((lineup.clone(), job.clone())));
        self.apply(Event::Entered(Phase::Idle));
        self.apply(Event::Turned(job.panel()));
        spawn_local(async move {
            match self.unallowed_origin(&lineup, &job).await {
                Some(origin) => self.apply(Event::Entered(Phase::Asking(Question::Origin(origin)))),
                None => self.runner.get_value().run(&lineup, &job).await,
            }
            // A listener finds the page showing the result, and ready for another race.
            leptos::task::tick().await;
            self.is_running.set_value(false);
            let has_raced = job.panel() == Panel::Race && self.phase.get_untracked() == Phase::Done;
            if let Some(report) = self.race.with_untracked(Race::report).filter(|_| has_raced) {
                self.announce(&report);
            }
        });
    }

    async fn unallowed_origin(self, lineup: &Lineup, job: &Job) -> Option<String> {
        let is_chat = job.first_prompt(false).is_some_and(|prompt| prompt.is_chat());
        for source in lineup.sources().into_iter().filter(|source| inventory::is_foreign(source)) {
            let origin = inventory::origin(source);
            if !self.allowed.with_value(|allowed| allowed.contains(&origin))
                && inventory::needs_hub(source, is_chat).await
            {
                return Some(origin);
            }
        }
        None
    }

    fn announce(self, report: &RaceReport) -> Option<bool> {
        let options = CustomEventInit::new();
        options.set_bubbles(true);
        options.set_composed(true);
        options.set_detail(&report.serialize(&serde_wasm_bindgen::Serializer::json_compatible()).ok()?);
        let event = CustomEvent::new_with_event_init_dict("result", &options).ok()?;
        self.root.get_untracked()?.dispatch_event(&event).ok()
    }
}
