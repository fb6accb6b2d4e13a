//! Probability distributions: fixed ones for priors, and ones whose parameters a network gives.

mod independent;
mod mixture;
mod normal;
mod output;

pub use independent::IndependentCells;
pub use normal::{DiagonalNormal, StandardNormal};
pub use output::{Output, OutputKind};
