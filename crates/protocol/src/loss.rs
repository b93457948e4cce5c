//! A cost in quality, in one word. `docs/measurements.md` has the flips that the steps are set by.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Negligible,
    Noticeable,
    Severe,
}

impl Loss {
    const NOTICEABLE_KL: f64 = 0.005;
    const SEVERE_KL: f64 = 0.2;

    pub fn of_kl(mean_kl: f64) -> Self {
        match mean_kl {
            ..Self::NOTICEABLE_KL => Self::Negligible,
            ..Self::SEVERE_KL => Self::Noticeable,
            _ => Self::Severe,
        }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Negligible => "negligible",
            Self::Noticeable => "noticeable",
            Self::Severe => "severe",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_that_is_no_number_is_never_called_small() {
        assert_eq!(
            [0.0, 0.001, 0.005, 0.1, 0.2, f64::INFINITY, f64::NAN]
                .map(|kl| Loss::of_kl(kl).to_string())
                .join(" "),
            "negligible negligible noticeable noticeable severe severe severe"
        );
    }
}
