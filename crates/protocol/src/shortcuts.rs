//! A lane's settings that read fewer bytes for a token, and go with any strategy.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Of a lane's cached keys and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KvPrecision {
    F32,
    F16,
    Bf16,
    Int16,
    Int8,
}

impl KvPrecision {
    pub const ALL: [Self; 5] = [Self::F32, Self::F16, Self::Bf16, Self::Int16, Self::Int8];

    pub fn name(self) -> &'static str {
        ["f32", "f16", "bf16", "int16", "int8"][self as usize]
    }

    /// The error names the right ones.
    pub fn read(name: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|precision| precision.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("kv must be f32, f16, bf16, int16 or int8, not “{name}”."))
    }
}

impl fmt::Display for KvPrecision {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// What is `None` is left to the lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortcuts {
    /// Whether it screens its vocabulary.
    pub screen: Option<bool>,
    /// The precision of its cached keys and values.
    pub kv: Option<KvPrecision>,
    /// Whether it stores the keys and values of a long system prompt. Only an app asks for that:
    /// on the page, a visitor types it.
    #[serde(default)]
    pub stores_prompts: bool,
}

impl Shortcuts {
    pub const NAMES: [&str; 2] = ["screen", "kv"];

    /// Reads its own among `NAME=VALUE;NAME=VALUE`. The last of a name counts.
    pub fn read(text: &str) -> Result<Self, String> {
        let mut shortcuts = Self::default();
        for (name, value) in settings(text) {
            match &name.trim().to_ascii_lowercase()[..] {
                "screen" => shortcuts.screen = Some(read_screen(value.trim())?),
                "kv" => shortcuts.kv = Some(KvPrecision::read(value.trim())?),
                _ => {}
            }
        }
        Ok(shortcuts)
    }

    /// Those that are given, each as a link has it.
    pub fn spelled(self) -> Vec<String> {
        let screen = self
            .screen
            .map(|is_on| if is_on { "screen=on" } else { "screen=off" });
        let kv = self.kv.map(|precision| format!("kv={precision}"));
        screen.map(str::to_owned).into_iter().chain(kv).collect()
    }
}

/// The names and the values of `NAME=VALUE;NAME=VALUE`.
pub(crate) fn settings(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let parts = text.split(';').filter(|part| !part.trim().is_empty());
    parts.map(|part| part.split_once('=').unwrap_or((part, "")))
}

fn read_screen(value: &str) -> Result<bool, String> {
    match &value.to_ascii_lowercase()[..] {
        "on" => Ok(true),
        "off" => Ok(false),
        _ => Err(format!("screen must be on or off, not “{value}”.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Strategy;

    #[test]
    fn they_stand_beside_any_strategy() {
        let text = "Screen = OFF;batch=4; kv=bf16";
        assert_eq!(Strategy::read(text), Ok((Strategy::Batch(4), None)));
        assert_eq!(
            Shortcuts::read(text).unwrap().spelled(),
            ["screen=off", "kv=bf16"]
        );
        assert_eq!(Shortcuts::read("batch=4"), Ok(Shortcuts::default()));
    }

    #[test]
    fn a_wrong_value_is_named_with_the_right_ones() {
        let refusal = |text| Shortcuts::read(text).unwrap_err();
        assert_eq!(refusal("screen"), "screen must be on or off, not “”.");
        assert_eq!(
            refusal("kv=int4"),
            "kv must be f32, f16, bf16, int16 or int8, not “int4”."
        );
    }
}
