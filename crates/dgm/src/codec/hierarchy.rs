//! Sequences of a table's rows, and linked tables.

use std::time::Instant;

use dgm_ar::Prediction;
use dgm_core::ndarray::{Array1, Array2};
use dgm_core::train::History;
use dgm_core::{Context, Domain, Effort, Measure, Rng, Support, Var};
use dgm_data::{Data, Schema};
use dgm_table::{Blueprint, Filling, Hierarchical, Hierarchy, Layout};

use super::table::{table, train_on};
use super::{AnyModel, Codec, Draw, Encoded, Form, Pipeline, Purpose, Scores, Train, given};
use crate::{Error, Result};

/// A hierarchy, with the columns of its sequences or its parents.
pub(super) struct Nested<'a> {
    pub hierarchy: &'a Hierarchy,
    pub schema: &'a Schema,
}

impl<'a> Nested<'a> {
    fn with(&self, model: &'a AnyModel) -> Hierarchical<'a> {
        Hierarchical::new(table(model), self.hierarchy, self.schema)
    }
}

impl Codec for Nested<'_> {
    fn form(&self) -> Form {
        Form {
            width: self.schema.width(),
            support: Support::Real,
            measure: Measure::Mixed,
            is_dequantised: false,
        }
    }

    fn encode(&self, rows: &Encoded, indices: &[usize], _: &mut Context) -> Var {
        rows.values(indices)
    }

    fn decode(&self, _: &Array2<f32>, _: &Schema) -> Array2<f64> {
        unreachable!("a table draws whole rows in their own units")
    }

    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64> {
        Array1::zeros(rows.data.rows())
    }

    fn is_consistent(&self, _: usize) -> bool {
        self.hierarchy.is_consistent(self.schema)
    }

    fn check(&self, data: &Data, _: Purpose) -> Result<()> {
        match &self.schema.label_column {
            Some(key) if data.labels().is_none() && !self.hierarchy.is_linked() => Err(data
                .error(format!(
                    "it has no column `{}`, which says what sequence a row is of",
                    key.name
                ))
                .into()),
            _ => Ok(()),
        }
    }

    fn suits(&self, model: &AnyModel, domain: Domain) -> bool {
        model.table().is_some()
            && self.hierarchy.suits(table(model), self.schema)
            && domain.conditions == 0
    }

    fn layout(&self) -> Option<&Layout> {
        self.hierarchy.parents()
    }

    fn blueprints(&self, rows: &Data, keep_rare: bool) -> Result<Vec<Blueprint>> {
        Ok(self.hierarchy.blueprints(rows, keep_rare)?)
    }

    fn rules(&self) -> Vec<String> {
        self.hierarchy.rules(self.schema)
    }

    fn breaches(&self, rows: &Data) -> Result<Vec<[usize; 2]>> {
        Ok(self.hierarchy.breaches(rows)?)
    }

    fn train(
        &self,
        model: &mut AnyModel,
        train: &Encoded,
        valid: Option<&Encoded>,
        run: Train,
    ) -> Result<History> {
        let datasets = |rows: &Encoded| self.hierarchy.datasets(table(model), &rows.data);
        let (train, valid) =
            (datasets(train)?, valid.map(datasets).transpose()?.unwrap_or_default());
        let [train, valid] =
            [&train, &valid].map(|all| Vec::from_iter(all.iter().map(|rows| &**rows)));
        train_on(model, &train, &valid, run)
    }

    fn score(&self, model: &AnyModel, rows: &mut Encoded, _: Effort) -> Result<Scores> {
        Ok(self.with(model).likelihood(&rows.data)?.into())
    }

    fn anomalies(&self, model: &AnyModel, rows: &mut Encoded, effort: Effort) -> Result<Scores> {
        Ok(Scores {
            anomaly: self.with(model).anomaly_scores(&rows.data)?,
            ..self.score(model, rows, effort)?
        })
    }

    fn cross_validate(
        &self,
        model: &AnyModel,
        train: &Encoded,
        most: usize,
        _: Option<Instant>,
    ) -> Result<Option<Array2<f64>>> {
        Ok(Some(self.with(model).held_out_scores(&train.data, most)?))
    }

    fn blame(&self, model: &AnyModel, rows: &Encoded) -> Result<Option<Vec<Option<usize>>>> {
        Ok(Some(self.with(model).blame(&rows.data)?))
    }

    fn sample_size(&self, schema: &Schema, length: Option<usize>) -> (&'static str, usize) {
        let cells = length.unwrap_or(self.hierarchy.usual_length()).saturating_mul(schema.width());
        (if self.hierarchy.is_linked() { "parents" } else { "sequences" }, cells)
    }

    fn takes_length(&self) -> bool {
        !self.hierarchy.is_linked()
    }

    fn sample(&self, _: &Pipeline, model: &AnyModel, draw: &Draw, rng: &mut Rng) -> Result<Data> {
        let mut heads = self.hierarchy.head_schema(self.schema);
        let mut names =
            draw.cells.iter().map(|cell| &cell.0).chain(draw.ranges.iter().map(|range| &range.0));
        let varies =
            |place: usize| self.schema.columns[place].notation != heads.columns[place].notation;
        if let Some(name) = names.find(|name| self.schema.find(name).is_ok_and(varies)) {
            return Err(Error::Request(format!(
                "`{name}` changes from row to row, and only a column that is constant in each sequence can be given; a forecast goes on from given rows"
            )));
        }
        let given = match self.with(model).heads(&heads.clone()) {
            Some(tabular) => given::read(draw, &tabular, &mut heads)?,
            None if draw.cells.is_empty() && draw.ranges.is_empty() => Vec::new(),
            None => {
                return Err(Error::Request(
                    "no column is constant in each sequence, so none can be given".into(),
                ));
            }
        };
        // A given number may have more decimals than its column had.
        let mut schema = self.schema.clone();
        given
            .iter()
            .filter(|own| own.0 < self.schema.width())
            .for_each(|&(place, _)| schema.columns[place] = heads.columns[place].clone());
        Ok(Hierarchical::new(table(model), self.hierarchy, &schema).sample(
            draw.count(),
            (&given, draw.length),
            rng,
            draw.observer,
        )?)
    }

    fn impute(
        &self,
        _: &Pipeline,
        model: &AnyModel,
        rows: &Data,
        _: u64,
        how: Filling,
    ) -> Result<Array2<f64>> {
        self.check(rows, Purpose::Training)?;
        Ok(self.with(model).impute(rows, how)?)
    }

    fn predict(
        &self,
        model: &AnyModel,
        rows: &Data,
        place: usize,
        levels: &[f64],
    ) -> Option<Vec<Prediction>> {
        self.with(model).predict(rows, place, levels)
    }
}
