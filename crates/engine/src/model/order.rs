//! How a file's order of values differs from a backend's.
//!
//! Rows are put in order as they are loaded, so that every family runs on the same kernels.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowOrder {
    Same,
    /// Stored as `[columns, rows]`, which is how GPT-2's Conv1D layers keep their weights.
    Transposed,
    /// In heads of this width, the two rows that rotate together lie side by side, not half a head
    /// apart.
    Paired(usize),
    Narrow(NarrowRotation),
    /// The same, in this many heads that each have their query and then their gates. A backend has
    /// all the gates first.
    NarrowWithGates(NarrowRotation, usize),
    Grouped(Grouping),
    /// The same of each row's columns.
    GroupedColumns(Grouping),
}

/// The rows that turn come first in their head, and the two of a pair are `pairs` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NarrowRotation {
    pub head_width: usize,
    pub pairs: usize,
}

impl NarrowRotation {
    fn stored(self, row: usize) -> usize {
        let half = self.head_width / 2;
        match row % self.head_width {
            at if (self.pairs..half).contains(&at) => row + self.pairs,
            at if (half..half + self.pairs).contains(&at) => row - half + self.pairs,
            _ => row,
        }
    }
}

/// Recurrent heads that share a key are neighbours. In a backend, the keys take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grouping {
    /// The row that the heads start at, and the rows of each.
    pub first: usize,
    pub rows: usize,
    pub heads: usize,
    pub key_heads: usize,
}

impl Grouping {
    pub fn stored(self, row: usize) -> usize {
        let Some(at) = row.checked_sub(self.first) else {
            return row;
        };
        let head = at / self.rows;
        let stored = head % self.key_heads * (self.heads / self.key_heads) + head / self.key_heads;
        self.first + stored * self.rows + at % self.rows
    }
}

impl RowOrder {
    /// Where the file has a backend's row.
    pub fn stored_row(self, row: usize) -> usize {
        match self {
            Self::Same | Self::Transposed | Self::GroupedColumns(_) => row,
            Self::Paired(width) => {
                row / width * width + row % (width / 2) * 2 + row % width / (width / 2)
            }
            Self::Narrow(rotation) => rotation.stored(row),
            Self::NarrowWithGates(rotation, heads) => {
                let width = rotation.head_width;
                match row.checked_sub(heads * width) {
                    None => row + (row / width + 1) * width,
                    Some(query) => rotation.stored(query) + query / width * width,
                }
            }
            Self::Grouped(grouping) => grouping.stored(row),
        }
    }

    /// A whole tensor of this many rows, in a backend's order. `columns` is the length of a row.
    pub fn arrange(self, bytes: &[u8], rows: usize, columns: usize) -> Vec<u8> {
        let stored: Vec<_> = bytes.chunks(bytes.len() / rows).collect();
        let mut arranged = Vec::with_capacity(bytes.len());
        for row in (0..rows).map(|row| stored[self.stored_row(row)]) {
            let Self::GroupedColumns(grouping) = self else {
                arranged.extend_from_slice(row);
                continue;
            };
            // Only files of floats have this order.
            let size = row.len() / columns;
            for first in (0..columns).step_by(grouping.rows) {
                let start = grouping.stored(first) * size;
                arranged.extend_from_slice(&row[start..][..grouping.rows * size]);
            }
        }
        arranged
    }
}
