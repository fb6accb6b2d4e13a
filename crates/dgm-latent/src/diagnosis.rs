//! Whether a model uses its code.

use dgm_core::train::Diagnosis;
use dgm_core::{Context, Dataset, Model, Real, Result, Var};

/// A unit is active if its posterior mean has a greater variance than this over the data (Burda, Grosse
/// and Salakhutdinov, 2016).
const ACTIVE: f64 = 0.01;

/// The means over the data of the first two columns of `parts`, which are the reconstruction loss and the KL.
pub fn of_bound<T: Real>(
    model: &impl Model<T>,
    data: &dyn Dataset<T>,
    parts: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
) -> Result<Diagnosis> {
    let means = model.domain().column_means(data, 0, parts)?;
    let [reconstruction, kl] = [0, 1].map(|part| means.values()[part].widen());
    Ok(Diagnosis::default().figure("reconstruction", reconstruction).figure("kl", kl))
}

/// What to try against a collapse, for a model that has these settings.
pub const LIGHTER_KL: &str = "more `kl_warmup`, some `free_bits` or a smaller `beta`";

/// Adds how many columns of `means`, which gives the posterior means for a batch, are active. If none is, it warns with the `advice`.
pub fn with_active_units<T: Real>(
    diagnosis: Diagnosis,
    model: &impl Model<T>,
    data: &dyn Dataset<T>,
    advice: &str,
    means: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
) -> Result<Diagnosis> {
    let moments = model.domain().column_means(data, 0, |x, context| {
        let means = means(x, context);
        Var::concat(&[&means, &means.square()], 1)
    })?;
    let (mean, square) = moments.split_columns(moments.columns() / 2);
    let variances = square - mean.square();
    let active = variances.values().iter().filter(|variance| variance.widen() > ACTIVE).count();
    let collapse = format!(
        "the posterior has collapsed: no latent unit depends on the row, so the decoder ignores the code; \
        unless the columns are independent, train for longer, or try {advice}"
    );
    let diagnosis = diagnosis.figure("active units", active as f64);
    Ok(diagnosis.warn_if(active == 0 && data.rows() > 1, collapse))
}
