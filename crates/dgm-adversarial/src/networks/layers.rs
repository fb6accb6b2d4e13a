//! The layers that generators and critics have beyond the core's.

use dgm_core::nn::{BatchNorm, Conv, ConvTransposed, Dense, SpectralNorm};
use dgm_core::{
    Activation, Context, ConvKernel, ImageShape, Init, Network, Param, Real, Result, Var, module,
};

/// On fewer inputs than this, units whose kinks all pass through the origin are too much alike, so they get biases.
const FEW_INPUTS: usize = 16;

pub(crate) type Layer<T> = Box<dyn Network<T>>;

/// Layers in turn.
pub(crate) struct Sequence<T: Real> {
    pub layers: Vec<Layer<T>>,
}
module!(Sequence { layers: "" });

impl<T: Real> Network<T> for Sequence<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.layers.iter().fold(x.clone(), |h, layer| layer.forward(&h, context))
    }
}

/// A layer with no weights.
#[derive(Clone, Copy)]
pub(super) enum Fixed {
    Activate(Activation),
    Dropout(f64),
    Unflatten(ImageShape),
    Flatten,
    /// Puts a condition of this width before the features.
    BesideCondition(usize),
}
module!(Fixed: {});

impl<T: Real> Network<T> for Fixed {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        match *self {
            Self::Activate(activation) => x.activate(activation),
            Self::Dropout(rate) => context.dropout(x, rate),
            Self::Unflatten(shape) => shape.unflatten(x),
            Self::Flatten => x.flatten_rows(),
            Self::BesideCondition(width) => context.beside_required_condition(width, x),
        }
    }
}

/// A linear map, by what it takes and gives.
#[derive(Clone)]
pub(super) enum Map {
    Dense(usize, usize),
    /// A convolution of images of this shape, to this many channels.
    Conv(ConvKernel, ImageShape, usize),
    /// A transposed one from this many channels, to images of this shape.
    Transposed(ConvKernel, usize, ImageShape),
}

/// How a network's linear maps are built.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Biased,
    /// A network with batch norm has no use for biases.
    Unbiased,
    Spectral(f64),
}

impl Map {
    pub fn layer<T: Real>(
        self,
        activation: Activation,
        style: Style,
        init: &mut Init,
    ) -> Result<Layer<T>> {
        Ok(match (self, style) {
            (map, Style::Unbiased) => {
                let shape = match &map {
                    Self::Dense(inputs, outputs) => [*inputs, *outputs],
                    Self::Conv(window, from, outputs) => {
                        [window.taps().len() * from.channels, *outputs]
                    }
                    Self::Transposed(window, inputs, to) => {
                        [window.taps().len() * to.channels, *inputs]
                    }
                };
                // The deviation of 0.02 that Radford, Metz and Chintala give, or more for a narrow layer.
                let bound = (0.5 / shape[0].max(shape[1]) as f64).sqrt().max(0.035);
                Box::new(Unbiased { weight: init.uniform(shape, bound)?, map, activation })
            }
            (Self::Dense(inputs, outputs), style) => {
                let mut dense = Dense::new(inputs, outputs, activation, init)?;
                if inputs < FEW_INPUTS && outputs > inputs {
                    // Other units' weights are random numbers of the right size.
                    dense.bias.0 = dense
                        .weight
                        .slice(0, 0..1)
                        .reshape([outputs])
                        .select(0, &(0..outputs).rev().collect());
                }
                match style {
                    Style::Spectral(bound) => {
                        Box::new(SpectralNorm::dense(dense, bound, init)?.exactly())
                    }
                    _ => Box::new(dense),
                }
            }
            (Self::Conv(window, from, outputs), style) => {
                let conv = Conv::new(from.channels, outputs, window, activation, init)?;
                match style {
                    Style::Spectral(bound) => Box::new(
                        SpectralNorm::conv(conv, [from.height, from.width], bound, init)?.exactly(),
                    ),
                    _ => Box::new(conv),
                }
            }
            (Self::Transposed(window, inputs, to), _) => Box::new(Enlarging {
                layer: ConvTransposed::new(inputs, to.channels, window, activation, init)?,
                to,
            }),
        })
    }
}

struct Unbiased<T: Real> {
    weight: Param<T>,
    map: Map,
    activation: Activation,
}
module!(Unbiased { weight: "weight" });

impl<T: Real> Network<T> for Unbiased<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        match &self.map {
            Map::Dense(..) => x.dense(&self.weight, None, self.activation, None),
            Map::Conv(window, ..) => x.conv(&self.weight, None, self.activation, window),
            Map::Transposed(window, _, to) => x
                .conv_transposed(&self.weight, window, [to.height, to.width])
                .activate(self.activation),
        }
    }
}

/// A transposed convolution that knows its output's size, which may be odd.
struct Enlarging<T: Real> {
    layer: ConvTransposed<T>,
    to: ImageShape,
}
module!(Enlarging { layer: "" });

impl<T: Real> Network<T> for Enlarging<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.layer.apply(x, [self.to.height, self.to.width])
    }
}

pub(super) fn batch_norm<T: Real>(channels: usize, init: &mut Init) -> Result<Layer<T>> {
    Ok(Box::new(BatchNorm::new(channels, init)?))
}

/// The sum of a deep path and a shallow one.
pub(super) struct Residual<T: Real> {
    pub deep: Sequence<T>,
    pub skip: Layer<T>,
}
module!(Residual { deep: "deep", skip: "skip" });

impl<T: Real> Network<T> for Residual<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.deep.forward(x, context) + self.skip.forward(x, context)
    }
}

/// x + γ · softmax(QKᵀ) V over the positions of each image, where γ starts at 0 (Zhang, Goodfellow, Metaxas
/// and Odena, "Self-attention generative adversarial networks", 2019).
pub(super) struct Attention<T: Real> {
    queries: Layer<T>,
    keys: Layer<T>,
    values: Layer<T>,
    gate: Param<T>,
}
module!(Attention { queries: "queries", keys: "keys", values: "values", gate: "gate" });

impl<T: Real> Attention<T> {
    pub fn new(channels: usize, style: Style, init: &mut Init) -> Result<Self> {
        let mut project =
            |outputs| Map::Dense(channels, outputs).layer(Activation::Identity, style, init);
        let narrow = channels.div_ceil(4);
        Ok(Self {
            queries: project(narrow)?,
            keys: project(narrow)?,
            values: project(channels)?,
            gate: init.zeros([1])?,
        })
    }
}

impl<T: Real> Network<T> for Attention<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (cells, positions) = (x.reshape(x.matrix().shape()), x.shape()[1] * x.shape()[2]);
        let [queries, keys, values] =
            [&self.queries, &self.keys, &self.values].map(|layer| layer.forward(&cells, context));
        let by_image = |left: &Var<T>, right: &Var<T>, product: fn(&Var<T>, &Var<T>) -> Var<T>| {
            let image = |all: &Var<T>, index: usize| {
                all.slice(0, index * positions..(index + 1) * positions)
            };
            let products = Vec::from_iter(
                (0..x.rows()).map(|index| product(&image(left, index), &image(right, index))),
            );
            Var::concat(&Vec::from_iter(&products), 0)
        };
        let weights = by_image(&queries, &keys, Var::matmul_transposed).log_softmax(1).exp();
        x + (by_image(&weights, &values, Var::matmul) * &*self.gate).reshape(x.shape())
    }
}
