//! Which rows are odd, and why.

use std::time::Instant;

use dgm_ar::Oddness;
use dgm_core::ndarray::{Array1, Axis, stack};
use dgm_core::{Dataset, Likelihood, Rng};
use dgm_data::{Data, Decimals, LabelColumn, Notation, Schema, as_text};

use crate::baseline::HeldOut;
use crate::calibration::{Calibration, MOST_ROWS};
use crate::{Error, Fitted, Result};

/// With fewer held-out rows than this, no p-value among them could be under 0.05.
const LEAST_ROWS: usize = 20;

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
        let data = self.manifest.pipeline.present(data)?;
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
    /// A `table` gives no likelihood of them, as only one of its members has not seen each.
    pub(crate) fn calibration(
        &self,
        train: &Data,
        valid: Option<&Data>,
        deadline: Option<Instant>,
    ) -> Result<(Calibration, Option<HeldOut>)> {
        if let Some((table, modelled)) = self.table() {
            let train = self.manifest.pipeline.present(train)?;
            let rows = modelled.of(&train);
            let pairs = table.rows(&rows)?.held_out(MOST_ROWS);
            let order = Rng::seeded(0).permutation(pairs.len());
            let pairs = Vec::from_iter(order.into_iter().map(|place| pairs[place]));
            let parts = in_parts(&pairs, deadline, |pairs| Ok(table.oddness_by(&rows, pairs)?))?;
            return Ok((
                Calibration::new(&Vec::from_iter(parts.iter().flatten().map(measures))),
                None,
            ));
        }
        let state = self.training.as_ref().expect("the model has just been trained");
        let (pipeline, data) = (&self.manifest.pipeline, valid.unwrap_or(train));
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
        let parts = if pipeline.sequences.is_some() {
            let mut all = self.score(data, None)?;
            all.log_prob = all.log_prob.select(Axis(0), &rows);
            vec![(costs(&all, data), all)]
        } else {
            in_parts(&rows, deadline, |rows| {
                let part = pipeline.select(data, rows)?;
                self.score(&part, None).map(|likelihood| (costs(&likelihood, &part), likelihood))
            })?
        };
        let (costs, parts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let held_out = parts.first().cloned().map(|mut likelihood| {
            likelihood.log_prob = parts.iter().flat_map(|part| &part.log_prob).copied().collect();
            rows.truncate(likelihood.log_prob.len());
            HeldOut { rows, likelihood }
        });
        Ok((Calibration::new(&costs.concat()), held_out))
    }
}

/// What `score` makes of as many of `rows` as there is time for. Each part is sized by the pace of the one before.
fn in_parts<T, R>(
    mut rows: &[T],
    deadline: Option<Instant>,
    score: impl Fn(&[T]) -> Result<R>,
) -> Result<Vec<R>> {
    let (mut parts, mut count) = (Vec::new(), deadline.map_or(rows.len(), |_| LEAST_ROWS));
    while let Some(part @ [_, ..]) = rows.split_off(..count.min(rows.len())) {
        let started = Instant::now();
        parts.push(score(part)?);
        let left = deadline.unwrap_or(started).saturating_duration_since(Instant::now());
        count = part.len() * left.div_duration_f64(started.elapsed()).min(8.0) as usize;
    }
    Ok(parts)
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
