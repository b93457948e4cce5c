//! Picks the next token, with the same random numbers in every lane.
//!
//! The pick is the largest `logit ÷ temperature + noise`, where the Gumbel noise is a hash of
//! (seed, position, token id). That draws exactly from the softmax, and a tiny change of a
//! probability rarely changes the pick, so lanes part because of their precision and not because of
//! the dice.
//!
//! Top-k and top-p need no sorting. If the pick is too unlikely to be allowed, then so is every
//! token below it, and the pick is repeated among the likelier ones with the same noise.
//! `sample.wgsl` is the same algorithm on the GPU.

mod screened;

use photofinish_protocol::{Sampling, TokenId};
pub use screened::{ScreenedRow, TOTAL_ERROR};

use super::guide::Guide;
use crate::{Error, math};

/// Below this a temperature is greedy in all but name, and its inverse could overflow.
const COLDEST: f32 = 1e-6;
/// The logit of a token that may not be picked. It stays finite under any penalty.
pub const BARRED: f32 = -1e4;

#[derive(Clone, Debug)]
pub struct Sampler {
    settings: Sampling,
    /// Where the next token will stand in the sequence.
    position: u32,
    /// One bit per token id: whether it is in the sequence.
    seen: Vec<u32>,
    contenders: Contenders,
    guide: Option<Guide>,
    is_screened: bool,
}

impl Sampler {
    pub fn new(settings: Sampling, vocabulary: usize, prompt: &[TokenId]) -> Self {
        let mut sampler = Self {
            settings,
            position: 0,
            seen: vec![0; vocabulary.div_ceil(32)],
            contenders: Contenders::default(),
            guide: None,
            is_screened: false,
        };
        for &id in prompt {
            sampler.note(id);
        }
        sampler
    }

    pub(crate) fn guided(self, guide: Option<Guide>) -> Self {
        Self { guide, ..self }
    }

    /// Whether a schema masks its tokens, which only the host can do.
    pub fn is_guided(&self) -> bool {
        self.guide.is_some()
    }

    pub(crate) fn screened(self) -> Self {
        Self {
            is_screened: true,
            ..self
        }
    }

    /// Whether a backend that samples for itself may use its sketch.
    pub fn is_screened(&self) -> bool {
        self.is_screened
    }

    pub fn position(&self) -> usize {
        self.position as usize
    }

    pub fn settings(&self) -> &Sampling {
        &self.settings
    }

    pub fn seen(&self) -> &[u32] {
        &self.seen
    }

    /// 1 ÷ temperature, or `None` when greedy.
    pub fn sharpness(&self) -> Option<f32> {
        (self.settings.temperature >= COLDEST).then(|| 1.0 / self.settings.temperature)
    }

    pub fn pick(&mut self, logits: &mut [f32]) -> Result<TokenId, Error> {
        self.adjust(logits)?;
        let index = match self.sharpness() {
            Some(sharpness) => self.draw(logits, sharpness).index,
            None => math::argmax(logits),
        };
        self.accept(index)
    }

    /// Applies the penalty and the schema's mask.
    fn adjust(&mut self, logits: &mut [f32]) -> Result<(), Error> {
        if !math::all_finite(logits) {
            return Err(Error::NotFinite);
        }
        self.penalize(logits);
        self.guide
            .iter_mut()
            .try_for_each(|guide| guide.mask(logits))
    }

    fn accept(&mut self, index: usize) -> Result<TokenId, Error> {
        let id = TokenId(index as u32);
        self.guide
            .iter_mut()
            .try_for_each(|guide| guide.advance(id))?;
        self.note(id);
        Ok(id)
    }

    fn note(&mut self, id: TokenId) {
        self.seen[id.index() / 32] |= 1 << (id.0 % 32);
        self.position += 1;
    }

    fn penalize(&self, logits: &mut [f32]) {
        for (word, logits) in logits.chunks_mut(32).enumerate() {
            if self.seen[word] != 0 {
                for (id, logit) in (32 * word..).zip(logits) {
                    *logit = self.penalized(id, *logit);
                }
            }
        }
    }

    fn penalized(&self, id: usize, logit: f32) -> f32 {
        let penalty = self.settings.repetition_penalty;
        match self.seen[id / 32] >> (id % 32) & 1 {
            0 => logit,
            _ if logit > 0.0 => logit / penalty,
            _ => logit * penalty,
        }
    }

    fn noise_stream(&self) -> u32 {
        mix(mix(self.settings.seed).wrapping_add(self.position))
    }

    fn draw(&mut self, all: &[f32], sharpness: f32) -> Drawn {
        self.draw_within(all, sharpness, all)
    }

    /// Top-p is a share of the mass of the `counted` logits.
    fn draw_within(&mut self, all: &[f32], sharpness: f32, counted: &[f32]) -> Drawn {
        let Sampling { top_k, top_p, .. } = self.settings;
        let stream = self.noise_stream();
        self.contenders.gather(all, top_k as usize);
        let Contenders { ids, logits, .. } = &self.contenders;
        let most = math::max(logits);
        let scaled = |logit: f32| (logit - most) * sharpness;
        let total = (top_p < 1.0).then(|| math::sum_of(counted, |x| math::exp(scaled(x))));
        let mut floor = f32::NEG_INFINITY;
        let mut least_room = f32::INFINITY;
        let mut least_excess = f32::INFINITY;
        loop {
            // The likeliest token scores at least the least noise, so most others need no
            // logarithm.
            let mut best = LEAST_NOISE;
            let mut pick = 0;
            for (&id, &logit) in ids.iter().zip(logits).filter(|(_, logit)| **logit > floor) {
                let bits = noise_bits(stream, id);
                if scaled(logit) + noise_ceiling(bits) > best {
                    let score = scaled(logit) + noise(bits);
                    if score > best {
                        best = score;
                        pick = id as usize;
                    }
                }
            }
            floor = all[pick];
            let in_top_k =
                top_k == 0 || math::sum_of(logits, |x| f32::from(x > floor)) < top_k as f32;
            let in_nucleus = |total: f32| {
                let mass = |x| if x > floor { math::exp(scaled(x)) } else { 0.0 };
                let room = top_p * total - math::sum_of(logits, mass);
                match room > 0.0 {
                    true => least_room = least_room.min(room),
                    false => least_excess = least_excess.min(-room),
                }
                room > 0.0
            };
            if floor == most || in_top_k && total.is_none_or(in_nucleus) {
                return Drawn {
                    index: pick,
                    total: total.unwrap_or(0.0),
                    least_room,
                    least_excess,
                };
            }
        }
    }
}

struct Drawn {
    index: usize,
    /// With top-p, the mass of all tokens, in units of the likeliest one's.
    total: f32,
    /// How far the edge of the nucleus could move in and out, in those units, and leave the pick as
    /// it is.
    least_room: f32,
    least_excess: f32,
}

/// A few more tokens than the `top_k` likeliest, or all if there is no limit. It keeps its memory
/// from token to token.
#[derive(Clone, Debug, Default)]
struct Contenders {
    ids: Vec<u32>,
    logits: Vec<f32>,
    peaks: Vec<f32>,
}

impl Contenders {
    /// The k-th largest peak of the vocabulary's stretches is at most the k-th largest logit.
    fn gather(&mut self, all: &[f32], top_k: usize) {
        const STRETCH: usize = 128;
        let Self { ids, logits, peaks } = self;
        peaks.clear();
        peaks.extend(all.chunks(STRETCH).map(math::max));
        logits.clone_from(peaks);
        let bar = match top_k.checked_sub(1).filter(|&rank| rank < peaks.len()) {
            Some(rank) => *logits.select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1,
            None => f32::NEG_INFINITY,
        };
        ids.clear();
        ids.reserve(all.len());
        logits.clear();
        logits.reserve(all.len());
        for (index, stretch) in all
            .chunks(STRETCH)
            .enumerate()
            .filter(|&(index, _)| peaks[index] >= bar)
        {
            for (id, &logit) in ((index * STRETCH) as u32..)
                .zip(stretch)
                .filter(|(_, logit)| **logit >= bar)
            {
                ids.push(id);
                logits.push(logit);
            }
        }
    }
}

/// The finalizer of MurmurHash3, offset so that 0 does not map to 0.
fn mix(value: u32) -> u32 {
    let value = value.wrapping_add(0x9e37_79b9);
    let value = (value ^ value >> 16).wrapping_mul(0x85eb_ca6b);
    let value = (value ^ value >> 13).wrapping_mul(0xc2b2_ae35);
    value ^ value >> 16
}

/// An odd number under 2²⁴, so that `bits ÷ 2²⁴` is exact in f32 and neither 0 nor 1.
fn noise_bits(stream: u32, id: u32) -> u32 {
    mix(stream ^ id.wrapping_mul(0x2c1b_3c6d)) >> 8 | 1
}

const LEAST_NOISE: f32 = -3.0;

/// `−ln(−ln(1 − v))`. The winners have a small `v`, where a GPU's logarithm is too coarse for `1 −
/// v`.
fn noise(bits: u32) -> f32 {
    let v = bits as f32 / 16_777_216.0;
    let exponential = if v < 0.05 {
        v * (1.0 + v * (0.5 + v * (1.0 / 3.0 + v * 0.25)))
    } else {
        -(1.0 - v).ln()
    };
    -exponential.ln()
}

/// `noise ≤ −ln v`, rounded up to a whole number of bits.
fn noise_ceiling(bits: u32) -> f32 {
    (bits.leading_zeros() - 7) as f32 * 0.7
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROBABILITIES: [f32; 6] = [0.1, 0.4, 0.05, 0.25, 0.18, 0.02];
    const OPEN: Sampling = Sampling {
        temperature: 1.0,
        top_k: 0,
        top_p: 1.0,
        ..Sampling::GREEDY
    };

    fn assert_draws(settings: Sampling, weights: [f32; 6]) {
        const DRAWS: usize = 40_000;
        let mut sampler = Sampler::new(settings, 6, &[]);
        let mut counts = [0.0; 6];
        for _ in 0..DRAWS {
            counts[sampler
                .pick(&mut PROBABILITIES.map(f32::ln))
                .unwrap()
                .index()] += 1.0;
        }
        for (count, weight) in counts.iter().zip(weights) {
            let expected = weight / weights.iter().sum::<f32>() * DRAWS as f32;
            assert!(
                (count - expected).abs() <= 4.0 * expected.sqrt(),
                "{counts:?} for {settings:?}"
            );
        }
    }

    #[test]
    fn draws_follow_the_softmax() {
        assert_draws(OPEN, PROBABILITIES);
        assert_draws(
            Sampling {
                temperature: 0.5,
                ..OPEN
            },
            PROBABILITIES.map(|p| p * p),
        );
    }

    #[test]
    fn top_k_and_top_p_cut_the_tail() {
        assert_draws(
            Sampling { top_k: 2, ..OPEN },
            [0.0, 0.4, 0.0, 0.25, 0.0, 0.0],
        );
        assert_draws(
            Sampling { top_p: 0.7, ..OPEN },
            [0.0, 0.4, 0.0, 0.25, 0.18, 0.0],
        );
        assert_draws(
            Sampling {
                top_k: 4,
                top_p: 0.99,
                ..OPEN
            },
            [0.1, 0.4, 0.0, 0.25, 0.18, 0.0],
        );
        assert_draws(
            Sampling {
                top_p: 1e-30,
                ..OPEN
            },
            [0.0, 1.0, 0.0, 0.0, 0.0, 0.0],
        );
    }

    #[test]
    fn the_pick_is_the_best_noisy_score_among_the_sorted_top() {
        let mut random = fastrand::Rng::with_seed(8);
        for seed in 0..200 {
            let mut logits: Vec<f32> = (0..3001)
                .map(|_| random.f32().powi(30) * 9.0 - 50.0)
                .collect();
            let top_k = random.u32(1..40);
            let top_p = [0.2, 1.0][random.usize(..2)];
            let mut ids: Vec<usize> = (0..logits.len()).collect();
            ids.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
            let mut room =
                f64::from(top_p) * logits.iter().map(|&x| f64::from(x).exp()).sum::<f64>();
            let allowed = ids.into_iter().take(top_k as usize).take_while(|&id| {
                let has_room = room > 0.0;
                room -= f64::from(logits[id]).exp();
                has_room
            });
            let score = |id: &usize| logits[*id] + noise(noise_bits(mix(mix(seed)), *id as u32));
            let known = allowed
                .max_by(|a, b| score(a).total_cmp(&score(b)))
                .unwrap();
            let mut sampler = Sampler::new(
                Sampling {
                    top_k,
                    top_p,
                    seed,
                    ..OPEN
                },
                logits.len(),
                &[],
            );
            assert_eq!(sampler.pick(&mut logits).unwrap().index(), known);
        }
    }

    #[test]
    fn a_tiny_change_rarely_changes_the_pick_but_a_seed_does() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut samplers = [1, 1, 2].map(|seed| Sampler::new(Sampling { seed, ..OPEN }, 200, &[]));
        let mut nudged = 0;
        let mut reseeded = 0;
        for _ in 0..1000 {
            let mut logits: Vec<f32> = (0..200).map(|_| random.f32() * 4.0).collect();
            let mut near: Vec<f32> = logits
                .iter()
                .map(|logit| logit + random.f32() * 0.01)
                .collect();
            let pick = samplers[0].pick(&mut logits);
            nudged += usize::from(samplers[1].pick(&mut near) != pick);
            reseeded += usize::from(samplers[2].pick(&mut logits) != pick);
        }
        assert!(nudged < 10 && reseeded > 950, "{nudged} and {reseeded}");
    }

    #[test]
    fn the_penalty_lowers_seen_tokens_of_either_sign() {
        let settings = Sampling {
            repetition_penalty: 2.0,
            ..Sampling::GREEDY
        };
        let mut sampler = Sampler::new(settings, 3, &[TokenId(0), TokenId(0)]);
        assert_eq!(sampler.clone().pick(&mut [3.0, 1.0, 0.0]), Ok(TokenId(0)));
        assert_eq!(sampler.pick(&mut [3.0, 2.0, 0.0]), Ok(TokenId(1)));
        assert_eq!(sampler.pick(&mut [-2.0, -2.0, -3.0]), Ok(TokenId(2)));
    }

    #[test]
    fn the_noise_stays_within_its_bounds() {
        for bits in (1..1 << 24).step_by(94).chain([(1 << 24) - 1]) {
            assert!(
                LEAST_NOISE < noise(bits) && noise(bits) < noise_ceiling(bits),
                "{bits}"
            );
        }
    }

    #[test]
    fn nan_is_an_error() {
        assert_eq!(
            Sampler::new(OPEN, 2, &[]).pick(&mut [0.0, f32::NAN]),
            Err(Error::NotFinite)
        );
    }
}
