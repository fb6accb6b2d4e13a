//! The settings of a GAN.

use dgm_core::{Activation, Config, Error, Init, Layout, Real, Result, Support, settings};

use super::Gan;
use crate::critic::Critic;
use crate::{Architecture, Constraint, GanLoss, networks};

settings! {
    /// The settings of a [`Gan`]. The defaults are a dense WGAN-GP.
    pub struct GanConfig(
        /// The rows: a width, an image's shape, or either with conditions.
        layout: Layout,
        /// `Real`, or `Unit` for a generator that ends in tanh.
        support: Support,
    ) {
        /// `non-saturating`, `minimax`, `least-squares`, `hinge`, `wasserstein`, `kl`, `reverse-kl`, `pearson`, `hellinger`, `jensen-shannon` or `mmd`.
        loss: GanLoss = GanLoss::Wasserstein,
        /// `none`, `clipping`, `gradient-penalty` or `spectral-norm`.
        constraint: Constraint = Constraint::GradientPenalty,
        /// λ, the weight of a gradient penalty.
        penalty: f64 = 10.0,
        /// The largest weight that clipping leaves.
        clip_weights: f64 = 0.05,
        /// Under spectral norm, the norm of the critic's last layer; the others have norm 1.
        spectral_bound: f64 = 1.0,
        /// Critic updates, each on a new batch, for each update of the generator.
        critic_steps: usize = 5,
        /// The critic's learning rate, as a multiple of the generator's.
        critic_rate: f64 = 1.0,
        /// Dimensions of the generator's noise.
        latents: usize = 64,
        /// Units in each dense hidden layer of the generator.
        hidden: Vec<usize> = vec![256, 256],
        /// Units in each dense hidden layer of the critic.
        critic_hidden: Vec<usize> = vec![256, 256],
        /// For images, the channels at half the size, at a quarter and so on, in both networks; `[]` for dense ones.
        channels: Vec<usize> = Vec::new(),
        /// Between those sizes: `dcgan` or `resnet`.
        architecture: Architecture = Architecture::Dcgan,
        /// Whether both networks have a layer of self-attention at one of those sizes.
        attention: bool = false,
        /// The generator's: `relu`, `leaky-relu`, `elu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::LeakyRelu,
        /// The critic's.
        critic_activation: Activation = Activation::LeakyRelu,
        /// Whether the generator has batch norm.
        batch_norm: bool = false,
        /// Whether the critic has.
        critic_batch_norm: bool = false,
        /// The share of the critic's dense units left out of each pass.
        dropout: f64 = 0.0,
        /// Rows that the critic judges at once, so that it sees a lack of variety.
        pack: usize = 1,
        /// Whether the critic also sees how much its features vary over the batch.
        minibatch: bool = false,
        /// Whether the generator matches the mean of the critic's features, in place of its usual loss.
        feature_matching: bool = false,
        /// Classes that the generator is given and the critic must guess; 0 for none.
        classes: usize = 0,
        /// Whether those classes are the rows' labels, as in AC-GAN, and not learned, as in InfoGAN.
        supervised: bool = false,
        /// Continuous codes that the generator is given and the critic must guess.
        codes: usize = 0,
        /// The weight of guessing classes and codes.
        guessing: f64 = 1.0,
    }
}

impl GanConfig {
    /// The critic's outputs beyond its score.
    pub(crate) fn guesses(&self) -> usize {
        self.classes + self.codes
    }

    /// The noise, then the class, then the codes.
    pub(crate) fn code_width(&self) -> usize {
        self.latents + self.guesses()
    }

    pub(super) fn check(&self) -> Result<()> {
        self.layout.check()?;
        for (name, count) in [
            ("latents", self.latents),
            ("classes", self.classes.max(1)),
            ("codes", self.codes.max(1)),
        ] {
            Error::require_count(name, count)?;
        }
        Error::require(
            self.classes > 0 || !self.supervised,
            "supervised",
            true,
            "false, unless the rows have labels",
        )?;
        Error::require_not_negative("guessing", self.guessing)
    }
}

impl Config for GanConfig {
    type Model<T: Real> = Gan<T>;
    const NAME: &str = "gan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Gan<T>> {
        self.check()?;
        let (critic, generator) = (Critic::new(self, init)?, networks::generator(self, init)?);
        Gan::new(self, Box::new(generator), critic, false, init)
    }
}
