//! Rott Shaham, Dekel and Michaeli, "SinGAN: learning a generative model from a single natural image" (2019).

use dgm_core::nn::{Conv, Sequential};
use dgm_core::train::{Loss, Step};
use dgm_core::{
    Activation, Buffer, Config, Context, ConvKernel, Dataset, Domain, Error, ImageShape, Init,
    Initialised, Model, Module, Network, Real, Result, Sample, Support, TrainSettings, Trainable,
    Var, module, persist, settings,
};

use crate::discriminator::Discriminator;
use crate::game::{Game, Players};
use crate::resize::resized;
use crate::scale::Scale;
use crate::{AdversaryConfig, Constraint, GanLoss, adversary};

settings! {
    /// The settings of a [`SinGan`].
    pub struct SinGanConfig(
        /// The shape of the image, whose values are from 0 to 1.
        shape: ImageShape
    ) {
        /// How many scales there are, from the coarsest to the full size.
        scales: usize = 6 => 1..=32,
        /// The shorter side at the coarsest scale, in pixels. The smaller it is, the more of the layout samples keep.
        coarsest: usize = 15 => COUNT,
        /// The channels of each hidden convolution, in each generator and each discriminator.
        channels: Vec<usize> = vec![24, 24, 24] => List(1..=16, COUNT),
        /// Steps at each scale before the last.
        pretrain: u64 = 4000,
        /// α, the weight of the reconstruction's mean squared error.
        reconstruction: f64 = 10.0 => NOT_NEGATIVE,
        /// The deviation of a scale's noise, as a share of the RMS error of the enlarged reconstruction that it starts from.
        noise: f64 = 0.1 => NOT_NEGATIVE,
        /// The adversarial loss: `wasserstein`, `non-saturating`, `least-squares`, `hinge`, or any other of `gan`.
        loss: GanLoss = GanLoss::Wasserstein,
        /// λ, the weight of the gradient penalty.
        penalty: f64 = 0.1 => POSITIVE,
    }
}

/// A pyramid of small GANs, each of which learns the patches of one image at one scale:
///
/// xₙ = ↑xₙ₋₁ + Gₙ(↑xₙ₋₁ + σₙ zₙ).
///
/// They are trained in turn, and then frozen. Each must also reconstruct the image from one fixed noise at the coarsest
/// scale and none at the others, and the error that it is left with sets the next σ. Its data set has one row.
pub struct SinGan<T: Real = f32> {
    config: SinGanConfig,
    generators: Vec<Sequential<T>>,
    critics: Vec<Discriminator<T>>,
    /// The noise of the reconstruction, and each σ, which is 0 for a scale that has not begun.
    anchor: Buffer<T>,
    deviations: Buffer<T>,
    initialised: Initialised,
}
module!(SinGan {
    generators: "generators",
    critics: "critics",
    anchor: "anchor",
    deviations: "deviations",
    initialised: "initialised"
});
persist!(SinGan: SinGanConfig);

impl SinGanConfig {
    /// The size at `scale` of an image whose full size is this.
    fn size_at(&self, scale: usize, size: [usize; 2]) -> [usize; 2] {
        let smallest =
            (self.coarsest as f64 / self.shape.height.min(self.shape.width) as f64).min(1.0);
        let share =
            smallest.powf((self.scales - 1 - scale) as f64 / (self.scales - 1).max(1) as f64);
        size.map(|length| (length as f64 * share).round().max(1.0) as usize)
    }

    fn size(&self) -> [usize; 2] {
        [self.shape.height, self.shape.width]
    }
}

impl Config for SinGanConfig {
    type Model<T: Real> = SinGan<T>;
    const NAME: &str = "singan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<SinGan<T>> {
        self.shape.check()?;
        let adversary = AdversaryConfig::new()
            .loss(self.loss)
            .constraint(Constraint::GradientPenalty)
            .penalty(self.penalty);
        let (adversary, colours) =
            (adversary.critic_channels(self.channels.clone()), self.shape.channels);
        let (mut generators, mut critics) = (Vec::new(), Vec::new());
        for scale in 0..self.scales {
            let (mut generator, mut inputs) = (Sequential::new(), colours);
            for &channels in &self.channels {
                generator.push(Conv::new(inputs, channels, 3, Activation::LeakyRelu, init)?);
                inputs = channels;
            }
            let mut last = Conv::new(inputs, colours, 3, Activation::Identity, init)?;
            last.patch.weight.0 = &last.patch.weight.0 * 0.0;
            generators.push(generator.add(last));
            let [height, width] = self.size_at(scale, self.size());
            critics.push(adversary.of_patches(
                ImageShape { height, width, ..self.shape },
                ConvKernel::square(3),
                init,
            )?);
        }
        let [height, width] = self.size_at(0, self.size());
        let (anchor, deviations) =
            (init.state([1, height, width, 1], 0.0)?, init.state([self.scales], 0.0)?);
        Ok(SinGan {
            config: self.clone(),
            generators,
            critics,
            anchor,
            deviations,
            initialised: Initialised::default(),
        })
    }
}

impl<T: Real> SinGan<T> {
    /// Each scale's σ.
    pub fn deviations(&self) -> &[T] {
        self.deviations.values()
    }

    /// Images from −1 to 1 at the `last` scale, for a full `size`. `noise` gives z from a scale and its size.
    fn ascend(
        &self,
        last: usize,
        size: [usize; 2],
        context: &mut Context<T>,
        noise: impl Fn(usize, [usize; 2], &mut Context<T>) -> Var<T>,
    ) -> Var<T> {
        (0..=last).fold(
            Var::zeros([context.rows(), 1, 1, self.config.shape.channels]),
            |coarse, scale| {
                let size = self.config.size_at(scale, size);
                let (enlarged, noise) = (
                    resized(&coarse, size),
                    noise(scale, size, context) * self.deviations()[scale].widen(),
                );
                self.generators[scale].forward(&(&enlarged + noise), context) + enlarged
            },
        )
    }

    fn random(&self, last: usize, size: [usize; 2], context: &mut Context<T>) -> Var<T> {
        self.ascend(last, size, context, |_, [height, width], context| {
            context.normal(height * width).reshape([context.rows(), height, width, 1])
        })
    }

    fn anchored(&self, last: usize) -> Var<T> {
        let noise =
            |scale, _, _: &mut _| if scale == 0 { self.anchor.0.clone() } else { Var::scalar(0.0) };
        self.ascend(last, self.config.size(), &mut Context::at(0, 0..1), noise)
    }

    fn real(&self, x: &Var<T>, scale: usize) -> Var<T> {
        resized(
            &self.config.shape.unflatten(&Scale::UNIT.inward(x)),
            self.config.size_at(scale, self.config.size()),
        )
    }

    /// The image that the fixed noise gives: `[1, H, W, c]`.
    pub fn reconstruction(&self) -> Var<T> {
        Scale::UNIT.outward(&self.anchored(self.config.scales - 1))
    }

    /// A new image of any `[height, width]` for each of the context's rows: `[n, height, width, c]`.
    pub fn draw_sized(&self, size: [usize; 2], context: &mut Context<T>) -> Var<T> {
        Scale::UNIT.outward(&self.random(self.config.scales - 1, size, context))
    }
}

/// The image at one scale, a fake, and the reconstruction.
pub(crate) struct Round<T: Real> {
    scale: usize,
    images: [Var<T>; 3],
}

impl<T: Real> Game<T> for SinGan<T> {
    type Round = Round<T>;

    fn players(&mut self, scale: usize) -> Players<'_, T> {
        (&mut self.generators[scale], &mut self.critics[scale..=scale])
    }

    fn round(&self, x: &Var<T>, scale: usize, context: &mut Context<T>) -> Round<T> {
        let images = [
            self.real(x, scale),
            self.random(scale, self.config.size(), context),
            self.anchored(scale),
        ];
        Round { scale, images: images.map(|images| images.flatten_rows()) }
    }

    fn of_critics(
        &self,
        Round { scale, images: [real, fake, _] }: &Round<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        self.critics[*scale].plain_loss(real, fake, context)
    }

    fn of_generator(
        &self,
        Round { scale, images: [real, fake, anchored] }: &Round<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let (adversarial, error) = (
            self.critics[*scale].generator_loss(real, fake, context).0,
            (anchored - real).square().mean(),
        );
        Loss::mean(&(adversarial + &error * self.config.reconstruction))
            .with("reconstruction", &error)
    }
}

impl<T: Real> Model<T> for SinGan<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.shape.cells(), Support::Unit)
    }

    fn batch_rows(&self) -> usize {
        1
    }
}

impl<T: Real> Sample<T> for SinGan<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.draw_sized(self.config.size(), context).flatten_rows()
    }
}

impl<T: Real> Trainable<T> for SinGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let round = self.deal(step);
        self.play(round, 2.0, step)
    }

    fn has_validation(&self) -> bool {
        false
    }

    fn train_settings(&self) -> TrainSettings {
        adversary::train_settings().batch(1).steps(1500)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if data.rows() != 1 {
            return Err(Error::Unsupported(format!(
                "a SinGAN learns from one image, and these are {}",
                data.rows()
            )));
        }
        if self.initialised.set() {
            self.anchor.0 = Context::at(seed, 0..1)
                .normal(self.anchor.shape().size())
                .reshape(self.anchor.shape());
            self.deviations.0.values_mut()[0] = T::one();
        }
        Ok(())
    }

    fn pretraining(&self) -> Vec<u64> {
        vec![self.config.pretrain; self.config.scales - 1]
    }

    /// A new scale's discriminator starts as the last one's.
    fn enter_stage(&mut self, scale: usize, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        let real = self.real(&data.batch(&[0], &mut Context::at(seed, 0..1)), scale);
        let enlarged =
            resized(&self.anchored(scale - 1), self.config.size_at(scale, self.config.size()));
        self.deviations.0.values_mut()[scale] =
            T::of(self.config.noise * (enlarged - real).square().mean().item().sqrt());
        let weights = self.critics[scale - 1].weights();
        self.critics[scale].set_weights(&weights)
    }
}
