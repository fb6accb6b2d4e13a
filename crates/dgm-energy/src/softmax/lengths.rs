//! The lengths of documents.

use std::f64::consts::{PI, TAU};

use dgm_core::ndarray::ArrayView1;
use dgm_core::{Buffer, Context, Init, Real, Result, Var, module};

use crate::LogZ;

/// The most words in a training row or a sample.
pub const LONGEST: f64 = 1e5;

/// The lengths at which Z is found: each up to 34, and then about 3% apart.
pub fn grid() -> Vec<f64> {
    std::iter::successors(Some(0.0), |&length: &f64| {
        (length < LONGEST).then(|| (1.03 * length).ceil().max(1.0))
    })
    .collect()
}

/// ln Z at `length`, and its error, on the line through its neighbours in the grid. As ln Z is convex in
/// the length, that line is never below it between them.
pub fn interpolate(grid: &[f64], table: &[LogZ], length: f64) -> (f64, f64) {
    let after = grid.partition_point(|&shorter| shorter < length).clamp(1, grid.len() - 1);
    let share = (length - grid[after - 1]) / (grid[after] - grid[after - 1]);
    let (shorter, longer) = (table[after - 1], table[after]);
    (shorter.value + share * (longer.value - shorter.value), longer.stderr)
}

/// ln n!, by Stirling's series where that is accurate to twelve digits.
fn log_factorial(n: f64) -> f64 {
    if n < 64.0 {
        return (2..=n as u32).map(f64::from).product::<f64>().ln();
    }
    n * n.ln() - n + 0.5 * (TAU * n).ln() + 1.0 / (12.0 * n) - 1.0 / (360.0 * n.powi(3))
}

/// The logarithm of the number of ways to put words with these counts in order.
pub fn log_orderings<T: Real>(counts: ArrayView1<T>) -> f64 {
    let counts = counts.iter().map(|count| count.widen());
    log_factorial(counts.clone().sum())
        - counts.filter(|&count| count > 1.0).map(log_factorial).sum::<f64>()
}

/// The distribution of a length D: that of the whole part of eˣ, for a logistic x.
#[derive(Clone, Debug)]
pub struct Lengths<T: Real> {
    /// The location of x, and the logarithm of its scale.
    logistic: Buffer<T>,
}
module!(Lengths { logistic: "" });

impl<T: Real> Lengths<T> {
    pub fn new(init: &mut Init) -> Result<Self> {
        Ok(Self { logistic: init.state([2], 0.0)? })
    }

    /// By the mean and the variance of x.
    pub fn fit(&mut self, lengths: &[f64]) {
        let logs = Var::<f64>::from_fn([lengths.len()], |row| (lengths[row] + 0.5).ln());
        let mean = logs.mean().item();
        let scale = (3.0 * (logs - mean).square().mean().item()).sqrt() / PI;
        self.logistic.0 = Var::from_fn([2], |index| [mean, scale.max(1e-3).ln()][index]);
    }

    fn location_and_scale(&self) -> (f64, f64) {
        (self.logistic.values()[0].widen(), self.logistic.values()[1].widen().exp())
    }

    /// σ(a) − σ(b) = σ(a)·σ(−b)·(1 − eᵇ⁻ᵃ), which never cancels.
    pub fn log_prob(&self, length: f64) -> f64 {
        let (location, scale) = self.location_and_scale();
        let [upper, lower] = [length + 1.0, length].map(|edge| (edge.ln() - location) / scale);
        let log_sigmoid = |x: f64| -dgm_core::log_add_exp(0.0, -x);
        log_sigmoid(upper) + log_sigmoid(-lower) + (-(lower - upper).exp_m1()).ln()
    }

    pub fn draw(&self, context: &mut Context<T>) -> Vec<f64> {
        let (location, scale) = self.location_and_scale();
        let length = |u: f64| (location + scale * (u / (1.0 - u)).ln()).exp().floor().min(LONGEST);
        context.uniform(1).values().iter().map(|u| length(u.widen())).collect()
    }
}
