//! Heusel, Ramsauer, Unterthiner, Nessler and Hochreiter, "GANs trained by a two time-scale update rule converge to a
//! local Nash equilibrium" (2017).

use dgm_core::ndarray::{Array1, ArrayView2, Axis};
use dgm_core::{Error, Result};
use nalgebra::DMatrix;

use crate::check_both;

/// Time grows as the cube of the columns, so [`frechet_distance`] takes at most this many.
pub const FRECHET_COLUMNS: usize = 1024;

/// ‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2 (Σ₁Σ₂)^½), from the means and covariances of the two sets: the squared
/// Wasserstein distance between Gaussians fitted to them. It sees nothing but those moments, and is biased
/// upwards on few rows, so compare it at one number of rows.
pub fn frechet_distance(real: ArrayView2<f64>, samples: ArrayView2<f64>) -> Result<f64> {
    check_both(real, samples)?;
    let expected = format_args!("at most {FRECHET_COLUMNS}; use features");
    Error::require(real.ncols() <= FRECHET_COLUMNS, "columns", real.ncols(), expected)?;
    let [(mean, root), (other_mean, other_root)] = [moments(real), moments(samples)];
    // With Σ = RᵀR, the singular values of R₁R₂ᵀ are the roots of the eigenvalues of Σ₁Σ₂, and are never negative.
    let shared = (&root * other_root.transpose()).singular_values().sum();
    Ok(((mean - other_mean).pow2().sum() + root.norm_squared() + other_root.norm_squared()
        - 2.0 * shared)
        .max(0.0))
}

/// The mean, and R.
fn moments(rows: ArrayView2<f64>) -> (Array1<f64>, DMatrix<f64>) {
    let (mean, scale) =
        (rows.sum_axis(Axis(0)) / rows.nrows() as f64, ((rows.nrows() - 1).max(1) as f64).sqrt());
    let centred = DMatrix::from_fn(rows.nrows(), rows.ncols(), |row, column| {
        (rows[[row, column]] - mean[column]) / scale
    });
    (mean, centred.qr().unpack_r())
}
