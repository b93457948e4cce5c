//! The shapes that the kernels come in. No one of them is the fastest on every maker's GPU.

use photofinish_engine::MatrixKind;

/// A shape of `matvec.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matvec {
    pub threads: usize,
    /// Of each thread. More share each load of the input, and fewer leave more threads for a small matrix.
    pub rows: usize,
    /// The threads that share a row. At least `rows`.
    pub slices: usize,
    /// Whether each workgroup repeats the norm before the matrix, or that has a dispatch of its own.
    pub fuses_norm: bool,
}

impl Matvec {
    /// A wider row, with the sums, would not fit in the 16 kB of workgroup memory that WebGPU promises.
    pub const MAX_FUSED_WIDTH: usize = 2048;

    pub fn group_rows(self) -> usize {
        self.threads / self.slices * self.rows
    }
}

pub const MATVECS: [Matvec; 6] = [
    Matvec { threads: 128, rows: 2, slices: 8, fuses_norm: true },
    Matvec { threads: 128, rows: 2, slices: 16, fuses_norm: true },
    Matvec { threads: 256, rows: 1, slices: 32, fuses_norm: true },
    Matvec { threads: 256, rows: 4, slices: 8, fuses_norm: true },
    Matvec { threads: 64, rows: 4, slices: 8, fuses_norm: false },
    Matvec { threads: 128, rows: 2, slices: 16, fuses_norm: false },
];

/// A shape of `matmul.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: usize,
    pub tokens: usize,
}

/// For a pass whose tokens it has room for, whichever tile was chosen for full ones.
pub const SHORT_TILE: Tile = Tile { rows: 32, tokens: 16 };
pub const TILES: [Tile; 3] = [Tile { rows: 64, tokens: 32 }, Tile { rows: 64, tokens: 64 }, SHORT_TILE];

/// A shape of `attention.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attention {
    /// At least a quarter of the widest head.
    pub threads: usize,
}

impl Attention {
    /// The positions that one workgroup takes at a stretch. A longer context is split among several.
    pub fn span(self) -> usize {
        2 * self.threads
    }
}

pub const ATTENTIONS: [Attention; 3] =
    [Attention { threads: 64 }, Attention { threads: 128 }, Attention { threads: 256 }];

/// The work that gets a variant of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// These matrices, with one token. The gate goes with `Up`, whose shape it has.
    Matvec(MatrixKind),
    Prefill,
    Attention,
}

impl Workload {
    pub const ALL: [Self; 7] = [
        Self::Matvec(MatrixKind::Vocabulary),
        Self::Matvec(MatrixKind::Qkv),
        Self::Matvec(MatrixKind::AttentionOut),
        Self::Matvec(MatrixKind::Up),
        Self::Matvec(MatrixKind::Down),
        Self::Prefill,
        Self::Attention,
    ];

    pub fn variants(self) -> usize {
        match self {
            Self::Matvec(_) => MATVECS.len(),
            Self::Prefill => TILES.len(),
            Self::Attention => ATTENTIONS.len(),
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Matvec(kind) => format!("{kind:?}"),
            other => format!("{other:?}"),
        }
    }

    pub fn variant_name(self, variant: usize) -> String {
        match self {
            Self::Matvec(_) => {
                let Matvec { threads, rows, slices, fuses_norm } = MATVECS[variant];
                format!("{threads} threads, {rows} rows, {slices} slices{}", if fuses_norm { "" } else { ", unfused" })
            }
            Self::Prefill => format!("{} rows × {} tokens", TILES[variant].rows, TILES[variant].tokens),
            Self::Attention => format!("{} threads", ATTENTIONS[variant].threads),
        }
    }

    fn index(self) -> usize {
        Self::ALL.iter().position(|&listed| listed == self).unwrap_or(0)
    }
}

/// A variant for each workload. The default is the first of each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tuning([usize; Workload::ALL.len()]);

impl Tuning {
    /// Between them, these have every variant of every workload.
    pub fn covering() -> impl Iterator<Item = Self> {
        let most = Workload::ALL.map(Workload::variants).into_iter().max().unwrap_or(0);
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
        MATVECS[self.variant(Workload::Matvec(kind))]
    }

    pub(crate) fn tile(self, tokens: usize) -> Tile {
        if tokens <= SHORT_TILE.tokens { SHORT_TILE } else { TILES[self.variant(Workload::Prefill)] }
    }

    pub(crate) fn attention(self) -> Attention {
        ATTENTIONS[self.variant(Workload::Attention)]
    }

    /// As it is stored: a digit for each workload.
    pub(crate) fn digits(self) -> String {
        self.0.map(|variant| variant.to_string()).concat()
    }

    pub(crate) fn from_digits(text: &str) -> Option<Self> {
        let variants: Vec<_> = text.chars().map(|digit| Some(digit.to_digit(10)? as usize)).collect::<Option<_>>()?;
        let tuning = Self(variants.try_into().ok()?);
        Workload::ALL.iter().all(|&workload| tuning.variant(workload) < workload.variants()).then_some(tuning)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_tuning_reads_back_and_a_damaged_one_is_refused() {
        Tuning::covering().for_each(|tuning| assert_eq!(Tuning::from_digits(&tuning.digits()), Some(tuning)));
        assert_eq!(["", "000000", "00000000", "0000003", "6000000", "00000é"].map(Tuning::from_digits), [None; 6]);
    }
}
