//! Determinants and linear systems of small matrices, many at a time.

use ndarray::{Array2, ArrayView2, Axis, concatenate, s};

use crate::{Real, Var};

/// Gauss–Jordan elimination with partial pivoting on `[A | B]`, which leaves A⁻¹B on the right.
/// Returns the sign of det A and the logarithm of its size.
fn eliminate(both: &mut Array2<f64>) -> (f64, f64) {
    let (size, width) = both.dim();
    let entries = both.as_slice_mut().expect("a contiguous array");
    let (mut sign, mut log_size) = (1.0, 0.0);
    for column in 0..size {
        let entry = |row: &usize| entries[row * width + column].abs();
        let best = (column..size).max_by(|a, b| entry(a).total_cmp(&entry(b))).unwrap_or(column);
        (0..width).for_each(|j| entries.swap(best * width + j, column * width + j));
        let (above, rest) = entries.split_at_mut(column * width);
        let (top, below) = rest.split_at_mut(width);
        let pivot = top[column];
        if pivot == 0.0 {
            entries.fill(f64::NAN);
            return (0.0, f64::NEG_INFINITY);
        }
        sign *= if best == column { pivot.signum() } else { -pivot.signum() };
        log_size += pivot.abs().ln();
        top.iter_mut().for_each(|value| *value /= pivot);
        for row in above.chunks_exact_mut(width).chain(below.chunks_exact_mut(width)) {
            let factor = row[column];
            row.iter_mut().zip(&*top).for_each(|(value, top)| *value -= factor * top);
        }
    }
    (sign, log_size)
}

/// The lower-triangular L with LLᵀ = `matrix`, or else the first column whose variance the earlier
/// ones explain to one part in 10¹².
pub fn cholesky(matrix: ArrayView2<f64>) -> Result<Array2<f64>, usize> {
    let mut factor = Array2::<f64>::zeros(matrix.dim());
    for (i, j) in (0..matrix.nrows()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let rest = matrix[[i, j]] - factor.slice(s![i, ..j]).dot(&factor.slice(s![j, ..j]));
        if i == j && rest <= 1e-12 * matrix[[i, i]] {
            return Err(i);
        }
        factor[[i, j]] = if i == j { rest.sqrt() } else { rest / factor[[j, j]] };
    }
    Ok(factor)
}

impl<T: Real> Var<T> {
    /// The identity matrix, `[size, size]`.
    pub fn identity(size: usize) -> Self {
        Self::from_fn([size, size], |i| f64::from(i % (size + 1) == 0))
    }

    /// The sign of det A, and ln |det A|, for each matrix of `[n, d, d]`. Both are `[n]`.
    pub fn slogdet(&self) -> (Self, Self) {
        let [count, size, _] = self.square_matrices("slogdet");
        let found: Vec<_> = (0..count).map(|i| eliminate(&mut self.matrix_at(i))).collect();
        let log_sizes =
            Self::from_fn([count], |i| found[i].1).with_rule(&[self], move |back, _| {
                let identities = Self::identity(size).broadcast_to([count, size, size]);
                back.gradient.reshape([count, 1, 1]) * back.input(0).swap_axes(1).solve(&identities)
            });
        (Self::from_fn([count], |i| found[i].0), log_sizes)
    }

    /// A⁻¹B for each A of `[n, d, d]` and B of `[n, d, k]`; NaN where A is singular.
    pub fn solve(&self, b: &Self) -> Self {
        let ([count, size, _], k) = (self.square_matrices("solve"), b.columns());
        let (left, right) = (self.shape(), b.shape());
        assert!(*right == [count, size, k], "solve: shapes {left:?} and {right:?}");
        let solutions =
            Self::filled_in_pieces(b.shape(), [size * k, size * size * size], |first, out| {
                for (i, out) in (first..).zip(out.chunks_exact_mut(size * k)) {
                    let both = concatenate![Axis(1), self.matrix_at(i), b.matrix_at(i)];
                    let mut both = both.as_standard_layout().into_owned();
                    eliminate(&mut both);
                    out.iter_mut()
                        .zip(both.slice(s![.., size..]))
                        .for_each(|(out, &x)| *out = T::of(x));
                }
            });
        solutions.with_rule(&[self, b], move |back, input| {
            let of_b = back.input(0).swap_axes(1).solve(back.gradient);
            match input {
                0 => -(of_b.reshape([count, size, 1, k])
                    * back.output().reshape([count, 1, size, k]))
                .sum_axis(3),
                _ => of_b,
            }
        })
    }

    fn square_matrices(&self, op: &str) -> [usize; 3] {
        match *self.shape() {
            [count, rows, columns] if rows == columns => [count, rows, columns],
            _ => panic!("{op}: shape {:?} is not of square matrices", self.shape()),
        }
    }

    fn matrix_at(&self, index: usize) -> Array2<f64> {
        let rows = self.shape()[1];
        self.matrix().slice(s![index * rows..(index + 1) * rows, ..]).mapv(T::widen)
    }
}
