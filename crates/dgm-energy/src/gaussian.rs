//! The RBM with Gaussian visible units (Freund and Haussler, 1992; Hinton and Salakhutdinov, 2006).

use std::f64::consts::TAU;
use std::time::Instant;

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Config, Context, Dataset, Decode, Domain, Effort, Encode, EstimatedDensity, Impute, Init, Kind,
    Likelihood, Model, Param, Real, Result, Sample, Support, TrainSettings, Trainable, Var, module,
    persist, settings,
};
use serde::{Deserialize, Serialize};

use crate::LogZ;
use crate::common;
use crate::machine::Machine;
use crate::partition::{self, Normalisable, Path, Stored, sum_over_bits};

/// How a [`GaussianRbm`] learns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GaussianTraining {
    /// Contrastive divergence.
    Cd,
    /// Persistent contrastive divergence.
    Pcd,
    /// Score matching, which has a closed form here and needs no chains.
    ScoreMatching,
}

settings! {
    /// The settings of a [`GaussianRbm`].
    pub struct GaussianRbmConfig(
        /// Visible units.
        width: usize => COUNT
    ) {
        /// Hidden units.
        hidden: usize = 64 => COUNT,
        /// The training method: `pcd`, `cd` or `score-matching`.
        train: GaussianTraining = GaussianTraining::Pcd,
        /// Gibbs sweeps in each training step.
        k: usize = 5 => COUNT,
        /// Chains of annealed importance sampling (AIS) in an estimate of Z.
        chains: usize = 96 => partition::CHAINS,
        /// Temperatures that each chain of annealed importance sampling passes through.
        temperatures: usize = 10_000 => COUNT,
        /// Gibbs sweeps for each sample. Imputation takes a twentieth as many.
        sample_steps: usize = 2000 => COUNT,
    }
}

/// An RBM with real visible units of learned variance. With u = (v − b) / σ,
///
/// E(v, h) = ½‖u‖² − c·h − uᵀWh.
#[derive(Clone, Debug)]
pub struct GaussianRbm<T: Real = f32> {
    config: GaussianRbmConfig,
    weights: Parameters<T>,
    log_z: Stored,
}
module!(GaussianRbm { weights: "", log_z: "log_z" });
persist!(GaussianRbm: GaussianRbmConfig);

/// The weights, which are also the annealing path ln p*(v; β) = −½‖u‖² + Σⱼ softplus(β(cⱼ + u·Wⱼ)).
#[derive(Clone, Debug)]
struct Parameters<T: Real> {
    machine: Machine<T>,
    log_std: Param<T>,
}
module!(Parameters { machine: "", log_std: "log_std" });

impl Config for GaussianRbmConfig {
    type Model<T: Real> = GaussianRbm<T>;
    const NAME: &str = "gaussian-rbm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<GaussianRbm<T>> {
        let machine = Machine::new(self.width, self.hidden, init)?;
        let weights = Parameters { machine, log_std: init.zeros([self.width])? };
        Ok(GaussianRbm { config: self.clone(), weights, log_z: Stored::default() })
    }
}

impl<T: Real> Parameters<T> {
    fn standardised(&self, visible: &Var<T>) -> Var<T> {
        (visible - &*self.machine.visible_bias) * (-&*self.log_std).exp()
    }

    fn restored(&self, u: &Var<T>) -> Var<T> {
        u * self.log_std.exp() + &*self.machine.visible_bias
    }

    /// ln ∫ e^(−½‖u‖²) dv.
    fn log_volume(&self) -> f64 {
        self.log_std.sum().item() + 0.5 * self.log_std.rows() as f64 * TAU.ln()
    }
}

impl<T: Real> Path<T> for Parameters<T> {
    /// The hidden units' inputs.
    type Chains = Var<T>;

    fn base_log_z(&self) -> f64 {
        self.log_volume() + self.machine.sizes()[1] as f64 * 2_f64.ln()
    }

    fn start(&self, context: &mut Context<T>) -> Var<T> {
        self.restored(&context.normal(self.log_std.rows()))
    }

    fn enter(&self, visible: Var<T>) -> Var<T> {
        self.machine.hidden_inputs(&self.standardised(&visible))
    }

    fn log_ratio(&self, inputs: &Var<T>, from: f64, to: f64) -> Var<T> {
        ((inputs * to).softplus() - (inputs * from).softplus()).sum_each_row()
    }

    fn sweep(&self, inputs: &Var<T>, beta: f64, context: &mut Context<T>) -> Var<T> {
        let hidden = context.bernoulli(&(inputs * beta).sigmoid());
        let mean = hidden.matmul_transposed(&self.machine.weight) * beta;
        self.restored(&(mean + context.normal(self.log_std.rows())))
    }

    fn terms(&self) -> f64 {
        let [visible, hidden] = self.machine.sizes().map(|units| units as f64);
        hidden.exp2() * (visible + hidden)
    }

    /// Z = Σₕ exp(c·h + ½‖Wh‖²) · ∫ e^(−½‖u‖²) dv.
    fn exact(&self) -> LogZ {
        let Machine { weight, hidden_bias, .. } = &self.machine;
        let term = |h: &Var<T>| {
            (h * &**hidden_bias).sum_each_row()
                + h.matmul_transposed(weight).square().sum_each_row() * 0.5
        };
        LogZ::enumerated(self.log_volume() + sum_over_bits(weight.columns(), term))
    }
}

impl<T: Real> GaussianRbm<T> {
    /// F(v) = ½‖u‖² − Σⱼ softplus(cⱼ + u·Wⱼ), from `[n, visible]` to `[n]`.
    pub fn free_energy(&self, visible: &Var<T>) -> Var<T> {
        let u = self.weights.standardised(visible);
        u.square().sum_each_row() * 0.5
            - self.weights.machine.hidden_inputs(&u).softplus().sum_each_row()
    }

    /// [`score_matching`](crate::score_matching) of the free energy. With p the hidden means,
    /// ∂F/∂vᵢ = (uᵢ − Wᵢ·p) / σᵢ and ∂²F/∂vᵢ² = (1 − Σⱼ Wᵢⱼ² pⱼ(1 − pⱼ)) / σᵢ².
    pub fn score_matching_loss(&self, visible: &Var<T>) -> Var<T> {
        let (Parameters { machine, log_std }, u) =
            (&self.weights, self.weights.standardised(visible));
        let means = machine.hidden_means(&u);
        let slope = u - means.matmul_transposed(&machine.weight);
        let curvature = 1.0 - (&means * (1.0 - &means)).matmul_transposed(&machine.weight.square());
        ((slope.square() * 0.5 - curvature) * (&**log_std * -2.0).exp()).sum_each_row()
    }
}

impl<T: Real> Model<T> for GaussianRbm<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, Support::Real)
    }
}

impl<T: Real> Normalisable<T> for GaussianRbm<T> {
    fn path(&self) -> Result<impl Path<T>> {
        Ok(self.weights.clone())
    }

    fn annealing(&self) -> [usize; 2] {
        [self.config.chains, self.config.temperatures]
    }

    fn stored(&self) -> &Stored {
        &self.log_z
    }
}

impl<T: Real> EstimatedDensity<T> for GaussianRbm<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        partition::likelihood(self, data, effort, (Kind::Exact, "free energy"), |x| {
            -self.free_energy(x)
        })
    }
}

impl<T: Real> Sample<T> for GaussianRbm<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.weights.draw(self.config.sample_steps, context)
    }
}

impl<T: Real> Impute<T> for GaussianRbm<T> {
    /// Gibbs sampling with the known units clamped.
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let sweeps = common::imputation_sweeps(self.config.sample_steps);
        self.weights.impute_batch(x, known, sweeps, context)
    }
}

impl<T: Real> Encode<T> for GaussianRbm<T> {
    /// p(h = 1 | v).
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.weights.enter(x.clone()).sigmoid()
    }
}

impl<T: Real> Decode<T> for GaussianRbm<T> {
    fn code_width(&self) -> usize {
        self.config.hidden
    }

    fn decode_batch(&self, codes: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.weights.restored(&codes.matmul_transposed(&self.weights.machine.weight))
    }
}

impl<T: Real> Trainable<T> for GaussianRbm<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if self.config.train == GaussianTraining::ScoreMatching {
            let phase = Phase::new("score matching").independent_rows(1);
            let loss = |rbm: &Self, x: &Var<T>, _: &mut _| Loss::mean(&rbm.score_matching_loss(x));
            return step.minimise(phase, self, |all| all, loss);
        }
        let chains = common::kept_chains(step, self.config.width).unwrap_or_else(|| step.batch().0);
        let (path, context) = (&self.weights, &mut step.context(chains.rows()));
        let chains = (0..self.config.k)
            .fold(chains, |visible, _| path.sweep(&path.enter(visible), 1.0, context));
        step.carried("chains")
            .extend((self.config.train == GaussianTraining::Pcd).then(|| chains.clone()));
        let loss = |rbm: &Self, x: &Var<T>, _: &mut Context<T>| {
            Loss::mean(&(rbm.free_energy(x) - rbm.free_energy(&chains).mean()))
        };
        step.minimise(Phase::new("contrast"), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        partition::validation_loss(self, data, seed, |x, _| -self.free_energy(x))
    }

    fn train_settings(&self) -> TrainSettings {
        common::contrastive_settings().learning_rate(3e-3)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if self.weights.machine.initialised.set() {
            let (mean, std) = common::mean_and_std(self.domain(), data, seed)?;
            (self.weights.machine.visible_bias.0, self.weights.log_std.0) = (mean, std.ln());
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
        partition::finishing_share(self)
    }
}
