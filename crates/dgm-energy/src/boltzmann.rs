//! Ackley, Hinton and Sejnowski, "A learning algorithm for Boltzmann machines" (1985).

use std::time::Instant;

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Buffer, Config, Context, Dataset, Domain, Effort, Encode, EstimatedDensity, Impute, Init,
    Initialised, Kind, Likelihood, Model, Param, Real, Result, Sample, Support, TrainSettings,
    Trainable, Var, module, persist, settings,
};

use crate::LogZ;
use crate::common;
use crate::machine::base_logits;
use crate::partition::{self, Normalisable, Path, Stored, bit_patterns, sum_over_bits};

/// Up to this many hidden units are summed out exactly, and more are bounded by mean field.
const MAX_SUMMED: usize = 10;
const MEAN_FIELD_ROUNDS: usize = 10;

settings! {
    /// The settings of a [`Boltzmann`] machine.
    pub struct BoltzmannConfig(
        /// Visible units.
        width: usize => COUNT
    ) {
        /// Hidden units, or 0. Up to 10 are summed out exactly; with more, the likelihood is a bound.
        hidden: usize = 6 => COUNT_OR_ZERO,
        /// Gibbs sweeps in each training step.
        k: usize = 1 => COUNT,
        /// Chains of annealed importance sampling (AIS) in an estimate of Z.
        chains: usize = 96 => partition::CHAINS,
        /// Temperatures that each chain of annealed importance sampling passes through.
        temperatures: usize = 2000 => COUNT,
        /// Gibbs sweeps for each sample. Imputation takes a twentieth as many.
        sample_steps: usize = 1000 => COUNT,
    }
}

/// The general Boltzmann machine, in which every unit is connected to every other. With s the visible
/// units and then the hidden ones, E(s) = −b·s − Σ Jᵢⱼsᵢsⱼ, over the pairs i < j.
///
/// It learns from persistent chains, whose units must be drawn one at a time.
#[derive(Clone, Debug)]
pub struct Boltzmann<T: Real = f32> {
    config: BoltzmannConfig,
    /// J, above the diagonal.
    weight: Param<T>,
    bias: Param<T>,
    /// The logits of the independent units that annealing starts from.
    base: Buffer<T>,
    initialised: Initialised,
    log_z: Stored,
}
module!(Boltzmann {
    weight: "weight",
    bias: "bias",
    base: "base_logits",
    initialised: "bias.initialised",
    log_z: "log_z"
});
persist!(Boltzmann: BoltzmannConfig);

impl Config for BoltzmannConfig {
    type Model<T: Real> = Boltzmann<T>;
    const NAME: &str = "boltzmann";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Boltzmann<T>> {
        let units = self.width + self.hidden;
        let (weight, bias, base) =
            (init.uniform([units, units], 0.05)?, init.zeros([units])?, init.state([units], 0.0)?);
        let (initialised, log_z) = Default::default();
        Ok(Boltzmann { config: self.clone(), weight, bias, base, initialised, log_z })
    }
}

/// The machine's weights in full, and the path ln p*(s; β) = (1 − β) a·s − βE(s) from its base a.
struct Field<T: Real> {
    /// Symmetric, with zeros on the diagonal.
    weight: Var<T>,
    bias: Var<T>,
    base: Var<T>,
}

impl<T: Real> Field<T> {
    /// −E(s).
    fn harmony(&self, states: &Var<T>) -> Var<T> {
        (states * (states.matmul(&self.weight) * 0.5 + &self.bias)).sum_each_row()
    }

    /// Gives each of `units` in turn the values that `settle` makes of its probabilities at β.
    fn update(
        &self,
        states: &Var<T>,
        units: impl Iterator<Item = usize>,
        beta: f64,
        settle: impl Fn(usize, Var<T>) -> Var<T>,
    ) -> Var<T> {
        let (mut columns, rows) = (states.detach().transpose(), states.rows());
        let (weight, bias) =
            (self.weight.detach(), &self.base + (self.bias.detach() - &self.base) * beta);
        for unit in units {
            let sums = weight.slice(0, unit..unit + 1).matmul(&columns);
            let values = settle(unit, sums.affine(beta, bias.values()[unit].widen()).sigmoid());
            columns.values_mut()[unit * rows..][..rows].copy_from_slice(values.values());
        }
        columns.transpose()
    }

    /// A Gibbs sweep that leaves alone the units where `known` is 1.
    fn clamped_sweep(
        &self,
        states: &Var<T>,
        known: &Var<T>,
        beta: f64,
        context: &mut Context<T>,
    ) -> Var<T> {
        // A threshold below 0 always gives 1, and one above 1 never does.
        let thresholds =
            (context.uniform(states.columns()) + known * states.affine(-4.0, 2.0)).transpose();
        self.update(states, 0..states.columns(), beta, |unit, probabilities| {
            thresholds.slice(0, unit..unit + 1).below(&probabilities)
        })
    }
}

impl<T: Real> Path<T> for Field<T> {
    type Chains = Var<T>;

    fn base_log_z(&self) -> f64 {
        self.base.softplus().sum().item()
    }

    fn start(&self, context: &mut Context<T>) -> Var<T> {
        context.bernoulli(&self.base.sigmoid())
    }

    fn enter(&self, states: Var<T>) -> Var<T> {
        states
    }

    fn log_ratio(&self, states: &Var<T>, from: f64, to: f64) -> Var<T> {
        (self.harmony(states) - (states * &self.base).sum_each_row()) * (to - from)
    }

    fn sweep(&self, states: &Var<T>, beta: f64, context: &mut Context<T>) -> Var<T> {
        self.clamped_sweep(states, &Var::scalar(0.0), beta, context)
    }

    fn terms(&self) -> f64 {
        (self.bias.rows() as f64).exp2() * 2.0 * self.bias.rows() as f64
    }

    fn exact(&self) -> LogZ {
        LogZ::enumerated(sum_over_bits(self.bias.rows(), |states| self.harmony(states)))
    }

    fn impute_batch(
        &self,
        x: &Var<T>,
        known: &Var<T>,
        sweeps: usize,
        context: &mut Context<T>,
    ) -> Var<T> {
        let start = x * known + self.start(context) * (1.0 - known);
        (0..sweeps).fold(start, |states, _| self.clamped_sweep(&states, known, 1.0, context))
    }
}

impl<T: Real> Boltzmann<T> {
    /// ln Σₕ e^(−E(v, h)) for each row of `[n, visible]`, or with more than 10 hidden units, the
    /// mean-field bound on it.
    pub fn log_marginal(&self, visible: &Var<T>) -> Var<T> {
        let field = self.field();
        if self.config.hidden <= MAX_SUMMED {
            return self.log_joints(&field, visible).0.log_sum_exp(1);
        }
        let means = self.mean_field(&field, visible);
        field.harmony(&means) + common::entropy(&means.slice(1, self.config.width..means.columns()))
    }

    fn field(&self) -> Field<T> {
        let units = self.bias.rows();
        let upper =
            &*self.weight * Var::from_fn([units, units], |i| f64::from(i / units < i % units));
        let (bias, base) = (self.bias.0.clone(), self.base.0.clone());
        Field { weight: &upper + upper.transpose(), bias, base }
    }

    /// −E(v, h) for each row and each hidden state, `[n, 2ᴴ]`, and those states.
    fn log_joints(&self, field: &Field<T>, visible: &Var<T>) -> (Var<T>, Var<T>) {
        let BoltzmannConfig { width, hidden, .. } = self.config;
        let (states, visible) = (bit_patterns(0..1 << hidden, hidden), visible.pad(1, 0, hidden));
        let padded = states.pad(1, width, 0);
        let across = visible.matmul(&field.weight).matmul_transposed(&padded);
        let of_visible = field.harmony(&visible).reshape([visible.rows(), 1]);
        (across + field.harmony(&padded) + of_visible, states)
    }

    fn mean_field(&self, field: &Field<T>, visible: &Var<T>) -> Var<T> {
        let BoltzmannConfig { width, hidden, .. } = self.config;
        let start = Var::concat(&[visible, &Var::full([visible.rows(), hidden], 0.5)], 1);
        let units = (0..MEAN_FIELD_ROUNDS).flat_map(|_| width..width + hidden);
        field.update(&start, units, 1.0, |_, probabilities| probabilities)
    }
}

impl<T: Real> Model<T> for Boltzmann<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, Support::BINARY)
    }
}

impl<T: Real> Normalisable<T> for Boltzmann<T> {
    fn path(&self) -> Result<impl Path<T>> {
        Ok(self.field())
    }

    fn lift(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let [x, known] =
            [x, &Var::full(x.shape(), 1.0)].map(|visible| visible.pad(1, 0, self.config.hidden));
        self.field().impute_batch(&x, &known, MEAN_FIELD_ROUNDS, context)
    }

    fn annealing(&self) -> [usize; 2] {
        [self.config.chains, self.config.temperatures]
    }

    fn stored(&self) -> &Stored {
        &self.log_z
    }
}

impl<T: Real> EstimatedDensity<T> for Boltzmann<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let how = if self.config.hidden <= MAX_SUMMED {
            (Kind::Exact, "hidden units summed out")
        } else {
            (Kind::Bound, "mean-field bound")
        };
        partition::likelihood(self, data, effort, how, |x| self.log_marginal(x))
    }
}

impl<T: Real> Sample<T> for Boltzmann<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.field().draw(self.config.sample_steps, context).slice(1, 0..self.config.width)
    }
}

impl<T: Real> Impute<T> for Boltzmann<T> {
    /// Gibbs sampling with the known units clamped.
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let [x, known] = [x, known].map(|visible| visible.pad(1, 0, self.config.hidden));
        let sweeps = common::imputation_sweeps(self.config.sample_steps);
        self.field().impute_batch(&x, &known, sweeps, context).slice(1, 0..self.config.width)
    }
}

impl<T: Real> Encode<T> for Boltzmann<T> {
    /// The means of the hidden units, given the row.
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        if self.config.hidden > MAX_SUMMED {
            return self.mean_field(&self.field(), x).slice(1, self.config.width..self.bias.rows());
        }
        let (log_joints, states) = self.log_joints(&self.field(), x);
        log_joints.log_softmax(1).exp().matmul(&states)
    }
}

impl<T: Real> Trainable<T> for Boltzmann<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let chains = common::kept_chains(step, self.bias.rows()).unwrap_or_else(|| {
            let (x, mut context) = step.batch();
            self.lift(&x, &mut context)
        });
        let (field, context) = (self.field(), &mut step.context(chains.rows()));
        let chains =
            (0..self.config.k).fold(chains, |states, _| field.sweep(&states, 1.0, context));
        step.carried("chains").push(chains.clone());
        let loss = |model: &Self, x: &Var<T>, _: &mut Context<T>| {
            Loss::mean(&(model.field().harmony(&chains).mean() - model.log_marginal(x)))
        };
        step.minimise(Phase::new("contrast"), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        partition::validation_loss(self, data, seed, |x, _| self.log_marginal(x))
    }

    fn train_settings(&self) -> TrainSettings {
        common::contrastive_settings()
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        self.base.0 =
            base_logits(self.domain(), data, seed, |x, _| x.clone())?.pad(0, 0, self.config.hidden);
        if self.initialised.set() {
            self.bias.0 = self.base.0.clone();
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
