//! Larsen, Sønderby, Larochelle and Winther, "Autoencoding beyond pixels using a learned similarity metric" (2016).

use dgm_core::nn::{Builder, LinearMap, Normalisation, Sequential};
use dgm_core::train::{Loss, Phase, Step, renew_statistics};
use dgm_core::{
    Activation, Config, Context, ConvKernel, Dataset, ImageShape, Init, Layout, Mmd, Module,
    Network, Real, Result, Rng, Sample, Support, TrainSettings, Trainable, Var, module, persist,
    settings,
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
        similarity: f64 = 60.0 => NOT_NEGATIVE,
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

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<VaeGan<T>> {
        let mut autoencoder = self.autoencoder.build(self.layout, self.support, 0, init)?;
        let shapes = self.autoencoder.tower(self.layout).shapes()?;
        let discriminator = if shapes.len() == 1 {
            self.dense_discriminator(init)?
        } else {
            autoencoder.decoder = Box::new(self.convolutional_decoder(&shapes, init)?);
            convolutional_discriminator(&shapes, init)?
        };
        Ok(VaeGan { config: self.clone(), has_own_parts: false, autoencoder, discriminator })
    }
}

impl VaeGanConfig {
    /// It has the encoder's sizes, and its features are its first layer's.
    fn dense_discriminator<T: Real>(&self, init: &mut Init) -> Result<Discriminator<T>> {
        let mut net =
            Builder::new(Layout::rows(self.layout.width).shape(), Activation::LeakyRelu, init);
        (net.normalisation, net.random_biases) = (Normalisation::SpectralAtMost(2.0), true);
        let mut features = None;
        for &units in &self.autoencoder.hidden {
            net.hidden(LinearMap::Dense(units))?;
            features.get_or_insert_with(|| net.finish());
        }
        let head = net.linear(LinearMap::Dense(1), Activation::Identity)?.finish();
        Ok(Discriminator { features: Box::new(features.unwrap_or_default()), head: Box::new(head) })
    }

    /// It has batch norm, as in the paper. Without that, a discriminator drives its pixels to black or white, where they have no gradient.
    fn convolutional_decoder<T: Real>(
        &self,
        shapes: &[ImageShape],
        init: &mut Init,
    ) -> Result<Sequential<T>> {
        let (AutoencoderConfig { latents, activation, .. }, smallest) =
            (&self.autoencoder, shapes[shapes.len() - 1]);
        let doubling = |to| LinearMap::Transposed(ConvKernel::halving(), to);
        let mut net = Builder::new(Layout::rows(*latents).shape(), *activation, init);
        net.normalisation = Normalisation::Batch;
        for &units in self.autoencoder.hidden.iter().rev() {
            net.hidden(LinearMap::Dense(units))?;
        }
        net.linear(LinearMap::Dense(smallest.cells()), Activation::Identity)?
            .unflatten(smallest)
            .activate()?;
        for &shape in shapes[1..shapes.len() - 1].iter().rev() {
            net.hidden(doubling(shape))?;
        }
        net.normalisation = Normalisation::None;
        Ok(net.linear(doubling(shapes[0]), Activation::Identity)?.flatten().finish())
    }
}

/// Its features are its last convolution's. The first has no batch norm, which would hide the images' own mean and scale.
fn convolutional_discriminator<T: Real>(
    shapes: &[ImageShape],
    init: &mut Init,
) -> Result<Discriminator<T>> {
    let mut net = Builder::new(shapes[0], Activation::LeakyRelu, init);
    net.unflatten(shapes[0]);
    for shape in &shapes[1..] {
        net.hidden(LinearMap::Conv(ConvKernel::halving(), shape.channels))?;
        net.normalisation = Normalisation::Batch;
    }
    let (features, head) =
        (net.flatten().finish(), net.layer(LinearMap::Dense(1), Activation::Identity)?);
    Ok(Discriminator { features: Box::new(features), head })
}

/// What the autoencoder makes of a batch.
struct Fakes<T: Real> {
    kl: Var<T>,
    /// Each row's reconstruction, and then a sample: `[2n, width]`.
    rows: Var<T>,
}

/// The results for the reconstructions, and those for the samples.
fn apart<T: Real>(results: &Var<T>) -> (Var<T>, Var<T>) {
    results.reshape([results.rows() / 2, 2 * results.columns()]).split_columns(results.columns())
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

    fn fakes(&self, x: &Var<T>, context: &mut Context<T>) -> Fakes<T> {
        let (posterior, latents) =
            (self.autoencoder.posterior(x, context), self.autoencoder.latents);
        let codes = Var::concat(&[&posterior.draw(context), &context.normal(latents)], 1);
        let rows = self
            .autoencoder
            .decode(&codes.reshape([2 * x.rows(), latents]), &mut context.repeated(2));
        Fakes { kl: posterior.kl_to_standard_by_unit().sum_each_row(), rows }
    }

    /// The discriminator's features and logits, for so many `copies` of each of the context's rows.
    fn judge(&self, x: &Var<T>, copies: usize, context: &mut Context<T>) -> [Var<T>; 2] {
        let (Discriminator { features, head }, context) =
            (&self.discriminator, &mut context.repeated(copies).without_updates());
        let features = features.forward(x, context);
        let logits = head.forward(&features, context);
        [features, logits]
    }

    fn discriminator_loss(
        &self,
        x: &Var<T>,
        fakes: &Fakes<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let ([_, on_real], [_, on_fake]) =
            (self.judge(x, 1, context), self.judge(&fakes.rows.detach(), 2, context));
        Loss::mean(&((-on_real).softplus().mean() + on_fake.softplus().mean()))
    }

    /// The sum of the encoder's and the decoder's losses. The KL has no gradient in the decoder, nor a sample in the encoder.
    pub fn autoencoder_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        self.autoencoder_loss_on(x, &self.fakes(x, context), context)
    }

    fn autoencoder_loss_on(
        &self,
        x: &Var<T>,
        Fakes { kl, rows }: &Fakes<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let ([wanted, _], [features, logits]) =
            (self.judge(x, 1, context), self.judge(rows, 2, context));
        let error = (apart(&features).0 - &wanted).square().sum_each_row()
            / (wanted.square().sum_each_row() + 1e-6);
        let adversarial = (-apart(&logits).1).softplus().sum_each_row();
        let loss = kl + &error * self.config.similarity + &adversarial * self.config.adversarial;
        Loss::mean(&loss)
            .with("kl", kl)
            .with("feature error", &error)
            .with("adversarial", &adversarial)
    }
}

impl<T: Real> Trainable<T> for VaeGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let phase = |name| Phase::new(name).independent_rows(2);
        let (of_critic, of_autoencoder) =
            (phase("critic").rate(self.config.critic_rate), phase("autoencoder"));
        let loss = |model: &Self, x: &Var<T>, own: &mut _| {
            model.discriminator_loss(x, &model.fakes(x, own), own)
        };
        if !self.keeps_statistics() {
            step.minimise(of_critic, self, |model| &mut model.discriminator, loss)?;
            return step.minimise(
                of_autoencoder,
                self,
                |model| &mut model.autoencoder,
                Self::autoencoder_loss,
            );
        }
        // Batch norm rules out shards, so one pass of the autoencoder can serve both players.
        self.autoencoder.parameters_mut().into_iter().for_each(|weight| *weight = weight.traced());
        let (x, mut context) = step.batch();
        let fakes = self.fakes(&x, &mut context);
        let loss =
            |model: &Self, _: &Var<T>, own: &mut _| model.discriminator_loss(&x, &fakes, own);
        step.minimise(of_critic, self, |model| &mut model.discriminator, loss)?;
        let loss =
            |model: &Self, _: &Var<T>, own: &mut _| model.autoencoder_loss_on(&x, &fakes, own);
        step.minimise(of_autoencoder, self, |model| &mut model.autoencoder, loss)
    }

    fn recalibrate(&mut self, data: &dyn Dataset<T>, seed: u64) {
        renew_statistics(self, data, seed, |model, _, context| drop(model.draw(context)));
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
            .batch(32)
            .momentum(0.5)
            .beta2(0.99)
            .warmup(50)
            .validate_every(500)
            .patience(8)
    }
}
