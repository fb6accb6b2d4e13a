//! Deep generative models in pure Rust: five families behind one pipeline.
//!
//! This crate does from Rust whatever the `dgm` command does. [`Fit`] takes [`Data`] as it is in a
//! file, chooses a model from the [`catalogue`] and settings to suit, and gives a [`Fitted`] model
//! whose likelihoods and samples are in the data's own units.
//!
//! ```
//! use dgm::{Data, Fit, Fitted};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("moons.safetensors");
//! let data = Data::read("@moons")?;
//! let (fitted, _history) = Fit::new(&data).model("realnvp").epochs(20).seed(7).run()?;
//! fitted.save(&path)?;
//!
//! let fitted = Fitted::load(&path)?;
//! assert!(fitted.score(&data, None)?.nll() < 1.5);
//! let new_rows = fitted.sample(100, 7)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To work with a model directly, on arrays, use its family: [`energy`], [`ar`], [`flow`],
//! [`latent`] or [`adversarial`]. Each is also a crate of its own.

mod anomalies;
mod calibration;
pub mod catalogue;
mod chains;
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
pub use settings::{Overrides, Setting};
pub use stream::{Imputed, Output, Scored};
pub use {
    dgm_adversarial as adversarial, dgm_ar as ar, dgm_data as data, dgm_energy as energy,
    dgm_eval as eval, dgm_flow as flow, dgm_latent as latent,
};

#[cfg(doctest)]
#[doc = concat!(include_str!("../../../README.md"), include_str!("../../../docs/autoregressive.md"), include_str!("../../../docs/flows.md"), include_str!("../../../docs/energy.md"), include_str!("../../../docs/latent.md"), include_str!("../../../docs/adversarial.md"), include_str!("../../../docs/evaluation.md"), include_str!("../../../docs/tables.md"))]
struct ExamplesInTheDocs;
