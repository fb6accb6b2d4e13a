//! Whether a model uses its code.

use dgm_core::train::Diagnosis;
use dgm_core::{Context, Dataset, Model, Real, Result, Var};

/// A unit is active if its posterior mean has a greater variance than this over the data (Burda, Grosse
/// and Salakhutdinov, 2016).
const ACTIVE: f64 = 0.01;

/// How many columns of `means`, which gives the posterior means for a batch, are active.
pub fn active_units<T: Real>(
    model: &impl Model<T>,
    data: &dyn Dataset<T>,
    means: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
) -> Result<usize> {
    let moments = model.domain().column_means(data, 0, |x, context| {
        let means = means(x, context);
        Var::concat(&[&means, &means.square()], 1)
    })?;
    let (mean, square) = moments.split_columns(moments.columns() / 2);
    Ok((square - mean.square())
        .values()
        .iter()
        .filter(|variance| variance.widen() > ACTIVE)
        .count())
}

/// Reports the count, and a collapse if it is zero.
pub fn with_active_units(diagnosis: Diagnosis, active: usize, rows: usize) -> Diagnosis {
    let collapse = "the posterior has collapsed: no latent unit depends on the row, so the decoder ignores the code; \
        unless the columns are independent, try more `kl_warmup`, some `free_bits` or a smaller `beta`";
    diagnosis.figure("active units", active as f64).warn_if(active == 0 && rows > 1, collapse)
}
