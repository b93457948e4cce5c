//! What the engine asks of a processor: take these weights, run these tokens, give back these rows.

use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;

use photofinish_protocol::lens::Part;
use photofinish_protocol::{KvPrecision, TokenId, Tuned};

use crate::sampler::Sampler;
use crate::screen::Projection;
use crate::{Error, FieldHead, Format, Output, Rows, Shape, Sizes, Spec, Weights};

/// A processor before it has a model. It takes matrices a batch of rows at a time and repacks
/// them for its kernels, so that no second copy of the model ever exists.
pub trait Device: Clone {
    type Matrix;
    type Backend: Backend;

    /// Fails if the device cannot be trusted with this model's steps on matrices in this format.
    async fn verify(&self, _spec: &Spec, _format: Format) -> Result<(), Error> {
        Ok(())
    }

    /// What it rounds the inputs of such a matrix to, as a share of the largest near them.
    fn input_step(&self, _format: Format) -> f32 {
        0.0
    }

    fn allocate(&self, shape: Shape, format: Format) -> Result<Self::Matrix, Error>;

    /// `rows` has the format that the matrix was allocated with.
    fn write_rows(&self, matrix: &mut Self::Matrix, first_row: usize, rows: Rows<'_>);

    fn assemble(self, spec: Spec, weights: Weights<Self::Matrix>) -> Result<Self::Backend, Error>;

    /// Fits the backend's kernels to this device, and returns their times if it took any. With
    /// `is_forced` it takes them whatever the store holds. Nothing else may use the device
    /// meanwhile.
    async fn tune(
        &self,
        _backend: &mut Self::Backend,
        _store: &impl TuningStore,
        _is_forced: bool,
    ) -> Result<Option<Tuned>, Error> {
        Ok(None)
    }
}

/// Keeps what tuning found, under keys of hexadecimal digits. What it cannot keep is measured
/// again, so it has no errors.
pub trait TuningStore {
    async fn recall(&self, key: &str) -> Option<String>;

    async fn remember(&self, key: &str, choice: &str);
}

/// One sequence's share of a forward pass.
pub struct SequenceInput<'a, Cache> {
    /// It grows to hold `tokens`.
    pub cache: &'a mut Cache,
    pub tokens: &'a [TokenId],
    /// How many of the last positions give a row of output. The others skip the vocabulary
    /// projection.
    pub outputs: usize,
}

impl<'a, Cache> SequenceInput<'a, Cache> {
    /// Each text with a cache of its own, and an output for every token.
    pub fn whole(texts: &[&'a [TokenId]], caches: &'a mut [Cache]) -> Vec<Self> {
        let input = |(&tokens, cache): (&&'a [TokenId], _)| Self {
            cache,
            tokens,
            outputs: tokens.len(),
        };
        texts.iter().zip(caches).map(input).collect()
    }
}

/// The most tokens of a tree in one pass. Their logits are its memory.
pub const TREE_TOKENS: usize = 64;

/// The runs of a tree's positions that follow on from each other. Each has its first position, and
/// its places in the list.
pub fn branches(positions: &[usize]) -> impl Iterator<Item = (usize, Range<usize>)> {
    let mut end = 0;
    positions
        .chunk_by(|one, next| one + 1 == *next)
        .map(move |run| {
            end += run.len();
            (run[0], end - run.len()..end)
        })
}

/// Takes tokens as a backend picks them.
pub trait TokenSink {
    /// Returns whether more are wanted. With no tokens, it only lets the sink fail.
    async fn accept(&mut self, tokens: &[TokenId]) -> Result<bool, Error>;

    /// Whether the run is made for its speed, so that more work is worth a truer figure.
    fn is_timed(&self) -> bool {
        false
    }

    /// The decode speed, where the tokens' arrival does not show it.
    fn set_rate(&mut self, _tokens_per_s: f64) {}
}

/// Lets other work in. Its error ends the pass that called it, which then has changed no cache
/// but a recurrent one. `Backend::restore` mends that.
pub type Pause = Rc<dyn Fn() -> Pin<Box<dyn Future<Output = Result<(), Error>>>>>;

/// A model on a processor.
pub trait Backend {
    /// The keys and values of one sequence. It starts empty, and grows with its tokens.
    type Cache: Default;

    /// The most tokens of a prompt that it is given at once. The listener can stop the lane between
    /// those.
    const PREFILL_TOKENS: usize = 64;

    fn spec(&self) -> &Spec;

    fn sizes(&self) -> Sizes {
        self.spec().sizes
    }

    fn weight_bytes(&self) -> u64;

    /// Returns how many of the host's threads it now computes on. Its results do not depend on
    /// that.
    fn set_threads(&mut self, _threads: usize) -> usize {
        1
    }

    /// The backend calls it now and then during a pass over several tokens.
    fn set_pause(&mut self, _pause: Pause) {}

    /// Reads the weights that a token reads, this many times, computes nothing, and returns their
    /// bytes. `None` if it has no such pass.
    async fn read_weights(&self, _passes: usize) -> Result<Option<u64>, Error> {
        Ok(None)
    }

    /// Makes the multiplications of one of a prompt's tokens, this many times, and reads no weight.
    /// Returns whether it can.
    fn multiply_without_reading(&self, _tokens: usize) -> bool {
        false
    }

    /// From now on a token goes through this many experts, which are at most as many as at first.
    fn set_experts(&mut self, count: usize);

    /// The experts that a new sequence's tokens go through: by sparse layer, then by token, the
    /// best first.
    async fn routes(&mut self, _tokens: &[TokenId]) -> Result<Vec<Vec<u8>>, Error> {
        Err(Error::Unsupported(
            "a record of its experts on this backend".into(),
        ))
    }

    /// One pass of a masked model over a whole text. Its tokens come in any order, each with its
    /// position, and the last `outputs` give logits. Those are at most `Strategy::MAX_BLOCK`.
    async fn run_masked(
        &mut self,
        _tokens: &[TokenId],
        _positions: &[usize],
        _outputs: usize,
    ) -> Result<Vec<f32>, Error> {
        Err(Error::Unsupported("a masked pass on this backend".into()))
    }

    /// Runs part of a tree of continuations, and returns the logits after each token. The tokens
    /// come depth first, each with its position, so that each follows the latest one with the
    /// position before its own. They are at most `TREE_TOKENS`. The cache then holds the path to the
    /// last. It is not for a recurrent model, whose cache cannot go back to a fork.
    async fn run_tree(
        &mut self,
        cache: &mut Self::Cache,
        tokens: &[TokenId],
        positions: &[usize],
    ) -> Result<Vec<f32>, Error> {
        let mut rows = Vec::new();
        for (start, places) in branches(positions) {
            self.restore(cache, start);
            let input = SequenceInput {
                cache,
                outputs: places.len(),
                tokens: &tokens[places],
            };
            rows.extend(self.run(&mut [input], Output::Logits).await?);
        }
        Ok(rows)
    }

    /// One pass of a model that gives states, over several whole texts. It returns a state for each
    /// of their tokens, which together fit in the context.
    async fn encode(&mut self, texts: &[&[TokenId]]) -> Result<Vec<f32>, Error> {
        let mut caches: Vec<Self::Cache> = texts.iter().map(|_| Default::default()).collect();
        self.run(
            &mut SequenceInput::whole(texts, &mut caches),
            Output::States,
        )
        .await
    }

    /// Its vocabulary projection, if it can screen that.
    fn projection(&mut self) -> Option<Projection<'_>> {
        None
    }

    /// New caches keep their keys and values in this precision. No earlier cache may be used again.
    /// Returns whether it can.
    fn set_kv(&mut self, _precision: KvPrecision) -> bool {
        false
    }

    /// Of a model that has one.
    fn field_head(&self) -> Option<&FieldHead> {
        None
    }

    /// `None` unless it runs on a GPU.
    fn dispatches_per_token(&self) -> Option<usize> {
        None
    }

    /// A copy that goes on by itself.
    fn fork(&mut self, cache: &Self::Cache) -> Result<Self::Cache, Error>;

    /// Saves the cache as it is now, so that `restore` can come back to it. Only a mixer that
    /// overwrites its state, as a recurrence does, has work here: attention and convolutions
    /// keep a row for every position.
    fn save(&mut self, _cache: &mut Self::Cache) -> Result<(), Error> {
        Ok(())
    }

    /// Takes the cache back to the latest state that it still has of its first `tokens` tokens, and
    /// returns how many tokens it then holds. The caller runs the others again.
    fn restore(&mut self, cache: &mut Self::Cache, tokens: usize) -> usize;

    /// All that a cache holds, if the backend can give that. Past its tokens it can have what it
    /// held earlier.
    async fn export(&mut self, _cache: &Self::Cache) -> Result<Option<Vec<u8>>, Error> {
        Ok(None)
    }

    /// The cache of this many tokens that `export` gave these bytes for, unless they do not fit.
    fn import(&mut self, _bytes: &[u8], _tokens: usize) -> Option<Self::Cache> {
        None
    }

    /// From now on adds `bias`, one value per token, to every row of logits.
    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error>;

    /// Swaps these matrices, and their biases, with a backend that has the same spec.
    fn swap_part(&mut self, other: &mut Self, part: Part);

    /// Runs every input, and replaces `rows` with their output rows in order.
    async fn run_into(
        &mut self,
        inputs: &mut [SequenceInput<'_, Self::Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error>;

    async fn run(
        &mut self,
        inputs: &mut [SequenceInput<'_, Self::Cache>],
        output: Output,
    ) -> Result<Vec<f32>, Error> {
        let mut rows = Vec::new();
        self.run_into(inputs, output, &mut rows)
            .await
            .map(|()| rows)
    }

    /// Runs `tokens`, then picks up to `limit` more, each from the ones before. The cache
    /// may afterwards hold tokens that the sink did not want.
    ///
    /// A backend that is far from the host overrides this to sample where its logits are, unless
    /// the sampler is guided.
    async fn decode(
        &mut self,
        cache: &mut Self::Cache,
        tokens: &[TokenId],
        sampler: Sampler,
        limit: usize,
        sink: &mut impl TokenSink,
    ) -> Result<(), Error> {
        decode_on_host(self, cache, tokens, sampler, limit, sink).await
    }

    /// Like `decode`, but it may pick only among the token ids of the `shortlist`, where that is
    /// faster.
    async fn draft(
        &mut self,
        cache: &mut Self::Cache,
        tokens: &[TokenId],
        sampler: Sampler,
        _shortlist: Vec<Range<usize>>,
        limit: usize,
    ) -> Result<Vec<TokenId>, Error> {
        let mut draft = Vec::new();
        self.decode(cache, tokens, sampler, limit, &mut draft)
            .await
            .map(|()| draft)
    }
}

/// `Backend::decode`, with each row of logits brought to the sampler.
pub async fn decode_on_host<B: Backend + ?Sized>(
    backend: &mut B,
    cache: &mut B::Cache,
    tokens: &[TokenId],
    mut sampler: Sampler,
    limit: usize,
    sink: &mut impl TokenSink,
) -> Result<(), Error> {
    let pick = |_: &mut B, logits: &mut [f32]| sampler.pick(logits);
    decode_by(backend, cache, tokens, (Output::Logits, pick), limit, sink).await
}

/// `Backend::decode`, where `pick` makes a token of each pass's `output`.
pub(crate) async fn decode_by<B: Backend + ?Sized>(
    backend: &mut B,
    cache: &mut B::Cache,
    tokens: &[TokenId],
    (output, mut pick): (
        Output,
        impl FnMut(&mut B, &mut [f32]) -> Result<TokenId, Error>,
    ),
    limit: usize,
    sink: &mut impl TokenSink,
) -> Result<(), Error> {
    let mut picked = [TokenId(0)];
    let mut row = Vec::new();
    for count in 0..limit {
        let input = SequenceInput {
            cache,
            tokens: if count == 0 { tokens } else { &picked },
            outputs: 1,
        };
        backend.run_into(&mut [input], output, &mut row).await?;
        picked = [pick(backend, &mut row)?];
        if !sink.accept(&picked).await? {
            break;
        }
    }
    Ok(())
}

impl TokenSink for Vec<TokenId> {
    async fn accept(&mut self, tokens: &[TokenId]) -> Result<bool, Error> {
        self.extend_from_slice(tokens);
        Ok(true)
    }
}
