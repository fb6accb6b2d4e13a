//! Models that learn to make rows, and have no likelihood.
//!
//! - [`Gan`]: a generator learns to make rows that a critic cannot tell from real ones. Its [`GanLoss`],
//!   [`Constraint`] and [`Architecture`] are independent choices.
//! - [`MarkovGan`]: the generator is one step of a Markov chain.
//! - [`Gmmn`]: a fixed kernel stands in for the critic.
//! - [`Gsn`]: a denoising autoencoder, run as a Markov chain.
//!
//! Training is validated on the maximum mean discrepancy of samples, and keeps the best generator. Its
//! diagnosis says when modes have collapsed.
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

mod critic;
mod gan;
mod gmmn;
mod gsn;
mod loss;
mod markov;
mod networks;
mod scale;
mod validation;

pub use critic::{Constraint, gradient_penalty};
pub use dgm_core::{self, prelude};
pub use gan::{Gan, GanConfig};
pub use gmmn::{Gmmn, GmmnConfig};
pub use gsn::{Gsn, GsnConfig};
pub use loss::GanLoss;
pub use markov::{MarkovGan, MarkovGanConfig, Operator};
pub use networks::Architecture;
