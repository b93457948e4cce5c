//! The sampler's pick from a row that starts as the ceilings of its logits.
//!
//! A panel of tokens is made exact if one of them could be among the leaders, or could win with its
//! noise. Top-p also needs the total of the rest, which their estimates give. Where the pick hangs
//! on that total, the whole row is made exact.

use photofinish_protocol::TokenId;

use super::{Sampler, noise, noise_bits, noise_ceiling};
use crate::screen::{MARGIN, PANEL_ROWS, PanelHead, Query};
use crate::{Error, math};

/// The leaders where only top-p limits the pick.
const NUCLEUS_LEADERS: usize = 64;
/// A token that is this far below the best, over the temperature, is drawn once in a million times.
const NEGLIGIBLE: f32 = 14.0;
/// How far too low the estimates' total may be, in units of itself. The errors are not independent of
/// the logits, and SmolLM2's true total is three times as large at one step in a thousand.
pub const TOTAL_ERROR: f32 = 2.0;

pub struct ScreenedRow<'a> {
    pub logits: &'a mut [f32],
    pub heads: &'a [PanelHead],
    pub query_length: f32,
    /// Gives the exact logits of these panels.
    pub project: &'a mut dyn FnMut(&[u32], &mut Vec<f32>),
}

/// A row on its way from ceilings to exact logits. Both have the sampler's penalty and mask.
struct Refinement<'a> {
    row: ScreenedRow<'a>,
    /// The highest of each panel. It is −∞ once the panel is exact.
    ceilings: Vec<f32>,
    /// The logits that are exact so far.
    exact: Vec<f32>,
}

impl Sampler {
    /// What `pick` gives for the exact logits, as long as those are below their ceilings.
    pub fn pick_screened(&mut self, row: ScreenedRow) -> Result<TokenId, Error> {
        self.adjust(row.logits)?;
        let mut refinement = Refinement::new(row);
        let index = match self.sharpness() {
            Some(sharpness) => self.draw_screened(&mut refinement, sharpness),
            None => {
                refinement.settle_leaders(self, 1, 0.0);
                math::argmax(refinement.row.logits)
            }
        };
        self.accept(index)
    }

    fn draw_screened(&mut self, refinement: &mut Refinement, sharpness: f32) -> usize {
        let has_nucleus = self.settings.top_p < 1.0;
        let leaders = match self.settings.top_k {
            0 if has_nucleus => NUCLEUS_LEADERS,
            top_k => top_k.max(1) as usize,
        };
        refinement.settle_leaders(self, leaders, NEGLIGIBLE / sharpness);
        if self.settings.top_k == 0 {
            refinement.settle_rivals(self, sharpness);
        }
        // The true nucleus is wider than that of the exact tokens alone, so it has all that this has.
        let drawn = self.draw_within(refinement.row.logits, sharpness, &refinement.exact);
        if drawn.least_excess.is_infinite() {
            return drawn.index;
        }
        refinement.lower_to_estimates(sharpness);
        let drawn = self.draw(refinement.row.logits, sharpness);
        let estimated = drawn.total - refinement.exact_mass(sharpness);
        if drawn.least_room < estimated || drawn.least_excess < TOTAL_ERROR * estimated {
            refinement.refine(self, |_, _| true);
            return self.draw(refinement.row.logits, sharpness).index;
        }
        drawn.index
    }
}

/// Or the least, if there are fewer. It reorders the values.
fn nth_largest(values: &mut [f32], nth: usize) -> f32 {
    let rank = nth.min(values.len()) - 1;
    *values.select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1
}

impl<'a> Refinement<'a> {
    fn new(row: ScreenedRow<'a>) -> Self {
        let (whole, rest) = row.logits.as_chunks::<PANEL_ROWS>();
        let highest = |panel: &[f32]| panel.iter().copied().fold(f32::NEG_INFINITY, math::larger);
        let mut ceilings: Vec<f32> = whole.iter().map(|panel| highest(panel)).collect();
        ceilings.extend((!rest.is_empty()).then(|| highest(rest)));
        Self {
            row,
            ceilings,
            exact: vec![f32::NEG_INFINITY],
        }
    }

    /// Makes the panels exact that `is_wanted` takes, given each one's index and its ceiling.
    fn refine(&mut self, sampler: &Sampler, is_wanted: impl Fn(usize, f32) -> bool) {
        let mut panels = Vec::new();
        for (panel, ceiling) in self.ceilings.iter_mut().enumerate() {
            if *ceiling > f32::NEG_INFINITY && is_wanted(panel, *ceiling) {
                *ceiling = f32::NEG_INFINITY;
                panels.push(panel as u32);
            }
        }
        let mut projected = Vec::new();
        (self.row.project)(&panels, &mut projected);
        for (&panel, projected) in panels.iter().zip(projected.chunks(PANEL_ROWS)) {
            let first = panel as usize * PANEL_ROWS;
            let logits = self.row.logits[first..].iter_mut();
            for ((id, logit), &exact) in (first..).zip(logits).zip(projected) {
                // A masked token stays so.
                if *logit > f32::NEG_INFINITY {
                    *logit = sampler.penalized(id, exact);
                    self.exact.push(*logit);
                }
            }
        }
    }

    /// Makes the `count` likeliest tokens exact, as far as they are within `reach` of the best.
    fn settle_leaders(&mut self, sampler: &Sampler, count: usize, reach: f32) {
        // The panels with the highest ceilings tell nearly where the last leader stands.
        let first = nth_largest(
            &mut self.ceilings.clone(),
            count.saturating_mul(2).saturating_add(6),
        );
        self.refine(sampler, |_, ceiling| ceiling >= first);
        let last_leader = nth_largest(&mut self.exact, count);
        let level = last_leader.max(math::max(&self.exact) - reach);
        self.refine(sampler, |_, ceiling| ceiling >= level);
    }

    /// Makes the tokens exact whose noise could put them before the likeliest, which is always
    /// allowed.
    fn settle_rivals(&mut self, sampler: &Sampler, sharpness: f32) {
        let logits = &*self.row.logits;
        let stream = sampler.noise_stream();
        let best = math::argmax(logits);
        let bar = noise(noise_bits(stream, best as u32));
        let mut has_rival = vec![false; self.ceilings.len()];
        for (id, logit) in logits.iter().enumerate() {
            let bits = noise_bits(stream, id as u32);
            let scaled = (logit - logits[best]) * sharpness;
            if scaled + noise_ceiling(bits) > bar && scaled + noise(bits) > bar {
                has_rival[id / PANEL_ROWS] = true;
            }
        }
        self.refine(sampler, |panel, _| has_rival[panel]);
    }

    /// Gives the other tokens logits for their total. An error adds more to a probability than it
    /// takes away, so these lie a little below the estimates.
    fn lower_to_estimates(&mut self, sharpness: f32) {
        let panels = self.row.logits.chunks_mut(PANEL_ROWS).zip(self.row.heads);
        for ((logits, head), &ceiling) in panels.zip(&self.ceilings) {
            if ceiling == f32::NEG_INFINITY {
                continue;
            }
            for (logit, error) in logits.iter_mut().zip(&head.errors) {
                let spread = error * self.row.query_length;
                *logit -= spread * (MARGIN + 0.5 * spread * sharpness) + Query::LEAST_MARGIN;
            }
        }
    }

    /// In units of the best token's.
    fn exact_mass(&self, sharpness: f32) -> f32 {
        let most = math::max(&self.exact);
        math::sum_of(&self.exact, |logit| math::exp((logit - most) * sharpness))
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use photofinish_protocol::Sampling;

    use super::*;

    const VOCABULARY: usize = 8003;
    const ERROR: f32 = 0.4;

    /// The sum of three has a standard deviation of a half, and stays within three of those.
    fn even_error(random: &mut fastrand::Rng) -> f32 {
        2.0 * ERROR * (random.f32() + random.f32() + random.f32() - 1.5)
    }

    /// Logits that fall with their rank as a model's do.
    fn falling_logits(random: &mut fastrand::Rng) -> Vec<f32> {
        let slope = 1.0 + random.f32();
        let mut logits: Vec<f32> = (1..=VOCABULARY)
            .map(|rank| 3.0 - slope * (rank as f32).ln())
            .collect();
        random.shuffle(&mut logits);
        logits
    }

    /// Asserts that estimates with such errors change no pick. Returns the share that was read.
    fn check_picks(
        (temperature, top_k, top_p): (f32, u32, f32),
        error: fn(&mut fastrand::Rng) -> f32,
    ) -> f64 {
        let head = PanelHead {
            errors: [ERROR; PANEL_ROWS],
            ..Zeroable::zeroed()
        };
        let heads = vec![head; VOCABULARY.div_ceil(PANEL_ROWS)];
        let margin = MARGIN * ERROR + Query::LEAST_MARGIN;
        let mut random = fastrand::Rng::with_seed(9);
        let mut panels_read = 0;
        for seed in 0..300 {
            let settings = Sampling {
                temperature,
                top_k,
                top_p,
                seed,
                repetition_penalty: [1.0, 1.5][seed as usize % 2],
            };
            let logits = falling_logits(&mut random);
            let ceiling = |logit| logit + error(&mut random) + margin;
            let mut ceilings: Vec<f32> = logits.iter().map(ceiling).collect();
            let prompt = [TokenId(math::argmax(&logits) as u32), TokenId(8002)];
            let mut sampler = Sampler::new(settings, VOCABULARY, &prompt);
            let known = sampler.clone().pick(&mut logits.clone());
            let row = ScreenedRow {
                logits: &mut ceilings,
                heads: &heads,
                query_length: 1.0,
                project: &mut |panels, out| {
                    panels_read += panels.len();
                    let ids = panels.iter().flat_map(|&panel| panel * 8..panel * 8 + 8);
                    out.extend(ids.map(|id| logits.get(id as usize).unwrap_or(&0.0)));
                },
            };
            assert_eq!(sampler.pick_screened(row), known, "{settings:?}");
        }
        panels_read as f64 / (300 * heads.len()) as f64
    }

    #[test]
    fn it_picks_what_the_exact_logits_give_and_reads_few_of_them() {
        for (settings, most_share) in [
            ((0.0, 40, 0.95), 0.02),
            ((0.8, 40, 0.95), 0.3),
            ((1.0, 0, 1.0), 0.1),
            ((1.2, 0, 0.9), 0.53),
            ((3.0, 2, 1.0), 0.03),
            ((1.0, u32::MAX, 0.5), 1.0),
        ] {
            let share = check_picks(settings, even_error);
            assert!(share <= most_share, "{share} at {settings:?}");
        }
    }

    #[test]
    fn estimates_that_are_all_too_low_change_no_pick_of_top_p() {
        check_picks((1.2, 0, 0.7), |_| -2.0 * ERROR);
    }
}
