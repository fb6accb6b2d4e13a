//! The differentiable ops of [`Var`], each beside its derivative.

mod activation;
mod arithmetic;
mod batched;
mod bernoulli;
mod bilinear;
mod columns;
mod conv;
mod conv_kernel;
mod halving;
mod layout;
mod linalg;
mod matmul;
mod prefix;
mod reduce;
mod resample;
mod unary;

pub use activation::Activation;
pub use conv_kernel::ConvKernel;
pub use linalg::cholesky;

use crate::{Real, Shape, Var, parallel};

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
        let shape = shape.into();
        if (1..=GRAIN).contains(&shape.size().saturating_mul(cost.max(1))) {
            return Self::filled_by(shape, |out| fill(0, out));
        }
        Self::fill_pieces(shape, [unit, cost], &fill)
    }

    fn fill_pieces(
        shape: Shape,
        [unit, cost]: [usize; 2],
        fill: &(dyn Fn(usize, &mut [T]) + Sync),
    ) -> Self {
        Self::filled_by(shape, |out| {
            let units = GRAIN.div_ceil(cost.max(1));
            if out.len() >= 2 * units * unit.max(1) {
                parallel::for_each(out.chunks_mut(units * unit).enumerate(), &|(piece, out)| {
                    fill(piece * units, out)
                });
            } else if !out.is_empty() {
                fill(0, out);
            }
        })
    }
}
