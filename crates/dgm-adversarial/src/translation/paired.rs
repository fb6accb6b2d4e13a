//! Isola, Zhu, Zhou and Efros, "Image-to-image translation with conditional adversarial networks" (2017).

use dgm_core::train::{Loss, Step};
use dgm_core::{
    Config, Context, ConvKernel, Dataset, Domain, ImageShape, Init, Model, Network, Real, Result,
    TrainSettings, Trainable, Translate, Translation, Var, module, persist, settings,
};

use super::unet::Unet;
use super::{both_sides, given_images};
use crate::discriminator::Discriminator;
use crate::game::{Game, Players, mean_absolute};
use crate::scale::Scale;
use crate::{AdversaryConfig, Constraint, GanLoss, adversary};

settings! {
    /// The settings of a [`Pix2Pix`].
    pub struct Pix2PixConfig(
        /// The shape of a target image in training, whose values are from 0 to 1.
        shape: ImageShape,
        /// The channels of a source image, which has the same size.
        sources: usize => COUNT,
    ) {
        /// The channels of the U-Net at half the size, at a quarter and so on.
        channels: Vec<usize> = vec![16, 32, 64] => List(1..=6, COUNT),
        /// Residual blocks at the smallest size.
        blocks: usize = 1 => 0..=64,
        /// λ, the weight of the mean absolute error beside the adversarial loss.
        reconstruction: f64 = 100.0 => NOT_NEGATIVE,
    } with {
        /// The loss and the discriminator.
        adversary: AdversaryConfig { loss: GanLoss, constraint: Constraint, critic_channels: Vec<usize> },
    }
}

/// A U-Net G from a source s to its target x. It minimises λ‖x − G(s)‖₁, and plays against a discriminator that sees each patch of
/// s beside that of x or of G(s).
///
/// Its rows are the targets, [given](dgm_core::Given::new) their sources.
pub struct Pix2Pix<T: Real = f32> {
    config: Pix2PixConfig,
    generator: Unet<T>,
    critic: Discriminator<T>,
}
module!(Pix2Pix { generator: "generator", critic: "critic" });
persist!(Pix2Pix: Pix2PixConfig);

impl Config for Pix2PixConfig {
    type Model<T: Real> = Pix2Pix<T>;
    const NAME: &str = "pix2pix";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Pix2Pix<T>> {
        self.shape.check()?;
        let pair = ImageShape { channels: self.sources + self.shape.channels, ..self.shape };
        Ok(Pix2Pix {
            config: self.clone(),
            generator: Unet::new(
                [self.sources, self.shape.channels],
                &self.channels,
                self.blocks,
                true,
                init,
            )?,
            critic: self.adversary.of_patches(pair, ConvKernel::halving(), init)?,
        })
    }
}

fn paired<T: Real>(sources: &Var<T>, targets: &Var<T>) -> Var<T> {
    Var::concat(&[sources, targets], 3).flatten_rows()
}

impl<T: Real> Pix2Pix<T> {
    /// The discriminator's logit for each patch of each pair of images, `[n, H, W, c]`.
    pub fn critic_score(
        &self,
        sources: &Var<T>,
        targets: &Var<T>,
        context: &mut Context<T>,
    ) -> Var<T> {
        self.critic.forward(&Scale::UNIT.inward(&paired(sources, targets)), context).logits
    }
}

impl<T: Real> Game<T> for Pix2Pix<T> {
    /// The sources beside their targets, the sources beside their translations, and the mean absolute error.
    type Round = [Var<T>; 3];

    fn players(&mut self, _: usize) -> Players<'_, T> {
        (&mut self.generator, std::slice::from_mut(&mut self.critic))
    }

    fn round(&self, x: &Var<T>, _: usize, context: &mut Context<T>) -> Self::Round {
        let [sources, targets] = both_sides(x, self.config.shape, self.config.sources, context);
        let fakes = self.generator.forward(&sources, context);
        [paired(&sources, &targets), paired(&sources, &fakes), mean_absolute(&(fakes - targets))]
    }

    fn of_critics(&self, [real, fake, _]: &Self::Round, context: &mut Context<T>) -> Loss<T> {
        self.critic.plain_loss(real, fake, context)
    }

    fn of_generator(&self, [real, fake, error]: &Self::Round, context: &mut Context<T>) -> Loss<T> {
        let adversarial = self.critic.generator_loss(real, fake, context).0;
        Loss::mean(&(adversarial + error * self.config.reconstruction)).with("error", error)
    }
}

impl<T: Real> Model<T> for Pix2Pix<T> {
    fn domain(&self) -> Domain {
        given_images(self.config.shape, self.config.sources)
    }

    fn batch_rows(&self) -> usize {
        16
    }
}

impl<T: Real> Translate<T> for Pix2Pix<T> {
    fn translation(&self) -> Translation {
        self.generator.translation()
    }

    fn translate_batch(&self, images: &Var<T>, context: &mut Context<T>) -> Var<T> {
        Scale::UNIT.outward(&self.generator.forward(&Scale::UNIT.inward(images), context))
    }
}

impl<T: Real> Trainable<T> for Pix2Pix<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let round = self.deal(step);
        self.play(round, self.config.adversary.critic_rate, step)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        self.domain().mean_over(data, self.batch_rows(), seed, |x, context| {
            &self.round(x, 0, context)[2] * (0.5 * x.rows() as f64)
        })
    }

    fn validation_name(&self) -> &'static str {
        "absolute error"
    }

    fn train_settings(&self) -> TrainSettings {
        adversary::train_settings().batch(16).validate_every(300)
    }
}
