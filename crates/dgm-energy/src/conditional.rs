//! Taylor, Hinton and Roweis, "Modeling human motion using binary latent variables" (2007), with binary
//! visible units.

use dgm_core::ndarray::{Array2, Array3, ArrayView2, Axis};
use dgm_core::nn::ConditionBias;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Config, Context, Dataset, Domain, Effort, Encode, EstimatedDensity, Init, Kind, Likelihood,
    Measure, Model, Param, Real, Result, Rng, Sample, Support, TrainSettings, Trainable, Var,
    module, persist, settings,
};

use crate::common;
use crate::machine::{BinaryPath, Chains, Contrast, Machine, base_logits};
use crate::partition::{self, Path, check_annealing};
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
/// A row's condition is its [`history`](Self::history). There is a Z for each, found when it is scored.
#[derive(Clone, Debug)]
pub struct ConditionalRbm<T: Real = f32> {
    config: ConditionalRbmConfig,
    machine: Machine<T>,
    to_visible: ConditionBias<T>,
    to_hidden: ConditionBias<T>,
}
module!(ConditionalRbm { machine: "", to_visible: "to_visible", to_hidden: "to_hidden" });
persist!(ConditionalRbm: ConditionalRbmConfig);

impl Config for ConditionalRbmConfig {
    type Model<T: Real> = ConditionalRbm<T>;
    const NAME: &str = "conditional-rbm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<ConditionalRbm<T>> {
        let (machine, history) =
            (Machine::new(self.width, self.hidden, init)?, self.order * self.width);
        let (to_visible, to_hidden) = (
            ConditionBias::new(history, self.width, init)?,
            ConditionBias::new(history, self.hidden, init)?,
        );
        Ok(ConditionalRbm { config: self.clone(), machine, to_visible, to_hidden })
    }
}

impl<T: Real> ConditionalRbm<T> {
    /// The condition of each step of one `sequence`: the step before it, then the one before that, and so
    /// on, with zeros before the start.
    pub fn history(&self, sequence: ArrayView2<T>) -> Array2<T> {
        let width = sequence.ncols();
        let earlier = |(step, column): (usize, usize)| {
            step.checked_sub(1 + column / width)
                .map_or(T::zero(), |step| sequence[[step, column % width]])
        };
        Array2::from_shape_fn((sequence.nrows(), self.config.order * width), earlier)
    }

    /// `count` new sequences of `length` steps: `[count, length, width]`.
    pub fn sample_sequences(
        &self,
        count: usize,
        length: usize,
        rng: &mut Rng,
    ) -> Result<Array3<T>> {
        let (width, order) = (self.config.width, self.config.order);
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
        let moved = |bias: &Param<T>, by: &ConditionBias<T>| {
            Param(by.apply(&bias.broadcast_to([context.rows(), bias.rows()]), context))
        };
        let Machine { visible_bias, hidden_bias, .. } = &self.machine;
        Machine {
            visible_bias: moved(visible_bias, &self.to_visible),
            hidden_bias: moved(hidden_bias, &self.to_hidden),
            ..self.machine.clone()
        }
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
        let harmonies = (-machine.free_energy(x)).matrix().mapv(T::widen).into_iter();
        if self.is_exact() {
            let log_z = |row: usize| {
                let [visible_bias, hidden_bias] = [&machine.visible_bias, &machine.hidden_bias]
                    .map(|all| Param(all.slice(0, row..row + 1).sum_axis(0)));
                BinaryPath::new(Machine { visible_bias, hidden_bias, ..self.machine.clone() })
                    .exact()
                    .value
            };
            return harmonies
                .zip((0..x.rows()).map(log_z))
                .map(|(harmony, log_z)| [harmony, log_z, log_z])
                .collect();
        }
        let backward = BinaryPath::new(machine).backward(x, temperatures, context);
        let context = &mut context.repeated(chains);
        let forward = BinaryPath::new(self.given(context)).forward(temperatures, context);
        let forward = forward
            .chunks(chains)
            .map(|log_weights| LogZ::from_log_weights(log_weights, temperatures).value);
        harmonies
            .zip(forward)
            .zip(backward)
            .map(|((harmony, forward), backward)| [harmony, forward, backward])
            .collect()
    }

    fn all_terms(
        &self,
        data: &dyn Dataset<T>,
        annealing: [usize; 2],
        seed: u64,
    ) -> Result<Vec<[f64; 3]>> {
        let batches = self.domain().map_batches(
            data,
            128_usize.div_ceil(annealing[0]),
            seed,
            |x, context| {
                context.key_by_content(seed, &context.beside_condition(x));
                self.terms(x, annealing, context)
            },
        );
        Ok(batches?.concat())
    }
}

impl<T: Real> Model<T> for ConditionalRbm<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, Support::BINARY)
            .given([self.config.order * self.config.width])
    }
}

impl<T: Real> EstimatedDensity<T> for ConditionalRbm<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let (chains, temperatures) =
            (effort.samples.unwrap_or(self.config.chains), self.config.temperatures);
        check_annealing(chains, temperatures)?;
        let terms = self.all_terms(data, [chains, temperatures], effort.seed)?;
        let (kind, method) = if self.is_exact() {
            (Kind::Exact, Method::Enumeration)
        } else {
            (Kind::Estimate, Method::Annealing { chains, temperatures })
        };
        let log_prob = terms.iter().map(|[harmony, log_z, _]| harmony - log_z).collect();
        let mut likelihood = Likelihood::new(
            log_prob,
            kind,
            Measure::Mass,
            format!("given the earlier steps; each row's Z by {method}"),
        );
        let gap = terms.iter().map(|[_, forward, backward]| backward - forward).sum::<f64>()
            / terms.len() as f64;
        likelihood.reverse_gap = (kind == Kind::Estimate).then_some(gap);
        Ok(likelihood)
    }
}

impl<T: Real> Sample<T> for ConditionalRbm<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        BinaryPath::new(self.given(context)).draw(self.config.sample_steps, context)
    }
}

impl<T: Real> Encode<T> for ConditionalRbm<T> {
    /// p(h = 1 | v, u).
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.given(context).hidden_means(x)
    }
}

impl<T: Real> Trainable<T> for ConditionalRbm<T> {
    /// Chains cannot persist, since each row has a distribution of its own.
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.minimise(
            Phase::new("contrast").independent_rows(1),
            self,
            |all| all,
            |model, x, context| {
                let machine = model.given(context);
                let mut frozen = machine.clone();
                dgm_core::Module::parameters_mut(&mut frozen)
                    .into_iter()
                    .for_each(|array| *array = array.detach());
                let hidden = context.bernoulli(&frozen.hidden_means(x));
                let fantasies = Contrast::new(Chains::Cd, model.config.k, false)
                    .sweeps(&frozen, &hidden, context);
                Loss::mean(&(machine.free_energy(x) - machine.free_energy(&fantasies)))
            },
        )
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let terms = self.all_terms(data, [1, VALIDATION_TEMPERATURES], seed)?;
        Ok(terms
            .iter()
            .map(|[harmony, forward, backward]| 0.5 * (forward + backward) - harmony)
            .sum::<f64>()
            / terms.len() as f64)
    }

    fn train_settings(&self) -> TrainSettings {
        common::contrastive_settings().learning_rate(3e-3)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        self.machine.start_at(base_logits(self.domain(), data, seed, |x, _| x.clone())?);
        Ok(())
    }
}
