//! Probability distributions: fixed ones for priors, and ones whose parameters a network gives.

mod mixture;
mod normal;
mod output;

pub use normal::{DiagonalNormal, StandardNormal};
pub use output::{Output, OutputKind};
