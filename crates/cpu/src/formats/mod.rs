//! Each format with kernels, repacked into the panels that the product kernel reads.

mod blocked;
mod int4;
mod int8;
mod mxfp4;
mod nibbles;

use std::marker::PhantomData;

use blocked::{Activations, Blocked, COLUMNS, Prepare};
use bytemuck::{Zeroable, cast_slice};
use photofinish_engine::{Error, Format, Rows, Shape, math};

use crate::kernels::product::{F32Unit, Product, Unit};
use crate::kernels::quads::{QUAD, Quad, QuadProduct, interleave};
use crate::pool::{Piece, ThreadPool};
#[cfg(test)]
use crate::simd::{Kernel, portable::Portable};
use crate::simd::{SIMD_WIDTH, launch};

/// Fewer f32 tokens than this are multiplied as they are.
const QUAD_TOKENS: usize = 3;

pub fn zeros(shape: Shape, format: Format) -> Result<Box<dyn Panels>, Error> {
    let columns = shape.rows.div_ceil(SIMD_WIDTH) * shape.columns;
    Ok(match format {
        Format::F32 => Box::new(math::zeros::<F32Unit>(columns)?),
        Format::Q8_0 => Box::new(math::zeros::<int8::Int8Unit>(columns / COLUMNS)?),
        Format::Q4_0 => Box::new(math::zeros::<int4::Int4Unit>(columns / COLUMNS)?),
        Format::MXFP4 => Box::new(math::zeros::<mxfp4::Mxfp4Unit>(columns / COLUMNS)?),
        other => return Err(Error::Unsupported(format!("a CPU kernel for {other}"))),
    })
}

/// A product's inputs, in the form that its kernel reads.
#[derive(Default)]
pub struct Operands {
    blocks: Vec<Activations>,
    quads: Vec<Quad>,
}

/// A matrix's values. `columns` is always the length of its rows, and `inputs` are `[tokens, columns]`.
pub trait Panels: Sync {
    fn bytes(&self) -> &[u8];

    fn write_rows(&mut self, columns: usize, first_row: usize, rows: Rows<'_>);

    /// `out` is one row long.
    fn read_row(&self, row: usize, out: &mut [f32]);

    fn prepare(&self, columns: usize, pool: &ThreadPool, inputs: &[f32], operands: &mut Operands);

    /// Fills a piece of the product, once `prepare` has made the operands.
    fn multiply(&self, columns: usize, inputs: &[f32], operands: &Operands, out: &mut Piece<f32>);

    #[cfg(test)]
    fn multiply_without_simd(&self, columns: usize, inputs: &[f32], operands: &Operands, out: &mut Piece<f32>);
}

/// `len` is the units of a panel.
fn product<'a, 'o, U: Unit>(
    units: &'a [U],
    len: usize,
    inputs: &'a [U::Input],
    out: &'a mut Piece<'o, f32>,
) -> Product<'a, 'o, U> {
    Product { units: &units[out.columns().start / SIMD_WIDTH * len..], stride: len, len, inputs, step: len, out }
}

impl Panels for Vec<F32Unit> {
    fn bytes(&self) -> &[u8] {
        cast_slice(self)
    }

    fn write_rows(&mut self, columns: usize, first_row: usize, rows: Rows<'_>) {
        for (row, values) in (first_row..).zip(rows.blocks().chunks(columns)) {
            for (unit, &value) in self[row / SIMD_WIDTH * columns..].iter_mut().zip(values) {
                unit.0[row % SIMD_WIDTH] = value;
            }
        }
    }

    fn read_row(&self, row: usize, out: &mut [f32]) {
        let units = &self[row / SIMD_WIDTH * out.len()..];
        out.iter_mut().zip(units).for_each(|(out, unit)| *out = unit.0[row % SIMD_WIDTH]);
    }

    fn prepare(&self, columns: usize, pool: &ThreadPool, inputs: &[f32], Operands { quads, .. }: &mut Operands) {
        if inputs.len() >= QUAD_TOKENS * columns {
            quads.resize((inputs.len() / columns).div_ceil(QUAD) * columns, Quad::default());
            pool.each_row(quads, columns, |group, quads| interleave(&inputs[group * QUAD * columns..], quads));
        }
    }

    fn multiply(&self, columns: usize, inputs: &[f32], operands: &Operands, out: &mut Piece<f32>) {
        if inputs.len() < QUAD_TOKENS * columns {
            return launch(product(self, columns, inputs, out));
        }
        let units = &self[out.columns().start / SIMD_WIDTH * columns..];
        launch(QuadProduct { units, columns, inputs: &operands.quads, out });
    }

    #[cfg(test)]
    fn multiply_without_simd(&self, columns: usize, inputs: &[f32], _: &Operands, out: &mut Piece<f32>) {
        product(self, columns, inputs, out).run(Portable);
    }
}

impl<U: Blocked> Panels for Vec<U> {
    fn bytes(&self) -> &[u8] {
        cast_slice(self)
    }

    fn write_rows(&mut self, columns: usize, first_row: usize, rows: Rows<'_>) {
        let (len, blocks) = (columns / COLUMNS, rows.blocks::<U::Block>());
        for (row, blocks) in (first_row..).zip(blocks.chunks(blocks.len() / rows.count())) {
            let units = self[row / SIMD_WIDTH * len..][..len].iter_mut();
            units.enumerate().for_each(|(index, unit)| unit.put(row % SIMD_WIDTH, blocks, index));
        }
    }

    fn read_row(&self, row: usize, out: &mut [f32]) {
        let units = &self[row / SIMD_WIDTH * (out.len() / COLUMNS)..];
        out.as_chunks_mut().0.iter_mut().zip(units).for_each(|(out, unit)| *out = unit.get(row % SIMD_WIDTH));
    }

    fn prepare(&self, columns: usize, pool: &ThreadPool, inputs: &[f32], Operands { blocks, .. }: &mut Operands) {
        blocks.resize(inputs.len() / COLUMNS, Activations::zeroed());
        pool.each_row(blocks, columns / COLUMNS, |token, blocks| {
            launch(Prepare::<U>(&inputs[token * columns..], blocks, PhantomData))
        });
    }

    fn multiply(&self, columns: usize, _: &[f32], operands: &Operands, out: &mut Piece<f32>) {
        launch(product(self, columns / COLUMNS, &operands.blocks, out));
    }

    #[cfg(test)]
    fn multiply_without_simd(&self, columns: usize, _: &[f32], operands: &Operands, out: &mut Piece<f32>) {
        product(self, columns / COLUMNS, &operands.blocks, out).run(Portable);
    }
}
