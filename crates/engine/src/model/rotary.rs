//! How fast each pair of a head's values turns with its position (RoPE), and the ways to slow that
//! for a longer context.

use std::f64::consts::TAU;

use crate::{Error, Spec};

/// Which pairs of a head turn. The others stand still.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Turning {
    #[default]
    All,
    /// This many, at the speeds that they would have if all turned.
    Fastest(usize),
    /// This many, at the speeds of a head that has no more. A file has them first in each head.
    Narrow(usize),
}

impl Turning {
    /// The pairs that turn, and those over which the speeds fall off.
    pub fn counts(self, pairs: usize) -> (usize, usize) {
        match self {
            Self::All => (pairs, pairs),
            Self::Fastest(count) => (count, pairs),
            Self::Narrow(count) => (count, count),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RotaryScaling {
    #[default]
    None,
    /// Every pair turns this many times more slowly.
    Linear(f32),
    /// Pairs that turn under `low_turns` times within the trained context are slowed by the factor,
    /// and those that turn over `high_turns` times not at all.
    Llama3 {
        factor: f32,
        trained_context: f32,
        low_turns: f32,
        high_turns: f32,
    },
    Yarn(Yarn),
    /// A tensor has each pair's divisor. GGUF keeps Llama 3's scaling so.
    Stored,
}

/// Like Llama 3's scaling, but it blends by a pair's index, and lengthens queries and keys by
/// `magnitude`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Yarn {
    pub factor: f32,
    pub trained_context: f32,
    pub low_turns: f32,
    pub high_turns: f32,
    pub magnitude: f32,
    /// Whether the blend starts and ends at whole indices.
    pub is_truncated: bool,
}

impl Yarn {
    /// With the settings of its paper, which are the only ones that GGUF has keys for.
    pub fn usual(factor: f32, trained_context: f32) -> Self {
        let magnitude = Self::magnitude(factor, 1.0);
        Self {
            factor,
            trained_context,
            low_turns: 1.0,
            high_turns: 32.0,
            magnitude,
            is_truncated: true,
        }
    }

    pub fn magnitude(factor: f32, weight: f32) -> f32 {
        (1.0 + 0.1 * f64::from(weight) * f64::from(factor.max(1.0)).ln()) as f32
    }

    /// From 0 for a pair that keeps its speed, to 1 for one that is slowed by the whole factor.
    fn blend(self, base: f32, pair: usize, pairs: usize) -> f64 {
        let index_at = |turns: f32| {
            pairs as f64 * (f64::from(self.trained_context / turns) / TAU).ln()
                / f64::from(base).ln()
        };
        let first = index_at(self.high_turns);
        let last = index_at(self.low_turns);
        let (first, last) = if self.is_truncated {
            (first.floor(), last.ceil())
        } else {
            (first, last)
        };
        let first = first.max(0.0);
        let last = last.min(2.0 * pairs as f64 - 1.0);
        ((pair as f64 - first) / if last == first { 0.001 } else { last - first }).clamp(0.0, 1.0)
    }
}

/// In radians for each position, rounded to f32 as transformers rounds it. Functions in f64 give
/// the same f32 on every system.
fn speed(base: f32, pair: usize, pairs: usize) -> f32 {
    1.0 / f64::from(base).powf((pair as f32 / pairs as f32).into()) as f32
}

impl RotaryScaling {
    pub fn check(self, file: &str) -> Result<(), Error> {
        let settings = match self {
            Self::None | Self::Stored => return Ok(()),
            Self::Linear(factor) => [factor; 5],
            Self::Llama3 {
                factor,
                trained_context,
                low_turns,
                high_turns,
            } => [
                factor,
                trained_context,
                low_turns,
                high_turns,
                high_turns - low_turns,
            ],
            Self::Yarn(yarn) => [
                yarn.factor,
                yarn.trained_context,
                yarn.low_turns,
                yarn.high_turns,
                yarn.magnitude,
            ],
        };
        let is_sound = settings.iter().all(|setting| (1e-6..1e9).contains(setting));
        if is_sound {
            Ok(())
        } else {
            Err(Error::bad_file(
                file,
                "a setting of its RoPE scaling is out of range",
            ))
        }
    }

    /// For divisors that a file has.
    pub fn checked(divisors: Vec<f32>) -> Result<Vec<f32>, Error> {
        let is_sound = divisors.iter().all(|divisor| (1e-6..).contains(divisor));
        if is_sound {
            Ok(divisors)
        } else {
            Err(Error::bad_file(
                "The model",
                "a factor of its RoPE scaling is not above zero",
            ))
        }
    }

    /// Whether a GGUF file has its divisors as a tensor.
    pub fn is_a_tensor(self) -> bool {
        matches!(self, Self::Llama3 { .. } | Self::Stored)
    }

    /// What each pair's speed is divided by, unless that is stored.
    pub fn divisors(self, base: f32, pairs: usize) -> Vec<f32> {
        let blended =
            |factor: f32, blend: f64| (1.0 / (1.0 - blend + blend / f64::from(factor))) as f32;
        let divisor = |pair| match self {
            Self::None | Self::Stored => 1.0,
            Self::Linear(factor) => factor,
            Self::Llama3 {
                factor,
                trained_context,
                low_turns,
                high_turns,
            } => {
                let turns = f64::from(trained_context * speed(base, pair, pairs)) / TAU;
                blended(
                    factor,
                    ((f64::from(high_turns) - turns) / f64::from(high_turns - low_turns))
                        .clamp(0.0, 1.0),
                )
            }
            Self::Yarn(yarn) => blended(yarn.factor, yarn.blend(base, pair, pairs)),
        };
        (0..pairs).map(divisor).collect()
    }

    pub fn magnitude(self) -> f32 {
        if let Self::Yarn(yarn) = self {
            yarn.magnitude
        } else {
            1.0
        }
    }
}

/// The cosines and sines by which queries and keys turn, for the positions so far. A table spares
/// the backends a GPU's coarse trigonometry.
pub struct Rotations {
    /// By base, then by pair. Value `i` of a head turns with value `i + head_width / 2`.
    speeds: Vec<Vec<f32>>,
    magnitude: f32,
    /// `[positions, bases, head_width]`: the cosines, then the sines.
    table: Vec<f32>,
}

impl Rotations {
    /// `stored` is the model's `Weights::positions`.
    pub fn new(spec: &Spec, stored: &[f32]) -> Self {
        let pairs = spec.sizes.head_width / 2;
        let scaling = spec.rotary_scaling;
        let speeds = |(base, turning): (f32, Turning)| {
            let divisors = if scaling.is_a_tensor() {
                stored.to_vec()
            } else {
                scaling.divisors(base, pairs)
            };
            let (turning, span) = turning.counts(pairs);
            let mut speeds: Vec<_> = (0..turning)
                .map(|pair| speed(base, pair, span) / divisors[pair])
                .collect();
            speeds.resize(pairs, 0.0);
            speeds
        };
        Self {
            speeds: spec.rotaries().into_iter().map(speeds).collect(),
            magnitude: scaling.magnitude(),
            table: Vec::new(),
        }
    }

    /// The length of a position's row.
    pub fn stride(&self) -> usize {
        self.speeds.iter().map(|speeds| 2 * speeds.len()).sum()
    }

    pub fn table(&self) -> &[f32] {
        &self.table
    }

    pub fn row(&self, position: usize) -> Vec<f32> {
        let mut row = Vec::with_capacity(self.stride());
        for speeds in &self.speeds {
            let turns = speeds
                .iter()
                .map(|speed| f64::from(position as f32 * speed).sin_cos());
            let (sines, cosines): (Vec<_>, Vec<_>) = turns.unzip();
            row.extend(
                cosines
                    .into_iter()
                    .chain(sines)
                    .map(|value| value as f32 * self.magnitude),
            );
        }
        row
    }

    /// Makes the table this many positions long, at least. Returns whether it grew.
    pub fn reach(&mut self, positions: usize) -> bool {
        let missing = self
            .table
            .len()
            .checked_div(self.stride())
            .unwrap_or(positions)..positions;
        for position in missing.clone() {
            self.table.extend(self.row(position));
        }
        !missing.is_empty()
    }
}
