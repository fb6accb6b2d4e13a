//! Drawing a model's rows.

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::range::Range;
use dgm_core::{Context, Given, Rng};

use super::{AnyModel, Pipeline};
use crate::{Error, Remedy, Result};

/// A request for new rows.
pub(crate) struct Draw<'a> {
    /// What each row is conditioned on, as the model sees it.
    pub conditions: Array2<f32>,
    /// Columns other than those, each with the text that all its cells must have.
    pub cells: &'a [&'a (String, String)],
    /// The scale of the noise, for a model with normal codes.
    pub temperature: Option<f64>,
    /// It is told the fraction that is done, if the work is slow.
    pub observer: &'a (dyn Fn(f64) + Sync),
}

impl Default for Draw<'_> {
    fn default() -> Self {
        Self {
            conditions: Array2::default((0, 0)),
            cells: &[],
            temperature: None,
            observer: &|_| (),
        }
    }
}

impl Draw<'_> {
    pub(super) fn count(&self) -> usize {
        self.conditions.nrows()
    }

    /// Fails if any cell is given, for a model that draws all of them at once.
    pub fn refuse_cells(&self) -> Result<()> {
        let Some((name, _)) = self.cells.first() else { return Ok(()) };
        let problem = format!(
            "`{name}` is neither the label nor a condition of this model, so it cannot be given; fit `table`, or make it a condition"
        );
        Err(Remedy::Condition(name.clone()).for_fault(Error::Request(problem)))
    }

    /// One of the model's rows for each row of the conditions.
    pub(super) fn rows(
        &self,
        pipeline: &Pipeline,
        model: &AnyModel,
        rng: &mut Rng,
    ) -> Result<Array2<f32>> {
        let count = self.count();
        if let Some((temperature, model)) =
            self.temperature.zip(model.normal_codes()).filter(|_| count > 0)
        {
            (0.0..=10.0).check("temperature", &temperature)?;
            let codes =
                (Context::new(count, rng).normal(model.code_width()) * temperature).to_matrix();
            return Ok(model.decode(&Given::new(&codes, &self.conditions)?)?);
        }
        if let Some((model, sequences)) = model.sequence_sampler().zip(pipeline.sequences) {
            let length = sequences.length.min(count).max(1);
            let steps = model.sequences(count.div_ceil(length), length, rng, self.observer)?;
            return Ok(steps.slice_axis_move(Axis(0), (..count).into()));
        }
        match self.conditions.ncols() {
            0 => Ok(model.sample(count, rng)?),
            _ => Ok(model.sample_given(self.conditions.view(), rng)?),
        }
    }
}
