//! Adversarial models: a generator learns to make rows that a critic cannot tell from real ones.
//!
//! They have no likelihood, so they implement neither `Density` nor `EstimatedDensity`. Training is
//! validated on the maximum mean discrepancy of their samples, and keeps the best generator.
//!
//! ```
//! use dgm_adversarial::{GanConfig, prelude::*};
//!
//! let mut rng = Rng::seeded(7);
//! let rows = dgm_core::laws::normal::<f32>([1000, 1], &mut rng).to_matrix() * 0.5 + 2.0;
//! let mut gan = GanConfig::new(1, Support::Real).latents(2).hidden(vec![16, 16]).penalty(0.1).build(&mut rng)?;
//! Trainer::new().epochs(300).fit(&mut gan, &rows, &mut rng)?;
//! assert!((gan.sample(1000, &mut rng)?.mean().unwrap() - 2.0).abs() < 0.2);
//! # Ok::<(), dgm_core::Error>(())
//! ```
//!
//! ```compile_fail
//! # use dgm_adversarial::{GanConfig, prelude::*};
//! let gan = GanConfig::new(1, Support::Real).build(&mut Rng::seeded(7)).unwrap();
//! gan.log_prob(&ndarray::array![[0.0_f32]]);
//! ```

mod gan;
mod penalty;

pub use dgm_core::{self, prelude};
pub use gan::{Gan, GanConfig};
pub use penalty::gradient_penalty;
