//! The maximum mean discrepancy (Gretton and others, "A kernel two-sample test", 2012).

use crate::{Neighbours, Real, Var};

/// The kernel k(x, y) = mean over f of exp(−f‖x − y‖² / s), for f = 1, 4, 16, 64 and 256. The wide terms
/// see the overall shape, and the narrow ones see separate modes.
#[derive(Clone, Copy, Debug)]
pub struct Mmd {
    spread: f64,
    terms: i32,
}

impl Mmd {
    /// The kernel with s = `spread`.
    pub fn new(spread: f64) -> Self {
        Self { spread, terms: 5 }
    }

    /// The kernel whose s is the mean squared distance between the rows of `reference`, `[n, d]`.
    pub fn scaled_to<T: Real>(reference: &Var<T>) -> Self {
        let rows = reference.rows() as f64;
        let spread = 2.0 * (reference - reference.sum_axis(0) / rows).square().sum().item() / rows;
        Self::new(if spread > 0.0 { spread } else { 1.0 })
    }

    /// The same kernel with this many values of f, from 1 up by factors of 4.
    #[must_use]
    pub fn terms(self, terms: u8) -> Self {
        Self { terms: terms.max(1).into(), ..self }
    }

    /// MMD² = E k(x, x′) + E k(y, y′) − 2 E k(x, y), for rows `[n, d]` and `[m, d]`. With two rows or
    /// more on each side the estimate is unbiased, and so may fall below zero. Time and memory grow
    /// as (n + m)².
    pub fn squared<T: Real>(self, x: &Var<T>, y: &Var<T>) -> Var<T> {
        let within = |rows: &Var<T>| match (rows.rows() as f64, self.mean_kernel(rows, rows).mean())
        {
            (1.0, mean) => mean,
            (n, mean) => (mean * n - 1.0) / (n - 1.0),
        };
        within(x) + within(y) - self.mean_kernel(y, x).mean() * 2.0
    }

    /// E k(at, x) − E k(at, y) for each row of `at`: the function that best tells x from y.
    pub fn witness<T: Real>(self, at: &Var<T>, x: &Var<T>, y: &Var<T>) -> Var<T> {
        self.mean_kernel(at, x) - self.mean_kernel(at, y)
    }

    /// The kernel matrix k(xᵢ, yⱼ): `[n, m]`.
    pub fn kernel<T: Real>(self, x: &Var<T>, y: &Var<T>) -> Var<T> {
        self.sum_of_terms(x, y, |term| term) / f64::from(self.terms)
    }

    /// For each row of `at`, the mean of k over `rows`.
    fn mean_kernel<T: Real>(self, at: &Var<T>, rows: &Var<T>) -> Var<T> {
        self.sum_of_terms(at, rows, |term| term.sum_each_row())
            / (f64::from(self.terms) * rows.rows() as f64)
    }

    fn sum_of_terms<T: Real>(
        self,
        x: &Var<T>,
        y: &Var<T>,
        reduce: impl Fn(Var<T>) -> Var<T>,
    ) -> Var<T> {
        let distances = Neighbours::new(y).squared_distances(x);
        // Past −40 a term is lost in any sum, and its products would be subnormal.
        let term = |power| {
            reduce((&distances * (-4_f64.powi(power) / self.spread)).clamp(-40.0, 0.0).exp())
        };
        (1..self.terms).fold(term(0), |sum, power| sum + term(power))
    }
}
