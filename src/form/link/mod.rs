//! The form as parameters: those of a link, which are also the widget's attributes.

mod lanes;

use photofinish_client::scope::is_path;
use photofinish_protocol::figures;
use photofinish_protocol::{
    DEFAULT_HUB, Message, Partner, Role, Sampling, Strategy, default_model,
};
use photofinish_tasks::{Grader, Naming};

use self::lanes::read_race_lanes;
pub use self::lanes::{read_lab_lanes, write_lanes};
use crate::form::hosted::Hosted;
use crate::form::lanes::{PRESETS, Preset, REMOTE};
use crate::form::panel::Panel;
use crate::form::{CHAT_EXAMPLES, EXAMPLES, Form};

const NAMES: &str = "model prompt preset lanes reference backend hub chat system thinking turns \
                     max-tokens temperature top-k top-p repetition-penalty seed stop choices \
                     schema autorun replay report lab set set-name prompt-column expected-column \
                     grade answer-tokens sampled inputs openings";

pub type Parameters = Vec<(&'static str, String)>;

impl Form {
    /// The defaults, overridden by the parameters.
    pub fn from_link(parameter: impl Fn(&str) -> Option<String>, hosted: Vec<Hosted>) -> Self {
        Self::read(&parameter, hosted)
    }

    /// For a site that hosts no models.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Self {
        Self::from_link(
            |name| {
                pairs
                    .iter()
                    .find(|pair| pair.0 == name)
                    .map(|pair| pair.1.to_owned())
            },
            Vec::new(),
        )
    }

    fn read(parameter: &dyn Fn(&str) -> Option<String>, hosted: Vec<Hosted>) -> Self {
        let filled = |name| parameter(name).filter(|value| !value.trim().is_empty());
        let given =
            |name, default: &dyn ToString| filled(name).unwrap_or_else(|| default.to_string());
        let sampling = Sampling::READABLE;
        let is_chat = is_on(parameter("chat"));
        let model = default_model(is_chat);
        let examples = if is_chat { CHAT_EXAMPLES } else { EXAMPLES };
        let lab = parameter("lab").map(|name| name.trim().to_ascii_lowercase());
        let makes_a_model = matches!(lab.as_deref(), Some(Panel::BEST_FILE | Panel::DISTILL));
        // A lab has usual values of its own.
        let own =
            |name, default: &dyn ToString| given(name, if lab.is_some() { &"" } else { default });
        let lanes = match lab {
            Some(_) => filled("lanes").map_or(Ok(Default::default()), |list| read_lab_lanes(&list)),
            None => read_race_lanes(
                &given("preset", &PRESETS[0].id),
                filled("lanes"),
                filled("reference"),
                parameter("report").is_some(),
            ),
        };
        let turns = filled("turns").map_or(Ok(Vec::new()), |json| read_turns(&json));
        let fault = lanes.as_ref().err().or(turns.as_ref().err()).cloned();
        let (lanes, reference) = lanes.unwrap_or_else(|_| {
            if lab.is_some() {
                Default::default()
            } else {
                PRESETS[0].lanes()
            }
        });
        Self {
            surface: Default::default(),
            is_chat,
            system: given("system", &""),
            skips_thinking: filled("thinking").is_some_and(|value| !is_on(Some(value))),
            token: Default::default(),
            turns: turns.unwrap_or_default(),
            lanes,
            reference,
            fault,
            opened: Vec::new(),
            openings: given("openings", &""),
            lesson: parameter("prompt")
                .filter(|_| makes_a_model)
                .unwrap_or_default()
                .into(),
            prompt: parameter("prompt")
                .filter(|_| !makes_a_model)
                .unwrap_or_else(|| examples[0].1.to_owned()),
            model: given("model", &hosted.first().map_or(model, |first| &first.model)),
            hosted,
            hub: given("hub", &DEFAULT_HUB),
            backend: given("backend", &"auto").trim().to_ascii_lowercase(),
            max_tokens: own("max-tokens", &64),
            temperature: own("temperature", &sampling.temperature),
            top_k: given("top-k", &sampling.top_k),
            top_p: given("top-p", &sampling.top_p),
            repetition_penalty: given("repetition-penalty", &sampling.repetition_penalty),
            seed: given("seed", &sampling.seed),
            stop: parameter("stop").unwrap_or_default(),
            choices: given("choices", &""),
            schema: given("schema", &""),
            set: given("set", &"").into(),
            set_name: given("set-name", &""),
            naming: Naming {
                prompt: given("prompt-column", &""),
                expected: given("expected-column", &""),
            },
            answer_tokens: given("answer-tokens", &""),
            grader: given("grade", &Grader::default().name())
                .trim()
                .to_ascii_lowercase(),
            samples_set: is_on(parameter("sampled")),
            text: "".into(),
            inputs: given("inputs", &""),
            uses_prompt: lab.is_some() && filled("prompt").is_some(),
            lab,
            usual: Default::default(),
            elsewhere: Vec::new(),
            given: Vec::new(),
        }
    }

    /// The model, the prompt, and whatever else is not as it starts. No key is among them.
    pub fn to_link(&self) -> Parameters {
        let usual = Self::from_link(|_| None, Vec::new()).settings();
        let mut parameters = vec![
            ("model", self.model.clone()),
            ("prompt", self.prompt.clone()),
        ];
        parameters.extend(
            self.settings()
                .into_iter()
                .filter(|setting| !usual.contains(setting)),
        );
        parameters
    }

    /// How the test set is read, asked and graded, where that is not as it starts.
    pub fn set_settings(&self) -> Parameters {
        let all = [
            ("prompt-column", &self.naming.prompt[..]),
            ("expected-column", &self.naming.expected),
            (
                "grade",
                if self.grader == Grader::default().name() {
                    ""
                } else {
                    &self.grader
                },
            ),
            ("answer-tokens", &self.answer_tokens),
            ("sampled", if self.samples_set { "on" } else { "" }),
        ];
        all.into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name, value.to_owned()))
            .collect()
    }

    /// The test set and its settings.
    pub fn set_parameters(&self) -> Parameters {
        let own = [
            ("set", self.set.to_string()),
            ("set-name", self.set_name.clone()),
        ];
        own.into_iter()
            .filter(|(_, value)| !value.is_empty())
            .chain(self.set_settings())
            .collect()
    }

    /// For use on another page, where a path would mean another file. `absolute` gives the URL of a
    /// relative address.
    pub fn portable(&self, absolute: impl Fn(&str) -> Option<String>) -> Self {
        let url_of = |model: &str| {
            is_path(model.trim())
                .then(|| absolute(model.trim()))
                .flatten()
        };
        let mut form = self.clone();
        if self.hub != DEFAULT_HUB {
            form.hub = absolute(self.hub.trim()).unwrap_or(form.hub);
        }
        form.model = url_of(&self.model).unwrap_or(form.model);
        for lane in form.lanes.iter_mut().filter(|lane| lane.backend != REMOTE) {
            if let Some(url) = url_of(&lane.model) {
                lane.model = url;
            }
            if let Ok((_, Some(Partner::Local { model, .. }))) = Strategy::read(&lane.strategy)
                && let Some(url) = url_of(&model)
            {
                lane.strategy = lane.strategy.replacen(&model, &url, 1);
            }
        }
        form
    }

    /// What a link to another place carries: the shared fields, without anything that the visitor
    /// wrote.
    pub fn to_shared_link(&self) -> Parameters {
        const SHARED: [&str; 9] = [
            "model",
            "hub",
            "backend",
            "chat",
            "thinking",
            "top-k",
            "top-p",
            "repetition-penalty",
            "seed",
        ];
        self.to_link()
            .into_iter()
            .filter(|pair| SHARED.contains(&pair.0))
            .collect()
    }

    /// Names the parameters of its link or tag that are unknown, or that have no effect: the
    /// `unread`, and any that another parameter overrides.
    pub fn ignored(&self, unread: &[&str]) -> Option<String> {
        let has = |name: &str| self.given.iter().any(|given| given == name);
        let is_ignored = |name: &&String| match &name[..] {
            "model" if self.uses_its_model() => false,
            name if unread.contains(&name) => true,
            "stop" | "choices" | "schema" | "report" | "answer-tokens" | "sampled"
                if self.lab.is_some() =>
            {
                true
            }
            "grade" | "prompt-column" | "expected-column" if self.lab.is_some() => {
                unread.contains(&"set")
            }
            "preset" => has("lanes"),
            "system" | "thinking" | "turns" => !has("chat"),
            // Other sites add these to any link.
            name => {
                !NAMES.split(' ').any(|known| known == name)
                    && !name.starts_with("utm_")
                    && !name.ends_with("clid")
            }
        };
        let names: Vec<_> = self
            .given
            .iter()
            .filter(is_ignored)
            .map(|name| figures::excerpt(name))
            .collect();
        let verb = if names.len() == 1 { "has" } else { "have" };
        (!names.is_empty()).then(|| format!("{} {verb} no effect here.", figures::listed(&names)))
    }

    /// Whether any lane runs the form's own model.
    pub fn uses_its_model(&self) -> bool {
        self.lanes.iter().any(|lane| lane.model.trim().is_empty())
    }

    pub fn preset(&self) -> Option<&'static Preset> {
        PRESETS
            .iter()
            .find(|preset| preset.lanes() == (self.lanes.clone(), self.reference))
    }

    fn settings(&self) -> Parameters {
        let mut all = match self.preset() {
            Some(preset) => vec![("preset", preset.id.to_owned())],
            None => vec![
                ("lanes", write_lanes(&self.lanes)),
                ("reference", (self.reference + 1).to_string()),
            ],
        };
        let fields = [
            ("hub", &self.hub),
            ("backend", &self.backend),
            ("max-tokens", &self.max_tokens),
            ("temperature", &self.temperature),
            ("top-k", &self.top_k),
            ("top-p", &self.top_p),
            ("repetition-penalty", &self.repetition_penalty),
            ("seed", &self.seed),
            ("stop", &self.stop),
            ("choices", &self.choices),
            ("schema", &self.schema),
        ];
        all.extend(fields.map(|(name, value)| (name, value.clone())));
        if self.is_chat {
            all.push(("chat", "on".into()));
            all.extend((!self.system.is_empty()).then(|| ("system", self.system.clone())));
            all.extend(self.skips_thinking.then(|| ("thinking", "off".into())));
            all.extend((!self.turns.is_empty()).then(|| ("turns", write_turns(&self.turns))));
        }
        all
    }
}

/// Whether a parameter such as `autorun` is on.
pub fn is_on(parameter: Option<String>) -> bool {
    parameter.is_some_and(|value| {
        !matches!(
            value.trim().to_ascii_lowercase().as_str(),
            "false" | "0" | "no" | "off"
        )
    })
}

pub fn write_turns(turns: &[Message]) -> String {
    serde_json::to_string(&turns.iter().map(|turn| &turn.content).collect::<Vec<_>>())
        .unwrap_or_default()
}

/// The messages alternate, from the user's.
fn read_turns(json: &str) -> Result<Vec<Message>, String> {
    let texts: Vec<String> =
        serde_json::from_str(json).map_err(|_| "The chat’s turns must be a JSON list of texts.")?;
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    Ok(roles
        .zip(texts)
        .map(|(role, content)| Message::new(role, content))
        .collect())
}

#[cfg(test)]
mod tests;
