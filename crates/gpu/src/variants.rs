//! The shapes that the kernels come in. No one of them is the fastest on every maker's GPU.

use photofinish_engine::MatrixKind;

/// A shape of `matvec.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matvec {
    pub threads: usize,
    /// Of each thread. More share each load of the input, and fewer leave more threads for a small
    /// matrix.
    pub rows: usize,
    /// The threads that share a row: 1, or a multiple of 4.
    pub slices: usize,
    /// Whether each workgroup repeats the norm before the matrix, or that has a dispatch of its
    /// own.
    pub fuses_norm: bool,
}

impl Matvec {
    /// A wider row, with the sums, would not fit in the 16 kB of workgroup memory that WebGPU
    /// promises.
    pub const MAX_FUSED_WIDTH: usize = 2048;
    /// The tokens that `matvec_batch.wgsl` multiplies with a weight that it has read.
    pub const BATCH_TOKENS: usize = 16;

    pub fn group_rows(self) -> usize {
        self.threads / self.slices * self.rows
    }

    /// The shape of `matvec_batch.wgsl` that gives the same bits, which depend only on the slices.
    pub fn for_batch(self) -> Self {
        Self {
            rows: self.rows.min(2),
            fuses_norm: false,
            ..self
        }
    }
}

pub const MATVECS: [Matvec; 9] = [
    Matvec {
        threads: 128,
        rows: 2,
        slices: 8,
        fuses_norm: true,
    },
    Matvec {
        threads: 128,
        rows: 2,
        slices: 16,
        fuses_norm: true,
    },
    Matvec {
        threads: 256,
        rows: 1,
        slices: 32,
        fuses_norm: true,
    },
    Matvec {
        threads: 256,
        rows: 4,
        slices: 8,
        fuses_norm: true,
    },
    Matvec {
        threads: 64,
        rows: 4,
        slices: 8,
        fuses_norm: false,
    },
    Matvec {
        threads: 128,
        rows: 2,
        slices: 16,
        fuses_norm: false,
    },
    // Safari and Firefox zero each workgroup's memory on one thread. These have 64 words of it, 32
    // and one.
    Matvec {
        threads: 64,
        rows: 1,
        slices: 8,
        fuses_norm: false,
    },
    Matvec {
        threads: 32,
        rows: 1,
        slices: 4,
        fuses_norm: false,
    },
    Matvec {
        threads: 64,
        rows: 2,
        slices: 1,
        fuses_norm: false,
    },
];

/// A shape of `matmul.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: usize,
    pub tokens: usize,
    /// Whether its blocks go through workgroup memory. Otherwise it has none.
    pub is_staged: bool,
}

impl Tile {
    /// What a short tile has room for.
    pub const SHORT_TOKENS: usize = 16;

    /// For a few tokens, or for an expert, which gets only some.
    pub fn short(self) -> Self {
        Self {
            rows: if self.is_staged { 32 } else { self.rows },
            tokens: Self::SHORT_TOKENS,
            ..self
        }
    }
}

pub const TILES: [Tile; 4] = [
    Tile {
        rows: 64,
        tokens: 32,
        is_staged: true,
    },
    Tile {
        rows: 64,
        tokens: 64,
        is_staged: true,
    },
    Tile {
        rows: 32,
        tokens: 16,
        is_staged: true,
    },
    Tile {
        rows: 64,
        tokens: 16,
        is_staged: false,
    },
];

/// A shape of `attention.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attention {
    /// At least a quarter of the widest head.
    pub threads: usize,
    /// The positions that one workgroup takes at a stretch. A longer context is split among
    /// several.
    pub span: usize,
}

pub const ATTENTIONS: [Attention; 4] = [
    Attention {
        threads: 64,
        span: 128,
    },
    Attention {
        threads: 128,
        span: 256,
    },
    Attention {
        threads: 256,
        span: 128,
    },
    Attention {
        threads: 256,
        span: 512,
    },
];

/// The work that gets a variant of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// These matrices and those of like shape, with one token.
    Matvec(MatrixKind),
    Prefill,
    Attention,
    /// A prompt of up to so many tokens, in tiles or as a batch.
    ShortPrompt(usize),
}

/// The second variant of a short prompt.
const AS_BATCH: usize = 1;

impl Workload {
    /// The first so many of all. The others are timed on the variants that these have got.
    pub const KERNELS: usize = 7;

    pub const ALL: [Self; 9] = [
        Self::Matvec(MatrixKind::Vocabulary),
        Self::Matvec(MatrixKind::Qkv),
        Self::Matvec(MatrixKind::AttentionOut),
        Self::Matvec(MatrixKind::Up),
        Self::Matvec(MatrixKind::Down),
        Self::Prefill,
        Self::Attention,
        Self::ShortPrompt(32),
        Self::ShortPrompt(96),
    ];

    /// That of one token through a matrix of this kind.
    pub fn of(kind: MatrixKind) -> Self {
        Self::Matvec(match kind {
            MatrixKind::ConvolutionIn | MatrixKind::RecurrenceIn => MatrixKind::Qkv,
            MatrixKind::ConvolutionOut | MatrixKind::RecurrenceOut | MatrixKind::HeadTransform => {
                MatrixKind::AttentionOut
            }
            MatrixKind::Gate => MatrixKind::Up,
            listed => listed,
        })
    }

    pub fn variants(self) -> usize {
        match self {
            Self::Matvec(_) => MATVECS.len(),
            Self::Prefill => TILES.len(),
            Self::Attention => ATTENTIONS.len(),
            Self::ShortPrompt(_) => 2,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Matvec(kind) => format!("{kind:?}"),
            Self::ShortPrompt(tokens) => format!("Up to {tokens} tokens"),
            other => format!("{other:?}"),
        }
    }

    pub fn variant_name(self, variant: usize) -> String {
        match self {
            Self::Matvec(_) => {
                let Matvec {
                    threads,
                    rows,
                    slices,
                    fuses_norm,
                } = MATVECS[variant];
                format!(
                    "{threads} threads, {rows} rows, {slices} slices{}",
                    if fuses_norm { "" } else { ", unfused" }
                )
            }
            Self::Prefill => {
                let Tile {
                    rows,
                    tokens,
                    is_staged,
                } = TILES[variant];
                format!(
                    "{rows} rows × {tokens} tokens{}",
                    if is_staged { "" } else { ", direct" }
                )
            }
            Self::Attention => {
                let Attention { threads, span } = ATTENTIONS[variant];
                format!("{threads} threads, {span} positions")
            }
            Self::ShortPrompt(_) if variant == AS_BATCH => "as a batch".into(),
            Self::ShortPrompt(_) => "in tiles".into(),
        }
    }

    fn index(self) -> usize {
        Self::ALL
            .iter()
            .position(|&listed| listed == self)
            .unwrap_or(0)
    }
}

/// A variant for each workload. The default is the first of each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tuning([usize; Workload::ALL.len()]);

impl Tuning {
    /// Between them, these have every variant of every workload.
    pub fn covering() -> impl Iterator<Item = Self> {
        let most = Workload::ALL
            .map(Workload::variants)
            .into_iter()
            .max()
            .unwrap_or(0);
        (0..most).map(|variant| Self(Workload::ALL.map(|workload| variant % workload.variants())))
    }

    pub(crate) fn with(mut self, workload: Workload, variant: usize) -> Self {
        self.0[workload.index()] = variant;
        self
    }

    pub(crate) fn variant(self, workload: Workload) -> usize {
        self.0[workload.index()]
    }

    pub(crate) fn matvec(self, kind: MatrixKind) -> Matvec {
        MATVECS[self.variant(Workload::of(kind))]
    }

    pub(crate) fn tile(self) -> Tile {
        TILES[self.variant(Workload::Prefill)]
    }

    pub(crate) fn attention(self) -> Attention {
        ATTENTIONS[self.variant(Workload::Attention)]
    }

    /// The longest prompt whose matrices go as a batch.
    pub(crate) fn batched_tokens(self) -> usize {
        let batched = |workload| match workload {
            Workload::ShortPrompt(tokens) if self.variant(workload) == AS_BATCH => tokens,
            _ => 0,
        };
        Workload::ALL.map(batched).into_iter().fold(0, usize::max)
    }

    /// The same kernels, with every prompt in tiles.
    pub(crate) fn all_tiled(mut self) -> Self {
        self.0[Workload::KERNELS..].fill(0);
        self
    }

    /// As it is stored: a digit for each workload.
    pub(crate) fn digits(self) -> String {
        self.0.map(|variant| variant.to_string()).concat()
    }

    pub(crate) fn from_digits(text: &str) -> Option<Self> {
        let variants: Vec<_> = text
            .chars()
            .map(|digit| Some(digit.to_digit(10)? as usize))
            .collect::<Option<_>>()?;
        let tuning = Self(variants.try_into().ok()?);
        Workload::ALL
            .iter()
            .all(|&workload| tuning.variant(workload) < workload.variants())
            .then_some(tuning)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_tuning_reads_back_and_a_damaged_one_is_refused() {
        for tuning in Tuning::covering() {
            assert_eq!(Tuning::from_digits(&tuning.digits()), Some(tuning));
        }
        assert_eq!(
            [
                "",
                "00000000",
                "0000000000",
                "000000002",
                "900000000",
                "0000000é"
            ]
            .map(Tuning::from_digits),
            [None; 6]
        );
    }
}
