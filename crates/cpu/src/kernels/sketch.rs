//! The ceilings of a state's logits, from a sketch of the vocabulary projection.
//!
//! Nothing is multiplied. A nibble has the codes of two columns, and picks their product with the
//! query from a table of its sixteen values.

use photofinish_engine::math;
use photofinish_engine::screen::{
    Codes, DIRECTIONS, MIDDLE_CODE, PanelHead, Query, Sketch, TILE_PANELS, TILE_ROWS,
};

use crate::kernels::product::{put, tails};
use crate::pool::Piece;
use crate::simd::{Kernel, SIMD_WIDTH, Vectors};

/// Of an entry. Four of them fit in a byte, and their error is small beside that of the codes.
const MOST: f32 = 63.0;
/// The codes whose entries fit in an i16.
const SUMMED_CODES: usize = 256;

/// Those of the low nibbles and of the high ones.
type Tables = [[u8; 16]; 2];

/// A query's rotated part, as what each nibble adds to a product.
pub struct QueryTables {
    tables: Vec<Tables>,
    /// A product is the sum of its entries times this, plus `start`.
    step: f32,
    start: f32,
}

impl QueryTables {
    pub fn of(query: &Query) -> Self {
        let pairs = query.rotated.as_chunks::<2>().0;
        let range = |[a, b]: &[f32; 2]| 2.0 * MIDDLE_CODE * (a.abs() + b.abs());
        let step = pairs
            .iter()
            .map(range)
            .fold(f32::MIN_POSITIVE, math::larger)
            / MOST;
        let mut tables = vec![Tables::default(); pairs.len() / 2];
        for (table, pair) in tables.as_flattened_mut().iter_mut().zip(pairs) {
            let first = pair[0] / step;
            let second = pair[1] / step;
            for (nibble, entry) in table.iter_mut().enumerate() {
                let level = |code: usize| code as f32 - MIDDLE_CODE;
                let product = first * level(nibble % 4) + second * level(nibble / 4);
                *entry = math::round(product + MOST / 2.0).min(MOST as i32) as u8;
            }
        }
        Self {
            tables,
            step,
            start: -step * MOST / 2.0 * pairs.len() as f32,
        }
    }

    #[inline(always)]
    fn products<V: Vectors>(&self, v: V, sums: V::Sums) -> V::Floats {
        v.mul_add(v.to_floats(sums), v.splat(self.step), v.splat(self.start))
    }
}

/// `out` has one row, and its first column starts a tile.
pub struct Ceilings<'a> {
    pub sketch: &'a Sketch,
    pub query: &'a Query,
    pub tables: &'a QueryTables,
    pub out: Piece<'a, f32>,
}

impl Kernel for Ceilings<'_> {
    /// A browser looks up faster with the set that multiplies bytes.
    const MULTIPLIES_BYTES: bool = true;

    #[inline(always)]
    fn run<V: Vectors>(self, v: V) {
        if V::WIDE {
            self.sweep::<V, 4>(v)
        } else {
            self.sweep::<V, 2>(v)
        }
    }
}

// Constant indices unroll into registers.
#[allow(clippy::needless_range_loop)]
impl Ceilings<'_> {
    /// It reads `T` tiles that lie far apart, as a product does its panels. The last can repeat.
    #[inline(always)]
    fn sweep<V: Vectors, const T: usize>(mut self, v: V) {
        let first = self.out.columns().start / TILE_ROWS;
        let count = self.out.columns().len().div_ceil(TILE_ROWS);
        let spacing = count.div_ceil(T);
        let tables = &self.tables.tables[..];
        for group in 0..spacing {
            let tiles: [usize; T] = std::array::from_fn(|t| (group + t * spacing).min(count - 1));
            let mut sums = [[v.splat_sums(0); TILE_PANELS]; T];
            for start in (0..tables.len()).step_by(SUMMED_CODES) {
                let codes = tails(
                    &self.sketch.codes[first * tables.len() + start..],
                    tiles,
                    tables.len(),
                );
                let len = SUMMED_CODES.min(tables.len() - start);
                add_entries(v, codes, &tables[start..][..len], &mut sums);
            }
            for t in 0..T {
                let heads = &self.sketch.heads[(first + tiles[t]) * TILE_PANELS..];
                let out = &mut self.out.row(0)[tiles[t] * TILE_ROWS..];
                for panel in 0..out.len().div_ceil(SIMD_WIDTH).min(TILE_PANELS) {
                    let products = self.tables.products(v, sums[t][panel]);
                    put(
                        v,
                        out,
                        [panel],
                        [ceilings(v, &heads[panel], self.query, products)],
                    );
                }
            }
        }
    }
}

/// Each byte of a vector is a row. `all` sums whole words, so `high` says what to take back out.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
fn add_entries<V: Vectors, const T: usize>(
    v: V,
    codes: [&[Codes]; T],
    tables: &[Tables],
    sums: &mut [[V::Sums; TILE_PANELS]; T],
) {
    let tables = tables.as_chunks::<2>().0;
    let mut twos: [&[[Codes; 2]]; T] = [&[]; T];
    for t in 0..T {
        twos[t] = &codes[t].as_chunks().0[..tables.len()];
    }
    let mut all = [v.load_pairs(&[[0; 2]; SIMD_WIDTH]); T];
    let mut high = all;
    for at in 0..tables.len() {
        for t in 0..T {
            let first = entries(v, &twos[t][at][0], &tables[at][0]);
            let four = v.add_words(first, entries(v, &twos[t][at][1], &tables[at][1]));
            all[t] = v.add_words(all[t], four);
            high[t] = v.add_words(high[t], v.high_bytes(four));
        }
    }
    for t in 0..T {
        let low = v.subtract_words(all[t], v.low_bytes_up(high[t]));
        let sums = &mut sums[t];
        sums[0] = v.dot_add(low, &[1, 0], sums[0]);
        sums[1] = v.dot_add(high[t], &[1, 0], sums[1]);
        sums[2] = v.dot_add(low, &[0, 1], sums[2]);
        sums[3] = v.dot_add(high[t], &[0, 1], sums[3]);
    }
}

#[inline(always)]
fn entries<V: Vectors>(v: V, codes: &Codes, tables: &Tables) -> V::Pairs {
    let bytes = v.load_bytes(&codes.0);
    v.add_words(
        v.look_up(&tables[0], bytes),
        v.look_up(&tables[1], v.shift_right::<4>(bytes)),
    )
}

/// `products` are those of the panel's levels.
#[inline(always)]
fn ceilings<V: Vectors>(v: V, head: &PanelHead, query: &Query, products: V::Floats) -> V::Floats {
    let least = v.splat(Query::LEAST_MARGIN);
    let mut total = v.mul_add(v.load(&head.errors), v.splat(query.margin()), least);
    for direction in 0..DIRECTIONS {
        let parts = v.load_halves(&head.parts[direction]);
        total = v.mul_add(parts, v.splat(query.parts[direction]), total);
    }
    let rest = v.mul_add(products, v.load(&head.scales), v.load(&head.offsets));
    v.mul_add(rest, v.splat(1.0), total)
}
