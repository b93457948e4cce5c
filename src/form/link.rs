//! The form as parameters: those of a link, which are also the widget's attributes.

use photofinish_client::scope::is_path;
use photofinish_protocol::figures;
use photofinish_protocol::{
    DEFAULT_HUB, Endpoint, Message, Partner, Precision, Role, Sampling, Strategy, default_model,
};
use photofinish_tasks::{Grader, Naming};

use crate::form::hosted::Hosted;
use crate::form::lanes::{LANE_COUNT, LaneForm, PRESETS, Preset, REMOTE};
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

fn read_list(list: &str) -> Result<Vec<LaneForm>, String> {
    list.split([',', ' ', '\n', '\t'])
        .filter(|lane| !lane.is_empty())
        .map(read_lane)
        .collect()
}

/// With the last as the reference.
pub fn read_lab_lanes(list: &str) -> Result<(Vec<LaneForm>, usize), String> {
    let lanes = read_list(list)?;
    match lanes.len() {
        count if (1..=*LANE_COUNT.end()).contains(&count) => Ok((lanes, count - 1)),
        count => Err(format!("A lab has one to four lanes, not {count}.")),
    }
}

fn read_race_lanes(
    preset: &str,
    lanes: Option<String>,
    reference: Option<String>,
) -> Result<(Vec<LaneForm>, usize), String> {
    let lanes = match lanes {
        Some(list) => read_list(&list),
        None => match PRESETS
            .iter()
            .find(|known| known.id.eq_ignore_ascii_case(preset.trim()))
        {
            Some(known) => Ok(known.lanes().0),
            None => Err(format!(
                "There is no preset called “{preset}”, only {}.",
                PRESETS.map(|one| one.id).join(", ")
            )),
        },
    }?;
    if !LANE_COUNT.contains(&lanes.len()) {
        return Err(format!(
            "A race has two to four lanes, not {}.",
            lanes.len()
        ));
    }
    let reference = reference.unwrap_or_else(|| lanes.len().to_string());
    match reference
        .trim()
        .parse()
        .ok()
        .filter(|number| (1..=lanes.len()).contains(number))
    {
        Some(number) => Ok((lanes, number - 1)),
        None => Err(format!(
            "The reference must be a lane’s number, from 1 to {}, not “{reference}”.",
            lanes.len()
        )),
    }
}

/// `[MODEL:]PRECISION[@BACKEND][;STRATEGY]`, or `[MODEL:]remote@URL[#TIER]`.
fn read_lane(whole: &str) -> Result<LaneForm, String> {
    let unescaped = |text: &str| text.replace("%20", " ").replace("%2C", ",");
    let name = |text: &str| unescaped(text).replace("%3B", ";");
    let (text, strategy) = whole.split_once(';').unwrap_or((whole, ""));
    if let Some((model, endpoint)) = Endpoint::read(text) {
        let endpoint = Endpoint {
            tier: name(&endpoint.tier),
            ..endpoint
        };
        let lane = LaneForm {
            endpoint,
            ..LaneForm::new(&name(&model), Precision::F32, REMOTE)
        };
        return if strategy.is_empty() {
            Ok(lane)
        } else {
            Err("A remote lane has no strategy.".into())
        };
    }
    let (model, rest) = text.rsplit_once(':').unwrap_or(("", text));
    // A URL means the same with its escapes, and is stored under the spelling that it was given in.
    let model = if model.contains("://") {
        model.to_owned()
    } else {
        name(model)
    };
    let rest = rest.to_ascii_lowercase();
    let (precision, backend) = rest.split_once('@').unwrap_or((&rest, ""));
    let lane =
        Precision::from_name(precision).map(|precision| LaneForm::new(&model, precision, backend));
    lane.map(|lane| LaneForm {
        strategy: unescaped(strategy),
        ..lane
    })
    .ok_or_else(|| {
        format!(
            "A lane must be {}, or like gpt2:int8@cpu, not “{text}”.",
            Precision::choices()
        )
    })
}

pub fn write_lanes(lanes: &[LaneForm]) -> String {
    lanes.iter().map(write_lane).collect::<Vec<_>>().join(",")
}

fn write_lane(lane: &LaneForm) -> String {
    let joined = |left: &str, sign: &str, right: &str| match (left.trim(), right.trim()) {
        ("", only) | (only, "") => only.to_owned(),
        (left, right) => [left, sign, right].concat(),
    };
    let kind = match lane.backend == REMOTE {
        true => {
            format!(
                "remote@{}",
                joined(
                    lane.endpoint.shareable_url(),
                    "#",
                    &lane.endpoint.tier.replace(';', "%3B")
                )
            )
        }
        false => joined(
            &joined(lane.precision.name(), "@", &lane.backend),
            ";",
            &lane.shareable_strategy(),
        ),
    };
    joined(&lane.model.replace(';', "%3B"), ":", &kind)
        .replace(',', "%2C")
        .replace(' ', "%20")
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
        .map(|(role, content)| Message { role, content })
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::form::tests::form;

    fn shared(form: &Form) -> Form {
        let link = form.to_link();
        Form::from_link(
            |name| {
                link.iter()
                    .find(|pair| pair.0 == name)
                    .map(|pair| pair.1.clone())
            },
            Vec::new(),
        )
    }

    #[test]
    fn a_link_restores_the_form() {
        let lanes = "INT4@GPU, https://x.test:8/m.gguf:f32 \
                     llama3:8b:remote@http://h:1/v1#priority int8;best-of=2;checker=a%2C%20b";
        let rich = form(&[
            ("lanes", lanes),
            ("reference", "2"),
            ("chat", ""),
            ("system", "Be <b>rief"),
            ("turns", r#"["a", "b\n"]"#),
            ("seed", "7"),
            ("thinking", "off"),
            ("top-k", "3"),
            ("stop", " "),
            ("choices", " a\n b"),
        ]);
        let found: Vec<_> = rich
            .lanes
            .iter()
            .map(|lane| (&lane.model[..], &lane.backend[..]))
            .collect();
        assert_eq!(
            found,
            [
                ("", "gpu"),
                ("https://x.test:8/m.gguf", ""),
                ("llama3:8b", REMOTE),
                ("", "")
            ]
        );
        assert_eq!(rich.lanes[3].strategy, "best-of=2;checker=a, b");
        assert_eq!(
            (
                rich.reference,
                rich.turns[1].role,
                &rich.lanes[2].endpoint.tier[..]
            ),
            (1, Role::Assistant, "priority")
        );
        for form in [
            rich,
            form(&[]),
            form(&[("preset", "ladder"), ("prompt", "")]),
        ] {
            assert_eq!(shared(&form), form);
        }
        assert_eq!(form(&[]).to_link().len(), 2);
    }

    #[test]
    fn a_name_with_a_space_a_comma_or_a_semicolon_survives() {
        let mut named = form(&[("lanes", "int8 m:remote@http://h/v1#t")]);
        named.lanes[0].model = "my model, v2; final.gguf".into();
        named.lanes[1].model = "a, b".into();
        named.lanes[1].endpoint.tier = "c d".into();
        assert_eq!(shared(&named), named);
        named.lanes[0].model = "https://h/a b,c%20d.gguf".into();
        assert_eq!(
            shared(&named).lanes[0].model,
            "https://h/a%20b%2Cc%20d.gguf"
        );
    }

    #[test]
    fn every_path_becomes_a_url_for_another_page() {
        let lanes = "./b.gguf:int8;draft=/c/:int4 gpt2:f32 ./d:remote@http://e/v1";
        let own = form(&[("model", "../a.gguf"), ("hub", "hub"), ("lanes", lanes)]);
        let link = own
            .portable(|path| Some(format!("http://h/{}", path.trim_start_matches(['.', '/']))))
            .to_link();
        let value = |name| &link.iter().find(|pair| pair.0 == name).unwrap().1;
        assert_eq!(
            [value("model"), value("hub")],
            ["http://h/a.gguf", "http://h/hub"]
        );
        assert_eq!(
            value("lanes"),
            "http://h/b.gguf:int8;draft=http://h/c/:int4,gpt2:f32,./d:remote@http://e/v1"
        );
    }

    #[test]
    fn a_parameter_without_an_effect_is_named() {
        let ignored = |names: &str| {
            Form {
                given: names.split(' ').map(Into::into).collect(),
                ..form(&[])
            }
            .ignored(&["set"])
        };
        assert_eq!(ignored("preset chat system utm_source fbclid"), None);
        assert_eq!(
            ignored("lanes preset system max_tokens set").unwrap(),
            "“preset”, “system”, “max_tokens” and “set” have no effect here."
        );
    }

    #[test]
    fn no_key_enters_a_link_wherever_it_was_typed() {
        for url in [
            "https://h/v1",
            "https://h/v1?key=SECRET",
            "https://me:SECRET@h/v1",
            "https://h/v1#SECRET",
        ] {
            let mut form = form(&[("lanes", "f32 remote@")]);
            form.lanes[1].endpoint = Endpoint {
                url: url.into(),
                ..Endpoint::default()
            };
            form.lanes[1].set_key("SECRET".into());
            form.lanes[0].strategy = format!("route=remote@{}", url.replace('#', "?"));
            assert!(
                form.to_link()
                    .iter()
                    .all(|(_, value)| !value.contains("SECRET")),
                "{url}"
            );
        }
    }

    #[test]
    fn fuzz() {
        let good = [
            "lanes=gpt2:int8@cpu;route=x/y:f32;per=token;threshold=0.5,m:remote@http://h:1/v1#t&reference=1&top-p=0,5e0&seed=7",
            r#"model=https://huggingface.co/a/b/blob/main/x.gguf&lanes=f32;refine=2;drafts=3 int4;best-of=2;checker=a&chat=on&turns=["a","b"]"#,
            "preset=ladder&model=a/b&max-tokens=9&temperature=1.5&backend=gpu",
        ];
        photofinish_fuzz::fuzz("link", 3000, &good.map(str::as_bytes), |bytes| {
            let text = String::from_utf8_lossy(bytes);
            let form = form(
                &text
                    .split('&')
                    .filter_map(|pair| pair.split_once('='))
                    .collect::<Vec<_>>(),
            );
            [&form, &shared(&form)]
                .map(|form| form.lineup(DEFAULT_HUB).is_ok() && form.start().is_ok())[0]
        });
    }

    #[test]
    fn a_flag_is_on_unless_it_says_otherwise() {
        let flags = [None, Some(""), Some("1"), Some("False")];
        assert_eq!(
            flags.map(|on| is_on(on.map(Into::into))),
            [false, true, true, false]
        );
    }
}
