//! Energy-based models: p(x) = e^(−F(x)) / Z.
//!
//! The free energy F is cheap and the normaliser Z is not, so every likelihood here says how Z was
//! found: exactly, by enumeration, or by annealed importance sampling, with its standard error.
//!
//! ```
//! use dgm_energy::{RbmConfig, prelude::*};
//!
//! // Two patterns, equally often: the best possible NLL is ln 2.
//! let rows = ndarray::Array2::from_shape_fn((200, 6), |(row, column)| ((row + column) % 2) as f32);
//! let mut rng = Rng::seeded(7);
//! let mut rbm = RbmConfig::new(6).hidden(4).build(&mut rng)?;
//! Trainer::new().epochs(2000).fit(&mut rbm, &rows, &mut rng)?;
//! let likelihood = rbm.estimate(&rows, Effort::default())?;
//! assert!(likelihood.kind == dgm_core::Kind::Exact && likelihood.nll() < 1.0);
//! # Ok::<(), dgm_core::Error>(())
//! ```

mod partition;
mod rbm;

pub use dgm_core::{self, prelude};
pub use partition::LogZ;
pub use rbm::{Rbm, RbmConfig, RbmTraining};
