//! Validating a model that can only sample.

use dgm_core::train::Diagnosis;
use dgm_core::{Context, Dataset, Mmd, Neighbours, Real, Rng, Sample, Var, map_ranges};

pub(crate) const NAME: &str = "MMD²";
/// Real rows, and samples, in a comparison.
const ROWS: usize = 1000;
/// With more samples than this for each real row, the noise is nearly all that of the rows.
const MOST_COPIES: usize = 5;
/// Two more than usual, to see how tight small modes are.
const KERNEL_TERMS: u8 = 7;
/// A row is covered if a sample is as near as one of this many other rows: enough to span much of a small mode.
const NEIGHBOURS: usize = 25;
const LEAST_COVERAGE: f64 = 0.8;

/// Some rows of `data`, and samples with the same conditions and labels. Each has its condition beside it, and its
/// label as one of `classes`.
fn rows_and_samples<T: Real>(
    model: &impl Sample<T>,
    data: &dyn Dataset<T>,
    classes: usize,
    seed: u64,
) -> [Var<T>; 2] {
    let described = |x: &Var<T>, context: &Context<T>| {
        Var::concat(&[&context.beside_condition(x), &context.one_hot_labels(classes)], 1)
    };
    let rng = &mut Rng::seeded(seed);
    let rows = rng.choose(ROWS, data.rows());
    let context = &mut Context::new(rows.len(), rng);
    let real = data.batch(&rows, context);
    let copies = context.repeated((ROWS / rows.len()).min(MOST_COPIES));
    let samples = map_ranges(copies.rows(), model.batch_rows(), |part| {
        let context = &mut copies.select(&Vec::from_iter(part));
        let drawn = model.draw(context);
        described(&drawn, context)
    });
    [described(&real, context), Var::concat_all(samples, 0)]
}

pub(crate) fn loss<T: Real>(
    model: &impl Sample<T>,
    data: &dyn Dataset<T>,
    classes: usize,
    seed: u64,
) -> f64 {
    let [real, samples] = rows_and_samples(model, data, classes, seed);
    Mmd::scaled_to(&real).terms(KERNEL_TERMS).squared(&real, &samples).item()
}

/// `advice` is what to try if modes have collapsed.
pub(crate) fn diagnose<T: Real>(
    model: &impl Sample<T>,
    data: &dyn Dataset<T>,
    advice: &str,
) -> Diagnosis {
    let [real, samples] = rows_and_samples(model, data, 0, 0);
    let coverage = Neighbours::new(&real)
        .coverage(&samples.slice(0, 0..real.rows()), NEIGHBOURS.min(real.rows() / 8).max(1));
    let warning = format!(
        "modes have collapsed, or were never found: {:.0}% of the validation rows have no sample near them; train for longer, or {advice}",
        100.0 * (1.0 - coverage)
    );
    Diagnosis::default()
        .figure("coverage", coverage)
        .warn_if(real.rows() > 2 * NEIGHBOURS && coverage < LEAST_COVERAGE, warning)
}
