//! `Step::Recur` in burn's operations, a token at a time.

use burn::tensor::{Tensor, activation};
use photofinish_engine::{RecurrentSizes, RecurrentVectors};

use crate::BurnDevice;

/// What a layer keeps.
#[derive(Clone)]
pub struct State {
    /// `[heads, key, value]`
    squares: Tensor<3>,
    /// `[taps, channels]`
    latest: Tensor<2>,
}

pub struct Recurrence<'a> {
    pub sizes: RecurrentSizes,
    pub vectors: &'a RecurrentVectors<Tensor<2>>,
    pub epsilon: f32,
}

fn to_unit_length(heads: Tensor<3>) -> Tensor<3> {
    let lengths = (heads.clone().square().sum_dim(2) + 1e-6).sqrt();
    heads / lengths
}

impl Recurrence<'_> {
    pub fn start(&self, device: &BurnDevice) -> State {
        let sizes = self.sizes;
        let width = sizes.head_width;
        State {
            squares: Tensor::zeros([sizes.heads, width, width], &device.burn),
            latest: Tensor::zeros([sizes.taps, sizes.channels()], &device.burn),
        }
    }

    /// From `[tokens, input_width]` to `[tokens, value_width]`.
    pub fn run(&self, inputs: Tensor<2>, state: &mut State) -> Tensor<2> {
        let Self { sizes, vectors, .. } = *self;
        let RecurrentSizes {
            heads, head_width, ..
        } = sizes;
        let tokens = inputs.dims()[0];
        let columns = |first, count| inputs.clone().narrow(1, first, count);
        let convolved = self.convolve(columns(0, sizes.channels()), state);
        let by_head = |first, count| {
            let own = convolved.clone().narrow(1, first, count * head_width);
            own.reshape([tokens, count, head_width])
                .repeat_dim(1, heads / count)
        };
        let queries = to_unit_length(by_head(0, sizes.key_heads)) / (head_width as f32).sqrt();
        let keys = to_unit_length(by_head(sizes.key_width(), sizes.key_heads));
        let values = by_head(2 * sizes.key_width(), heads);
        let first_strength = sizes.channels() + sizes.value_width();
        let strengths = activation::sigmoid(columns(first_strength, heads)).unsqueeze_dim(2);
        let time_steps = columns(first_strength + heads, heads) + vectors.step_bias.clone();
        let time_steps = -activation::log_sigmoid(-time_steps);
        let decays = (time_steps * vectors.rates.clone()).exp().unsqueeze_dim(2);

        let mut read = Vec::new();
        for token in 0..tokens {
            let own = |all: &Tensor<3>| all.clone().narrow(0, token, 1).swap_dims(0, 1);
            let faded = state.squares.clone() * own(&decays);
            let correction = (own(&values) - own(&keys).matmul(faded.clone())) * own(&strengths);
            state.squares = faded + own(&keys).transpose() * correction;
            read.push(
                own(&queries)
                    .matmul(state.squares.clone())
                    .reshape([heads, head_width]),
            );
        }
        let read = Tensor::cat(read, 0);
        let deviations = (read.clone().square().mean_dim(1) + self.epsilon).sqrt();
        let normed = read / deviations * vectors.gain.clone();
        let gates = columns(sizes.channels(), sizes.value_width());
        normed.reshape([tokens, sizes.value_width()]) * activation::silu(gates)
    }

    fn convolve(&self, inputs: Tensor<2>, state: &mut State) -> Tensor<2> {
        let [tokens, channels] = inputs.dims();
        let count = self.sizes.taps;
        let all = Tensor::cat(vec![state.latest.clone(), inputs], 0);
        state.latest = all.clone().narrow(0, tokens, count);
        let taps = self
            .vectors
            .taps
            .clone()
            .reshape([channels, count])
            .transpose();
        let term = |tap| all.clone().narrow(0, 1 + tap, tokens) * taps.clone().narrow(0, tap, 1);
        activation::silu((1..count).fold(term(0), |sum, tap| sum + term(tap)))
    }
}
