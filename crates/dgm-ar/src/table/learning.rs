//! Training: predict a random part of each row from the rest.

use std::time::Instant;

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{Context, Dataset, Model, Real, Result, TrainSettings, Trainable, Var};

use super::loss::weighted_nll;
use super::masks::Masks;
use super::rows::cells_of;
use super::{BATCH, Table, TableConfig};

/// A validation draws about this many masks in all, so that a few rows give a steady figure.
const VALIDATION_MASKS: usize = 6000;
/// Wide rows are steady with fewer, so the masks cover about this many cells at most.
const VALIDATION_CELLS: usize = 100_000;

impl<T: Real> Table<T> {
    /// An estimate of the NLL of a batch of [`TableRows`](super::TableRows), averaged over the orders of its masks and summed over the
    /// rows, with each span of scores taken at its mean density. In training, it is averaged over the members
    /// that may see a row; otherwise it is by the member of the row's fold. It has first derivatives only.
    pub fn masked_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let losses = self.networks().enumerate().map(|(number, network)| {
            let (x, mut context) = self.part_of_batch(number, x, context);
            let TableConfig { members, folds, .. } = network.config;
            let members_of_a_row = (members * (folds - 1)) as f64 / folds as f64;
            network.own_loss(&x, &mut context)
                / if context.is_training() { members_of_a_row } else { 1.0 }
        });
        losses.reduce(|total, loss| total + loss).expect("a network")
    }

    /// Summed over the members, for rows that are all this network's.
    fn own_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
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
                let first = member.see(&self.columns, &shown, context.condition());
                let (outputs, bias) = member.predict_across(&first, context);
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
        let loss = |table: &Self, x: &Var<T>, context: &mut Context<T>| {
            Loss::mean(&(table.masked_loss(x, context) / x.rows() as f64))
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
        self.meant.0 = self.find_meant_gaps(data, 0)?;
        for number in 0..self.linked.len() {
            self.linked[number].meant.0 = self.find_meant_gaps(data, number + 1)?;
        }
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
