//! The table of formats. A format is how one matrix is stored, and files, plans and backends all go
//! by its row here.

use std::fmt;

use Decoder::{Coded, Own, Scaled};
use Encoder::{Calibrated, Fitted, Plain, ReadOnly};
use Searched::{InOddRows, No, Yes};

use super::blocks::coded::{self, Coding};
use super::blocks::{floats, int4, int8, mxfp4, packing};

/// Rounds a row of values into its bytes. The second slice says how much an error in each column
/// costs.
type Encode = fn(&[f32], &[f32], &mut [u8]);

#[derive(Clone, Copy)]
enum Encoder {
    ReadOnly,
    Plain(Encode),
    /// It is much better for knowing the matrix's inputs.
    Calibrated(Encode),
    /// Calibrated too, by its coding, and then put together by this function.
    Fitted(packing::Pack),
}

enum Decoder {
    /// Appends the values of one block. Where a block is one value, it takes any number.
    Own(fn(&[u8], &mut Vec<f32>)),
    /// The same, for a block that starts with its one scale, in f16.
    Scaled(fn(&[u8], &mut Vec<f32>)),
    Coded(&'static Coding),
}

/// Whether the search for a size tries it.
enum Searched {
    No,
    /// In every matrix whose rows are whole blocks.
    Yes,
    /// Only where rows are no whole blocks of 256, since the formats with those are better for
    /// their size.
    InOddRows,
}

struct Row {
    name: &'static str,
    gguf_type: u32,
    gguf_file_type: u32,
    block: usize,
    block_bytes: usize,
    decoder: Decoder,
    encoder: Encoder,
    searched: Searched,
}

macro_rules! formats {
    ($($name:ident: $gguf_type:literal, $file_type:literal, $block:literal, $bytes:literal, $decoder:expr, $encoder:expr, $searched:ident;)*) => {
        /// The names are GGUF's.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Format {
            $($name),*
        }

        impl Format {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }

        const TABLE: &[Row] = &[$(Row {
            name: stringify!($name),
            gguf_type: $gguf_type,
            gguf_file_type: $file_type,
            block: $block,
            block_bytes: $bytes,
            decoder: $decoder,
            encoder: $encoder,
            searched: $searched,
        }),*];
    };
}

formats! {
    //      GGUF's type of  A block's
    //      tensor, file    values, bytes  Decoder                   Encoder                     Searched
    F32:     0,  0,           1,   4,      Own(floats::decode_f32),  Plain(floats::encode_f32),  No;
    F16:     1,  1,           1,   2,      Own(floats::decode_f16),  Plain(floats::encode_f16),  Yes;
    BF16:   30, 32,           1,   2,      Own(floats::decode_bf16), Plain(floats::encode_bf16), No;
    Q8_0:    8,  7,          32,  34,      Scaled(int8::decode),     Plain(int8::encode),        Yes;
    Q4_0:    2,  2,          32,  18,      Scaled(int4::decode),     Calibrated(int4::encode),   No;
    MXFP4:  39, 38,          32,  17,      Own(mxfp4::decode),       Calibrated(mxfp4::encode),  InOddRows;
    Q4_1:    3,  3,          32,  20,      Coded(&coded::Q4_1),      Fitted(packing::nibbles),   InOddRows;
    Q5_0:    6,  8,          32,  22,      Coded(&coded::Q5_0),      Fitted(packing::five_bits), InOddRows;
    Q5_1:    7,  9,          32,  24,      Coded(&coded::Q5_1),      Fitted(packing::five_bits), InOddRows;
    Q4_K:   12, 15,         256, 144,      Coded(&coded::Q4_K),      Fitted(packing::q4_k),      Yes;
    Q5_K:   13, 17,         256, 176,      Coded(&coded::Q5_K),      Fitted(packing::q5_k),      Yes;
    Q6_K:   14, 18,         256, 210,      Coded(&coded::Q6_K),      Fitted(packing::q6_k),      Yes;
    IQ4_NL: 20, 25,          32,  18,      Coded(&coded::IQ4_NL),    Fitted(packing::nibbles),   InOddRows;
    IQ4_XS: 23, 30,         256, 136,      Coded(&coded::IQ4_XS),    Fitted(packing::iq4_xs),    Yes;
    Q2_K:   10, 10,         256,  84,      Coded(&coded::Q2_K),      ReadOnly,                   No;
    Q3_K:   11, 12,         256, 110,      Coded(&coded::Q3_K),      ReadOnly,                   No;
    Q1_0:   41, 40,         128,  18,      Coded(&coded::Q1_0),      ReadOnly,                   No;
}

impl Format {
    fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }

    pub fn find(is_it: impl Fn(Self) -> bool) -> Option<Self> {
        Self::ALL.iter().copied().find(|&format| is_it(format))
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn gguf_type(self) -> u32 {
        self.row().gguf_type
    }

    /// The `general.file_type` of a file that is mostly in this format.
    pub fn gguf_file_type(self) -> u32 {
        self.row().gguf_file_type
    }

    /// The values that are stored together.
    pub fn block(self) -> usize {
        self.row().block
    }

    pub fn block_bytes(self) -> usize {
        self.row().block_bytes
    }

    pub fn is_quantized(self) -> bool {
        self.block() > 1
    }

    pub fn is_under_8_bits(self) -> bool {
        self.block_bytes() < self.block()
    }

    /// Whether a matrix's inputs are measured before it is rounded to this format.
    pub fn is_calibrated(self) -> bool {
        matches!(self.row().encoder, Calibrated(_) | Fitted(_))
    }

    /// Of this many values, which are whole blocks.
    pub fn bytes(self, values: usize) -> usize {
        (values / self.block()).saturating_mul(self.block_bytes())
    }

    /// The bytes of a tensor, unless its rows are no whole blocks or its size overflows.
    pub fn tensor_bytes(self, shape: &[u64]) -> Option<u64> {
        let block = self.block() as u64;
        let (columns, outer) = shape.split_last().unwrap_or((&1, &[]));
        let blocks = columns.is_multiple_of(block).then_some(columns / block)?;
        outer.iter().try_fold(
            blocks.checked_mul(self.block_bytes() as u64)?,
            |total, &size| total.checked_mul(size),
        )
    }

    /// Appends the values of whole blocks.
    pub fn decode(self, bytes: &[u8], out: &mut Vec<f32>) {
        let at_once = if self.is_quantized() {
            self.block_bytes()
        } else {
            bytes.len().max(1)
        };
        for blocks in bytes.chunks_exact(at_once) {
            match self.row().decoder {
                Own(decode) | Scaled(decode) => decode(blocks, out),
                Coded(coding) => {
                    let start = out.len();
                    out.resize(start + self.block(), 0.0);
                    coding.values(&coding.parts(blocks), &mut out[start..]);
                }
            };
        }
    }

    pub fn coding(self) -> Option<&'static Coding> {
        if let Coded(coding) = self.row().decoder {
            Some(coding)
        } else {
            None
        }
    }

    pub(crate) fn has_encoder(self) -> bool {
        !matches!(self.row().encoder, ReadOnly)
    }

    /// As `Encode`, in a format that has an encoder.
    pub(super) fn encode(self, values: &[f32], importance: &[f32], out: &mut [u8]) {
        match self.row().encoder {
            Plain(encode) | Calibrated(encode) => encode(values, importance, out),
            Fitted(_) => self
                .packer()
                .expect("a fitted format is coded")
                .encode(values, importance, out),
            ReadOnly => unreachable!("{self} has no encoder"),
        }
    }

    /// Where a block has the factors, in f16, that all its values are in proportion to.
    pub fn scales_at(self) -> Vec<usize> {
        match self.row().decoder {
            Coded(coding) => [coding.scale_at]
                .into_iter()
                .chain(coding.offset_at)
                .collect(),
            Scaled(_) => vec![0],
            Own(_) => Vec::new(),
        }
    }

    /// For a coded format that can be written.
    pub fn packer(self) -> Option<packing::Packer> {
        let Fitted(pack) = self.row().encoder else {
            return None;
        };
        Some(packing::Packer {
            coding: self.coding()?,
            block_bytes: self.block_bytes(),
            pack,
        })
    }

    /// Those that the search for a size tries on rows of this length, the smallest first.
    pub fn searched(columns: usize) -> Vec<Self> {
        let is_tried = |format: &Self| match format.row().searched {
            No => false,
            Yes => true,
            InOddRows => !columns.is_multiple_of(256),
        };
        let fits = |format: &Self| columns.is_multiple_of(format.block());
        let mut formats: Vec<_> = Self::ALL
            .iter()
            .copied()
            .filter(is_tried)
            .filter(fits)
            .collect();
        formats.sort_by_key(|format| format.bytes(256));
        formats
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_tries_the_formats_that_suit_a_row() {
        use Format::*;
        assert_eq!(Format::searched(512), [IQ4_XS, Q4_K, Q5_K, Q6_K, Q8_0, F16]);
        assert_eq!(
            Format::searched(576),
            [MXFP4, IQ4_NL, Q4_1, Q5_0, Q5_1, Q8_0, F16]
        );
        assert_eq!(Format::searched(72), [F16]);
    }

    #[test]
    fn each_row_agrees_with_its_decoder_and_with_the_others() {
        for &format in Format::ALL {
            let mut values = Vec::new();
            format.decode(&vec![0; 3 * format.block_bytes()], &mut values);
            assert_eq!(values, vec![0.0; 3 * format.block()], "{format}");
            assert_eq!(
                Format::find(|other| other.gguf_type() == format.gguf_type()),
                Some(format)
            );
        }
    }
}
