//! Li, Swersky and Zemel, "Generative moment matching networks" (2015).

use dgm_core::nn::Mlp;
use dgm_core::range::{COUNT, Each, Range};
use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, Dataset, Decode, Domain, Error, Init, Initialised, Mmd, Model,
    Network, Real, Result, Sample, Support, TrainSettings, Trainable, Var, module, persist,
    settings,
};

use crate::scale::{REAL_OR_UNIT, start_at_means};
use crate::validation;

settings! {
    /// The settings of a [`Gmmn`].
    pub struct GmmnConfig(
        /// Features in a row.
        width: usize => COUNT,
        /// The rows' values: `Real` or `Unit`.
        support: Support => REAL_OR_UNIT,
    ) {
        /// Dimensions of the generator's noise, which is uniform from −1 to 1.
        latents: usize = 10 => COUNT,
        /// Units in each hidden layer of the generator.
        hidden: Vec<usize> = vec![64, 256, 256] => Each(COUNT),
        /// Kernels in the MMD, each half as wide as the last; the first is as wide as the data.
        kernels: u8 = 4 => 1..=12,
        /// Dimensions of an autoencoder's code, in which moments are then matched; 0 for no autoencoder.
        features: usize = 0 => COUNT_OR_ZERO,
        /// Units in each hidden layer of the autoencoder's encoder; its decoder mirrors them.
        autoencoder: Vec<usize> = vec![512],
        /// The dropout rate of the autoencoder's hidden units, and of its inputs if they are from 0 to 1.
        dropout: f64 = 0.2,
        /// Epochs of the autoencoder's pretraining, before the generator's training.
        pretrain: u64 = 30,
    }
}

/// A generator that minimises the [`Mmd`] between a batch and as many samples: of the rows themselves, or of
/// their codes in an autoencoder that is trained first.
pub struct Gmmn<T: Real = f32> {
    config: GmmnConfig,
    generator: Mlp<T>,
    autoencoder: Option<Autoencoder<T>>,
    initialised: Initialised,
}
module!(Gmmn { generator: "generator", autoencoder: "", initialised: "initialised" });
persist!(Gmmn: GmmnConfig);

struct Autoencoder<T: Real> {
    encoder: Mlp<T>,
    decoder: Mlp<T>,
}
module!(Autoencoder { encoder: "encoder", decoder: "decoder" });

impl Config for GmmnConfig {
    type Model<T: Real> = Gmmn<T>;
    const NAME: &str = "gmmn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Gmmn<T>> {
        let mut network = |inputs, hidden: &[usize], outputs, last| {
            let mut network = Mlp::new(inputs, hidden, outputs, Activation::Relu, init)?;
            network.output_layer().activation = last;
            Ok::<_, Error>(network)
        };
        let (config, initialised) = (self.clone(), Initialised::default());
        if self.features == 0 {
            let generator =
                network(self.latents, &self.hidden, self.width, self.last_activation())?;
            return Ok(Gmmn { config, generator, autoencoder: None, initialised });
        }
        Each(COUNT).check("autoencoder", &self.autoencoder)?;
        let mirrored = Vec::from_iter(self.autoencoder.iter().rev().copied());
        let autoencoder = Autoencoder {
            encoder: network(self.width, &self.autoencoder, self.features, Activation::Identity)?
                .with_dropout(self.dropout)?,
            decoder: network(self.features, &mirrored, self.width, Activation::Identity)?,
        };
        let generator = network(self.latents, &self.hidden, self.features, Activation::Identity)?;
        Ok(Gmmn { config, generator, autoencoder: Some(autoencoder), initialised })
    }
}

impl GmmnConfig {
    fn last_activation(&self) -> Activation {
        if self.support == Support::Unit { Activation::Sigmoid } else { Activation::Identity }
    }
}

impl<T: Real> Gmmn<T> {
    fn noise(&self, context: &mut Context<T>) -> Var<T> {
        context.uniform(self.config.latents).affine(2.0, -1.0)
    }

    /// MMD² between the rows `x`, or their codes, and as many generated ones.
    pub fn loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let real =
            self.autoencoder.iter().fold(x.clone(), |x, both| both.encoder.apply(&x)).detach();
        let fake = self.generator.apply(&self.noise(context));
        Loss::mean(&Mmd::scaled_to(&real).terms(self.config.kernels).squared(&real, &fake))
    }
}

impl<T: Real> Model<T> for Gmmn<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.config.support)
    }
}

impl<T: Real> Decode<T> for Gmmn<T> {
    fn code_width(&self) -> usize {
        self.config.latents
    }

    fn decode_batch(&self, noise: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let decode = |code, autoencoder: &Autoencoder<T>| {
            autoencoder.decoder.apply(&code).activate(self.config.last_activation())
        };
        self.autoencoder.iter().fold(self.generator.apply(noise), decode)
    }
}

impl<T: Real> Sample<T> for Gmmn<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.decode_batch(&self.noise(context), context)
    }
}

impl<T: Real> Trainable<T> for Gmmn<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        self.initialised.set();
        let (is_unit, dropout) = (self.config.support == Support::Unit, self.config.dropout);
        let Some(autoencoder) = self.autoencoder.as_mut().filter(|_| step.stage() == 0) else {
            return step.minimise(Phase::new("mmd"), self, |gmmn| &mut gmmn.generator, Self::loss);
        };
        let loss = |both: &Autoencoder<T>, x: &Var<T>, context: &mut Context<T>| {
            // In a table, a dropped value could not be told from one at its column's mean.
            let seen = if is_unit { context.dropout(x, dropout) } else { x.clone() };
            let outputs = both.decoder.apply(&both.encoder.forward(&seen, context));
            match is_unit {
                true => Loss::mean(&-outputs.bernoulli_log_prob(x)),
                false => Loss::mean(&(outputs - x).square().sum_each_row()),
            }
        };
        let phase = Phase::new("reconstruction").independent_rows(1);
        step.minimise(phase, autoencoder, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        Ok(validation::loss(self, data, 0, seed))
    }

    fn validation_name(&self) -> &'static str {
        validation::NAME
    }

    /// Without decay, the cheapest way to spread samples out is a random speckle.
    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .batch(128)
            .learning_rate(2e-3)
            .weight_decay(0.3)
            .beta2(0.99)
            .warmup(50)
            .validate_every(500)
            .patience(6)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, _: u64) -> Result<()> {
        if !self.initialised.set() {
            return Ok(());
        }
        let domain = self.domain();
        let last = self.autoencoder.as_mut().map_or(&mut self.generator, |both| &mut both.decoder);
        start_at_means(last, 1.0, domain, data)
    }

    fn pretraining(&self) -> Vec<u64> {
        self.autoencoder.iter().map(|_| self.config.pretrain).collect()
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(validation::diagnose(self, data, "try a larger `batch`, or more `kernels`"))
    }
}
