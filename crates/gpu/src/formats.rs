//! How each format with kernels lies in the GPU's buffers, and which shader files read it.

use bytemuck::cast;
use photofinish_engine::blocks::{int4, int8, mxfp4};
use photofinish_engine::{Error, Format, Rows};

use crate::kernel::Wgsl;

/// What a shader reads at once.
pub type Load = [u8; 16];

/// Shaders go through a row in runs of 32 columns, whatever the length of the format's blocks.
pub struct Storage {
    pub files: &'static [Wgsl],
    /// Of a run's values.
    pub loads: usize,
    /// Of a run's scale: 0, 1 or 2.
    pub scale_bytes: usize,
    /// The values and the scales of all runs, in order.
    pub split: fn(Rows) -> (Vec<Load>, Vec<u8>),
}

pub fn storage(format: Format) -> Result<&'static Storage, Error> {
    Ok(match format {
        Format::F32 => &Storage {
            files: &[Wgsl::WeightsF32],
            loads: 8,
            scale_bytes: 0,
            split: |rows| (rows.blocks().to_vec(), Vec::new()),
        },
        Format::Q8_0 => &Storage {
            files: &[Wgsl::HalfScales, Wgsl::WeightsInt8],
            loads: 2,
            scale_bytes: 2,
            split: |rows| {
                split(rows, |block: &int8::Block| (cast::<_, [Load; 2]>(block.values), block.scale.to_le_bytes()))
            },
        },
        Format::Q4_0 => &Storage {
            files: &[Wgsl::HalfScales, Wgsl::Nibbles, Wgsl::WeightsInt4],
            loads: 1,
            scale_bytes: 2,
            split: |rows| split(rows, |block: &int4::Block| ([block.codes], block.scale.to_le_bytes())),
        },
        Format::MXFP4 => &Storage {
            files: &[Wgsl::Nibbles, Wgsl::WeightsMxfp4],
            loads: 1,
            scale_bytes: 1,
            split: |rows| split(rows, |block: &mxfp4::Block| ([block.codes], [block.exponent])),
        },
        other => return Err(Error::Unsupported(format!("a GPU kernel for {other}"))),
    })
}

fn split<B: bytemuck::Pod, const L: usize, const S: usize>(
    rows: Rows,
    parts: impl Fn(&B) -> ([Load; L], [u8; S]),
) -> (Vec<Load>, Vec<u8>) {
    let (values, scales): (Vec<_>, Vec<_>) = rows.blocks().iter().map(parts).unzip();
    (values.into_flattened(), scales.into_flattened())
}
