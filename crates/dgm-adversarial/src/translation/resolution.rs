//! Ledig and others, "Photo-realistic single image super-resolution using a generative adversarial network" (2017);
//! Wang and others, "ESRGAN: enhanced super-resolution generative adversarial networks" (2018).

use dgm_core::nn::{Conv, PixelShuffle, Residual, Sequential};
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, ConvKernel, Domain, Error, ImageShape, Init, Model, Network, Real,
    Result, Support, TrainSettings, Trainable, Translate, Translation, Var, module, persist,
    settings,
};

use crate::conditional::{mirrored, turned};
use crate::discriminator::Discriminator;
use crate::game::{Game, Players};
use crate::resize::{resized, size_of};
use crate::scale::Scale;
use crate::{AdversaryConfig, Constraint, GanLoss, adversary};

/// The factor on the output of a dense block, and on the starting weights of the last layer of any block.
const RESIDUAL_SCALE: f64 = 0.2;
const VARIANTS: usize = 24;
/// The factor on the learning rate once the discriminator has joined in.
const ADVERSARIAL_RATE: f64 = 0.15;

settings! {
    /// The settings of an [`SrGan`].
    pub struct SrGanConfig(
        /// The shape of a sharp image in training, whose values are from 0 to 1.
        shape: ImageShape
    ) {
        /// How many times as high and as wide it makes an image.
        factor: usize = 4 => 2..=8,
        /// Channels of the generator, which works at the small size.
        channels: usize = 32 => COUNT,
        /// Residual blocks of the generator.
        blocks: usize = 4 => 0..=256,
        /// The channels that each layer of a dense block adds, as in ESRGAN; 0 for blocks of two plain convolutions.
        growth: usize = 0 => COUNT_OR_ZERO,
        /// Epochs of pretraining on the squared error alone.
        pretrain: u64 = 20,
        /// The weight of the mean squared error in the discriminator's features, beside that in the pixels.
        perceptual: f64 = 0.02 => NOT_NEGATIVE,
        /// The weight of the adversarial loss; with this and `perceptual` at 0, pretraining goes on.
        adversarial: f64 = 0.003 => NOT_NEGATIVE,
    } with {
        /// The loss and the discriminator.
        adversary: AdversaryConfig { loss: GanLoss, constraint: Constraint, critic_channels: Vec<usize> },
    }
}

/// Super-resolution: G(y) = bicubic(y) + a residual network of y. Its rows are sharp images x, from which it makes y by bicubic shrinking.
///
/// It is pretrained on ‖x − G(y)‖², which gives the highest PSNR and a blur. A feature loss and a discriminator of patches then add texture.
/// The features are that discriminator's last hidden layer, which stands in for the papers' VGG. With `growth` and the
/// [relativistic](GanLoss::Relativistic) loss it is ESRGAN.
#[doc(alias = "ESRGAN")]
pub struct SrGan<T: Real = f32> {
    config: SrGanConfig,
    generator: Sequential<T>,
    critic: Discriminator<T>,
}
module!(SrGan { generator: "generator", critic: "critic" });
persist!(SrGan: SrGanConfig);

/// Convolutions that each read the block's input and all the outputs before theirs.
struct DenseBlock<T: Real> {
    layers: Vec<Conv<T>>,
}
module!(DenseBlock { layers: "" });

impl<T: Real> Network<T> for DenseBlock<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let (last, others) = self.layers.split_last().expect("a layer");
        last.apply(
            &others
                .iter()
                .fold(x.clone(), |all, layer| Var::concat(&[&all, &layer.apply(&all)], 3)),
        ) * RESIDUAL_SCALE
    }
}

impl SrGanConfig {
    /// The part of a training image that shrinks to whole pixels.
    fn sharp(&self) -> ImageShape {
        let [height, width] =
            [self.shape.height, self.shape.width].map(|length| length - length % self.factor);
        ImageShape { height, width, ..self.shape }
    }
}

impl Config for SrGanConfig {
    type Model<T: Real> = SrGan<T>;
    const NAME: &str = "srgan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<SrGan<T>> {
        use Activation::{Identity, LeakyRelu};
        let &Self { shape, factor, channels, growth, .. } = self;
        shape.check()?;
        Error::require(
            self.sharp().cells() > 0,
            "factor",
            factor,
            "at most the shorter side of an image",
        )?;
        let faint = |inputs, outputs, init: &mut Init| {
            let mut layer = Conv::new(inputs, outputs, 3, Identity, init)?;
            layer.patch.weight.0 = &layer.patch.weight.0 * (RESIDUAL_SCALE * RESIDUAL_SCALE);
            Ok::<_, Error>(layer)
        };
        let mut generator =
            Sequential::new().add(Conv::new(shape.channels, channels, 3, Identity, init)?);
        for _ in 0..self.blocks {
            generator.push(if growth == 0 {
                let first = Conv::new(channels, channels, 3, LeakyRelu, init)?;
                Residual::new(Sequential::new().add(first).add(faint(channels, channels, init)?))
            } else {
                let sizes =
                    [(0, growth, LeakyRelu), (1, growth, LeakyRelu), (2, channels, Identity)];
                let layers = sizes.map(|(before, outputs, activation)| {
                    Conv::new(channels + before * growth, outputs, 3, activation, init)
                });
                Residual::new(DenseBlock { layers: layers.into_iter().collect::<Result<_>>()? })
            });
        }
        let generator = generator
            .add(faint(channels, shape.channels * factor * factor, init)?)
            .add(PixelShuffle(factor));
        Ok(SrGan {
            config: self.clone(),
            generator,
            critic: self.adversary.of_patches(self.sharp(), ConvKernel::halving(), init)?,
        })
    }
}

/// `images` in one of [`VARIANTS`] ways: turned, mirrored, and with their colours exchanged. A few photographs would soon be learned by heart.
fn varied<T: Real>(images: &Var<T>, variant: usize) -> Var<T> {
    let (turned, colours) = (turned(images, variant % 4), images.columns());
    let mirrored = if variant % 8 < 4 { turned } else { mirrored(&turned, 2) };
    mirrored.select(3, &(0..colours).map(|colour| (colour + variant / 8) % colours).collect())
}

impl<T: Real> SrGan<T> {
    fn enlarge(&self, small: &Var<T>, context: &mut Context<T>) -> Var<T> {
        resized(small, size_of(small).map(|length| length * self.config.factor))
            + self.generator.forward(small, context)
    }

    /// The flat sharp images of the rows `x`, and their restorations, from −1 to 1.
    fn restored(&self, x: &Var<T>, variant: usize, context: &mut Context<T>) -> [Var<T>; 2] {
        let ImageShape { height, width, .. } = self.config.sharp();
        let images = self
            .config
            .shape
            .unflatten(&Scale::UNIT.inward(x))
            .slice(1, 0..height)
            .slice(2, 0..width);
        let images = varied(&images, variant);
        let small = resized(&images, [height, width].map(|length| length / self.config.factor));
        [images.flatten_rows(), self.enlarge(&small, context).flatten_rows()]
    }
}

impl<T: Real> Game<T> for SrGan<T> {
    type Round = [Var<T>; 2];

    fn players(&mut self, _: usize) -> Players<'_, T> {
        (&mut self.generator, std::slice::from_mut(&mut self.critic))
    }

    fn round(&self, x: &Var<T>, _: usize, context: &mut Context<T>) -> Self::Round {
        self.restored(x, context.indices_below(VARIANTS)[0], context)
    }

    fn of_critics(&self, [real, fake]: &Self::Round, context: &mut Context<T>) -> Loss<T> {
        self.critic.plain_loss(real, fake, context)
    }

    fn of_generator(&self, [real, fake]: &Self::Round, context: &mut Context<T>) -> Loss<T> {
        let (adversarial, on_fake) = self.critic.generator_loss(real, fake, context);
        let features = self.critic.forward(real, context).features;
        let [error, perceptual] =
            [fake - real, on_fake.features - features].map(|errors| errors.square().mean());
        let loss =
            &error + &perceptual * self.config.perceptual + adversarial * self.config.adversarial;
        Loss::mean(&loss).with("error", &error).with("feature error", &perceptual)
    }
}

impl<T: Real> Model<T> for SrGan<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.shape.cells(), Support::Unit)
    }
}

impl<T: Real> Translate<T> for SrGan<T> {
    fn translation(&self) -> Translation {
        let SrGanConfig { shape, factor, blocks, growth, .. } = self.config;
        Translation {
            channels: [shape.channels; 2],
            factor,
            margin: 2 + blocks * if growth > 0 { 3 } else { 2 },
            size: None,
        }
    }

    fn translate_batch(&self, images: &Var<T>, context: &mut Context<T>) -> Var<T> {
        Scale::UNIT.outward(&self.enlarge(&Scale::UNIT.inward(images), context))
    }
}

impl<T: Real> Trainable<T> for SrGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if step.stage() > 0 && self.config.adversarial + self.config.perceptual > 0.0 {
            step.scale_rate(ADVERSARIAL_RATE);
            let round = self.deal(step);
            return self.play(round, self.config.adversary.critic_rate, step);
        }
        let variant = step.number() as usize * 7 % VARIANTS;
        step.minimise(
            Phase::new("error").independent_rows(64),
            self,
            |gan| &mut gan.generator,
            |gan, x, context| {
                let [real, fake] = gan.restored(x, variant, context);
                Loss::mean(&(fake - real).square())
            },
        )
    }

    fn has_validation(&self) -> bool {
        false
    }

    fn train_settings(&self) -> TrainSettings {
        adversary::train_settings()
            .batch(16)
            .learning_rate(2e-3)
            .weight_decay(0.1)
            .momentum(0.9)
            .warmup(50)
            .steps(5000)
    }

    fn pretraining(&self) -> Vec<u64> {
        vec![self.config.pretrain]
    }
}
