//! Training: predict a random part of each row from the rest.

use std::sync::Arc;
use std::time::Instant;

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{Context, Dataset, Model, Real, Result, TrainSettings, Trainable, Var};

use super::column::{CELL, Cell, Column};
use super::loss::weighted_nll;
use super::masks::Masks;
use super::{BATCH, Table, TableConfig, fetch};

/// A validation draws about this many masks in all, so that a few rows give a steady figure.
const VALIDATION_MASKS: usize = 6000;
/// Wide rows are steady with fewer, so the masks cover about this many cells at most.
const VALIDATION_CELLS: usize = 100_000;

/// A table of at most so many cells is encoded once, and a larger one a batch at a time.
const KEPT_CELLS: usize = 1 << 19;

/// Rows to train a [`Table`] on, encoded for the network. A batch has each row's fold as
/// the [label](Context::label) in its context.
pub struct TableRows<'a> {
    rows: &'a dyn Dataset<f64>,
    columns: Arc<[Column]>,
    folds: usize,
    members: usize,
    /// The encoded rows, if they are few enough to keep.
    kept: Vec<[f64; CELL]>,
}

impl TableRows<'_> {
    /// Each run of as many rows, or groups of them, as there are folds has them all, in a turn of its own.
    fn fold(&self, row: usize) -> usize {
        let row = self.rows.group(row).unwrap_or(row);
        let turn = ((row / self.folds) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        (row + turn as usize) % self.folds
    }

    fn encode(&self, indices: &[usize]) -> Vec<[f64; CELL]> {
        let encode = |(&value, column): (&f64, &Column)| match value.is_nan() && column.has_gaps {
            true => Cell::Gap.to_numbers(),
            false => column.encode(value).0.to_numbers(),
        };
        fetch(self.rows, indices)
            .values()
            .iter()
            .zip(self.columns.iter().cycle())
            .map(encode)
            .collect()
    }

    /// Up to `most` of the rows that some member does not train on, spread evenly, each with that member. To
    /// validate on them costs no training rows.
    pub fn held_out(&self, most: usize) -> Vec<(usize, usize)> {
        let all = (0..self.rows.rows()).map(|row| (row, self.fold(row)));
        let all = all.filter(|&(_, fold)| fold < self.members);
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
        self.rows.rows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T> {
        context.set_labels(|row| Some(self.fold(indices[row])));
        let width = self.columns.len();
        let cells = match self.kept.is_empty() {
            true => self.encode(indices),
            false => {
                indices.iter().flat_map(|row| &self.kept[row * width..][..width]).copied().collect()
            }
        };
        Var::from_fn([indices.len(), CELL * width], |index| cells.as_flattened()[index])
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.rows.group(row)
    }
}

/// The cells of some rows of a batch of [`TableRows`].
pub(super) fn cells_of<T: Real>(x: &Var<T>, rows: &[usize]) -> Vec<Cell> {
    let cells = |row: &usize| x.values()[row * x.columns()..][..x.columns()].chunks_exact(CELL);
    rows.iter().flat_map(cells).map(Cell::from_numbers).collect()
}

impl<T: Real> Table<T> {
    /// Checks `rows`, and wraps them as the data set that the trainer takes.
    pub fn rows<'a>(&self, rows: &'a dyn Dataset<f64>) -> Result<TableRows<'a>> {
        for first in (0..rows.rows()).step_by(BATCH) {
            let batch = fetch(rows, &Vec::from_iter(first..rows.rows().min(first + BATCH)));
            self.check_from(first, batch.matrix())?;
        }
        let TableConfig { folds, members, .. } = self.config;
        let mut coded =
            TableRows { rows, columns: self.columns.clone(), folds, members, kept: Vec::new() };
        if rows.rows() * self.columns.len() <= KEPT_CELLS {
            coded.kept = coded.encode(&Vec::from_iter(0..rows.rows()));
        }
        Ok(coded)
    }

    /// An estimate of the NLL of a batch of [`TableRows`], averaged over the orders of its masks and summed over the
    /// rows, with each span of scores taken at its mean density. In training, a row counts once for each member
    /// that may see it; otherwise once, for the member of its fold. It has first derivatives only.
    pub fn masked_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let mut total = Var::scalar(0.0);
        for (index, member) in self.members.iter().enumerate() {
            let is_own = |&row: &usize| {
                let fold = context.label(row);
                if context.is_training() {
                    fold != Some(index)
                } else {
                    fold.unwrap_or(0) % self.members.len() == index
                }
            };
            let rows = Vec::from_iter((0..x.rows()).filter(is_own));
            let context = &mut context.repeated(1).select(&rows);
            let cells = cells_of(x, &rows);
            let Masks { shown, weights } = self.draw_masks(index, &cells, context);

            if !rows.is_empty() {
                let (outputs, bias) =
                    member.predict_across(&member.see(&self.columns, &shown), context);
                let of_categories =
                    if context.is_training() { self.config.category_weight } else { 1.0 };
                total = total
                    + weighted_nll(
                        &self.columns,
                        [&outputs, bias],
                        &cells,
                        &weights,
                        of_categories,
                    );
            }
        }
        total
    }
}

impl<T: Real> Trainable<T> for Table<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let TableConfig { members, folds, .. } = self.config;
        let members_of_a_row = (members * (folds - 1)) as f64 / folds as f64;
        let loss = |table: &Self, x: &Var<T>, context: &mut Context<T>| {
            Loss::mean(&(table.masked_loss(x, context) / (x.rows() as f64 * members_of_a_row)))
        };
        step.minimise(Phase::new("masked loss").independent_rows(1), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let masks = VALIDATION_MASKS.min(VALIDATION_CELLS.div_ceil(self.columns.len()));
        let masks = masks.div_ceil(data.rows().max(1));
        let rows = (BATCH * self.members.len()).div_ceil(masks);
        self.domain().mean_over(data, rows, seed, |x, context| {
            self.masked_loss(&x.repeat_rows(masks), &mut context.repeated(masks)) / masks as f64
        })
    }

    fn finish(&mut self, data: &dyn Dataset<T>, _: u64, _: Option<Instant>) -> Result<()> {
        self.meant.0 = self.find_meant_gaps(data)?;
        Ok(())
    }

    fn validation_name(&self) -> &'static str {
        "masked loss"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .batch(256)
            .learning_rate(2e-3)
            .beta2(0.99)
            .weight_decay(0.05)
            .clip(5.0)
            .warmup(100)
            .validate_every(250)
    }
}
