//! Ranzato, Krizhevsky and Hinton, "Factored 3-way restricted Boltzmann machines for modeling natural images" (2010);
//! Ranzato and Hinton, "Modeling pixel means and covariances using factorized third-order Boltzmann machines" (2010).

use std::time::Instant;

use dgm_core::ndarray::Array2;
use dgm_core::nn::Dense;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Buffer, Config, Context, Dataset, Domain, Effort, Encode, Error, EstimatedDensity,
    Init, Initialised, Kind, Likelihood, Model, Param, Real, Result, Sample, Support,
    TrainSettings, Trainable, Var, cholesky, module, persist, settings,
};

use crate::common;
use crate::partition::{self, Hamiltonian, Normalisable, Path, Stored, Tilted};

/// Added to a row's mean square before it is normalised, so that a flat patch stays near zero.
const FLATNESS: f64 = 0.5;
/// Added to the diagonal of the correlations, so that whitening does not blow up rounding noise.
const RIDGE: f64 = 1e-3;
/// The starting logit with which each unit pools its own filter.
const OWN_FILTER: f64 = 8.0;

settings! {
    /// The settings of a [`ThreeWayRbm`].
    pub struct ThreeWayRbmConfig(
        /// Visible units.
        width: usize => COUNT
    ) {
        /// Covariance units, and as many filters.
        hidden: usize = 256 => COUNT,
        /// Mean units, as in a Gaussian RBM; with any it is the mcRBM.
        means: usize = 64 => COUNT_OR_ZERO,
        /// Whether rows are whitened first. That takes a time that grows as the cube of the width.
        whiten: bool = true,
        /// Leapfrog steps in each move of Hamiltonian Monte Carlo.
        leaps: usize = 10 => COUNT,
        /// Chains of annealed importance sampling (AIS) in an estimate of Z.
        chains: usize = 96 => partition::CHAINS,
        /// Temperatures that each chain of annealed importance sampling passes through.
        temperatures: usize = 5000 => COUNT,
        /// Moves of Hamiltonian Monte Carlo for each sample.
        sample_steps: usize = 100 => COUNT,
    }
}

/// An RBM whose hidden units gate the squares of filters' outputs, and so set the covariance of the visible units.
/// For whitened rows u, and û = u / √(mean(u²) + ½), its free energy is
///
/// F = ½‖u‖² − Σₖ softplus(bₖ − ½ Σ_f P_fk (C_f·û)²) − Σⱼ softplus(cⱼ + u·Wⱼ).
///
/// The filters C share one length, and each unit's pooling weights P are positive and sum to 1. Chains move by Hamiltonian
/// Monte Carlo on F.
#[derive(Clone, Debug)]
#[doc(alias = "mcRBM")]
pub struct ThreeWayRbm<T: Real = f32> {
    config: ThreeWayRbmConfig,
    /// The directions of C, `[width, hidden]`, and the logarithm of their length.
    directions: Param<T>,
    log_length: Param<T>,
    /// The logits of P, less those that it starts with, `[hidden, hidden]`.
    pooling: Param<T>,
    bias: Param<T>,
    means: Option<Dense<T>>,
    mean: Buffer<T>,
    log_std: Buffer<T>,
    /// From standardised rows to u, and back. Both are triangular.
    whitening: Vec<Buffer<T>>,
    initialised: Initialised,
    log_z: Stored,
}
module!(ThreeWayRbm {
    directions: "filters",
    log_length: "log_length",
    pooling: "pooling",
    bias: "bias",
    means: "means",
    mean: "mean",
    log_std: "log_std",
    whitening: "whitening",
    initialised: "initialised",
    log_z: "log_z"
});
persist!(ThreeWayRbm: ThreeWayRbmConfig);

impl Config for ThreeWayRbmConfig {
    type Model<T: Real> = ThreeWayRbm<T>;
    const NAME: &str = "three-way-rbm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<ThreeWayRbm<T>> {
        let Self { width, hidden, means, .. } = *self;
        let mut identity =
            |_| init.state::<T>([width, width], 0.0).map(|_| Buffer(Var::identity(width)));
        let whitening =
            (0..2 * usize::from(self.whiten)).map(&mut identity).collect::<Result<_>>()?;
        let mut means = (means > 0)
            .then(|| Dense::new(width, means, Activation::Identity, init))
            .transpose()?;
        if let Some(Dense { weight, bias, .. }) = &mut means {
            (weight.0, bias.0) = (&weight.0 * 0.2, &bias.0 - 2.0);
        }
        Ok(ThreeWayRbm {
            config: self.clone(),
            directions: init.uniform([width, hidden], (3.0 / width as f64).sqrt())?,
            log_length: init.zeros([1])?,
            pooling: init.zeros([hidden, hidden])?,
            bias: Param(init.zeros([hidden])?.0 + 2.0),
            means,
            mean: init.state([width], 0.0)?,
            log_std: init.state([width], 0.0)?,
            whitening,
            initialised: Initialised::default(),
            log_z: Stored::default(),
        })
    }
}

/// A model with its normalised C, and −P/2.
struct Normalised<'a, T: Real> {
    model: &'a ThreeWayRbm<T>,
    filters: Var<T>,
    pooling: Var<T>,
}

impl<T: Real> Normalised<'_, T> {
    /// The inputs of the covariance units, and then of the mean units.
    fn inputs(&self, u: &Var<T>) -> Var<T> {
        let squares = u.rms_norm(FLATNESS).matmul(&self.filters).square();
        let gates =
            squares.dense(&self.pooling, Some(&self.model.bias), Activation::Identity, None);
        self.model
            .means
            .iter()
            .fold(gates, |gates, means| Var::concat(&[&gates, &means.apply(u)], 1))
    }
}

impl<T: Real> Tilted<T> for Normalised<'_, T> {
    const SPREAD: f64 = 1.0;

    fn width(&self) -> usize {
        self.model.config.width
    }

    fn log_volume(&self) -> f64 {
        let of_whitening =
            |colouring: &Buffer<T>| colouring.matrix().diag().mapv(|x| x.widen().ln()).sum();
        self.model.log_std.sum().item() + self.model.whitening.get(1).map_or(0.0, of_whitening)
    }

    fn tilt(&self, u: &Var<T>) -> Var<T> {
        -self.inputs(u).softplus().sum_each_row()
    }
}

impl<T: Real> ThreeWayRbm<T> {
    /// F(x), from `[n, width]` to `[n]`.
    pub fn free_energy(&self, x: &Var<T>) -> Var<T> {
        self.normalised().standard_energy(&self.whitened(x))
    }

    /// The filters C, which act on whitened rows: `[width, hidden]`.
    pub fn filters(&self) -> Var<T> {
        let lengths = (self.directions.square().sum_axis(0) + 1e-12).sqrt();
        &*self.directions * (self.log_length.exp() / lengths)
    }

    /// The pattern in the data's own units that each filter responds to: `[hidden, width]`.
    pub fn patterns(&self) -> Var<T> {
        self.restored(&self.filters().transpose()) - &*self.mean
    }

    fn normalised(&self) -> Normalised<'_, T> {
        let logits = &*self.pooling + Var::identity(self.config.hidden) * OWN_FILTER;
        Normalised { model: self, filters: self.filters(), pooling: logits.softmax(0) * -0.5 }
    }

    fn standardised(&self, x: &Var<T>) -> Var<T> {
        (x - &*self.mean) * (-&*self.log_std).exp()
    }

    fn whitened(&self, x: &Var<T>) -> Var<T> {
        self.whitening.iter().take(1).fold(self.standardised(x), |x, whitening| x.matmul(whitening))
    }

    fn restored(&self, u: &Var<T>) -> Var<T> {
        let standardised =
            self.whitening.iter().skip(1).fold(u.clone(), |u, colouring| u.matmul(colouring));
        standardised * self.log_std.exp() + &*self.mean
    }

    fn fit_whitening(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        let width = self.config.width;
        let sums = self.domain().map_batches(data, data.rows().div_ceil(16), seed, |x, _| {
            let x = self.standardised(x);
            x.outer_sum(&x).matrix().mapv(|sum| sum.widen() / data.rows() as f64)
        })?;
        let correlations =
            sums.into_iter().fold(Array2::eye(width) * RIDGE, |all, part| all + part);
        let colouring =
            Var::from(&cholesky(correlations.view()).map_err(|_| Error::Diverged(0))?.t());
        let [matrix, identity] =
            [&colouring, &Var::identity(width)].map(|one| one.reshape([1, width, width]));
        let narrowed =
            |exact: Var<f64>| Buffer(Var::from_fn([width, width], |i| exact.values()[i]));
        self.whitening = [matrix.solve(&identity), colouring].map(narrowed).into();
        Ok(())
    }
}

impl<T: Real> Model<T> for ThreeWayRbm<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, Support::Real)
    }
}

impl<T: Real> Normalisable<T> for ThreeWayRbm<T> {
    fn path(&self) -> Result<impl Path<T>> {
        Ok(Hamiltonian::new(self.normalised(), 1))
    }

    fn lift(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.whitened(x)
    }

    fn annealing(&self) -> [usize; 2] {
        [self.config.chains, self.config.temperatures]
    }

    fn stored(&self) -> &Stored {
        &self.log_z
    }
}

impl<T: Real> EstimatedDensity<T> for ThreeWayRbm<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        partition::likelihood(self, data, effort, (Kind::Exact, "free energy"), |x| {
            -self.free_energy(x)
        })
    }
}

impl<T: Real> Sample<T> for ThreeWayRbm<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let path = Hamiltonian::new(self.normalised(), self.config.leaps);
        self.restored(&path.draw(self.config.sample_steps, context))
    }
}

impl<T: Real> Encode<T> for ThreeWayRbm<T> {
    /// p(h = 1 | x) for the covariance units, and then for the mean units.
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.normalised().inputs(&self.whitened(x)).sigmoid()
    }
}

impl<T: Real> Trainable<T> for ThreeWayRbm<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let kept = common::kept_chains(step, self.config.width);
        let chains = kept.unwrap_or_else(|| self.whitened(&step.batch().0));
        let (path, context) = (
            Hamiltonian::new(self.normalised(), self.config.leaps),
            &mut step.context(chains.rows()),
        );
        let chains = path.sweep(&path.enter(chains), 1.0, context);
        step.carried("chains").push(chains.clone());
        let loss = |rbm: &Self, x: &Var<T>, _: &mut Context<T>| {
            let energy = rbm.normalised();
            Loss::mean(&(energy.tilt(&rbm.whitened(x)) - energy.tilt(&chains).mean()))
        };
        step.minimise(Phase::new("contrast"), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        partition::validation_loss(self, data, seed, |x, _| -self.free_energy(x))
    }

    fn train_settings(&self) -> TrainSettings {
        common::contrastive_settings().learning_rate(3e-3).validate_every(500)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if !self.initialised.set() {
            return Ok(());
        }
        let (mean, std) = common::mean_and_std(self.domain(), data, seed)?;
        (self.mean.0, self.log_std.0) = (mean, std.ln());
        if self.config.whiten { self.fit_whitening(data, seed) } else { Ok(()) }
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
