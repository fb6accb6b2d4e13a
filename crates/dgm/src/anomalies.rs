//! Which rows are odd, and why.

use std::time::Instant;

use dgm_ar::Oddness;
use dgm_core::ndarray::{Array1, Axis, stack};
use dgm_core::{Dataset, Likelihood};
use dgm_data::{Data, Decimals, LabelColumn, Notation, Schema, as_text};

use crate::calibration::{Calibration, MOST_ROWS};
use crate::{Error, Fitted, Result};

/// The options of `dgm score`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scoring {
    /// The effort behind a bound or an estimate; `None` leaves it to the model.
    pub samples: Option<usize>,
    /// Whether to find the column that is most to blame for each row.
    pub explain: bool,
}

/// What a model makes of each row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Anomalies {
    /// As from [`Fitted::score`].
    pub likelihood: Likelihood,
    /// The chance that a fresh row like the training rows is at least as odd. It is NaN if training was cut short.
    pub p_values: Array1<f64>,
    /// If it was asked for, the name of the column whose cell is the most surprising given the others.
    pub blamed: Option<Vec<String>>,
}

impl Anomalies {
    /// The columns `log_prob`, `p_value` and perhaps `blame`.
    pub fn to_data(&self) -> Result<Data> {
        let mut schema = Schema::plain(2, Decimals::Exactly(6)).named(&["log_prob", "p_value"]);
        schema.columns[1] = Notation::from(Decimals::Any).into();
        schema.label_column =
            self.blamed.as_ref().map(|_| LabelColumn { place: 2, name: "blame".into() });
        let short = self.p_values.mapv(|p| format!("{p:.5e}").parse().unwrap_or(p));
        let data = Data::new("scores", schema, stack![Axis(1), self.likelihood.log_prob, short])?;
        let names =
            self.blamed.iter().map(|names| names.iter().map(|name| as_text(name)).collect());
        Ok(names.into_iter().try_fold(data, Data::with_labels)?)
    }
}

fn measures(oddness: &Oddness) -> [f64; 2] {
    [oddness.jointly, oddness.singly]
}

impl Fitted {
    /// The likelihood and the p-value of each row, which depend on that row alone.
    ///
    /// A p-value is the row's rank among rows that were held out of training: by its
    /// [`Oddness`] for a `table`, and by its likelihood for any other model.
    pub fn anomalies(&self, data: &Data, options: Scoring) -> Result<Anomalies> {
        let p_value = |row: &[f64]| {
            self.manifest
                .calibration
                .as_ref()
                .map_or(f64::NAN, |calibration| calibration.p_value(row))
        };
        let Some((table, modelled)) = self.table() else {
            if options.explain {
                return Err(Error::Request(format!(
                    "--explain needs a model that predicts each column from the others; fit `table`, and not `{}`",
                    self.entry.name
                )));
            }
            let likelihood = self.score(data, options.samples)?;
            let p_values = costs(&likelihood, data).iter().map(|cost| p_value(cost)).collect();
            return Ok(Anomalies { likelihood, p_values, blamed: None });
        };
        let data = data.matching(self.schema())?;
        let rows = modelled.gather(&data);
        let scores = table.score(rows.view())?;
        let blame = |surprises: dgm_core::ndarray::ArrayView1<f64>| {
            let worst = (0..surprises.len()).max_by(|&a, &b| surprises[a].total_cmp(&surprises[b]));
            worst
                .filter(|&index| surprises[index] > 0.0)
                .map_or(String::new(), |index| self.schema().name(modelled.places()[index]))
        };
        let surprises = options.explain.then(|| table.surprises(rows.view())).transpose()?;
        Ok(Anomalies {
            likelihood: scores.likelihood,
            p_values: scores.oddness.iter().map(|oddness| p_value(&measures(oddness))).collect(),
            blamed: surprises.map(|surprises| surprises.outer_iter().map(blame).collect()),
        })
    }

    /// Scores rows that training held out: `valid`, or else those of `train` that the trainer set aside.
    pub(crate) fn calibration(
        &self,
        train: &Data,
        valid: Option<&Data>,
        deadline: Option<Instant>,
    ) -> Result<Option<Calibration>> {
        if let Some((table, modelled)) = self.table() {
            let train = train.matching(self.schema())?;
            let rows = modelled.of(&train);
            let oddness = table.oddness_by(&rows, &table.rows(&rows)?.held_out(MOST_ROWS))?;
            return Ok(Some(Calibration::new(&Vec::from_iter(oddness.iter().map(measures)))));
        }
        let (Some(state), true) = (&self.training, self.model.has_likelihood()) else {
            return Ok(None);
        };
        let (pipeline, data) = (&self.manifest.pipeline, valid.unwrap_or(train));
        let mut encoded = self.for_scoring(data)?;
        if let Some(count) = self.manifest.labelled.filter(|_| valid.is_none()) {
            encoded.keep_labels(count, self.manifest.seed)?;
        }
        // A model that takes few rows at once is slow to score them.
        let batch = self.model.batch_rows();
        let most = (8 * batch).clamp(100, MOST_ROWS);
        let mut rows = match valid {
            Some(_) => dgm_core::Rng::seeded(0).choose(most, encoded.rows()),
            None => state.held_out(&encoded).take(most).collect(),
        };
        let mut all = Vec::new();
        if pipeline.sequences.is_some() {
            let every = costs(&self.score(data, None)?, data);
            all.extend(rows.drain(..).map(|row| every[row]));
        }
        for rows in rows.chunks(if deadline.is_some() { 2 * batch } else { MOST_ROWS }) {
            let (started, part) = (Instant::now(), pipeline.select(data, rows)?);
            all.extend(costs(&self.score(&part, None)?, &part));
            if deadline.is_some_and(|deadline| Instant::now() + started.elapsed() > deadline) {
                break;
            }
        }
        Ok(Some(Calibration::new(&all)))
    }
}

/// Each row's NLL. Clips differ in length, so theirs is for each sample.
fn costs(likelihood: &Likelihood, data: &Data) -> Vec<[f64; 1]> {
    let length = |row: usize| data.clips().map_or(1.0, |clips| clips[row].max(1) as f64);
    likelihood
        .log_prob
        .iter()
        .enumerate()
        .map(|(row, log_prob)| [-log_prob / length(row)])
        .collect()
}
