//! Kernels that reduce or move the rows of a matrix. Widths are never zero.

use ndarray::ArrayView2;

use super::math;
use super::vector::{Vector, for_each_span};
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
pub fn transpose_block<T: Real, V: Vector<T>>(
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
pub fn compact<T: Real, V: Vector<T>>(a: ArrayView2<T>, out: &mut [T]) {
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
fn transpose_rows<'a, T: Real, V: Vector<T>>(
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

/// `out[r] = Σ x·l − softplus(l)` over row r of the logits l.
#[inline(always)]
pub fn bernoulli_log_prob<T: Real, V: Vector<T>>(
    logits: &[T],
    x: &[T],
    width: usize,
    out: &mut [T],
) {
    let (zero, one, ones) = (V::of(0.0), V::of(1.0), [T::one(); 16]);
    for ((logits, x), out) in logits.chunks_exact(width).zip(x.chunks_exact(width)).zip(out) {
        let mut sum = zero;
        // Σ ln(1 + e) is ln Π(1 + e), which takes one logarithm for a whole stretch. The product is kept less 1, so
        // that tiny terms are not lost, and at most 64 factors of at most 2 cannot overflow.
        for (logits, x) in logits.chunks(64 * V::LANES).zip(x.chunks(64 * V::LANES)) {
            let mut excess = zero;
            for_each_span(
                logits.len(),
                V::LANES,
                #[inline(always)]
                |start, end| {
                    let (logit, x) = (V::load(&logits[start..end]), V::load(&x[start..end]));
                    // Grouped so that the large terms cancel exactly when the prediction is right.
                    sum = sum + (x * logit - logit.at_least(zero));
                    let small = (zero - logit.abs()).exp() * V::load(&ones[..end - start]);
                    excess = excess.mul_add(one + small, small);
                },
            );
            sum = sum - excess.if_below(one, excess.at_most(one).ln_1p(), (one + excess).ln());
        }
        *out = sum.sum();
    }
}

/// `out[r, :] = weights[r] · (x[r, :] − σ(logits[r, :]))`.
#[inline(always)]
pub fn bernoulli_residual<T: Real, V: Vector<T>>(
    logits: &[T],
    x: &[T],
    weights: &[T],
    out: &mut [T],
) {
    let width = out.len() / weights.len();
    let inputs = logits.chunks_exact(width).zip(x.chunks_exact(width)).zip(weights);
    for (((logits, x), &weight), out) in inputs.zip(out.chunks_exact_mut(width)) {
        for_each_span(
            width,
            V::LANES,
            #[inline(always)]
            |start, end| {
                // Beyond −40 the probability is lost in any sum, and its products would be subnormal.
                let mean = math::sigmoid(V::load(&logits[start..end]).at_least(V::of(-40.0)));
                ((V::load(&x[start..end]) - mean) * V::splat(weight)).store(&mut out[start..end]);
            },
        );
    }
}
