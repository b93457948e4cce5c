//! Decodes without waiting for the host: the GPU samples each token and feeds it to the next pass.

use std::ops::Range;

use photofinish_engine::sampler::{Sampler, TOTAL_ERROR};
use photofinish_engine::steps::Slot;
use photofinish_engine::{Error, Output};

use crate::backlog::Readback;
use crate::buffer::Buffer;
use crate::cache::{Cache, States};
use crate::kernel::{Dispatch, Recording, Shader, Wgsl};
use crate::model::GpuModel;
use crate::pacing::Sequence;
use crate::pass::{self, Pass, SequenceView, Tiling};
use crate::screen::GpuScreen;

/// The logits that a thread of `survey.wgsl` takes.
const STRETCH: usize = 32;
/// Where `sampling.wgsl`'s count of picks is among its settings. The seen tokens follow it.
const PICKED: usize = 6;

/// The sampler's buffers and dispatches.
pub struct GpuSampler {
    words: Vec<u32>,
    settings: Buffer,
    picks: Buffer,
    /// What `sampling.wgsl` binds.
    pub shared: [Buffer; 4],
    /// Whether top-p limits its pick.
    pub has_nucleus: bool,
    can_screen: bool,
    /// For a whole row of logits.
    pub unscreened: Vec<Dispatch>,
}

impl GpuSampler {
    pub const DISPATCHES: usize = 2;

    pub fn new(model: &GpuModel, sampler: &Sampler, limit: usize) -> Self {
        let client = model.client();
        let vocabulary = model.spec.sizes.vocabulary;
        let settings = sampler.settings();
        let header: [u32; PICKED] = [
            sampler.sharpness().unwrap_or(0.0).to_bits(),
            settings.top_k,
            settings.top_p.to_bits(),
            settings.repetition_penalty.to_bits(),
            settings.seed,
            vocabulary as u32,
        ];
        let has_nucleus = sampler.sharpness().is_some() && settings.top_p < 1.0;
        let words = [&header[..], &[0], sampler.seen()].concat();
        let stretches = vocabulary.div_ceil(STRETCH);
        let settings = Buffer::holding(client, &words);
        let picks = Buffer::empty(client, limit);
        let shared = [
            model.state.clone(),
            model.slots[Slot::Logits].clone(),
            settings.clone(),
            Buffer::empty(client, 4 * stretches),
        ];
        let mut own = Self {
            words,
            settings,
            picks,
            shared,
            has_nucleus,
            can_screen: GpuScreen::serves(sampler),
            unscreened: Vec::new(),
        };
        own.unscreened = own.dispatches(&Buffer::holding(client, &[0u32; 4])).into();
        own
    }

    /// `screen` is as in `screen.wgsl`.
    pub fn dispatches(&self, screen: &Buffer) -> [Dispatch; Self::DISPATCHES] {
        const SURVEY_THREADS: usize = 64;
        let stretches = (self.words[PICKED - 1] as usize).div_ceil(STRETCH);
        let survey = Shader::new(&[Wgsl::Sampling, Wgsl::Survey], SURVEY_THREADS);
        let sample = Shader::new(&[Wgsl::Sampling, Wgsl::Screen, Wgsl::Sample], 256)
            .with("TOTAL_ERROR", TOTAL_ERROR as usize);
        let buffers = [&self.shared[..], &[self.picks.clone(), screen.clone()]].concat();
        [
            Dispatch::light(
                survey,
                self.shared.clone(),
                stretches.div_ceil(SURVEY_THREADS),
            ),
            Dispatch::light(sample, buffers, 1),
        ]
    }

    /// The model's, if it serves this sampler.
    pub fn screen<'a>(&self, model: &'a GpuModel) -> Option<&'a GpuScreen> {
        model.screen.as_ref().filter(|_| self.can_screen)
    }

    /// From one token to the next.
    fn step(&self, model: &GpuModel, sequence: SequenceView) -> Vec<Dispatch> {
        let (output, pick) = match self.screen(model) {
            Some(screen) => (Output::Hidden, screen.dispatches(model, self)),
            None => (Output::Logits, self.unscreened.clone()),
        };
        [
            pass::forward(model, &[sequence], Tiling::NONE, 1, output),
            pick,
        ]
        .concat()
    }

    pub fn read(&self, model: &GpuModel, picks: Range<usize>) -> Readback {
        let readback = model.connection.read(&self.picks, picks.start, picks.len());
        let vocabulary = model.spec.sizes.vocabulary;
        Box::pin(async move {
            let ids = readback.await?;
            if ids.iter().all(|&id| (id as usize) < vocabulary) {
                Ok(ids)
            } else {
                Err(Error::NotFinite)
            }
        })
    }
}

/// One token's dispatches, for contexts up to some length.
struct Stride {
    /// The last step that it serves.
    last_step: usize,
    dispatches: Vec<Dispatch>,
    /// burn submits once for each replay, so tokens go in pairs.
    pair: Recording,
}

pub struct Decoding<'a> {
    model: &'a GpuModel,
    sampler: GpuSampler,
    /// Its count of tokens stays that before step 1.
    cache: &'a mut Cache,
    /// Its recurrent layers' states before step 1.
    states: States,
    limit: usize,
    /// While attention needs no splitting, and from then on, as far as the cache has room.
    strides: Vec<Stride>,
    /// Token 0, which the host must say.
    pub first: u32,
    /// The most steps that have been queued.
    pub steps: usize,
}

impl<'a> Decoding<'a> {
    pub fn new(
        model: &'a GpuModel,
        sampler: GpuSampler,
        cache: &'a mut Cache,
        limit: usize,
    ) -> Result<Self, Error> {
        let mut decoding = Self {
            model,
            sampler,
            states: States::of(model, &cache.layers),
            cache,
            limit,
            strides: Vec::new(),
            first: 0,
            steps: 0,
        };
        decoding.record().map(|()| decoding)
    }

    fn record(&mut self) -> Result<(), Error> {
        let Self {
            model,
            sampler,
            cache,
            limit,
            strides,
            ..
        } = self;
        let start = cache.tokens;
        let last = (*limit - 1).min(cache.capacity - cache.tokens);
        let unsplit = (1..=last)
            .take_while(|step| Pass::splits(model, start + step) == 1)
            .count();
        let mut ends = vec![0, unsplit, last];
        ends.dedup();
        let stride = |&last_step: &usize| {
            let share = SequenceView {
                layers: &cache.layers,
                tokens: 1,
                reach: start + last_step,
            };
            let dispatches = sampler.step(model, share);
            let pair = Recording::new(model.client(), [&dispatches[..], &dispatches].concat())?;
            Ok(Stride {
                last_step,
                dispatches,
                pair,
            })
        };
        *strides = ends[1..].iter().map(stride).collect::<Result<_, Error>>()?;
        Ok(())
    }
}

impl Sequence for Decoding<'_> {
    fn queue(&mut self, steps: Range<usize>) -> Result<Readback, Error> {
        let reach = self.cache.tokens + steps.end - 1;
        if reach > self.cache.capacity {
            self.cache.reserve(self.model, reach)?;
            self.record()?;
        }
        let mut next = steps.start;
        for Stride {
            last_step,
            dispatches,
            pair,
        } in &self.strides
        {
            let count = steps.end.min(last_step + 1).saturating_sub(next);
            (0..count / 2).try_for_each(|_| pair.launch())?;
            if count % 2 == 1 {
                for dispatch in dispatches {
                    dispatch.launch(self.model.client());
                }
            }
            next += count;
        }
        self.steps = self.steps.max(steps.end - 1);
        Ok(self.sampler.read(self.model, steps))
    }

    fn rewind(&mut self) {
        let Self {
            model,
            sampler: GpuSampler {
                words, settings, ..
            },
            first,
            ..
        } = self;
        words[PICKED] = 1;
        words[PICKED + 1 + *first as usize / 32] |= 1 << (*first % 32);
        settings.write(0, words);
        self.states.put_back(model, &self.cache.layers);
        self.cache.snapshots.is_torn = true;
        model.set_state(self.cache.tokens, 1, [(*first, 0)]);
    }

    fn ping(&self) -> Readback {
        self.model.fence()
    }
}
