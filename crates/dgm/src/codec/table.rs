//! Tables, for a model that takes their cells as they are: in `f64`, with categories and gaps.

use std::time::Instant;

use dgm_ar::{AnomalyScore, Gaps, Table};
use dgm_core::marginal::{Marginal, Values};
use dgm_core::ndarray::{Array1, Array2, ArrayView1, Axis};
use dgm_core::train::History;
use dgm_core::{Context, Dataset, Domain, Effort, Measure, Rng, Subset, Support, Var};
use dgm_data::{Data, Schema};
use dgm_table::{Modelled, People};

use super::conditions::make_room;
use super::{AnyModel, Codec, Draw, Encoded, Form, Pipeline, Scores, Train, in_parts};
use crate::{Error, Result};

/// The most held-out rows to validate on.
const VALIDATED: usize = 4000;

fn table(model: &AnyModel) -> &Table {
    model.table().expect("a model that suits tables").borrow()
}

fn anomaly_scores<'a>(rows: impl IntoIterator<Item = &'a AnomalyScore>) -> Array2<f64> {
    Vec::from_iter(rows.into_iter().map(|row| [row.jointly, row.singly])).into()
}

impl Codec for &Modelled {
    fn form(&self) -> Form {
        let width = self.places().len();
        Form { width, support: Support::Real, measure: Measure::Mixed, is_dequantised: false }
    }

    fn encode(&self, rows: &Encoded, indices: &[usize], _: &mut Context) -> Var {
        rows.values(indices).select(1, &self.places().into())
    }

    fn decode(&self, rows: &Array2<f32>, schema: &Schema) -> Array2<f64> {
        self.scatter(rows.mapv(f64::from).view(), schema)
    }

    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64> {
        Array1::zeros(rows.rows())
    }

    fn is_consistent(&self, width: usize) -> bool {
        Modelled::is_consistent(self, width)
    }

    fn suits(&self, model: &AnyModel, domain: Domain) -> bool {
        model.table().is_some()
            && table(model).marginals().len() == domain.width
            && domain.conditions == 0
    }

    fn marginals(&self, data: &Data, keep_rare: bool) -> Result<(Vec<Marginal>, Vec<usize>)> {
        let marginals = Modelled::marginals(self, data, &People::of(data).keeping_rare(keep_rare))?;
        let linked_gaps = dgm_ar::linked_gaps(&self.of(data), &marginals);
        Ok((marginals, linked_gaps))
    }

    /// With no rows to validate on, each member of the ensemble is validated on the fold that it leaves out.
    fn train(
        &self,
        model: &mut AnyModel,
        train: &Encoded,
        valid: Option<&Encoded>,
        run: Train,
    ) -> Result<History> {
        let (train, valid) = (self.of(&train.data), valid.map(|valid| self.of(&valid.data)));
        let train = table(model).rows(&train)?;
        let valid = valid.as_ref().map(|valid| table(model).rows(valid)).transpose()?;
        let indices = &Vec::from_iter(train.held_out(VALIDATED).into_iter().map(|(row, _)| row));
        let held_out = (!indices.is_empty()).then_some(Subset { of: &train, indices });
        let valid =
            valid.as_ref().map(|rows| rows as _).or(held_out.as_ref().map(|rows| rows as _));
        run(&mut **model, &train, valid)
    }

    fn score(&self, model: &AnyModel, rows: &mut Encoded, _: Effort) -> Result<Scores> {
        let scores = table(model).score(self.gather(&rows.data).view())?;
        Ok(Scores {
            anomaly: anomaly_scores(&scores.anomaly_scores),
            likelihood: scores.likelihood,
        })
    }

    fn cross_validate(
        &self,
        model: &AnyModel,
        train: &Encoded,
        most: usize,
        deadline: Option<Instant>,
    ) -> Result<Option<Array2<f64>>> {
        let (table, rows) = (table(model), self.of(&train.data));
        let pairs = table.rows(&rows)?.held_out(most);
        let order = Rng::seeded(0).permutation(pairs.len());
        let pairs = Vec::from_iter(order.into_iter().map(|place| pairs[place]));
        let parts = in_parts(&pairs, deadline, |pairs| Ok(table.anomaly_scores_by(&rows, pairs)?))?;
        Ok(Some(anomaly_scores(parts.iter().flatten())))
    }

    fn blame(&self, model: &AnyModel, rows: &Encoded) -> Result<Option<Vec<Option<usize>>>> {
        let worst = |surprises: ArrayView1<f64>| {
            let index =
                (0..surprises.len()).max_by(|&a, &b| surprises[a].total_cmp(&surprises[b]))?;
            (surprises[index] > 0.0).then(|| self.places()[index])
        };
        let surprises = table(model).surprises(self.gather(&rows.data).view())?;
        Ok(Some(surprises.map_axis(Axis(1), worst).to_vec()))
    }

    /// Any cells can be given, as the others are drawn after them.
    fn sample(
        &self,
        pipeline: &Pipeline,
        model: &AnyModel,
        draw: &Draw,
        rng: &mut Rng,
    ) -> Result<Data> {
        let (table, mut schema) = (table(model), pipeline.schema.clone());
        let mut rows = Array2::from_elem((draw.count(), self.places().len()), f64::NAN);
        let refusal = |problem: String| Error::Request(format!("a given value: {problem}"));
        for (name, text) in draw.cells {
            let place = schema
                .find(name)
                .map_err(|problem| refusal(format!("the model's data: {problem}")))?;
            let (column, value) =
                (schema.describe_column(place), schema.parse(place, text).map_err(refusal)?);
            let index = self
                .places()
                .binary_search(&place)
                .map_err(|_| refusal(format!("{column} was always empty")))?;
            let spell = |value| schema.spell(place, value);
            if let Some(known) = values_instead_of(value, &table.marginals()[index], spell) {
                return Err(refusal(format!(
                    "{column} was never `{text}`; its values are {known}"
                )));
            }
            make_room(&mut schema, place, [value].into_iter());
            rows.column_mut(index).fill(value);
        }
        let rows = table.complete(rows.view(), Gaps::AsInTraining, rng)?;
        Ok(Data::new("samples", schema.clone(), self.scatter(rows.view(), &schema))?)
    }

    fn impute(
        &self,
        _: &Pipeline,
        model: &AnyModel,
        rows: &Data,
        _: u64,
        rng: Option<&mut Rng>,
    ) -> Result<Array2<f64>> {
        let values = self.gather(rows);
        let values = match rng {
            Some(rng) => table(model).complete(values.view(), Gaps::OnlyIfMeant, rng)?,
            None => table(model).impute(values.view())?,
        };
        Ok(self.scatter(values.view(), rows.schema()))
    }
}

/// The values of a column, in words, unless `value` could be one of them.
fn values_instead_of(
    value: f64,
    marginal: &Marginal,
    spell: impl Fn(f64) -> String,
) -> Option<String> {
    let listed = match &marginal.values {
        Values::Levels(counts) => (0..counts.len())
            .map(|level| level as f64)
            .filter(|&level| marginal.count(level) > Some(0))
            .collect(),
        Values::Numbers(numbers) => {
            match (numbers.listed().filter(|listed| listed.len() <= 20), numbers.range()) {
                (Some(listed), _) => listed,
                (None, [low, high]) => {
                    return (!numbers.admits(value))
                        .then(|| format!("from {} to {}", spell(low), spell(high)));
                }
            }
        }
    };
    (!listed.contains(&value))
        .then(|| Vec::from_iter(listed.into_iter().take(50).map(spell)).join(", "))
}
