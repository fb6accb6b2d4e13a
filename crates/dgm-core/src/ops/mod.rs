//! The differentiable ops of [`Var`], each beside its derivative.

mod activation;
mod arithmetic;
mod bernoulli;
mod bilinear;
mod layout;
mod matmul;
mod reduce;
mod unary;

use rayon::prelude::*;

pub use activation::Activation;

use crate::{Real, Shape, Var};

/// Loops over fewer elements than twice this are not worth another thread.
const GRAIN: usize = 1 << 14;

impl<T: Real> Var<T> {
    /// An array written in parallel, in whole units of `unit` elements that each cost as much as
    /// `cost` elements do. `fill` is given the number of the first unit of its piece.
    pub(crate) fn filled_in_pieces(
        shape: impl Into<Shape>,
        [unit, cost]: [usize; 2],
        fill: impl Fn(usize, &mut [T]) + Sync,
    ) -> Self {
        Self::filled_by(shape, |out| {
            let units = GRAIN.div_ceil(cost.max(1));
            if out.len() >= 2 * units * unit.max(1) {
                let pieces = out.par_chunks_mut(units * unit).enumerate();
                pieces.for_each(|(piece, out)| fill(piece * units, out));
            } else if !out.is_empty() {
                fill(0, out);
            }
        })
    }
}
