//! The Parzen-window estimate of Breuleux, Bengio and Vincent, "Quickly generating representative samples
//! from an RBM-derived process" (2011).

use std::f64::consts::TAU;

use dgm_core::ndarray::{Array1, Array2, ArrayView2, Axis};
use dgm_core::range::{POSITIVE, Range};
use dgm_core::{Neighbours, Result, Support, Var};

use crate::check;

/// The bandwidths tried are this far apart, as a ratio.
const STEP: f64 = 1.06;

/// An equal mixture of round Gaussians, one on each of some samples.
///
/// In many dimensions it is a poor judge: it can rank cluster centres above real rows (Theis, van den Oord
/// and Bethge, 2016). It is here to compare with papers that report it.
#[derive(Clone, Debug)]
pub struct Parzen {
    /// The samples, less their mean so that `f32` can hold them.
    centred: Neighbours,
    mean: Array1<f64>,
    sigma: f64,
}

impl Parzen {
    /// With a standard deviation of `sigma`.
    pub fn new(samples: ArrayView2<f64>, sigma: f64) -> Result<Self> {
        check(samples, samples.ncols(), Support::Real)?;
        POSITIVE.check("sigma", &sigma)?;
        let mean = samples.sum_axis(Axis(0)) / samples.nrows() as f64;
        Ok(Self { centred: Neighbours::new(&centre(samples, &mean)), mean, sigma })
    }

    /// With the standard deviation that suits the rows `valid` best, which must not be the test rows.
    pub fn fit(samples: ArrayView2<f64>, valid: ArrayView2<f64>) -> Result<Self> {
        let parzen = Self::new(samples, 1.0)?;
        // The best variance is a mean squared distance in each dimension, from the nearest sample's upwards.
        let nearest = parzen.by_block(valid, |distances| {
            -(-distances).max_axis(1).reshape([distances.rows(), 1])
        })?;
        let least = (nearest.sum() / valid.len() as f64).sqrt().max(1e-6);
        let sigmas = Vec::from_iter(
            (0..48).map(|step| least * STEP.powf(f64::from(step) * (1.0 + f64::from(step) / 24.0))),
        );
        let totals = parzen.log_probs(valid, &sigmas)?.sum_axis(Axis(0));
        let best = (0..sigmas.len())
            .max_by(|&a, &b| totals[a].total_cmp(&totals[b]))
            .expect("a bandwidth");
        Ok(Self { sigma: sigmas[best], ..parzen })
    }

    /// The standard deviation.
    pub fn sigma(&self) -> f64 {
        self.sigma
    }

    /// ln p of each row. Time grows as rows × samples, and memory as the samples alone.
    pub fn log_prob(&self, rows: ArrayView2<f64>) -> Result<Array1<f64>> {
        Ok(self.log_probs(rows, &[self.sigma])?.remove_axis(Axis(1)))
    }

    fn log_probs(&self, rows: ArrayView2<f64>, sigmas: &[f64]) -> Result<Array2<f64>> {
        let sums = self.by_block(rows, |distances| {
            let log_sum = |sigma: &f64| (distances * (-0.5 / (sigma * sigma))).log_sum_exp(1);
            Var::column_stack(sigmas.iter().map(log_sum))
        })?;
        let constant = |sigma: &f64| {
            (self.centred.rows() as f64).ln()
                + 0.5 * rows.ncols() as f64 * (TAU * sigma * sigma).ln()
        };
        Ok(sums - Array1::from_iter(sigmas.iter().map(constant)))
    }

    /// `reduce` of the squared distances from each block of `rows` to all the samples.
    fn by_block(
        &self,
        rows: ArrayView2<f64>,
        reduce: impl Fn(&Var<f32>) -> Var<f32> + Sync,
    ) -> Result<Array2<f64>> {
        check(rows, self.mean.len(), Support::Real)?;
        let blocks = self.centred.by_block(&centre(rows, &self.mean), reduce);
        Ok(Var::concat_all(blocks, 0).matrix().mapv(f64::from))
    }
}

fn centre(rows: ArrayView2<f64>, mean: &Array1<f64>) -> Var<f32> {
    Var::from(&(&rows - mean).mapv(|value| value as f32))
}
