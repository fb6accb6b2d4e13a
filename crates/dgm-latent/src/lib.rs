#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! Latent-variable models: p(x) = ∫ p(x | z) p(z) dz.
//!
//! The integral is intractable, so they train on a lower bound, and report a tighter one by
//! importance sampling. [`Vae`] has the variational autoencoders, and [`SemiSupervised`] those with a
//! class among their latent variables. [`VqVae`] has discrete codes, and [`Aae`] matches its codes to a
//! prior with a critic; those two have no likelihood.

mod aae;
mod diagnosis;
mod semi;
mod vae;
mod vq;

pub use aae::{Aae, AaeConfig, AaeMode, AaePosterior, AaePrior};
pub use dgm_core::{self as core, prelude};
pub use semi::{SemiSupervised, SemiSupervisedConfig};
pub use vae::{Objective, Posterior, Vae, VaeConfig};
pub use vq::{CodePrior, Codebook, VqVae, VqVaeConfig};

use dgm_core::{Error, Layout, Result, Support};

/// The autoencoders with no likelihood take real numbers, and no conditions.
fn check_plain_reals(layout: Layout, support: Support) -> Result<()> {
    let expected = "real numbers, or numbers from 0 to 1";
    Error::require(!support.is_discrete(), "support", support, expected)?;
    Error::require(layout.conditions == 0, "conditions", layout.conditions, 0)
}
