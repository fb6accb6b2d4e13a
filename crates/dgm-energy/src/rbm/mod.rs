//! The restricted Boltzmann machine (Smolensky, 1986; Hinton, 2002).

mod learning;

use dgm_core::{
    Config, Context, Dataset, Decode, Domain, Effort, Encode, Error, EstimatedDensity, Impute,
    Init, Kind, Likelihood, Model, Param, Real, Result, Sample, Support, Var, module, persist,
    settings,
};

pub use learning::RbmTraining;

use crate::common;
use crate::machine::{BinaryPath, HiddenUnits, Machine};
use crate::partition::{self, Normalisable, Path, Stored};

settings! {
    /// The settings of an [`Rbm`].
    pub struct RbmConfig(
        /// Visible units.
        width: usize => COUNT
    ) {
        /// Hidden units.
        hidden: usize = 500 => COUNT,
        /// The kind of hidden unit: `binary`; or `noisy-relu` or `linear`, which give features and no likelihood.
        units: HiddenUnits = HiddenUnits::Binary,
        /// The training method: `pcd`, `cd`, `fpcd`, `tempering`, `tempered-transitions`, `cast`, `ratio-matching` or `nce`.
        train: RbmTraining = RbmTraining::Pcd,
        /// Gibbs sweeps in each training step.
        k: usize = 1 => COUNT,
        /// Whether steps are taken with the units centred on their means.
        centering: bool = true,
        /// The target mean activation of the hidden units, if `sparsity_cost` is above 0.
        sparsity: f64 = 0.1 => FRACTION,
        /// The weight of the penalty that draws hidden units towards `sparsity`; 0 for none.
        sparsity_cost: f64 = 0.0 => NOT_NEGATIVE,
        /// For `fpcd`, the learning rate of the fast weights.
        fast_rate: f64 = 0.01 => POSITIVE,
        /// For tempered chains, how many temperatures there are.
        replicas: usize = 4 => 2..=1024,
        /// For tempered chains, the lowest inverse temperature.
        hottest: f64 = 0.94 => FRACTION,
        /// Chains of annealed importance sampling (AIS) in an estimate of Z.
        chains: usize = 96 => partition::CHAINS,
        /// Temperatures that each chain of annealed importance sampling passes through.
        temperatures: usize = 10_000 => COUNT,
        /// Gibbs sweeps for each sample. Imputation takes a twentieth as many.
        sample_steps: usize = 4000 => COUNT,
        /// Tempered transitions after each sample's annealing, which give separate modes their true weights. They are seldom accepted past a few hundred units.
        #[serde(default)]
        trips: usize = 20 => COUNT_OR_ZERO,
    }
}

/// A restricted Boltzmann machine with binary visible units. With binary hidden ones, its energy is
///
/// E(v, h) = −b·v − c·h − vᵀWh.
#[derive(Clone, Debug)]
pub struct Rbm<T: Real = f32> {
    config: RbmConfig,
    machine: Machine<T>,
    /// What NCE takes ln Z to be, beyond that of the base rates.
    offset: Option<Param<T>>,
    log_z: Stored,
}
module!(Rbm { machine: "", offset: "nce_offset", log_z: "log_z" });
persist!(Rbm: RbmConfig);

impl Config for RbmConfig {
    type Model<T: Real> = Rbm<T>;
    const NAME: &str = "rbm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Rbm<T>> {
        self.check_training()?;
        Ok(Rbm {
            config: self.clone(),
            machine: Machine { units: self.units, ..Machine::new(self.width, self.hidden, init)? },
            offset: (self.train == RbmTraining::Nce).then(|| init.zeros([1])).transpose()?,
            log_z: Stored::default(),
        })
    }
}

impl<T: Real> Rbm<T> {
    /// The RBM with the weights of `machine`, and otherwise the default settings.
    pub(crate) fn of_machine(machine: Machine<T>) -> Self {
        let [width, hidden] = machine.sizes();
        let config = RbmConfig::new(width).hidden(hidden);
        Self { config, machine, offset: None, log_z: Stored::default() }
    }

    /// F(v) = −ln Σₕ e^(−E(v, h)) = −b·v − Σⱼ softplus(cⱼ + v·Wⱼ), from `[n, visible]` to `[n]`. It
    /// has that meaning only for binary hidden units.
    pub fn free_energy(&self, visible: &Var<T>) -> Var<T> {
        self.machine.free_energy(visible)
    }

    /// One sweep of block Gibbs sampling: h given v, then a new v given h.
    pub fn gibbs(&self, visible: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let hidden = self.machine.units.draw(&self.machine.hidden_inputs(visible), context);
        context.bernoulli(&self.machine.visible_inputs(&hidden).sigmoid())
    }

    /// One round of parallel tempering: swaps between neighbours, and then a sweep of each. `replicas[i]`
    /// holds a chain for each of the context's rows, at the inverse temperature `betas[i]`, where 1 is
    /// the model and 0 is the base rates.
    pub fn temper(
        &self,
        replicas: &mut [Var<T>],
        betas: &[f64],
        context: &mut Context<T>,
    ) -> Result<()> {
        let count = betas.len();
        Error::require(count == replicas.len(), "betas", count, "one for each replica")?;
        self.binary_path()?.temper(replicas, betas, context);
        Ok(())
    }

    fn binary_path(&self) -> Result<BinaryPath<T>> {
        match self.machine.units {
            HiddenUnits::Binary => Ok(BinaryPath::new(self.machine.clone())),
            _ => Err(Error::Unsupported(
                "an RBM has a likelihood only if its `units` are binary".into(),
            )),
        }
    }

    /// `sweeps` sweeps from the base rates, with `clamp` applied after each.
    fn run(
        &self,
        sweeps: usize,
        context: &mut Context<T>,
        clamp: impl Fn(Var<T>) -> Var<T>,
    ) -> Var<T> {
        let start = clamp(context.bernoulli(&self.machine.base.sigmoid()));
        (0..sweeps).fold(start, |visible, _| clamp(self.gibbs(&visible, context)))
    }
}

impl<T: Real> Model<T> for Rbm<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, Support::BINARY)
    }
}

impl<T: Real> Normalisable<T> for Rbm<T> {
    fn path(&self) -> Result<impl Path<T>> {
        self.binary_path()
    }

    fn annealing(&self) -> [usize; 2] {
        [self.config.chains, self.config.temperatures]
    }

    fn stored(&self) -> &Stored {
        &self.log_z
    }
}

impl<T: Real> EstimatedDensity<T> for Rbm<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        partition::likelihood(self, data, effort, (Kind::Exact, "free energy"), |x| {
            -self.free_energy(x)
        })
    }

    fn can_estimate(&self) -> bool {
        self.machine.units == HiddenUnits::Binary
    }
}

impl<T: Real> Sample<T> for Rbm<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        match self.binary_path() {
            Ok(path) => path.draw_mixed(self.config.sample_steps, self.config.trips, context),
            Err(_) => self.run(self.config.sample_steps, context, |visible| visible),
        }
    }
}

impl<T: Real> Impute<T> for Rbm<T> {
    /// Gibbs sampling with the known units clamped.
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let sweeps = common::imputation_sweeps(self.config.sample_steps);
        match self.path() {
            Ok(path) => path.impute_batch(x, known, sweeps, context),
            Err(_) => self.run(sweeps, context, |visible| x * known + visible * (1.0 - known)),
        }
    }
}

impl<T: Real> Encode<T> for Rbm<T> {
    /// The hidden units with no noise; for binary ones, p(h = 1 | v).
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.machine.hidden_means(x)
    }
}

impl<T: Real> Decode<T> for Rbm<T> {
    fn code_width(&self) -> usize {
        self.config.hidden
    }

    fn decode_batch(&self, codes: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.machine.visible_inputs(codes).sigmoid()
    }
}
