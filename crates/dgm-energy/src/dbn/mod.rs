//! Hinton, Osindero and Teh, "A fast learning algorithm for deep belief nets" (2006).

mod learning;

use dgm_core::{
    Classify, Config, Context, Dataset, Decode, Domain, Effort, Encode, EstimatedDensity, Init,
    Likelihood, Model, Real, Result, Sample, Support, Var, module, persist, settings,
};
use serde::{Deserialize, Serialize};

use crate::classifier::Classifier;
use crate::common;
use crate::machine::{BinaryPath, Chains, Machine, Stack};
use crate::partition::{self, Normalisable, Path, Stored};
use crate::{Partition, Rbm};

const DEFAULT_SAMPLES: usize = 16;

/// What each layer of a [`Dbn`] is pretrained on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LayerInput {
    /// Draws of the layer below, which is what raises the bound.
    Samples,
    /// The means of the layer below, which have less noise and make better features.
    Means,
}

/// What a [`Dbn`] with no classes does once its layers are pretrained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FineTuning {
    /// Go on training the top RBM alone.
    Top,
    /// Untie the directed layers, and train them too, by contrastive wake-sleep.
    UpDown,
}

settings! {
    /// The settings of a [`Dbn`].
    pub struct DbnConfig(
        /// Visible units.
        width: usize => COUNT,
        /// What the data holds: `BINARY`; or `Unit` for grey levels, which have no likelihood.
        support: Support => common::BITS_OR_UNIT,
        /// Classes to predict; 0 for none.
        classes: usize,
    ) {
        /// Units in each hidden layer. One as large as the layer two below starts as that RBM, flipped.
        hidden: Vec<usize> = vec![500, 1000] => List(1..=64, COUNT),
        /// Epochs of greedy pretraining for each layer, before the main training.
        pretrain: u64 = 15,
        /// Whether a layer learns from `samples` or `means` of the layer below.
        input: LayerInput = LayerInput::Samples,
        /// Fine-tuning with no labels: `top` goes on training the top RBM, and `up-down` trains every layer.
        fine_tune: FineTuning = FineTuning::Top,
        /// With no labels, the learning rate of fine-tuning, as a share of the trainer's.
        fine_rate: f64 = 0.3 => POSITIVE,
        /// The gradient estimator: `pcd` (persistent contrastive divergence) or `cd`.
        train: Chains = Chains::Pcd,
        /// Gibbs sweeps in each training step.
        k: usize = 1 => COUNT,
        /// Whether steps are taken with the units centred on their means.
        centering: bool = true,
        /// The classifier's dropout rate.
        dropout: f64 = 0.2 => FRACTION,
        /// Chains of annealed importance sampling (AIS) in an estimate of the top RBM's Z.
        chains: usize = 96 => partition::CHAINS,
        /// Temperatures that each chain of annealed importance sampling passes through.
        temperatures: usize = 10_000 => COUNT,
        /// Gibbs sweeps for each sample.
        sample_steps: usize = 4000 => COUNT,
        /// Tempered transitions after each sample's annealing, which give separate modes their true weights. They are seldom accepted past a few hundred units.
        #[serde(default)]
        trips: usize = 20 => COUNT_OR_ZERO,
    }
}

/// A deep belief net. Its top two layers are an RBM, and the others point down:
///
/// p(x, h¹ … hᴸ) = p(x | h¹) ⋯ p(hᴸ⁻² | hᴸ⁻¹) · p(hᴸ⁻¹, hᴸ).
///
/// Its layers are pretrained one by one. With classes, the main stage then fine-tunes a copy of them as a
/// classifier. Its likelihood is the variational bound E_q[ln p(x, h) − ln q(h | x)] for one sample, and
/// the tighter importance-sampled one for more.
#[derive(Clone, Debug)]
pub struct Dbn<T: Real = f32> {
    config: DbnConfig,
    directed: Stack<T>,
    top: Machine<T>,
    classifier: Option<Classifier<T>>,
    log_z: Stored,
}
module!(Dbn { directed: "layers", top: "top", classifier: "classifier", log_z: "log_z" });
persist!(Dbn: DbnConfig);

impl Config for DbnConfig {
    type Model<T: Real> = Dbn<T>;
    const NAME: &str = "dbn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Dbn<T>> {
        self.train.require_plain()?;
        let (&top, below) = self.hidden.split_last().expect("a hidden layer");
        let tied = self.fine_tune == FineTuning::Top || self.classes > 0;
        let Self { width, classes, dropout, .. } = *self;
        let directed = Stack::new(width, below, tied, init)?;
        let top = Machine::new(below.last().copied().unwrap_or(width), top, init)?;
        let classifier = Classifier::new(width, &self.hidden, classes, dropout, init)?;
        Ok(Dbn { config: self.clone(), directed, top, classifier, log_z: Stored::default() })
    }
}

impl<T: Real> Dbn<T> {
    /// The RBM of layer `level`, counted from zero, as pretraining left it unless up-down has gone on.
    pub fn rbm(&self, level: usize) -> Option<Rbm<T>> {
        self.machines().nth(level).cloned().map(Rbm::of_machine)
    }

    pub(crate) fn machines(&self) -> impl Iterator<Item = &Machine<T>> {
        self.directed.machines.iter().chain([&self.top])
    }

    /// ln p*(x, h) − ln q(h | x) for one draw of h, with the last layer summed out.
    fn log_weight(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (states, log_q) = self.directed.recognise(x, context);
        self.directed.log_generation(&states)
            - self.top.free_energy(&states[states.len() - 1])
            - log_q
    }
}

impl<T: Real> Model<T> for Dbn<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.config.support)
    }
}

impl<T: Real> Normalisable<T> for Dbn<T> {
    fn path(&self) -> Result<impl Path<T>> {
        Ok(BinaryPath::new(self.top.clone()))
    }

    fn lift(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.directed.recognise(x, context).0.pop().expect("the visible layer at least")
    }

    fn annealing(&self) -> [usize; 2] {
        [self.config.chains, self.config.temperatures]
    }

    fn stored(&self) -> &Stored {
        &self.log_z
    }
}

impl<T: Real> EstimatedDensity<T> for Dbn<T> {
    /// The effort is that of importance sampling; Z is the one in the model.
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        common::require_bits(self.config.support)?;
        let samples = (effort.samples.unwrap_or(DEFAULT_SAMPLES), effort.seed);
        let weigh = |_: &(), x: &Var<T>, context: &mut Context<T>| {
            self.log_weight(&x.repeat_rows(context.rows() / x.rows()), context)
        };
        let bound = self.domain().importance_bound(data, samples, |_, _| (), weigh)?;
        Ok(self.log_z(Effort { samples: None, ..effort })?.normalise(bound))
    }

    fn can_estimate(&self) -> bool {
        self.config.support == Support::BINARY
    }
}

impl<T: Real> Sample<T> for Dbn<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let top = BinaryPath::new(self.top.clone()).draw_mixed(
            self.config.sample_steps,
            self.config.trips,
            context,
        );
        let mut states = self.directed.dream(&top, context);
        match states.get(1) {
            Some(first) if self.config.support == Support::Unit => {
                self.directed.down(0, first).sigmoid()
            }
            _ => states.swap_remove(0),
        }
    }
}

impl<T: Real> Encode<T> for Dbn<T> {
    /// The means of the last layer, each layer's from the means below.
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.machines().fold(x.clone(), |below, machine| machine.hidden_means(&below))
    }
}

impl<T: Real> Decode<T> for Dbn<T> {
    fn code_width(&self) -> usize {
        self.top.sizes()[1]
    }

    fn decode_batch(&self, codes: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.directed.decode_batch(&self.top.visible_inputs(codes).sigmoid())
    }
}

impl<T: Real> Classify<T> for Dbn<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.classifier.as_ref().expect("a model with classes").log_posterior(x, context)
    }
}
