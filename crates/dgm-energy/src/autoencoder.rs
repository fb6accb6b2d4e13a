//! Hinton and Salakhutdinov, "Reducing the dimensionality of data with neural networks" (2006).

use std::time::Instant;

use dgm_core::ndarray::Array2;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Buffer, Config, Context, Dataset, Decode, Domain, Encode, Error, Init, Initialised, Model,
    Real, Result, Sample, Support, TrainSettings, Trainable, Var, cholesky, module, persist,
    settings,
};

use crate::common;
use crate::machine::{Chains, Contrast, HiddenUnits, Stack, base_logits};

settings! {
    /// The settings of a [`DeepAutoencoder`].
    pub struct DeepAutoencoderConfig(
        /// Features in a row.
        width: usize => COUNT,
        /// What the data holds: `BINARY` or `Unit`.
        support: Support => common::BITS_OR_UNIT,
    ) {
        /// Units in each layer below the code.
        hidden: Vec<usize> = vec![512, 256] => List(0..=64, COUNT),
        /// Dimensions of the latent code.
        latents: usize = 30 => COUNT,
        /// Epochs of greedy pretraining for each layer, before the main training.
        pretrain: u64 = 3,
    }
}

/// A stack of RBMs, the last with linear hidden units, that is unrolled into an encoder and a decoder
/// and then fine-tuned on the cross-entropy of its reconstructions.
///
/// It has no likelihood. To sample, it decodes draws from a Gaussian fitted to the training rows' codes.
#[derive(Clone, Debug)]
pub struct DeepAutoencoder<T: Real = f32> {
    config: DeepAutoencoderConfig,
    stack: Stack<T>,
    /// The Gaussian over codes is `mean` + ε·`factor`.
    mean: Buffer<T>,
    factor: Buffer<T>,
    /// Set once fine-tuning has begun.
    is_unrolled: Initialised,
}
module!(DeepAutoencoder {
    stack: "layers",
    mean: "code_mean",
    factor: "code_factor",
    is_unrolled: "code_factor.initialised"
});
persist!(DeepAutoencoder: DeepAutoencoderConfig);

impl Config for DeepAutoencoderConfig {
    type Model<T: Real> = DeepAutoencoder<T>;
    const NAME: &str = "deep-autoencoder";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<DeepAutoencoder<T>> {
        let mut stack =
            Stack::new(self.width, &[&self.hidden[..], &[self.latents]].concat(), false, init)?;
        stack.machines[self.hidden.len()].units = HiddenUnits::Linear;
        if self.pretrain == 0 {
            stack.spread_weights();
        }
        let (mean, factor) =
            (init.state([self.latents], 0.0)?, init.state([self.latents, self.latents], 0.0)?);
        let is_unrolled = Initialised::default();
        Ok(DeepAutoencoder { config: self.clone(), stack, mean, factor, is_unrolled })
    }
}

impl<T: Real> DeepAutoencoder<T> {
    fn layers(&self) -> usize {
        self.stack.machines.len()
    }

    /// The logits of the reconstruction of `x`.
    fn reconstruct(&self, x: &Var<T>) -> Var<T> {
        let first = (1..self.layers()).rfold(self.stack.means(self.layers(), x), |above, level| {
            self.stack.down(level, &above).sigmoid()
        });
        self.stack.down(0, &first)
    }
}

impl<T: Real> Model<T> for DeepAutoencoder<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.config.support)
    }
}

impl<T: Real> Encode<T> for DeepAutoencoder<T> {
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.stack.means(self.layers(), x)
    }
}

impl<T: Real> Decode<T> for DeepAutoencoder<T> {
    fn code_width(&self) -> usize {
        self.config.latents
    }

    fn decode_batch(&self, codes: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.stack.decode_batch(codes)
    }
}

impl<T: Real> Sample<T> for DeepAutoencoder<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let codes = context.normal(self.config.latents).matmul(&self.factor) + &*self.mean;
        let means = self.stack.decode_batch(&codes);
        if self.config.support == Support::Unit { means } else { context.bernoulli(&means) }
    }
}

impl<T: Real> Trainable<T> for DeepAutoencoder<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let level = step.stage();
        if level < self.layers() {
            let input = self.stack.means(level, &step.batch().0);
            let contrast = Contrast::new(Chains::Cd, 1, true);
            return contrast.learn(&mut self.stack.machines[level], &input, step).map(drop);
        }
        let loss = |model: &Self, x: &Var<T>, _: &mut Context<T>| {
            Loss::mean(&-model.reconstruct(x).bernoulli_log_prob(x))
        };
        step.minimise(Phase::new("cross-entropy").independent_rows(1), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        self.domain().mean_over(data, self.batch_rows(), seed, |x, _| {
            (self.reconstruct(x).sigmoid() - x).square().sum_each_row()
        })
    }

    fn validation_name(&self) -> &'static str {
        "squared error"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(2e-3).warmup(100).validate_every(300)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        self.enter_stage(0, data, seed)
    }

    /// Pretraining ties the weights, and so would undo an earlier run.
    fn pretraining(&self) -> Vec<u64> {
        vec![if self.is_unrolled.is_set() { 0 } else { self.config.pretrain }; self.layers()]
    }

    fn enter_stage(&mut self, stage: usize, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if stage < self.layers() {
            let logits = base_logits(self.domain(), data, seed, |x, _| self.stack.means(stage, x))?;
            self.stack.machines[stage].start_at(logits);
        } else if self.is_unrolled.set() && self.config.pretrain > 0 {
            self.stack.untie();
        }
        Ok(())
    }

    fn finish(&mut self, data: &dyn Dataset<T>, _: u64, _: Option<Instant>) -> Result<()> {
        let codes = Var::from(&self.encode(data)?);
        let mean = codes.sum_axis(0) / codes.rows() as f64;
        let centred = &codes - &mean;
        let covariance =
            (centred.outer_sum(&centred) / codes.rows() as f64).matrix().mapv(T::widen);
        // The ridge covers rounding, and codes that are fewer than their dimensions.
        let ridge =
            Array2::<f64>::eye(self.config.latents) * (1e-5 * covariance.diag().sum() + 1e-12);
        let factor = cholesky((covariance + ridge).view()).map_err(|_| Error::Diverged(0))?;
        (self.mean.0, self.factor.0) = (mean, Var::from(&factor.t().mapv(T::of)));
        Ok(())
    }

    fn finishing_share(&self) -> f64 {
        0.03
    }
}
