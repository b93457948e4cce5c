//! What the visitor, or a link, has filled in, and the race that it describes.

mod changes;
pub mod hosted;
mod kept;
pub mod lanes;
pub mod link;
pub mod number;
pub mod panel;
pub mod place;
pub mod settings;
pub mod start;
pub mod surface;
mod texts;

use std::str::FromStr;
use std::sync::Arc;

use photofinish_client::scope;
use photofinish_client::{BackendChoice, LaneSpec, Lineup};
use photofinish_protocol::{
    Constraints, DEFAULT_HUB, Endpoint, Message, ModelSource, Partner, Precision, Prompt, Sampling,
    Shortcuts, Strategy, UnknownModel, catalog, default_model,
};
use photofinish_tasks::Naming;
use web_sys::UrlSearchParams;

use self::surface::{Mistaken, Surface};
use crate::form::hosted::Hosted;
use crate::form::lanes::{LaneForm, PRESETS, REMOTE};
use crate::form::panel::Panel;
use crate::form::place::Place;
use crate::form::start::Start;

/// A label, and the prompt that it fills in.
pub const EXAMPLES: [(&str, &str); 4] = [
    ("Sport", "It was the last race of the season, and"),
    ("Story", "The lighthouse keeper opened the door and"),
    ("Science", "Researchers at the university have found that"),
    ("Recipe", "My grandmother's secret to a good soup is"),
];

pub const CHAT_EXAMPLES: [(&str, &str); 4] = [
    ("Explain", "Why does bread rise?"),
    (
        "Write",
        "Write a short note that thanks a neighbour for watering my plants.",
    ),
    ("List", "Give me three tips for running a first race."),
    ("Code", "Write a Python function that reverses a string."),
];

/// The fields as typed. They stay text until a race starts, so that a mistake can be shown and
/// mended.
#[derive(Clone, Debug, PartialEq)]
pub struct Form {
    pub surface: Surface,
    pub prompt: String,
    pub is_chat: bool,
    pub system: String,
    pub skips_thinking: bool,
    /// The chat so far.
    pub turns: Vec<Message>,
    pub lanes: Vec<LaneForm>,
    pub reference: usize,
    /// What is wrong with a part of the link that has no field to show it in.
    pub fault: Option<String>,
    /// The models made of the visitor's own files.
    pub opened: Vec<ModelSource>,
    /// In a saved race: which openings of files it ran, as `marks_of` gives them.
    pub openings: String,
    pub hosted: Vec<Hosted>,
    pub model: String,
    pub hub: String,
    /// A hub, and the token that was typed for it. It is in no link, and is never stored.
    pub token: (String, String),
    pub backend: String,
    pub max_tokens: String,
    pub temperature: String,
    pub top_k: String,
    pub top_p: String,
    pub repetition_penalty: String,
    pub seed: String,
    /// Each is a list, as `texts::read` takes it.
    pub stop: String,
    pub choices: String,
    pub schema: String,
    /// The test set's text, and the name of its file, if it has one.
    pub set: Arc<str>,
    pub set_name: String,
    pub naming: Naming,
    pub answer_tokens: String,
    pub grader: String,
    /// Whether the test set takes the sampling settings. Otherwise it is greedy.
    pub samples_set: bool,
    /// What the lens is to score.
    pub text: Arc<str>,
    /// What the labs that make a model learn from. It is pages long, so it is not the prompt.
    pub lesson: Arc<str>,
    /// The visitor's own figures for the estimates, as `NAME=VALUE;NAME=VALUE`.
    pub inputs: String,
    /// The lab that it is at. `None` is the race.
    pub lab: Option<String>,
    /// Whether that lab takes the prompt in place of its own.
    pub uses_prompt: bool,
    /// What that lab has suggested.
    pub usual: Place,
    pub elsewhere: Vec<Place>,
    /// The names that its link or tag had, so that one without an effect can be pointed out.
    pub given: Vec<String>,
}

pub fn read_form(parameters: &UrlSearchParams, surface: Surface) -> Form {
    let given = js_sys::Array::from(&parameters.keys())
        .iter()
        .filter_map(|name| name.as_string())
        .collect();
    Form {
        given,
        surface,
        ..Form::from_link(|name| parameters.get(name), hosted::on_this_site())
    }
}

impl Form {
    pub fn examples(&self) -> [(&'static str, &'static str); 4] {
        if self.is_chat {
            CHAT_EXAMPLES
        } else {
            EXAMPLES
        }
    }

    /// An example gives way to one that suits the new mode. What the visitor typed stays.
    pub fn set_chat(&mut self, is_chat: bool) {
        let example = self
            .examples()
            .iter()
            .position(|example| example.1 == self.prompt);
        self.is_chat = is_chat;
        if let Some(index) = example {
            self.prompt = self.examples()[index].1.to_owned();
        }
        if is_chat && catalog().any(|entry| entry.id == self.model && entry.template.is_none()) {
            self.model = default_model(true).to_owned();
        }
    }

    /// Whether the prompt is of the visitor's own writing.
    pub fn has_own_prompt(&self) -> bool {
        !self.prompt.trim().is_empty()
            && EXAMPLES
                .iter()
                .chain(&CHAT_EXAMPLES)
                .all(|example| example.1 != self.prompt)
    }

    /// A race whose lanes all name their own models would not run the chosen one, so it becomes the
    /// student of its larger sibling, or else races its own int8.
    pub fn make_room_for_model(&mut self) {
        let Some(entry) = catalog().find(|entry| entry.id == self.model.trim()) else {
            return;
        };
        if self.lab.is_some() || self.uses_its_model() {
            return;
        }
        let lane = |model| LaneForm::new(model, Precision::F32, "");
        (self.lanes, self.reference) = match &entry.larger {
            Some(larger) => (vec![lane(""), lane(larger)], 1),
            None => PRESETS[0].lanes(),
        };
    }

    /// Makes the files the model. It gets a number if another has its name, unless that one is
    /// `broken`.
    pub fn open(&mut self, mut source: ModelSource, broken: &[&ModelSource]) {
        self.opened
            .retain(|earlier| earlier.id != source.id || !broken.contains(&earlier));
        source.id = free_name(&source.id, |name| {
            self.opened.iter().any(|earlier| earlier.id == name)
        });
        source.title = source.id.clone();
        self.model = source.id.clone();
        self.opened.push(source);
    }

    /// Takes on another link's or saved race's form, and keeps what that cannot carry.
    pub fn adopt(&mut self, other: Self) {
        self.turn_to(other.lab.clone());
        let own = std::mem::replace(self, other);
        self.take_opened(own.opened);
        self.take_keys(&own.lanes);
        self.surface = own.surface;
        self.text = own.text;
        self.elsewhere = own.elsewhere;
        self.token = own.token;
        if self.set.is_empty() && self.set_settings().is_empty() {
            self.set = own.set;
            self.set_name = own.set_name;
            self.naming = own.naming;
            self.answer_tokens = own.answer_tokens;
            self.grader = own.grader;
            self.samples_set = own.samples_set;
        }
        if self.lesson.is_empty() {
            self.lesson = own.lesson;
        }
        if self.inputs.is_empty() {
            self.inputs = own.inputs;
        }
    }

    /// Files that only share a name with those that this form means get another name.
    fn take_opened(&mut self, opened: Vec<ModelSource>) {
        let taken: Vec<String> = opened.iter().map(|source| source.id.clone()).collect();
        for mut source in opened {
            let is_named = self.model == source.id
                || self
                    .lanes
                    .iter()
                    .any(|lane| lane.model == source.id || lane.strategy.contains(&source.id));
            if is_named && !self.openings.contains(opening_of(&source)) {
                source.id = free_name(&source.id, |name| taken.iter().any(|other| other == name));
                source.title.clone_from(&source.id);
            }
            self.opened.push(source);
        }
    }

    /// Tells the openings of files that its lanes run from any others, and says nothing of the
    /// files.
    pub fn marks_of(&self, lineup: &Lineup) -> String {
        let used = self
            .opened
            .iter()
            .filter(|source| lineup.sources().contains(source));
        used.map(opening_of).collect::<Vec<_>>().join(" ")
    }

    /// Takes all that decides which lanes run.
    pub fn take_lanes(&mut self, other: &Self) {
        self.lanes = other.lanes.clone();
        self.reference = other.reference;
        self.fault = other.fault.clone();
        self.model = other.model.clone();
        self.hub = other.hub.clone();
        self.backend = other.backend.clone();
    }

    pub fn take_keys(&mut self, lanes: &[LaneForm]) {
        for (lane, other) in self.lanes.iter_mut().zip(lanes) {
            lane.key.clone_from(&other.key);
        }
    }

    /// Puts another model wherever this one is named.
    pub fn rename(&mut self, from: &str, to: &str) {
        let names = self
            .lanes
            .iter_mut()
            .map(|lane| &mut lane.model)
            .chain([&mut self.model]);
        for name in names.filter(|name| name.trim() == from) {
            to.clone_into(name);
        }
    }

    pub fn add_lane(&mut self) {
        let is_new = |precision: &_| self.lanes.iter().all(|lane| lane.precision != *precision);
        let precision = Precision::ALL
            .into_iter()
            .find(is_new)
            .unwrap_or(self.lanes[0].precision);
        self.lanes.push(LaneForm::new("", precision, ""));
    }

    /// If it was the reference, the last lane takes over.
    pub fn remove_lane(&mut self, lane: usize) {
        self.lanes.remove(lane);
        self.reference = if self.reference == lane {
            self.lanes.len() - 1
        } else {
            self.reference - usize::from(self.reference > lane)
        };
    }

    /// A cause, and the way out of it that there is here. A lab has its own fields wherever it is.
    fn explain(&self, cause: &str, mistaken: Mistaken) -> String {
        let surface = match self.lab {
            Some(_) => Surface::Page,
            None => self.surface,
        };
        format!("{cause}{}", surface.way_out(mistaken))
    }

    fn mistake(&self, name: &str, text: &str, expected: &str) -> String {
        let cause = format!("{name} must be {expected}, not “{text}”.");
        self.explain(&cause, Mistaken::Field)
    }

    fn whole<T: FromStr>(&self, name: &str, text: &str, expected: &str) -> Result<T, String> {
        number::whole(text).ok_or_else(|| self.mistake(name, text, expected))
    }

    fn decimal(&self, name: &str, text: &str) -> Result<f32, String> {
        photofinish_protocol::decimal(text).ok_or_else(|| self.mistake(name, text, "a number"))
    }

    /// The hub as an absolute URL.
    pub fn hub_url(&self) -> Result<String, String> {
        let url = scope::url(self.hub.trim())
            .filter(|url| matches!(url.protocol().as_str(), "http:" | "https:"))
            .ok_or_else(|| self.mistake("The hub", &self.hub, "an http or https address"))?;
        Ok(url.origin() + &url.pathname())
    }

    /// `hub` is the form's hub as an absolute URL.
    pub fn lineup(&self, hub: &str) -> Result<Lineup, String> {
        if let Some(fault) = &self.fault {
            return Err(self.explain(fault, Mistaken::Link));
        }
        let lanes = self
            .lanes
            .iter()
            .map(|lane| self.spec(lane, hub))
            .collect::<Result<_, _>>()?;
        Ok(Lineup {
            lanes,
            reference: self.reference,
        })
    }

    pub fn spec(&self, lane: &LaneForm, hub: &str) -> Result<LaneSpec, String> {
        if lane.backend == REMOTE {
            return remote_spec(lane);
        }
        let [model, backend] =
            [(&lane.model, &self.model), (&lane.backend, &self.backend)].map(|(own, shared)| {
                if own.trim().is_empty() {
                    shared.trim()
                } else {
                    own.trim()
                }
            });
        let backend = BackendChoice::from_name(backend)
            .ok_or_else(|| self.mistake("Backend", backend, "auto, cpu, gpu or burn"))?;
        let (strategy, partner) = Strategy::read(&lane.strategy)?;
        let partner = match partner {
            Some(Partner::Local {
                model: other,
                precision,
            }) => Some(Partner::Local {
                model: self.source(
                    if other.is_empty() { model } else { &other },
                    precision,
                    hub,
                )?,
                precision,
            }),
            Some(Partner::Remote { model, endpoint }) => Some(Partner::Remote {
                model,
                endpoint: lane.with_key(endpoint),
            }),
            None => None,
        };
        let plain = LaneSpec::plain(
            self.source(model, lane.precision, hub)?,
            lane.precision,
            backend,
        );
        Ok(LaneSpec {
            strategy,
            shortcuts: Shortcuts::read(&lane.strategy)?,
            partner,
            settings: lane.shareable_strategy(),
            ..plain
        })
    }

    pub fn source(
        &self,
        model: &str,
        precision: Precision,
        hub: &str,
    ) -> Result<ModelSource, String> {
        let opened = self
            .opened
            .iter()
            .find(|source| source.id == model)
            .cloned();
        // A site hosts GGUF files, and a student's folder needs the original.
        let is_teacher = self.lab.as_deref() == Some(Panel::DISTILL);
        let hosted = || {
            hosted::find(&self.hosted, model, precision)
                .filter(|_| self.hub == DEFAULT_HUB && !is_teacher)
        };
        let is_file = !model.contains('/')
            && [".gguf", ".safetensors"]
                .iter()
                .any(|ending| model.contains(ending));
        let unknown = |error: UnknownModel| match is_file {
            true => format!(
                "“{model}” is made of files on your device, and they are not open. Open them, or \
                 choose another model."
            ),
            false => error.to_string(),
        };
        let on_this_origin = |url: String| {
            ModelSource::resolve(&url, hub).map(|source| ModelSource {
                id: model.into(),
                ..source
            })
        };
        let url = scope::is_path(model)
            .then(|| scope::absolute(model))
            .flatten();
        let named = || {
            url.map_or_else(|| ModelSource::resolve(model, hub), on_this_origin)
                .map_err(unknown)
        };
        let with_token = |source: ModelSource| {
            source
                .with_token(hub, self.token())
                .map_err(|error| error.to_string())
        };
        opened
            .or_else(hosted)
            .map_or_else(|| named().and_then(with_token), Ok)
    }

    /// A token goes only to the hub that it was typed for.
    pub fn token(&self) -> &str {
        if self.token.0 == self.hub {
            &self.token.1
        } else {
            ""
        }
    }

    /// A text, or the newest message of a chat that has had these turns.
    pub fn prompt_of(&self, text: &str, turns: &[Message]) -> Prompt {
        if self.is_chat {
            Prompt::chat(&self.system, turns, text, self.skips_thinking)
        } else {
            text.into()
        }
    }

    pub fn start(&self) -> Result<Start, String> {
        if self.prompt.trim().is_empty() {
            return Err(
                "The prompt is empty. Type a few words for the model to continue, or pick an \
                 example."
                    .into(),
            );
        }
        self.start_from(self.prompt_of(&self.prompt, &self.turns))
    }

    /// A lab takes none.
    pub fn constraints(&self) -> Result<Constraints, String> {
        if self.lab.is_some() {
            return Ok(Constraints::default());
        }
        let schema = Some(self.schema.clone()).filter(|schema| !schema.trim().is_empty());
        let constraints = Constraints {
            stop: texts::read(&self.stop),
            choices: texts::read(&self.choices),
            schema,
        };
        constraints.check(&Strategy::Plain).map(|()| constraints)
    }

    pub fn sampling(&self) -> Result<Sampling, String> {
        let sampling = Sampling {
            temperature: self.decimal("Temperature", &self.temperature)?,
            top_k: self.whole("Top-k", &self.top_k, "a whole number, or 0 for no limit")?,
            top_p: self.decimal("Top-p", &self.top_p)?,
            repetition_penalty: self.decimal("Repetition penalty", &self.repetition_penalty)?,
            seed: self.whole("Seed", &self.seed, "a whole number from 0 to 4294967295")?,
        };
        sampling
            .check()
            .map(|()| sampling)
            .map_err(|error| self.explain(&error.to_string(), Mistaken::Field))
    }

    /// The form's settings, with another prompt.
    pub fn start_from(&self, prompt: Prompt) -> Result<Start, String> {
        let sampling = self.sampling()?;
        let constraints = self.constraints()?;
        let max_tokens: std::num::NonZeroUsize = self.whole(
            "Max tokens",
            &self.max_tokens,
            "a whole number from 1 to 4294967295",
        )?;

        Ok(Start {
            prompt,
            tokens: None,
            dropped: 0,
            forked_from: None,
            max_tokens: max_tokens.get(),
            sampling,
            constraints,
        })
    }
}

/// The name itself, or else with a number.
fn free_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{name} ({number})"));
    [name.to_owned()]
        .into_iter()
        .chain(numbered)
        .find(|name| !is_taken(name))
        .unwrap_or_default()
}

/// The random end of its first file's object URL.
fn opening_of(source: &ModelSource) -> &str {
    source
        .files
        .first()
        .and_then(|file| file.url.rsplit('/').next())
        .unwrap_or_default()
}

fn remote_spec(lane: &LaneForm) -> Result<LaneSpec, String> {
    let origin = lane.endpoint.origin().ok_or(Endpoint::NEEDED)?;
    let id = lane.model.trim();
    let tier = lane.endpoint.tier.trim();
    let title = [if id.is_empty() { origin } else { id }, tier]
        .join(" ")
        .trim()
        .to_owned();
    let source = ModelSource {
        id: id.to_owned(),
        title,
        ..ModelSource::default()
    };
    Ok(LaneSpec {
        endpoint: Some(lane.with_key(lane.endpoint.clone())),
        ..LaneSpec::plain(source, lane.precision, BackendChoice::Auto)
    })
}

#[cfg(test)]
pub mod tests;
