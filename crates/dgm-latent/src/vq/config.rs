//! The settings of a VQ-VAE, and the networks that they describe.

use dgm_core::dist::{IndependentCells, Output};
use dgm_core::nn::{Conv, Decoder, Dense, Encoder, Flatten, Sequential, Tower, Unflatten};
use dgm_core::{
    Activation, Config, Distribution, Error, ImageShape, Init, Layout, Network, Real, Result,
    Settings, Support, settings,
};
use serde::{Deserialize, Serialize};

use super::{Quantiser, VqVae};
use crate::REAL_OR_UNIT;

/// How the codebook learns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Codebook {
    /// Each code is a running mean of the vectors nearest to it.
    MovingAverage,
    /// Each code descends the gradient of its squared distance from the vectors nearest to it.
    Gradient,
}

/// The prior over a [`VqVae`]'s codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CodePrior {
    /// An independent categorical distribution at each position.
    Independent,
    /// A PixelCNN over the grid of codes.
    Pixelcnn,
}

settings! {
    /// The settings of a [`VqVae`].
    pub struct VqVaeConfig(
        /// The rows: a width, or an image's shape.
        layout: Layout => Unconditional,
        /// The rows' values: `Unit` or `Real`.
        support: Support => REAL_OR_UNIT,
    ) {
        /// Vectors in the codebook.
        codes: usize = 64 => 3..=1 << 16,
        /// Dimensions of each codebook vector.
        dimensions: usize = 16 => COUNT,
        /// For images, the channels of each convolution, which halves them; each pixel left gets a code.
        channels: Vec<usize> = Vec::new() => Each(COUNT),
        /// With no convolutions, the units in each hidden layer of the encoder; the decoder mirrors them.
        hidden: Vec<usize> = vec![128, 128],
        /// With no convolutions, how many codes a row gets.
        positions: usize = 1 => COUNT,
        /// How the codebook learns: `moving-average` or `gradient`.
        codebook: Codebook = Codebook::MovingAverage,
        /// β, the weight of the commitment loss, which is the encoder's squared distance from its codes.
        commitment: f64 = 0.25 => NOT_NEGATIVE,
        /// The prior over the codes: `independent` or `pixelcnn`.
        prior: CodePrior = CodePrior::Independent,
    }
}

/// Makes a prior over grids of this shape, whose features have this many levels.
type PriorBuilder<'a, T> =
    &'a dyn Fn(ImageShape, usize, &mut Init) -> Result<Box<dyn Distribution<T>>>;

/// The convolutions of `tower`, and a 3×3 one on the grid that is left, to flat rows of `outputs` for each position.
pub(super) fn grid_encoder<T: Real>(
    tower: Tower,
    outputs: usize,
    init: &mut Init,
) -> Result<Sequential<T>> {
    let shape = tower.shapes()?[tower.channels.len()];
    let mixing = Conv::new(shape.channels, shape.channels, 3, tower.activation, init)?;
    let output = Dense::new(shape.channels, outputs, Activation::Identity, init)?;
    let down = Sequential::new().add_named("conv", tower.downsampling(init)?).add(Unflatten(shape));
    Ok(down.add_named("mixing", mixing).add_named("output", output).add(Flatten))
}

/// Its mirror, from `inputs` for each position.
pub(super) fn grid_decoder<T: Real>(
    tower: Tower,
    inputs: usize,
    init: &mut Init,
) -> Result<Sequential<T>> {
    let shape = tower.shapes()?[tower.channels.len()];
    let up = Sequential::new().add(Unflatten(ImageShape { channels: inputs, ..shape }));
    let up = up.add_named("mixing", Conv::new(inputs, shape.channels, 3, tower.activation, init)?);
    Ok(up.add(Flatten).add_named("conv", tower.upsampling(1, init)?))
}

impl VqVaeConfig {
    /// Like [`assemble`](Config::assemble), with `prior` to build any but the independent one. This crate has
    /// no PixelCNN of its own; the `dgm` crate hands in that of `dgm-ar`.
    pub fn assemble_with<T: Real>(
        &self,
        prior: PriorBuilder<T>,
        init: &mut Init,
    ) -> Result<VqVae<T>> {
        self.check()?;
        let (layout, dimensions, activation) = (self.layout, self.dimensions, Activation::Relu);
        let tower = Tower { layout, channels: &self.channels, hidden: &self.hidden, activation };
        let (encoder, decoder, grid): (Box<dyn Network<T>>, Box<dyn Network<T>>, _);
        if self.channels.is_empty() {
            grid = ImageShape { height: 1, width: self.positions, channels: 1 };
            encoder = Box::new(Encoder::new(tower, self.positions * dimensions, init)?);
            decoder = Box::new(Decoder::new(tower, self.positions * dimensions, 1, init)?);
        } else {
            grid = ImageShape { channels: 1, ..tower.shapes()?[self.channels.len()] };
            encoder = Box::new(grid_encoder(tower, dimensions, init)?);
            decoder = Box::new(grid_decoder(tower, dimensions, init)?);
        }
        let output = Output::Categorical { levels: self.codes };
        let prior = match self.prior {
            CodePrior::Independent => Box::new(IndependentCells::new(grid.cells(), output, init)?),
            CodePrior::Pixelcnn => prior(grid, self.codes, init)?,
        };
        let quantiser =
            Quantiser::new([self.codes, dimensions], self.codebook, self.commitment, init)?;
        Ok(VqVae { config: self.clone(), encoder, decoder, quantiser, prior })
    }
}

impl Config for VqVaeConfig {
    type Model<T: Real> = VqVae<T>;
    const NAME: &str = "vq-vae";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<VqVae<T>> {
        let advice =
            "a `pixelcnn` prior needs `dgm-ar`; build or load this model through the `dgm` crate";
        self.assemble_with(&|_, _, _| Err(Error::Unsupported(advice.into())), init)
    }
}
