#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! Models that learn to make rows. All but [`SeqGan`] have no likelihood.
//!
//! - [`Gan`]: a generator learns to make rows that a discriminator, or critic, cannot tell from real ones. Its
//!   [`GanConfig`] joins four independent ones: [`ObjectiveConfig`], [`GeneratorConfig`],
//!   [`DiscriminatorConfig`] and [`ConvolutionConfig`].
//! - [`ProgressiveGan`], [`StackGan`] and [`SinGan`] work from small images to large ones, and [`S3Gan`] and [`SsGan`] need few labels.
//! - [`Pix2Pix`], [`CycleGan`], [`SrGan`] and [`DrGan`] [translate](dgm_core::Translate) images, and draw none from nothing.
//! - [`MarkovGan`]: the generator is one step of a Markov chain.
//! - [`Gmmn`] and [`Cgmmn`]: a fixed kernel stands in for the discriminator.
//! - [`Gsn`]: a denoising autoencoder, run as a Markov chain.
//! - [`SeqGan`]: the generator makes sequences of tokens, and learns by policy gradient.
//!
//! Training of most is validated on the maximum mean discrepancy of samples, and keeps the best generator. Its
//! diagnosis says when modes have collapsed.
//!
//! Asking one for a likelihood does not compile:
//!
//! ```compile_fail
//! # use dgm_adversarial::{GanConfig, prelude::*};
//! let gan = GanConfig::new(1, Support::Real).build(&mut Rng::seeded(7)).unwrap();
//! gan.log_prob(&ndarray::array![[0.0_f32]]);
//! ```

mod adversary;
mod conditional;
mod convolutions;
mod discriminator;
mod game;
mod gan;
mod generator;
mod gmmn;
mod gsn;
mod loss;
mod markov;
mod modulated;
mod objective;
mod progressive;
mod resize;
mod scale;
mod seqgan;
mod singan;
mod translation;
mod validation;

pub use adversary::AdversaryConfig;
pub use conditional::{
    Cgmmn, CgmmnConfig, S3Gan, S3GanConfig, SsGan, SsGanConfig, StackGan, StackGanConfig,
    colour_penalty, conditional_mmd,
};
pub use convolutions::{Architecture, ConvolutionConfig};
pub use dgm_core::{self as core, prelude};
pub use discriminator::DiscriminatorConfig;
pub use gan::{Gan, GanConfig};
pub use generator::GeneratorConfig;
pub use gmmn::{Gmmn, GmmnConfig};
pub use gsn::{Gsn, GsnConfig};
pub use loss::GanLoss;
pub use markov::{MarkovGan, MarkovGanConfig, Operator};
pub use objective::{Constraint, ObjectiveConfig, gradient_penalty};
pub use progressive::{ProgressiveGan, ProgressiveGanConfig};
pub use resize::resized;
pub use seqgan::{SeqGan, SeqGanConfig, TokenGradient};
pub use singan::{SinGan, SinGanConfig};
pub use translation::{
    CycleGan, CycleGanConfig, DrGan, DrGanConfig, Pix2Pix, Pix2PixConfig, SrGan, SrGanConfig,
};
