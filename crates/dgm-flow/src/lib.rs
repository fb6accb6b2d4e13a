#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! Normalising flows: p(x) = p_z(f(x)) · |det ∂f/∂x|, for an invertible f.
//!
//! A [`Flow`] is a [`Chain`] of bijections in front of a base distribution. A named model, such as
//! [`RealNvpConfig`], is a short recipe for one; you can compose your own from the same parts.
//! [`Coupling`] and [`Autoregressive`] layers move each feature by a [`Transform`], whose parameters a
//! network gives. [`Flow::fit_unnormalised`] needs no data, only a density, and
//! [`Flow::with_embedding`] learns a summary of a wide condition.

mod bijections;
mod embedding;
mod flow;
mod models;
mod networks;
mod transforms;
mod variational;

pub use bijections::*;
pub use dgm_core::{self as core, prelude};
pub use flow::Flow;
pub use models::*;
pub use networks::Plan;
pub use transforms::{Additive, Affine, Gated, Spline, Transform};
