//! How each format with kernels lies in the GPU's buffers, and which shader files read it.

use bytemuck::cast;
use photofinish_engine::blocks::coded::{Coding, UNEVEN_LEVELS};
use photofinish_engine::blocks::{int4, int8, mxfp4, pack_nibbles};
use photofinish_engine::{Error, Format, Rows, Sizes};

use crate::kernel::{Shader, Wgsl};

/// What a shader reads at once.
pub type Load = [u8; 16];

const RUN: usize = Sizes::COLUMN_STEP;

/// Shaders go through a row in runs of 32 columns, whatever the length of the format's blocks.
#[derive(Clone, Copy)]
pub struct Storage {
    format: Format,
    files: &'static [Wgsl],
    /// Of a run's values.
    pub words: usize,
    /// Of what else a block has, such as its scale.
    pub extra_bytes: usize,
}

impl Storage {
    pub fn of(format: Format) -> Result<Self, Error> {
        let (files, words, extra_bytes): (&[Wgsl], _, _) = match (format, format.coding()) {
            (Format::F32, _) => (&[Wgsl::WeightsF32], 32, 0),
            (Format::F16 | Format::BF16, _) => (&[Wgsl::Halves, Wgsl::Weights16], 16, 0),
            (Format::Q8_0, _) => (&[Wgsl::Halves, Wgsl::HalfScales, Wgsl::WeightsInt8], 8, 2),
            (Format::Q4_0, _) => (
                &[
                    Wgsl::Halves,
                    Wgsl::HalfScales,
                    Wgsl::Nibbles,
                    Wgsl::WeightsInt4,
                ],
                4,
                2,
            ),
            (Format::MXFP4, _) => (&[Wgsl::Nibbles, Wgsl::WeightsMxfp4], 4, 1),
            (_, Some(coding)) if coding.bits >= 4 => (
                &[Wgsl::Halves, Wgsl::CodesInNibbles, Wgsl::WeightsCoded],
                4,
                4 + coding.multiples() + format.block() / 8 * (coding.bits - 4),
            ),
            (_, Some(coding)) => (
                &[Wgsl::Halves, Wgsl::CodesInPlanes, Wgsl::WeightsCoded],
                coding.bits,
                4 + coding.multiples(),
            ),
            _ => return Err(Error::Unsupported(format!("a GPU kernel for {format}"))),
        };
        Ok(Self {
            format,
            files,
            words,
            extra_bytes,
        })
    }

    /// A shader that reads such a matrix.
    pub fn shader(self, files: &[Wgsl], threads: usize) -> Shader {
        let shader = Shader::new(&[self.files, files].concat(), threads);
        let Some(coding) = self.format.coding() else {
            return if self.words == 16 {
                shader.with("IS_BFLOAT", (self.format == Format::BF16).into())
            } else {
                shader
            };
        };
        let levels: [u32; 4] = cast(UNEVEN_LEVELS.map(|level| level as u8 ^ 128));
        let constants = [
            ("SPAN", self.format.block() / RUN),
            ("RUN", coding.run),
            ("MULTIPLES", coding.multiples()),
            ("PLANES", self.words),
            ("HIGH_BITS", coding.bits.saturating_sub(4)),
            ("STEP", coding.step.into()),
            ("HAS_OFFSETS", coding.has_offsets().into()),
            ("IS_UNEVEN", coding.zero.is_none().into()),
            ("ZERO", coding.zero.unwrap_or(128).into()),
        ];
        let levels = ["LEVELS_0", "LEVELS_1", "LEVELS_2", "LEVELS_3"]
            .into_iter()
            .zip(levels.map(|word| word as usize));
        constants
            .into_iter()
            .chain(levels)
            .fold(shader, |shader, (name, value)| shader.with(name, value))
    }

    /// The values of all runs and the extras of all blocks, in order.
    pub fn split(self, rows: Rows) -> (Vec<u8>, Vec<u8>) {
        match (self.format, self.format.coding()) {
            (_, Some(coding)) => split_coded(rows, self.format, coding),
            (Format::Q8_0, _) => split(rows, |block: &int8::Block| {
                (
                    cast::<_, [Load; 2]>(block.values),
                    block.scale.to_le_bytes(),
                )
            }),
            (Format::Q4_0, _) => split(rows, |block: &int4::Block| {
                ([block.codes], block.scale.to_le_bytes())
            }),
            (Format::MXFP4, _) => split(rows, |block: &mxfp4::Block| {
                ([block.codes], [block.exponent])
            }),
            _ => (self.floats(rows).into_flattened(), Vec::new()),
        }
    }

    /// Zeros fill up each row's last run.
    fn floats(self, rows: Rows) -> Vec<Load> {
        let all = rows.blocks::<Load>();
        let mut loads = Vec::new();
        for row in all.chunks(all.len() / rows.count()) {
            loads.extend_from_slice(row);
            loads.resize(
                loads.len().next_multiple_of(self.words / 4),
                Load::default(),
            );
        }
        for load in loads.iter_mut().filter(|_| self.format != Format::F32) {
            let halves: [u16; 8] = cast(*load);
            *load = cast([0, 4, 1, 5, 2, 6, 3, 7].map(|column| halves[column]));
        }
        loads
    }
}

fn split<B: bytemuck::Pod, const L: usize, const S: usize>(
    rows: Rows,
    parts: impl Fn(&B) -> ([Load; L], [u8; S]),
) -> (Vec<u8>, Vec<u8>) {
    let (values, scales): (Vec<_>, Vec<_>) = rows.blocks().iter().map(parts).unzip();
    (
        values.into_flattened().into_flattened(),
        scales.into_flattened(),
    )
}

/// As `weights_coded.wgsl` reads it.
fn split_coded(rows: Rows, format: Format, coding: &Coding) -> (Vec<u8>, Vec<u8>) {
    let mut values = Vec::new();
    let mut extras = Vec::new();
    for block in rows.bytes().chunks(format.block_bytes()) {
        let parts = coding.parts(block);
        extras.extend_from_slice(bytemuck::bytes_of(&[parts.scale, parts.offset]));
        extras.extend_from_slice(bytemuck::cast_slice(&parts.multiples[..coding.multiples()]));
        for &codes in parts.codes[..format.block()].as_chunks::<RUN>().0 {
            let quads: [u32; RUN / 4] = cast(codes);
            let plane = |bit: usize| {
                let bits = quads.iter().rev().map(|quad| (quad >> bit) & 0x0101_0101);
                bits.fold(0, |plane, bits| plane << 1 | bits).to_le_bytes()
            };
            if coding.bits < 4 {
                values.extend((0..coding.bits).flat_map(plane));
            } else {
                values.extend(pack_nibbles(cast(quads.map(|quad| quad & 0x0f0f_0f0f))));
                extras.extend((4..coding.bits).flat_map(plane));
            }
        }
    }
    (values, extras)
}
