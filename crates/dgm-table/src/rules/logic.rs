//! Lookups, implications and calendars.

use std::cmp::Ordering;

use dgm_data::{Field, Notation, Schema};
use serde::{Deserialize, Serialize};

/// A column, or one part of a column of dates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Operand {
    pub place: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<Field>,
}

impl From<usize> for Operand {
    fn from(place: usize) -> Self {
        Self { place, field: None }
    }
}

impl Operand {
    /// Its value where its column has `cell`.
    pub fn of(self, cell: f64, schema: &Schema) -> f64 {
        match (self.field, &schema.columns[self.place].notation) {
            (Some(field), Notation::Date(pattern)) => pattern.field(cell, field),
            _ => cell + 0.0,
        }
    }
}

/// A column that some others fix, as a product does its aisle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    pub keys: Vec<Operand>,
    pub result: usize,
    /// The keys' values and then the result's, in rising order. Keys that are not listed fix nothing.
    pub entries: Vec<Vec<f64>>,
}

/// The order of lists of numbers, as far as both go.
pub fn compare(a: &[f64], b: impl IntoIterator<Item = f64>) -> Ordering {
    let mut orders = a.iter().zip(b).map(|(a, b)| a.total_cmp(&b));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

impl Lookup {
    fn keys_in(&self, row: &[f64], schema: &Schema) -> impl Iterator<Item = f64> + Clone {
        self.keys.iter().map(move |key| key.of(row[key.place], schema))
    }

    /// The result that the keys of `row` call for.
    pub fn get(&self, row: &[f64], schema: &Schema) -> Option<f64> {
        let keys = Vec::from_iter(self.keys_in(row, schema));
        let index = self.entries.binary_search_by(|entry| compare(entry, keys.iter().copied()));
        self.entries[index.ok()?].last().copied()
    }

    pub fn holds(&self, row: &[f64], schema: &Schema) -> Option<bool> {
        let result = Some(row[self.result]).filter(|result| !result.is_nan())?;
        Some(self.get(row, schema)? == result)
    }

    /// Whether a row that has its result and only some of its keys can still keep the rule.
    pub fn can_hold(&self, row: &[f64], schema: &Schema) -> bool {
        let (keys, result) = (self.keys_in(row, schema), row[self.result]);
        let unknown = keys.clone().filter(|key| key.is_nan()).count();
        if result.is_nan() || unknown == 0 || unknown == self.keys.len() {
            return true;
        }
        let fits = |entry: &&Vec<f64>| {
            keys.clone().zip(*entry).all(|(key, own)| key.is_nan() || key == *own)
        };
        let mut fitting = self.entries.iter().filter(fits).peekable();
        fitting.peek().is_none() || fitting.any(|entry| entry.last() == Some(&result))
    }
}

/// How a cell must stand to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Test {
    Is,
    AtMost,
    AtLeast,
}

/// Where the key passes a test, the result has one value or is empty, as for the spouse of someone unmarried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Implication {
    pub key: usize,
    pub test: Test,
    pub threshold: f64,
    pub result: usize,
    /// `None` if the result does not apply.
    pub value: Option<f64>,
}

impl Implication {
    pub fn applies(&self, row: &[f64]) -> bool {
        match self.test {
            Test::Is => row[self.key] == self.threshold,
            Test::AtMost => row[self.key] <= self.threshold,
            Test::AtLeast => row[self.key] >= self.threshold,
        }
    }

    pub fn holds(&self, row: &[f64]) -> Option<bool> {
        let result = row[self.result];
        match self.value {
            _ if !self.applies(row) => None,
            None => Some(result.is_nan()),
            Some(value) => (!result.is_nan()).then_some(result == value),
        }
    }
}

/// The only weekdays, hours, days or months that a column of dates has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calendar {
    pub part: Operand,
    /// In rising order.
    pub values: Vec<u8>,
}

impl Calendar {
    /// The fields that a calendar may restrict, each with its least value and its greatest.
    pub const FIELDS: [(Field, u8, u8); 4] =
        [(Field::Weekday, 0, 6), (Field::Hour, 0, 23), (Field::Day, 1, 31), (Field::Month, 1, 12)];

    pub fn holds(&self, row: &[f64], schema: &Schema) -> Option<bool> {
        let value = self.part.of(row[self.part.place], schema);
        (!value.is_nan()).then(|| self.values.contains(&(value as u8)))
    }
}
