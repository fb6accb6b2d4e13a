//! Layers and the networks made of them.

mod conditioned;
mod conv;
mod dense;
mod embedding;
mod lstm;
mod masked;
mod mlp;
mod norm;
mod spectral;
mod tower;

pub use conditioned::ConditionBias;
pub use conv::{Conv, ConvTransposed};
pub use dense::Dense;
pub use embedding::Embedding;
pub use lstm::{LstmCell, Memory};
pub use masked::{Cursor, MaskedMlp};
pub use mlp::Mlp;
pub use norm::{BatchNorm, LayerNorm};
pub use spectral::SpectralNorm;
pub use tower::{Contracting, Expanding, Growing, Shrinking, Tower};
