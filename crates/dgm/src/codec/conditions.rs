//! Columns that a model is conditioned on, and does not model.

use dgm_core::marginal::{Marginal, Precision};
use dgm_core::ndarray::{Array2, ArrayView2, Axis, concatenate};
use dgm_data::{Data, Decimals, Notation, Schema};
use dgm_table::{People, Standardised};
use serde::{Deserialize, Serialize};

use crate::{Error, Remedy, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conditions {
    /// All the columns, given or modelled.
    pub whole: Schema,
    places: Vec<usize>,
    columns: Vec<Standardised>,
    /// The distribution of each one with heavy tails, by its number. The model sees its rank too, as its small values
    /// are all but equal on any scale that holds its large ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ranked: Vec<(usize, Marginal)>,
}

impl Conditions {
    /// `None` if there are no `names`.
    pub fn learn(data: &Data, people: &People, names: &[String]) -> Result<Option<Self>> {
        let find = |name: &String| data.schema().find(name).map_err(|problem| data.error(problem));
        let mut places = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        places.sort_unstable();
        places.dedup();
        if places.len() == data.width() {
            return Err(data
                .error("every column is a condition, so there is nothing to learn")
                .into());
        }
        let mut conditions =
            Self { whole: data.schema().clone(), places, columns: Vec::new(), ranked: Vec::new() };
        conditions.values(data)?;
        conditions.columns =
            Standardised::learn_each(&data.select_columns(&conditions.places), people)?;
        for (given, &place) in conditions.places.iter().enumerate() {
            if conditions.columns[given].has_heavy_tails() && conditions.levels(given).is_none() {
                let own = Marginal::of_numbers_keeping(
                    data.cells(place),
                    Precision::Inferred,
                    people.may_keep(data.cells(place)),
                );
                conditions.ranked.extend(own.filter(Marginal::is_valid).map(|own| (given, own)));
            }
        }
        Ok((!conditions.places.is_empty()).then_some(conditions))
    }

    /// Their cells in `whole`, which must all be there, and of levels that are known.
    pub fn values(&self, whole: &Data) -> Result<Array2<f64>> {
        let values = whole.select_columns(&self.places).to_array();
        for ((row, given), &value) in values.indexed_iter() {
            let fault = match self.levels(given) {
                _ if value.is_nan()
                    || !self.whole.columns[self.places[given]].notation.has_values() =>
                {
                    "has no value"
                }
                Some(levels) if value >= levels as f64 => "has a new value",
                _ => continue,
            };
            let (row, column) =
                (whole.describe_row(row), self.whole.describe_column(self.places[given]));
            return Err(whole.error(format!("{row} {fault} in {column}, which the model is conditioned on; `table` needs no conditions")).into());
        }
        Ok(values)
    }

    fn levels(&self, given: usize) -> Option<usize> {
        if let Notation::Category(levels) = &self.whole.columns[self.places[given]].notation {
            Some(levels.names.len())
        } else {
            None
        }
    }

    /// How many numbers the model sees: one for a number, one for a rank, and one for each level of a category.
    pub fn width(&self) -> usize {
        (0..self.places.len()).map(|given| self.levels(given).unwrap_or(1)).sum::<usize>()
            + self.ranked.len()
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
            && self.ranked.is_sorted_by(|a, b| a.0 < b.0)
            && self.ranked.iter().all(|(given, own)| *given < self.places.len() && own.is_valid())
            && self.places.len() + modelled.width() == width
            && self.places.iter().all(|&place| place < width)
            && self.whole.names.as_ref().is_none_or(|names| names.len() == width)
    }

    /// The header of each, or its number if there is none.
    pub fn names(&self) -> Vec<String> {
        self.places.iter().map(|&place| self.whole.name(place)).collect()
    }

    /// Their values, `[rows, conditions]`, as the model sees them.
    pub fn encode(&self, values: ArrayView2<f64>) -> Array2<f32> {
        let of_cell = |((_, given), &value): ((usize, usize), &f64)| {
            let own = match self.levels(given) {
                Some(levels) => (0..levels).map(|level| f32::from(level as f64 == value)).collect(),
                None => vec![self.columns[given].encode(value, 0.0)],
            };
            let spans = self
                .ranked
                .iter()
                .filter(move |own| own.0 == given)
                .map(move |own| own.1.span(value));
            own.into_iter().chain(
                spans.map(|span| {
                    span.map_or(0.0, |span| span.score_at(0.5).clamp(-20.0, 20.0) as f32)
                }),
            )
        };
        Array2::from_shape_vec(
            (values.nrows(), self.width()),
            values.indexed_iter().flat_map(of_cell).collect(),
        )
        .expect("a number for each")
    }

    /// A value for each, from pairs of a column's name and a cell.
    pub fn parse(&self, pairs: &[&(String, String)]) -> Result<Vec<f64>> {
        let (names, mut values) = (self.names(), vec![None; self.places.len()]);
        for (name, text) in pairs {
            let given =
                self.whole.find(name).ok().and_then(|place| self.places.binary_search(&place).ok());
            let unknown = || {
                Error::Request(format!(
                    "the model's conditions are {}, and `{name}` is not one",
                    names.join(", ")
                ))
            };
            let given = given.ok_or_else(unknown)?;
            let value = self.whole.parse(self.places[given], text);
            values[given] =
                Some(value.map_err(|problem| Error::Request(format!("a given value: {problem}")))?);
        }
        let missing = |name: &String| {
            let problem = format!("the model is conditioned on `{name}`; give its value");
            Remedy::Given(name.clone()).for_fault(Error::Request(problem))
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
            make_room(&mut schema, place, values.iter().copied());
        }
        Ok(Data::new(
            modelled.source(),
            schema,
            both.select(Axis(1), &order).as_standard_layout().into_owned(),
        )?)
    }
}

/// Lets the column at `place` have as many decimals as given `values` need.
pub(super) fn make_room(schema: &mut Schema, place: usize, mut values: impl Iterator<Item = f64>) {
    if let Notation::Number(style) = &mut schema.columns[place].notation
        && values.any(|value| style.decimals.round(value) != value)
    {
        style.decimals = Decimals::Any;
    }
}
