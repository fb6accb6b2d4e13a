//! Holding out rows to validate on, when none are given.

use std::ops::Range;

use super::TrainState;
use super::state::Stream;
use crate::{Context, Dataset, Real, Shuffle, Var};

/// Some rows of a data set.
pub(super) struct Part<'a, T> {
    of: &'a dyn Dataset<T>,
    rows: Rows,
}

enum Rows {
    Shuffled(Shuffle, Range<usize>),
    Listed(Vec<usize>),
}

impl Rows {
    fn count(&self) -> usize {
        match self {
            Self::Shuffled(_, places) => places.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    fn at(&self, index: usize) -> usize {
        match self {
            Self::Shuffled(order, places) => order.at(places.start + index),
            Self::Listed(rows) => rows[index],
        }
    }
}

impl<T: Real> Dataset<T> for Part<'_, T> {
    fn rows(&self) -> usize {
        self.rows.count()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T> {
        self.of.batch(&Vec::from_iter(indices.iter().map(|&index| self.rows.at(index))), context)
    }

    fn label(&self, row: usize) -> Option<usize> {
        self.of.label(self.rows.at(row))
    }
}

impl<T: Real> TrainState<T> {
    /// The rows of `data` that the run validates on if it is given none: a random tenth, in whole groups.
    pub fn held_out(&self, data: &dyn Dataset<T>) -> impl Iterator<Item = usize> + use<T> {
        let [Part { rows, .. }, _] = self.split(data);
        (0..rows.count()).map(move |index| rows.at(index))
    }

    /// The validation rows and the training rows. Labelled rows are divided by themselves, so that both parts have their
    /// share of however few there are, unless they are under `few_labels`.
    pub(super) fn split<'a>(&self, data: &'a dyn Dataset<T>) -> [Part<'a, T>; 2] {
        let (count, held) = (data.rows(), data.rows().div_ceil(10));
        let order = self.stream(Stream::Split).shuffle(count);
        let labelled = (0..count).filter(|&row| data.label(row).is_some()).count();
        let has_groups = (1..count)
            .take_while(|&row| data.group(row).is_some())
            .any(|row| data.group(row) != data.group(0));
        let parts = if has_groups {
            order.split_groups(|row| data.group(row).unwrap_or(0), held).map(Rows::Listed)
        } else if labelled == 0 || labelled == count {
            [0..held, held..count].map(|places| Rows::Shuffled(order.clone(), places))
        } else {
            let mut rows = Vec::from_iter(labelled_first(data, &order));
            let are_few = labelled < self.record.settings.few_labels;
            let held_labelled = if are_few { 0 } else { labelled.div_ceil(10).min(labelled - 1) };
            let held_others = held.saturating_sub(held_labelled).min(count - labelled);
            let others = Vec::from_iter(rows.drain(labelled..labelled + held_others));
            [rows.drain(..held_labelled).chain(others).collect(), rows].map(Rows::Listed)
        };
        parts.map(|rows| Part { of: data, rows })
    }
}

/// The rows of `data` in `order`, but with those that have labels before the rest.
pub(super) fn labelled_first<T: Real>(
    data: &dyn Dataset<T>,
    order: &Shuffle,
) -> impl Iterator<Item = usize> {
    let rows =
        move |labelled| order.iter().filter(move |&row| data.label(row).is_some() == labelled);
    rows(true).chain(rows(false))
}
