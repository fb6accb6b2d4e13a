//! Rows with gaps, as a model sees them.

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Context, Dataset, Var};
use dgm_data::Data;

use super::cells::{Cells, check_cells};
use super::{Encoded, Pipeline, Purpose};
use crate::Result;

/// Encoded rows, with NaN in the gaps.
pub(crate) struct Masked<'a> {
    encoded: Encoded<'a>,
    /// In the columns that are not given.
    gaps: Array2<bool>,
    /// For each of the model's cells, which of those columns it stands for.
    sources: Vec<Option<usize>>,
}

impl<'a> Masked<'a> {
    /// `rows` have all the model's columns, and `zeroed` is the same with zero in each gap.
    pub fn new(pipeline: &'a Pipeline, rows: &Data, zeroed: &'a Data, seed: u64) -> Result<Self> {
        if let Cells::Binarized { .. } = pipeline.cells {
            // Its bits would be on the wrong scale among grey levels.
            let advice = "a model fitted with --binarize fills in only rows of 0 and 1";
            check_cells(zeroed, |value| value == 0.0 || value == 1.0, advice)?;
        }
        pipeline.givens.iter().try_for_each(|givens| givens.values(rows).map(drop))?;
        let gaps = rows.as_array().select(Axis(1), &pipeline.places_not_given()).is_nan();
        let mut encoded = pipeline.encode(zeroed, Purpose::Scoring { seed, draw: 0 })?;
        encoded.require_labels("--labels or --label")?;
        encoded.with_gaps = true;
        let sources = match &pipeline.cells {
            Cells::Ranks(ranks) => ranks.sources(),
            Cells::Reals(columns) => {
                (0..columns.len()).filter(|&place| columns[place].is_modelled()).map(Some).collect()
            }
            _ => (0..gaps.ncols()).map(Some).collect(),
        };
        Ok(Self { encoded, sources, gaps })
    }

    /// What the model should see in a gap: nothing, unless a copy of the column has the value.
    fn in_gap(&self, row: usize, place: usize) -> f32 {
        let Cells::Reals(columns) = &self.encoded.pipeline.cells else { return f32::NAN };
        let from_copy = |copy: usize| {
            let (_, sign) = columns[copy]
                .copy_of
                .filter(|&(original, _)| original == place && !self.gaps[[row, copy]])?;
            let mut values = vec![0.0; columns.len()];
            self.encoded.data.copy_row(row, &mut values);
            Some(sign as f32 * columns[copy].encode(values[copy], 0.0))
        };
        (place..columns.len()).find_map(from_copy).unwrap_or(f32::NAN)
    }
}

impl Dataset<f32> for Masked<'_> {
    fn rows(&self) -> usize {
        self.encoded.rows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context) -> Var {
        let mut batch = self.encoded.cells(indices, &mut context.clone());
        self.encoded.set_condition(indices, context);
        for (mut cells, &row) in batch.matrix_mut().outer_iter_mut().zip(indices) {
            for (cell, source) in cells.iter_mut().zip(&self.sources) {
                if let Some(place) = source.filter(|&place| self.gaps[[row, place]]) {
                    *cell = self.in_gap(row, place);
                }
            }
        }
        batch
    }
}
