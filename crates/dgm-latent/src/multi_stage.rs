//! Cai, Gao and Ji, "Multi-stage variational auto-encoders for coarse-to-fine image generation" (2017).

use dgm_core::nn::{Conv, Residual, Sequential};
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, Dataset, ImageShape, Init, Layout, Model, Network, Real, Result,
    Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use crate::REAL_OR_UNIT;
use crate::autoencoder::{Autoencoder, AutoencoderConfig, autoencoder};

settings! {
    /// The settings of a [`MultiStageVae`].
    pub struct MultiStageVaeConfig(
        /// The shape of an image.
        shape: ImageShape,
        /// The images' values: `Unit` or `Real`.
        support: Support => REAL_OR_UNIT,
    ) {
        /// Channels of the refiner.
        refiner: usize = 16 => COUNT,
        /// Residual blocks of the refiner.
        blocks: usize = 2 => 0..=256,
        /// The weight of the coarse image's squared error, beside the KL divergence.
        coarse: f64 = 4.0 => NOT_NEGATIVE,
        /// The weight of the refined image's absolute error.
        fine: f64 = 2.0 => NOT_NEGATIVE,
    } with {
        /// The encoder and the decoder.
        autoencoder: AutoencoderConfig { latents: usize, channels: Vec<usize>, hidden: Vec<usize>, activation: Activation },
    }
}

/// A VAE whose decoder makes a coarse image x₁, which a residual network refines into x₂. It minimises
///
/// KL(q(z | x) ‖ p(z)) + coarse · ‖x − x₁‖² + fine · ‖x − x₂‖₁.
///
/// Squared error asks for the mean of what a code could stand for, which is a blur; absolute error asks for the median.
/// It has no likelihood.
pub struct MultiStageVae<T: Real = f32> {
    config: MultiStageVaeConfig,
    autoencoder: Autoencoder<T>,
    refiner: Sequential<T>,
}
module!(MultiStageVae { autoencoder: "", refiner: "refiner" });
persist!(MultiStageVae: MultiStageVaeConfig);
autoencoder!(MultiStageVae, refined_row);

impl Config for MultiStageVaeConfig {
    type Model<T: Real> = MultiStageVae<T>;
    const NAME: &str = "multi-stage-vae";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<MultiStageVae<T>> {
        self.shape.check()?;
        let autoencoder =
            self.autoencoder.build(Layout::images(self.shape), self.support, 0, init)?;
        let (colours, width) = (self.shape.channels, self.refiner);
        let mut refiner =
            Sequential::new().add(Conv::new(colours, width, 3, Activation::Relu, init)?);
        for _ in 0..self.blocks {
            let [first, second] = [Activation::Relu, Activation::Identity]
                .map(|activation| Conv::new(width, width, 3, activation, init));
            refiner.push(Residual::new(Sequential::new().add(first?).add(second?)));
        }
        let mut last = Conv::new(width, colours, 1, Activation::Identity, init)?;
        last.patch.weight = init.zeros([width, colours])?;
        Ok(MultiStageVae { config: self.clone(), autoencoder, refiner: refiner.add(last) })
    }
}

impl<T: Real> MultiStageVae<T> {
    /// The coarse image of each code, and the refined one, which may stray outside the support.
    pub fn stages(&self, codes: &Var<T>, context: &mut Context<T>) -> [Var<T>; 2] {
        let coarse = self.autoencoder.decode(codes, context);
        let detail = self.refiner.forward(&self.config.shape.unflatten(&coarse), context);
        [coarse.clone(), coarse + detail.flatten_rows()]
    }

    fn refined_row(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let [_, refined] = self.stages(codes, context);
        if self.config.support == Support::Unit { refined.clamp(0.0, 1.0) } else { refined }
    }

    /// Each row's loss.
    pub fn loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let posterior = self.autoencoder.posterior(x, context);
        let [coarse, refined] = self.stages(&posterior.draw(context), context);
        let mut error = refined - x;
        if self.config.support == Support::Unit {
            // Overshooting black or white costs nothing, as it is clamped away.
            let [is_black, is_white] =
                [x.below(&Var::scalar(1e-6)), Var::scalar(1.0 - 1e-6).below(x)];
            error = error.relu() * (1.0 - is_white) - (-error).relu() * (1.0 - is_black);
        }
        let errors = (coarse - x).square() * self.config.coarse
            + (error.relu() * 2.0 - error) * self.config.fine;
        posterior.kl_to_standard_by_unit().sum_each_row() + errors.sum_each_row()
    }
}

impl<T: Real> Trainable<T> for MultiStageVae<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let phase = Phase::new("loss").independent_rows(8);
        step.minimise(phase, self, |all| all, |vae, x, context| Loss::mean(&vae.loss(x, context)))
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        self.domain().mean_over(data, 32, seed, |x, context| self.loss(x, context))
    }

    fn validation_name(&self) -> &'static str {
        "loss"
    }

    fn train_settings(&self) -> TrainSettings {
        crate::convolutional_settings()
    }
}
