//! Filling in gaps.

use dgm_ar::Gaps;
use dgm_core::Rng;
use dgm_core::ndarray::Array2;
use dgm_data::Data;

use crate::pipeline::Masked;
use crate::{Fitted, Result};

impl Fitted {
    /// The rows, in the model's columns, with the best guess in each gap: the mean of a number, or the most probable
    /// category. A `table` leaves a gap where the other cells show that there is no value.
    pub fn impute(&self, rows: &Data) -> Result<Data> {
        self.fill(rows, None)
    }

    /// The same, with each row's gaps drawn jointly from the model.
    pub fn impute_at_random(&self, rows: &Data, rng: &mut Rng) -> Result<Data> {
        self.fill(rows, Some(rng))
    }

    fn fill(&self, rows: &Data, rng: Option<&mut Rng>) -> Result<Data> {
        if !self.entry.can.contains(&"impute") {
            return Err(self.cannot("impute", "fill in cells"));
        }
        let (pipeline, rows) = (&self.manifest.pipeline, rows.matching(self.schema())?);
        // The model sees rare values pooled, but the rows keep them.
        let shown = pipeline.present(&rows)?;
        let (new, places): (Array2<f64>, _) = if let Some((table, modelled)) = self.table() {
            let values = modelled.gather(&shown);
            let values = match rng {
                Some(rng) => table.complete(values.view(), Gaps::OnlyIfMeant, rng)?,
                None => table.impute(values.view())?,
            };
            (modelled.scatter(values.view(), rows.schema()), Vec::from_iter(0..rows.width()))
        } else {
            let model = self.model.as_imputer().expect("a model that lists `impute`");
            let zeroed = shown.with_values(
                shown.to_array().mapv_into(|value| if value.is_nan() { 0.0 } else { value }),
            )?;
            let masked = Masked::new(pipeline, &shown, &zeroed, self.manifest.seed)?;
            let values = match rng {
                Some(rng) => model.impute_at_random(&masked, rng)?,
                None => model.impute(&masked)?,
            };
            (pipeline.decode(&values)?.to_array(), pipeline.places_not_given())
        };
        let mut values = rows.to_array();
        for (new, place) in new
            .columns()
            .into_iter()
            .zip(places)
            .filter(|&(_, place)| rows.schema().columns[place].notation.has_values())
        {
            values.column_mut(place).zip_mut_with(&new, |value, &new| {
                *value = if value.is_nan() { new } else { *value }
            });
        }
        Ok(rows.with_values(values)?)
    }
}
