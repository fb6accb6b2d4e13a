//! Fitting a flow to a density that is known up to a constant, with no data (Rezende and Mohamed, 2015).

use dgm_core::train::{History, Loss, Phase, Step};
use dgm_core::{
    Context, Dataset, Domain, Error, Model, Real, Result, Rng, Support, TrainSettings, Trainable,
    Trainer, Var, module,
};

use crate::Flow;

/// Draws in an epoch, of which a tenth are for validation.
const DRAWS: usize = 20_000;

impl<T: Real, C: Send + Sync> Flow<T, C> {
    /// Fits this flow q to p(x) = p̃(x) / Z by minimising the reverse divergence,
    ///
    /// E_q[ln q(x) − ln p̃(x)] = KL(q ‖ p) − ln Z.
    ///
    /// `log_target` is ln p̃, from `[n, d]` to `[n]`, written with differentiable ops. The history's
    /// losses are that quantity, so minus the best is about a lower bound on ln Z. An epoch is 18,000
    /// fresh draws. Only sampling is used, so choose a flow for which that is the quick direction.
    ///
    /// The reverse divergence does not mind a missed mode: q may cover only some of them.
    pub fn fit_unnormalised(
        &mut self,
        log_target: impl Fn(&Var<T>) -> Var<T> + Send + Sync,
        trainer: Trainer<T>,
        rng: &mut Rng,
    ) -> Result<History> {
        let conditions = self.domain().conditions;
        let expected = "0 to fit an unnormalised density";
        Error::require(conditions == 0, "conditions", conditions, expected)?;
        trainer.fit(&mut Approximation { flow: self, log_target }, &NoData, rng)
    }
}

struct Approximation<'a, T: Real, C, F> {
    flow: &'a mut Flow<T, C>,
    log_target: F,
}
module!(@impl [T: Real, C: Send + Sync, F: Send + Sync] T, Approximation<'_, T, C, F>, flow: "");

/// Rows of no features, which bring only their noise.
struct NoData;

impl<T: Real> Dataset<T> for NoData {
    fn rows(&self) -> usize {
        DRAWS
    }

    fn batch(&self, indices: &[usize], _: &mut Context<T>) -> Var<T> {
        Var::zeros([indices.len(), 0])
    }
}

impl<T: Real, C: Send + Sync, F: Fn(&Var<T>) -> Var<T>> Approximation<'_, T, C, F> {
    fn divergence(&self, context: &mut Context<T>) -> Var<T> {
        let (x, log_density) = self.flow.draw_with_log_density(context);
        log_density - (self.log_target)(&x).reshape([x.rows()])
    }
}

impl<T: Real, C: Send + Sync, F: Send + Sync> Model<T> for Approximation<'_, T, C, F> {
    fn domain(&self) -> Domain {
        Domain::new(0, Support::Real)
    }
}

impl<T: Real, C: Send + Sync, F: Fn(&Var<T>) -> Var<T> + Send + Sync> Trainable<T>
    for Approximation<'_, T, C, F>
{
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let phase = Phase::new("divergence").independent_rows(self.flow.passes_per_row());
        let loss = |all: &Self, _: &Var<T>, context: &mut _| Loss::mean(&all.divergence(context));
        step.minimise(phase, self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        self.domain()
            .mean_over(data, self.flow.batch_rows(), seed, |_, context| self.divergence(context))
    }

    fn validation_name(&self) -> &'static str {
        "KL − ln Z"
    }

    fn train_settings(&self) -> TrainSettings {
        // Fresh draws cannot be overfitted.
        self.flow.train_settings().learning_rate(3e-3).weight_decay(0.0)
    }
}
