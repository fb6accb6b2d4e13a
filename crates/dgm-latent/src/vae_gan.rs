//! Larsen, Sønderby, Larochelle and Winther, "Autoencoding beyond pixels using a learned similarity metric" (2016).

use dgm_core::nn::{Builder, LinearMap, Normalisation};
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, ConvKernel, Dataset, Init, Layout, Mmd, Network, Real, Result,
    Rng, Sample, Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use crate::REAL_OR_UNIT;
use crate::autoencoder::{Autoencoder, AutoencoderConfig, autoencoder};

/// Validation compares at most this many rows with as many samples.
const COMPARED_ROWS: usize = 1000;

settings! {
    /// The settings of a [`VaeGan`].
    pub struct VaeGanConfig(
        /// The rows: a width, or an image's shape.
        layout: Layout => Unconditional,
        /// The rows' values: `Unit` or `Real`.
        support: Support => REAL_OR_UNIT,
    ) {
        /// The weight of a reconstruction's squared error in the discriminator's features, as a share of their mean square.
        similarity: f64 = 200.0 => NOT_NEGATIVE,
        /// The weight of the adversarial loss in the decoder's, which is 1/γ in the paper.
        adversarial: f64 = 30.0 => NOT_NEGATIVE,
        /// The discriminator's learning rate, as a multiple of the autoencoder's.
        critic_rate: f64 = 1.0 => POSITIVE,
    } with {
        /// The encoder and the decoder.
        autoencoder: AutoencoderConfig { latents: usize, channels: Vec<usize>, hidden: Vec<usize>, activation: Activation },
    }
}

/// A VAE whose decoder is also a GAN's generator, and whose reconstructions are judged in the features φ of that GAN's
/// discriminator D. With L = ‖φ(x) − φ(x̃)‖² for a reconstruction x̃, each network has a loss of its own:
///
/// | | |
/// |---|---|
/// | encoder | KL + L |
/// | decoder | L − ln D(sample) |
/// | discriminator | −ln D(x) − ½ ln(1 − D(x̃)) − ½ ln(1 − D(sample)) |
///
/// It has no likelihood.
pub struct VaeGan<T: Real = f32> {
    config: VaeGanConfig,
    has_own_parts: bool,
    autoencoder: Autoencoder<T>,
    discriminator: Discriminator<T>,
}
module!(VaeGan { autoencoder: "", discriminator: "critic" });
persist!(VaeGan: VaeGanConfig, unless has_own_parts);
autoencoder!(VaeGan, autoencoder.decode);

struct Discriminator<T: Real> {
    features: Box<dyn Network<T>>,
    head: Box<dyn Network<T>>,
}
module!(Discriminator { features: "features", head: "head" });

impl Config for VaeGanConfig {
    type Model<T: Real> = VaeGan<T>;
    const NAME: &str = "vae-gan";

    /// The discriminator has the encoder's sizes. Its features are its last convolution's, or else its first layer's.
    fn assemble<T: Real>(&self, init: &mut Init) -> Result<VaeGan<T>> {
        let (layout, AutoencoderConfig { channels, hidden, .. }) = (self.layout, &self.autoencoder);
        let autoencoder = self.autoencoder.build(layout, self.support, 0, init)?;
        let mut net = Builder::new(layout.shape(), Activation::LeakyRelu, init);
        (net.normalisation, net.random_biases) = (Normalisation::SpectralAtMost(2.0), true);
        net.unflatten(layout.shape());
        for &channels in channels {
            net.hidden(LinearMap::Conv(ConvKernel::halving(), channels))?;
        }
        let (below, above) = hidden.split_at(usize::from(channels.is_empty()).min(hidden.len()));
        let mut dense = |sizes: &[usize]| {
            sizes
                .iter()
                .try_for_each(|&units| net.flatten().hidden(LinearMap::Dense(units)).map(drop))?;
            Ok::<_, dgm_core::Error>(net.flatten().finish())
        };
        let (features, head) = (dense(below)?, dense(above)?);
        let head = head.add(net.layer(LinearMap::Dense(1), Activation::Identity)?);
        let discriminator = Discriminator { features: Box::new(features), head: Box::new(head) };
        Ok(VaeGan { config: self.clone(), has_own_parts: false, autoencoder, discriminator })
    }
}

impl<T: Real> VaeGan<T> {
    /// The same model with your own discriminator: `features` maps rows to φ, and `head` maps that to a logit, `[n, 1]`.
    #[must_use]
    pub fn with_discriminator(
        self,
        features: impl Network<T> + 'static,
        head: impl Network<T> + 'static,
    ) -> Self {
        let discriminator = Discriminator { features: Box::new(features), head: Box::new(head) };
        Self { has_own_parts: true, discriminator, ..self }
    }

    fn logits(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let Discriminator { features, head } = &self.discriminator;
        head.forward(&features.forward(x, context), context).sum_each_row()
    }

    fn discriminator_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        // Each row's fake is its reconstruction or a sample, by the toss of a coin.
        let (posterior, is_sample) =
            (self.autoencoder.posterior(x, context), context.bernoulli(&Var::full([1], 0.5)));
        let codes = posterior.draw(context) * (1.0 - &is_sample)
            + context.normal(self.autoencoder.latents) * is_sample;
        let fake = self.autoencoder.decode(&codes, context);
        Loss::mean(
            &((-self.logits(x, context)).softplus() + self.logits(&fake, context).softplus()),
        )
    }

    /// The sum of the encoder's and the decoder's losses. The KL has no gradient in the decoder, nor a sample in the encoder.
    pub fn autoencoder_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let posterior = self.autoencoder.posterior(x, context);
        let reconstruction = self.autoencoder.decode(&posterior.draw(context), context);
        let [wanted, found] =
            [x, &reconstruction].map(|rows| self.discriminator.features.forward(rows, context));
        let error =
            (found - &wanted).square().sum_each_row() / (wanted.square().sum_each_row() + 1e-6);
        let adversarial = (-self.logits(&self.draw(context), context)).softplus();
        let kl = posterior.kl_to_standard_by_unit().sum_each_row();
        let loss = &kl + &error * self.config.similarity + &adversarial * self.config.adversarial;
        Loss::mean(&loss)
            .with("kl", &kl)
            .with("feature error", &error)
            .with("adversarial", &adversarial)
    }
}

impl<T: Real> Trainable<T> for VaeGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let phase = |name| Phase::new(name).independent_rows(2 * self.config.autoencoder.passes());
        let (of_critic, of_autoencoder) =
            (phase("critic").rate(self.config.critic_rate), phase("autoencoder"));
        step.minimise(of_critic, self, |model| &mut model.discriminator, Self::discriminator_loss)?;
        step.minimise(of_autoencoder, self, |model| &mut model.autoencoder, Self::autoencoder_loss)
    }

    /// No loss of its own can compare two discriminators' weights, so this is the MMD² between samples and rows.
    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let rng = &mut Rng::seeded(seed);
        let rows = rng.choose(COMPARED_ROWS, data.rows());
        let real = data.batch(&rows, &mut Context::new(rows.len(), rng));
        let samples = Var::from(&self.sample((5 * rows.len()).min(COMPARED_ROWS), rng)?);
        Ok(Mmd::scaled_to(&real).squared(&real, &samples).item())
    }

    fn validation_name(&self) -> &'static str {
        "MMD²"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .batch(64)
            .momentum(0.5)
            .beta2(0.99)
            .warmup(50)
            .validate_every(500)
            .patience(8)
    }
}
