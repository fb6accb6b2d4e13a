//! The settings of a GAN.

use dgm_core::{Activation, Config, Init, Layout, Real, Result, Support, settings};

use super::Gan;
use crate::modulated::Modulated;
use crate::scale::{REAL_OR_UNIT, Scale};
use crate::{
    Architecture, Constraint, ConvolutionConfig, DiscriminatorConfig, GanLoss, GeneratorConfig,
    ObjectiveConfig,
};

settings! {
    /// The settings of a [`Gan`]. The defaults are a dense WGAN-GP.
    pub struct GanConfig(
        /// The rows: a width, an image's shape, or either with conditions.
        layout: Layout,
        /// The rows' values: `Real`, or `Unit` for a generator that ends in tanh.
        support: Support => REAL_OR_UNIT,
    ) {
        /// Discriminator updates, each on a new batch, for each update of the generator.
        critic_steps: usize = 5 => COUNT,
        /// The discriminator's learning rate, as a multiple of the generator's.
        critic_rate: f64 = 1.0 => POSITIVE,
        /// Classes that the generator is given and the discriminator predicts; 0 for none.
        classes: usize = 0 => COUNT_OR_ZERO,
        /// Whether the classes are the rows' labels, as in AC-GAN, and not learned, as in InfoGAN.
        supervised: bool = false,
        /// InfoGAN's continuous codes, which the generator is given and the discriminator predicts; 0 for none.
        codes: usize = 0 => COUNT_OR_ZERO,
        /// The weight of the auxiliary loss, which is that of predicting classes and codes.
        guessing: f64 = 1.0 => NOT_NEGATIVE,
        /// The truncation trick: in sampling, noise beyond ± this is drawn again, which trades variety for quality; 0 for no limit.
        truncation: f64 = 0.0 => Where(|limit: &f64| *limit == 0.0 || (0.02..=100.0).contains(limit), "0, or from 0.02 to 100"),
    } with {
        /// The loss, and the constraint on the discriminator.
        objective: ObjectiveConfig {
            loss: GanLoss, constraint: Constraint, penalty: f64, clip_weights: f64,
            spectral_bound: f64, feature_matching: bool,
        },
        /// The generator's noise and dense layers.
        generator: GeneratorConfig {
            latents: usize, hidden: Vec<usize>, activation: Activation, batch_norm: bool,
            embedding: usize, deep: bool,
        },
        /// The discriminator's dense layers, and what it sees of the batch.
        discriminator: DiscriminatorConfig {
            critic_hidden: Vec<usize>, critic_activation: Activation, critic_batch_norm: bool,
            dropout: f64, pack: usize, minibatch: bool,
        },
        /// The convolutional layers of both networks.
        convolutions: ConvolutionConfig {
            channels: Vec<usize>, architecture: Architecture, attention: bool,
        },
    }
}

impl GanConfig {
    /// The generator's inputs beside its noise, and the discriminator's outputs beside its logits.
    pub(super) fn auxiliary(&self) -> usize {
        self.classes + self.codes
    }
}

impl Config for GanConfig {
    type Model<T: Real> = Gan<T>;
    const NAME: &str = "gan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Gan<T>> {
        let Self { layout, convolutions, objective, .. } = self;
        let (auxiliary, last) = (self.auxiliary(), Scale::of(self.support).last_activation());
        let critic = self.discriminator.build(*layout, convolutions, objective, auxiliary, init)?;
        if self.generator.embedding > 0 {
            let generator =
                Modulated::new(&self.generator, *layout, convolutions, auxiliary, last, init)?;
            return Gan::new(self, generator, critic, init);
        }
        let generator = self.generator.network(*layout, convolutions, auxiliary, last, init)?;
        Gan::new(self, generator, critic, init)
    }
}
