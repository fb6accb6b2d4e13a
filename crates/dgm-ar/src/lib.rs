#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! Autoregressive models: p(x) = Πᵢ p(xᵢ | x₁ … xᵢ₋₁). Their likelihoods are exact.
//!
//! - Rows in a fixed order: [`Made`] (with no hidden layer, the FVSBN) and [`Nade`] (with real
//!   values, RNADE).
//! - Bits in any order, so that any features can be imputed from any others: [`AnyOrder`], built by
//!   [`OrderlessNadeConfig`] (with several passes, NADE-k) or [`ConvNadeConfig`].
//! - Tables of numbers and categories, with missing values, in any order: [`Table`].
//! - Images and audio in reading order: [`Raster`], built by [`PixelCnnConfig`],
//!   [`GatedPixelCnnConfig`], [`PixelRnnConfig`] or [`WaveNetConfig`].
//! - Images from coarse to fine, in a few passes: [`MultiscalePixelCnn`].
//! - Text and other sequences of tokens: [`Transformer`].
//!
//! Models with a fixed order cache their activations, so a sample costs about one forward pass.

mod any_order;
mod made;
mod nade;
mod raster;
mod sampling;
mod table;
mod transformer;

pub use any_order::{AnyOrder, ConvNade, ConvNadeConfig, OrderlessNade, OrderlessNadeConfig};
pub use dgm_core::{self as core, prelude};
pub use made::{Made, MadeConfig};
pub use nade::{Nade, NadeConfig, Sharing};
pub use raster::{
    GatedPixelCnn, GatedPixelCnnConfig, MultiscalePixelCnn, MultiscalePixelCnnConfig, PixelCnn,
    PixelCnnConfig, PixelRnn, PixelRnnConfig, Raster, Recurrence, WaveNet, WaveNetConfig,
};
pub use table::{
    AnomalyScore, Completion, Draft, Gaps, Links, Observed, Prediction, Scores, Table, TableConfig,
    TableRows, WITHHELD, linked_gaps,
};
pub use transformer::{Transformer, TransformerConfig};
