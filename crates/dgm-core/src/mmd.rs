//! The maximum mean discrepancy (Gretton and others, "A kernel two-sample test", 2012).

use crate::{Real, Var};

/// The kernel k(x, y) = mean over f of exp(−f‖x − y‖² / s), for f = 1, 4, 16, 64 and 256, where s is
/// the mean squared distance between reference rows. The wide terms see the overall shape, and the
/// narrow ones see separate modes.
#[derive(Clone, Copy, Debug)]
pub struct Mmd {
    spread: f64,
}

const SHARPNESS: [f64; 5] = [1.0, 4.0, 16.0, 64.0, 256.0];

impl Mmd {
    /// The kernel that suits the scale of `reference`, `[n, d]`.
    pub fn scaled_to<T: Real>(reference: &Var<T>) -> Self {
        let spread =
            2.0 * (reference - mean_row(reference)).square().sum().item() / reference.rows() as f64;
        Self { spread: if spread > 0.0 { spread } else { 1.0 } }
    }

    /// MMD² = E k(x, x′) + E k(y, y′) − 2 E k(x, y), for rows `[n, d]` and `[m, d]`. With two rows or
    /// more on each side the estimate is unbiased, and so may fall below zero. Time and memory grow
    /// as (n + m)².
    pub fn squared<T: Real>(self, x: &Var<T>, y: &Var<T>) -> Var<T> {
        // Distances come from dot products, which cancel badly far from the origin.
        let centre = mean_row(&x.detach());
        let (x, y) = (x - &centre, y - &centre);
        let within = |rows: &Var<T>| match rows.rows() as f64 {
            1.0 => self.kernel_sum(rows, rows),
            n => (self.kernel_sum(rows, rows) - n) / (n * (n - 1.0)),
        };
        within(&x) + within(&y) - self.kernel_sum(&x, &y) * (2.0 / (x.rows() * y.rows()) as f64)
    }

    fn kernel_sum<T: Real>(self, x: &Var<T>, y: &Var<T>) -> Var<T> {
        let norms = x.square().sum_each_row().reshape([x.rows(), 1]) + y.square().sum_each_row();
        let distances = (norms - x.matmul_transposed(y) * 2.0).relu();
        let terms =
            SHARPNESS.map(|sharpness| (&distances * (-sharpness / self.spread)).exp().sum());
        terms.iter().fold(Var::scalar(0.0), |sum, term| sum + term) / SHARPNESS.len() as f64
    }
}

fn mean_row<T: Real>(x: &Var<T>) -> Var<T> {
    x.sum_axis(0) / x.rows() as f64
}
