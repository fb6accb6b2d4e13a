//! Hinton, Osindero and Teh, "A fast learning algorithm for deep belief nets" (2006).

use std::time::Instant;

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Classify, Config, Context, Dataset, Decode, Domain, Effort, Encode, Error, EstimatedDensity,
    Init, Likelihood, Model, Real, Result, Sample, Support, TrainSettings, Trainable, Var, module,
    persist, settings,
};
use serde::{Deserialize, Serialize};

use crate::classifier::{self, Classifier};
use crate::common;
use crate::machine::{
    BinaryPath, Chains, Contrast, Machine, Stack, base_logits, rough_base_logits,
};
use crate::partition::{self, Normalisable, Path, Stored};
use crate::{Partition, Rbm};

const DEFAULT_SAMPLES: usize = 16;

/// What each layer of a [`Dbn`] is pretrained on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LayerInput {
    /// Draws of the layer below, which is what raises the bound.
    Samples,
    /// Its means, which have less noise and make better features.
    Means,
}

/// What a [`Dbn`] with no classes does once its layers are pretrained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FineTuning {
    /// It goes on training the top RBM alone.
    Top,
    /// It unties the directed layers, and trains them too, by contrastive wake-sleep.
    UpDown,
}

settings! {
    /// The settings of a [`Dbn`].
    pub struct DbnConfig(
        /// Visible units.
        width: usize,
        /// `BINARY`; or `Unit` for grey levels, which have no likelihood.
        support: Support,
        /// Classes to predict; 0 for none.
        classes: usize,
    ) {
        /// Units in each hidden layer. One as large as the layer two below starts as that RBM, flipped.
        hidden: Vec<usize> = vec![500, 1000],
        /// Epochs of each layer's own training, which come before the others.
        pretrain: u64 = 15,
        /// Whether a layer learns from `samples` or `means` of the layer below.
        input: LayerInput = LayerInput::Samples,
        /// With no labels: `top` goes on training the top RBM, and `up-down` trains every layer.
        fine_tune: FineTuning = FineTuning::Top,
        /// With no labels, the learning rate of that stage, as a share of the trainer's.
        fine_rate: f64 = 0.3,
        /// `pcd` or `cd`.
        train: Chains = Chains::Pcd,
        /// Gibbs sweeps in each training step.
        k: usize = 1,
        /// Whether steps are taken with the units centred on their means.
        centering: bool = true,
        /// The share of the classifier's units left out of each training pass.
        dropout: f64 = 0.2,
        /// Chains behind an estimate of the top RBM's Z.
        chains: usize = 96,
        /// Temperatures that each of those chains passes through.
        temperatures: usize = 10_000,
        /// Gibbs sweeps behind each sample.
        sample_sweeps: usize = 4000,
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
    log_z: Stored<T>,
}
module!(Dbn { directed: "layers", top: "top", classifier: "classifier", log_z: "log_z" });
persist!(Dbn: DbnConfig);

impl Config for DbnConfig {
    type Model<T: Real> = Dbn<T>;
    const NAME: &str = "dbn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Dbn<T>> {
        common::check_layers(self.support, &self.hidden, 1)?;
        common::check_chains(self.k, [self.chains, self.temperatures], self.sample_sweeps)?;
        Error::require_positive("fine_rate", self.fine_rate)?;
        let (&top, below) = self.hidden.split_last().expect("a hidden layer");
        let tied = self.fine_tune == FineTuning::Top || self.classes > 0;
        Ok(Dbn {
            config: self.clone(),
            directed: Stack::new(self.width, below, tied, init)?,
            top: Machine::new(below.last().copied().unwrap_or(self.width), top, init)?,
            classifier: Classifier::new(
                self.width,
                &self.hidden,
                self.classes,
                self.dropout,
                init,
            )?,
            log_z: Stored::unknown(),
        })
    }
}

impl<T: Real> Dbn<T> {
    /// The RBM of layer `level`, counted from zero, as pretraining left it unless up-down has gone on.
    pub fn rbm(&self, level: usize) -> Option<Rbm<T>> {
        self.machines().nth(level).cloned().map(Rbm::of_machine)
    }

    fn machines(&self) -> impl Iterator<Item = &Machine<T>> {
        self.directed.machines.iter().chain([&self.top])
    }

    fn machine_mut(&mut self, level: usize) -> &mut Machine<T> {
        self.directed.machines.get_mut(level).unwrap_or(&mut self.top)
    }

    /// What the RBM at `level` learns from.
    fn input_of(&self, level: usize, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.machines().take(level).fold(x.clone(), |below, machine| match self.config.input {
            LayerInput::Samples => context.bernoulli(&machine.hidden_means(&below)),
            LayerInput::Means => machine.hidden_means(&below),
        })
    }

    /// ln p*(x, h) − ln q(h | x) for one draw of h, with the last layer summed out.
    fn log_weight(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (states, log_q) = self.directed.recognise(x, context);
        self.directed.log_generation(&states)
            - self.top.free_energy(&states[states.len() - 1])
            - log_q
    }

    fn set_hidden_base(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        self.top.hidden_base.0 =
            rough_base_logits(self.domain(), data, seed, |x, context| self.code(x, context))?;
        Ok(())
    }

    /// The up pass teaches the generative weights and the top RBM. The down pass, from that RBM's
    /// fantasies, teaches the recognition weights.
    fn up_down(&mut self, contrast: &Contrast, step: &mut Step<T>) -> Result<()> {
        let (x, mut context) = step.batch();
        let awake = self.directed.recognise(&x, &mut context).0;
        let fantasies = contrast.learn(&mut self.top, &awake[awake.len() - 1], step)?;
        let asleep = self.directed.dream(&fantasies, &mut step.context(fantasies.rows()));
        // The directed layers are already good, and the sleep phase only roughly serves the bound.
        step.minimise(
            Phase::new("wake-sleep").rate(0.5 * contrast.rate),
            self,
            |dbn| &mut dbn.directed,
            |dbn, _, _| {
                Loss::mean(
                    &-(dbn.directed.log_generation(&awake).mean()
                        + dbn.directed.log_recognition(&asleep).mean()),
                )
            },
        )
    }
}

/// Starts an untrained `machine` as the one `below`, flipped, if it has room. The net then has that RBM's
/// distribution and an exact bound, and training can only add to it.
fn start_as<T: Real>(machine: &mut Machine<T>, below: &Machine<T>) {
    let (copied, units) = (below.sizes()[1], machine.sizes()[1]);
    if units >= copied && machine.visible_bias.is_zero() {
        machine.weight.0 =
            Var::concat(&[&below.weight, &machine.weight.slice(1, copied..units)], 1);
        machine.hidden_bias.0 = below.hidden_bias.pad(0, 0, units - copied);
        machine.visible_bias = below.visible_bias.clone();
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

    fn stored(&self) -> &Stored<T> {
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
        let top = BinaryPath::new(self.top.clone()).draw(self.config.sample_sweeps, context);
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
    fn code(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.machines().fold(x.clone(), |below, machine| machine.hidden_means(&below))
    }
}

impl<T: Real> Decode<T> for Dbn<T> {
    fn code_width(&self) -> usize {
        self.top.sizes()[1]
    }

    fn expand(&self, codes: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.directed.expand(&self.top.visible_inputs(codes).sigmoid())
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

impl<T: Real> Trainable<T> for Dbn<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let (config, layers) = (&self.config, self.config.hidden.len());
        let rate = if step.stage() == layers && layers > 1 { config.fine_rate } else { 1.0 };
        let contrast = Contrast { rate, ..Contrast::new(config.train, config.k, config.centering) };
        if step.stage() == layers && self.classifier.is_some() {
            return classifier::fine_tune(self, |dbn| &mut dbn.classifier, step);
        }
        if step.stage() == layers && layers > 1 && config.fine_tune == FineTuning::UpDown {
            return self.up_down(&contrast, step);
        }
        let (level, (x, mut context)) = (step.stage().min(layers - 1), step.batch());
        let input = self.input_of(level, &x, &mut context);
        contrast.learn(self.machine_mut(level), &input, step).map(drop)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        if self.classifier.is_some() {
            return classifier::brier_score(self, data);
        }
        let bound = self
            .domain()
            .mean_over(data, self.batch_rows(), seed, |x, context| self.log_weight(x, context))?;
        Ok(partition::validation_log_z(self, data, seed)? - bound)
    }

    fn validation_name(&self) -> &'static str {
        if self.classifier.is_some() { "Brier score" } else { "bound" }
    }

    fn train_settings(&self) -> TrainSettings {
        common::contrastive_settings().validate_every(if self.classifier.is_some() {
            200
        } else {
            1000
        })
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        data.check_labels(self.config.classes)?;
        self.log_z.clear();
        self.enter_stage(0, data, seed)
    }

    fn pretraining(&self) -> Vec<u64> {
        let DbnConfig { pretrain, fine_tune, classes, .. } = self.config;
        // Unless the main stage is something else, it is the top RBM's own training.
        let of_top = if classes == 0 && fine_tune == FineTuning::Top { 0 } else { pretrain };
        self.directed.machines.iter().map(|_| pretrain).chain([of_top]).collect()
    }

    fn enter_stage(&mut self, stage: usize, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if stage < self.config.hidden.len() {
            let logits =
                base_logits(self.domain(), data, seed, |x, _| self.directed.means(stage, x))?;
            if let Some(below) = stage.checked_sub(1).filter(|_| self.config.classes == 0) {
                let below = self.directed.machines[below].flipped();
                start_as(self.machine_mut(stage), &below);
            }
            self.machine_mut(stage).start_at(logits);
            return Ok(());
        }
        self.set_hidden_base(data, seed)?;
        self.directed.untie();
        let pretrained = Vec::from_iter(
            self.machines()
                .map(|machine| [machine.weight.0.clone(), machine.hidden_bias.0.clone()]),
        );
        self.classifier
            .iter_mut()
            .filter(|_| self.config.pretrain > 0)
            .for_each(|classifier| classifier.adopt(pretrained.clone()));
        Ok(())
    }

    fn finish(
        &mut self,
        data: &dyn Dataset<T>,
        seed: u64,
        deadline: Option<Instant>,
    ) -> Result<()> {
        self.set_hidden_base(data, seed)?;
        if self.can_estimate() {
            self.log_z.set(&[partition::final_log_z(self, data, seed, deadline)?]);
        }
        Ok(())
    }

    fn finishing_share(&self) -> f64 {
        if self.can_estimate() { partition::finishing_share(self) } else { 0.0 }
    }
}
