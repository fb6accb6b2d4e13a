//! Training the RBM from statistics, with no tape.

use std::time::Instant;

use dgm_core::train::{Phase, Step};
use dgm_core::{
    Activation, Context, Dataset, Effort, EstimatedDensity, Model, Real, Result, TrainSettings,
    Trainable, Var,
};

use super::{Rbm, RbmTraining};

/// Validation uses the exact likelihood when Z has at most this many terms.
const VALIDATION_TERMS: f64 = 3e7;
/// Otherwise it uses the pseudo-likelihood, on this many units of each row.
const FLIPS: usize = 32;

impl<T: Real> Rbm<T> {
    /// The gradient in W, b and c of (mean F over the data) − (mean F over the fantasies), where
    /// `visible` is the `data_rows` rows of data and then the fantasies, and `hidden` is p(h | v).
    fn contrast(visible: &Var<T>, hidden: &Var<T>, data_rows: usize) -> Vec<Var<T>> {
        let shares = [-1.0 / data_rows as f64, 1.0 / (visible.rows() - data_rows) as f64];
        let weights =
            Var::from_fn([visible.rows(), 1], |row| shares[usize::from(row >= data_rows)]);
        let weighted = hidden * &weights;
        let visible_gradient = weights.outer_sum(visible).reshape([visible.columns()]);
        vec![visible.outer_sum(&weighted), visible_gradient, weighted.sum_axis(0)]
    }

    fn validates_exactly(&self) -> bool {
        self.enumeration_terms() <= VALIDATION_TERMS
    }

    /// −Σᵢ ln p(vᵢ | the other units) for each row, estimated from evenly spaced units.
    fn negative_pseudo_likelihood(&self, visible: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (rows, width) = (visible.rows(), self.config.width);
        let (flips, offsets) = (FLIPS.min(width), context.uniform(1));
        let inputs = self.up(visible, Activation::Identity);
        let before = inputs.softplus().sum_each_row();
        let total = (0..flips).fold(Var::zeros([rows]), |total, flip| {
            let unit = |offset: &T| {
                ((flip as f64 + offset.widen()) * width as f64 / flips as f64) as usize
            };
            let units: std::sync::Arc<[usize]> = offsets.values().iter().map(unit).collect();
            let change = Var::from_fn([rows], |row| {
                1.0 - 2.0 * visible.values()[row * width + units[row]].widen()
            });
            let moved =
                &inputs + self.weights.coupling.select(0, &units) * change.reshape([rows, 1]);
            let gain = self.weights.visible_bias.select(0, &units) * change
                + moved.softplus().sum_each_row()
                - &before;
            total + gain.softplus()
        });
        total * (width as f64 / flips as f64)
    }
}

impl<T: Real> Trainable<T> for Rbm<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let (data, mut context) = step.batch();
        let persistent = self.config.train == RbmTraining::Pcd;
        // Chains are kept as hidden states, which the last step had to compute anyway.
        let chains = step
            .carried("chains")
            .pop()
            .filter(|chains| chains.shape()[1..] == [self.config.hidden]);
        let chains = chains.unwrap_or_else(|| context.bernoulli(&self.hidden_probabilities(&data)));
        let context = &mut step.context(chains.rows());
        let first = context.bernoulli(&self.visible_probabilities(&chains));
        let fantasies = (1..self.config.k).fold(first, |visible, _| self.gibbs(&visible, context));

        let visible = Var::concat(&[&data, &fantasies], 0);
        let hidden = self.hidden_probabilities(&visible);
        if persistent {
            step.carried("chains")
                .push(context.bernoulli(&hidden.slice(0, data.rows()..hidden.rows())));
        }
        let gradient = Self::contrast(&visible, &hidden, data.rows());
        step.report("moment gap", gradient[1].square().mean().item().sqrt());
        step.descend(Phase::new("contrast"), self, gradient)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        if self.validates_exactly() {
            return Ok(self.estimate(data, Effort { samples: None, seed })?.nll());
        }
        self.domain().mean_over(data, self.batch_rows(), seed, |x, context| {
            self.negative_pseudo_likelihood(x, context)
        })
    }

    fn validation_name(&self) -> &'static str {
        if self.validates_exactly() { "NLL" } else { "pseudo-NLL" }
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(1e-3).momentum(0.0).validate_every(1000)
    }

    /// Starts the visible biases, and the base of annealing, at the data's smoothed base rates.
    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        let counts = self.domain().map_batches(data, 1024, seed, |x, _| x.sum_axis(0))?;
        let ones =
            counts.iter().fold(Var::full([self.config.width], 1.0), |sum, count| sum + count);
        self.weights.base.0 = (&ones / (data.rows() as f64 + 2.0 - &ones)).ln();
        self.weights.visible_bias.0 = self.weights.base.0.clone();
        self.normaliser.0.values_mut().fill(T::zero());
        Ok(())
    }

    fn finish(&mut self, seed: u64, deadline: Option<Instant>) {
        self.store_log_z(seed, deadline)
            .expect("the settings were checked when the model was built");
    }

    fn finishing_share(&self) -> f64 {
        if self.validates_exactly() { 0.0 } else { 0.1 }
    }
}

#[cfg(test)]
mod tests {
    use dgm_core::{Config, Module, Rng, laws};

    use super::*;
    use crate::RbmConfig;

    fn rbm_and_rows() -> (Rbm<f64>, Var<f64>) {
        let rng = &mut Rng::seeded(0);
        let mut rbm = RbmConfig::new(5).hidden(3).build_as(rng).unwrap();
        laws::randomise(&mut rbm, 1.0, rng);
        (rbm, Context::new(7, rng).bernoulli(&Var::full([5], 0.5)))
    }

    #[test]
    fn the_statistics_are_the_gradient_of_the_free_energy() {
        let (mut rbm, visible) = rbm_and_rows();
        let statistics = Rbm::contrast(&visible, &rbm.hidden_probabilities(&visible), 3);
        rbm.parameters_mut().into_iter().for_each(|parameter| *parameter = parameter.traced());
        let energy = rbm.free_energy(&visible);
        let gradients = (energy.slice(0, 0..3).mean() - energy.slice(0, 3..7).mean())
            .gradients(&rbm.parameters());
        for (found, expected) in statistics.iter().zip(gradients) {
            laws::agree("statistics", found.values(), expected.values(), 1e-12).unwrap();
        }
    }

    #[test]
    fn the_pseudo_likelihood_is_that_of_flipping_each_unit() {
        let (rbm, visible) = rbm_and_rows();
        let expected = (0..5).fold(Var::zeros([7]), |sum, unit| {
            let flipped =
                &visible + visible.affine(-2.0, 1.0) * Var::from_fn([5], |i| f64::from(i == unit));
            sum + (rbm.free_energy(&visible) - rbm.free_energy(&flipped)).softplus()
        });
        let found = rbm.negative_pseudo_likelihood(&visible, &mut Context::at(0, 0..7));
        laws::agree("pseudo-likelihood", found.values(), expected.values(), 1e-12).unwrap();
    }
}
