//! Starting and stopping jobs, and asking the visitor's consent to them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use leptos::prelude::*;
use leptos::task::{spawn_local, tick};
use photofinish_client::Lineup;
use photofinish_client::scope::to_js;
use photofinish_client::storage::inventory;
use photofinish_protocol::RaceReport;
use wasm_bindgen::JsValue;
use wasm_split_helpers::SplitLoaderError;
use web_sys::{CustomEvent, CustomEventInit};

use super::{Console, lineup_of};
use crate::browser::history::KEPT_RACES;
use crate::form::Form;
use crate::form::panel::Panel;
use crate::form::surface::Surface;
use crate::runner::{Job, Runner};
use crate::state::outcomes::Outcomes;
use crate::state::race::{Event, Phase, Question, Race};
use crate::views::later::NOT_LOADED;
use crate::views::navigation::bring_into_view;
use crate::views::test_set;

/// Tokens can come much faster than this, but drawing takes processor time from the lanes.
const FRAME: Duration = Duration::from_millis(40);
/// A lab times while it draws.
const LAB_FRAME: Duration = Duration::from_millis(150);

/// What a `#[wasm_split]` function makes of a form: a job, or why there is none.
pub type LaterJob = Result<Result<Rc<dyn Job>, String>, SplitLoaderError>;

thread_local!(static FAIR_REPORTS: RefCell<Vec<(f64, JsValue)>> = RefCell::default());

/// Of the page and the widgets in this document: pairs of a time in milliseconds and a report.
pub fn fair_reports() -> Vec<(f64, JsValue)> {
    FAIR_REPORTS.with_borrow(Vec::clone)
}

pub fn note_if_hidden(outcomes: &mut Outcomes) {
    if document().hidden() {
        outcomes.job.apply(Event::Hid);
    }
}

pub fn runner_for(outcomes: RwSignal<Outcomes>, examined: RwSignal<Panel>) -> Runner {
    let is_frame_due = StoredValue::new(false);
    Runner::new(move |event| {
        if matches!(event, Event::Scored(_) | Event::Entered(Phase::Racing)) {
            examined.set(outcomes.with_untracked(|outcomes| outcomes.job.panel));
        }
        if !matches!(
            event,
            Event::Heard { .. } | Event::Advanced(..) | Event::Found(_)
        ) {
            return outcomes.update(|outcomes| {
                outcomes.job.apply(event);
                note_if_hidden(outcomes);
            });
        }
        outcomes.update_untracked(|outcomes| outcomes.job.apply(event));
        let phase = outcomes.with_untracked(|outcomes| outcomes.job.phase.clone());
        // Nothing is drawn while a lane is timed alone.
        if !is_frame_due.get_value() && phase != Phase::Timing {
            is_frame_due.set_value(true);
            let draw = move || {
                // The widget may have been removed since.
                is_frame_due.try_set_value(false);
                outcomes.try_update(|_| ());
            };
            set_timeout(
                draw,
                if phase == Phase::Experimenting {
                    LAB_FRAME
                } else {
                    FRAME
                },
            );
        }
    })
}

impl Console {
    /// Whether it is a widget that runs a report's test again.
    pub fn is_report(self, form: &Form) -> bool {
        self.surface != Surface::Page && form.given.iter().any(|name| name == "report")
    }

    /// Runs the race, the lab that the form is at, or a report's test.
    pub fn start(self) {
        let form = self.form.get_untracked();
        if let Some(lab) = &form.lab {
            return self.is_lab_due.set(lab != Panel::OVERVIEW);
        }
        if self.is_report(&form) {
            return test_set::run(self);
        }
        let job = form.start().map(|start| Rc::new(start) as _);
        self.run(Panel::Race, form, job);
    }

    /// Scrolls no further than it takes to see the track, once that is drawn.
    pub fn show_track(self) {
        request_animation_frame(move || {
            if let Some(board) = self
                .track
                .try_get_untracked()
                .flatten()
                .and_then(|track| track.parent_element())
            {
                bring_into_view(&board);
            }
        });
    }

    /// Runs a job on the lanes of `form`, which its result keeps, or shows in its panel why there
    /// is none.
    pub fn run(self, panel: Panel, form: Form, job: Result<Rc<dyn Job>, String>) {
        match job.and_then(|job| Ok((lineup_of(&form)?, job))) {
            Ok((lineup, _)) if panel != Panel::Race && lineup.has_remote_lane() => {
                self.fail(
                    panel,
                    "A remote lane only races. To do this, remove it from the lanes.".into(),
                );
            }
            Ok((lineup, job))
                if job.first_start().is_none()
                    && lineup.lanes.iter().any(|lane| lane.strategy.unmasks()) =>
            {
                let cause = "A masked model predicts no next token, so it cannot be scored by the \
                             lens or timed token by token.";
                self.fail(
                    panel,
                    format!("{cause} To do this, remove the lane with passes."),
                );
            }
            Ok((lineup, job)) => self.launch(form, lineup, job),
            Err(message) => self.fail(panel, message),
        }
    }

    /// Like `run`, with the present form, for a job whose code may have to load first.
    pub fn run_later<F: Future<Output = LaterJob> + 'static>(
        self,
        panel: Panel,
        make: impl FnOnce(Form) -> F,
    ) {
        let form = self.form.get_untracked();
        let job = make(form.clone());
        spawn_local(async move {
            self.run(
                panel,
                form,
                job.await.unwrap_or_else(|_| Err(NOT_LOADED.into())),
            )
        });
    }

    /// Stops the running job, and calls `then` once it has ended. A later call takes an earlier
    /// one's place.
    pub fn interrupt(self, then: impl FnOnce() + 'static) {
        if self.is_running.get_value() {
            self.sequel.set_value(Some(Box::new(then)));
            self.stop();
        } else {
            then();
        }
    }

    pub(super) fn is_making(self) -> bool {
        self.outcomes.read_untracked().job.phase == Phase::Making
    }

    /// Asks the visitor, if a lab is making a model.
    pub fn may_lose_work(self) -> bool {
        const QUESTION: &str =
            "This stops the model that is being made, and its unfinished work is lost. Stop it?";
        !self.is_making() || window().confirm_with_message(QUESTION).unwrap_or(true)
    }

    /// Ends the running job, and frees its lanes, if the form has gone on to other models.
    pub fn leave_earlier_models(self) {
        let Ok(lineup) = self.lineup.get_untracked() else {
            return;
        };
        let is_left = |outcomes: &Outcomes| {
            outcomes
                .job
                .lineup
                .sources()
                .iter()
                .any(|source| !lineup.sources().contains(source))
        };
        if self.is_running.get_value()
            && self.outcomes.with_untracked(is_left)
            && self.may_lose_work()
        {
            self.interrupt(move || {
                self.runner.get_value().client.release();
                self.follow_form();
            });
        }
    }

    /// Names what is wrong with a race's form, before anyone presses Race.
    pub fn check(self) {
        let form = self.form.get_untracked();
        if let (None, Err(message)) = (&form.lab, form.start_from("".into()).and(lineup_of(&form)))
        {
            self.fail(
                if self.is_report(&form) {
                    Panel::TestSet
                } else {
                    Panel::Race
                },
                message,
            );
        }
    }

    pub fn fail(self, panel: Panel, message: String) {
        if !self.is_running.get_value() {
            let form = Some(Arc::new(self.form.get_untracked()));
            self.outcomes.write().begin(Race {
                panel,
                form,
                phase: Phase::Failed(message),
                ..Race::default()
            });
        }
    }

    pub fn allow(self, question: Question) {
        match question {
            Question::Memory(shortage) => {
                self.runner.get_value().client.allow_bytes(shortage.needed)
            }
            other => self.allowed.write_value().push(other),
        }
        if let Some((mut form, job)) = self.waiting.get_value() {
            // A key may have been typed while the question stood.
            form.take_keys(&self.form.read_untracked().lanes);
            self.run(job.panel(), form, Ok(job));
        }
    }

    pub fn stop(self) {
        if self.is_running.get_value() {
            self.runner.get_value().client.stop();
        }
        if matches!(self.phase.get_untracked(), Phase::Asking(_)) {
            self.outcomes.write().begin(Race::default());
        }
    }

    fn launch(self, form: Form, lineup: Lineup, job: Rc<dyn Job>) {
        if self.is_running.get_value() {
            return;
        }
        self.is_running.set_value(true);
        // On a phone it would cover the track.
        self.undo.set(None);
        self.runner.get_value().client.arm();
        self.waiting.set_value(Some((form.clone(), job.clone())));
        let asked = form.prompt.clone();
        self.outcomes.write().begin(Race {
            form: Some(Arc::new(form)),
            ..Race::new(job.panel(), lineup.clone())
        });
        spawn_local(async move {
            match self.open_question(&lineup, &*job).await {
                Some(question) => self
                    .outcomes
                    .write()
                    .job
                    .apply(Event::Entered(Phase::Asking(question))),
                None => self.runner.get_value().run(&lineup, &*job).await,
            }
            // A listener finds the page showing the result, and ready for another race.
            tick().await;
            self.is_running.set_value(false);
            if let Some(sequel) = self.sequel.try_update_value(Option::take).flatten() {
                return sequel();
            }
            let has_next_message = self.form.read_untracked().prompt != asked;
            if job.panel() == Panel::Race
                && has_next_message
                && self.phase.get_untracked() == Phase::Done
            {
                self.add_last_exchange();
            }
            let report = self
                .outcomes
                .with_untracked(|outcomes| outcomes.job.report());
            report
                .filter(|_| job.panel() == Panel::Race)
                .and_then(|report| self.announce(&report));
        });
    }

    async fn open_question(self, lineup: &Lineup, job: &dyn Job) -> Option<Question> {
        let is_open = |question: &Question| !self.allowed.read_value().contains(question);
        let is_chat = job
            .first_start()
            .is_some_and(|start| start.prompt.is_chat());
        for source in lineup.sources() {
            let question = Question::Origin(inventory::origin(source));
            if self.surface != Surface::Tag
                && inventory::is_foreign(source)
                && is_open(&question)
                && inventory::needs_hub(source, is_chat).await
            {
                return Some(question);
            }
        }
        let origins = lineup
            .lanes
            .iter()
            .filter_map(|lane| lane.destination()?.origin());
        origins
            .map(|origin| Question::Remote(origin.to_owned()))
            .find(is_open)
            .filter(|_| job.first_start().is_some())
    }

    fn announce(self, report: &RaceReport) -> Option<bool> {
        if report.fairly_timed {
            FAIR_REPORTS.with_borrow_mut(|reports| {
                reports.push((js_sys::Date::now(), to_js(report)));
                reports.drain(..reports.len().saturating_sub(KEPT_RACES));
            });
        }
        let options = CustomEventInit::new();
        options.set_bubbles(true);
        options.set_composed(true);
        options.set_detail(&to_js(report));
        let event = CustomEvent::new_with_event_init_dict("result", &options).ok()?;
        self.root.get_value().dispatch_event(&event).ok()
    }
}
