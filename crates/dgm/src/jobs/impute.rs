//! Filling in gaps.

use dgm_core::Rng;
use dgm_data::Data;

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
        let new =
            pipeline.codec().impute(pipeline, &self.model, &shown, self.manifest.seed, rng)?;
        let mut values = rows.to_array();
        for (new, place) in new
            .columns()
            .into_iter()
            .zip(pipeline.modelled_places())
            .filter(|&(_, place)| rows.schema().columns[place].notation.has_values())
        {
            values.column_mut(place).zip_mut_with(&new, |value, &new| {
                *value = if value.is_nan() { new } else { *value }
            });
        }
        Ok(rows.with_values(values)?)
    }
}
