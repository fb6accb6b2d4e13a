#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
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
//! Asking one for a likelihood does not compile:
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
pub use dgm_core::{self as core, prelude};
pub use gan::{Gan, GanConfig};
pub use gmmn::{Gmmn, GmmnConfig};
pub use gsn::{Gsn, GsnConfig};
pub use loss::GanLoss;
pub use markov::{MarkovGan, MarkovGanConfig, Operator};
pub use networks::Architecture;
