//! Ops as layers, for a [`Sequential`](super::Sequential). None has weights.

use crate::{Activation, Context, ImageShape, Network, Real, Var, module};

/// Dropout at this rate, in training only; see [`Context::dropout`].
#[derive(Clone, Copy, Debug)]
pub struct Dropout(pub f64);

/// Puts each row's condition, which has this width, before its features. With 0 it does nothing.
#[derive(Clone, Copy, Debug)]
pub struct ConcatCondition(pub usize);

/// Makes each row flat: `[n, …]` becomes `[n, d]`.
#[derive(Clone, Copy, Debug)]
pub struct Flatten;

/// Makes each flat row an image of this shape: `[n, d]` becomes `[n, H, W, c]`.
#[derive(Clone, Copy, Debug)]
pub struct Unflatten(pub ImageShape);

/// Average pooling over squares of this size; see [`Var::avg_pool`].
#[derive(Clone, Copy, Debug)]
#[doc(alias = "AvgPool2d")]
pub struct AvgPool(pub usize);

/// Max pooling over squares of this size; see [`Var::max_pool`].
#[derive(Clone, Copy, Debug)]
#[doc(alias = "MaxPool2d")]
pub struct MaxPool(pub usize);

/// Nearest-neighbour upsampling by this factor; see [`Var::upsample`].
#[derive(Clone, Copy, Debug)]
pub struct Upsample(pub usize);

/// Depth to space: channels become blocks of pixels of this size; see [`Var::pixel_shuffle`].
#[derive(Clone, Copy, Debug)]
pub struct PixelShuffle(pub usize);

/// Space to depth: blocks of pixels of this size become channels; see [`Var::pixel_unshuffle`].
#[derive(Clone, Copy, Debug)]
pub struct PixelUnshuffle(pub usize);

macro_rules! layer {
    ($type:ident, |$layer:pat_param, $x:ident, $context:pat_param| $output:expr) => {
        module!($type: {});

        impl<T: Real> Network<T> for $type {
            fn forward(&self, $x: &Var<T>, $context: &mut Context<T>) -> Var<T> {
                let $layer = *self;
                $output
            }
        }
    };
}

layer!(Activation, |activation, x, _| x.activate(activation));
layer!(Dropout, |Self(rate), x, context| context.dropout(x, rate));
layer!(ConcatCondition, |Self(width), x, context| context.beside_required_condition(width, x));
layer!(Flatten, |Self, x, _| x.flatten_rows());
layer!(Unflatten, |Self(shape), x, _| shape.unflatten(x));
layer!(AvgPool, |Self(size), x, _| x.avg_pool(size));
layer!(MaxPool, |Self(size), x, _| x.max_pool(size));
layer!(Upsample, |Self(factor), x, _| x.upsample(factor));
layer!(PixelShuffle, |Self(factor), x, _| x.pixel_shuffle(factor));
layer!(PixelUnshuffle, |Self(factor), x, _| x.pixel_unshuffle(factor));
