//! Latent-variable models: p(x) = ∫ p(x | z) p(z) dz.
//!
//! The integral is intractable, so they train on a lower bound, and report a tighter one by
//! importance sampling.
//!
//! ```
//! use dgm_latent::{VaeConfig, prelude::*};
//!
//! // Each row's cells are all equal: the best possible NLL is ln 2, and independent cells give 5.5.
//! let rows = ndarray::Array2::from_shape_fn((500, 8), |(row, _)| (row % 2) as f32);
//! let mut rng = Rng::seeded(7);
//! let mut vae = VaeConfig::new(8, Support::BINARY).hidden(vec![32]).latents(2).build(&mut rng)?;
//! Trainer::new().epochs(300).fit(&mut vae, &rows, &mut rng)?;
//! assert!(vae.estimate(&rows, Effort::samples(200))?.nll() < 1.5);
//! let codes = vae.encode(&rows)?;
//! # Ok::<(), dgm_core::Error>(())
//! ```

mod vae;

pub use dgm_core::{self, prelude};
pub use vae::{Vae, VaeConfig};
