//! Hashes that tell people apart, and keep nothing of them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::{Identifies, are_one_to_one, count_different};
use crate::notation::level_key;

/// A column that identifies people, with a hash in place of each cell.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Keys {
    /// The column's name.
    pub name: String,
    /// What its values stand for.
    pub identifies: Identifies,
    /// Whether it is the column of labels.
    pub is_label: bool,
    /// Each row's hash, or NaN for a gap.
    pub cells: Vec<f64>,
}

impl Keys {
    /// How many different values it has.
    pub fn count(&self) -> usize {
        count_different(&self.cells)
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        Self {
            name: self.name.clone(),
            cells: rows.iter().map(|&row| self.cells[row]).collect(),
            ..*self
        }
    }

    /// Whether nearly every value of each column goes with one value of the other.
    pub fn is_one_to_one_with(&self, other: &Self) -> bool {
        are_one_to_one(&self.cells, &other.cells, 0)
    }
}

impl PartialEq for Keys {
    fn eq(&self, other: &Self) -> bool {
        self.cells.iter().map(|key| key.to_bits()).eq(other.cells.iter().map(|key| key.to_bits()))
    }
}

pub(crate) fn key_of(cell: &str) -> f64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let hash = match cell.is_ascii() && !cell.contains([' ', '.']) {
        true => hasher.hash_one(cell.to_ascii_lowercase()),
        false => hasher.hash_one(level_key(cell).to_lowercase()),
    };
    (hash >> 11) as f64
}
