//! Invertible maps. `forward` runs from the data towards the base distribution.

mod chain;
mod coupling;
mod elementwise;
mod permutation;

pub use chain::Chain;
pub use coupling::AffineCoupling;
pub use elementwise::{Logit, Rescale};
pub use permutation::Permutation;
