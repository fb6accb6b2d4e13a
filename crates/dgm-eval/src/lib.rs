#![doc = include_str!("../README.md")]

mod clusters;
mod copying;
mod detector;
mod features;
mod frechet;
mod gaussians;
mod independent;
mod metrics;
mod neighbourhoods;
mod network;
mod parzen;
mod trees;
mod two_sample;

pub use clusters::clustering_accuracy;
pub use copying::{Copying, copying, copying_by};
pub use detector::{Detection, detect};
pub use dgm_core::{Error, Result, ndarray};
pub use features::Features;
pub use frechet::{FRECHET_COLUMNS, frechet_distance};
pub use gaussians::{Gaussian, GaussianMixture};
pub use independent::Independent;
pub use metrics::{Coverage, MMD_ROWS, classifier_score, mmd_squared, mode_coverage};
pub use neighbourhoods::{PrecisionRecall, nearest_distances, precision_recall};
pub use parzen::Parzen;
pub use trees::BoostedTrees;
pub use two_sample::{TwoSample, auroc, two_sample_test};

use dgm_core::ndarray::ArrayView2;
use dgm_core::{Domain, Support};

/// Fails unless there are rows, of `width` cells within `support`.
fn check(rows: ArrayView2<f64>, width: usize, support: Support) -> Result<()> {
    if rows.is_empty() {
        return Err(Error::NoRows);
    }
    Domain::new(width, support).map_batches(&rows, 1024, 0, |_, _| ()).map(drop)
}

/// Fails unless both sets have rows, of finite numbers and one width.
fn check_both(real: ArrayView2<f64>, samples: ArrayView2<f64>) -> Result<()> {
    check(real, real.ncols(), Support::Real)
        .and_then(|()| check(samples, real.ncols(), Support::Real))
}

/// A standardised value, as a network can take it.
fn narrow(value: f64) -> f32 {
    value.clamp(-1e4, 1e4) as f32
}
