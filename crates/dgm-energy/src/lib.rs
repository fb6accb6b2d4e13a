//! Energy-based models: p(x) = e^(−F(x)) / Z.
//!
//! The free energy F is cheap and the normaliser Z is not, so every likelihood here says how Z was
//! found: exactly, by enumeration, or by annealed importance sampling, with its standard error.
//! [`Partition`] gives Z itself.
//!
//! | Rows | Models |
//! |---|---|
//! | bits | [`Rbm`], [`Boltzmann`], [`Helmholtz`] |
//! | bits or grey levels, with or without labels | [`Dbn`], [`Dbm`], [`DeepAutoencoder`] |
//! | real numbers | [`GaussianRbm`], [`Ebm`] |
//! | word counts | [`ReplicatedSoftmax`] |
//! | sequences of bits | [`ConditionalRbm`] |
//!
//! ```
//! use dgm_energy::{RbmConfig, prelude::*};
//!
//! // Two patterns, equally often: the best possible NLL is ln 2.
//! let rows = ndarray::Array2::from_shape_fn((200, 6), |(row, column)| ((row + column) % 2) as f32);
//! let mut rng = Rng::seeded(7);
//! let mut rbm = RbmConfig::new(6).hidden(4).build(&mut rng)?;
//! Trainer::new().epochs(2000).fit(&mut rbm, &rows, &mut rng)?;
//! let likelihood = rbm.estimate(&rows, Effort::default())?;
//! assert!(likelihood.kind == dgm_core::Kind::Exact && likelihood.nll() < 1.0);
//! # Ok::<(), dgm_core::Error>(())
//! ```

mod autoencoder;
mod boltzmann;
mod classifier;
mod common;
mod conditional;
mod dbm;
mod dbn;
mod ebm;
mod gaussian;
mod helmholtz;
mod machine;
mod objectives;
mod partition;
mod rbm;
mod softmax;

pub use autoencoder::{DeepAutoencoder, DeepAutoencoderConfig};
pub use boltzmann::{Boltzmann, BoltzmannConfig};
pub use conditional::{ConditionalRbm, ConditionalRbmConfig};
pub use dbm::{Dbm, DbmConfig};
pub use dbn::{Dbn, DbnConfig, FineTuning, LayerInput};
pub use dgm_core;
pub use ebm::{Ebm, EbmConfig, EbmTraining};
pub use gaussian::{GaussianRbm, GaussianRbmConfig, GaussianTraining};
pub use helmholtz::{Helmholtz, HelmholtzConfig, WakeSleep};
pub use machine::{Chains, HiddenUnits};
pub use objectives::{
    Energy, denoising_score_matching, noise_contrast, score_matching, sliced_score_matching,
};
pub use partition::{LogZ, Method, Partition};
pub use rbm::{Rbm, RbmConfig, RbmTraining};
pub use softmax::{ReplicatedSoftmax, ReplicatedSoftmaxConfig};

/// What it takes to build, train, use and save a model, and to ask for its Z.
pub mod prelude {
    pub use dgm_core::prelude::*;

    pub use crate::Partition;
}
