//! The rows that a table, and any that are linked to it, train on.

use std::sync::Arc;

use dgm_core::{Context, Dataset, Domain, Error, Model, Real, Result, Var};

use super::column::{CELL, Cell, Column};
use super::{BATCH, Table, TableConfig, fetch};

/// A table of at most so many cells is encoded once, and a larger one a batch at a time.
const KEPT_CELLS: usize = 1 << 19;

/// Rows to train a [`Table`] on, encoded for the network. Those of any linked tables follow its own, and a batch pads
/// them all to one width. Its [labels](Context::label) are fold × networks + the number of the row's network.
pub struct TableRows<'a> {
    parts: Vec<Part<'a>>,
    networks: usize,
    domain: Domain,
}

/// The rows of one network.
struct Part<'a> {
    rows: &'a dyn Dataset<f64>,
    /// How many rows the parts before it have.
    start: usize,
    columns: Arc<[Column]>,
    folds: usize,
    members: usize,
    /// The encoded rows, if they are few enough to keep.
    kept: Vec<[f64; CELL]>,
}

impl Part<'_> {
    /// Each run of as many rows, or groups of them, as there are folds has them all, in a turn of its own. The first run is in order.
    fn fold(&self, row: usize) -> usize {
        let row = self.rows.group(row).unwrap_or(row);
        let turn = ((row / self.folds) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        (row + turn as usize) % self.folds
    }

    fn encode(&self, indices: &[usize], context: &mut Context<f64>) -> Vec<[f64; CELL]> {
        if !self.kept.is_empty() {
            let width = self.columns.len();
            return indices
                .iter()
                .flat_map(|row| &self.kept[row * width..][..width])
                .copied()
                .collect();
        }
        let encode = |(&value, column): (&f64, &Column)| match value.is_nan() && column.has_gaps {
            true => Cell::Gap.to_numbers(),
            false => column.encode(value).0.to_numbers(),
        };
        self.rows
            .batch(indices, context)
            .values()
            .iter()
            .zip(self.columns.iter().cycle())
            .map(encode)
            .collect()
    }
}

impl TableRows<'_> {
    /// The number of a row's part, and its place there.
    fn locate(&self, row: usize) -> (usize, usize) {
        let number = self.parts.partition_point(|part| part.start <= row) - 1;
        (number, row - self.parts[number].start)
    }

    fn count(&self) -> usize {
        self.parts.iter().map(|part| part.rows.rows()).sum()
    }

    /// Up to `most` of the rows that some member does not train on, spread evenly, each with that member. To
    /// validate on them costs no training rows.
    pub fn held_out(&self, most: usize) -> Vec<(usize, usize)> {
        let all = self.parts.iter().flat_map(|part| {
            let all = (0..part.rows.rows()).map(|row| (part.start + row, part.fold(row)));
            all.filter(|&(_, fold)| fold < part.members)
        });
        let total = all.clone().count();
        let (count, mut chosen) = (total.min(most), Vec::new());
        for (place, pair) in all.enumerate() {
            if chosen.len() < count && place == chosen.len() * total / count {
                chosen.push(pair);
            }
        }
        chosen
    }
}

impl<T: Real> Dataset<T> for TableRows<'_> {
    fn rows(&self) -> usize {
        self.count()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T> {
        let places = Vec::from_iter(indices.iter().map(|&row| self.locate(row)));
        context.set_labels(|row| {
            let (number, row) = places[row];
            Some(self.parts[number].fold(row) * self.networks + number)
        });
        // Only rows that have conditions may depend on noise.
        let noise = if self.domain.conditions > 0 { context.repeated(1) } else { context.clone() };
        let [mut x, mut conditions] = [self.domain.width, self.domain.conditions]
            .map(|width| Var::zeros([indices.len(), width]));
        for (number, part) in self.parts.iter().enumerate() {
            let own = Vec::from_iter((0..places.len()).filter(|&row| places[row].0 == number));
            if own.is_empty() {
                continue;
            }
            let noise = &mut noise.select(&own).noise_as();
            let cells = part.encode(&Vec::from_iter(own.iter().map(|&row| places[row].1)), noise);
            scatter(cells.as_flattened(), &own, &mut x);
            noise.condition().iter().for_each(|all| scatter(all.values(), &own, &mut conditions));
        }
        context.set_condition((self.domain.conditions > 0).then_some(conditions));
        x
    }

    fn group(&self, row: usize) -> Option<usize> {
        let [part] = &self.parts[..] else { return None };
        part.rows.group(row)
    }
}

/// Puts equal runs of `values` at the start of these `rows` of `out`.
fn scatter<T: Real>(values: &[f64], rows: &[usize], out: &mut Var<T>) {
    let width = out.columns();
    for (values, row) in values.chunks_exact(values.len() / rows.len()).zip(rows) {
        let out = &mut out.values_mut()[row * width..][..width];
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = T::of(value));
    }
}

/// The cells of some rows of a batch of [`TableRows`].
pub(super) fn cells_of<T: Real>(x: &Var<T>, rows: &[usize]) -> Vec<Cell> {
    let cells = |row: &usize| x.values()[row * x.columns()..][..x.columns()].chunks_exact(CELL);
    rows.iter().flat_map(cells).map(Cell::from_numbers).collect()
}

impl<T: Real> Table<T> {
    /// Checks `rows`, and wraps them as the data set that the trainer takes. They put any
    /// [conditions](TableConfig::conditions) in their context.
    pub fn rows<'a>(&self, rows: &'a dyn Dataset<f64>) -> Result<TableRows<'a>> {
        self.linked_rows(&[rows])
    }

    /// Likewise, with a data set for each of the [`networks`](Self::networks), or for the first few.
    pub fn linked_rows<'a>(&self, all: &[&'a dyn Dataset<f64>]) -> Result<TableRows<'a>> {
        let networks = self.networks().count();
        Error::require(
            (1..=networks).contains(&all.len()),
            "data sets",
            all.len(),
            "one for each network",
        )?;
        let mut coded = TableRows { parts: Vec::new(), networks, domain: self.domain() };
        for (network, &rows) in self.networks().zip(all) {
            let TableConfig { folds, members, conditions, .. } = network.config;
            let checked = if conditions == 0 { rows.rows() } else { rows.rows().min(BATCH) };
            for first in (0..checked).step_by(BATCH) {
                let batch = fetch(rows, &Vec::from_iter(first..checked.min(first + BATCH)));
                network.check_from(first, batch.matrix())?;
            }
            let (start, columns) = (coded.count(), network.columns.clone());
            let mut part = Part { rows, start, columns, folds, members, kept: Vec::new() };
            if conditions == 0 && rows.rows() * network.columns.len() <= KEPT_CELLS {
                let indices = 0..rows.rows();
                part.kept =
                    part.encode(&Vec::from_iter(indices.clone()), &mut Context::at(0, indices));
            }
            coded.parts.push(part);
        }
        Ok(coded)
    }

    /// The rows of a batch that are for the network of this `number`, without their padding and with their folds as labels.
    pub(super) fn part_of_batch(
        &self,
        number: usize,
        x: &Var<T>,
        context: &Context<T>,
    ) -> (Var<T>, Context<T>) {
        if self.linked.is_empty() {
            return (x.clone(), context.clone());
        }
        let (count, network) =
            (self.networks().count(), self.networks().nth(number).expect("one of the networks"));
        let label = |row: usize| context.label(row).unwrap_or(0);
        let rows = Vec::from_iter((0..x.rows()).filter(|&row| label(row) % count == number));
        let mut own = context.select(&rows);
        own.set_labels(|row| Some(label(rows[row]) / count));
        let condition = own.condition().filter(|_| network.config.conditions > 0);
        own.set_condition(condition.map(|all| all.slice(1, 0..network.config.conditions)));
        (x.select(0, &rows.into()).slice(1, 0..CELL * network.columns.len()), own)
    }
}
