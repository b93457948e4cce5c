//! How a lane decodes. A link, the JavaScript API and the command all name it with the same
//! settings.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::shortcuts::settings;
use crate::{Endpoint, Partner, Shortcuts, decimal};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Strategy {
    #[default]
    Plain,
    /// Speculative decoding, with the partner as the draft.
    Draft,
    /// Speculative decoding, with drafts that are copied from the text so far.
    Lookup,
    /// The answer is one of this many simultaneous requests.
    Batch(usize),
    BestOf {
        samples: usize,
        picker: Picker,
    },
    /// Parallel-Distill-Refine. The workspace is in tokens.
    Refine {
        rounds: usize,
        drafts: usize,
        workspace: usize,
    },
    /// The partner takes over where the lane's confidence is below the threshold.
    Route {
        threshold: f32,
        per_token: bool,
    },
    /// The partner writes a plan, and the lane carries it out.
    Plan,
    /// Each token goes through only this many of a sparse model's experts.
    Experts(usize),
    /// A masked model fills the answer's places in this many passes, a block of places at a time.
    Passes {
        passes: usize,
        by_confidence: bool,
        block: Option<usize>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Picker {
    Vote,
    /// Passes a sample that has these words.
    Checker(String),
    /// Passes a sample that a test set's grader would. `expected` is its row's answer as JSON.
    Grader {
        name: String,
        expected: String,
        labels: Vec<String>,
    },
    /// The partner's score.
    Judge,
}

/// Each setting that chooses a strategy, and those that adjust it.
const SETTINGS: [(&str, &[&str]); 8] = [
    ("draft", &[]),
    ("batch", &[]),
    ("best-of", &["judge", "checker"]),
    ("refine", &["drafts", "workspace"]),
    ("route", &["threshold", "per"]),
    ("planner", &[]),
    ("experts", &[]),
    ("passes", &["order", "block"]),
];

impl Strategy {
    /// The most sequences in a pass.
    pub const MAX_BATCH: usize = 16;
    /// The most places in a masked model's block.
    pub const MAX_BLOCK: usize = 64;
    /// Where a masked model's prompt has its gap.
    pub const GAP: &str = "<mask>";

    /// Reads `NAME=VALUE;NAME=VALUE`, and passes over the lane's shortcuts.
    pub fn read(text: &str) -> Result<(Self, Option<Partner<String>>), String> {
        let is_shortcut =
            |name: &str| Shortcuts::NAMES.contains(&&name.trim().to_ascii_lowercase()[..]);
        let own: Vec<_> = settings(text)
            .filter(|(name, _)| !is_shortcut(name))
            .collect();
        Self::from_settings(&own)
    }

    pub fn from_settings(
        pairs: &[(&str, &str)],
    ) -> Result<(Self, Option<Partner<String>>), String> {
        let given = Given(pairs);
        let Some(&(name, _)) = given.choice()? else {
            return Ok((Self::Plain, None));
        };
        let strategy = given.strategy(name)?;
        let partner = match strategy {
            Self::Draft => given.local(name, " or lookup")?,
            Self::BestOf { .. } => given.local("judge", "")?,
            Self::Route {
                per_token: true, ..
            } => given.local(name, " to route per token")?,
            Self::Route { .. } | Self::Plan => Some(given.any(name)?),
            _ => None,
        };
        Ok((strategy, partner))
    }

    pub fn is_plain(&self) -> bool {
        *self == Self::Plain
    }

    /// Whether it writes one token in each pass, and nothing else.
    pub fn is_token_by_token(&self) -> bool {
        matches!(self, Self::Plain | Self::Experts(_))
    }

    /// Whether the lane writes its answer one token at a time, and needs no more of a step than its
    /// pick.
    pub fn can_screen(&self) -> bool {
        self.is_token_by_token() || matches!(self, Self::Plan | Self::Refine { .. })
    }

    pub fn unmasks(&self) -> bool {
        matches!(self, Self::Passes { .. })
    }

    /// Whether it hands whole answers over to a strong lane.
    pub fn routes_requests(&self) -> bool {
        matches!(
            self,
            Self::Route {
                per_token: false,
                ..
            }
        )
    }

    /// Those of each token. `None` is as many as the model was trained with.
    pub fn experts(&self) -> Option<usize> {
        if let Self::Experts(count) = *self {
            Some(count)
        } else {
            None
        }
    }

    /// What its partner is called, if that must have the lane's tokenizer.
    pub fn partner_sharing_tokens(&self) -> Option<&'static str> {
        match self {
            Self::Draft => Some("draft"),
            Self::BestOf {
                picker: Picker::Judge,
                ..
            } => Some("judge"),
            Self::Route {
                per_token: true, ..
            } => Some("strong lane"),
            _ => None,
        }
    }

    /// Whether its partner gets the prompt as words, and so needs its own chat template.
    pub fn partner_reads_prompt(&self) -> bool {
        matches!(
            self,
            Self::Plan
                | Self::Route {
                    per_token: false,
                    ..
                }
        )
    }

    /// The sequences that it runs at once.
    pub fn width(&self) -> usize {
        match *self {
            Self::Batch(count)
            | Self::BestOf { samples: count, .. }
            | Self::Refine { drafts: count, .. } => count,
            _ => 1,
        }
    }

    /// What stands after a lane's precision in its name.
    pub fn label(&self) -> String {
        match self {
            Self::Plain => String::new(),
            Self::Draft => "drafted".into(),
            Self::Lookup => "lookup".into(),
            Self::Batch(count) => format!("1 of {count}"),
            Self::BestOf { samples, .. } => format!("best of {samples}"),
            Self::Refine { .. } => "refined".into(),
            Self::Route { .. } => "routed".into(),
            Self::Plan => "planned".into(),
            Self::Experts(count) => {
                format!("with {count} expert{}", if *count == 1 { "" } else { "s" })
            }
            Self::Passes { passes, .. } => {
                format!("in {passes} pass{}", if *passes == 1 { "" } else { "es" })
            }
        }
    }
}

struct Given<'a>(&'a [(&'a str, &'a str)]);

impl Given<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .rfind(|pair| pair.0.trim().eq_ignore_ascii_case(name))
            .map(|pair| pair.1.trim())
    }

    fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// `name` is the setting that chooses it.
    fn strategy(&self, name: &str) -> Result<Strategy, String> {
        let several = 2..=Strategy::MAX_BATCH;
        Ok(match name {
            "draft" if self.text(name).eq_ignore_ascii_case("lookup") => Strategy::Lookup,
            "draft" => Strategy::Draft,
            "batch" => Strategy::Batch(self.count(name, 8, 1..=Strategy::MAX_BATCH)?),
            "best-of" => Strategy::BestOf {
                picker: self.picker()?,
                samples: self.count(name, 4, several)?,
            },
            "refine" => Strategy::Refine {
                rounds: self.count(name, 1, 1..=8)?,
                drafts: self.count("drafts", 4, several)?,
                workspace: self.count("workspace", 32, 1..=256)?,
            },
            "route" => Strategy::Route {
                threshold: self.threshold()?,
                per_token: self.is_other("per", "request", "token")?,
            },
            "experts" => Strategy::Experts(self.count(name, 4, 1..=128)?),
            "passes" => Strategy::Passes {
                by_confidence: self.is_other("order", "random", "confidence")?,
                block: self.block()?,
                passes: self.count(name, 8, 1..=1024)?,
            },
            _ => Strategy::Plan,
        })
    }

    fn picker(&self) -> Result<Picker, String> {
        match (self.get("judge"), self.get("checker")) {
            (Some(_), Some(_)) => Err("best-of takes a judge or a checker, not both.".into()),
            (None, Some("")) => Err("checker must be the words that a good answer has.".into()),
            (None, Some(words)) => Ok(Picker::Checker(words.into())),
            (Some(_), None) => Ok(Picker::Judge),
            (None, None) => Ok(Picker::Vote),
        }
    }

    fn threshold(&self) -> Result<f32, String> {
        self.get("threshold")
            .map_or(Some(0.5), decimal)
            .filter(|threshold| (0.0..=1.0).contains(threshold))
            .ok_or_else(|| self.mistake("threshold", "a number from 0 to 1"))
    }

    fn block(&self) -> Result<Option<usize>, String> {
        if self.get("block").is_none() {
            return Ok(None);
        }
        self.count("block", 32, 1..=Strategy::MAX_BLOCK).map(Some)
    }

    /// For a setting that has two values.
    fn is_other(&self, name: &str, usual: &str, other: &str) -> Result<bool, String> {
        let value = self.get(name).unwrap_or(usual).to_ascii_lowercase();
        if value != usual && value != other {
            return Err(self.mistake(name, &format!("{usual} or {other}")));
        }
        Ok(value == other)
    }

    /// The one strategy that all the settings belong to.
    fn choice(&self) -> Result<Option<&'static (&'static str, &'static [&'static str])>, String> {
        let chosen = SETTINGS
            .iter()
            .find(|setting| self.get(setting.0).is_some());
        for name in self.0.iter().map(|pair| pair.0.trim().to_ascii_lowercase()) {
            match (
                SETTINGS
                    .iter()
                    .find(|(own, others)| *own == name || others.contains(&&name[..])),
                chosen,
            ) {
                (Some(owner), Some(chosen)) if owner == chosen => {}
                (Some(owner), Some(chosen)) if owner.0 == name => {
                    return Err(format!(
                        "A lane has one strategy, so {} and {name} do not go together.",
                        chosen.0
                    ));
                }
                (Some(owner), _) => {
                    return Err(format!(
                        "{name} is a setting of {}, so it needs that too.",
                        owner.0
                    ));
                }
                (None, _) => {
                    let known = SETTINGS.map(|setting| setting.0).join(", ");
                    return Err(format!(
                        "There is no strategy called “{name}”, only {known}."
                    ));
                }
            }
        }
        Ok(chosen)
    }

    fn mistake(&self, name: &str, expected: &str) -> String {
        format!("{name} must be {expected}, not “{}”.", self.text(name))
    }

    fn count(
        &self,
        name: &str,
        usual: usize,
        range: RangeInclusive<usize>,
    ) -> Result<usize, String> {
        let count = if self.text(name).is_empty() {
            Some(usual)
        } else {
            self.text(name).parse().ok()
        };
        let mistake = || {
            self.mistake(
                name,
                &format!("a whole number from {} to {}", range.start(), range.end()),
            )
        };
        count
            .filter(|count| range.contains(count))
            .ok_or_else(mistake)
    }

    fn local(&self, name: &str, remark: &str) -> Result<Option<Partner<String>>, String> {
        match self.get(name).map(Partner::read) {
            Some(Some(Partner::Remote { .. })) => Err(format!(
                "An endpoint shows no logits, so {name} must be local{remark}."
            )),
            Some(None) => Err(self.mistake(name, &format!("like int8 or gpt2:int8{remark}"))),
            partner => Ok(partner.flatten()),
        }
    }

    fn any(&self, name: &str) -> Result<Partner<String>, String> {
        match Partner::read(self.text(name)) {
            Some(Partner::Remote { endpoint, .. }) if endpoint.origin().is_none() => {
                Err(Endpoint::NEEDED.into())
            }
            partner => {
                partner.ok_or_else(|| self.mistake(name, "like f32, gpt2:f32 or MODEL:remote@URL"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Precision::{F32, Int8};

    #[test]
    fn every_strategy_is_read_in_any_ordinary_spelling() {
        let local = |model: &str, precision| {
            Some(Partner::Local {
                model: model.into(),
                precision,
            })
        };
        let endpoint = Endpoint {
            url: "http://h:1/v1".into(),
            tier: "fast".into(),
            key: String::new(),
        };
        for (text, strategy, partner) in [
            (" ; ", Strategy::Plain, None),
            ("Draft = LOOKUP;", Strategy::Lookup, None),
            (
                "draft=https://h:8/m.gguf:INT8",
                Strategy::Draft,
                local("https://h:8/m.gguf", Int8),
            ),
            ("batch", Strategy::Batch(8), None),
            ("Experts=2", Strategy::Experts(2), None),
            (
                "order=Confidence;passes=6",
                Strategy::Passes {
                    passes: 6,
                    by_confidence: true,
                    block: None,
                },
                None,
            ),
            (
                "judge=f32; best-of=16",
                Strategy::BestOf {
                    samples: 16,
                    picker: Picker::Judge,
                },
                local("", F32),
            ),
            (
                "best-of=2;checker=a=b",
                Strategy::BestOf {
                    samples: 2,
                    picker: Picker::Checker("a=b".into()),
                },
                None,
            ),
            (
                "refine=2;workspace=9",
                Strategy::Refine {
                    rounds: 2,
                    drafts: 4,
                    workspace: 9,
                },
                None,
            ),
            (
                "route=gpt2:f32;per=token;threshold=0,25",
                Strategy::Route {
                    threshold: 0.25,
                    per_token: true,
                },
                local("gpt2", F32),
            ),
            (
                "planner=a:b:remote@http://h:1/v1#fast",
                Strategy::Plan,
                Some(Partner::Remote {
                    model: "a:b".into(),
                    endpoint,
                }),
            ),
        ] {
            assert_eq!(Strategy::read(text), Ok((strategy, partner)), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("turbo", "no strategy called “turbo”"),
            ("draft=int7", "like int8 or gpt2:int8 or lookup, not “int7”"),
            ("draft=int8;batch=2", "draft and batch do not go together"),
            ("judge=f32", "a setting of best-of"),
            ("experts=0", "from 1 to 128"),
            ("passes=4;order=left", "random or confidence"),
            ("passes=4;block=65", "from 1 to 64"),
            ("batch=17", "from 1 to 16, not “17”"),
            ("best-of=2;judge=f32;checker=a", "not both"),
            ("best-of=2;checker=", "the words"),
            ("route=f32;threshold=2", "from 0 to 1"),
            ("route=f32;per=word", "request or token"),
            (
                "route=remote@http://h;per=token",
                "must be local to route per token",
            ),
            ("planner=remote@http://h?key=SECRET", "needs an endpoint"),
        ] {
            let message = Strategy::read(text).unwrap_err();
            assert!(
                message.contains(cause) && !message.contains("SECRET"),
                "{message}"
            );
        }
    }
}
