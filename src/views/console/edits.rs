//! Changes to the form that could take the place of something that the visitor typed.

use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_protocol::ModelSource;
use web_sys::File;

use super::Console;
use crate::browser::device_files;
use crate::form::Form;
use crate::form::panel::Panel;
use crate::form::surface::Surface;
use crate::state::outcomes::Outcomes;

/// Puts some fields of the second form back into the first.
type Restore = fn(&mut Form, Form);

#[derive(Clone)]
pub struct Undo {
    /// What happened, as a sentence.
    pub what: &'static str,
    before: Form,
    after: Form,
    restore: Restore,
}

impl Undo {
    pub fn apply(self, form: &mut Form) {
        (self.restore)(form, self.before);
    }

    /// Whether it would take away anything that came later. What a lab suggests is not the
    /// visitor's.
    pub fn is_outdated(&self, form: &Form) -> bool {
        let [mut now, mut after] = [form.clone(), self.after.clone()];
        now.suggest(Default::default());
        after.suggest(Default::default());
        let mut as_after = now.clone();
        (self.restore)(&mut as_after, after);
        as_after != now
    }
}

impl Console {
    /// Changes the form. If there is a `loss` to tell of, and the change does touch what `restore`
    /// restores, it can be undone.
    pub fn replace(
        self,
        loss: Option<&'static str>,
        restore: Restore,
        change: impl FnOnce(&mut Form),
    ) {
        let Some(what) = loss else {
            return self.form.update(change);
        };
        let before = self.form.get_untracked();
        self.form.update(change);
        let mut undone = self.form.get_untracked();
        restore(&mut undone, before.clone());
        if undone != *self.form.read_untracked() {
            self.undo.set(Some(Undo {
                what,
                before,
                after: self.form.get_untracked(),
                restore,
            }));
        }
    }

    /// Lanes that the visitor edits are no longer those of a faulty link.
    pub fn replace_lanes(self, loss: Option<&'static str>, change: impl FnOnce(&mut Form)) {
        let restore: Restore = |form, before| {
            form.lanes = before.lanes;
            form.reference = before.reference;
        };
        self.replace(loss, restore, change);
        self.form.write().fault = None;
    }

    /// Goes on with another form. A widget starts over, and the page keeps its results.
    pub fn refill(self, form: Form) {
        if self.surface == Surface::Page {
            let restore: Restore = |form, before| {
                *form = Form {
                    given: form.given.clone(),
                    ..before
                }
            };
            return self.replace(Some("The form was filled in anew."), restore, |own| {
                own.adopt(form)
            });
        }
        let preview = std::mem::take(&mut self.outcomes.write().preview);
        self.outcomes.set(Outcomes::default());
        self.outcomes.write().preview = preview;
        self.undo.set(None);
        self.form.set(form);
    }

    /// Goes to a lab, or to the race. What is running stops, and keeps what it has found.
    pub fn turn_to(self, lab: Option<String>) {
        if self.form.read_untracked().lab != lab {
            self.stop();
            self.undo.set(None);
            self.form.write().turn_to(lab);
        }
    }

    /// Before the prompt changes: the message that the last race answered becomes a turn, with the
    /// reference's answer.
    pub fn go_on_with_chat(self) {
        let is_answered = self
            .outcomes
            .read_untracked()
            .race()
            .form
            .as_ref()
            .is_some_and(|raced| raced.prompt == self.form.read_untracked().prompt);
        if is_answered {
            self.add_last_exchange();
        }
    }

    pub(super) fn add_last_exchange(self) {
        let turns = self
            .outcomes
            .read_untracked()
            .race()
            .turns_after(&self.form.read_untracked());
        if let Some(turns) = turns {
            self.form.write().turns = turns;
        }
    }

    /// Makes the files the form's model.
    pub fn open_model(self, files: &[File]) {
        self.open_source(device_files::model(files));
    }

    pub fn open_source(self, source: Result<ModelSource, String>) {
        match source {
            Ok(source) => self
                .form
                .write()
                .open(source, &self.outcomes.read_untracked().job.broken_sources()),
            Err(message) => self.fail(self.home.get_value(), message),
        }
        self.leave_earlier_models();
    }

    /// `claim` gets the file's text first, and says whether the file is something else.
    pub fn open_test_set(self, file: File, claim: impl FnOnce(&str) -> bool + 'static) {
        spawn_local(async move {
            let text = device_files::text(&file).await;
            // A widget may have been removed since.
            let Some(home) = self.home.try_get_value() else {
                return;
            };
            match text {
                Ok(text) if claim(&text) => {}
                Ok(text) => {
                    let is_typed = self
                        .form
                        .with_untracked(|form| form.set_name.is_empty() && !form.set.is_empty());
                    self.replace(
                        is_typed.then_some("The file took the place of your test set."),
                        |form, before| {
                            form.set_name = before.set_name;
                            form.set = before.set;
                        },
                        |form| {
                            form.set_name = file.name();
                            form.set = text.into();
                        },
                    );
                }
                Err(message) => self.fail(
                    if home == Panel::Race {
                        Panel::TestSet
                    } else {
                        home
                    },
                    message,
                ),
            }
        });
    }
}
