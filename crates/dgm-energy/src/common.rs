//! Checks, defaults and small sums that several models share.

use dgm_core::{Dataset, Domain, Error, Real, Result, Support, TrainSettings, Var};

use crate::partition::check_annealing;

pub fn check_chains(
    k: usize,
    [chains, temperatures]: [usize; 2],
    sample_steps: usize,
) -> Result<()> {
    Error::require_count("k", k)?;
    Error::require_count("sample_steps", sample_steps)?;
    check_annealing("chains", chains, temperatures)
}

pub fn check_layers(support: Support, hidden: &[usize], least: usize) -> Result<()> {
    Error::require(
        matches!(support, Support::BINARY | Support::Unit),
        "support",
        support,
        "bits, or numbers from 0 to 1",
    )?;
    let expected = format_args!("a list of {least} to 64 sizes");
    Error::require(
        (least..=64).contains(&hidden.len()),
        "hidden",
        format_args!("{hidden:?}"),
        expected,
    )
}

pub fn require_bits(support: Support) -> Result<()> {
    match support {
        Support::BINARY => Ok(()),
        _ => Err(Error::Unsupported(
            "binary units give grey levels no likelihood; train on bits, as with --binarize".into(),
        )),
    }
}

/// Momentum would carry the weights further from where the chains have settled.
pub fn contrastive_settings() -> TrainSettings {
    TrainSettings::new().learning_rate(5e-3).momentum(0.0).weight_decay(0.01).validate_every(1000)
}

/// Clamped chains mix far sooner than free ones.
pub fn filling_sweeps(sample_steps: usize) -> usize {
    (sample_steps / 20).max(20)
}

/// The entropy of independent bits with these means, for each row.
pub fn entropy<T: Real>(means: &Var<T>) -> Var<T> {
    let term = |share: &Var<T>| share * (share + 1e-30).ln();
    -(term(means) + term(&(1.0 - means))).sum_each_row()
}

/// Of each column. A constant one is given a small deviation.
pub fn mean_and_std<T: Real>(
    domain: Domain,
    data: &dyn Dataset<T>,
    seed: u64,
) -> Result<(Var<T>, Var<T>)> {
    let mean = domain.column_means(data, seed, |x, _| x.clone())?;
    let variance = domain.column_means(data, seed, |x, _| (x - &mean).square())?;
    Ok((mean, (variance + 1e-12).sqrt()))
}
