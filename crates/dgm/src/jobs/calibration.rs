//! Scoring the rows that training held out, for p-values.

use std::time::Instant;

use dgm_core::ndarray::{Axis, concatenate};
use dgm_core::{Dataset, Rng};
use dgm_data::Data;
use dgm_table::Calibration;

use super::baseline::HeldOut;
use crate::codec::{Budget, Scores, in_parts};
use crate::{Fitted, Result};

/// The most held-out rows whose scores are kept.
const MOST_ROWS: usize = 2000;
/// With no deadline, they get this share of the training's nominal seconds, or else so many.
const NOMINAL_SHARE: f64 = 0.1;
const LEAST_SECONDS: f64 = 0.5;

impl Fitted {
    /// Scores `valid`, or else the rows of `train` that were set aside. A model that cross-validates gives no
    /// likelihood of them, as only one of its members has not seen each.
    pub(super) fn calibrate(
        &self,
        train: &Data,
        valid: Option<&Data>,
        deadline: Option<Instant>,
    ) -> Result<(Calibration, Option<HeldOut>)> {
        let (pipeline, data) = (&self.manifest.pipeline, valid.unwrap_or(train));
        let codec = pipeline.codec();
        if let Some(scores) =
            codec.cross_validate(&self.model, &self.for_scoring(train)?, MOST_ROWS, deadline)?
        {
            return Ok((Calibration::new(scores.view()), None));
        }
        let state = self.training.as_ref().expect("the model has just been trained");
        let mut encoded = self.for_scoring(data)?;
        if let Some(count) = self.manifest.labelled.filter(|_| valid.is_none()) {
            encoded.keep_labels(count, self.manifest.seed)?;
        }
        // A model that takes few rows at once is slow to score them.
        let most = (8 * self.model.batch_rows()).clamp(100, MOST_ROWS);
        let mut rows = match valid {
            Some(_) => Rng::seeded(0).choose(most, encoded.rows()),
            None => state.held_out(&encoded).take(most).collect(),
        };
        let parts = if pipeline.rows_are_independent() {
            let seconds = (NOMINAL_SHARE * state.nominal_seconds()).max(LEAST_SECONDS);
            let budget = deadline.map_or(Budget::Nominal(seconds), Budget::Until);
            in_parts(&rows, budget, |rows| self.scores(&codec.select(data, rows)?, None))?
        } else {
            let mut all = self.score(data, None)?;
            all.log_prob = all.log_prob.select(Axis(0), &rows);
            vec![Scores::from(all)]
        };
        let scores = Vec::from_iter(parts.iter().map(|part| part.anomaly.view()));
        let calibration =
            Calibration::new(concatenate(Axis(0), &scores).unwrap_or_default().view());
        let held_out = parts.first().map(|first| {
            let mut likelihood = first.likelihood.clone();
            likelihood.log_prob =
                parts.iter().flat_map(|part| &part.likelihood.log_prob).copied().collect();
            rows.truncate(likelihood.log_prob.len());
            HeldOut { rows, likelihood }
        });
        Ok((calibration, held_out))
    }
}
