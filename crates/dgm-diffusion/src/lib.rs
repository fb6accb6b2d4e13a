#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! Both models move noise ε to a row x along xₜ = t·x + (1 − t)·ε, and learn the [`VectorField`]
//! E[x − ε | xₜ]. A diffusion's √ᾱ·x + √(1 − ᾱ)·ε is the same point at another scale, so one [`Diffusion`] serves both:
//!
//! - [`FlowMatchingConfig`] and [`DdpmConfig`] say at which times it is trained and sampled, and what its likelihood is.
//! - The field is a [`UNet`] that is [`Preconditioned`] by a Gaussian fit of the data. Either can be your own.
//! - A [`Solver`] follows the field from noise to a sample.

mod config;
mod ddpm;
mod field;
mod flow_matching;
mod learning;
mod model;
mod ode;
mod preconditioning;
mod reflow;
mod solver;
mod unet;
mod warp;

pub use config::{NetworkConfig, Process, SamplerConfig};
pub use ddpm::{Ddpm, DdpmConfig, NoiseSchedule, Prediction, Variance};
pub use dgm_core::{self as core, prelude};
pub use field::VectorField;
pub use flow_matching::{FlowMatching, FlowMatchingConfig};
pub use model::Diffusion;
pub use preconditioning::Preconditioned;
pub use solver::Solver;
pub use unet::UNet;
