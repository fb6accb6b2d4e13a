//! Any network as an energy.

use std::time::Instant;

use dgm_core::nn::Mlp;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Buffer, Config, Context, Dataset, Domain, Effort, Error, EstimatedDensity, Impute,
    Init, Initialised, Kind, Likelihood, Model, Network, Param, Real, Result, Rng, Sample,
    Settings, Support, TrainSettings, Trainable, Var, module, persist, settings,
};
use serde::{Deserialize, Serialize};

use crate::common;
use crate::objectives::{
    denoising_score_matching, noise_contrast, score_matching, sliced_score_matching,
};
use crate::partition::{self, Hamiltonian, Normalisable, Path, Stored, Tilted};

/// The standard deviation of the base, in those of the data.
const SPREAD: f64 = 2.0;

/// How an [`Ebm`] learns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EbmTraining {
    /// Exact score matching: [`score_matching`].
    ScoreMatching,
    /// Score matching along random directions: [`sliced_score_matching`].
    Sliced,
    /// Score matching on noisy data: [`denoising_score_matching`].
    Denoising,
    /// Noise-contrastive estimation against the Gaussian base: [`noise_contrast`].
    Nce,
}

settings! {
    /// The settings of an [`Ebm`].
    pub struct EbmConfig(
        /// Features in a row.
        width: usize => COUNT
    ) {
        /// Units in each hidden layer of the network.
        hidden: Vec<usize> = vec![64, 64] => Each(COUNT),
        /// The network's activation: `softplus`, `tanh` or `sigmoid`; score matching needs a smooth one.
        activation: Activation = Activation::Softplus,
        /// The objective: `score-matching`, `sliced`, `denoising` or `nce`.
        train: EbmTraining = EbmTraining::Nce,
        /// For `denoising`, the size of the noise, in standard deviations of each column.
        noise: f64 = 0.1 => POSITIVE,
        /// Chains of annealed importance sampling (AIS) in an estimate of Z, which more than two columns need.
        chains: usize = 96 => partition::CHAINS,
        /// Temperatures that each chain of annealed importance sampling passes through.
        temperatures: usize = 5000 => COUNT,
        /// Langevin steps for each sample. Imputation takes a twentieth as many.
        sample_steps: usize = 2000 => COUNT,
    }
}

/// p(x) ∝ e^(−E(x)), where E = f(u) + ‖u‖² / 8 for a network f, and u is x standardised.
///
/// The second term is a broad Gaussian, the base. It keeps Z finite, starts annealing, and is the noise
/// of NCE. Z is found by quadrature for one or two columns, and otherwise by AIS with Langevin steps.
pub struct Ebm<T: Real = f32> {
    config: EbmConfig,
    has_own_parts: bool,
    network: Box<dyn Network<T>>,
    /// What NCE takes ln Z to be, beyond that of the base.
    offset: Param<T>,
    mean: Buffer<T>,
    log_std: Buffer<T>,
    initialised: Initialised,
    log_z: Stored,
}
module!(Ebm {
    network: "network",
    offset: "nce_offset",
    mean: "mean",
    log_std: "log_std",
    initialised: "log_std.initialised",
    log_z: "log_z"
});
persist!(Ebm: EbmConfig, unless has_own_parts);

/// A network that sees its input squashed, and so is bounded: it cannot dig a well far from the data.
struct Bounded<T: Real> {
    mlp: Mlp<T>,
}
module!(Bounded { mlp: "" });

impl<T: Real> Network<T> for Bounded<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.mlp.forward(&((x * 0.2).tanh() * 15.0), context)
    }
}

impl Config for EbmConfig {
    type Model<T: Real> = Ebm<T>;
    const NAME: &str = "ebm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Ebm<T>> {
        use Activation::{Sigmoid, Softplus, Tanh};
        let is_smooth = matches!(self.activation, Softplus | Tanh | Sigmoid);
        let needs_curvature =
            matches!(self.train, EbmTraining::ScoreMatching | EbmTraining::Sliced);
        let expected = "`softplus`, `tanh` or `sigmoid` for score matching, which needs a continuous curvature";
        Error::require(is_smooth || !needs_curvature, "activation", "not smooth", expected)?;
        let mut mlp = Mlp::new(self.width, &self.hidden, 1, self.activation, init)?;
        mlp.output_layer().weight.0.values_mut().fill(T::zero());
        Ok(Ebm { has_own_parts: false, ..Ebm::from_network(self, Bounded { mlp })? })
    }
}

impl<T: Real> Ebm<T> {
    /// A model with your own f in place of the one that `config` describes. It maps `[n, width]` to
    /// `[n, 1]`, treats rows independently, and must not fall as fast as the base rises.
    pub fn from_network(config: &EbmConfig, network: impl Network<T> + 'static) -> Result<Self> {
        config.check()?;
        let init = &mut Init::new(&mut Rng::seeded(0));
        Ok(Self {
            config: config.clone(),
            has_own_parts: true,
            network: Box::new(network),
            offset: init.zeros([1])?,
            mean: init.state([config.width], 0.0)?,
            log_std: init.state([config.width], 0.0)?,
            initialised: Initialised::default(),
            log_z: Stored::default(),
        })
    }

    /// The energy E(x), from `[n, d]` to `[n]`.
    pub fn energy(&self, x: &Var<T>) -> Var<T> {
        self.standard_energy(&self.standardised(x))
    }

    fn standardised(&self, x: &Var<T>) -> Var<T> {
        (x - &*self.mean) * (-&*self.log_std).exp()
    }

    fn restored(&self, u: &Var<T>) -> Var<T> {
        u * self.log_std.exp() + &*self.mean
    }

    fn loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let (u, energy) = (self.standardised(x), &mut |u: &Var<T>| self.standard_energy(u));
        Loss::mean(&match self.config.train {
            EbmTraining::ScoreMatching => score_matching(energy, &u),
            EbmTraining::Sliced => sliced_score_matching(energy, &u, context),
            EbmTraining::Denoising => {
                denoising_score_matching(energy, &u, self.config.noise, context)
            }
            EbmTraining::Nce => {
                let [at_data, at_noise] = [u, context.normal(x.columns()) * SPREAD]
                    .map(|u| -self.tilt(&u) - &*self.offset);
                noise_contrast(&at_data, &at_noise)
            }
        })
    }
}

impl<T: Real> Tilted<T> for &Ebm<T> {
    const SPREAD: f64 = SPREAD;

    fn width(&self) -> usize {
        self.config.width
    }

    fn log_volume(&self) -> f64 {
        self.log_std.sum().item()
    }

    fn tilt(&self, u: &Var<T>) -> Var<T> {
        self.network.forward(u, &mut Context::at(0, 0..u.rows())).reshape([u.rows()])
    }
}

impl<T: Real> Model<T> for Ebm<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, Support::Real)
    }
}

impl<T: Real> Normalisable<T> for Ebm<T> {
    fn path(&self) -> Result<impl Path<T>> {
        Ok(Hamiltonian::new(self, 1))
    }

    fn lift(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.standardised(x)
    }

    fn annealing(&self) -> [usize; 2] {
        [self.config.chains, self.config.temperatures]
    }

    fn stored(&self) -> &Stored {
        &self.log_z
    }
}

impl<T: Real> EstimatedDensity<T> for Ebm<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        partition::likelihood(self, data, effort, (Kind::Exact, "energy"), |x| -self.energy(x))
    }
}

impl<T: Real> Sample<T> for Ebm<T> {
    /// Annealed Langevin dynamics, with Metropolis corrections.
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.restored(&Hamiltonian::new(self, 1).draw(self.config.sample_steps, context))
    }
}

impl<T: Real> Impute<T> for Ebm<T> {
    /// Annealed Langevin dynamics in the missing values alone.
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let path = Hamiltonian { model: self, leaps: 1, free: 1.0 - known };
        let sweeps = common::imputation_sweeps(self.config.sample_steps);
        let u = path.impute_batch(&self.standardised(x), known, sweeps, context);
        x * known + self.restored(&u) * path.free
    }
}

impl<T: Real> Trainable<T> for Ebm<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.minimise(Phase::new("loss").independent_rows(1), self, |all| all, Self::loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        partition::validation_loss(self, data, seed, |x, _| -self.energy(x))
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().batch(256).learning_rate(5e-3).warmup(50).validate_every(300)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if self.initialised.set() {
            let (mean, std) = common::mean_and_std(self.domain(), data, seed)?;
            (self.mean.0, self.log_std.0) = (mean, std.ln());
        }
        Ok(())
    }

    fn finish(
        &mut self,
        data: &dyn Dataset<T>,
        seed: u64,
        deadline: Option<Instant>,
    ) -> Result<()> {
        self.log_z.replace(partition::final_log_z(self, data, seed, deadline)?);
        Ok(())
    }

    fn finishing_share(&self) -> f64 {
        partition::finishing_share(self).max(0.02)
    }
}
