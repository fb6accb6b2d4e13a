//! Checks, defaults and small sums that several models share.

use dgm_core::range::Where;
use dgm_core::train::Step;
use dgm_core::{Dataset, Domain, Error, Real, Result, Support, TrainSettings, Var};

pub const BITS_OR_UNIT: Where<Support> =
    Where(|all| matches!(*all, Support::BINARY | Support::Unit), "bits, or numbers from 0 to 1");

pub fn require_bits(support: Support) -> Result<()> {
    if support == Support::BINARY { Ok(()) } else { Err(Error::NeedsBits) }
}

/// Momentum would carry the weights further from where the chains have settled.
pub fn contrastive_settings() -> TrainSettings {
    TrainSettings::new().learning_rate(5e-3).momentum(0.0).weight_decay(0.01).validate_every(1000)
}

/// Takes the chains that the last step left, if there are any and they have this many `units`.
pub fn kept_chains<T: Real>(step: &mut Step<T>, units: usize) -> Option<Var<T>> {
    step.carried("chains").pop().filter(|chains| chains.shape()[1..] == [units])
}

/// Clamped chains mix far sooner than free ones.
pub fn imputation_sweeps(sample_steps: usize) -> usize {
    (sample_steps / 20).max(20)
}

/// The entropy of independent bits with these means, for each row.
pub fn entropy<T: Real>(means: &Var<T>) -> Var<T> {
    let term = |share: &Var<T>| share * (share + 1e-30).ln();
    -(term(means) + term(&(1.0 - means))).sum_each_row()
}

/// The mean and standard deviation of each column. A constant one is given a small deviation.
pub fn mean_and_std<T: Real>(
    domain: Domain,
    data: &dyn Dataset<T>,
    seed: u64,
) -> Result<(Var<T>, Var<T>)> {
    let mean = domain.column_means(data, seed, |x, _| x.clone())?;
    let variance = domain.column_means(data, seed, |x, _| (x - &mean).square())?;
    Ok((mean, (variance + 1e-12).sqrt()))
}
