//! Ho, Jain and Abbeel, "Denoising diffusion probabilistic models" (2020).

use std::f64::consts::{FRAC_PI_2, TAU};

use dgm_core::range::{COUNT, Each, Range};
use dgm_core::{
    Activation, Config, Context, Dataset, Effort, EstimatedDensity, Init, Kind, Layout, Likelihood,
    Measure, Real, Result, Support, Var, settings,
};
use serde::{Deserialize, Serialize};

use crate::config::Common;
use crate::{Diffusion, NetworkConfig, Process, SamplerConfig, Solver};

/// The steps of the chain at which one sample of the bound draws its terms.
const TERMS: usize = 64;

/// How fast the chain adds noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoiseSchedule {
    /// β rises evenly from 10⁻⁴ to 0.02 over 1,000 steps. A chain of another length has it rescaled, so that ᾱ still ends near 0.
    Linear,
    /// √ᾱ falls as a cosine (Nichol and Dhariwal, 2021).
    Cosine,
}

/// Whose squared error is the loss. Each follows from the field, so they differ in how they weigh the steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Prediction {
    /// The noise ε: the paper's simple loss.
    Noise,
    /// v = √ᾱ·ε − √(1 − ᾱ)·x (Salimans and Ho, 2022).
    V,
}

/// The variance of a reverse step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Variance {
    /// β, which is right for Gaussian data, and gives the tighter bound.
    Beta,
    /// The posterior's β̃, which is right for a single row, and gives cleaner samples in few steps.
    Posterior,
}

settings! {
    /// A denoising diffusion: a chain that undoes xₖ = √ᾱₖ·x + √(1 − ᾱₖ)·ε, where ᾱₖ = Π (1 − βᵢ) over i ≤ k.
    pub struct DdpmConfig(
        /// The rows, and their conditions.
        layout: Layout,
        /// Real numbers, or those from 0 to 1.
        support: Support
    ) {
        /// The steps of the chain that adds noise.
        timesteps: usize = 1000 => 2..=100_000,
        /// The noise schedule: `cosine` or `linear`.
        noise_schedule: NoiseSchedule = NoiseSchedule::Cosine,
        /// What the network is trained to predict: `v` or `noise`.
        prediction: Prediction = Prediction::V,
        /// The variance of a reverse step, in the bound and in `ancestral` sampling: `beta` or `posterior`.
        variance: Variance = Variance::Beta,
    } with {
        /// The network.
        network: NetworkConfig { channels: Vec<usize>, blocks: usize, patch: usize, activation: Activation, warp: bool },
        /// The sampler.
        sampler: SamplerConfig { solver: Solver, sample_steps: usize, crowding: f64, guidance: f64, autoguidance: f64, path_steps: usize },
    }
}

/// The model of a [`DdpmConfig`].
pub type Ddpm<T = f32> = Diffusion<T, DdpmConfig>;

impl Config for DdpmConfig {
    type Model<T: Real> = Ddpm<T>;
    const NAME: &str = "ddpm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Ddpm<T>> {
        Diffusion::assemble(self, init)
    }
}

impl DdpmConfig {
    /// ᾱ after each number of steps, from 0 to `timesteps`.
    pub fn alpha_bars(&self) -> Vec<f64> {
        let last = self.timesteps as f64;
        let cosine = |k: f64| (FRAC_PI_2 * (k / last + 0.008) / 1.008).cos().powi(2);
        let beta = |k: f64| match self.noise_schedule {
            NoiseSchedule::Linear => {
                (1e-4 + (0.02 - 1e-4) * (k - 1.0) / (last - 1.0)) * 1000.0 / last
            }
            NoiseSchedule::Cosine => 1.0 - cosine(k) / cosine(k - 1.0),
        };
        let products = (1..=self.timesteps).scan(1.0, |product, k| {
            *product *= 1.0 - beta(k as f64).min(0.999);
            Some(*product)
        });
        [1.0].into_iter().chain(products).collect()
    }
}

/// The t at which t·x + (1 − t)·ε is a multiple of √ᾱ·x + √(1 − ᾱ)·ε.
fn time_of(alpha_bar: f64) -> f64 {
    alpha_bar.sqrt() / (alpha_bar.sqrt() + (1.0 - alpha_bar).sqrt())
}

impl Process for DdpmConfig {
    fn common(&self) -> Common<'_> {
        Common {
            layout: self.layout,
            support: self.support,
            network: &self.network,
            sampler: &self.sampler,
        }
    }

    fn training_times<T: Real>(&self, context: &mut Context<T>) -> [Var<T>; 2] {
        let (alpha_bars, steps) = (self.alpha_bars(), context.indices_below(self.timesteps));
        let t = Var::from_fn([steps.len(), 1], |row| time_of(alpha_bars[steps[row] + 1]));
        let weight = match self.prediction {
            Prediction::Noise => t.square(),
            Prediction::V => t.square() + (1.0 - &t).square(),
        };
        [t, weight]
    }

    /// Evenly chosen steps of the chain.
    fn sampling_times(&self, steps: usize) -> Vec<f64> {
        let (alpha_bars, steps) = (self.alpha_bars(), steps.min(self.timesteps));
        (0..=steps).rev().map(|step| time_of(alpha_bars[step * self.timesteps / steps])).collect()
    }

    fn span(&self) -> [f64; 2] {
        let alpha_bars = self.alpha_bars();
        [self.timesteps, 1].map(|k| time_of(alpha_bars[k]))
    }

    fn has_wide_steps(&self) -> bool {
        self.variance == Variance::Beta
    }
}

/// A step's term of the negative bound: `constant` for each dimension, plus `weight` · ‖x − x̂ₖ‖².
struct Term {
    alpha_bar: f64,
    constant: f64,
    weight: f64,
}

impl Term {
    /// For the step that takes ᾱ from `before` to `alpha_bar`: −ln p(x | x₁) for the first, and otherwise the divergence of
    /// p(xₖ₋₁ | xₖ) from q(xₖ₋₁ | xₖ, x).
    fn new(before: f64, alpha_bar: f64, variance: Variance) -> Self {
        if before == 1.0 {
            let beta = 1.0 - alpha_bar;
            return Self { alpha_bar, constant: 0.5 * (TAU * beta).ln(), weight: 0.5 / beta };
        }
        let ratio =
            if variance == Variance::Beta { (1.0 - alpha_bar) / (1.0 - before) } else { 1.0 };
        let fall_in_snr = before / (1.0 - before) - alpha_bar / (1.0 - alpha_bar);
        Self {
            alpha_bar,
            constant: 0.5 * (ratio.ln() + 1.0 / ratio - 1.0),
            weight: 0.5 * fall_in_snr / ratio,
        }
    }

    /// About how large its second part is, as the error in x is about 1 − ᾱ for each dimension.
    fn importance(&self) -> f64 {
        self.weight * (1.0 - self.alpha_bar)
    }
}

impl<T: Real> EstimatedDensity<T> for Ddpm<T> {
    /// The variational bound (the paper's equation 5). Its sum over steps is estimated without bias from 64 for each of the
    /// effort's samples, which are stratified by their importance.
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        Each(COUNT).check("samples", &effort.samples)?;
        let (alpha_bars, draws) = (self.process.alpha_bars(), TERMS * effort.samples.unwrap_or(1));
        let terms = Vec::from_iter(
            alpha_bars.windows(2).map(|pair| Term::new(pair[0], pair[1], self.process.variance)),
        );
        let cumulative = Vec::from_iter(terms.iter().scan(0.0, |sum, term| {
            *sum += term.importance();
            Some(*sum)
        }));
        let (last, stratum) = (alpha_bars[terms.len()], cumulative[terms.len() - 1] / draws as f64);
        let constants =
            terms.iter().map(|term| term.constant).sum::<f64>() - 0.5 * (last + (1.0 - last).ln());
        let log_prob = self.log_probs(data, effort.seed, |x, context| {
            let velocity = self.plain_velocity(context);
            let of_prior =
                x.square().sum_each_row() * (0.5 * last) + constants * x.columns() as f64;
            -(0..draws).fold(of_prior, |sum, draw| {
                let place = |u: &T| {
                    cumulative.partition_point(|&sum| sum < (draw as f64 + u.widen()) * stratum)
                };
                let chosen = Vec::from_iter(
                    context
                        .uniform(1)
                        .values()
                        .iter()
                        .map(|u| &terms[place(u).min(terms.len() - 1)]),
                );
                let t = Var::from_fn([x.rows(), 1], |row| time_of(chosen[row].alpha_bar));
                let noise = context.normal(x.columns());
                let direction = x - &noise;
                let error = (velocity(&(noise + &direction * &t), &t) - direction) * (1.0 - &t);
                sum + error.square().sum_each_row()
                    * Var::from_fn([x.rows()], |row| stratum / (1.0 - chosen[row].alpha_bar))
            })
        })?;
        let method = format!("variational bound, from {draws} draws of its {} terms", terms.len());
        Ok(Likelihood::new(log_prob, Kind::Bound, Measure::Density, method))
    }
}
