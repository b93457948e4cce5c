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
    /// Of a token in gated attention: one for each head, or one for each value of a head.
    pub attention_gates: usize,
    pub recurrent: RecurrentSizes,
}

/// Of a recurrent mixer. They are 0 in a model that has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecurrentSizes {
    /// Each has a state. Head `h` takes the query and the key of head `h % key_heads`.
    pub heads: usize,
    pub key_heads: usize,
    /// Of a query, a key and a value alike.
    pub head_width: usize,
    /// The positions that the convolution before it reads, its own included.
    pub taps: usize,
}

impl RecurrentSizes {
    pub const NONE: Self = Self {
        heads: 0,
        key_heads: 0,
        head_width: 0,
        taps: 0,
    };

    /// The length of a token's queries, and of its keys.
    pub fn key_width(self) -> usize {
        self.key_heads * self.head_width
    }

    pub fn value_width(self) -> usize {
        self.heads * self.head_width
    }

    /// What is convolved: the queries, the keys and the values.
    pub fn channels(self) -> usize {
        2 * self.key_width() + self.value_width()
    }

    /// The channels, the result's gates, each head's strength, and each head's time step.
    pub fn input_width(self) -> usize {
        self.channels() + self.value_width() + 2 * self.heads
    }

    /// Where a head's query, key and value start among the channels.
    pub fn starts(self, head: usize) -> [usize; 3] {
        let query = head % self.key_heads * self.head_width;
        let value = 2 * self.key_width() + head * self.head_width;
        [query, self.key_width() + query, value]
    }

    /// What a head keeps, in values: a square state, and its convolution's latest inputs.
    pub fn head_state(self) -> usize {
        self.head_width * (self.head_width + 3 * self.taps)
    }

    fn check(self, file: &str) -> Result<(), Error> {
        if self == Self::NONE {
            return Ok(());
        }
        check_ranges(&[
            ("count of recurrent heads", self.heads, 128),
            (
                "recurrent head width",
                self.head_width,
                Sizes::MAX_HEAD_WIDTH,
            ),
            ("convolution length", self.taps, 16),
        ])?;
        if !self.head_width.is_multiple_of(16) {
            let what = "a recurrent head width that is no multiple of 16";
            return Err(Error::Unsupported(what.into()));
        }
        if !self.heads.is_multiple_of(self.key_heads) {
            let cause = "its recurrent key heads do not divide its value heads";
            return Err(Error::bad_file(file, cause));
        }
        Ok(())
    }
}

/// Each size has a name and a limit.
fn check_ranges(sizes: &[(&str, usize, usize)]) -> Result<(), Error> {
    for &(name, size, limit) in sizes {
        if !(1..=limit).contains(&size) {
            return Err(Error::Unsupported(format!(
                "a {name} of {size} (the range is 1 to {limit})"
            )));
        }
    }
    Ok(())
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

    /// The limits keep every product of two sizes within 32 bits.
    pub(super) fn check(&self, file: &str) -> Result<(), Error> {
        check_ranges(&[
            ("vocabulary size", self.vocabulary, 300_000),
            ("context", self.context, Self::MAX_CONTEXT),
            ("width", self.width, 8192),
            ("feed-forward width", self.hidden, 32_768),
            ("layer count", self.layers, 128),
            ("head count", self.heads, 128),
            ("head width", self.head_width, Self::MAX_HEAD_WIDTH),
        ])?;
        self.recurrent.check(file)?;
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
