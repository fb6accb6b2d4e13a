//! Filling in gaps.

use dgm_core::Rng;
use dgm_data::Data;
use dgm_table::Filling;

use crate::{Fitted, Result};

/// The options of [`Fitted::impute_file_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Imputing {
    /// How many random completions to write in place of the best guess, and their seed.
    pub draws: Option<(usize, u64)>,
    /// Whether to fill even the gaps that seem to mean "does not apply".
    pub all: bool,
}

impl Fitted {
    /// The rows, in the model's columns, with the best guess in each gap: the mean of a number, or the most probable
    /// category. A `table` computes a cell that its rules fix, takes a likely value where the mean is unlikely, and
    /// leaves a gap where the other cells show that there is no value.
    pub fn impute(&self, rows: &Data) -> Result<Data> {
        self.impute_with(rows, Filling::default())
    }

    /// The same, with each row's gaps drawn jointly from the model. A `table` draws all the rows from one member of its
    /// ensemble, so that repeated calls differ by the model's own uncertainty too.
    pub fn impute_at_random(&self, rows: &Data, rng: &mut Rng) -> Result<Data> {
        let member = rng.seed() as u16;
        self.impute_with(rows, Filling { all: false, draw: Some((member.into(), rng)) })
    }

    /// Either of those, with the choice of filling every gap.
    pub fn impute_with(&self, rows: &Data, how: Filling) -> Result<Data> {
        if !self.entry.can.contains(&"impute") {
            return Err(self.cannot("impute", "fill in cells"));
        }
        let (pipeline, rows) = (&self.manifest.pipeline, rows.matching(self.schema())?);
        // The model sees rare values pooled, but the rows keep them.
        let shown = pipeline.present(&rows)?;
        let new =
            pipeline.codec().impute(pipeline, &self.model, &shown, self.manifest.seed, how)?;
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
