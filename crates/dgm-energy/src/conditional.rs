//! Taylor, Hinton and Roweis, "Modeling human motion using binary latent variables" (2007), with binary
//! visible units.

use dgm_core::ndarray::{Array2, Array3, ArrayView2, Axis};
use dgm_core::nn::ConditionBias;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Config, Context, Dataset, Domain, Effort, Encode, EstimatedDensity, Init, Kind, Likelihood,
    Measure, Model, Module, Param, Real, Result, Rng, Sample, Support, TrainSettings, Trainable,
    Var, module, persist, settings,
};

use crate::common;
use crate::machine::{BinaryPath, Chains, Contrast, Machine, base_logits};
use crate::partition::{self, Path, check_annealing};
use crate::recurrent::Recurrence;
use crate::{LogZ, Method};

/// Each row's Z is exact if it has at most this many terms.
const EXACT_TERMS: f64 = 3e5;
/// Otherwise validation gives each row one chain each way, through this many temperatures.
const VALIDATION_TEMPERATURES: usize = 40;

settings! {
    /// The settings of a [`ConditionalRbm`].
    pub struct ConditionalRbmConfig(
        /// Visible units.
        width: usize => COUNT
    ) {
        /// Hidden units.
        hidden: usize = 100 => COUNT,
        /// How many earlier time steps each time step depends on.
        order: usize = 2 => COUNT,
        /// Gibbs sweeps in each step of contrastive divergence.
        k: usize = 10 => COUNT,
        /// Chains of annealed importance sampling (AIS) in the estimate of each row's Z.
        chains: usize = 8 => partition::CHAINS,
        /// Temperatures that each chain of annealed importance sampling passes through.
        temperatures: usize = 300 => COUNT,
        /// Gibbs sweeps for each sampled time step.
        sample_steps: usize = 200 => COUNT,
    }
}

/// An RBM for the steps of a sequence, whose biases are linear in the earlier steps u:
///
/// E(v, h | u) = −(b + uA)·v − (c + uB)·h − vᵀWh.
///
/// A row's condition is its [`history`](Self::history). There is a Z for each, found when it is scored. In a
/// [`RecurrentRbm`](crate::RecurrentRbm), u is the state of a recurrent network that has read that history.
#[derive(Clone, Debug)]
pub struct ConditionalRbm<T: Real = f32, C = ConditionalRbmConfig> {
    config: C,
    /// Those of the config that do not concern a recurrence.
    settings: ConditionalRbmConfig,
    recurrence: Option<Recurrence<T>>,
    machine: Machine<T>,
    to_visible: ConditionBias<T>,
    to_hidden: ConditionBias<T>,
}
module!(ConditionalRbm[C] {
    machine: "",
    to_visible: "to_visible",
    to_hidden: "to_hidden",
    recurrence: "recurrence"
});
persist!(ConditionalRbm[C]);

impl Config for ConditionalRbmConfig {
    type Model<T: Real> = ConditionalRbm<T>;
    const NAME: &str = "conditional-rbm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<ConditionalRbm<T>> {
        ConditionalRbm::new(self.clone(), self.clone(), None, init)
    }
}

impl<T: Real, C: Send + Sync> ConditionalRbm<T, C> {
    pub(crate) fn new(
        config: C,
        settings: ConditionalRbmConfig,
        recurrence: Option<Recurrence<T>>,
        init: &mut Init,
    ) -> Result<Self> {
        let ConditionalRbmConfig { width, hidden, order, .. } = settings;
        let inputs = recurrence.as_ref().map_or(order * width, Recurrence::units);
        let machine = Machine::new(width, hidden, init)?;
        let to_visible = ConditionBias::new(inputs, width, init)?;
        let to_hidden = ConditionBias::new(inputs, hidden, init)?;
        Ok(Self { config, settings, recurrence, machine, to_visible, to_hidden })
    }
    /// The condition of each step of one `sequence`: the step before it, then the one before that, and so
    /// on, with zeros before the start.
    pub fn history(&self, sequence: ArrayView2<T>) -> Array2<T> {
        let width = sequence.ncols();
        let earlier = |(step, column): (usize, usize)| {
            step.checked_sub(1 + column / width)
                .map_or(T::zero(), |step| sequence[[step, column % width]])
        };
        Array2::from_shape_fn((sequence.nrows(), self.settings.order * width), earlier)
    }

    /// `count` new sequences of `length` steps: `[count, length, width]`.
    pub fn sample_sequences(
        &self,
        count: usize,
        length: usize,
        rng: &mut Rng,
    ) -> Result<Array3<T>> {
        let (width, order) = (self.settings.width, self.settings.order);
        let (mut sequences, mut history) =
            (Array3::zeros((count, length, width)), Array2::zeros((count, order * width)));
        for mut step in sequences.axis_iter_mut(Axis(1)) {
            step.assign(&self.sample_given(history.view(), rng)?);
            let (kept, _) = history.view().split_at(Axis(1), (order - 1) * width);
            history = dgm_core::ndarray::concatenate(Axis(1), &[step.view(), kept])
                .expect("as many rows");
        }
        Ok(sequences)
    }

    /// The machine of each of the context's rows.
    fn given(&self, context: &Context<T>) -> Machine<T> {
        let moved = |bias: &Param<T>, by: &ConditionBias<T>, u: &Var<T>| {
            let mut given = Context::at(0, 0..u.rows());
            given.set_condition(Some(u.clone()));
            by.apply(&bias.broadcast_to([u.rows(), bias.rows()]), &given)
        };
        let hidden_bias = |u: &Var<T>| moved(&self.machine.hidden_bias, &self.to_hidden, u);
        let history = context.required_condition(self.domain().conditions).expect("earlier steps");
        let u = match &self.recurrence {
            Some(recurrence) => &recurrence.state(history, &self.machine, hidden_bias),
            None => history,
        };
        let visible_bias = Param(moved(&self.machine.visible_bias, &self.to_visible, u));
        Machine { visible_bias, hidden_bias: Param(hidden_bias(u)), ..self.machine.clone() }
    }

    fn is_exact(&self) -> bool {
        BinaryPath::new(self.machine.clone()).terms() <= EXACT_TERMS
    }

    /// For each row, −F and then ln Z, annealed forwards and backwards unless it is exact.
    fn terms(
        &self,
        x: &Var<T>,
        [chains, temperatures]: [usize; 2],
        context: &mut Context<T>,
    ) -> Vec<[f64; 3]> {
        let machine = self.given(context);
        let harmonies = -machine.free_energy(x);
        let harmony = |row: usize| harmonies.values()[row].widen();
        if self.is_exact() {
            let exact = |row: usize| {
                let [visible_bias, hidden_bias] = [&machine.visible_bias, &machine.hidden_bias]
                    .map(|all| Param(all.slice(0, row..row + 1).sum_axis(0)));
                let own = Machine { visible_bias, hidden_bias, ..self.machine.clone() };
                let log_z = BinaryPath::new(own).exact().value;
                [harmony(row), log_z, log_z]
            };
            return (0..x.rows()).map(exact).collect();
        }
        let backward = BinaryPath::new(machine).backward(x, temperatures, context);
        let context = &mut context.repeated(chains);
        let forward = BinaryPath::new(self.given(context)).forward(temperatures, context);
        let annealed = |(row, log_weights)| {
            [harmony(row), LogZ::from_log_weights(log_weights, temperatures).value, backward[row]]
        };
        forward.chunks(chains).enumerate().map(annealed).collect()
    }

    fn all_terms(
        &self,
        data: &dyn Dataset<T>,
        annealing: [usize; 2],
        seed: u64,
    ) -> Result<Vec<[f64; 3]>> {
        let rows = 128_usize.div_ceil(annealing[0]);
        let batches = self.domain().map_batches(data, rows, seed, |x, context| {
            context.key_by_content(seed, &context.beside_condition(x));
            self.terms(x, annealing, context)
        });
        Ok(batches?.concat())
    }

    /// The free energy of `x`, less that of chains begun there.
    fn loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let machine = self.given(context);
        let mut frozen = machine.clone();
        frozen.parameters_mut().into_iter().for_each(|array| *array = array.detach());
        let hidden = context.bernoulli(&frozen.hidden_means(x));
        let contrast = Contrast::new(Chains::Cd, self.settings.k, false);
        let fantasies = contrast.sweeps(&frozen, &hidden, context);
        Loss::mean(&(machine.free_energy(x) - machine.free_energy(&fantasies)))
    }
}

impl<T: Real, C: Send + Sync> Model<T> for ConditionalRbm<T, C> {
    fn domain(&self) -> Domain {
        Domain::new(self.settings.width, Support::BINARY)
            .given([self.settings.order * self.settings.width])
    }
}

impl<T: Real, C: Send + Sync> EstimatedDensity<T> for ConditionalRbm<T, C> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let (chains, temperatures) =
            (effort.samples.unwrap_or(self.settings.chains), self.settings.temperatures);
        check_annealing(chains, temperatures)?;
        let terms = self.all_terms(data, [chains, temperatures], effort.seed)?;
        let (kind, method) = if self.is_exact() {
            (Kind::Exact, Method::Enumeration)
        } else {
            (Kind::Estimate, Method::Annealing { chains, temperatures })
        };
        let log_prob = terms.iter().map(|[harmony, log_z, _]| harmony - log_z).collect();
        let method = format!("given the earlier steps; each row's Z by {method}");
        let mut likelihood = Likelihood::new(log_prob, kind, Measure::Mass, method);
        let gap = terms.iter().map(|[_, forward, backward]| backward - forward).sum::<f64>()
            / terms.len() as f64;
        likelihood.reverse_gap = (kind == Kind::Estimate).then_some(gap);
        Ok(likelihood)
    }
}

impl<T: Real, C: Send + Sync> Sample<T> for ConditionalRbm<T, C> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        BinaryPath::new(self.given(context)).draw(self.settings.sample_steps, context)
    }
}

impl<T: Real, C: Send + Sync> Encode<T> for ConditionalRbm<T, C> {
    /// p(h = 1 | v, u).
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.given(context).hidden_means(x)
    }
}

impl<T: Real, C: Send + Sync> Trainable<T> for ConditionalRbm<T, C> {
    /// Chains cannot persist, since each row has a distribution of its own.
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.minimise(Phase::new("contrast").independent_rows(1), self, |all| all, Self::loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let terms = self.all_terms(data, [1, VALIDATION_TEMPERATURES], seed)?;
        let nll = |[harmony, forward, backward]: &[f64; 3]| 0.5 * (forward + backward) - harmony;
        Ok(terms.iter().map(nll).sum::<f64>() / terms.len() as f64)
    }

    fn train_settings(&self) -> TrainSettings {
        match self.recurrence {
            // With no persistent chains to outrun, momentum does no harm, and a recurrent network needs it.
            Some(_) => common::contrastive_settings().learning_rate(1e-2).momentum(0.9),
            None => common::contrastive_settings().learning_rate(3e-3),
        }
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        self.machine.start_at(base_logits(self.domain(), data, seed, |x, _| x.clone())?);
        Ok(())
    }
}
