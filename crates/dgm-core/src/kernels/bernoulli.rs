//! The kernels of [`Var::bernoulli_log_prob`](crate::Var::bernoulli_log_prob).

use super::math;
use super::vector::{MAX_LANES, Vector, for_each_span};
use crate::Real;

/// Rows of logits from `first` on, and the rows x that they predict.
#[derive(Clone, Copy)]
pub struct Predictions<'a, T> {
    pub logits: &'a [T],
    pub x: &'a [T],
    pub width: usize,
    /// Adjacent rows of logits for each of x.
    pub repeats: usize,
    pub first: usize,
}

impl<'a, T> Predictions<'a, T> {
    #[inline(always)]
    fn row(self, index: usize) -> [&'a [T]; 2] {
        let (row, width) = (self.first + index, self.width);
        [&self.logits[row * width..][..width], &self.x[row / self.repeats * width..][..width]]
    }
}

/// `out[r] = Σ x·l − softplus(l)` over row r of the logits l.
#[inline(always)]
pub fn bernoulli_log_prob<T: Real, V: Vector<T>>(rows: Predictions<T>, out: &mut [T]) {
    let (zero, one, ones) = (V::of(0.0), V::of(1.0), [T::one(); MAX_LANES]);
    for (row, out) in out.iter_mut().enumerate() {
        let ([logits, x], mut sum) = (rows.row(row), zero);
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
                    let exponent = (zero - logit.abs()).at_least(V::of(-math::moderate::<T>()));
                    let mut small = exponent.moderate_exp();
                    if end - start < V::LANES {
                        small = small * V::load(&ones[..end - start]);
                    }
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
    rows: Predictions<T>,
    weights: &[T],
    out: &mut [T],
) {
    for (row, (&weight, out)) in weights.iter().zip(out.chunks_exact_mut(rows.width)).enumerate() {
        let [logits, x] = rows.row(row);
        for_each_span(
            rows.width,
            V::LANES,
            #[inline(always)]
            |start, end| {
                // Beyond −40 the probability is lost in any sum, and its products would be subnormal.
                let mean = math::sigmoid_from(V::load(&logits[start..end]), -40.0);
                ((V::load(&x[start..end]) - mean) * V::splat(weight)).store(&mut out[start..end]);
            },
        );
    }
}
