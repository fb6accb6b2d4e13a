#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! [`Fit`] takes [`Data`] as it is in a
//! file, chooses a model from the [`catalogue`] and settings to suit, and gives a [`Fitted`] model
//! whose likelihoods and samples are in the data's own units.
//!
//! To work with a model directly, on arrays, use its family: [`energy`], [`ar`], [`flow`],
//! [`latent`] or [`adversarial`]. Each is also a crate of its own.

mod anomalies;
mod baseline;
mod calibration;
pub mod catalogue;
mod chains;
mod checkpoint;
mod classify;
mod codes;
mod compare;
pub mod demo;
mod error;
mod evaluate;
mod fit;
mod fitted;
mod generate;
mod impute;
mod judge;
mod output;
mod pipeline;
mod report;
mod scale;
mod score;
mod settings;
mod stream;
pub mod wired;

pub use anomalies::{Anomalies, Scoring};
pub use checkpoint::resume_point;
pub use compare::{Comparing, Standing, compare};
pub use dgm_core::{self as core, prelude};
pub use dgm_data::Data;
pub use error::{Error, Result};
pub use evaluate::Evaluation;
pub use fit::Fit;
pub use fitted::{Fitted, Info};
pub use generate::Sampling;
pub use judge::{CopyCheck, SampleMetrics};
pub use output::check_output;
pub use report::{Check, Report, Reporting};
pub use settings::{Overrides, Setting};
pub use stream::{Destination, Imputed, Scored};
pub use {
    dgm_adversarial as adversarial, dgm_ar as ar, dgm_data as data, dgm_energy as energy,
    dgm_eval as eval, dgm_flow as flow, dgm_latent as latent,
};
