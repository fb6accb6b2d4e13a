//! Training each layer by contrastive divergence, and fine-tuning a classifier.

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{Context, Dataset, Model, Real, Result, TrainSettings, Trainable, Var};

use super::{ConvDbn, bottom_up};
use crate::classifier;
use crate::machine::rough_base_logits;

impl<T: Real> ConvDbn<T> {
    /// What the layer at `level` learns from.
    fn input_of(&self, level: usize, x: &Var<T>) -> Var<T> {
        bottom_up(&self.layers[..level], self.config.shape.unflatten(x))
    }

    /// F(v) − F(its reconstruction) for the layer at `level`, and the squared distance from the target of the share of each filter's pooling units that are on.
    fn contrast(&self, level: usize, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let (layer, data) = (&self.layers[level], self.input_of(level, x));
        let awake = layer.up(&data, None);
        let fantasies = layer.down(&awake.detach().draw(context)[0]).detach().sigmoid();
        let of_visible = ((&fantasies - &data) * &*layer.visible_bias).sum_each_row();
        let contrast =
            of_visible + layer.up(&fantasies, None).log_partition() - awake.log_partition();
        let (pooled, target) = (awake.pooled_means(), self.config.sparsity);
        let blocks = pooled.shape()[1] * pooled.shape()[2];
        let shares =
            pooled.reshape([x.rows(), blocks, pooled.columns()]).sum_axis(1) / blocks as f64;
        // On this scale, a unit's input is pushed about as hard as by the contrast.
        let excess = (shares - target).square().sum_each_row()
            * (blocks as f64 / (2.0 * target * (1.0 - target)));
        Loss::mean(&(contrast + excess * self.config.sparsity_cost))
            .with("pooling units on", &pooled)
    }
}

impl<T: Real> Trainable<T> for ConvDbn<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let (level, shape) = (step.stage(), self.config.shape);
        let positions = shape.height * shape.width;
        if level >= self.layers.len() && self.classifier.is_some() {
            return classifier::fine_tune(
                self,
                |dbn| &mut dbn.classifier,
                positions / 16 + 1,
                step,
            );
        }
        let (level, phase) =
            (level.min(self.layers.len() - 1), Phase::new("contrast").independent_rows(positions));
        step.minimise(
            phase,
            self,
            |dbn| &mut dbn.layers[level],
            |dbn, x, context| dbn.contrast(level, x, context),
        )
    }

    /// With no classes, the squared error of the last layer's reconstruction of its input.
    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        if self.classifier.is_some() {
            return classifier::brier_score(self, data);
        }
        let top = self.layers.len() - 1;
        self.domain().mean_over(data, self.batch_rows(), seed, |x, _| {
            let (layer, input) = (&self.layers[top], self.input_of(top, x));
            (layer.down(&layer.up(&input, None).means()).sigmoid() - input).square().sum_each_row()
        })
    }

    fn validation_name(&self) -> &'static str {
        if self.classifier.is_some() { "Brier score" } else { "reconstruction" }
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .batch(32)
            .learning_rate(5e-3)
            .beta2(0.99)
            .weight_decay(0.02)
            .validate_every(200)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        data.check_labels(self.config.classes)?;
        self.enter_stage(0, data, seed)
    }

    /// With no classes, the main stage is the last layer's own training.
    fn pretraining(&self) -> Vec<u64> {
        vec![self.config.pretrain; self.layers.len() - usize::from(self.classifier.is_none())]
    }

    fn enter_stage(&mut self, stage: usize, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if stage >= self.layers.len() {
            if let Some(classifier) = &mut self.classifier
                && classifier.initialised.set()
            {
                classifier.layers.clone_from(&self.layers);
            }
        } else if self.layers[stage].initialised.set() {
            let visible = self.layers[stage].visible;
            let positions = visible.height * visible.width;
            self.layers[stage].visible_bias.0 =
                rough_base_logits(self.domain(), data, seed, |x, _| {
                    self.input_of(stage, x)
                        .reshape([x.rows(), positions, visible.channels])
                        .sum_axis(1)
                        / positions as f64
                })?;
        }
        Ok(())
    }
}
