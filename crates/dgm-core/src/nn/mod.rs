//! Layers and the networks made of them.

mod dense;
mod masked;
mod mlp;

pub use dense::Dense;
pub use masked::{Cursor, MaskedMlp};
pub use mlp::Mlp;
