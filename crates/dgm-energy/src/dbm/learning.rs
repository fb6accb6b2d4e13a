//! Pretraining each layer, training them jointly, and fine-tuning a classifier.

use std::time::Instant;

use dgm_core::train::{Phase, Step};
use dgm_core::{
    Context, Dataset, EstimatedDensity, Model, Real, Result, TrainSettings, Trainable, Var,
};

use super::{Dbm, alternate};
use crate::machine::{
    self, BinaryPath, Chains, Contrast, Statistics, base_logits, ladder, rough_base_logits,
};
use crate::{classifier, partition};

impl<T: Real> Dbm<T> {
    /// What the RBM at `level` is pretrained on.
    fn input_of(&self, level: usize, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        (0..level).fold(x.clone(), |below, level| {
            context.bernoulli(&self.pretrained_means(level, &below))
        })
    }

    /// The layers of the persistent chains, after their sweeps. New ones are drawn from `means`.
    fn run_chains(
        &self,
        means: &[Var<T>],
        context: &mut Context<T>,
        step: &mut Step<T>,
    ) -> Vec<Var<T>> {
        let mut chains = std::mem::take(step.carried("layers"));
        let fits = |(chain, mean): (&Var<T>, &Var<T>)| {
            *chain.shape() == [chains[0].shape()[0], mean.columns()]
        };
        if chains.len() != means.len() || !chains.iter().zip(means).all(fits) {
            chains = means.iter().map(|mean| context.bernoulli(mean)).collect();
        }
        // The odd layers come last, and give their means, which have less noise than their draws.
        let (context, mut fantasies) = (&mut step.context(chains[0].rows()), chains.clone());
        for level in (0..2 * self.config.k).flat_map(|half| (half % 2..=self.depth()).step_by(2)) {
            let probabilities = self.stack.inputs(&chains, level).sigmoid();
            chains[level] = context.bernoulli(&probabilities);
            fantasies[level] = if level % 2 == 0 { chains[level].clone() } else { probabilities };
        }
        *step.carried("layers") = chains;
        fantasies
    }

    /// The same for tempered chains, which run in the RBM of the even layers against the odd ones.
    fn run_tempered_chains(
        &self,
        means: &[Var<T>],
        context: &mut Context<T>,
        step: &mut Step<T>,
    ) -> Vec<Var<T>> {
        let (config, machine, start) =
            (&self.config, self.flattened(), context.bernoulli(&alternate(means, 0)));
        let betas = ladder(config.replicas, config.hottest);
        let even = BinaryPath::new(machine.clone()).run_tempered(
            config.train,
            &betas,
            config.k,
            &start,
            step,
        );
        let odd = machine.hidden_means(&even);
        let mut sides = [even, odd];
        let take = |(level, mean): (usize, &Var<T>)| {
            let layer;
            (layer, sides[level % 2]) = sides[level % 2].split_columns(mean.columns());
            layer
        };
        means.iter().enumerate().map(take).collect()
    }

    fn joint_step(&mut self, step: &mut Step<T>) -> Result<()> {
        let (x, mut context) = step.batch();
        let means = self.mean_field(&x, self.config.mean_field);
        let fantasies = match self.config.train.is_tempered() {
            true => self.run_tempered_chains(&means, &mut context, step),
            false => self.run_chains(&means, &mut context, step),
        };
        let both = Vec::from_iter(
            means.iter().zip(&fantasies).map(|(mean, fantasy)| Var::concat(&[mean, fantasy], 0)),
        );
        let statistics = both.windows(2).map(|pair| Statistics {
            visible: pair[0].clone(),
            hidden: pair[1].clone(),
            data_rows: x.rows(),
        });
        let statistics = Vec::from_iter(statistics);
        let phase = Phase::new("joint").rate(self.config.joint_rate);
        machine::descend(
            step,
            phase,
            &mut self.stack.machines,
            &statistics,
            self.config.centering,
        )?;
        Ok(())
    }

    fn set_base(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        self.base.0 = rough_base_logits(self.domain(), data, seed, |x, _| {
            let layers = self.mean_field(x, self.config.mean_field);
            Var::concat(&[&alternate(&layers, 0), &alternate(&layers, 1)], 1)
        })?;
        Ok(())
    }

    /// The paper's classifier reads the second layer's means beside the data, through the same weights.
    fn start_classifier(&mut self) {
        let machines = &self.stack.machines;
        let first = [
            Var::concat(&[&machines[0].weight, &machines[1].weight.transpose()], 0),
            &*machines[0].hidden_bias + &*machines[1].visible_bias,
        ];
        let above = (1..self.depth()).map(|level| {
            [&machines[level].weight, &machines[level].hidden_bias]
                .map(|array| &**array * self.gain(level + 1))
        });
        let layers = Vec::from_iter([first].into_iter().chain(above));
        self.classifier.iter_mut().for_each(|classifier| classifier.adopt(layers.clone()));
    }
}

impl<T: Real> Trainable<T> for Dbm<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let level = step.stage();
        if level > self.depth() {
            return classifier::fine_tune(self, |dbm| &mut dbm.classifier, 1, step);
        }
        if level == self.depth() {
            return self.joint_step(step);
        }
        let (x, mut context) = step.batch();
        let (input, gains) =
            (self.input_of(level, &x, &mut context), [self.gain(level + 1), self.gain(level)]);
        let chains = if self.config.train.is_tempered() { Chains::Pcd } else { self.config.train };
        let contrast = Contrast { gains, ..Contrast::new(chains, 1, self.config.centering) };
        contrast.learn(&mut self.stack.machines[level], &input, step).map(drop)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        if self.classifier.is_some() {
            return classifier::brier_score(self, data);
        }
        let rounds = 2 * self.config.mean_field;
        partition::validation_loss(self, data, seed, |x, _| self.bound(&self.mean_field(x, rounds)))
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

    /// Pretraining would undo joint training.
    fn pretraining(&self) -> Vec<u64> {
        let layers =
            vec![if self.is_joint.is_set() { 0 } else { self.config.pretrain }; self.depth()];
        layers.into_iter().chain(self.classifier.is_some().then_some(self.config.joint)).collect()
    }

    fn enter_stage(&mut self, stage: usize, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if stage < self.depth() {
            let logits = base_logits(self.domain(), data, seed, |x, context| {
                self.input_of(stage, x, context)
            })? / self.gain(stage);
            self.stack.machines[stage].start_at(logits);
            return Ok(());
        }
        if stage > self.depth() {
            self.start_classifier();
        }
        self.is_joint.set();
        self.set_base(data, seed)
    }

    fn finish(
        &mut self,
        data: &dyn Dataset<T>,
        seed: u64,
        deadline: Option<Instant>,
    ) -> Result<()> {
        self.set_base(data, seed)?;
        if self.can_estimate() {
            self.log_z.replace(partition::final_log_z(self, data, seed, deadline)?);
        }
        Ok(())
    }

    fn finishing_share(&self) -> f64 {
        if self.can_estimate() { partition::finishing_share(self) } else { 0.02 }
    }
}
