//! Screens the vocabulary where the logits are, with no help from the host.
//!
//! The sketch estimates every logit. The stretches of 32 tokens that could hold a leader are then
//! multiplied exactly, and the sampler goes on as usual. Where top-p's pick hangs on the total of
//! the estimates, the sampler picks nothing, and a second round makes every logit exact.

use photofinish_engine::sampler::{Sampler, TOTAL_ERROR};
use photofinish_engine::screen::{
    DIRECTIONS, DeviceProjection, MARGIN, ProjectionRows, Query, Sketch, TILE_ROWS,
};
use photofinish_engine::steps::Slot;
use photofinish_engine::{Backend, Error, Sampling, TokenId};

use crate::buffer::Buffer;
use crate::decoding::GpuSampler;
use crate::kernel::{Dispatch, Shader, Wgsl};
use crate::model::GpuModel;
use crate::pass::Pass;
use crate::{BoxedFuture, Gpu};

const THREADS: usize = 64;
/// Those of `screen_level.wgsl`, each of which finds one leader.
const MOST_LEADERS: usize = 256;

const _: () = assert!(TOTAL_ERROR as usize as f32 == TOTAL_ERROR);

pub struct GpuScreen {
    /// Of a query's rotated part.
    columns: usize,
    basis: Buffer,
    query: Buffer,
    codes: Buffer,
    heads: Buffer,
    /// See `screen.wgsl`.
    control: Buffer,
}

impl GpuScreen {
    fn new(model: &GpuModel, sketch: &Sketch) -> Self {
        let client = model.client();
        let sizes = model.spec.sizes;
        let basis = sketch.basis_matrix();
        let coordinates = basis.len() / sizes.width - 1;
        Self {
            columns: coordinates - DIRECTIONS,
            basis: Buffer::holding(client, &basis),
            query: Buffer::empty(client, coordinates),
            codes: Buffer::holding(client, &sketch.codes),
            heads: Buffer::holding(client, &sketch.heads),
            control: Buffer::empty(client, 2 + 2 * sizes.vocabulary.div_ceil(TILE_ROWS)),
        }
    }

    /// Without a top k, any token can win with its noise, so too many would have to be exact.
    pub fn serves(sampler: &Sampler) -> bool {
        let top_k = sampler.settings().top_k as usize;
        sampler.is_screened()
            && (sampler.sharpness().is_none() || (1..=MOST_LEADERS).contains(&top_k))
    }

    /// From the normed state to the pick.
    pub fn dispatches(&self, model: &GpuModel, sampler: &GpuSampler) -> Vec<Dispatch> {
        let mut exact = Pass::new(model);
        exact.project_screened(&self.control);
        let mut round = exact.dispatches;
        round.extend(sampler.dispatches(&self.control));
        let rounds = if sampler.has_nucleus { 2 } else { 1 };
        let mut all = self.estimate(model, sampler).to_vec();
        all.extend(vec![round; rounds].concat());
        all
    }

    fn estimate(&self, model: &GpuModel, sampler: &GpuSampler) -> [Dispatch; 3] {
        let sizes = model.spec.sizes;
        let thousandths = |value: f32| (1000.0 * value).round() as usize;
        let query = Shader::new(&[Wgsl::ScreenQuery], THREADS).with("QUADS", sizes.width / 4);
        let files = |main| [Wgsl::Sampling, Wgsl::Screen, main];
        let estimates = Shader::new(&files(Wgsl::ScreenEstimates), THREADS)
            .with("QUADS", self.columns / 4)
            .with("DIRECTIONS", DIRECTIONS)
            .with("MARGIN_THOUSANDTHS", thousandths(MARGIN))
            .with("LEAST_MARGIN_THOUSANDTHS", thousandths(Query::LEAST_MARGIN));
        let level = Shader::new(&files(Wgsl::ScreenLevel), MOST_LEADERS);
        let inputs = [&model.slots[Slot::Normed], &self.basis, &self.query].map(Buffer::clone);
        let own = [&self.control, &self.query, &self.codes, &self.heads].map(Buffer::clone);
        [
            Dispatch::light(query, inputs, (DIRECTIONS + self.columns) / 8),
            Dispatch::light(
                estimates,
                [&sampler.shared[..], &own].concat(),
                sizes.vocabulary.div_ceil(4 * THREADS),
            ),
            Dispatch::light(level, [&sampler.shared[..], &own[..1]].concat(), 1),
        ]
    }
}

impl Gpu {
    /// The logits are the sampler's own, after its penalty.
    async fn pick_after(
        &mut self,
        state: &[f32],
        sampler: &Sampler,
    ) -> Result<(TokenId, Vec<f32>), Error> {
        let model = &self.model;
        let picker = GpuSampler::new(model, sampler, 1);
        model.slots[Slot::Normed].write(0, state);
        model.set_state(sampler.position().saturating_sub(1), 1, [(0, 0)]);
        let dispatches = match picker.screen(model) {
            Some(screen) => screen.dispatches(model, &picker),
            None => {
                let mut whole = Pass::new(model);
                whole.project();
                [&whole.dispatches[..], &picker.unscreened].concat()
            }
        };
        for dispatch in dispatches {
            dispatch.launch(model.client());
        }
        let id = self.settle(picker.read(model, 0..1)).await?[0];
        let logits = self.read_slot(Slot::Logits, 1).await?;
        Ok((TokenId(id), logits))
    }
}

impl DeviceProjection for Gpu {
    fn bytes(&self) -> u64 {
        self.model.projection().bands[0].bytes()
    }

    fn is_emulated(&self) -> bool {
        self.model.connection.is_software()
    }

    fn read_rows<'a>(&'a mut self, tokens: &'a [usize]) -> BoxedFuture<'a, ProjectionRows> {
        Box::pin(async move {
            let scale = self.model.projection().product.scale;
            let bias = |&token: &usize| scale * self.model.logit_bias.get(token).unwrap_or(&0.0);
            let biases = tokens.iter().map(bias).collect();
            let mut values = Vec::new();
            for tokens in tokens.chunks(self.model.pass_tokens) {
                let model = &self.model;
                model.set_state(0, 0, tokens.iter().map(|&token| (token as u32, 0)));
                let mut pass = Pass::new(model);
                pass.read_rows(&model.projection().bands[0], scale, tokens.len());
                for dispatch in pass.dispatches {
                    dispatch.launch(model.client());
                }
                values.extend(self.read_slot(Slot::Stream, tokens.len()).await?);
            }
            Ok(ProjectionRows { values, biases })
        })
    }

    fn set_sketch(&mut self, sketch: Option<&Sketch>) {
        self.model.screen = sketch.map(|sketch| GpuScreen::new(&self.model, sketch));
        let Some(screen) = &self.model.screen else {
            return;
        };
        let sampler = Sampler::new(Sampling::GREEDY, self.sizes().vocabulary, &[]);
        for dispatch in screen.dispatches(&self.model, &GpuSampler::new(&self.model, &sampler, 1)) {
            dispatch.compile(self.model.client());
        }
    }

    fn pick<'a>(
        &'a mut self,
        state: &'a [f32],
        sampler: &'a Sampler,
    ) -> BoxedFuture<'a, (TokenId, Vec<f32>)> {
        Box::pin(self.pick_after(state, sampler))
    }
}
