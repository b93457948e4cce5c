//! What the views share: the signals that they draw, and the actions that they offer.

use std::rc::Rc;
use std::time::Duration;

use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_protocol::RaceReport;
use serde::Serialize;
use web_sys::{CustomEvent, CustomEventInit};

use crate::form::Form;
use crate::inventory::Supply;
use crate::race::{Event, Phase, Race};
use crate::runner::Runner;

/// Tokens can come much faster than this, but drawing takes processor time from the lanes.
const FRAME: Duration = Duration::from_millis(40);

#[derive(Clone, Copy)]
pub struct Console {
    pub form: RwSignal<Form>,
    pub race: RwSignal<Race>,
    pub phase: Memo<Phase>,
    /// The element that the `result` event starts from.
    pub root: NodeRef<leptos::html::Main>,
    runner: StoredValue<Rc<Runner>, LocalStorage>,
    /// Foreign origins that the visitor has allowed, for this visit.
    allowed: StoredValue<Vec<String>>,
    /// True from the press of Race, which is before the phase says so.
    is_running: StoredValue<bool>,
}

impl Console {
    pub fn new(form: Form) -> Self {
        let max_tokens = form.check().map_or(1, |entry| entry.max_tokens);
        let race = RwSignal::new(Race { max_tokens, ..Race::default() });
        let is_frame_due = StoredValue::new(false);
        let runner = Runner::new(move |event| {
            if !matches!(event, Event::Heard { .. }) {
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
        });
        Self {
            form: RwSignal::new(form),
            race,
            phase: Memo::new(move |_| race.read().phase.clone()),
            root: NodeRef::new(),
            runner: StoredValue::new_local(Rc::new(runner)),
            allowed: StoredValue::default(),
            is_running: StoredValue::default(),
        }
    }

    /// A value derived from the race. What draws it is redrawn only when it changes.
    pub fn watch<T: PartialEq + Send + Sync + 'static>(
        self,
        derive: impl Fn(&Race) -> T + Send + Sync + 'static,
    ) -> Memo<T> {
        Memo::new(move |_| derive(&self.race.read()))
    }

    pub fn start(self) {
        if self.is_running.get_value() {
            return;
        }
        self.is_running.set_value(true);
        spawn_local(async move {
            if let Err(message) = self.run().await {
                self.enter(Phase::Failed(message));
            }
            // A listener finds the page showing the result, and ready for another race.
            leptos::task::tick().await;
            self.is_running.set_value(false);
            if let Some(report) = self.race.with_untracked(Race::report) {
                self.announce(&report);
            }
        });
    }

    pub fn allow(self, origin: String) {
        self.allowed.write_value().push(origin);
        self.start();
    }

    pub fn stop(self) {
        match self.phase.get_untracked() {
            Phase::Asking(_) => self.enter(Phase::Idle),
            phase if phase.is_busy() => self.runner.get_value().stop(),
            _ => {}
        }
    }

    fn enter(self, phase: Phase) {
        self.race.update(|race| race.apply(Event::Entered(phase)));
    }

    async fn run(self) -> Result<(), String> {
        let form = self.form.get_untracked();
        let (entry, supply) = (form.check()?, Supply::find(&form.model, &form.hub)?);
        if supply.is_foreign
            && !self.allowed.with_value(|allowed| allowed.contains(&supply.origin))
            && !supply.is_stored().await
        {
            self.enter(Phase::Asking(supply.origin));
            return Ok(());
        }
        self.runner.get_value().race(&entry, &supply).await;
        Ok(())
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
