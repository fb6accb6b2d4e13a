#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! Energy-based models: p(x) = e^(−F(x)) / Z.
//!
//! The free energy F is cheap and the normaliser Z is not, so every likelihood here says how Z was
//! found: exactly, by enumeration, or by annealed importance sampling, with its standard error.
//! [`Partition`] gives Z itself.
//!
//! | Rows | Models |
//! |---|---|
//! | bits | [`Rbm`], [`Boltzmann`], [`Helmholtz`] |
//! | bits or grey levels, with or without labels | [`Dbn`], [`Dbm`], [`MpDbm`], [`DeepAutoencoder`]; for images, [`ConvDbn`] |
//! | the same, with a number to predict | [`DbnGp`] |
//! | real numbers | [`GaussianRbm`], [`ThreeWayRbm`], [`Ebm`] |
//! | word counts | [`ReplicatedSoftmax`] |
//! | sequences of bits | [`ConditionalRbm`], [`RecurrentRbm`] |
//! | labelled sequences of real numbers, such as spoken words | [`DbnHmm`] |

mod autoencoder;
mod boltzmann;
mod classifier;
mod common;
mod conditional;
mod conv_dbn;
mod dbm;
mod dbn;
mod dbn_gp;
mod ebm;
mod gaussian;
mod helmholtz;
mod hybrid;
mod machine;
mod multi_prediction;
mod objectives;
mod partition;
mod rbm;
mod recurrent;
mod softmax;
mod three_way;

pub use autoencoder::{DeepAutoencoder, DeepAutoencoderConfig};
pub use boltzmann::{Boltzmann, BoltzmannConfig};
pub use conditional::{ConditionalRbm, ConditionalRbmConfig};
pub use conv_dbn::{ConvDbn, ConvDbnConfig};
pub use dbm::{Dbm, DbmConfig};
pub use dbn::{Dbn, DbnConfig, FineTuning, LayerInput};
pub use dbn_gp::{DbnGp, DbnGpConfig};
pub use dgm_core as core;
pub use ebm::{Ebm, EbmConfig, EbmTraining};
pub use gaussian::{GaussianRbm, GaussianRbmConfig, GaussianTraining};
pub use helmholtz::{Helmholtz, HelmholtzConfig, WakeSleep};
pub use hybrid::{DbnHmm, DbnHmmConfig};
pub use machine::{Chains, HiddenUnits};
pub use multi_prediction::{Beliefs, MpDbm, MpDbmConfig};
pub use objectives::{
    Energy, denoising_score_matching, noise_contrast, score_matching, sliced_score_matching,
};
pub use partition::{LogZ, Method, Partition};
pub use rbm::{Rbm, RbmConfig, RbmTraining};
pub use recurrent::{RecurrentRbm, RecurrentRbmConfig};
pub use softmax::{ReplicatedSoftmax, ReplicatedSoftmaxConfig};
pub use three_way::{ThreeWayRbm, ThreeWayRbmConfig};

/// What it takes to build, train, use and save a model, and to ask for its Z.
pub mod prelude {
    pub use dgm_core::prelude::*;

    pub use crate::Partition;
}
