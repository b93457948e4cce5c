//! What the sharing panel knows, and what its buttons do. It lasts as long as the page, also while
//! a lab is on show.

use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_client::scope::absolute;
use web_sys::{File, HtmlElement};

use crate::browser::history::{self, KeptRace};
use crate::browser::saved_race::SavedRace;
use crate::browser::{address, clipboard, device_files, gists};
use crate::form::link::Parameters;
use crate::form::read_form;
use crate::form::surface::Surface;
use crate::state::headline;
use crate::state::record::Record;
use crate::views::console::Console;
use crate::views::navigation;

/// Firefox opens no longer address.
const MAX_LINK_LENGTH: usize = 1 << 20;
/// Of a prompt that names a race, in characters.
const PROMPT_EXCERPT: usize = 60;
const NOT_KEPT: &str =
    "This browser would not keep the race in the history. “Save race” keeps it as a file.";

/// What came of the last thing that was asked.
#[derive(Clone)]
pub enum Outcome {
    Said(String),
    Failed(String),
    NotCopied { remark: &'static str, text: String },
    Forgotten(SavedRace),
}

#[derive(Clone, Copy)]
pub enum SaveAs {
    Json,
    Image,
}

#[derive(Clone, Copy)]
pub struct Sharing {
    pub outcome: RwSignal<Option<Outcome>, LocalStorage>,
    pub history: RwSignal<Vec<KeptRace>, LocalStorage>,
    console: Console,
    stage: StoredValue<HtmlElement, LocalStorage>,
    /// The last race that was run or opened.
    current: StoredValue<Option<SavedRace>, LocalStorage>,
}

impl Sharing {
    pub fn new(console: Console, stage: HtmlElement) -> Self {
        let sharing = Self {
            outcome: RwSignal::new_local(None),
            history: RwSignal::new_local(history::all()),
            console,
            stage: StoredValue::new_local(stage),
            current: StoredValue::new_local(None),
        };
        // The listeners last as long as the page.
        let _ =
            window_event_listener_untyped("storage", move |_| sharing.history.set(history::all()));
        let _ = window_event_listener_untyped("result", move |_| sharing.keep_result());
        sharing
    }

    fn keep_result(self) {
        let Some(record) = Record::of(self.console.outcomes.read_untracked().race(), absolute)
        else {
            return;
        };
        if let Some(gist) = headline::gist(self.console.outcomes.read_untracked().race()) {
            gists::remember(gists::RACE, gist);
        }
        let race = SavedRace::new(&record);
        let is_kept = self.remember(&race);
        self.outcome
            .set((!is_kept).then(|| Outcome::Said(NOT_KEPT.into())));
        self.current.set_value(Some(race));
    }

    fn remember(self, race: &SavedRace) -> bool {
        let is_kept = history::remember(race).is_some();
        self.history.set(history::all());
        is_kept
    }

    pub fn forget(self, kept: &KeptRace) {
        kept.forget();
        self.history.set(history::all());
        self.outcome
            .set(Some(Outcome::Forgotten(kept.race.clone())));
    }

    pub fn restore(self, race: &SavedRace) {
        let said = if self.remember(race) {
            "It is back."
        } else {
            NOT_KEPT
        };
        self.outcome.set(Some(Outcome::Said(said.into())));
    }

    pub fn copy_link(self) {
        let form = self.console.form.read_untracked();
        let whole = [form.to_link(), form.set_parameters()].concat();
        let link = address::link_here(&whole);
        if link.len() <= MAX_LINK_LENGTH {
            return self.copy(link, "");
        }
        let without_set: Parameters = whole
            .into_iter()
            .filter(|(name, _)| !["set", "set-name"].contains(name))
            .collect();
        self.copy(
            address::link_here(&without_set),
            " The test set is too long for a link, so send its file beside that.",
        );
    }

    /// A widget is on another page, and has no test set.
    pub fn copy_embed_code(self) {
        let parameters = self
            .console
            .form
            .read_untracked()
            .portable(absolute)
            .to_link();
        self.copy(address::embed_code(&parameters), "");
    }

    fn copy(self, text: String, remark: &'static str) {
        if let Err(message) = self.check_shareable() {
            return self.outcome.set(Some(Outcome::Failed(message)));
        }
        spawn_local(async move {
            let is_copied = clipboard::copy(&text).await;
            let outcome = if is_copied {
                Outcome::Said(format!("Copied.{remark}"))
            } else {
                Outcome::NotCopied { remark, text }
            };
            self.outcome.set(Some(outcome));
        });
    }

    /// Fails if the form would not work for another visitor.
    fn check_shareable(self) -> Result<(), String> {
        if self.console.lineup.get_untracked()?.has_own_files() {
            return Err(
                "A model made of your own files has no address. Choose one on a hub, or use “Save \
                 race”."
                    .into(),
            );
        }
        Ok(())
    }

    pub fn save(self, kind: SaveAs) {
        spawn_local(async move {
            let outcome = self
                .save_current(kind)
                .await
                .map_or_else(Outcome::Failed, Outcome::Said);
            self.outcome.set(Some(outcome));
        });
    }

    async fn save_current(self, kind: SaveAs) -> Result<String, String> {
        let race = self
            .current
            .get_value()
            .ok_or("There is no race to save yet. Press Race first.")?;
        let name = match kind {
            SaveAs::Json => "photofinish-race.json",
            SaveAs::Image => "photofinish-race.png",
        };
        let saved = match kind {
            SaveAs::Json => device_files::save(name, &(race.to_json() + "\n")),
            SaveAs::Image => device_files::save_blob(name, &race.picture().await?),
        };
        saved.ok_or("This browser would not save the file.")?;
        let prompt: String = race.prompt().chars().take(PROMPT_EXCERPT).collect();
        let mut said = format!(
            "Saved as {name}. It is the race of {}, on “{prompt}”.",
            race.when()
        );
        if self.console.outcomes.read_untracked().has_unfinished_race() {
            said += " Your latest race did not finish, so it cannot be saved.";
        }
        Ok(said)
    }

    pub fn open_file(self, file: File) {
        spawn_local(async move {
            match SavedRace::read(&file).await {
                Ok(race) => self.open(race),
                Err(message) => {
                    self.outcome.set(Some(Outcome::Failed(message)));
                    // The file may have been dropped far from the panel.
                    request_animation_frame(|| navigation::scroll_to("shared"));
                }
            }
        });
    }

    /// Replays it, and takes on its form. That is not checked, since its model may not be one that
    /// is to be had here.
    pub fn open(self, race: SavedRace) {
        let console = self.console;
        if let Some(parameters) = race.parameters() {
            let form = read_form(&parameters, Surface::Page);
            console.interrupt(move || {
                navigation::go(console, None);
                console.refill(form);
            });
        }
        let stage = self.stage.get_value();
        race.replay_on(&stage);
        // The page may be coming back from a lab.
        request_animation_frame(move || stage.scroll_into_view());
        self.current.set_value(Some(race));
        self.outcome.set(Some(Outcome::Said("Opened.".into())));
    }
}
