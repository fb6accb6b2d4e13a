//! Networks between rows and short codes: dense, or convolutional on images.

use super::{Conv, ConvTransposed, Mlp};
use crate::{
    Activation, Context, ConvKernel, Error, ImageShape, Init, Layout, Network, Param, Real, Result,
    Var, module,
};

/// The sizes of a [`Contracting`] network, and of the [`Expanding`] one that mirrors it.
#[derive(Clone, Copy, Debug)]
pub struct Tower<'a> {
    /// The rows.
    pub layout: Layout,
    /// For images, the channels of each 4×4 convolution. Each halves the height and the width, rounding up.
    pub channels: &'a [usize],
    /// Units in each dense layer after those.
    pub hidden: &'a [usize],
    /// Applied after each of them.
    pub activation: Activation,
}

impl Tower<'_> {
    /// The shape of the rows, and then of each convolution's output.
    pub fn shapes(self) -> Result<Vec<ImageShape>> {
        self.layout.check()?;
        let fits =
            self.channels.is_empty() || (self.layout.image.is_some() && self.channels.len() <= 16);
        let expected = "`[]` for rows that are not images, and at most 16 sizes for those that are";
        Error::require(fits, "channels", format_args!("{:?}", self.channels), expected)?;
        let mut shapes = vec![self.layout.shape()];
        for &channels in self.channels {
            Error::require_count("channels", channels)?;
            let ImageShape { height, width, .. } = shapes[shapes.len() - 1];
            shapes.push(ImageShape {
                height: height.div_ceil(2),
                width: width.div_ceil(2),
                channels,
            });
        }
        Ok(shapes)
    }

    /// The convolutions alone, from `[n, d]` to the last shape's cells.
    pub fn shrinking<T: Real>(self, init: &mut Init) -> Result<Shrinking<T>> {
        let layer = |pair: &[ImageShape]| {
            Conv::new(
                pair[0].channels,
                pair[1].channels,
                ConvKernel::halving(),
                self.activation,
                init,
            )
        };
        Ok(Shrinking {
            layers: self.shapes()?.windows(2).map(layer).collect::<Result<_>>()?,
            shape: self.layout.shape(),
        })
    }

    /// Their mirror, to `per_cell` adjacent numbers for each cell of a row.
    pub fn growing<T: Real>(self, per_cell: usize, init: &mut Init) -> Result<Growing<T>> {
        let shapes = self.shapes()?;
        let layer = |level: usize| match level {
            0 => ConvTransposed::new(
                shapes[1].channels,
                shapes[0].channels * per_cell,
                ConvKernel::halving(),
                Activation::Identity,
                init,
            ),
            _ => ConvTransposed::new(
                shapes[level + 1].channels,
                shapes[level].channels,
                ConvKernel::halving(),
                self.activation,
                init,
            ),
        };
        Ok(Growing { layers: (0..self.channels.len()).map(layer).collect::<Result<_>>()?, shapes })
    }
}

/// Convolutions that each halve an image. With none, it does nothing.
#[derive(Clone, Debug)]
pub struct Shrinking<T: Real = f32> {
    layers: Vec<Conv<T>>,
    shape: ImageShape,
}
module!(Shrinking { layers: "" });

impl<T: Real> Network<T> for Shrinking<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.layers.iter().fold(self.shape.unflatten(x), |h, layer| layer.apply(&h)).flatten_rows()
    }
}

/// Transposed convolutions that each double an image. With none, it does nothing.
#[derive(Clone, Debug)]
pub struct Growing<T: Real = f32> {
    /// From the largest to the smallest.
    layers: Vec<ConvTransposed<T>>,
    shapes: Vec<ImageShape>,
}
module!(Growing { layers: "" });

impl<T: Real> Network<T> for Growing<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.layers.iter().zip(self.shapes.windows(2)).rfold(x.clone(), |h, (layer, pair)| {
            layer.apply(&pair[1].unflatten(&h), [pair[0].height, pair[0].width]).flatten_rows()
        })
    }
}

/// From rows and their conditions to `[n, outputs]`.
#[derive(Clone, Debug)]
pub struct Contracting<T: Real = f32> {
    convolutions: Shrinking<T>,
    dense: Mlp<T>,
    conditions: usize,
}
module!(Contracting { convolutions: "conv", dense: "" });

impl<T: Real> Contracting<T> {
    /// The layers of `tower`, and then a linear one.
    pub fn new(tower: Tower, outputs: usize, init: &mut Init) -> Result<Self> {
        let inputs = tower.shapes()?[tower.channels.len()].cells() + tower.layout.conditions;
        Ok(Self {
            convolutions: tower.shrinking(init)?,
            dense: Mlp::new(inputs, tower.hidden, outputs, tower.activation, init)?,
            conditions: tower.layout.conditions,
        })
    }
}

impl<T: Real> Network<T> for Contracting<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let features = self.convolutions.forward(x, context);
        self.dense.forward(&context.beside_required_condition(self.conditions, &features), context)
    }

    fn output_parameters(&mut self) -> Option<[&mut Param<T>; 2]> {
        let last = self.dense.output_layer();
        Some([&mut last.weight, &mut last.bias])
    }
}

/// From `[n, inputs]` and the rows' conditions to some numbers for each cell of a row.
#[derive(Clone, Debug)]
pub struct Expanding<T: Real = f32> {
    dense: Mlp<T>,
    convolutions: Growing<T>,
    conditions: usize,
}
module!(Expanding { dense: "", convolutions: "conv" });

impl<T: Real> Expanding<T> {
    /// The layers of `tower` in reverse, with `per_cell` adjacent outputs for each cell.
    pub fn new(tower: Tower, inputs: usize, per_cell: usize, init: &mut Init) -> Result<Self> {
        let (cells, hidden) = (
            tower.shapes()?[tower.channels.len()].cells(),
            Vec::from_iter(tower.hidden.iter().rev().copied()),
        );
        let (outputs, last) = if tower.channels.is_empty() {
            (cells.saturating_mul(per_cell), Activation::Identity)
        } else {
            (cells, tower.activation)
        };
        let mut dense =
            Mlp::new(inputs + tower.layout.conditions, &hidden, outputs, tower.activation, init)?;
        dense.output_layer().activation = last;
        Ok(Self {
            dense,
            convolutions: tower.growing(per_cell, init)?,
            conditions: tower.layout.conditions,
        })
    }
}

impl<T: Real> Network<T> for Expanding<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let smallest =
            self.dense.forward(&context.beside_required_condition(self.conditions, x), context);
        self.convolutions.forward(&smallest, context)
    }

    fn output_parameters(&mut self) -> Option<[&mut Param<T>; 2]> {
        let dense = self.dense.output_layer();
        Some(match self.convolutions.layers.first_mut() {
            Some(last) => [&mut last.weight, &mut last.bias],
            None => [&mut dense.weight, &mut dense.bias],
        })
    }
}
