//! Training the RBM from statistics, with no tape.

use std::time::Instant;

use dgm_core::train::{Phase, Step};
use dgm_core::{Dataset, Model, Real, Result, TrainSettings, Trainable, Var};

use super::{Rbm, RbmTraining};

/// Validation uses the exact likelihood when Z has at most this many terms.
const VALIDATION_TERMS: f64 = 3e7;
/// Otherwise it uses AIS with these chains and temperatures, about a quarter of the work of the steps
/// between validations. The pseudo-likelihood is cheaper, but goes on improving while chains stop
/// mixing and the likelihood collapses.
const VALIDATION_ANNEALING: [usize; 2] = [64, 800];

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
        let [chains, temperatures] = VALIDATION_ANNEALING;
        let log_z = if self.validates_exactly() {
            self.exact_log_z()
        } else {
            self.annealed_log_z(chains, temperatures, seed)
        };
        Ok(log_z?.value
            + self.domain().mean_over(data, self.batch_rows(), seed, |x, _| self.free_energy(x))?)
    }

    fn validation_name(&self) -> &'static str {
        if self.validates_exactly() { "NLL" } else { "estimated NLL" }
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .learning_rate(1e-3)
            .momentum(0.0)
            .weight_decay(0.01)
            .validate_every(1000)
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
    use dgm_core::{Config, Context, Module, Rng, laws};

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
}
