//! Independent columns: the baseline that any model should reach.

use std::collections::HashSet;

use super::text::independent_characters;
use crate::{Fitted, Result};
use dgm_core::marginal::Marginal;
use dgm_core::ndarray::{Array1, Array2, ArrayView1};
use dgm_core::{Kind, Likelihood, Measure, Rng};
use dgm_data::Data;
use dgm_eval::Independent;
use dgm_table::{Modelled, People};

/// To check a model, the baseline is fitted to so many cells at most. Fewer rows only make it easier to reach.
const MOST_LEVELS: usize = 6_000_000;
const MOST_NUMBERS: usize = 300_000;
/// Rows so wide that those cells are fewer rows than this are not checked.
const LEAST_ROWS: usize = 100;
/// The nats for each column that a good model may lose to a loose bound, where there is no dependence to learn.
const SLACK: f64 = 0.05;
/// A bound on a density may also lose what a Gaussian loses on a uniform column.
const DENSITY_SLACK: f64 = 0.2;

/// How many levels the cells have, if they are bits or grey levels.
pub(crate) fn levels_of(data: &Data) -> Option<usize> {
    data.grey_levels().filter(|&levels| levels == 2 || data.schema().image.is_some())
}

/// The likelihood of `test` if each column is independent of the others, and is distributed as in `train`.
pub(crate) fn independent(train: &Data, test: &Data, levels: Option<usize>) -> Result<Likelihood> {
    let exact = |log_prob, measure| Likelihood::new(log_prob, Kind::Exact, measure, "closed form");
    if let Some((train, test)) = train.text().zip(test.text()) {
        return Ok(independent_characters(train, test));
    }
    if let Some(levels) = levels {
        let model = Independent::fit(train.as_array().view(), levels)?;
        return Ok(exact(model.log_prob(test.as_array().view())?, Measure::Mass));
    }
    let modelled = Modelled::learn(train)?;
    let marginals = modelled.marginals(train, &People::of(train))?;
    let of_row = |row: ArrayView1<f64>| {
        marginals
            .iter()
            .zip(modelled.places())
            .map(|(marginal, &place)| marginal.log_prob(row[place]))
            .sum()
    };
    let log_prob = Array1::from_iter(test.as_array().outer_iter().map(of_row));
    Ok(exact(log_prob, Marginal::measure_of(&marginals)))
}

/// For each parent in `test`, the same log-probability of its number of rows in `child`, and of those.
pub(crate) fn independent_children(child: &Data, train: &Data, test: &Data) -> Result<Array1<f64>> {
    let child = People::of(child).protect(false).data;
    let [train, test] = [train, test].map(|parents| {
        let owners = parents.parents_of(&child)?.into_iter().enumerate();
        let (rows, owners): (Vec<_>, Vec<_>) =
            owners.filter_map(|(row, parent)| Some((row, parent?))).unzip();
        let mut counts = Array2::zeros((parents.rows(), 1));
        owners.iter().for_each(|&parent| counts[[parent, 0]] += 1.0);
        Ok::<_, crate::Error>((
            Data::from_array(child.source(), counts)?,
            child.select_rows(&rows),
            owners,
        ))
    });
    let (train, test) = (train?, test?);
    let mut log_prob = independent(&train.0, &test.0, None)?.log_prob;
    let of_rows = independent(&train.1, &test.1, None)?.log_prob;
    test.2.iter().zip(of_rows).for_each(|(&parent, own)| log_prob[parent] += own);
    Ok(log_prob)
}

/// The model's likelihood of some rows that it was not trained on.
pub(crate) struct HeldOut {
    /// Their places in the validation data or, if there is none, in the training data.
    pub rows: Vec<usize>,
    pub likelihood: Likelihood,
}

impl Fitted {
    /// A warning, if the model is clearly worse on the `held_out` rows than independent columns are.
    pub(crate) fn check_against_baseline(
        &self,
        train: &Data,
        valid: Option<&Data>,
        held_out: &HeldOut,
    ) -> Option<String> {
        // Columns that the baseline cannot take are no fault of the model.
        let baseline = self.baseline(train, valid, &held_out.rows).ok()??;
        let (own, width) = (&held_out.likelihood, self.manifest.pipeline.schema.width());
        let gain = Likelihood::new(&own.log_prob - &baseline.log_prob, own.kind, own.measure, "");
        let slack = match (own.kind, own.measure) {
            (Kind::Bound, Measure::Density) => DENSITY_SLACK,
            _ => SLACK,
        };
        let margin = slack * width as f64 + 3.0 * gain.stderr().hypot(own.shared_error);
        (own.measure == baseline.measure && gain.nll() > margin).then(|| {
            format!(
                "the model is worse than independent columns on held-out rows, with an NLL of {:.2} ({}) against {:.2}; try longer, or another model",
                own.nll(),
                own.kind,
                baseline.nll()
            )
        })
    }

    fn baseline(
        &self,
        train: &Data,
        valid: Option<&Data>,
        rows: &[usize],
    ) -> Result<Option<Likelihood>> {
        let pipeline = &self.manifest.pipeline;
        let levels = if pipeline.is_binarized() { Some(2) } else { levels_of(train) };
        let most = levels.map_or(MOST_NUMBERS, |_| MOST_LEVELS) / train.width();

        let form = pipeline.codec().form();
        // A density that leaves out constant and copied columns is not of the baseline's measure.
        let omits_columns = form.measure == Measure::Mixed && !form.is_dequantised;
        if most < LEAST_ROWS || omits_columns || train.clips().is_some() || train.text().is_some() {
            return Ok(None);
        }
        let test = valid.unwrap_or(train).select_rows(rows);
        let order = Rng::seeded(0).shuffle(train.rows());
        let held_out: HashSet<_> = rows.iter().filter(|_| valid.is_none()).collect();
        let others = order.iter().filter(|row| !held_out.contains(row));
        let train = train.select_rows(&Vec::from_iter(others.take(most)));
        Ok(Some(independent(&self.as_scored(&train)?, &self.as_scored(&test)?, levels)?))
    }

    /// What the model's likelihood is of: the columns that are not given, as bits if they are binarized.
    fn as_scored(&self, data: &Data) -> Result<Data> {
        let (pipeline, encoded) = (&self.manifest.pipeline, self.for_scoring(data)?);
        match pipeline.is_binarized() {
            true => pipeline.decode(&pipeline.domain().map_rows(&encoded, 256, |x, _| x.clone())?),
            false => Ok(encoded.data.into_owned()),
        }
    }
}
