//! Chooses the scales of a coded format.

use std::ops::RangeInclusive;

use half::f16;

use super::coded::{Coding, Parts, UNEVEN_LEVELS};
use crate::math;

/// The scales that are tried for a run.
const TRIALS: usize = 16;

/// The code of the nearest uneven level to each whole number from −128 on.
const NEAREST_UNEVEN: [u8; 256] = {
    let mut nearest = [0; 256];
    let mut at = 0;
    let mut code = 0;
    while at < 256 {
        if code < 15
            && 2 * (at as i32 - 128) > UNEVEN_LEVELS[code] as i32 + UNEVEN_LEVELS[code + 1] as i32
        {
            code += 1;
        }
        nearest[at] = code as u8;
        at += 1;
    }
    nearest
};

/// The values that a run can hold.
#[derive(Clone, Copy)]
pub struct Grid<'a> {
    coding: &'a Coding,
    scale: f32,
    offset: f32,
    inverse: f32,
}

impl Grid<'_> {
    /// A code, and the value that it stands for.
    #[inline(always)]
    pub fn nearest(&self, value: f32) -> (u8, f32) {
        let code = self.coding.code((value - self.offset) * self.inverse);
        (
            code,
            f32::from(self.coding.level(code)) * self.scale + self.offset,
        )
    }

    fn error(&self, values: &[f32], importance: &[f32]) -> f32 {
        values
            .iter()
            .zip(importance)
            .map(|(&value, importance)| importance * (value - self.nearest(value).1).powi(2))
            .sum()
    }
}

fn half(value: f32) -> f16 {
    f16::from_f32(value.clamp(-65504.0, 65504.0))
}

impl Coding {
    /// The lowest level and the highest.
    fn ends(&self) -> [f32; 2] {
        [0, (1 << self.bits) - 1].map(|code| self.level(code).into())
    }

    #[inline(always)]
    fn code(&self, level: f32) -> u8 {
        let within = |least: f32, most: f32| {
            math::round(math::smaller(math::larger(level, least), most) - least) as u8
        };
        match self.zero {
            Some(zero) => within(
                -f32::from(zero),
                ((1 << self.bits) - 1 - i32::from(zero)) as f32,
            ),
            None => NEAREST_UNEVEN[usize::from(within(-128.0, 127.0))],
        }
    }

    fn grid(&self, scale: f32, offset: f32) -> Grid<'_> {
        Grid {
            coding: self,
            scale,
            offset,
            inverse: if scale == 0.0 { 0.0 } else { 1.0 / scale },
        }
    }

    /// What a run's multiples can be.
    fn multiple_range(&self) -> RangeInclusive<i32> {
        match (self.has_offsets(), self.bits) {
            (true, _) => 0..=63,
            (_, 6) => -128..=127,
            _ => -32..=31,
        }
    }

    /// The scale and the offset of least weighted error. Each trial gives levels, and least squares
    /// the best of both for those.
    fn fit(&self, values: &[f32], importance: &[f32]) -> (f32, f32) {
        let [lowest, highest] = self.ends();
        let most = math::max(values);
        let least = values.iter().copied().fold(most, math::smaller);
        let middle = (least + most) / 2.0;
        let largest = if most > -least { most } else { least };
        if largest.abs() < 1e-12 || (self.has_offsets() && most - least < 1e-12) {
            return (0.0, if self.has_offsets() { middle } else { 0.0 });
        }
        let step = f32::from(self.level(1)) - lowest;
        let trials: [(f32, f32); TRIALS] = std::array::from_fn(|trial| match trial as f32 {
            trial if self.has_offsets() => {
                let inverse = (highest + (trial - 5.0) / 6.0) / (most - least);
                (inverse, highest / 2.0 - middle * inverse)
            }
            trial if trial < 11.0 => ((lowest + step * (trial - 5.0) / 4.0) / largest, 0.0),
            trial => ((highest + step * (trial - 13.0) / 3.0) / largest, 0.0),
        });
        let [mut plain, mut cross, mut square] = [[0.0f32; TRIALS]; 3];
        let [mut total, mut mean] = [0.0f32; 2];
        for (&value, &importance) in values.iter().zip(importance) {
            total += importance;
            mean += importance * value;
            let levels = match self.zero {
                Some(_) => trials.map(|(inverse, shift)| {
                    math::round(math::smaller(
                        math::larger(value * inverse + shift, lowest),
                        highest,
                    )) as f32
                }),
                None => trials.map(|(inverse, _)| self.level(self.code(value * inverse)).into()),
            };
            for trial in 0..TRIALS {
                plain[trial] += importance * levels[trial];
                cross[trial] += importance * levels[trial] * value;
                square[trial] += importance * levels[trial] * levels[trial];
            }
        }
        let mean = if self.has_offsets() {
            mean / total
        } else {
            0.0
        };
        let fitted: [[f32; 3]; TRIALS] = std::array::from_fn(|trial| {
            let level = if self.has_offsets() {
                plain[trial] / total
            } else {
                0.0
            };
            let cross = cross[trial] - plain[trial] * mean;
            let square = square[trial] - plain[trial] * level;
            let scale = if square > 0.0 { cross / square } else { 0.0 };
            [scale * cross, scale, mean - scale * level]
        });
        let [_, scale, offset] = fitted[math::argmax(&fitted.map(|fit| fit[0]))];
        (scale, offset)
    }

    /// A block with no codes yet. If it has several runs, it has the scale and the offset that
    /// theirs are multiples of.
    pub fn begin_block(&self, values: &[f32], importance: &[f32]) -> Parts {
        let mut scale = 0.0f32;
        let mut offset = 0.0f32;
        for (values, importance) in values
            .chunks(self.run)
            .zip(importance.chunks(self.run))
            .filter(|_| self.runs > 1)
        {
            let own = self.fit(values, importance);
            scale = if own.0.abs() > scale.abs() {
                own.0
            } else {
                scale
            };
            offset = offset.min(own.1);
        }
        let range = self.multiple_range();
        let farthest = if self.has_offsets() {
            *range.end()
        } else {
            *range.start()
        } as f32;
        Parts {
            scale: half(scale / farthest),
            offset: half(offset / farthest),
            ..Parts::ZERO
        }
    }

    /// Gives a run of the block its scale and its offset.
    pub fn fit_run(
        &self,
        parts: &mut Parts,
        run: usize,
        values: &[f32],
        importance: &[f32],
    ) -> Grid<'_> {
        let (scale, offset) = self.fit(values, importance);
        if self.runs == 1 {
            parts.scale = half(scale);
            parts.offset = half(offset);
            return self.grid(parts.scale.into(), parts.offset.into());
        }
        let units = [parts.scale, parts.offset].map(f32::from);
        let range = self.multiple_range();
        let near = |wanted: f32, unit: f32| {
            let nearest = if unit == 0.0 {
                0
            } else {
                (wanted / unit).round().clamp(-200.0, 200.0) as i32
            };
            let reach = i32::from(unit != 0.0);
            (nearest - reach).clamp(*range.start(), *range.end())
                ..=(nearest + reach).clamp(*range.start(), *range.end())
        };
        let grid = |[ours, offsets]: [i32; 2]| {
            self.grid(units[0] * ours as f32, units[1] * offsets as f32)
        };
        let pairs = near(scale, units[0])
            .flat_map(|ours| near(offset, units[1]).map(move |offsets| [ours, offsets]));
        let errors = pairs.map(|pair| (grid(pair).error(values, importance), pair));
        let best = errors
            .min_by(|one, other| one.0.total_cmp(&other.0))
            .map_or([0; 2], |best| best.1);
        let count = 1 + usize::from(self.has_offsets());
        for (multiple, best) in parts.multiples[run * count..][..count].iter_mut().zip(best) {
            *multiple = best as i8;
        }
        grid(best)
    }
}
