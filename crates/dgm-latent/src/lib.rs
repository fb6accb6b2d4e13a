//! Latent-variable models: p(x) = ∫ p(x | z) p(z) dz.
//!
//! The integral is intractable, so they train on a lower bound, and report a tighter one by
//! importance sampling. [`Vae`] has the variational autoencoders, and [`SemiSupervised`] those with a
//! class among their latent variables. [`VqVae`] has discrete codes, and [`Aae`] matches its codes to a
//! prior with a critic; those two have no likelihood.
//!
//! ```
//! use dgm_latent::{VaeConfig, prelude::*};
//!
//! // Each row's cells are all equal: the best possible NLL is ln 2, and independent cells give 5.5.
//! let rows = ndarray::Array2::from_shape_fn((500, 8), |(row, _)| (row % 2) as f32);
//! let mut rng = Rng::seeded(7);
//! let mut vae = VaeConfig::new(8, Support::BINARY).hidden(vec![32]).latents(vec![2]).build(&mut rng)?;
//! Trainer::new().epochs(300).fit(&mut vae, &rows, &mut rng)?;
//! assert!(vae.estimate(&rows, Effort::samples(200))?.nll() < 1.5);
//! let codes = vae.encode(&rows)?;
//! # Ok::<(), dgm_core::Error>(())
//! ```

mod aae;
mod diagnosis;
mod semi;
mod vae;
mod vq;

pub use aae::{Aae, AaeConfig, AaeMode, AaePosterior, AaePrior};
pub use dgm_core::{self, prelude};
pub use semi::{SemiSupervised, SemiSupervisedConfig};
pub use vae::{Objective, Posterior, Vae, VaeConfig};
pub use vq::{CodePrior, Codebook, VqVae, VqVaeConfig};
