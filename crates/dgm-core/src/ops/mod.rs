//! The differentiable ops of [`Var`], each beside its derivative.

mod activation;
mod arithmetic;
mod attention;
mod batched;
mod bernoulli;
mod bilinear;
mod columns;
mod conv;
mod conv_kernel;
mod layout;
mod linalg;
mod matmul;
mod prefix;
mod reduce;
mod resample;
mod standardise;
mod unary;
mod winograd;

pub use activation::Activation;
pub use attention::Heads;
pub use conv_kernel::ConvKernel;
pub use linalg::cholesky;

use crate::{Real, Shape, Var, parallel, work};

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
        let (mut result, units) = (Self::scratch(shape), GRAIN.div_ceil(cost.max(1)));
        let out = result.values_mut();
        let fill = |(piece, out): (usize, &mut [T])| {
            work::count(out.len() * work::ELEMENT);
            fill(piece * units, out);
        };
        work::count(work::ARRAY);
        if out.len() >= 2 * units * unit.max(1) {
            parallel::for_each(out.chunks_mut(units * unit).enumerate(), &fill);
        } else if !out.is_empty() {
            fill((0, out));
        }
        result
    }

    /// Declares these values to be those of a fused op of `inputs`. Their gradients come from `gradients`, which is
    /// given the output's, unless they are to be differentiated in turn: then they come from the op's `definition`.
    fn with_fused_rule<const N: usize>(
        self,
        inputs: [&Self; N],
        definition: impl Fn([&Self; N]) -> Self + Send + Sync + 'static,
        gradients: impl Fn([&Self; N], &Self) -> Vec<Self> + Send + Sync + 'static,
    ) -> Self {
        self.with_rule(&inputs, move |back, input| {
            let inputs: [Self; N] = std::array::from_fn(|index| back.input(index));
            if !back.is_traced() {
                return back.jointly(|| gradients(inputs.each_ref(), back.gradient))[input].clone();
            }
            // Copies stand for the inputs, so that these are partial derivatives even if one input depends on another.
            let copies = inputs.map(|input| input * 1.0);
            (definition(copies.each_ref()) * back.gradient).traced_gradient(&copies[input])
        })
    }
}
