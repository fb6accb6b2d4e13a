#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! Latent-variable models: p(x) = ∫ p(x | z) p(z) dz.
//!
//! The integral is intractable, so they train on a lower bound, and report a tighter one by
//! importance sampling. [`Vae`] has the variational autoencoders, and [`SemiSupervised`] those with a
//! class among their latent variables. [`VqVae`] has discrete codes, and [`Aae`] matches its codes to a
//! prior with a discriminator; those two have no likelihood. [`SentenceVae`] is of sequences of tokens.

mod aae;
mod diagnosis;
mod semi;
mod sentence;
mod vae;
mod vq;

pub use aae::{Aae, AaeConfig, AaeMode, AaePosterior, AaePrior};
pub use dgm_core::{self as core, prelude};
pub use semi::{SemiSupervised, SemiSupervisedConfig};
pub use sentence::{SentenceVae, SentenceVaeConfig};
pub use vae::{Objective, Posterior, Vae, VaeConfig};
pub use vq::{CodePrior, Codebook, VqVae, VqVaeConfig};

use dgm_core::Support;
use dgm_core::range::Where;

/// What the autoencoders with no likelihood take.
const REAL_OR_UNIT: Where<Support> =
    Where(|support| !support.is_discrete(), "real numbers, or numbers from 0 to 1");
