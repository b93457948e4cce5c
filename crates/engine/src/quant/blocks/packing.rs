//! Puts a coded format's block together, as `Coding::parts` takes it apart.

use super::coded::{Coding, Parts};

/// The inverse of `add_fields` in `coded.rs`.
fn put_fields(codes: &[u8], bytes: &mut [u8], width: usize, stretch: usize, shift: usize) {
    for (codes, bytes) in codes
        .chunks(stretch * 8 / width)
        .zip(bytes.chunks_mut(stretch))
    {
        for (field, codes) in codes.chunks(stretch).enumerate() {
            for (byte, code) in bytes.iter_mut().zip(codes) {
                *byte |= ((code >> shift) & ((1 << width) - 1)) << (field * width)
            }
        }
    }
}

fn put_six_bit_multiples(multiples: &[u8], packed: &mut [u8]) {
    for (index, &multiple) in multiples[..16].iter().enumerate() {
        let run = index / 2;
        let which = index % 2;
        if run < 4 {
            packed[which * 4 + run] |= multiple;
        } else {
            packed[which * 4 + run % 4] |= multiple >> 4 << 6;
            packed[run + 4] |= (multiple & 15) << (which * 4);
        }
    }
}

/// Puts a block's codes and its multiples into its bytes, which are zeros but for its scale and its
/// offset.
pub type Pack = fn(codes: &[u8], multiples: &[u8], block: &mut [u8]);

/// The low four bits of each code, at the block's end.
pub fn nibbles(codes: &[u8], _: &[u8], block: &mut [u8]) {
    let start = block.len() - codes.len() / 2;
    put_fields(codes, &mut block[start..], 4, 16, 0);
}

pub fn five_bits(codes: &[u8], multiples: &[u8], block: &mut [u8]) {
    let end = block.len() - codes.len() / 2;
    put_fields(codes, &mut block[end - 4..end], 1, 1, 4);
    nibbles(codes, multiples, block);
}

pub fn iq4_xs(codes: &[u8], multiples: &[u8], block: &mut [u8]) {
    let raised: [u8; 8] = std::array::from_fn(|run| multiples[run].wrapping_add(32));
    put_fields(&raised, &mut block[4..8], 4, 1, 0);
    put_fields(&raised, &mut block[2..4], 2, 1, 4);
    nibbles(codes, multiples, block);
}

pub fn q4_k(codes: &[u8], multiples: &[u8], block: &mut [u8]) {
    let start = block.len() - codes.len() / 2;
    put_six_bit_multiples(multiples, &mut block[4..16]);
    put_fields(codes, &mut block[start..], 4, 32, 0);
}

pub fn q5_k(codes: &[u8], multiples: &[u8], block: &mut [u8]) {
    put_fields(codes, &mut block[16..48], 1, 32, 4);
    q4_k(codes, multiples, block);
}

pub fn q6_k(codes: &[u8], multiples: &[u8], block: &mut [u8]) {
    put_fields(codes, &mut block[..128], 4, 64, 0);
    put_fields(codes, &mut block[128..192], 2, 32, 4);
    block[192..208].copy_from_slice(&multiples[..16]);
}

/// Writes one coded format.
#[derive(Clone, Copy)]
pub struct Packer {
    pub coding: &'static Coding,
    pub(crate) block_bytes: usize,
    pub(crate) pack: Pack,
}

impl Packer {
    /// The values of a block.
    fn block(self) -> usize {
        self.coding.run * self.coding.runs
    }

    /// Rounds each value of a row by itself.
    pub fn encode(self, values: &[f32], importance: &[f32], out: &mut [u8]) {
        let blocks = values
            .chunks(self.block())
            .zip(importance.chunks(self.block()));
        for ((values, importance), out) in blocks.zip(out.chunks_mut(self.block_bytes)) {
            self.pack(&self.round_block(values, importance), out);
        }
    }

    fn round_block(self, values: &[f32], importance: &[f32]) -> Parts {
        let coding = self.coding;
        let mut parts = coding.begin_block(values, importance);
        let runs = values.chunks(coding.run).zip(importance.chunks(coding.run));
        for (run, (values, importance)) in runs.enumerate() {
            let grid = coding.fit_run(&mut parts, run, values, importance);
            for (code, &value) in parts.codes[run * coding.run..].iter_mut().zip(values) {
                (*code, _) = grid.nearest(value);
            }
        }
        parts
    }

    pub fn pack(self, parts: &Parts, block: &mut [u8]) {
        block.fill(0);
        block[self.coding.scale_at..][..2].copy_from_slice(&parts.scale.to_le_bytes());
        if let Some(at) = self.coding.offset_at {
            let offset = if self.coding.runs > 1 {
                -parts.offset
            } else {
                parts.offset
            };
            block[at..][..2].copy_from_slice(&offset.to_le_bytes());
        }
        (self.pack)(
            &parts.codes[..self.block()],
            bytemuck::cast_slice(&parts.multiples),
            block,
        );
    }
}

#[cfg(test)]
mod tests {
    use crate::Format;

    #[test]
    fn any_block_is_put_together_as_it_was() {
        let mut random = fastrand::Rng::with_seed(2);
        for format in Format::ALL.repeat(50) {
            let Some(packer) = format.packer() else {
                continue;
            };
            let known: Vec<u8> = (0..format.block_bytes()).map(|_| random.u8(..)).collect();
            let mut found = vec![0xff; known.len()];
            packer.pack(&packer.coding.parts(&known), &mut found);
            assert_eq!(found, known, "{format}");
        }
    }
}
