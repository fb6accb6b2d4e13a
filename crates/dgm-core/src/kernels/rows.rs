//! Kernels that reduce or move the rows of a matrix. Widths are never zero.

use ndarray::ArrayView2;

use super::vector::{Register, Vector, for_each_span};
use crate::Real;

/// `out[r] = Σ x[r, :]`.
#[inline(always)]
pub fn sum_each_row<T: Real, V: Vector<T>>(x: &[T], width: usize, out: &mut [T]) {
    for (row, out) in x.chunks_exact(width).zip(out) {
        // Long rows are summed in pieces, so that rounding error does not grow with their length.
        let mut total = 0.0;
        for piece in row.chunks(64 * V::LANES) {
            let mut sum = V::of(0.0);
            for_each_span(
                piece.len(),
                V::LANES,
                #[inline(always)]
                |start, end| {
                    sum = sum + V::load(&piece[start..end]);
                },
            );
            total += sum.sum().widen();
        }
        *out = T::of(total);
    }
}

/// `out = Σ x[r, :]` over the rows r.
#[inline(always)]
pub fn add_rows<T: Real, V: Vector<T>>(x: &[T], out: &mut [T]) {
    fold_rows(
        x,
        out,
        #[inline(always)]
        |sum: V, value| sum + value,
    );
}

/// `out = max x[r, :]` over the rows r.
#[inline(always)]
pub fn max_rows<T: Real, V: Vector<T>>(x: &[T], out: &mut [T]) {
    fold_rows(
        x,
        out,
        #[inline(always)]
        |largest: V, value| largest.at_least(value),
    );
}

#[inline(always)]
fn fold_rows<T: Real, V: Vector<T>>(x: &[T], out: &mut [T], fold: impl Fn(V, V) -> V) {
    let width = out.len();
    out.copy_from_slice(&x[..width]);
    // A band of rows is folded in a register, and is small enough to stay in cache.
    for band in x[width..].chunks(16 * width) {
        for_each_span(
            width,
            V::LANES,
            #[inline(always)]
            |start, end| {
                let mut value = V::load(&out[start..end]);
                let mut row = 0;
                while row < band.len() {
                    value = fold(value, V::load(&band[row + start..row + end]));
                    row += width;
                }
                value.store(&mut out[start..end]);
            },
        );
    }
}

/// Copies a block of `[rows, columns]` between matrices whose rows are the given strides apart.
#[inline(always)]
pub fn copy_block<T: Real, V: Vector<T>>(
    from: &[T],
    from_stride: usize,
    to: &mut [T],
    to_stride: usize,
    size: [usize; 2],
) {
    let [rows, columns] = size;
    for row in 0..rows {
        let from = &from[row * from_stride..][..columns];
        let to = &mut to[row * to_stride..][..columns];
        for_each_span(
            columns,
            V::LANES,
            #[inline(always)]
            |start, end| {
                V::load(&from[start..end]).store(&mut to[start..end]);
            },
        );
    }
}

/// Like [`copy_block`], but adds to what `to` holds.
#[inline(always)]
pub fn add_block<T: Real, V: Vector<T>>(
    from: &[T],
    from_stride: usize,
    to: &mut [T],
    to_stride: usize,
    size: [usize; 2],
) {
    let [rows, columns] = size;
    for row in 0..rows {
        let (from, to) =
            (&from[row * from_stride..][..columns], &mut to[row * to_stride..][..columns]);
        for_each_span(
            columns,
            V::LANES,
            #[inline(always)]
            |start, end| {
                (V::load(&from[start..end]) + V::load(&to[start..end])).store(&mut to[start..end]);
            },
        );
    }
}

/// Like [`copy_block`], but `to` receives the transpose.
#[inline(always)]
pub fn transpose_block<T: Real, V: Register<T>>(
    from: &[T],
    from_stride: usize,
    to: &mut [T],
    to_stride: usize,
    size: [usize; 2],
) {
    transpose_rows::<T, V>(
        #[inline(always)]
        |row| &from[row * from_stride..],
        to,
        to_stride,
        size,
    );
}

/// Copies a matrix whose columns are contiguous into row-major order.
#[inline(always)]
pub fn compact<T: Real, V: Register<T>>(a: ArrayView2<T>, out: &mut [T]) {
    let column =
        |index| a.index_axis_move(ndarray::Axis(1), index).to_slice().expect("contiguous columns");
    let columns: Vec<&[T]> = (0..a.ncols()).map(column).collect();
    transpose_rows::<T, V>(
        #[inline(always)]
        |row| columns[row],
        out,
        a.ncols(),
        [a.ncols(), a.nrows()],
    );
}

#[inline(always)]
fn transpose_rows<'a, T: Real, V: Register<T>>(
    from: impl Fn(usize) -> &'a [T],
    to: &mut [T],
    to_stride: usize,
    size: [usize; 2],
) {
    let [rows, columns] = size;
    for top in (0..rows).step_by(V::LANES) {
        for left in (0..columns).step_by(V::LANES) {
            let (height, width) = (V::LANES.min(rows - top), V::LANES.min(columns - left));
            V::transpose(
                #[inline(always)]
                |row| match row < height {
                    true => V::load(&from(top + row)[left..][..width]),
                    false => V::of(0.0),
                },
                #[inline(always)]
                |column, vector| {
                    if column < width {
                        vector.store(&mut to[(left + column) * to_stride + top..][..height]);
                    }
                },
            );
        }
    }
}
