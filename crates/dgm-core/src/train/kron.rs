//! Momentum, whitened on both sides by learned preconditioners: the Kronecker form of PSGD (Li, 2018).
//!
//! A matrix with momentum M moves along U = L·M·R. Now and then L and R take a step towards making UUᵀ and UᵀU
//! multiples of the identity. That needs only products, and no inverse or root.

use std::ops::Range;

use super::muon::{LEAST_SIDE, UPDATE_SIZE, Update};
use crate::{Real, Shape, Var};

/// A taller matrix is divided into bands of at most so many rows, each with preconditioners of its own.
const MOST_ROWS: usize = 384;
/// A wider matrix is left to Adam.
const MOST_COLUMNS: usize = 1024;
/// The preconditioners learn in each of the first steps, and then once in so many.
const FIRST_STEPS: u64 = 30;
const PERIOD: u64 = 16;
/// The most by which one of their steps shrinks a direction.
const RATE: f64 = 0.5;
/// Directions with less than this share of the mean variance are not raised to the others' level.
const DAMPING: f64 = 0.03;

fn bands(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let count = rows.div_ceil(MOST_ROWS);
    (0..count).map(move |band| rows * band / count..rows * (band + 1) / count)
}

/// How many numbers a parameter's preconditioners have, if it is a matrix that gets any.
pub(super) fn state_size(shape: Shape) -> Option<usize> {
    let [rows, columns] = shape[..] else { return None };
    (rows >= LEAST_SIDE && (LEAST_SIDE..=MOST_COLUMNS).contains(&columns))
        .then(|| bands(rows).map(|band| band.len().pow(2) + columns.pow(2)).sum())
}

/// Update number `count` of a matrix. Its `state` holds each band's L and R, and is zeros at first.
pub(super) fn apply<T: Real>(
    update: Update,
    count: u64,
    weights: &mut Var<T>,
    [mean, state]: &mut [Var<T>; 2],
    gradient: &Var<T>,
) {
    let (pulls, columns, mut end) = (update.nesterov(mean, gradient), weights.columns(), 0);
    for band in bands(weights.rows()) {
        let (pull, start) = (pulls.slice(0, band.clone()), end);
        let sides = [band.len(), columns].map(|size| {
            end += size * size;
            let side = state.slice(0, end - size * size..end).reshape([size, size]);
            if side.values()[0] == T::zero() { Var::identity(size) } else { side }
        });
        let half = pull.matmul(&sides[1]);
        let direction = sides[0].matmul(&half);
        let squares = sum_of_squares(&direction);
        // A matrix may have had no gradient yet.
        let size =
            if squares > 1e-30 { (pull.values().len() as f64 / squares).sqrt() } else { 0.0 };
        let own = &mut weights.values_mut()[band.start * columns..band.end * columns];
        update.descend(own, UPDATE_SIZE * size, &direction, &pull);
        if size > 0.0 && (count <= FIRST_STEPS || count.is_multiple_of(PERIOD)) {
            let [left, right] = sides;
            let (unit, other_half) = (direction / squares.sqrt(), left.matmul(&pull));
            let [of_left, of_right] = [&half, &other_half].map(|x| sum_of_squares(x) / squares);
            let left = whitening(left, unit.matmul_transposed(&unit), of_left);
            let right = whitening(right, unit.outer_sum(&unit), of_right);
            let (first, second) = state.values_mut()[start..end].split_at_mut(band.len().pow(2));
            first.copy_from_slice(left.values());
            second.copy_from_slice(right.values());
        }
    }
}

fn sum_of_squares<T: Real>(matrix: &Var<T>) -> f64 {
    T::kernels().squared_norm(&[matrix.values()], 0, matrix.values().len())
}

/// The preconditioner P, moved towards one that evens out `covariance`, which it made from a covariance whose trace
/// was `variance`. The new one is F·P·F with F near the identity, so it stays symmetric and positive definite.
fn whitening<T: Real>(side: Var<T>, covariance: Var<T>, variance: f64) -> Var<T> {
    let mean_diagonal = |x: &Var<T>| x.matrix().diag().sum().widen() / x.rows() as f64;
    let damped = covariance + side.matmul(&side) * (DAMPING * variance / side.rows() as f64);
    let rate = RATE / sum_of_squares(&damped).sqrt();
    let (diagonal, mut factor) = (T::of(1.0 + rate * mean_diagonal(&damped)), damped * -rate);
    factor.matrix_mut().diag_mut().mapv_inplace(|value| value + diagonal);
    let moved = factor.matmul(&side).matmul(&factor);
    &moved / mean_diagonal(&moved)
}
