//! Rows with gaps, as a model sees them.

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Context, Dataset, Var};
use dgm_data::Gapped;

use super::cells::{Cells, check_cells};
use super::{Encoded, Pipeline, Purpose};
use crate::Result;

/// Encoded rows, with NaN in the gaps.
pub(crate) struct Masked<'a> {
    encoded: Encoded<'a>,
    /// In the columns that are not given.
    gaps: Array2<bool>,
    /// Which of those columns the model sees.
    seen: Vec<usize>,
}

impl<'a> Masked<'a> {
    pub fn new(pipeline: &'a Pipeline, rows: &'a Gapped, seed: u64) -> Result<Self> {
        let (data, mut gaps) = (rows.zeroed(), rows.gaps_in(pipeline.whole_schema())?);
        if let Cells::Binarized { .. } = pipeline.cells {
            // Its bits would be on the wrong scale among grey levels.
            let advice = "a model fitted with --binarize fills in only rows of 0 and 1";
            check_cells(data, |value| value == 0.0 || value == 1.0, advice)?;
        }
        if let Some(givens) = &pipeline.givens {
            if let Some(((row, given), _)) =
                gaps.select(Axis(1), givens.places()).indexed_iter().find(|(_, gap)| **gap)
            {
                let name = &givens.names()[given];
                return Err(data
                    .error(format!(
                        "row {} has no `{name}`, which the model is conditioned on",
                        row + 1
                    ))
                    .into());
            }
            gaps = gaps.select(Axis(1), &givens.modelled_places());
        }
        let encoded = pipeline.encode(data, Purpose::Scoring { seed, draw: 0 })?;
        encoded.require_labels("--labels or --label")?;
        let is_seen = |&place: &usize| !matches!(&pipeline.cells, Cells::Reals(columns) if !columns[place].is_modelled());
        Ok(Self { encoded, seen: (0..gaps.ncols()).filter(is_seen).collect(), gaps })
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
            for (cell, &place) in
                cells.iter_mut().zip(&self.seen).filter(|(_, place)| self.gaps[[row, **place]])
            {
                *cell = self.in_gap(row, place);
            }
        }
        batch
    }
}
