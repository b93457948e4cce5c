//! Rectangles of a table that threads can write side by side.
//!
//! Each value that a piece covers is borrowed by that piece alone. Only this file can set a piece's
//! bounds, and it only ever narrows them.

use std::marker::PhantomData;
use std::ops::Range;

/// A rectangle of a table whose rows lie one after another.
pub struct Piece<'a, T> {
    /// Where row 0 and column 0 are.
    origin: *mut T,
    stride: usize,
    rows: Range<usize>,
    columns: Range<usize>,
    table: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared piece gives no access to its values. `Tiles::take` does, to one thread each.
unsafe impl<T: Send> Sync for Piece<'_, T> {}

impl<'a, T> Piece<'a, T> {
    pub fn whole(table: &'a mut [T], width: usize) -> Self {
        Self::band(table, width, 0..width)
    }

    /// These columns of a table. They count from 0 in the piece.
    pub fn band(table: &'a mut [T], width: usize, columns: Range<usize>) -> Self {
        assert!(columns.start <= columns.end && columns.end <= width);
        let origin = table.as_mut_ptr().wrapping_add(columns.start);
        let rows = 0..table.len() / width;
        Self {
            origin,
            stride: width,
            rows,
            columns: 0..columns.len(),
            table: PhantomData,
        }
    }

    #[inline(always)]
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    #[inline(always)]
    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    /// Its share of a row, counted from its first.
    #[inline(always)]
    pub fn row(&mut self, index: usize) -> &mut [T] {
        assert!(index < self.rows.len());
        let first = (self.rows.start + index) * self.stride + self.columns.start;
        // SAFETY: the rectangle lies within the table, and no other piece overlaps it.
        unsafe { std::slice::from_raw_parts_mut(self.origin.add(first), self.columns.len()) }
    }

    /// Some of its rows, counted from its first.
    pub fn part(&mut self, rows: Range<usize>) -> Piece<'_, T> {
        Piece {
            rows: within(self.rows(), rows),
            columns: self.columns(),
            ..*self
        }
    }
}

/// `inner` counts from the start of `outer`, and is cut off at its end.
fn within(outer: Range<usize>, inner: Range<usize>) -> Range<usize> {
    outer.start + inner.start.min(outer.len())..outer.start + inner.end.min(outer.len())
}

/// A piece that is cut into smaller ones.
pub struct Tiles<'a, T> {
    whole: Piece<'a, T>,
    height: usize,
    breadth: usize,
}

impl<'a, T> Tiles<'a, T> {
    /// Pieces of `height` whole rows.
    pub fn rows(whole: Piece<'a, T>, height: usize) -> Self {
        Self {
            height: height.max(1),
            breadth: whole.columns.len(),
            whole,
        }
    }

    /// Pieces of `breadth` whole columns.
    pub fn columns(whole: Piece<'a, T>, breadth: usize) -> Self {
        Self {
            height: whole.rows.len().max(1),
            breadth,
            whole,
        }
    }

    /// Pieces of `height` rows and `breadth` columns.
    pub fn grid(whole: Piece<'a, T>, height: usize, breadth: usize) -> Self {
        Self {
            whole,
            height,
            breadth,
        }
    }

    fn across(&self) -> usize {
        self.whole.columns.len().div_ceil(self.breadth)
    }

    pub fn count(&self) -> usize {
        self.whole.rows.len().div_ceil(self.height) * self.across()
    }

    /// # Safety
    /// The index is below `count`, and no index is taken twice.
    pub(super) unsafe fn take(&self, index: usize) -> Piece<'a, T> {
        let span = |at: usize, size: usize| at * size..(at * size).saturating_add(size);
        let rows = within(self.whole.rows(), span(index / self.across(), self.height));
        Piece {
            rows,
            columns: within(
                self.whole.columns(),
                span(index % self.across(), self.breadth),
            ),
            ..self.whole
        }
    }
}
