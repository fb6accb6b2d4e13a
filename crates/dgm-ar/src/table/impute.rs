//! The best guess for each cell that a row lacks, and the prediction of one column.

use dgm_core::ndarray::{Array2, ArrayView2};
use dgm_core::{Real, Result, map_ranges};

use super::complete::{Gaps, admitted};
use super::draft::{Draft, closed, opened};
use super::ensemble::Pass;
use super::{BATCH, Table};

/// The distribution of one cell, given the others in its row.
#[derive(Clone, Debug, PartialEq)]
pub enum Prediction {
    /// The probability of each level of a category.
    Levels(Vec<f64>),
    /// A number's mean, and then the quantiles that were asked for.
    Number(Vec<f64>),
}

impl<T: Real> Table<T> {
    /// The rows, with the most probable category or the mean of a number in place of each NaN. A mean that is itself
    /// unlikely gives way to a likely value. A gap that is [meant](Gaps::OnlyIfMeant) stays.
    pub fn impute(&self, rows: ArrayView2<f64>) -> Result<Array2<f64>> {
        self.check(rows)?;
        let start = |row| opened(rows.row(row));
        let cells = self.impute_drafts(rows.nrows(), start, Gaps::OnlyIfMeant, closed);
        Ok(Array2::from_shape_vec(rows.dim(), cells).expect("the same cells"))
    }

    /// Likewise for the `count` drafts that `start` makes. It joins what `finish` makes of them.
    pub fn impute_drafts<D: Draft, R: IntoIterator<Item: Send>>(
        &self,
        count: usize,
        start: impl Fn(usize) -> D + Sync,
        gaps: Gaps,
        finish: impl Fn(D) -> R + Sync,
    ) -> Vec<R::Item> {
        let batches = map_ranges(count, BATCH, |batch| {
            let mut drafts = Vec::from_iter(batch.map(&start));
            self.guess_into(&mut drafts, gaps);
            Vec::from_iter(drafts.into_iter().flat_map(&finish))
        });
        batches.into_iter().flatten().collect()
    }

    fn guess_into(&self, drafts: &mut [impl Draft], gaps: Gaps) {
        let order = self.order(0);
        let cells =
            (0..drafts.len()).flat_map(|row| order.iter().map(move |&column| (row, column)));
        let open =
            Vec::from_iter(cells.filter(|&(row, column)| drafts[row].cell(column).is_none()));
        if open.is_empty() {
            return;
        }
        let pass = self.pass(drafts);
        let may_stay = |column: usize| gaps != Gaps::Never && self.columns[column].has_gaps;
        // Categories that are sure to be there are filled first, so that the gaps that stay agree with them.
        for &(row, column) in open.iter().filter(|&&(_, column)| self.is_category(column)) {
            if !may_stay(column) || pass.of(row, column).chance_of_gap() < 0.4 {
                self.guess(&pass, row, &mut drafts[row], column);
            }
        }
        let later = open.iter().any(|&(_, column)| may_stay(column)).then(|| self.pass(drafts));
        for (row, column) in open {
            let draft = &mut drafts[row];
            let is_meant =
                |later: &Pass<T>| self.is_meant(column, later.of(row, column).chance_of_gap());
            if draft.cell(column).is_none() && later.as_ref().is_some_and(is_meant) {
                draft.assign(column, f64::NAN);
            }
            self.guess(&pass, row, draft, column);
        }
    }

    /// The step by which an open number is known most closely: itself, or its difference from others. The parts of a
    /// date are no such step, as their means make no date.
    fn surest(&self, pass: &Pass<T>, row: usize, draft: &impl Draft, column: usize) -> usize {
        let stages = self.graph.stages(column);
        let is_difference = |&step: &usize| {
            step != column && !stages.contains(&step) && self.is_due(draft, step, column)
        };
        // Bounds would flatter a cell that is only known to be near the others.
        let spread = |step: usize| pass.of(row, step).spread([f64::NEG_INFINITY, f64::INFINITY]);
        let steps = self.graph.route(column).filter(is_difference).chain([column]);
        steps.min_by(|&a, &b| spread(a).total_cmp(&spread(b))).unwrap_or(column)
    }

    fn guess(&self, pass: &Pass<T>, row: usize, draft: &mut impl Draft, column: usize) {
        // A first proxy that is a category says whether a date is an ordinary one, or whether a value repeats.
        let kind =
            self.graph.proxies[column].first().copied().filter(|&step| self.is_category(step));
        for step in kind.into_iter().chain([self.surest(pass, row, draft, column)]) {
            if !self.is_due(draft, step, column) {
                continue;
            }
            let value = if self.is_category(step) {
                let chances = pass.of(row, step).level_chances();
                let mut levels = Vec::from_iter(0..chances.len());
                levels.sort_by(|&a, &b| chances[b].total_cmp(&chances[a]));
                *levels
                    .iter()
                    .find(|&&level| draft.admits(step, level as f64))
                    .unwrap_or(&levels[0]) as f64
            } else {
                pass.of(row, step).guess(draft.bounds(step))
            };
            draft.assign(step, value);
        }
    }

    /// The distribution of `column`, given that it has a value, in each of the `count` drafts that `start` makes. A
    /// number has its quantiles at these `levels`.
    pub fn predict<D: Draft>(
        &self,
        count: usize,
        start: impl Fn(usize) -> D + Sync,
        column: usize,
        levels: &[f64],
    ) -> Vec<Prediction> {
        let of_row = |pass: &Pass<T>, row: usize, draft: &D| {
            let known = draft.cell(column).filter(|value| !value.is_nan());
            if self.is_category(column) {
                let all = pass.of(row, column).level_chances();
                let mut chances = match known {
                    Some(known) => {
                        Vec::from_iter((0..all.len()).map(|level| f64::from(level as f64 == known)))
                    }
                    None => admitted(draft, column, all.clone()),
                };
                let total = chances.iter().sum::<f64>();
                chances.iter_mut().for_each(|chance| *chance /= total);
                return Prediction::Levels(if total > 0.0 { chances } else { all });
            }
            if let Some(known) = known {
                return Prediction::Number(vec![known; 1 + levels.len()]);
            }
            let step = self.surest(pass, row, draft, column);
            let (conditional, bounds) = (pass.of(row, step), draft.bounds(step));
            let quantiles = levels.iter().map(|&level| conditional.quantile(level, bounds));
            let in_column = |value: f64| {
                let mut draft = draft.clone();
                draft.assign(step, value);
                draft.cell(column).filter(|_| step != column).unwrap_or(value)
            };
            let mut figures = Vec::from_iter(
                [conditional.mean(bounds)].into_iter().chain(quantiles).map(in_column),
            );
            // A start falls as the wait after it grows.
            figures[1..].sort_by(f64::total_cmp);
            Prediction::Number(figures)
        };
        let batches = map_ranges(count, BATCH, |batch| {
            let drafts = Vec::from_iter(batch.map(&start));
            let pass = self.pass(&drafts);
            Vec::from_iter(drafts.iter().enumerate().map(|(row, draft)| of_row(&pass, row, draft)))
        });
        batches.concat()
    }
}
