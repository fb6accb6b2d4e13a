#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! - [`Var`] is an array with derivatives of any order. Its ops run on
//!   [`kernels`] chosen for the processor at run time.
//! - A [`Module`] owns named weights. [`nn`] has layers, [`dist`] distributions, and [`marginal`] the distribution of one column.
//! - Models are made of parts ([`Network`], [`Bijection`], [`Distribution`]), and implement the
//!   capabilities that are true of them ([`Sample`], [`Density`], [`EstimatedDensity`], [`Encode`],
//!   [`Decode`], [`Classify`], [`Regress`], [`Impute`], [`Translate`], [`MarkovChain`]). A [`Domain`] says which batches a model takes.
//! - [`language`] has what models of sequences of tokens share: teacher forcing, prompts and sampling.
//! - A batch is values of any shape, and a [`Context`] with each row's noise, condition, label, tokens and length.
//! - A [`Config`] builds a model, the [`Trainer`] fits it to a [`Dataset`], and [`Persist`] saves it.
//!   A loop of your own uses [`Adam`] and [`Batches`].
//! - [`laws`] checks that all of these, and your own, do what they claim.
//!
//! A whole model, from nothing:
//!
//! ```
//! use dgm_core::ndarray::Array2;
//! use dgm_core::prelude::*;
//! use dgm_core::train::Step;
//! use dgm_core::{Context, Dataset, Domain, Param, Result, Var, module};
//!
//! /// Independent coins.
//! struct Coins {
//!     logits: Param,
//! }
//! module!(Coins<f32> { logits: "logits" });
//!
//! impl Model<f32> for Coins {
//!     fn domain(&self) -> Domain {
//!         Domain::new(self.logits.columns(), Support::BINARY)
//!     }
//! }
//!
//! impl Density<f32> for Coins {
//!     fn log_density(&self, x: &Var, _: &mut Context) -> Var {
//!         self.logits.broadcast_to(x.shape()).bernoulli_log_prob(x)
//!     }
//! }
//!
//! impl Trainable<f32> for Coins {
//!     fn step(&mut self, step: &mut Step<f32>) -> Result<()> {
//!         step.maximise_likelihood(self, 1)
//!     }
//!
//!     fn validation_loss(&self, data: &dyn Dataset<f32>, _seed: u64) -> Result<f64> {
//!         self.nll(data)
//!     }
//! }
//!
//! let rows = Array2::from_shape_fn((400, 1), |(row, _)| f32::from(row % 4 == 0));
//! let mut coins = Coins { logits: Param(Var::zeros([1])) };
//! Trainer::new().valid(&rows).fit(&mut coins, &rows, &mut Rng::seeded(7))?;
//! assert!((coins.logits.sigmoid().item() - 0.25).abs() < 0.01);
//! # Ok::<(), dgm_core::Error>(())
//! ```

mod atomic;
mod config;
mod context;
mod dataset;
pub mod dist;
mod domain;
mod error;
mod file;
mod image;
mod importance;
mod init;
pub mod kernels;
pub mod language;
pub mod laws;
mod layout;
mod likelihood;
pub mod marginal;
pub mod memory;
mod metadata;
mod mmd;
mod module;
mod neighbours;
pub mod nn;
mod ops;
mod parallel;
mod pose;
mod progress;
pub mod range;
mod ranks;
mod real;
mod rng;
mod sequences;
mod shuffle;
mod tape;
pub mod train;
mod traits;
mod weights;
mod work;

pub use atomic::{check_writable, write_atomically};
pub use config::{Config, IntoFact, Persist, Settings};
pub use context::Context;
pub use dataset::{Dataset, Given, Labelled, Subset};
pub use domain::{Domain, Support};
pub use error::{Error, Result};
pub use file::{FORMAT, ModelFile, is_model_file};
pub use image::ImageShape;
pub use init::{Init, MAX_WEIGHTS};
pub use layout::Layout;
pub use likelihood::{Effort, Kind, Likelihood, Measure, log_add_exp};
pub use metadata::{AnyMetadata, Datum, Initialised, IsInitialised, Metadata};
pub use mmd::Mmd;
pub use module::{Buffer, Module, Name, Param, Role, Statistic};
pub use neighbours::Neighbours;
pub use ops::{Activation, ConvKernel, Heads, cholesky};
pub use parallel::{join, map_each, map_ranges};
pub use pose::Pose;
pub use progress::observe_passes;
pub use ranks::{Communicator, Ranks};
pub use real::Real;
pub use rng::Rng;
pub use sequences::Sequences;
pub use shuffle::Shuffle;
pub use tape::{Adjoint, Shape, Var};
pub use train::{Adam, Batches, TrainSettings, Trainable, Trainer};
pub use traits::{
    Bijection, Classify, Decode, Density, Distribution, Encode, EstimatedDensity, Impute,
    MarkovChain, Model, Network, Regress, Sample, SampleClass, Targeted, Translate, Translation,
};
pub use weights::Weights;
pub use work::Work;
pub use {ndarray, ndarray_rand};

/// What it takes to build, train, use and save a model. [`Dataset`] is left out, as its `rows` would hide an array's.
pub mod prelude {
    pub use crate::{
        Activation, Adam, Batches, Classify, Config, Decode, Density, Effort, Encode,
        EstimatedDensity, Given, ImageShape, Impute, Kind, Labelled, Layout, MarkovChain, Model,
        Module, Persist, Regress, Rng, Sample, SampleClass, Sequences, Support, Targeted,
        TrainSettings, Trainable, Trainer, Translate, ndarray,
    };
}
