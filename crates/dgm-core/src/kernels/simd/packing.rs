//! Copying a part of B into the order in which a product reads it.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use ndarray::ArrayView2;

use super::native::prefetch;
use super::tiled::Tiled;
use crate::kernels::vector::for_each_span;

/// Values in a cache line.
pub const LINE: usize = 16;

/// A matrix as the inner loops see it.
#[derive(Clone, Copy)]
pub struct Strided {
    pub first: *const f32,
    pub row: isize,
    pub column: isize,
}

impl Strided {
    #[inline(always)]
    pub fn of(view: &ArrayView2<f32>) -> Self {
        Self { first: view.as_ptr(), row: view.strides()[0], column: view.strides()[1] }
    }

    #[inline(always)]
    pub fn in_memory_order(self) -> Self {
        if self.column == 1 { self } else { Self { row: self.column, column: self.row, ..self } }
    }

    #[inline(always)]
    pub fn prefetch(self) {
        prefetch(self.first);
    }

    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Self {
        let offset = row as isize * self.row + column as isize * self.column;
        Self { first: self.first.wrapping_offset(offset), ..self }
    }
}

/// Copies `[depth, width]` values of `b` into contiguous rows, padded to whole vectors with zeros.
///
/// # Safety
/// Those values must be readable.
#[inline(always)]
pub unsafe fn pack<V: Tiled>(b: Strided, depth: usize, width: usize, packed: &mut [f32]) {
    let padded = width.next_multiple_of(V::LANES);
    assert!(packed.len() == depth * padded);
    if b.column == 1 || width == 1 {
        for (row, out) in packed.chunks_exact_mut(padded).enumerate() {
            let (from, out) = (b.from(row, 0).first, out.as_mut_ptr());
            for_each_span(
                width,
                V::LANES,
                #[inline(always)]
                |start, end| {
                    let values = V::load(unsafe { from_raw_parts(from.add(start), end - start) });
                    values.store(unsafe { from_raw_parts_mut(out.add(start), V::LANES) });
                },
            );
        }
    } else if b.row == 1 {
        for_each_span(
            width,
            V::LANES,
            #[inline(always)]
            |left, right| {
                for_each_span(
                    depth,
                    V::LANES,
                    #[inline(always)]
                    |top, bottom| {
                        let out = packed[top * padded + left..].as_mut_ptr();
                        let b = b.from(top, left);
                        V::transpose(
                            #[inline(always)]
                            |column| match column < right - left {
                                true => V::load(unsafe {
                                    from_raw_parts(b.from(0, column).first, bottom - top)
                                }),
                                false => V::of(0.0),
                            },
                            #[inline(always)]
                            |row, vector| {
                                if row < bottom - top {
                                    vector.store(unsafe {
                                        from_raw_parts_mut(out.add(row * padded), V::LANES)
                                    });
                                }
                            },
                        );
                    },
                );
            },
        );
    } else {
        for (row, out) in packed.chunks_exact_mut(padded).enumerate() {
            for (column, out) in out.iter_mut().enumerate() {
                *out = if column < width { unsafe { *b.from(row, column).first } } else { 0.0 };
            }
        }
    }
}

/// The cache lines of the block of B that comes next, in sixteen shares. They need not be readable.
#[derive(Clone, Copy)]
pub struct Ahead {
    first: *const f32,
    /// How far apart the lines of a group of four are, the groups, and the shares.
    strides: [isize; 3],
    /// The shares that have yet to be fetched.
    left: usize,
}

impl Ahead {
    /// For the block at `b`, whose shares each have `depth / 4` lines.
    #[inline(always)]
    pub fn new(b: Strided, depth: usize) -> Self {
        let strides = match b.column {
            1 => [LINE as isize, b.row, depth.div_ceil(LINE) as isize * b.row],
            _ => [b.column, LINE as isize, 4 * b.column],
        };
        Self { first: b.first, strides, left: LINE }
    }

    #[inline(always)]
    pub fn fetch(self, share: usize, line: usize) {
        let ([i, j, k], [a, b, c]) = ([line % 4, line / 4, share], self.strides);
        prefetch(self.first.wrapping_offset(i as isize * a + j as isize * b + k as isize * c));
    }

    #[inline(always)]
    pub fn is_fetched(&self) -> bool {
        self.left == 0
    }

    /// Returns the next so many `shares`, and moves past them.
    #[inline(always)]
    pub fn take(&mut self, shares: usize) -> Self {
        let first = self.first.wrapping_offset(shares as isize * self.strides[2]);
        std::mem::replace(self, Self { first, left: self.left.saturating_sub(shares), ..*self })
    }
}
