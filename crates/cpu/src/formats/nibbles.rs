//! How a unit keeps 4-bit codes.

use bytemuck::{Pod, Zeroable};
use photofinish_engine::blocks::{pack_nibbles, unpack_nibbles};

use super::blocked::COLUMNS;
use crate::simd::SIMD_WIDTH;

/// A unit's 4-bit codes come in this many groups of four pairs of columns.
const GROUPS: usize = COLUMNS / 8;

/// 4-bit codes by group, then by row. Nibble `n` of a row's two words has the group's pair `n`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Nibbles(pub [[[i16; 2]; SIMD_WIDTH]; GROUPS]);

impl Nibbles {
    /// `flip` is the bits that are stored inverted.
    pub fn put(&mut self, row: usize, packed: &[u8; COLUMNS / 2], flip: i16) {
        for (words, codes) in self.0.iter_mut().zip(unpack_nibbles(packed).as_chunks::<8>().0) {
            let word =
                |side: usize| (0..4).fold(0, |word, pair| word | i16::from(codes[pair * 2 + side]) << (pair * 4));
            words[row] = [word(0) ^ flip, word(1) ^ flip];
        }
    }

    pub fn get(&self, row: usize, flip: i16) -> [u8; COLUMNS / 2] {
        let code = |column: usize| ((self.0[column / 8][row][column % 2] ^ flip) >> (column % 8 / 2 * 4)) as u8 & 15;
        pack_nibbles(std::array::from_fn(code))
    }
}
