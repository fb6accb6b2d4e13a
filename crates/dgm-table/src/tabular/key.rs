//! Keeping a key's values apart over all the rows of a sample.

use std::collections::{HashMap, HashSet};

use super::row::Row;
use crate::copies::digest;
use crate::rules::pooled_level;

/// A row tries at most so many keys. Each row that gives up halves that, down to the second, as a rule or a damaged file
/// can rule out trillions in a run.
const MOST_TRIES: usize = 1 << 20;
const FEWEST_TRIES: usize = 64;

/// The values that one of the key's columns may have: `count` of them, `step` apart.
struct Digit {
    place: usize,
    first: f64,
    step: f64,
    count: u128,
}

/// The key's values that have been used. They are numbered, with a digit for each column, and a row whose own are
/// taken gets the next that are free. Once none is left, all are free again.
pub struct Key<'a> {
    template: &'a Row<'a>,
    digits: Vec<Digit>,
    used: HashSet<u64>,
    /// From each number that is known not to be free, a later one to try.
    skips: HashMap<u128, u128>,
    tries: usize,
}

impl<'a> Key<'a> {
    /// The key of these `places`, for rows that begin as `template`.
    pub fn new(places: &[usize], template: &'a Row<'a>) -> Self {
        let tabular = template.plan.tabular;
        let digit = |&place: &usize| {
            let step = tabular.step(place);
            let [first, last] = match (template.get(place), &tabular.schema.columns[place].notation)
            {
                (Some(value), _) => [value; 2],
                (_, dgm_data::Notation::Category(levels)) => [0.0, levels.names.len() as f64 - 1.0],
                _ => {
                    let bounds = template.bounds_of(place);
                    [bounds.low, bounds.high].map(|end| tabular.round(place, end))
                }
            };
            Digit {
                place,
                first,
                step,
                count: (((last - first) / step).round() as u128).min(1 << 40) + 1,
            }
        };
        let mut digits = Vec::from_iter(places.iter().map(digit));
        // A row moves to a neighbouring day before it moves to another shop.
        digits.sort_by_key(|digit| tabular.numbers(digit.place).is_none());
        Self { template, digits, used: HashSet::new(), skips: HashMap::new(), tries: MOST_TRIES }
    }

    /// `None` if the row lacks a value, or has the pooled one, and so has no key.
    fn digest_of(&self, row: &Row) -> Option<u64> {
        let schema = row.plan.tabular.schema;
        let value = |digit: &Digit| {
            Some(row.values[digit.place])
                .filter(|&own| !own.is_nan() && Some(own) != pooled_level(schema, digit.place))
        };
        self.digits
            .iter()
            .map(value)
            .collect::<Option<Vec<_>>>()
            .map(|values| digest(values.into_iter()))
    }

    fn numbered(&self, mut number: u128) -> Option<Row<'a>> {
        self.digits.iter().try_fold(self.template.clone(), |row, digit| {
            let value = row
                .plan
                .tabular
                .round(digit.place, digit.first + (number % digit.count) as f64 * digit.step);
            number /= digit.count;
            if row.get(digit.place).is_some() {
                Some(row)
            } else {
                row.with(digit.place, value, true)
            }
        })
    }

    fn first_untried(&mut self, from: u128) -> u128 {
        let passed = Vec::from_iter(std::iter::successors(Some(from), |number| {
            self.skips.get(number).copied()
        }));
        let last = passed[passed.len() - 1];
        self.skips.extend(passed[..passed.len() - 1].iter().map(|&number| (number, last)));
        last
    }

    /// `row`, if its key is free, and otherwise a row with the next key that is.
    pub fn claim(&mut self, row: Row<'a>) -> Row<'a> {
        let Some(own) = self.digest_of(&row).filter(|&own| !self.used.insert(own)) else {
            return row;
        };
        let total =
            self.digits.iter().fold(1_u128, |total, digit| total.saturating_mul(digit.count));
        let mut number = self.digits.iter().rev().fold(0_u128, |number, digit| {
            let index = ((row.values[digit.place] - digit.first) / digit.step).round() as u128;
            number.wrapping_mul(digit.count).wrapping_add(index.min(digit.count - 1))
        });
        for _ in 0..self.tries {
            if self.skips.len() as u128 >= total {
                (self.used, self.skips) = (HashSet::from([own]), HashMap::new());
                return row;
            }
            number = self.first_untried(number);
            self.skips.insert(number, number.wrapping_add(1) % total);
            let other = self.numbered(number).and_then(|row| Some((self.digest_of(&row)?, row)));
            if let Some((_, row)) = other.filter(|other| self.used.insert(other.0)) {
                return row;
            }
        }
        self.tries = (self.tries / 2).max(FEWEST_TRIES);
        row
    }
}
