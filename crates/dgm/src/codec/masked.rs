//! Imputing through a model's own rows.

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Context, Dataset, Rng, Var};
use dgm_data::Data;

use super::{AnyModel, Encoded, Pipeline, Purpose};
use crate::{Remedy, Result};

/// Encoded rows, with NaN for what is missing.
struct Masked<'a> {
    encoded: Encoded<'a>,
    /// Of the columns that are not conditions.
    missing: Array2<bool>,
}

pub(super) fn impute(
    pipeline: &Pipeline,
    model: &AnyModel,
    rows: &Data,
    seed: u64,
    rng: Option<&mut Rng>,
) -> Result<Array2<f64>> {
    let model = model.imputer().expect("a model that imputes");
    pipeline.conditions.iter().try_for_each(|conditions| conditions.values(rows).map(drop))?;
    let zeroed = rows.to_array().mapv_into(|value| if value.is_nan() { 0.0 } else { value });
    let zeroed = rows.with_values(zeroed)?;
    let encoded = pipeline.encode(&zeroed, Purpose::Imputing { seed })?;
    encoded.require_labels(Remedy::Labels)?;
    let missing = rows.as_array().select(Axis(1), &pipeline.modelled_places()).is_nan();
    let masked = Masked { encoded, missing };
    let values = match rng {
        Some(rng) => model.impute_at_random(&masked, rng)?,
        None => model.impute(&masked)?,
    };
    Ok(pipeline.decode(&values)?.to_array())
}

impl Dataset<f32> for Masked<'_> {
    fn rows(&self) -> usize {
        self.encoded.rows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context) -> Var {
        let Self { encoded, missing } = self;
        let mut batch = encoded.codec.encode(encoded, indices, &mut context.clone());
        encoded.set_condition(indices, context);
        let width = batch.columns();
        for (features, &row) in batch.values_mut().chunks_exact_mut(width).zip(indices) {
            encoded.codec.mask(encoded, row, missing.row(row), features);
        }
        batch
    }
}
