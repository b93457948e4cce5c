//! The sizes of a model, and their limits.

use crate::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    pub vocabulary: usize,
    /// The most tokens in a sequence.
    pub context: usize,
    /// The length of the residual stream.
    pub width: usize,
    /// The length of the feed-forward block's inner vector, or of one expert's.
    pub hidden: usize,
    pub layers: usize,
    pub heads: usize,
    /// Consecutive query heads share a key and value head when there are fewer of these.
    pub kv_heads: usize,
    pub head_width: usize,
    /// In a sparse layer: all experts, and those that one token goes through. Both are 0 in a
    /// dense model.
    pub experts: usize,
    pub active_experts: usize,
}

impl Sizes {
    /// The quantized formats' kernels take this many columns at a time.
    pub const COLUMN_STEP: usize = 32;
    /// A model with rotary positions and a longer context is given this one.
    pub const MAX_CONTEXT: usize = 131_072;
    pub const MAX_HEAD_WIDTH: usize = 256;
    pub const MAX_EXPERTS: usize = 128;

    /// The length of a token's queries, over all heads.
    pub fn query_width(&self) -> usize {
        self.heads * self.head_width
    }

    /// The length of a token's keys, and of its values.
    pub fn kv_width(&self) -> usize {
        self.kv_heads * self.head_width
    }

    pub fn qkv_width(&self) -> usize {
        self.query_width() + 2 * self.kv_width()
    }

    /// The room that a cache takes when it has to hold this many tokens, so that it seldom has to
    /// grow.
    pub fn capacity_for(&self, tokens: usize) -> usize {
        (tokens + tokens / 2)
            .next_multiple_of(64)
            .min(self.context)
            .max(tokens)
    }

    /// The most memory for the caches of a batch. It leaves a browser's 4 GB room for the weights.
    pub const BATCH_BYTES: u64 = 2_000_000_000;

    /// Fails if this many sequences of this many tokens need more than `room` bytes.
    pub(crate) fn check_batch(
        &self,
        sequences: usize,
        tokens: usize,
        room: u64,
    ) -> Result<(), Error> {
        let bytes = [
            sequences,
            tokens,
            self.layers,
            2 * self.kv_width(),
            size_of::<f32>(),
        ]
        .iter()
        .map(|&size| size as u64)
        .product::<u64>();
        let [needed, free] = [bytes.div_ceil(1_000_000), room / 1_000_000];
        if bytes > room {
            Err(Error::BatchTooLarge {
                sequences,
                tokens,
                needed,
                free,
            })
        } else {
            Ok(())
        }
    }

    /// The limits keep every product of two sizes within 32 bits.
    pub(super) fn check(&self, file: &str) -> Result<(), Error> {
        for (name, size, limit) in [
            ("vocabulary size", self.vocabulary, 300_000),
            ("context", self.context, Self::MAX_CONTEXT),
            ("width", self.width, 8192),
            ("feed-forward width", self.hidden, 32_768),
            ("layer count", self.layers, 128),
            ("head count", self.heads, 128),
            ("head width", self.head_width, Self::MAX_HEAD_WIDTH),
        ] {
            if !(1..=limit).contains(&size) {
                return Err(Error::Unsupported(format!(
                    "a {name} of {size} (the range is 1 to {limit})"
                )));
            }
        }
        for (name, size) in [
            ("width", self.width),
            ("feed-forward width", self.hidden),
            ("head width", self.head_width),
        ] {
            if !size.is_multiple_of(8) {
                return Err(Error::Unsupported(format!(
                    "a {name} that is no multiple of 8"
                )));
            }
        }
        if self.experts > Self::MAX_EXPERTS {
            return Err(Error::Unsupported(format!(
                "{} experts (the limit is {})",
                self.experts,
                Self::MAX_EXPERTS
            )));
        }
        if !(self.experts.min(1)..=self.experts).contains(&self.active_experts) {
            let cause = format!(
                "it has {} experts, and {} for each token",
                self.experts, self.active_experts
            );
            return Err(Error::bad_file(file, cause));
        }
        if !self.heads.is_multiple_of(self.kv_heads) {
            return Err(Error::bad_file(
                file,
                "its key and value heads do not divide its heads",
            ));
        }
        Ok(())
    }
}
