//! The settings of a VQ-VAE, and the networks that they describe.

use dgm_core::dist::{IndependentCells, Output};
use dgm_core::nn::{Contracting, Conv, Dense, Expanding, Growing, Shrinking, Tower};
use dgm_core::{
    Activation, Config, Context, ConvKernel, Distribution, Error, ImageShape, Init, Layout,
    Network, Real, Result, Support, Var, module, settings,
};
use serde::{Deserialize, Serialize};

use super::VqVae;
use crate::check_plain_reals;

/// How the codebook learns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Codebook {
    /// Each code is a running mean of the vectors nearest to it.
    MovingAverage,
    /// By the gradient of its squared distance from them.
    Gradient,
}

/// The distribution of the codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CodePrior {
    /// Each position by itself.
    Independent,
    /// A PixelCNN over the grid of codes.
    Pixelcnn,
}

settings! {
    /// The settings of a [`VqVae`].
    pub struct VqVaeConfig(
        /// The rows: a width, or an image's shape.
        layout: Layout,
        /// `Unit` or `Real`.
        support: Support,
    ) {
        /// Vectors in the codebook.
        codes: usize = 64,
        /// Numbers in each of those vectors.
        dimensions: usize = 16,
        /// For images, the channels of each convolution, which halves them; each pixel left gets a code.
        channels: Vec<usize> = Vec::new(),
        /// With no convolutions, the units in each hidden layer.
        hidden: Vec<usize> = vec![128, 128],
        /// With no convolutions, how many codes a row gets.
        positions: usize = 1,
        /// `moving-average` or `gradient`.
        codebook: Codebook = Codebook::MovingAverage,
        /// β, the weight of the encoder's squared distance from its codes.
        commitment: f64 = 0.25,
        /// `independent` or `pixelcnn`.
        prior: CodePrior = CodePrior::Independent,
    }
}

/// Convolutions down to the grid of codes, or up from it, with a 3×3 layer on that grid.
struct GridEncoder<T: Real> {
    shrinking: Shrinking<T>,
    shape: ImageShape,
    mixing: Conv<T>,
    output: Dense<T>,
}
module!(GridEncoder { shrinking: "conv", mixing: "mixing", output: "output" });

struct GridDecoder<T: Real> {
    shape: ImageShape,
    mixing: Conv<T>,
    growing: Growing<T>,
}
module!(GridDecoder { mixing: "mixing", growing: "conv" });

impl<T: Real> Network<T> for GridEncoder<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.output
            .apply(&self.mixing.apply(&self.shape.unflatten(&self.shrinking.forward(x, context))))
            .flatten_rows()
    }
}

impl<T: Real> Network<T> for GridDecoder<T> {
    fn forward(&self, vectors: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.growing
            .forward(&self.mixing.apply(&self.shape.unflatten(vectors)).flatten_rows(), context)
    }
}

/// Makes a prior over grids of this shape, whose cells have this many levels.
type PriorBuilder<'a, T> =
    &'a dyn Fn(ImageShape, usize, &mut Init) -> Result<Box<dyn Distribution<T>>>;

impl VqVaeConfig {
    /// Like [`assemble`](Config::assemble), with `prior` to build any but the independent one. This crate has
    /// no PixelCNN of its own; `dgm::wired::Wired` hands in that of `dgm-ar`.
    pub fn assemble_with<T: Real>(
        &self,
        prior: PriorBuilder<T>,
        init: &mut Init,
    ) -> Result<VqVae<T>> {
        check_plain_reals(self.layout, self.support)?;
        Error::require(
            (3..=1 << 16).contains(&self.codes),
            "codes",
            self.codes,
            "from 3 to 65536",
        )?;
        Error::require_count("dimensions", self.dimensions)?;
        Error::require_count("positions", self.positions)?;
        Error::require_not_negative("commitment", self.commitment)?;
        let (dimensions, activation) = (self.dimensions, Activation::Relu);
        let tower = Tower {
            layout: self.layout,
            channels: &self.channels,
            hidden: &self.hidden,
            activation,
        };
        let (encoder, decoder, grid): (Box<dyn Network<T>>, Box<dyn Network<T>>, _);
        if self.channels.is_empty() {
            grid = ImageShape { height: 1, width: self.positions, channels: 1 };
            encoder = Box::new(Contracting::new(tower, self.positions * dimensions, init)?);
            decoder = Box::new(Expanding::new(tower, self.positions * dimensions, 1, init)?);
        } else {
            let shape = tower.shapes()?[self.channels.len()];
            let [inwards, outwards] = [shape.channels, dimensions].map(|from| {
                Conv::new(from, shape.channels, ConvKernel::square(3), activation, init)
            });
            let output = Dense::new(shape.channels, dimensions, Activation::Identity, init)?;
            grid = ImageShape { channels: 1, ..shape };
            encoder = Box::new(GridEncoder {
                shrinking: tower.shrinking(init)?,
                shape,
                mixing: inwards?,
                output,
            });
            decoder = Box::new(GridDecoder {
                shape: ImageShape { channels: dimensions, ..shape },
                mixing: outwards?,
                growing: tower.growing(1, init)?,
            });
        }
        let prior = match self.prior {
            CodePrior::Independent => Box::new(IndependentCells::new(
                grid.cells(),
                Output::Categorical { levels: self.codes },
                init,
            )?),
            CodePrior::Pixelcnn => prior(grid, self.codes, init)?,
        };
        let (vectors, shares) =
            (init.uniform([self.codes, dimensions], 1.0)?, init.state([self.codes], 0.0)?);
        Ok(VqVae { config: self.clone(), encoder, decoder, vectors, shares, prior })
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
