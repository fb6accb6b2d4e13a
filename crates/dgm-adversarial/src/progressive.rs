//! Karras, Aila, Laine and Lehtinen, "Progressive growing of GANs for improved quality, stability, and variation" (2018).

use dgm_core::nn::{LinearMap, Sequential};
use dgm_core::train::{Diagnosis, Loss, Step};
use dgm_core::{
    Activation, Buffer, Config, Context, ConvKernel, Dataset, Decode, Domain, ImageShape, Init,
    Layout, Model, Module, Name, Network, Param, Real, Result, Role, Sample, Support,
    TrainSettings, Trainable, Var, module, persist, settings,
};

use crate::discriminator::Discriminator;
use crate::game::{Game, Players};
use crate::resize::{doubled, halved};
use crate::scale::Scale;
use crate::{Constraint, ConvolutionConfig, GanLoss, ObjectiveConfig, adversary, validation};

settings! {
    /// The settings of a [`ProgressiveGan`].
    pub struct ProgressiveGanConfig(
        /// The shape of an image, whose values are from 0 to 1.
        shape: ImageShape
    ) {
        /// Dimensions of the generator's noise.
        latents: usize = 32 => COUNT,
        /// The channels of both networks at half the image's size, at a quarter and so on. Training begins at twice the smallest.
        channels: Vec<usize> = vec![16, 32, 64] => List(1..=16, COUNT),
        /// Epochs at each size before the full one.
        pretrain: u64 = 1,
        /// Steps over which each new size fades in.
        fade: u64 = 300,
        /// The adversarial loss: `wasserstein`, `non-saturating`, `least-squares`, `hinge`, `relativistic`, or any other of `gan`.
        loss: GanLoss = GanLoss::Wasserstein,
        /// λ, the weight of a gradient penalty; 0 for none, and the discriminator then sees the minibatch standard deviation.
        penalty: f64 = 10.0 => NOT_NEGATIVE,
        /// The discriminator's learning rate, as a multiple of the generator's.
        critic_rate: f64 = 1.0 => POSITIVE,
    }
}

/// A GAN that learns small images first, and doubles their size in stages. While a size fades in, with a weight α that rises from 0 to 1,
///
/// image = α · image at this size + (1 − α) · doubled image at the last,
///
/// in the generator, in the real images, and likewise in the discriminator's features. Samples always have the full size.
#[doc(alias = "PGGAN")]
pub struct ProgressiveGan<T: Real = f32> {
    config: ProgressiveGanConfig,
    generator: Pyramid<T>,
    critic: Discriminator<T>,
}
module!(ProgressiveGan { generator: "generator", critic: "critic" });
persist!(ProgressiveGan: ProgressiveGanConfig);

/// A layer whose weights have unit variance, and are scaled as it runs. Adam then moves every layer at the same relative rate.
struct Equalised<T: Real> {
    weight: Param<T>,
    bias: Param<T>,
    scale: f64,
    map: LinearMap,
    activation: Activation,
}
module!(Equalised { weight: "weight", bias: "bias" });

impl<T: Real> Equalised<T> {
    fn new(inputs: usize, map: LinearMap, activation: Activation, init: &mut Init) -> Result<Self> {
        let (shape, fan_in, outputs) = match &map {
            &LinearMap::Dense(outputs) => ([inputs, outputs], inputs, outputs),
            &LinearMap::Conv(_, outputs) => ([16 * inputs, outputs], 16 * inputs, outputs),
            LinearMap::Transposed(_, to) => ([16 * to.channels, inputs], 4 * inputs, to.channels),
        };
        let gain = if activation == Activation::LeakyRelu { 2.0 } else { 0.25 };
        let (weight, bias) = (init.uniform(shape, 3_f64.sqrt())?, init.zeros([outputs])?);
        Ok(Self { weight, bias, scale: (gain / fan_in as f64).sqrt(), map, activation })
    }
}

impl<T: Real> Network<T> for Equalised<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let (weight, Self { bias, activation, .. }) = (&*self.weight * self.scale, self);
        match &self.map {
            LinearMap::Dense(_) => x.dense(&weight, Some(bias), *activation, None),
            LinearMap::Conv(kernel, _) => x.conv(&weight, Some(bias), *activation, kernel),
            LinearMap::Transposed(kernel, to) => {
                (x.conv_transposed(&weight, kernel, [to.height, to.width]) + &**bias)
                    .activate(*activation)
            }
        }
    }
}

/// The layers of either network. Level 0 is the full size, and each level has half the size of the one before.
struct Pyramid<T: Real> {
    shapes: Vec<ImageShape>,
    /// Between the image at each level, and the features at the next.
    colours: Vec<Equalised<T>>,
    /// Between the features at each level from 1, and those at the next.
    blocks: Vec<Equalised<T>>,
    /// Between the smallest features, and the noise or the last features.
    stem: Equalised<T>,
    /// How many doublings there have been; a fraction is the α of the latest.
    growth: Buffer<T>,
}
module!(Pyramid { colours: "colours", blocks: "blocks", stem: "stem", growth: "growth" });

impl<T: Real> Pyramid<T> {
    /// The level of the images by now, and its α.
    fn level(&self) -> (usize, f64) {
        let most = self.colours.len() - 1;
        let growth = self.growth.item().max(0.0).min(most as f64);
        (most - growth.ceil() as usize, 1.0 + growth - growth.ceil())
    }

    fn size(&self, level: usize) -> [usize; 2] {
        [self.shapes[level].height, self.shapes[level].width]
    }

    /// α · `new` + (1 − α) · `old`, which is not computed once the fade is over.
    fn faded(&self, new: Var<T>, old: impl FnOnce() -> Var<T>) -> Var<T> {
        match self.level().1 {
            alpha @ ..1.0 => new * alpha + old() * (1.0 - alpha),
            _ => new,
        }
    }

    /// From noise to images at the present level. Each pixel's features are normalised to unit length.
    fn generate(&self, noise: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (level, smallest) = (self.level().0, self.shapes[self.shapes.len() - 1]);
        let mut features = vec![
            smallest.unflatten(&self.stem.forward(&noise.rms_norm(1e-8), context)).rms_norm(1e-8),
        ];
        for block in self.blocks[level..].iter().rev() {
            features.insert(0, block.forward(&features[0], context).rms_norm(1e-8));
        }
        let new = self.colours[level].forward(&features[0], context);
        self.faded(new, || {
            doubled(&self.colours[level + 1].forward(&features[1], context), self.size(level))
        })
    }
}

/// As a network it is the discriminator, from flat images at the present level to features.
impl<T: Real> Network<T> for Pyramid<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let level = self.level().0;
        let images =
            ImageShape { channels: self.shapes[0].channels, ..self.shapes[level] }.unflatten(x);
        let (mut features, mut blocks) =
            (self.colours[level].forward(&images, context), self.blocks[level..].iter());
        if let Some(block) = blocks.next() {
            features = self.faded(block.forward(&features, context), || {
                self.colours[level + 1].forward(&halved(&images), context)
            });
        }
        self.stem.forward(
            &blocks.fold(features, |h, block| block.forward(&h, context)).flatten_rows(),
            context,
        )
    }
}

impl Config for ProgressiveGanConfig {
    type Model<T: Real> = ProgressiveGan<T>;
    const NAME: &str = "pggan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<ProgressiveGan<T>> {
        use Activation::{Identity, LeakyRelu, Tanh};
        let (shapes, _) = ConvolutionConfig::new()
            .channels(self.channels.clone())
            .shapes(Layout::images(self.shape))?;
        let (levels, colours, smallest) =
            (self.channels.len(), self.shape.channels, shapes[self.channels.len()]);
        let layers =
            |levels: std::ops::Range<usize>, describe: &dyn Fn(usize) -> _, init: &mut Init| {
                levels
                    .map(describe)
                    .map(|(inputs, map, activation)| Equalised::new(inputs, map, activation, init))
                    .collect::<Result<Vec<_>>>()
            };
        let up = |level: usize, channels, activation| {
            (
                shapes[level + 1].channels,
                LinearMap::Transposed(
                    ConvKernel::halving(),
                    ImageShape { channels, ..shapes[level] },
                ),
                activation,
            )
        };
        let down = |level: usize, channels| {
            (
                channels,
                LinearMap::Conv(ConvKernel::halving(), shapes[level + 1].channels),
                LeakyRelu,
            )
        };
        let generator = Pyramid {
            colours: layers(0..levels, &|level| up(level, colours, Tanh), init)?,
            blocks: layers(1..levels, &|level| up(level, shapes[level].channels, LeakyRelu), init)?,
            stem: Equalised::new(
                self.latents,
                LinearMap::Dense(smallest.cells()),
                LeakyRelu,
                init,
            )?,
            growth: init.state([1], 0.0)?,
            shapes: shapes.clone(),
        };
        let body = Pyramid {
            colours: layers(0..levels, &|level| down(level, colours), init)?,
            blocks: layers(1..levels, &|level| down(level, shapes[level].channels), init)?,
            stem: Equalised::new(
                smallest.cells(),
                LinearMap::Dense(smallest.channels),
                LeakyRelu,
                init,
            )?,
            growth: init.state([1], 0.0)?,
            shapes: shapes.clone(),
        };
        let head = Equalised::new(
            smallest.channels,
            LinearMap::Dense(self.loss.outputs()),
            Identity,
            init,
        )?;
        let constraint =
            if self.penalty > 0.0 { Constraint::GradientPenalty } else { Constraint::None };
        let objective =
            ObjectiveConfig::new().loss(self.loss).constraint(constraint).penalty(self.penalty);
        let mut critic = Discriminator::of_parts(&objective, body, Sequential::new().add(head), 1)?;
        if self.penalty == 0.0 {
            critic.see_minibatch(smallest.channels, init)?;
        }
        Ok(ProgressiveGan { config: self.clone(), generator, critic })
    }
}

impl<T: Real> ProgressiveGan<T> {
    /// How many doublings of the smallest size there have been. A fraction is the α of one that is fading in.
    pub fn growth(&self) -> f64 {
        self.generator.growth.item()
    }

    /// Sets that, in both networks. The trainer does so at each step.
    pub fn set_growth(&mut self, growth: f64) {
        self.visit_mut(Name::ROOT, &mut |_, role, array| {
            if role == Role::Buffer {
                *array = Var::full([1], growth);
            }
        });
    }

    /// The rows `x` as the discriminator sees them by now: shrunk, faded, and from −1 to 1.
    pub fn as_seen(&self, x: &Var<T>) -> Var<T> {
        let level = self.generator.level().0;
        let images = (0..level)
            .fold(self.config.shape.unflatten(&Scale::UNIT.inward(x)), |images, _| halved(&images));
        self.generator
            .faded(images.clone(), || doubled(&halved(&images), self.generator.size(level)))
            .flatten_rows()
    }

    /// The discriminator's logit for each image that is [as it sees them](Self::as_seen).
    pub fn critic_score(&self, seen: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.critic.forward(seen, context).logits
    }
}

impl<T: Real> Game<T> for ProgressiveGan<T> {
    /// The real images, and the fakes.
    type Round = [Var<T>; 2];

    fn players(&mut self, _: usize) -> Players<'_, T> {
        (&mut self.generator, std::slice::from_mut(&mut self.critic))
    }

    fn round(&self, x: &Var<T>, _: usize, context: &mut Context<T>) -> Self::Round {
        [
            self.as_seen(x),
            self.generator.generate(&context.normal(self.config.latents), context).flatten_rows(),
        ]
    }

    fn of_critics(&self, [real, fake]: &Self::Round, context: &mut Context<T>) -> Loss<T> {
        self.critic.plain_loss(real, fake, context)
    }

    fn of_generator(&self, [real, fake]: &Self::Round, context: &mut Context<T>) -> Loss<T> {
        Loss::mean(&self.critic.generator_loss(real, fake, context).0)
    }
}

impl<T: Real> Model<T> for ProgressiveGan<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.shape.cells(), Support::Unit)
    }
}

impl<T: Real> Decode<T> for ProgressiveGan<T> {
    fn code_width(&self) -> usize {
        self.config.latents
    }

    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (images, levels) =
            (self.generator.generate(codes, context), 0..self.generator.level().0);
        Scale::UNIT.outward(
            &levels
                .rfold(images, |images, level| doubled(&images, self.generator.size(level)))
                .flatten_rows(),
        )
    }
}

impl<T: Real> Sample<T> for ProgressiveGan<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.decode_batch(&context.normal(self.config.latents), context)
    }
}

impl<T: Real> Trainable<T> for ProgressiveGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let alpha = ((step.number() + 1) as f64 / self.config.fade as f64).min(1.0);
        self.set_growth(self.growth().max(step.stage() as f64 - 1.0 + alpha));
        let round = self.deal(step);
        self.play(round, self.config.critic_rate, step)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        Ok(validation::loss(self, data, 0, seed))
    }

    fn validation_name(&self) -> &'static str {
        validation::NAME
    }

    /// Weights of unit variance take larger steps.
    fn train_settings(&self) -> TrainSettings {
        adversary::train_settings().learning_rate(0.01).momentum(0.0)
    }

    fn pretraining(&self) -> Vec<u64> {
        vec![self.config.pretrain; self.config.channels.len() - 1]
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        let is_small = self.growth() < (self.config.channels.len() - 1) as f64;
        let warning = "the full size has not faded in, so samples are blocky; train for longer, or with a lower `fade`";
        Ok(validation::diagnose(self, data, "try another `loss`").warn_if(is_small, warning))
    }
}
