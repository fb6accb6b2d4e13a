//! Invertible maps. `forward` runs from the data towards the base distribution.
//!
//! All take and give flat rows. One that treats its rows as images is told their [`Layout`]; to it,
//! a plain row is one pixel with a channel for each feature.

mod autoregressive;
mod chain;
mod coupling;
mod elementwise;
mod implicit;
mod linear;
mod multiscale;
mod permutation;
mod planar;
mod radial;
mod residual;
mod whitening;

use dgm_core::{Layout, Real, Var};

pub use autoregressive::Autoregressive;
pub use chain::{Chain, Inverse};
pub use coupling::{Checkerboard, Coupling};
pub use elementwise::{ActNorm, Logit, Rescale, Warp};
pub use linear::Lu;
pub use multiscale::{FactorOut, Squeeze};
pub use permutation::Permutation;
pub use planar::Planar;
pub use radial::Radial;
pub use residual::{LogDet, Residual};
pub use whitening::Whiten;

/// Rows as a network of this layout takes them: `[n, H, W, c]` or `[n, d]`.
fn shaped<T: Real>(layout: Layout, x: &Var<T>) -> Var<T> {
    layout.image.map_or_else(|| x.clone(), |image| image.unflatten(x))
}

/// Rows as pixels: `[n, positions, channels]`.
fn pixels<T: Real>(x: &Var<T>, channels: usize) -> Var<T> {
    x.reshape([x.rows(), x.columns() / channels, channels])
}

/// The log-determinant of each row of `x`, when each pixel has `per_channel` summed.
fn at_every_pixel<T: Real>(x: &Var<T>, per_channel: &Var<T>) -> Var<T> {
    (per_channel.sum() * (x.columns() / per_channel.columns()) as f64).broadcast_to([x.rows()])
}

/// The log-determinants of a map that keeps volume.
fn unchanged_volume<T: Real>(x: &Var<T>) -> Var<T> {
    Var::zeros([x.rows()])
}
