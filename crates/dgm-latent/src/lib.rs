#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! Latent-variable models: p(x) = ∫ p(x | z) p(z) dz.
//!
//! The integral is intractable, so they train on a lower bound, and report a tighter one by
//! importance sampling. [`Vae`] has the variational autoencoders, and [`SemiSupervised`] those with a
//! class among their latent variables. [`VqVae`] has discrete codes, and [`Aae`] matches its codes to a
//! prior with a discriminator; those two have no likelihood. [`SentenceVae`] is of sequences of tokens, and [`InfiniteVae`] a mixture of VAEs.
//!
//! For images, [`Draw`] and [`ConvDraw`] add to a canvas step by step. [`VqVae2`], [`VaeGan`] and [`MultiStageVae`] give up the likelihood
//! for sharper samples, and [`DcIgn`] for latents with names.

mod aae;
mod anchor;
mod autoencoder;
mod diagnosis;
mod draw;
mod infinite;
mod inverse_graphics;
mod multi_stage;
mod regulariser;
mod semi;
mod sentence;
mod table_view;
mod vae;
mod vae_gan;
mod vq;

pub use aae::{Aae, AaeConfig, AaeMode, AaePosterior, AaePrior};
pub use autoencoder::AutoencoderConfig;
pub use dgm_core::{self as core, prelude};
pub use draw::{ConvDraw, ConvDrawConfig, Draw, DrawConfig, Drawing};
pub use infinite::{InfiniteVae, InfiniteVaeConfig};
pub use inverse_graphics::{DcIgn, DcIgnConfig};
pub use multi_stage::{MultiStageVae, MultiStageVaeConfig};
pub use regulariser::Regularisation;
pub use semi::{SemiSupervised, SemiSupervisedConfig};
pub use sentence::{SentenceVae, SentenceVaeConfig};
pub use table_view::TableView;
pub use vae::{Objective, Posterior, Vae, VaeConfig};
pub use vae_gan::{VaeGan, VaeGanConfig};
pub use vq::{CodePrior, Codebook, VqVae, VqVae2, VqVae2Config, VqVaeConfig};

use dgm_core::range::Where;
use dgm_core::{Support, TrainSettings};

/// What the autoencoders with no likelihood take.
const REAL_OR_UNIT: Where<Support> =
    Where(|support| !support.is_discrete(), "real numbers, or numbers from 0 to 1");

/// With fewer labels than this, a tenth of them would say little in validation, and be missed in training.
const FEW_LABELS: usize = 500;

/// Small batches and large steps, as a convolution sees many positions in each row.
fn convolutional_settings() -> TrainSettings {
    TrainSettings::new().batch(64).learning_rate(2e-3).beta2(0.99).warmup(50).validate_every(300)
}
