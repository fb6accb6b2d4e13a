//! Comparing samples with real rows.

use dgm_core::ndarray::{ArrayView2, Axis};
use dgm_core::{Mmd, Result, Rng, Support, Var};

use crate::check;

/// [`mmd_squared`] uses at most this many rows from each side, since its cost is quadratic.
pub const MMD_ROWS: usize = 1500;

/// The unbiased squared maximum mean discrepancy, under the kernel of [`Mmd`] scaled to `real`. It
/// is near zero, on either side, when both sets come from one distribution. Columns count in
/// proportion to their spread, so standardise them if their units differ.
pub fn mmd_squared(real: ArrayView2<f64>, samples: ArrayView2<f64>) -> Result<f64> {
    let some = |rows: ArrayView2<f64>| {
        check(rows, real.ncols(), Support::Real)?;
        let order = Rng::seeded(0).permutation(rows.nrows());
        Ok::<_, dgm_core::Error>(Var::from(
            &rows.select(Axis(0), &order[..order.len().min(MMD_ROWS)]),
        ))
    };
    let (real, samples) = (some(real)?, some(samples)?);
    Ok(Mmd::scaled_to(&real).squared(&real, &samples).item())
}

/// How well samples cover an equal mixture of Gaussians.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coverage {
    /// The modes that have at least a fifth of their fair share of the samples within 3σ.
    pub found: usize,
    /// The share of samples within 3σ of some mode.
    pub near: f64,
}

/// The coverage of the modes at `centres`, which have standard deviation `sigma`.
pub fn mode_coverage(
    samples: ArrayView2<f64>,
    centres: ArrayView2<f64>,
    sigma: f64,
) -> Result<Coverage> {
    check(samples, centres.ncols(), Support::Real)?;
    let mut counts = vec![0; centres.nrows()];
    for sample in samples.outer_iter() {
        let distances = centres.outer_iter().map(|centre| (&sample - &centre).pow2().sum().sqrt());
        let nearest = distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((mode, _)) = nearest.filter(|&(_, distance)| distance <= 3.0 * sigma) {
            counts[mode] += 1;
        }
    }
    let found =
        counts.iter().filter(|&&count| 5 * count * centres.nrows() >= samples.nrows()).count();
    Ok(Coverage { found, near: counts.iter().sum::<usize>() as f64 / samples.nrows() as f64 })
}

/// exp E KL(p(y | x) ‖ p(y)), from a classifier's `probabilities` for each sample (Salimans and others, 2016). It runs
/// from 1 to the number of classes, and is high when samples are each of a clear class and all classes appear. It
/// never looks at real rows, so one perfect sample of each class scores best.
pub fn classifier_score(probabilities: ArrayView2<f64>) -> Result<f64> {
    check(probabilities, probabilities.ncols(), Support::Unit)?;
    let (rows, surprise) =
        (probabilities.nrows() as f64, |p: f64| if p > 0.0 { -p * p.ln() } else { 0.0 });
    Ok(((probabilities.sum_axis(Axis(0)) / rows).mapv(surprise).sum()
        - probabilities.mapv(surprise).sum() / rows)
        .exp())
}
