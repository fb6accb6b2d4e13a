//! Filling the gaps of steps from those around them, and those of heads from their other cells.

use dgm_ar::Prediction;
use dgm_core::ndarray::{Array2, Axis};
use dgm_data::{Data, Result};

use super::rows::Summed;
use super::{Hierarchical, PART};
use crate::Filling;

/// Sweeps of a best guess, and of a draw. Each fills the even steps given the odd ones, and then the odd ones.
const SWEEPS: [usize; 2] = [3, 8];

impl Hierarchical<'_> {
    /// The values of `data` with their gaps filled, as by [`Tabular::impute`](crate::Tabular::impute).
    ///
    /// A step's gaps start from the steps around them, and are then filled again in a few sweeps, each given its
    /// neighbours as they stand: Gibbs sampling for a draw, and iterated conditional means for a best guess. A missing
    /// time lies evenly between its neighbours'. Of linked tables, only the parents are filled.
    pub fn impute(&self, data: &Data, mut how: Filling) -> Result<Array2<f64>> {
        let mut levels = self.hierarchy.levels(data)?;
        if let Some(tabular) = self.heads(levels.heads.schema()) {
            levels.heads = levels.heads.with_values(tabular.impute(&levels.heads, how.again()))?;
        }
        if self.hierarchy.is_linked() {
            return Ok(levels
                .heads
                .as_array()
                .slice_axis(Axis(1), (..data.width()).into())
                .to_owned());
        }
        let (mut summed, mut values) = (self.summed(&levels, 0), data.to_array());
        self.sweep(&mut summed, how)?;
        let (steps, rows) = (summed.steps, &summed.rows);
        for (head, span) in rows.grouping.spans().enumerate() {
            let mut offset = steps.clock.as_ref().map_or(0.0, |clock| clock.offsets[0]);
            for step in span {
                let mut row = values.row_mut(rows.grouping.rows[step]);
                self.hierarchy
                    .given()
                    .iter()
                    .for_each(|&place| row[place] = levels.heads.cell(head, place));
                steps
                    .places
                    .iter()
                    .zip(rows.seen().row(step))
                    .for_each(|(&place, &cell)| row[place] = cell);
                if let Some((clock, row)) = steps.clock.as_ref().zip(row.as_slice_mut()) {
                    offset = clock.offset_in(row, offset, data.schema()).unwrap_or(offset);
                    clock.fill(row, offset, data.schema());
                }
            }
        }
        Ok(values)
    }

    /// Leaves the steps [seen](super::rows::StepRows::seen) with their gaps filled.
    fn sweep(&self, summed: &mut Summed, mut how: Filling) -> Result<()> {
        let (steps, rows) = (summed.steps, &mut summed.rows);
        (0..steps.places.len()).for_each(|own| rows.interpolate(own, steps.is_smooth(own)));
        if let Some((time, filled)) = steps.layout.stepping().time.zip(rows.filled.as_ref()) {
            rows.own.column_mut(time).assign(&filled.column(time));
        }
        let has_gap = |step: &usize| rows.own.row(*step).iter().any(|cell| cell.is_nan());
        let halves = [0, 1]
            .map(|first| Vec::from_iter((first..rows.own.nrows()).step_by(2).filter(has_gap)));
        for half in halves
            .iter()
            .cycle()
            .take(2 * SWEEPS[usize::from(how.draw.is_some())])
            .filter(|half| !half.is_empty())
        {
            summed.refresh();
            for some in half.chunks(PART) {
                let table = summed.rows.table(some.iter().copied(), false, "steps")?;
                let conditions = summed.conditions(some.iter().copied(), true);
                let new = self
                    .steps(0, table.schema())
                    .of_steps(&conditions, true)
                    .impute(&table, how.again());
                let filled = summed.rows.filled.as_mut().expect("steps with gaps");
                for (&step, new) in some.iter().zip(new.outer_iter()) {
                    filled
                        .row_mut(step)
                        .assign(&new.slice_axis(Axis(0), (..steps.places.len()).into()));
                }
            }
        }
        Ok(())
    }

    /// For linked tables, the distribution of each parent's cell at `place`, as by [`Tabular::predict`](crate::Tabular::predict).
    pub fn predict(&self, data: &Data, place: usize, levels: &[f64]) -> Option<Vec<Prediction>> {
        let (heads, schema) =
            (self.hierarchy.levels(data).ok()?.heads, self.hierarchy.head_schema(self.schema));
        Some(
            self.heads(&schema)
                .filter(|_| self.hierarchy.is_linked())?
                .predict(&heads, place, levels),
        )
    }
}
