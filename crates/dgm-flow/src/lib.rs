//! Normalising flows: p(x) = p_z(f(x)) · |det ∂f/∂x|, for an invertible f.
//!
//! A [`Flow`] is a [`Chain`] of bijections in front of a base distribution. A named model, such as
//! [`RealNvpConfig`], is a short recipe for one; you can compose your own from the same parts.
//! [`Coupling`] and [`Autoregressive`] layers move each cell by a [`Transform`], whose parameters a
//! network gives. [`Flow::fit_unnormalised`] needs no data, only a density.
//!
//! ```
//! use dgm_flow::{RealNvpConfig, prelude::*};
//!
//! let mut rng = Rng::seeded(7);
//! // Points near a parabola.
//! let mut rows = dgm_core::laws::normal::<f32>([1000, 2], &mut rng).to_matrix();
//! rows.outer_iter_mut().for_each(|mut row| row[1] = row[0].powi(2) + 0.1 * row[1]);
//!
//! let mut flow = RealNvpConfig::new(2).layers(4).build(&mut rng)?;
//! Trainer::new().epochs(60).fit(&mut flow, &rows, &mut rng)?;
//! assert!(flow.nll(&rows)? < 1.0); // A Gaussian reaches 3.2, and the truth is 0.54.
//! let new_rows = flow.sample(1000, &mut rng)?;
//! # Ok::<(), dgm_core::Error>(())
//! ```

mod bijections;
mod flow;
mod models;
mod networks;
mod transforms;
mod variational;

pub use bijections::*;
pub use dgm_core::{self, prelude};
pub use flow::Flow;
pub use models::*;
pub use networks::{Conditioner, Contraction, Plan};
pub use transforms::{Additive, Affine, Gated, Spline, Transform};
