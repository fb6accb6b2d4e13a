//! Autoregressive models: p(x) = Πᵢ p(xᵢ | x₁ … xᵢ₋₁). Their likelihoods are exact.
//!
//! - Rows in a fixed order: [`Made`] (with no hidden layer, the FVSBN) and [`Nade`] (with real
//!   cells, RNADE).
//! - Bits in any order, so that any cells can be filled in from any others: [`AnyOrder`], built by
//!   [`OrderlessNadeConfig`] (with several passes, NADE-k) or [`ConvNadeConfig`].
//! - Tables of numbers and categories, with gaps, in any order: [`Table`].
//! - Images and sound in reading order: [`Raster`], built by [`PixelCnnConfig`],
//!   [`GatedPixelCnnConfig`], [`PixelRnnConfig`] or [`WaveNetConfig`].
//!
//! Those with a fixed order cache their activations, so a sample costs about one forward pass.
//!
//! ```
//! use dgm_ar::{MadeConfig, prelude::*};
//!
//! // Each row's cells are all equal: the best possible NLL is ln 2.
//! let rows = ndarray::Array2::from_shape_fn((500, 4), |(row, _)| (row % 2) as f32);
//! let mut rng = Rng::seeded(7);
//! let mut made = MadeConfig::new(4, Support::BINARY).hidden(vec![32]).build(&mut rng)?;
//! Trainer::new().epochs(600).fit(&mut made, &rows, &mut rng)?;
//! assert!(made.nll(&rows)? < 0.8);
//! let new_rows = made.sample(10, &mut rng)?;
//! # Ok::<(), dgm_core::Error>(())
//! ```

mod any_order;
mod made;
mod nade;
mod raster;
mod sampling;
mod table;

pub use any_order::{AnyOrder, ConvNade, ConvNadeConfig, OrderlessNade, OrderlessNadeConfig};
pub use dgm_core::{self, prelude};
pub use made::{Made, MadeConfig};
pub use nade::{Nade, NadeConfig, Sharing};
pub use raster::{
    GatedPixelCnn, GatedPixelCnnConfig, PixelCnn, PixelCnnConfig, PixelRnn, PixelRnnConfig, Raster,
    Recurrence, WaveNet, WaveNetConfig,
};
pub use table::{Gaps, Oddness, Scores, Table, TableConfig, TableRows, linked_gaps};
