//! The sampling settings and their valid ranges.

use serde::{Deserialize, Serialize};

/// How the next token is picked from a row of logits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sampling {
    /// 0 is greedy.
    pub temperature: f32,
    /// Only the `top_k` likeliest tokens can be picked. 0 is no limit.
    pub top_k: u32,
    /// A token can be picked while the likelier ones hold less than this probability. 1 is no
    /// limit.
    pub top_p: f32,
    /// Divides the positive logits, and multiplies the negative ones, of tokens already in the
    /// text. 1 is off.
    pub repetition_penalty: f32,
    pub seed: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} must be {range}.")]
pub struct InvalidSetting {
    pub name: &'static str,
    pub range: &'static str,
}

impl Sampling {
    /// The command's default. Top-k and top-p apply once a temperature is set.
    pub const GREEDY: Self = Self {
        temperature: 0.0,
        top_k: 40,
        top_p: 0.95,
        repetition_penalty: 1.0,
        seed: 1,
    };

    /// The page's default. Greedy DistilGPT2 soon writes nothing but newlines, and at 0.8 it still
    /// often does.
    pub const READABLE: Self = Self {
        temperature: 1.0,
        ..Self::GREEDY
    };

    pub fn check(&self) -> Result<(), InvalidSetting> {
        let invalid = |name, range| Err(InvalidSetting { name, range });
        if !(0.0..=100.0).contains(&self.temperature) {
            return invalid("Temperature", "a number from 0 to 100");
        }
        if !(self.top_p > 0.0 && self.top_p <= 1.0) {
            return invalid("Top-p", "above 0 and at most 1");
        }
        if !(0.1..=10.0).contains(&self.repetition_penalty) {
            return invalid("Repetition penalty", "a number from 0.1 to 10");
        }
        Ok(())
    }
}

/// Many phone keyboards offer only a decimal comma. The standard parser's tables would be 12 kB of
/// the page.
pub fn decimal(text: &str) -> Option<f32> {
    let (mantissa, exponent) = text
        .trim()
        .split_once(['e', 'E'])
        .unwrap_or((text.trim(), "0"));
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let (digits, exponent) = format!("{whole}{fraction}")
        .parse::<i128>()
        .ok()
        .zip(exponent.parse::<i16>().ok())?;
    Some((digits as f64 * 10f64.powi(i32::from(exponent) - fraction.len() as i32)) as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_reads_as_the_standard_parser_reads_it() {
        let spellings = [
            ".5",
            "1.",
            "+0.7",
            "-.25",
            "007",
            "5e-1",
            "1.5E+1",
            "0.30000000000000004",
            "",
            ".",
            "e1",
            "1.2.3",
        ];
        for text in (0..2000)
            .map(|step| format!("{}.{:03}", step / 1000, step % 1000))
            .chain(spellings.map(Into::into))
        {
            assert_eq!(decimal(&text), text.parse().ok(), "{text}");
        }
    }

    #[test]
    fn names_the_setting_that_is_out_of_range() {
        let fault = |sampling: Sampling| sampling.check().unwrap_err().name;
        let good = Sampling::READABLE;
        assert_eq!(good.check(), Ok(()));
        for bad in [-1.0, f32::NAN, f32::INFINITY] {
            assert_eq!(
                fault(Sampling {
                    temperature: bad,
                    ..good
                }),
                "Temperature"
            );
            assert_eq!(fault(Sampling { top_p: bad, ..good }), "Top-p");
            assert_eq!(
                fault(Sampling {
                    repetition_penalty: bad,
                    ..good
                }),
                "Repetition penalty"
            );
        }
        assert_eq!(fault(Sampling { top_p: 0.0, ..good }), "Top-p");
    }
}
