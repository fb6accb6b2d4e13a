//! Layers and the networks made of them.

mod conv;
mod dense;
mod embedding;
mod lstm;
mod masked;
mod mlp;
mod norm;

pub use conv::{Conv, ConvTransposed};
pub use dense::Dense;
pub use embedding::Embedding;
pub use lstm::{LstmCell, Memory};
pub use masked::{Cursor, MaskedMlp};
pub use mlp::Mlp;
pub use norm::{BatchNorm, LayerNorm};
