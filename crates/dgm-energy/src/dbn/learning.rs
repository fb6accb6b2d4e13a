//! Pretraining each layer, and fine-tuning by up-down or as a classifier.

use std::time::Instant;

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Context, Dataset, Encode, EstimatedDensity, Model, Real, Result, TrainSettings, Trainable, Var,
};

use super::{Dbn, DbnConfig, FineTuning, LayerInput};
use crate::machine::{Contrast, Machine, base_logits, rough_base_logits};
use crate::{classifier, partition};

impl<T: Real> Dbn<T> {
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

    fn set_hidden_base(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        self.top.hidden_base.0 = rough_base_logits(self.domain(), data, seed, |x, context| {
            self.encode_batch(x, context)
        })?;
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
        let phase = Phase::new("wake-sleep").rate(0.5 * contrast.rate);
        let loss = |Self { directed, .. }: &Self, _: &Var<T>, _: &mut Context<T>| {
            let [wake, sleep] =
                [directed.log_generation(&awake), directed.log_recognition(&asleep)];
            Loss::mean(&-(wake.mean() + sleep.mean()))
        };
        step.minimise(phase, self, |dbn| &mut dbn.directed, loss)
    }
}

/// Starts an untrained `machine` as the one `below`, flipped, if it has room. The net then has that RBM's
/// distribution and an exact bound, and training can only add to it.
fn start_as<T: Real>(machine: &mut Machine<T>, below: &Machine<T>) {
    let (copied, units) = (below.sizes()[1], machine.sizes()[1]);
    if units >= copied && machine.initialised.set() {
        machine.weight.0 =
            Var::concat(&[&below.weight, &machine.weight.slice(1, copied..units)], 1);
        machine.hidden_bias.0 = below.hidden_bias.pad(0, 0, units - copied);
        machine.visible_bias = below.visible_bias.clone();
    }
}

impl<T: Real> Trainable<T> for Dbn<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let (config, layers) = (&self.config, self.config.hidden.len());
        let rate = if step.stage() == layers && layers > 1 { config.fine_rate } else { 1.0 };
        let contrast = Contrast { rate, ..Contrast::new(config.train, config.k, config.centering) };
        if step.stage() == layers && self.classifier.is_some() {
            return classifier::fine_tune(self, |dbn| &mut dbn.classifier, 1, step);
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
        partition::validation_loss(self, data, seed, |x, context| self.log_weight(x, context))
    }

    fn validation_name(&self) -> &'static str {
        classifier::validation_name(&self.classifier)
    }

    fn train_settings(&self) -> TrainSettings {
        classifier::train_settings(&self.classifier)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        data.check_labels(self.config.classes)?;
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
        let layer = |rbm: &Machine<T>| [rbm.weight.0.clone(), rbm.hidden_bias.0.clone()];
        let pretrained = Vec::from_iter(self.machines().map(layer));
        if let Some(classifier) = self.classifier.as_mut().filter(|_| self.config.pretrain > 0) {
            classifier.adopt(pretrained);
        }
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
            self.log_z.replace(partition::final_log_z(self, data, seed, deadline)?);
        }
        Ok(())
    }

    fn finishing_share(&self) -> f64 {
        if self.can_estimate() { partition::finishing_share(self) } else { 0.0 }
    }
}
