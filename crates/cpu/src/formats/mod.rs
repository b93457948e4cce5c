//! Each format with kernels, repacked into the panels that the product kernel reads.

mod blocked;
mod bytes;
mod coded;
mod five_bits;
mod int8;
mod nibbles;
mod one_bit;
mod packing;
mod two_bits;

use blocked::{BlockUnit, Blocked, Prepare, Rounded};
pub use blocked::{COLUMNS, round_activations};
use bytemuck::{cast_slice, cast_slice_mut};
use photofinish_engine::{Error, Format, Rows, Shape, math};

use crate::kernels::limits::{BytePeak, FloatPeak, WordPeak};
use crate::kernels::product::{Bf16Unit, F16Unit, F32Unit, FloatUnit, Product, Unit};
use crate::kernels::quads::{QUAD, Quad, QuadProduct, interleave};
use crate::pool::{Piece, ThreadPool};
use crate::simd::{InstructionSet, SIMD_WIDTH, launch};

/// Fewer tokens than this are multiplied with floats as they are.
const QUAD_TOKENS: usize = 3;

pub fn zeros(shape: Shape, format: Format) -> Result<Box<dyn Panels>, Error> {
    let columns = shape.rows.div_ceil(SIMD_WIDTH) * shape.columns;
    match format {
        Format::F32 => Ok(Box::new(math::zeros::<F32Unit>(columns)?)),
        Format::F16 => Ok(Box::new(math::zeros::<F16Unit>(columns)?)),
        Format::BF16 => Ok(Box::new(math::zeros::<Bf16Unit>(columns)?)),
        Format::Q8_0 => block_units::<int8::Int8Unit>(shape),
        Format::Q4_0 => block_units::<nibbles::Int4Unit>(shape),
        Format::MXFP4 => block_units::<nibbles::Mxfp4Unit>(shape),
        Format::Q1_0 => block_units::<one_bit::Q10Unit>(shape),
        Format::Q2_K => block_units::<two_bits::Q2kUnit>(shape),
        Format::Q3_K => block_units::<two_bits::Q3kUnit>(shape),
        other => coded::zeros(shape, other),
    }
}

fn block_units<U: Blocked>(shape: Shape) -> Result<Box<dyn Panels>, Error> {
    Ok(Box::new(math::zeros::<BlockUnit<U>>(
        shape.rows.div_ceil(SIMD_WIDTH) * (shape.columns / U::RUN / U::RUNS),
    )?))
}

/// What a format's activations are rounded to, at most, as a share of the largest in their run.
pub fn input_step(format: Format) -> f32 {
    let most = match format {
        Format::Q2_K | Format::Q3_K => two_bits::MOST,
        _ if multiplies_bytes(format) => bytes::MOST,
        _ => coded::most(format),
    };
    1.0 / f32::from(most)
}

pub fn multiplies_bytes(format: Format) -> bool {
    matches!(format, Format::Q4_0 | Format::MXFP4 | Format::Q1_0) || coded::multiplies_bytes(format)
}

/// A product's inputs, in the form that its kernel reads.
#[derive(Default)]
pub struct Operands {
    /// A format's `Rounded` activations.
    runs: Vec<u32>,
    quads: Vec<Quad>,
}

/// What a piece of a product is made of.
#[derive(Clone, Copy)]
pub struct Factors<'a> {
    /// The matrix's row for the first column of the whole product. It starts a panel.
    pub first_row: usize,
    pub columns: usize,
    /// `[tokens, columns]`, and what `prepare` has made of them.
    pub inputs: &'a [f32],
    pub operands: &'a Operands,
}

impl<'a> Factors<'a> {
    /// `len` is the units of a panel.
    fn product<'o, U: Unit>(
        self,
        units: &'a [U],
        len: usize,
        inputs: &'a [U::Input],
        out: &'a mut Piece<'o, f32>,
    ) -> Product<'a, 'o, U> {
        let units = &units[(self.first_row + out.columns().start) / SIMD_WIDTH * len..];
        Product {
            units,
            stride: len,
            len,
            inputs,
            step: inputs.len() / (self.inputs.len() / self.columns),
            out,
        }
    }
}

/// A matrix's values. `columns` is always the length of its rows, and `inputs` are `[tokens,
/// columns]`.
pub trait Panels: Sync {
    fn bytes(&self) -> &[u8];

    fn write_rows(&mut self, columns: usize, first_row: usize, rows: Rows<'_>);

    /// `out` is one row long.
    fn read_row(&self, row: usize, out: &mut [f32]);

    fn prepare(&self, columns: usize, pool: &ThreadPool, inputs: &[f32], operands: &mut Operands);

    /// Fills a piece of the product.
    fn multiply(&self, set: InstructionSet, factors: Factors, out: &mut Piece<f32>);

    /// Makes this many multiplications with its kernel's instruction, and reads no weight.
    fn peak(&self, set: InstructionSet, multiplications: usize);
}

impl<U: FloatUnit> Panels for Vec<U> {
    fn bytes(&self) -> &[u8] {
        cast_slice(self)
    }

    fn write_rows(&mut self, columns: usize, first_row: usize, rows: Rows<'_>) {
        for (row, values) in (first_row..).zip(rows.blocks().chunks(columns)) {
            let units: &mut [[U::Value; SIMD_WIDTH]] =
                cast_slice_mut(&mut self[row / SIMD_WIDTH * columns..]);
            units
                .iter_mut()
                .zip(values)
                .for_each(|(unit, &value)| unit[row % SIMD_WIDTH] = value);
        }
    }

    fn read_row(&self, row: usize, out: &mut [f32]) {
        let units: &[[U::Value; SIMD_WIDTH]] = cast_slice(&self[row / SIMD_WIDTH * out.len()..]);
        out.iter_mut()
            .zip(units)
            .for_each(|(out, unit)| *out = unit[row % SIMD_WIDTH].into());
    }

    fn prepare(
        &self,
        columns: usize,
        pool: &ThreadPool,
        inputs: &[f32],
        Operands { quads, .. }: &mut Operands,
    ) {
        if inputs.len() >= QUAD_TOKENS * columns {
            quads.resize(
                (inputs.len() / columns).div_ceil(QUAD) * columns,
                Quad::default(),
            );
            pool.each_row(quads, columns, |group, quads| {
                interleave(&inputs[group * QUAD * columns..], quads)
            });
        }
    }

    fn multiply(&self, _set: InstructionSet, factors: Factors, out: &mut Piece<f32>) {
        let Factors {
            columns,
            inputs,
            operands,
            ..
        } = factors;
        let product = factors.product(self, columns, inputs, out);
        #[cfg(test)]
        if matches!(_set, InstructionSet::Portable) {
            return _set.launch(product);
        }
        if inputs.len() < QUAD_TOKENS * columns {
            return launch(product);
        }
        launch(QuadProduct {
            units: product.units,
            columns,
            inputs: &operands.quads,
            out: product.out,
        });
    }

    fn peak(&self, _: InstructionSet, multiplications: usize) {
        launch(FloatPeak(multiplications));
    }
}

impl<U: Blocked> Panels for Vec<BlockUnit<U>> {
    fn bytes(&self) -> &[u8] {
        cast_slice(self)
    }

    fn write_rows(&mut self, columns: usize, first_row: usize, rows: Rows<'_>) {
        let len = columns / U::RUN / U::RUNS;
        for (row, blocks) in (first_row..).zip(rows.blocks().chunks(len)) {
            let units = &mut self[row / SIMD_WIDTH * len..];
            units
                .iter_mut()
                .zip(blocks)
                .for_each(|(unit, block)| unit.0.put(row % SIMD_WIDTH, block));
        }
    }

    fn read_row(&self, row: usize, out: &mut [f32]) {
        let blocks = out.chunks_mut(U::RUN * U::RUNS);
        let units = &self[row / SIMD_WIDTH * blocks.len()..];
        blocks
            .zip(units)
            .for_each(|(out, unit)| unit.0.get(row % SIMD_WIDTH, out));
    }

    fn prepare(
        &self,
        columns: usize,
        pool: &ThreadPool,
        inputs: &[f32],
        Operands { runs, .. }: &mut Operands,
    ) {
        let per_token = columns / U::RUN + U::Activations::REMAINDERS;
        runs.resize(
            inputs.len() / columns * per_token * (size_of::<U::Activations>() / size_of::<u32>()),
            0,
        );
        pool.each_row(
            cast_slice_mut::<_, U::Activations>(runs),
            per_token,
            |token, runs| launch(Prepare::<U>(&inputs[token * columns..], runs)),
        );
    }

    fn multiply(&self, set: InstructionSet, factors: Factors, out: &mut Piece<f32>) {
        set.launch(factors.product(
            self,
            factors.columns / U::RUN / U::RUNS,
            cast_slice(&factors.operands.runs),
            out,
        ));
    }

    fn peak(&self, set: InstructionSet, multiplications: usize) {
        if U::Activations::ARE_BYTES {
            set.launch(BytePeak(multiplications))
        } else {
            set.launch(WordPeak(multiplications))
        }
    }
}
