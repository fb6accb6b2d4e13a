//! Neal, "Annealed importance sampling" (2001), forwards and backwards.

use std::ops::RangeInclusive;

use dgm_core::range::{COUNT, Range};
use dgm_core::{Context, Real, Result, Var};

use super::LogZ;

/// A standard error takes at least two chains.
pub const CHAINS: RangeInclusive<usize> = 2..=*COUNT.end();

/// Checks an effort that a caller asks for.
pub fn check_annealing(chains: usize, temperatures: usize) -> Result<()> {
    CHAINS.check("samples", &chains)?;
    COUNT.check("temperatures", &temperatures)
}

/// Unnormalised distributions p*(·; β) that lead from a simple base, at β = 0, to a model, at β = 1.
pub trait Path<T: Real>: Sync {
    /// A batch of chains, with whatever is worth keeping about where they are.
    type Chains;

    /// ln Z of the base.
    fn base_log_z(&self) -> f64;

    /// Exact draws from the base.
    fn start(&self, context: &mut Context<T>) -> Var<T>;

    /// Chains at these states.
    fn enter(&self, states: Var<T>) -> Self::Chains;

    /// ln p*(·; to) − ln p*(·; from) for each chain.
    fn log_ratio(&self, chains: &Self::Chains, from: f64, to: f64) -> Var<T>;

    /// The states after a move that leaves p(·; β) as it is.
    fn sweep(&self, chains: &Self::Chains, beta: f64, context: &mut Context<T>) -> Var<T>;

    /// The chains after such a move.
    fn advance(&self, chains: &Self::Chains, beta: f64, context: &mut Context<T>) -> Self::Chains {
        self.enter(self.sweep(chains, beta, context))
    }

    /// How much work [`exact`](Self::exact) is, in evaluations of a softplus or the like.
    fn terms(&self) -> f64;

    /// ln Z of the model.
    fn exact(&self) -> LogZ;

    /// The logarithm of an unbiased estimate of Z, from each of the context's rows.
    fn forward(&self, temperatures: usize, context: &mut Context<T>) -> Vec<f64> {
        let (mut chains, mut log_weights) =
            (self.enter(self.start(context)), vec![self.base_log_z(); context.rows()]);
        for [from, to] in steps(temperatures) {
            add(&mut log_weights, &self.log_ratio(&chains, from, to));
            chains = self.advance(&chains, to, context);
        }
        log_weights
    }

    /// Minus the logarithm of an unbiased estimate of 1/Z, from each of `starts`, if they are samples.
    fn backward(&self, starts: &Var<T>, temperatures: usize, context: &mut Context<T>) -> Vec<f64> {
        let (mut chains, mut log_weights) =
            (self.enter(starts.clone()), vec![self.base_log_z(); starts.rows()]);
        for [from, to] in steps(temperatures).rev() {
            chains = self.advance(&chains, to, context);
            add(&mut log_weights, &self.log_ratio(&chains, from, to));
        }
        log_weights
    }

    /// Samples. Annealing shares chains out among the modes far better than sweeps from noise do. The
    /// last quarter of the sweeps are in the model itself.
    fn draw(&self, sweeps: usize, context: &mut Context<T>) -> Var<T> {
        let chains = (1..sweeps).fold(self.enter(self.start(context)), |chains, sweep| {
            self.advance(&chains, (sweep as f64 / (0.75 * sweeps as f64)).min(1.0), context)
        });
        self.sweep(&chains, 1.0, context)
    }

    /// `x` with draws where `known` is 0. Each sweep must draw those units from their conditional.
    fn impute_batch(
        &self,
        x: &Var<T>,
        known: &Var<T>,
        sweeps: usize,
        context: &mut Context<T>,
    ) -> Var<T> {
        let (kept, free) = (x * known, 1.0 - known);
        (1..=sweeps).fold(&kept + self.start(context) * &free, |states, sweep| {
            let beta = (2.0 * sweep as f64 / sweeps as f64).min(1.0);
            &kept + self.sweep(&self.enter(states), beta, context) * &free
        })
    }
}

fn steps(temperatures: usize) -> impl DoubleEndedIterator<Item = [f64; 2]> {
    (0..temperatures)
        .map(move |step| [step, step + 1].map(|step| step as f64 / temperatures as f64))
}

fn add<T: Real>(totals: &mut [f64], terms: &Var<T>) {
    totals.iter_mut().zip(terms.values()).for_each(|(total, term)| *total += term.widen());
}
