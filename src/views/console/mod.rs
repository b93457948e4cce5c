//! What the views share: the signals that they draw, and the actions that they offer.

mod edits;
mod jobs;

use std::rc::Rc;
use std::sync::Arc;

pub use edits::Undo;
pub use jobs::{LaterJob, fair_reports};
use leptos::prelude::*;
use photofinish_client::Lineup;
use web_sys::HtmlElement;

use crate::form::Form;
use crate::form::panel::Panel;
use crate::form::surface::Surface;
use crate::runner::{Job, Runner};
use crate::state::lane::LaneState;
use crate::state::lens::Lens;
use crate::state::outcomes::Outcomes;
use crate::state::race::{Phase, Question, Race};

type Sequel = Option<Box<dyn FnOnce()>>;
type Waiting = Option<(Form, Rc<dyn Job>)>;
type Derive<T> = Box<dyn Fn(&Outcomes) -> T + Send + Sync>;

#[derive(Clone, Copy)]
pub struct Console {
    pub surface: Surface,
    pub form: RwSignal<Form>,
    /// The form's lanes. Each result has its own.
    pub lineup: Memo<Result<Lineup, String>>,
    pub outcomes: RwSignal<Outcomes>,
    /// Of the job in hand.
    pub phase: Memo<Phase>,
    /// Of the lanes on the board.
    pub names: Memo<Vec<String>>,
    /// Whose lens is on show: the race's, or that of the visitor's text.
    pub examined: RwSignal<Panel>,
    pub lens: Memo<Option<Arc<Lens>>>,
    /// The lane that the lens holds against the reference.
    pub focus: Memo<usize>,
    pub chosen_focus: RwSignal<usize>,
    /// Asks the lens to go to where that lane parts.
    pub seeks_parting: RwSignal<bool>,
    /// The panel of the place's main button.
    pub home: StoredValue<Panel>,
    /// Asks the lab to run, which it does once its code has loaded.
    pub is_lab_due: RwSignal<bool>,
    pub undo: RwSignal<Option<Undo>>,
    pub prompt: NodeRef<leptos::html::Textarea>,
    pub track: NodeRef<leptos::html::Div>,
    /// The element that the `result` event starts from.
    root: StoredValue<HtmlElement, LocalStorage>,
    runner: StoredValue<Rc<Runner>, LocalStorage>,
    /// What waits for the visitor's answer to a question.
    waiting: StoredValue<Waiting, LocalStorage>,
    /// What the visitor has allowed, for this visit.
    allowed: StoredValue<Vec<Question>>,
    /// What waits for the running job to end.
    sequel: StoredValue<Sequel, LocalStorage>,
    /// True from the press of a button, which is before the phase says so.
    is_running: StoredValue<bool>,
}

fn lineup_of(form: &Form) -> Result<Lineup, String> {
    form.lineup(&form.hub_url()?)
}

fn examined_in(outcomes: &Outcomes, panel: Panel) -> &Race {
    outcomes
        .shown(panel)
        .filter(|race| race.lens.is_some())
        .unwrap_or(outcomes.race())
}

/// It is boxed so that the memo's code exists once for each type, and not for each use.
fn memo<T: PartialEq + Send + Sync + 'static>(
    outcomes: RwSignal<Outcomes>,
    derive: Derive<T>,
) -> Memo<T> {
    Memo::new(move |_| derive(&outcomes.read()))
}

impl Console {
    pub fn new(form: Form, root: HtmlElement) -> Self {
        super::focus::keep_within(&root);
        let surface = form.surface;
        let mut outcomes = Outcomes::default();
        outcomes.preview = Race::new(
            Panel::Race,
            Form::from_link(|_| None, Vec::new())
                .lineup("")
                .unwrap_or_default(),
        );
        let form = RwSignal::new(form);
        let outcomes = RwSignal::new(outcomes);
        let examined = RwSignal::new(Panel::Race);
        let chosen_focus = RwSignal::new(0);
        let focus = move |outcomes: &Outcomes| {
            let lineup = &examined_in(outcomes, examined.get()).lineup;
            let chosen = chosen_focus.get();
            lineup
                .rivals()
                .find(|&lane| lane == chosen)
                .or(lineup.rivals().next())
                .unwrap_or(0)
        };
        let console = Self {
            surface,
            form,
            lineup: Memo::new(move |_| form.with(lineup_of)),
            outcomes,
            phase: memo(outcomes, Box::new(|outcomes| outcomes.job.phase.clone())),
            names: memo(outcomes, Box::new(|outcomes| outcomes.race().names())),
            examined,
            lens: memo(
                outcomes,
                Box::new(move |outcomes| examined_in(outcomes, examined.get()).lens.clone()),
            ),
            focus: memo(outcomes, Box::new(focus)),
            chosen_focus,
            seeks_parting: RwSignal::default(),
            home: StoredValue::default(),
            is_lab_due: RwSignal::default(),
            undo: RwSignal::default(),
            prompt: NodeRef::new(),
            track: NodeRef::new(),
            root: StoredValue::new_local(root),
            sequel: StoredValue::new_local(None),
            runner: StoredValue::new_local(Rc::new(jobs::runner_for(outcomes, examined))),
            waiting: StoredValue::new_local(None),
            allowed: StoredValue::default(),
            is_running: StoredValue::default(),
        };
        let listener = window_event_listener_untyped("visibilitychange", move |_| {
            outcomes.update(jobs::note_if_hidden)
        });
        let guard = window_event_listener_untyped("beforeunload", move |leaving| {
            if console.is_making() {
                leaving.prevent_default();
            }
        });
        on_cleanup(move || {
            [listener, guard]
                .into_iter()
                .for_each(|listener| listener.remove())
        });
        Effect::new(move || {
            form.track();
            console.follow_form();
        });
        console
    }

    /// Results stay whatever is typed. An error goes with its cause, and a board without a race
    /// shows the form's lanes.
    fn follow_form(self) {
        let form = self.form.read_untracked();
        let lineup = self.lineup.get_untracked();
        if self
            .undo
            .read_untracked()
            .as_ref()
            .is_some_and(|undo| undo.is_outdated(&form))
        {
            self.undo.set(None);
        }
        self.outcomes.update(|outcomes| {
            if !self.is_running.get_value() {
                outcomes.follow(&form);
            }
            if let (Ok(lineup), None) = (lineup, &form.lab) {
                outcomes.preview = Race::new(Panel::Race, lineup);
                outcomes.preview.start.max_tokens =
                    form.start().map_or(1, |start| start.max_tokens);
            }
        });
    }

    /// A value derived from the outcomes. What draws it is redrawn only when it changes.
    pub fn watch_all<T: PartialEq + Send + Sync + 'static>(
        self,
        derive: impl Fn(&Outcomes) -> T + Send + Sync + 'static,
    ) -> Memo<T> {
        memo(self.outcomes, Box::new(derive))
    }

    /// Like `watch_all`, for the race on the board.
    pub fn watch<T: PartialEq + Send + Sync + 'static>(
        self,
        derive: impl Fn(&Race) -> T + Send + Sync + 'static,
    ) -> Memo<T> {
        self.watch_all(move |outcomes| derive(outcomes.race()))
    }

    /// Like `watch`, for a lane that may have just been removed.
    pub fn watch_lane<T: PartialEq + Send + Sync + 'static>(
        self,
        lane: usize,
        derive: impl Fn(&Race, &LaneState) -> Option<T> + Send + Sync + 'static,
    ) -> Memo<Option<T>> {
        self.watch(move |race| derive(race, race.lanes.get(lane)?))
    }

    /// Like `watch_all`, for the job whose lens is on show.
    pub fn watch_examined<T: PartialEq + Send + Sync + 'static>(
        self,
        derive: impl Fn(&Race) -> T + Send + Sync + 'static,
    ) -> Memo<T> {
        self.watch_all(move |outcomes| derive(examined_in(outcomes, self.examined.get())))
    }

    /// Reads that job as it is now.
    pub fn with_examined<T>(self, read: impl FnOnce(&Race) -> T) -> T {
        read(examined_in(
            &self.outcomes.read_untracked(),
            self.examined.get_untracked(),
        ))
    }

    pub fn root(self) -> HtmlElement {
        self.root.get_value()
    }

    pub fn name(self, lane: usize) -> String {
        self.names.read().get(lane).cloned().unwrap_or_default()
    }

    pub fn is_busy(self) -> bool {
        self.phase.read().is_busy()
    }

    /// Opens the race's lens where this lane parts from the reference, or where the first lane
    /// does.
    pub fn seek_parting(self, lane: usize) {
        let outcomes = self.outcomes.read_untracked();
        let race = outcomes.race();
        let first = || {
            race.lineup
                .rivals()
                .find(|&rival| race.parting(rival) == race.parting(lane))
        };
        self.chosen_focus.set(
            race.lineup
                .rivals()
                .find(|&rival| rival == lane)
                .or_else(first)
                .unwrap_or(0),
        );
        self.examined.set(Panel::Race);
        self.seeks_parting.set(true);
    }
}
