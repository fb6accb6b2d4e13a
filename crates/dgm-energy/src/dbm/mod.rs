//! Salakhutdinov and Hinton, "Deep Boltzmann machines" (2009).

mod learning;

use dgm_core::{
    Buffer, Classify, Config, Context, Dataset, Domain, Effort, Encode, EstimatedDensity, Impute,
    Init, Initialised, Kind, Likelihood, Model, Param, Real, Result, Sample, Support, Var, module,
    persist, settings,
};

use crate::classifier::Classifier;
use crate::common;
use crate::machine::{BinaryPath, Chains, HiddenUnits, Machine, Stack};
use crate::partition::{self, Normalisable, Path, Stored};

/// Rounds of mean field behind a score or a code.
const SCORING_ROUNDS: usize = 25;

settings! {
    /// The settings of a [`Dbm`].
    pub struct DbmConfig(
        /// Visible units.
        width: usize => COUNT,
        /// What the data holds: `BINARY`; or `Unit` for grey levels, which have no likelihood.
        support: Support => common::BITS_OR_UNIT,
        /// Classes to predict; 0 for none.
        classes: usize,
    ) {
        /// Units in each hidden layer, of which there are at least two. A wide top one needs a low `joint_rate`.
        hidden: Vec<usize> = vec![500, 250] => List(2..=64, COUNT),
        /// Epochs of greedy pretraining for each layer, before the main training.
        pretrain: u64 = 10,
        /// The chains: `pcd` (persistent contrastive divergence); `cd` in pretraining; or in joint training `tempering`, `tempered-transitions` or `cast`.
        train: Chains = Chains::Pcd,
        /// For tempered chains, how many temperatures there are.
        replicas: usize = 10 => 2..=1024,
        /// For tempered chains, the lowest inverse temperature.
        hottest: f64 = 0.9 => FRACTION,
        /// With labels, the epochs of joint training before the classifier is fine-tuned.
        joint: u64 = 3,
        /// The learning rate of joint training, as a share of the trainer's.
        joint_rate: f64 = 0.3 => POSITIVE,
        /// Rounds of mean field in each training step.
        mean_field: usize = 4 => COUNT,
        /// Gibbs sweeps in each step of joint training.
        k: usize = 2 => COUNT,
        /// Whether steps are taken with the units centred on their means.
        centering: bool = true,
        /// The classifier's dropout rate.
        dropout: f64 = 0.2 => FRACTION,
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

/// A deep Boltzmann machine, whose layers are all undirected. Its energy is the sum of an RBM's energy for
/// each pair of neighbouring layers.
///
/// Those RBMs are pretrained one by one, with the input to any layer that lies between two others
/// doubled, since it will come from both sides. They are then trained jointly, by mean field on the data
/// against persistent chains. The likelihood is the mean-field bound.
#[derive(Clone, Debug)]
pub struct Dbm<T: Real = f32> {
    config: DbmConfig,
    stack: Stack<T>,
    /// The logits that annealing starts from: those of the even layers, and then of the odd ones.
    base: Buffer<T>,
    /// Set once joint training has begun.
    is_joint: Initialised,
    classifier: Option<Classifier<T>>,
    log_z: Stored,
}
module!(Dbm {
    stack: "layers",
    base: "base_logits",
    is_joint: "base_logits.initialised",
    classifier: "classifier",
    log_z: "log_z"
});
persist!(Dbm: DbmConfig);

impl Config for DbmConfig {
    type Model<T: Real> = Dbm<T>;
    const NAME: &str = "dbm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Dbm<T>> {
        let stack = Stack::new(self.width, &self.hidden, true, init)?;
        let units = self.width + self.hidden.iter().sum::<usize>();
        let inputs = self.width + self.hidden[1];
        let classifier = Classifier::new(inputs, &self.hidden, self.classes, self.dropout, init)?;
        let (base, (is_joint, log_z)) = (init.state([units], 0.0)?, Default::default());
        Ok(Dbm { config: self.clone(), stack, base, is_joint, classifier, log_z })
    }
}

/// Every second layer from `first`, side by side.
fn alternate<T: Real>(layers: &[Var<T>], first: usize) -> Var<T> {
    Var::concat(&Vec::from_iter(layers.iter().skip(first).step_by(2)), layers[0].shape().len() - 1)
}

impl<T: Real> Dbm<T> {
    /// `x` and then the means of each hidden layer, after `rounds` rounds of mean field.
    pub fn mean_field(&self, x: &Var<T>, rounds: usize) -> Vec<Var<T>> {
        let from_data = self.stack.machines[0].hidden_inputs(x);
        let mut layers = vec![x.clone(), (&from_data * 2.0).sigmoid()];
        for level in 1..self.depth() {
            layers.push(self.pretrained_means(level, &layers[level]));
        }
        for level in (0..rounds).flat_map(|_| 1..=self.depth()) {
            layers[level] = match level {
                1 => (&from_data + self.stack.down(1, &layers[2])).sigmoid(),
                _ => self.stack.inputs(&layers, level).sigmoid(),
            };
        }
        layers
    }

    /// −E(x, μ) + H(μ) for the layers that [`mean_field`](Self::mean_field) gives. It is at most
    /// ln p(x) + ln Z.
    pub fn bound(&self, layers: &[Var<T>]) -> Var<T> {
        let terms = self.stack.machines.iter().zip(layers.windows(2)).map(|(machine, pair)| {
            let harmony = (machine.hidden_inputs(&pair[0]) * &pair[1]).sum_each_row()
                + (&pair[0] * &*machine.visible_bias).sum_each_row();
            harmony + common::entropy(&pair[1])
        });
        terms.reduce(|sum, term| sum + term).expect("two layers or more")
    }

    fn depth(&self) -> usize {
        self.stack.machines.len()
    }

    /// The factor on a layer's input in pretraining.
    fn gain(&self, level: usize) -> f64 {
        if level == 0 || level == self.depth() { 1.0 } else { 2.0 }
    }

    fn pretrained_means(&self, level: usize, below: &Var<T>) -> Var<T> {
        (self.stack.machines[level].hidden_inputs(below) * self.gain(level + 1)).sigmoid()
    }

    /// The same distribution as one RBM, of the even layers against the odd ones.
    fn flattened(&self) -> Machine<T> {
        let (machines, sizes) =
            (&self.stack.machines, [&[self.config.width], &self.config.hidden[..]].concat());
        let block = |even: usize, odd: usize| match odd as isize - even as isize {
            1 => machines[even].weight.0.clone(),
            -1 => machines[odd].weight.transpose(),
            _ => Var::zeros([sizes[even], sizes[odd]]),
        };
        let band =
            |even| alternate(&Vec::from_iter((0..sizes.len()).map(|odd| block(even, odd))), 1);
        let weight = Var::concat_all((0..sizes.len()).step_by(2).map(band), 0);
        let silent = Vec::from_iter(sizes.iter().map(|&units| Var::zeros([1, units])));
        let bias = |level| self.stack.inputs(&silent, level).reshape([sizes[level]]);
        let biases = Vec::from_iter((0..sizes.len()).map(bias));
        let (base, hidden_base) = self.base.split_columns(weight.rows());
        Machine {
            weight: Param(weight),
            visible_bias: Param(alternate(&biases, 0)),
            hidden_bias: Param(alternate(&biases, 1)),
            base: Buffer(base),
            hidden_base: Buffer(hidden_base),
            initialised: self.is_joint.clone(),
            units: HiddenUnits::Binary,
        }
    }
}

impl<T: Real> Model<T> for Dbm<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.config.support)
    }
}

impl<T: Real> Normalisable<T> for Dbm<T> {
    fn path(&self) -> Result<impl Path<T>> {
        Ok(BinaryPath::new(self.flattened()))
    }

    /// The hidden layers are drawn by Gibbs sampling, with the rows clamped.
    fn lift(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let mut layers = self.mean_field(x, 0);
        for level in (0..SCORING_ROUNDS).flat_map(|_| 1..=self.depth()) {
            layers[level] = context.bernoulli(&self.stack.inputs(&layers, level).sigmoid());
        }
        alternate(&layers, 0)
    }

    fn annealing(&self) -> [usize; 2] {
        [self.config.chains, self.config.temperatures]
    }

    fn stored(&self) -> &Stored {
        &self.log_z
    }
}

impl<T: Real> EstimatedDensity<T> for Dbm<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        common::require_bits(self.config.support)?;
        partition::likelihood(self, data, effort, (Kind::Bound, "mean-field bound"), |x| {
            self.bound(&self.mean_field(x, SCORING_ROUNDS))
        })
    }

    fn can_estimate(&self) -> bool {
        self.config.support == Support::BINARY
    }
}

impl<T: Real> Sample<T> for Dbm<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let machine = self.flattened();
        let mut even = BinaryPath::new(machine.clone()).draw_mixed(
            self.config.sample_steps,
            self.config.trips,
            context,
        );
        if self.config.support == Support::Unit {
            even =
                machine.visible_inputs(&context.bernoulli(&machine.hidden_means(&even))).sigmoid();
        }
        even.slice(1, 0..self.config.width)
    }
}

impl<T: Real> Impute<T> for Dbm<T> {
    /// Gibbs sampling with the known units clamped.
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (machine, width) = (self.flattened(), self.config.width);
        let [x, known] = [x, known].map(|visible| visible.pad(1, 0, machine.sizes()[0] - width));
        let sweeps = common::imputation_sweeps(self.config.sample_steps);
        BinaryPath::new(machine).impute_batch(&x, &known, sweeps, context).slice(1, 0..width)
    }
}

impl<T: Real> Encode<T> for Dbm<T> {
    /// The mean-field means of the last layer.
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.mean_field(x, SCORING_ROUNDS).swap_remove(self.depth())
    }
}

impl<T: Real> Classify<T> for Dbm<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let input = Var::concat(&[x, &self.mean_field(x, self.config.mean_field)[2]], 1);
        self.classifier.as_ref().expect("a model with classes").log_posterior(&input, context)
    }
}
