#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! [`Fit`] takes [`Data`] as it is in a
//! file, chooses a model from the [`catalogue`] and settings to suit, and gives a [`Fitted`] model
//! whose likelihoods and samples are in the data's own units.
//!
//! To work with a model directly, on arrays, use its family: [`energy`], [`ar`], [`flow`],
//! [`latent`], [`adversarial`] or [`diffusion`]. Each is also a crate of its own.

pub mod catalogue;
mod codec;
mod error;
mod jobs;
mod report;

pub use catalogue::{Overrides, Setting, wired};
pub use codec::Comparison;
pub use dgm_core::{self as core, prelude};
pub use dgm_data::Data;
pub use dgm_table::Order;
pub use error::{Error, Remedy, Result};
pub use jobs::*;
pub use report::{Check, Report, Reporting, Verdict};
pub use {
    dgm_adversarial as adversarial, dgm_ar as ar, dgm_data as data, dgm_diffusion as diffusion,
    dgm_energy as energy, dgm_eval as eval, dgm_flow as flow, dgm_latent as latent,
    dgm_table as table,
};
