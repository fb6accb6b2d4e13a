//! Tables, for a model that takes their cells as they are: in `f64`, with categories, gaps and rules.

use std::time::Instant;

use dgm_ar::{Prediction, Table};
use dgm_core::ndarray::{Array1, Array2, Axis, concatenate};
use dgm_core::train::History;
use dgm_core::{Context, Dataset, Domain, Effort, Measure, Rng, Subset, Support, Var};
use dgm_data::{Data, Schema};
use dgm_table::{Blueprint, Filling, Layout, Reference, Tabular, filled_from_twins};

use super::{
    AnyModel, Budget, Codec, Draw, Encoded, Form, Pipeline, Scores, Train, given, in_parts,
};
use crate::Result;

/// The most held-out rows to validate on.
const VALIDATED: usize = 4000;

pub(super) fn table(model: &AnyModel) -> &Table {
    model.table().expect("a model that suits tables").borrow()
}

/// Hands `run` the rows of each of the model's networks. With none to validate on, each member of an ensemble is
/// validated on the fold that it leaves out.
pub(super) fn train_on(
    model: &mut AnyModel,
    train: &[&dyn Dataset<f64>],
    valid: &[&dyn Dataset<f64>],
    run: Train,
) -> Result<History> {
    let train = table(model).linked_rows(train)?;
    let valid = (!valid.is_empty()).then(|| table(model).linked_rows(valid)).transpose()?;
    let indices = &Vec::from_iter(train.held_out(VALIDATED).into_iter().map(|(row, _)| row));
    let held_out = (!indices.is_empty()).then_some(Subset { of: &train, indices });
    let valid = valid.as_ref().map(|rows| rows as _).or(held_out.as_ref().map(|rows| rows as _));
    run(&mut **model, &train, valid)
}

/// A layout, with the columns that it is of.
pub(super) struct Tabulated<'a> {
    pub layout: &'a Layout,
    pub schema: &'a Schema,
}

impl<'a> Tabulated<'a> {
    fn with(&self, model: &'a AnyModel) -> Tabular<'a> {
        Tabular::new(table(model), self.layout, self.schema)
    }

    fn reference(&self, model: &'a AnyModel) -> Result<Option<&'a Reference>> {
        // Drawing them under the lock could deadlock the thread pool.
        let drawn =
            if model.reference.get().is_none() { self.with(model).reference()? } else { None };
        Ok(model.reference.get_or_init(|| drawn).as_ref())
    }
}

impl Codec for Tabulated<'_> {
    fn form(&self) -> Form {
        let width = self.layout.width();
        Form { width, support: Support::Real, measure: Measure::Mixed, is_dequantised: false }
    }

    fn encode(&self, rows: &Encoded, indices: &[usize], _: &mut Context) -> Var {
        let values =
            self.layout.of(&rows.data).batch(indices, &mut Context::at(0, 0..indices.len()));
        Var::from(&values.matrix().mapv(|value| value as f32))
    }

    fn decode(&self, _: &Array2<f32>, _: &Schema) -> Array2<f64> {
        unreachable!("a table draws whole rows in their own units")
    }

    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64> {
        Array1::zeros(rows.rows())
    }

    fn is_consistent(&self, _: usize) -> bool {
        self.layout.is_consistent(self.schema)
    }

    fn suits(&self, model: &AnyModel, domain: Domain) -> bool {
        model.table().is_some()
            && self.layout.suits(table(model), self.schema)
            && domain.conditions == 0
    }

    fn layout(&self) -> Option<&Layout> {
        Some(self.layout)
    }

    fn blueprints(&self, rows: &Data, keep_rare: bool) -> Result<Vec<Blueprint>> {
        Ok(vec![self.layout.blueprint(rows, keep_rare)?])
    }

    fn rules(&self) -> Vec<String> {
        self.layout.rules().describe(self.schema)
    }

    fn breaches(&self, rows: &Data) -> Result<Vec<[usize; 2]>> {
        Ok(self
            .layout
            .rules()
            .breaches(rows)
            .into_iter()
            .map(|count| [count, rows.rows()])
            .collect())
    }

    fn train(
        &self,
        model: &mut AnyModel,
        train: &Encoded,
        valid: Option<&Encoded>,
        run: Train,
    ) -> Result<History> {
        let (train, valid) =
            (self.layout.of(&train.data), valid.map(|valid| self.layout.of(&valid.data)));
        train_on(model, &[&train], valid.as_ref().map(|rows| rows as _).as_slice(), run)
    }

    fn score(&self, model: &AnyModel, rows: &mut Encoded, _: Effort) -> Result<Scores> {
        Ok(self.with(model).score(&rows.data, None)?.likelihood.into())
    }

    fn anomalies(&self, model: &AnyModel, rows: &mut Encoded, _: Effort) -> Result<Scores> {
        let scores = self.with(model).score(&rows.data, self.reference(model)?)?;
        Ok(Scores { likelihood: scores.likelihood, anomaly: scores.anomaly })
    }

    fn cross_validate(
        &self,
        model: &AnyModel,
        train: &Encoded,
        most: usize,
        deadline: Option<Instant>,
    ) -> Result<Option<Array2<f64>>> {
        let pairs = table(model).rows(&self.layout.of(&train.data))?.held_out(most);
        let order = Rng::seeded(0).permutation(pairs.len());
        let (pairs, tabular) =
            (Vec::from_iter(order.into_iter().map(|place| pairs[place])), self.with(model));
        // P-values are coarse with few rows, so the samples take none of their time.
        let (started, reference) = (Instant::now(), self.reference(model)?);
        let deadline = deadline.map(|deadline| deadline + started.elapsed());
        let budget = deadline.map_or(Budget::Nominal(f64::INFINITY), Budget::Until);
        let parts = in_parts(&pairs, budget, |pairs| {
            Ok(tabular.held_out_scores(&train.data, pairs, reference)?)
        })?;
        Ok(Some(
            concatenate(Axis(0), &Vec::from_iter(parts.iter().map(|part| part.view())))
                .unwrap_or_default(),
        ))
    }

    fn brought_back(&self, model: &AnyModel, rows: &Data) -> Option<Array2<f64>> {
        self.with(model).brought_back(rows)
    }

    fn blame(&self, model: &AnyModel, rows: &Encoded) -> Result<Option<Vec<Option<usize>>>> {
        Ok(Some(self.with(model).blame(&rows.data)?))
    }

    /// Any cells can be given, as the others are drawn after them.
    fn sample(&self, _: &Pipeline, model: &AnyModel, draw: &Draw, rng: &mut Rng) -> Result<Data> {
        let mut schema = self.schema.clone();
        let given = given::read(draw, &self.with(model), &mut schema)?;
        let rows =
            Tabular::new(table(model), self.layout, &schema).sample(draw.count(), &given, rng)?;
        Ok(Data::new("samples", schema, rows)?)
    }

    fn impute(
        &self,
        _: &Pipeline,
        model: &AnyModel,
        rows: &Data,
        _: u64,
        how: Filling,
    ) -> Result<Array2<f64>> {
        let rows = &rows.with_values(filled_from_twins(rows.as_array().view()))?;
        Ok(Tabular::new(table(model), self.layout, rows.schema()).impute(rows, how))
    }

    fn predict(
        &self,
        model: &AnyModel,
        rows: &Data,
        place: usize,
        levels: &[f64],
    ) -> Option<Vec<Prediction>> {
        Some(self.with(model).predict(rows, place, levels))
    }
}
