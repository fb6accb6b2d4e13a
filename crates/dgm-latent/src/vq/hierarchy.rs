//! Razavi, van den Oord and Vinyals, "Generating diverse high-fidelity images with VQ-VAE-2" (2019).

use dgm_core::nn::{Conv, ConvTransposed, Dense, Sequential, Tower};
use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, ConvKernel, Dataset, Decode, Distribution, Domain, Encode, Error,
    ImageShape, Init, Layout, Model, Network, Real, Result, Sample, Settings, Support,
    TrainSettings, Trainable, Var, module, persist, settings,
};

use super::config::{grid_decoder, grid_encoder};
use super::independent::Independent;
use super::quantiser::{Quantised, Quantiser};
use super::{CodePrior, Codebook, description_length, share_used};
use crate::REAL_OR_UNIT;

settings! {
    /// The settings of a [`VqVae2`].
    pub struct VqVae2Config(
        /// The shape of an image.
        shape: ImageShape,
        /// The images' values: `Unit` or `Real`.
        support: Support => REAL_OR_UNIT,
    ) {
        /// Vectors in each of the two codebooks.
        codes: usize = 64 => 3..=1 << 16,
        /// Dimensions of each codebook vector.
        dimensions: usize = 16 => COUNT,
        /// The channels of each convolution that halves the image, down to the lower map. The upper map is half as large again.
        channels: Vec<usize> = vec![24, 48] => List(1..=16, COUNT),
        /// β, the weight of the commitment loss, which is the encoder's squared distance from its codes.
        commitment: f64 = 0.25 => NOT_NEGATIVE,
        /// The prior over each map: `independent` or `pixelcnn`.
        prior: CodePrior = CodePrior::Independent,
    }
}

/// A [`VqVae`](crate::VqVae) with two maps of codes. The upper one is quantised first, and the lower one is encoded beside it, so
/// that it holds only what the upper leaves out. The decoder reads both, and
///
/// p(codes) = p(upper) · p(lower | upper).
///
/// A code is the upper map's numbers and then the lower's. It has no likelihood.
pub struct VqVae2<T: Real = f32> {
    config: VqVae2Config,
    /// The shapes of the upper and the lower maps of vectors.
    maps: [ImageShape; 2],
    encoder: Sequential<T>,
    to_upper: Sequential<T>,
    from_upper: ConvTransposed<T>,
    to_lower: Dense<T>,
    decoder: Sequential<T>,
    /// The upper map's, and the lower's.
    quantisers: Vec<Quantiser<T>>,
    priors: Vec<Box<dyn Distribution<T>>>,
}
module!(VqVae2 {
    encoder: "encoder",
    to_upper: "to_upper",
    from_upper: "from_upper",
    to_lower: "to_lower",
    decoder: "decoder",
    quantisers: "maps",
    priors: "priors"
});
persist!(VqVae2: VqVae2Config);

/// Makes a prior over grids of this shape, whose features have this many levels, given this many flat numbers for each position.
type PriorBuilder<'a, T> =
    &'a dyn Fn(ImageShape, usize, usize, &mut Init) -> Result<Box<dyn Distribution<T>>>;

impl VqVae2Config {
    /// Like [`assemble`](Config::assemble), with `prior` to build any but the independent ones. This crate has
    /// no PixelCNN of its own; the `dgm` crate hands in that of `dgm-ar`.
    pub fn assemble_with<T: Real>(
        &self,
        prior: PriorBuilder<T>,
        init: &mut Init,
    ) -> Result<VqVae2<T>> {
        self.check()?;
        self.shape.check()?;
        let (dimensions, activation) = (self.dimensions, Activation::Relu);
        let tower = Tower {
            layout: Layout::images(self.shape),
            channels: &self.channels,
            hidden: &[],
            activation,
        };
        let features = tower.shapes()?[self.channels.len()];
        let lower = ImageShape { channels: dimensions, ..features };
        let upper = ImageShape {
            height: lower.height.div_ceil(2),
            width: lower.width.div_ceil(2),
            ..lower
        };
        let (mut quantisers, mut priors) = (Vec::new(), Vec::new());
        for (map, given) in [(upper, 0), (lower, dimensions)] {
            quantisers.push(Quantiser::new(
                [self.codes, dimensions],
                Codebook::MovingAverage,
                self.commitment,
                init,
            )?);
            let grid = ImageShape { channels: 1, ..map };
            priors.push(match self.prior {
                CodePrior::Independent => {
                    Box::new(Independent::new(grid.cells(), self.codes, given, init)?)
                }
                CodePrior::Pixelcnn => prior(grid, self.codes, given, init)?,
            });
        }
        let wide = features.channels;
        let to_upper = Sequential::new().add(activation).add(Conv::new(
            wide,
            wide,
            ConvKernel::halving(),
            activation,
            init,
        )?);
        Ok(VqVae2 {
            config: self.clone(),
            maps: [upper, lower],
            encoder: grid_encoder(tower, wide, init)?,
            to_upper: to_upper.add(Dense::new(wide, dimensions, Activation::Identity, init)?),
            from_upper: ConvTransposed::new(
                dimensions,
                dimensions,
                ConvKernel::halving(),
                Activation::Identity,
                init,
            )?,
            to_lower: Dense::new(wide + dimensions, dimensions, Activation::Identity, init)?,
            decoder: grid_decoder(tower, 2 * dimensions, init)?,
            quantisers,
            priors,
        })
    }
}

impl Config for VqVae2Config {
    type Model<T: Real> = VqVae2<T>;
    const NAME: &str = "vq-vae-2";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<VqVae2<T>> {
        let advice =
            "a `pixelcnn` prior needs `dgm-ar`; build or load this model through the `dgm` crate";
        self.assemble_with(&|_, _, _, _| Err(Error::Unsupported(advice.into())), init)
    }
}

/// One map of some rows: the encoder's vectors, and their codes.
type Map<T> = (Var<T>, Quantised<T>);

impl<T: Real> VqVae2<T> {
    /// The lesser of the fractions of the two codebooks that `data` uses.
    pub fn codebook_use(&self, data: &dyn Dataset<T>) -> Result<f64> {
        let used = |map: usize| {
            let chosen = |x: &Var<T>, context: &mut Context<T>| {
                self.quantisers[map].nearest(&self.encoded(x, context).0[map].0)
            };
            self.domain().column_means(data, 0, chosen).map(|counts| share_used(&counts))
        };
        Ok(used(0)?.min(used(1)?))
    }

    /// ln p(upper), and ln p(lower | upper), of `codes`.
    pub fn log_priors(&self, codes: &Var<T>, context: &mut Context<T>) -> [Var<T>; 2] {
        let (upper, lower) = codes.split_columns(self.priors[0].domain().width);
        let given = &mut self.given(&upper, context);
        [self.priors[0].log_density(&upper, context), self.priors[1].log_density(&lower, given)]
    }

    /// The upper map's vectors, brought to the size of the lower.
    fn enlarged(&self, vectors: &Var<T>) -> Var<T> {
        let [upper, lower] = self.maps;
        self.from_upper.apply(&upper.unflatten(vectors), [lower.height, lower.width])
    }

    /// The context of the lower prior, whose gradient stops short of the autoencoder.
    fn given(&self, upper: &Var<T>, context: &mut Context<T>) -> Context<T> {
        let mut given = context.repeated(1);
        given.set_condition(Some(
            self.enlarged(&self.quantisers[0].look_up(upper)).detach().flatten_rows(),
        ));
        given
    }

    /// Both maps, and the upper one enlarged.
    fn encoded(&self, x: &Var<T>, context: &mut Context<T>) -> ([Map<T>; 2], Var<T>) {
        let wide = self.config.channels[self.config.channels.len() - 1];
        let features = ImageShape { channels: wide, ..self.maps[1] }
            .unflatten(&self.encoder.forward(x, context));
        let map = |level: usize, z: Var<T>| (z.clone(), self.quantisers[level].quantise(&z));
        let upper = map(0, self.to_upper.forward(&features, context).flatten_rows());
        let enlarged = self.enlarged(&upper.1.vectors);
        let lower =
            map(1, self.to_lower.apply(&Var::concat(&[&features, &enlarged], 3)).flatten_rows());
        ([upper, lower], enlarged)
    }

    fn image_of(&self, enlarged: &Var<T>, lower: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.decoder.forward(
            &Var::concat(&[enlarged, &self.maps[1].unflatten(lower)], 3).flatten_rows(),
            context,
        )
    }

    fn loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let ([(_, upper), (_, lower)], enlarged) = self.encoded(x, context);
        let error = (self.image_of(&enlarged, &lower.vectors, context) - x).square().mean();
        let [of_upper, of_lower] = self
            .log_priors(&Var::concat(&[&upper.codes, &lower.codes], 1), context)
            .map(|log_prior| -log_prior);
        let loss =
            &error + upper.loss + lower.loss + (&of_upper + &of_lower) / self.code_width() as f64;
        Loss::mean(&loss)
            .with("squared error", &error)
            .with("upper prior", &of_upper)
            .with("lower prior", &of_lower)
    }
}

impl<T: Real> Model<T> for VqVae2<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.shape.cells(), self.config.support)
    }
}

impl<T: Real> Encode<T> for VqVae2<T> {
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        Var::concat_all(self.encoded(x, context).0.map(|(_, quantised)| quantised.codes), 1)
    }
}

impl<T: Real> Decode<T> for VqVae2<T> {
    fn code_width(&self) -> usize {
        self.priors.iter().map(|prior| prior.domain().width).sum()
    }

    fn code_support(&self) -> Support {
        Support::Levels(self.config.codes)
    }

    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (upper, lower) = codes.split_columns(self.priors[0].domain().width);
        let enlarged = self.enlarged(&self.quantisers[0].look_up(&upper));
        let rows = self.image_of(&enlarged, &self.quantisers[1].look_up(&lower), context);
        if self.config.support == Support::Unit { rows.clamp(0.0, 1.0) } else { rows }
    }
}

impl<T: Real> Sample<T> for VqVae2<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let upper = self.priors[0].draw(context);
        let lower = self.priors[1].draw(&mut self.given(&upper, context));
        self.decode_batch(&Var::concat(&[&upper, &lower], 1), context)
    }
}

impl<T: Real> Trainable<T> for VqVae2<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        // A part of the batch is enough for the running averages, and costs a second pass through the encoder.
        let (x, mut context) = step.batch();
        let some = x.rows().min((4 * self.config.codes).div_ceil(self.priors[0].domain().width));
        let maps = self.encoded(&x.slice(0, 0..some), &mut context).0;
        for (quantiser, (z, _)) in self.quantisers.iter_mut().zip(maps) {
            quantiser.update(&z, &mut step.context(self.config.codes));
        }
        step.minimise(Phase::new("loss").independent_rows(8), self, |all| all, Self::loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        description_length(self, data, seed, |codes, context| {
            let [upper, lower] = self.log_priors(codes, context);
            upper + lower
        })
    }

    fn validation_name(&self) -> &'static str {
        "description length"
    }

    fn train_settings(&self) -> TrainSettings {
        crate::convolutional_settings()
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(Diagnosis::default().figure("codebook use", self.codebook_use(data)?))
    }
}
