//! Ways to judge samples, and simple models to beat. They take plain arrays, so they serve for any
//! family, or for another program.
//!
//! ```
//! use dgm_core::ndarray::array;
//! use dgm_eval::Independent;
//!
//! let baseline = Independent::fit(array![[0.0, 1.0], [0.0, 0.0]].view(), 2)?;
//! // With add-one smoothing, the first cell is 0 with probability 3/4, and the second with 1/2.
//! assert!((baseline.log_prob(array![[0.0, 0.0]].view())?[0].exp() - 0.375).abs() < 1e-12);
//! # Ok::<(), dgm_core::Error>(())
//! ```

mod baselines;
mod clusters;
mod metrics;
mod parzen;

pub use baselines::{Gaussian, Independent};
pub use clusters::clustering_accuracy;
pub use metrics::{Coverage, MMD_ROWS, mmd_squared, mode_coverage};
pub use parzen::Parzen;

use dgm_core::ndarray::ArrayView2;
use dgm_core::{Domain, Error, Result, Support};

/// Fails unless there are rows, of `width` cells within `support`.
fn check(rows: ArrayView2<f64>, width: usize, support: Support) -> Result<()> {
    if rows.is_empty() {
        return Err(Error::NoRows);
    }
    Domain::new(width, support).map_batches(&rows, 1024, 0, |_, _| ()).map(drop)
}
