//! Columns that a model is conditioned on, and does not model.

use dgm_core::ndarray::{Array2, ArrayView2, Axis, concatenate};
use dgm_data::{Data, Schema};
use serde::{Deserialize, Serialize};

use super::columns::Column;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Givens {
    /// All the columns, given or modelled.
    pub whole: Schema,
    places: Vec<usize>,
    columns: Vec<Column>,
}

impl Givens {
    /// `None` if there are no `names`.
    pub fn learn(data: &Data, names: &[String]) -> Result<Option<Self>> {
        let find = |name: &String| data.schema().find(name).map_err(|problem| data.error(problem));
        let mut places = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        places.sort_unstable();
        places.dedup();
        if places.len() == data.width() {
            return Err(data
                .error("every column is a condition, so there is nothing to learn")
                .into());
        }
        let columns = Column::learn_each(&data.select_columns(&places))?;
        Ok((!places.is_empty()).then(|| Self { whole: data.schema().clone(), places, columns }))
    }

    pub fn places(&self) -> &[usize] {
        &self.places
    }

    pub fn modelled_places(&self) -> Vec<usize> {
        (0..self.whole.width()).filter(|place| self.places.binary_search(place).is_err()).collect()
    }

    pub fn is_consistent(&self, modelled: &Schema) -> bool {
        let width = self.whole.width();
        self.places.len() == self.columns.len()
            && self.places.is_sorted_by(|a, b| a < b)
            && self.places.len() + modelled.width() == width
            && self.places.iter().all(|&place| place < width)
            && self.whole.names.as_ref().is_none_or(|names| names.len() == width)
    }

    /// The header of each, or its number if there is none.
    pub fn names(&self) -> Vec<String> {
        let name = |&place: &usize| {
            self.whole.names.as_ref().map_or((place + 1).to_string(), |names| names[place].clone())
        };
        self.places.iter().map(name).collect()
    }

    /// Their values, `[rows, givens]`, as the model sees them.
    pub fn encode(&self, values: ArrayView2<f64>) -> Array2<f32> {
        Array2::from_shape_fn(values.dim(), |(row, given)| {
            self.columns[given].encode(values[[row, given]], 0.0)
        })
    }

    /// A value for each, from pairs of a column's name and a number.
    pub fn parse(&self, pairs: &[&(String, String)]) -> Result<Vec<f64>> {
        let (names, mut values) = (self.names(), vec![None; self.places.len()]);
        for (name, text) in pairs {
            let given =
                self.whole.find(name).ok().and_then(|place| self.places.binary_search(&place).ok());
            let unknown = || {
                Error::Request(format!(
                    "--given takes the conditions {}, and `{name}` is not one",
                    names.join(", ")
                ))
            };
            let number = text.trim().parse().ok().filter(|value: &f64| value.is_finite());
            let not_a_number =
                || Error::Request(format!("--given {name} must be a number, not `{text}`"));
            values[given.ok_or_else(unknown)?] = Some(number.ok_or_else(not_a_number)?);
        }
        let missing = |name| {
            Error::Request(format!(
                "the model is conditioned on `{name}`; add --given {name}=VALUE"
            ))
        };
        values
            .into_iter()
            .zip(&names)
            .map(|(value, name)| value.ok_or_else(|| missing(name)))
            .collect()
    }

    /// Whole rows, from the modelled columns and the given ones.
    pub fn rejoin(&self, modelled: &Data, values: ArrayView2<f64>) -> Result<Data> {
        let both = concatenate![Axis(1), modelled.to_array(), values];
        let places = [self.modelled_places(), self.places.clone()].concat();
        let mut order = Vec::from_iter(0..places.len());
        order.sort_by_key(|&column| places[column]);
        let mut schema = self.whole.clone();
        for (&place, values) in self.places.iter().zip(values.columns()) {
            if values.iter().any(|&value| schema.decimals[place].round(value) != value) {
                schema.decimals[place] = dgm_data::Decimals::Any;
            }
        }
        Ok(Data::new(
            modelled.source(),
            schema,
            both.select(Axis(1), &order).as_standard_layout().into_owned(),
        )?)
    }
}
