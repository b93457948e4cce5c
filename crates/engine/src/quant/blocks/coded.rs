//! The formats that other programs mix into their GGUF files. Each is whole-number codes, with a
//! scale and perhaps an offset for each run of them. So one description serves their decoder and
//! both backends' kernels.

use half::f16;

/// The levels of the IQ4 formats, which lie closer together near zero.
pub const UNEVEN_LEVELS: [i8; 16] = [
    -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113,
];

/// A weight is `level × (scale × its run's multiple) + offset × its run's multiple of that`.
pub struct Coding {
    /// Of a code.
    pub bits: usize,
    /// What is taken from a code to give its level. Without it, levels are `UNEVEN_LEVELS`.
    pub zero: Option<u8>,
    /// What a code is multiplied by before that.
    pub step: u8,
    /// The weights of a run, and the runs of a block. A block of one run has no multiples.
    pub run: usize,
    pub runs: usize,
    /// Where a block has its scale, and its offset.
    pub(crate) scale_at: usize,
    pub(crate) offset_at: Option<usize>,
    unpack: fn(&[u8], &mut Parts),
}

/// A block, taken apart.
pub struct Parts {
    pub scale: f16,
    pub offset: f16,
    /// By run: that of the scale, and then that of the offset if there is one.
    pub multiples: [i8; 32],
    pub codes: [u8; 256],
}

impl Parts {
    pub const ZERO: Self = Self {
        scale: f16::ZERO,
        offset: f16::ZERO,
        multiples: [0; 32],
        codes: [0; 256],
    };
}

impl Coding {
    pub const fn has_offsets(&self) -> bool {
        self.offset_at.is_some()
    }

    /// Those that a block has.
    pub const fn multiples(&self) -> usize {
        if self.runs == 1 {
            0
        } else {
            self.runs * (1 + self.has_offsets() as usize)
        }
    }

    pub fn parts(&self, block: &[u8]) -> Parts {
        let half = |at: usize| f16::from_le_bytes([block[at], block[at + 1]]);
        let mut parts = Parts {
            scale: half(self.scale_at),
            offset: self.offset_at.map_or(f16::ZERO, half),
            ..Parts::ZERO
        };
        (self.unpack)(block, &mut parts);
        parts
    }

    #[inline(always)]
    pub(super) fn level(&self, code: u8) -> i8 {
        self.zero.map_or_else(
            || UNEVEN_LEVELS[usize::from(code & 15)],
            |zero| (code * self.step) as i8 - zero as i8,
        )
    }

    pub fn values(&self, parts: &Parts, out: &mut [f32]) {
        let multiple = |index: usize| {
            if self.runs == 1 {
                1.0
            } else {
                f32::from(parts.multiples[index])
            }
        };
        for (run, (codes, out)) in parts
            .codes
            .chunks(self.run)
            .zip(out.chunks_mut(self.run))
            .enumerate()
        {
            let first = run * (1 + usize::from(self.has_offsets()));
            let scale = parts.scale.to_f32() * multiple(first);
            let offset = parts.offset.to_f32() * multiple(first + 1);
            for (value, &code) in out.iter_mut().zip(codes) {
                *value = f32::from(self.level(code)) * scale + offset;
            }
        }
    }
}

/// Adds fields of `width` bits to codes, `shift` bits up. Each `stretch` bytes give as many codes
/// for each field, the lowest first.
#[inline(never)]
fn add_fields(codes: &mut [u8], bytes: &[u8], width: usize, stretch: usize, shift: usize) {
    for (codes, bytes) in codes
        .chunks_mut(stretch * 8 / width)
        .zip(bytes.chunks(stretch))
    {
        for (field, codes) in codes.chunks_mut(stretch).enumerate() {
            let bits = |byte: u8| ((byte >> (field * width)) & ((1 << width) - 1)) << shift;
            for (code, &byte) in codes.iter_mut().zip(bytes) {
                *code |= bits(byte);
            }
        }
    }
}

/// 32 fifth bits, then 32 nibbles.
fn five_bits(bytes: &[u8], parts: &mut Parts) {
    let fifths = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
    for index in 0..32 {
        parts.codes[index] = ((fifths >> index) as u8 & 1) << 4;
    }
    add_fields(&mut parts.codes, &bytes[4..], 4, 16, 0);
}

/// Eight multiples of the scale and of the offset, in 6 bits each. The offset is subtracted.
fn six_bit_multiples(packed: &[u8], parts: &mut Parts) {
    for (index, multiple) in parts.multiples[..16].iter_mut().enumerate() {
        let run = index / 2;
        let which = index % 2;
        let first = packed[which * 4 + run % 4];
        *multiple = if run < 4 {
            first & 63
        } else {
            (packed[run + 4] >> (which * 4)) & 15 | (first >> 6 << 4)
        } as i8;
    }
    parts.offset = -parts.offset;
}

/// Multiples from −32 to 31, whose low nibbles and high pairs of bits lie apart.
fn signed_multiples(nibbles: &[u8], pairs: &[u8], [low, high]: [usize; 2], parts: &mut Parts) {
    let mut raised = [0; 16];
    add_fields(&mut raised, nibbles, 4, low, 0);
    add_fields(&mut raised, pairs, 2, high, 4);
    for (multiple, raised) in parts.multiples.iter_mut().zip(raised) {
        *multiple = raised as i8 - 32;
    }
}

pub const Q4_1: Coding = Coding {
    bits: 4,
    zero: Some(0),
    step: 1,
    run: 32,
    runs: 1,
    scale_at: 0,
    offset_at: Some(2),
    unpack: |block, parts| add_fields(&mut parts.codes, &block[4..], 4, 16, 0),
};

pub const Q5_0: Coding = Coding {
    bits: 5,
    zero: Some(16),
    offset_at: None,
    unpack: |block, parts| five_bits(&block[2..], parts),
    ..Q4_1
};

pub const Q5_1: Coding = Coding {
    bits: 5,
    unpack: |block, parts| five_bits(&block[4..], parts),
    ..Q4_1
};

pub const IQ4_NL: Coding = Coding {
    zero: None,
    offset_at: None,
    unpack: |block, parts| add_fields(&mut parts.codes, &block[2..], 4, 16, 0),
    ..Q4_1
};

pub const IQ4_XS: Coding = Coding {
    runs: 8,
    unpack: |block, parts| {
        signed_multiples(&block[4..8], &block[2..4], [1, 1], parts);
        add_fields(&mut parts.codes, &block[8..], 4, 16, 0);
    },
    ..IQ4_NL
};

pub const Q4_K: Coding = Coding {
    runs: 8,
    unpack: |block, parts| {
        six_bit_multiples(&block[4..16], parts);
        add_fields(&mut parts.codes, &block[16..], 4, 32, 0);
    },
    ..Q4_1
};

pub const Q5_K: Coding = Coding {
    bits: 5,
    unpack: |block, parts| {
        six_bit_multiples(&block[4..16], parts);
        add_fields(&mut parts.codes, &block[16..48], 1, 32, 4);
        add_fields(&mut parts.codes, &block[48..], 4, 32, 0);
    },
    ..Q4_K
};

pub const Q6_K: Coding = Coding {
    bits: 6,
    zero: Some(32),
    step: 1,
    run: 16,
    runs: 16,
    scale_at: 208,
    offset_at: None,
    unpack: |block, parts| {
        add_fields(&mut parts.codes, &block[..128], 4, 64, 0);
        add_fields(&mut parts.codes, &block[128..192], 2, 32, 4);
        parts.multiples[..16].copy_from_slice(bytemuck::cast_slice(&block[192..208]));
    },
};

pub const Q3_K: Coding = Coding {
    bits: 3,
    zero: Some(4),
    scale_at: 108,
    unpack: |block, parts| {
        add_fields(&mut parts.codes, &block[..32], 1, 32, 2);
        add_fields(&mut parts.codes, &block[32..96], 2, 32, 0);
        signed_multiples(&block[96..104], &block[104..108], [8, 4], parts);
    },
    ..Q6_K
};

pub const Q2_K: Coding = Coding {
    bits: 2,
    zero: Some(0),
    scale_at: 80,
    offset_at: Some(82),
    unpack: |block, parts| {
        add_fields(
            bytemuck::cast_slice_mut(&mut parts.multiples),
            &block[..16],
            4,
            1,
            0,
        );
        add_fields(&mut parts.codes, &block[16..80], 2, 32, 0);
        parts.offset = -parts.offset;
    },
    ..Q6_K
};

/// A weight is its block's scale, with a sign.
pub const Q1_0: Coding = Coding {
    bits: 1,
    zero: Some(1),
    step: 2,
    run: 128,
    offset_at: None,
    unpack: |block, parts| add_fields(&mut parts.codes, &block[2..], 1, 1, 0),
    ..Q4_1
};
