//! Puts a coded format's block together, as `Coding::parts` takes it apart.

use super::coded::{Coding, Parts};
use crate::Format;

/// The inverse of `add_fields` in `coded.rs`.
fn put_fields(codes: &[u8], bytes: &mut [u8], width: usize, stretch: usize, shift: usize) {
    for (codes, bytes) in codes.chunks(stretch * 8 / width).zip(bytes.chunks_mut(stretch)) {
        for (field, codes) in codes.chunks(stretch).enumerate() {
            bytes
                .iter_mut()
                .zip(codes)
                .for_each(|(byte, code)| *byte |= ((code >> shift) & ((1 << width) - 1)) << (field * width));
        }
    }
}

fn put_six_bit_multiples(multiples: &[u8], packed: &mut [u8]) {
    for (index, &multiple) in multiples[..16].iter().enumerate() {
        let (run, which) = (index / 2, index % 2);
        if run < 4 {
            packed[which * 4 + run] |= multiple;
        } else {
            packed[which * 4 + run % 4] |= multiple >> 4 << 6;
            packed[run + 4] |= (multiple & 15) << (which * 4);
        }
    }
}

/// The coded formats that `pack` takes.
pub const PACKED: [Format; 8] = [
    Format::IQ4_XS,
    Format::Q4_K,
    Format::Q5_K,
    Format::Q6_K,
    Format::IQ4_NL,
    Format::Q4_1,
    Format::Q5_0,
    Format::Q5_1,
];

fn coding_of(format: Format) -> &'static Coding {
    format.coding().filter(|_| PACKED.contains(&format)).expect("only a format of PACKED is asked for")
}

/// Rounds each value of a row by itself.
pub fn encode(format: Format, values: &[f32], importance: &[f32], out: &mut [u8]) {
    let (coding, block) = (coding_of(format), format.block());
    for ((values, importance), out) in
        values.chunks(block).zip(importance.chunks(block)).zip(out.chunks_mut(format.block_bytes()))
    {
        let mut parts = coding.begin_block(values, importance);
        for (run, (values, importance)) in values.chunks(coding.run).zip(importance.chunks(coding.run)).enumerate() {
            let grid = coding.fit_run(&mut parts, run, values, importance);
            parts.codes[run * coding.run..]
                .iter_mut()
                .zip(values)
                .for_each(|(code, &value)| *code = grid.nearest(value).0);
        }
        pack(format, &parts, out);
    }
}

pub fn pack(format: Format, parts: &Parts, block: &mut [u8]) {
    let coding = coding_of(format);
    let (codes, multiples) = (&parts.codes[..format.block()], parts.multiples.map(|multiple| multiple as u8));
    block.fill(0);
    block[coding.scale_at..][..2].copy_from_slice(&parts.scale.to_le_bytes());
    if let Some(at) = coding.offset_at {
        block[at..][..2].copy_from_slice(&if coding.runs > 1 { -parts.offset } else { parts.offset }.to_le_bytes());
    }
    let nibbles_at = block.len() - codes.len() / 2;
    match format {
        Format::Q6_K => {
            put_fields(codes, &mut block[..128], 4, 64, 0);
            put_fields(codes, &mut block[128..192], 2, 32, 4);
            return block[192..208].copy_from_slice(&multiples[..16]);
        }
        Format::Q4_K | Format::Q5_K => {
            put_six_bit_multiples(&multiples, &mut block[4..16]);
            put_fields(codes, &mut block[16..nibbles_at], 1, 32, 4);
            return put_fields(codes, &mut block[nibbles_at..], 4, 32, 0);
        }
        Format::IQ4_XS => {
            let raised = multiples.map(|multiple| multiple.wrapping_add(32));
            put_fields(&raised, &mut block[4..8], 4, 1, 0);
            put_fields(&raised, &mut block[2..4], 2, 1, 4);
        }
        Format::Q5_0 | Format::Q5_1 => put_fields(codes, &mut block[nibbles_at - 4..nibbles_at], 1, 1, 4),
        _ => {}
    }
    put_fields(codes, &mut block[nibbles_at..], 4, 16, 0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_block_is_put_together_as_it_was() {
        let mut random = fastrand::Rng::with_seed(2);
        for format in PACKED.repeat(50) {
            let known: Vec<u8> = (0..format.block_bytes()).map(|_| random.u8(..)).collect();
            let mut found = vec![0xff; known.len()];
            pack(format, &format.coding().unwrap().parts(&known), &mut found);
            assert_eq!(found, known, "{format}");
        }
    }
}
