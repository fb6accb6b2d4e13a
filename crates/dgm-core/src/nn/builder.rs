//! Building a [`Sequential`] without spelling out the size of each layer's input.

use super::{
    BatchNorm, ConcatCondition, Conv, ConvTransposed, Dense, Flatten, GatedSelfAttention, Residual,
    Sequential, SpectralNorm, Unflatten,
};
use crate::{
    Activation, Context, ConvKernel, Error, ImageShape, Init, Network, Param, Real, Result, Var,
    module,
};

/// A linear layer, described by its output.
#[derive(Clone, Debug)]
pub enum LinearMap {
    /// A dense layer with this many units, applied at each position of an image.
    Dense(usize),
    /// A convolution to this many channels.
    Conv(ConvKernel, usize),
    /// A transposed convolution to images of this shape.
    Transposed(ConvKernel, ImageShape),
}

/// How a [`Builder`] normalises its layers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Normalisation {
    /// Plain layers with biases.
    None,
    /// [`BatchNorm`] before each hidden activation. Layers have no biases, which it would cancel.
    Batch,
    /// Each layer's [spectral norm](SpectralNorm) is exactly this.
    Spectral(f64),
    /// Each layer's spectral norm is at most this.
    SpectralAtMost(f64),
}

/// Appends layers to a [`Sequential`], and keeps track of the shape between them. Its public fields
/// apply to the layers that are added next.
///
/// ```
/// use dgm_core::nn::{Builder, LinearMap, Normalisation};
/// use dgm_core::{Activation, Context, ConvKernel, ImageShape, Init, Network, Rng, Var};
///
/// let (image, init) = (ImageShape { height: 8, width: 8, channels: 3 }, &mut Init::new(&mut Rng::seeded(0)));
/// let mut net = Builder::new(image, Activation::Relu, init);
/// net.normalisation = Normalisation::Batch;
/// net.hidden(LinearMap::Conv(ConvKernel::halving(), 16))?.flatten();
/// net.linear(LinearMap::Dense(10), Activation::Identity)?;
/// let logits: Var = net.finish().forward(&Var::zeros([2, 8, 8, 3]), &mut Context::at(0, 0..2));
/// assert_eq!(logits.shape()[..], [2, 10]);
/// # Ok::<(), dgm_core::Error>(())
/// ```
pub struct Builder<'a, T: Real = f32> {
    /// The activation of hidden layers.
    pub activation: Activation,
    /// The normalisation of linear layers; at first, none.
    pub normalisation: Normalisation,
    /// A factor on the starting weights; at first, 1.
    pub gain: f64,
    /// Whether a dense layer that widens fewer than 16 inputs starts with random biases. Otherwise
    /// its units' kinks all pass through the origin, and the units are too much alike.
    pub random_biases: bool,
    shape: ImageShape,
    layers: Sequential<T>,
    init: &'a mut Init,
}

impl<'a, T: Real> Builder<'a, T> {
    /// A network with no layers, whose inputs have `shape`. A flat row is one pixel.
    pub fn new(shape: ImageShape, activation: Activation, init: &'a mut Init) -> Self {
        let (normalisation, layers) = (Normalisation::None, Sequential::new());
        Self { activation, normalisation, gain: 1.0, random_biases: false, shape, layers, init }
    }

    /// The shape of the last layer's output.
    pub fn shape(&self) -> ImageShape {
        self.shape
    }

    /// Takes the layers that have been added. Any further ones continue from their output.
    pub fn finish(&mut self) -> Sequential<T> {
        std::mem::take(&mut self.layers)
    }

    /// Adds a layer that keeps the shape of its input.
    pub fn push(&mut self, layer: impl Network<T> + 'static) -> &mut Self {
        self.layers.push(layer);
        self
    }

    /// Makes images flat rows.
    pub fn flatten(&mut self) -> &mut Self {
        self.shape = ImageShape { height: 1, width: 1, channels: self.shape.cells() };
        self.push(Flatten)
    }

    /// Makes flat rows images of `shape`.
    pub fn unflatten(&mut self, shape: ImageShape) -> &mut Self {
        self.shape = shape;
        self.push(Unflatten(shape))
    }

    /// Puts each row's condition, of this width, before its features.
    pub fn concat_condition(&mut self, width: usize) -> &mut Self {
        self.shape.channels += width;
        self.push(ConcatCondition(width))
    }

    /// Adds `map` and then `activation`, with no batch norm between them.
    pub fn linear(&mut self, map: LinearMap, activation: Activation) -> Result<&mut Self> {
        let layer = self.layer(map, activation)?;
        Ok(self.push(layer))
    }

    /// Adds any batch norm, and then the hidden activation.
    pub fn activate(&mut self) -> Result<&mut Self> {
        if self.normalisation == Normalisation::Batch {
            self.layers.push(BatchNorm::new(self.shape.channels, self.init)?);
        }
        Ok(self.push(self.activation))
    }

    /// Adds a hidden layer: `map`, any batch norm, and the hidden activation.
    pub fn hidden(&mut self, map: LinearMap) -> Result<&mut Self> {
        match self.normalisation {
            Normalisation::Batch => self.linear(map, Activation::Identity)?.activate(),
            _ => self.linear(map, self.activation),
        }
    }

    /// Adds a [`Residual`] block: a hidden layer and a linear one, beside the shortcut `skip`.
    pub fn residual(&mut self, branch: [LinearMap; 2], skip: LinearMap) -> Result<&mut Self> {
        let ([first, second], input, before) = (branch, self.shape, self.finish());
        let branch = self.hidden(first)?.linear(second, Activation::Identity)?.finish();
        (self.shape, self.layers) = (input, before);
        let skip = self.layer(skip, Activation::Identity)?;
        Ok(self.push(Residual::new(branch).with_skip(skip)))
    }

    /// Adds a [`GatedSelfAttention`] whose queries and keys have a quarter of the channels.
    pub fn self_attention(&mut self) -> Result<&mut Self> {
        let (shape, narrow) = (self.shape, self.shape.channels.div_ceil(4));
        let mut project = |outputs| {
            self.shape = shape;
            self.layer(LinearMap::Dense(outputs), Activation::Identity)
        };
        let (queries, keys, values) =
            (project(narrow)?, project(narrow)?, project(shape.channels)?);
        let attention = GatedSelfAttention::new(queries, keys, values, self.init)?;
        Ok(self.push(attention))
    }

    /// The layer that [`linear`](Self::linear) would add, for the caller to keep apart.
    pub fn layer(&mut self, map: LinearMap, activation: Activation) -> Result<Box<dyn Network<T>>> {
        let from @ ImageShape { channels: inputs, .. } = self.shape;
        let to = map.output(from);
        Error::require_count("units", to.channels)?;
        if let (LinearMap::Transposed(..), Some(_)) = (&map, self.normalisation.bound()) {
            let problem = "spectral norm is for dense layers and convolutions, not transposed ones";
            return Err(Error::Unsupported(problem.into()));
        }
        self.shape = to;
        let (gain, normalisation, init) = (self.gain, self.normalisation, &mut *self.init);
        let amplify = |weight: &mut Param<T>| weight.0 = &weight.0 * gain;
        let spectral = match (map, normalisation) {
            (map, Normalisation::Batch) => {
                let mut layer = Unbiased::new(inputs, map, activation, init)?;
                amplify(&mut layer.weight);
                return Ok(Box::new(layer));
            }
            (LinearMap::Transposed(kernel, _), _) => {
                let mut layer = ConvTransposed::new(inputs, to.channels, kernel, activation, init)?;
                amplify(&mut layer.weight);
                return Ok(Box::new(layer.with_output_size([to.height, to.width])));
            }
            (LinearMap::Dense(outputs), _) => {
                let mut layer = Dense::new(inputs, outputs, activation, init)?;
                if self.random_biases && inputs < outputs.min(16) {
                    // Other units' weights are random numbers of the right size.
                    let weights = layer.weight.slice(0, 0..1).reshape([outputs]);
                    layer.bias.0 = weights.select(0, &(0..outputs).rev().collect());
                }
                amplify(&mut layer.weight);
                let Some(bound) = normalisation.bound() else { return Ok(Box::new(layer)) };
                SpectralNorm::dense(layer, bound, init)?
            }
            (LinearMap::Conv(kernel, outputs), _) => {
                let mut layer = Conv::new(inputs, outputs, kernel, activation, init)?;
                amplify(&mut layer.patch.weight);
                let Some(bound) = normalisation.bound() else { return Ok(Box::new(layer)) };
                SpectralNorm::conv(layer, [from.height, from.width], bound, init)?
            }
        };
        let is_exact = matches!(normalisation, Normalisation::Spectral(_));
        Ok(Box::new(if is_exact { spectral.exactly() } else { spectral }))
    }
}

impl Normalisation {
    fn bound(self) -> Option<f64> {
        match self {
            Self::Spectral(bound) | Self::SpectralAtMost(bound) => Some(bound),
            Self::None | Self::Batch => None,
        }
    }
}

impl LinearMap {
    /// The shape of its output, for inputs of shape `from`.
    pub fn output(&self, from: ImageShape) -> ImageShape {
        match *self {
            Self::Dense(channels) => ImageShape { channels, ..from },
            Self::Conv(ref kernel, channels) => {
                let [height, width] =
                    [from.height, from.width].map(|n| n.div_ceil(kernel.stride()));
                ImageShape { height, width, channels }
            }
            Self::Transposed(_, to) => to,
        }
    }
}

/// A linear layer with no bias.
struct Unbiased<T: Real> {
    weight: Param<T>,
    map: LinearMap,
    activation: Activation,
}
module!(Unbiased { weight: "weight" });

impl<T: Real> Unbiased<T> {
    fn new(inputs: usize, map: LinearMap, activation: Activation, init: &mut Init) -> Result<Self> {
        let shape = match &map {
            LinearMap::Dense(outputs) => [inputs, *outputs],
            LinearMap::Conv(kernel, outputs) => [kernel.taps().len() * inputs, *outputs],
            LinearMap::Transposed(kernel, to) => [kernel.taps().len() * to.channels, inputs],
        };
        // The deviation of 0.02 that Radford, Metz and Chintala give, or more for a narrow layer.
        let bound = (0.5 / shape[0].max(shape[1]) as f64).sqrt().max(0.035);
        Ok(Self { weight: init.uniform(shape, bound)?, map, activation })
    }
}

impl<T: Real> Network<T> for Unbiased<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let Self { weight, map, activation } = self;
        match map {
            LinearMap::Dense(_) => x.dense(weight, None, *activation, None),
            LinearMap::Conv(kernel, _) => x.conv(weight, None, *activation, kernel),
            LinearMap::Transposed(kernel, to) => {
                x.conv_transposed(weight, kernel, [to.height, to.width]).activate(*activation)
            }
        }
    }
}
