//! Encoders and decoders: dense, or convolutional on images.

use super::{Conv, ConvTransposed, LinearMap, Mlp};
use crate::{
    Activation, Context, ConvKernel, Error, ImageShape, Init, Layout, Network, Param, Real, Result,
    Var, module,
};

/// The sizes of an [`Encoder`], and of the [`Decoder`] that mirrors it.
#[derive(Clone, Copy, Debug)]
pub struct Tower<'a> {
    /// The rows that the encoder takes and the decoder gives, and the width of their condition.
    pub layout: Layout,
    /// For images, the channels of each 4×4 convolution. Each halves the height and the width, rounding up.
    pub channels: &'a [usize],
    /// Units in each dense hidden layer, which follow the encoder's convolutions.
    pub hidden: &'a [usize],
    /// The activation of every hidden layer.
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
            let halving = LinearMap::Conv(ConvKernel::halving(), channels);
            shapes.push(halving.output(shapes[shapes.len() - 1]));
        }
        Ok(shapes)
    }

    /// The encoder's convolutions, from flat rows to the last of the [`shapes`](Self::shapes), flattened.
    pub fn downsampling<T: Real>(self, init: &mut Init) -> Result<Downsampling<T>> {
        let layer = |pair: &[ImageShape]| {
            let [from, to] = [pair[0].channels, pair[1].channels];
            Conv::new(from, to, ConvKernel::halving(), self.activation, init)
        };
        let layers = self.shapes()?.windows(2).map(layer).collect::<Result<_>>()?;
        Ok(Downsampling { layers, shape: self.layout.shape() })
    }

    /// The decoder's transposed convolutions, to `per_feature` adjacent numbers for each feature of a row.
    pub fn upsampling<T: Real>(self, per_feature: usize, init: &mut Init) -> Result<Upsampling<T>> {
        let shapes = self.shapes()?;
        let layer = |level: usize| {
            let (from, to) = (shapes[level + 1].channels, shapes[level].channels);
            let (to, activation) = if level == 0 {
                (to * per_feature, Activation::Identity)
            } else {
                (to, self.activation)
            };
            ConvTransposed::new(from, to, ConvKernel::halving(), activation, init)
        };
        let layers = (0..self.channels.len()).map(layer).collect::<Result<_>>()?;
        Ok(Upsampling { layers, shapes })
    }
}

/// Convolutions that each halve an image, on flat rows; see [`Tower::downsampling`].
#[derive(Clone, Debug)]
pub struct Downsampling<T: Real = f32> {
    layers: Vec<Conv<T>>,
    shape: ImageShape,
}
module!(Downsampling { layers: "" });

impl<T: Real> Network<T> for Downsampling<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.layers.iter().fold(self.shape.unflatten(x), |h, layer| layer.apply(&h)).flatten_rows()
    }
}

/// Transposed convolutions that each double an image, on flat rows; see [`Tower::upsampling`].
#[derive(Clone, Debug)]
pub struct Upsampling<T: Real = f32> {
    /// From the largest to the smallest.
    layers: Vec<ConvTransposed<T>>,
    shapes: Vec<ImageShape>,
}
module!(Upsampling { layers: "" });

impl<T: Real> Network<T> for Upsampling<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.layers.iter().zip(self.shapes.windows(2)).rfold(x.clone(), |h, (layer, pair)| {
            layer.apply(&pair[1].unflatten(&h), [pair[0].height, pair[0].width]).flatten_rows()
        })
    }
}

/// Any convolutions and then dense layers, from `[n, d]` to `[n, outputs]`. The dense layers also read
/// each row's condition.
#[derive(Clone, Debug)]
pub struct Encoder<T: Real = f32> {
    convolutions: Downsampling<T>,
    dense: Mlp<T>,
    conditions: usize,
}
module!(Encoder { convolutions: "conv", dense: "" });

impl<T: Real> Encoder<T> {
    /// The layers of `tower`, and then a linear one.
    pub fn new(tower: Tower, outputs: usize, init: &mut Init) -> Result<Self> {
        let inputs = tower.shapes()?[tower.channels.len()].cells() + tower.layout.conditions;
        Ok(Self {
            convolutions: tower.downsampling(init)?,
            dense: Mlp::new(inputs, tower.hidden, outputs, tower.activation, init)?,
            conditions: tower.layout.conditions,
        })
    }
}

impl<T: Real> Network<T> for Encoder<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let features = self.convolutions.forward(x, context);
        self.dense.forward(&context.beside_required_condition(self.conditions, &features), context)
    }

    fn output_parameters(&mut self) -> Option<[&mut Param<T>; 2]> {
        let last = self.dense.output_layer();
        Some([&mut last.weight, &mut last.bias])
    }
}

/// Dense layers and then any transposed convolutions, from `[n, inputs]` and each row's condition to
/// `[n, d · per_feature]`.
#[derive(Clone, Debug)]
pub struct Decoder<T: Real = f32> {
    dense: Mlp<T>,
    convolutions: Upsampling<T>,
    conditions: usize,
}
module!(Decoder { dense: "", convolutions: "conv" });

impl<T: Real> Decoder<T> {
    /// The layers of `tower` in reverse, with `per_feature` adjacent outputs for each feature.
    pub fn new(tower: Tower, inputs: usize, per_feature: usize, init: &mut Init) -> Result<Self> {
        let features = tower.shapes()?[tower.channels.len()].cells();
        let hidden = Vec::from_iter(tower.hidden.iter().rev().copied());
        let conditions = tower.layout.conditions;
        let (outputs, last) = if tower.channels.is_empty() {
            (features.saturating_mul(per_feature), Activation::Identity)
        } else {
            (features, tower.activation)
        };
        let mut dense = Mlp::new(inputs + conditions, &hidden, outputs, tower.activation, init)?;
        dense.output_layer().activation = last;
        Ok(Self { dense, convolutions: tower.upsampling(per_feature, init)?, conditions })
    }
}

impl<T: Real> Network<T> for Decoder<T> {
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
