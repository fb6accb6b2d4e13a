//! Autoregressive models: p(x) = Πᵢ p(xᵢ | x₁ … xᵢ₋₁).
//!
//! Their likelihoods are exact, and their samplers cache activations, so a sample costs about one
//! forward pass.
//!
//! ```
//! use dgm_ar::{MadeConfig, prelude::*};
//!
//! // Each row's cells are all equal: the best possible NLL is ln 2.
//! let rows = ndarray::Array2::from_shape_fn((500, 4), |(row, _)| (row % 2) as f32);
//! let mut rng = Rng::seeded(7);
//! let mut made = MadeConfig::new(4, Support::BINARY).hidden(vec![32]).build(&mut rng)?;
//! Trainer::new().epochs(600).fit(&mut made, &rows, &mut rng)?;
//! assert!(made.nll(&rows)? < 0.8);
//! let new_rows = made.sample(10, &mut rng)?;
//! # Ok::<(), dgm_core::Error>(())
//! ```

mod made;

pub use dgm_core::{self, prelude};
pub use made::{Made, MadeConfig};
