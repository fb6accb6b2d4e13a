//! Drawing the cells that rows lack.

use dgm_core::ndarray::{Array2, ArrayView2};
use dgm_core::{Context, Real, Result, Rng, Sample, Var, map_ranges};

use super::column::{CELL, Cell};
use super::draft::{Draft, closed, opened};
use super::output::Output;
use super::{BATCH, Table};

/// Which cells may be left empty when a row is completed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gaps {
    /// As many cells as in training, as suits a new row.
    #[default]
    AsInTraining,
    /// Only the cells that the other cells show to have no value, such as the spouse of someone unmarried.
    OnlyIfMeant,
    /// None, but for those that the [`Draft`] itself empties.
    Never,
}

/// The options of [`Table::complete_drafts`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Completion<'a> {
    /// Which cells may be left empty.
    pub gaps: Gaps,
    /// The one member that draws every row, counted round the ensemble. Tables that different members complete
    /// then differ by what the data leaves uncertain, as multiple imputation needs (Rubin, 1987).
    pub member: Option<usize>,
    /// The only columns to draw, besides those that they must come after.
    pub only: Option<&'a [usize]>,
}

impl<T: Real> Table<T> {
    /// `count` new rows.
    pub fn sample_rows(&self, count: usize, rng: &mut Rng) -> Result<Array2<f64>> {
        let empty = Array2::from_elem((count, self.columns.len()), f64::NAN);
        self.complete(empty.view(), Gaps::AsInTraining, rng)
    }

    /// The rows, with a joint draw in place of each row's NaNs. Each row takes them in one of the model's orders.
    pub fn complete(
        &self,
        rows: ArrayView2<f64>,
        gaps: Gaps,
        rng: &mut Rng,
    ) -> Result<Array2<f64>> {
        self.check(rows)?;
        let (how, start) =
            (Completion { gaps, ..Completion::default() }, |row| opened(rows.row(row)));
        let cells = self.complete_drafts(rows.nrows(), start, how, rng, |draft, _| closed(draft));
        Ok(Array2::from_shape_vec(rows.dim(), cells).expect("the same cells"))
    }

    /// Completes the `count` drafts that `start` makes, and joins what `finish` makes of them. Each cell is drawn from
    /// its conditional, cut down to what the draft allows. Where [only](Completion::only) some columns are drawn,
    /// `finish` is also given the product of the chances that were left, which is the draft's importance weight.
    pub fn complete_drafts<D: Draft, R: IntoIterator<Item: Send>>(
        &self,
        count: usize,
        start: impl Fn(usize) -> D + Sync,
        how: Completion,
        rng: &mut Rng,
        finish: impl Fn(D, f64) -> R + Sync,
    ) -> Vec<R::Item> {
        let seed = rng.seed();
        let batches = map_ranges(count, BATCH * self.orders().min(4), |batch| {
            let mut drafts = Vec::from_iter(batch.clone().map(&start));
            let weights = self.draw_into(&mut drafts, how, &mut Context::at(seed, batch));
            let finished = drafts.into_iter().zip(weights);
            Vec::from_iter(finished.flat_map(|(draft, weight)| finish(draft, weight)))
        });
        batches.into_iter().flatten().collect()
    }

    fn draw_into<D: Draft>(
        &self,
        drafts: &mut [D],
        how: Completion,
        context: &mut Context<T>,
    ) -> Vec<f64> {
        let (width, members) = (self.columns.len(), self.members.len());
        let [picks, noise, spare] =
            [1, 3 * width, width].map(|count| context.uniform(count).to_matrix().mapv(T::widen));
        let order_of = |row: usize| {
            let order = (picks[[row, 0]] * self.orders() as f64) as usize;
            how.member.map_or(order, |member| order - order % members + member % members)
        };
        let wanted = how.only.map(|columns| self.graph.arrange(columns));
        let mut weights = vec![1.0; drafts.len()];
        for order in 0..self.orders() {
            let own = Vec::from_iter((0..drafts.len()).filter(|&row| order_of(row) == order));
            if own.is_empty() {
                continue;
            }
            let member = self.member_of(order);
            let shown = self.all_shown(own.iter().map(|&row| &drafts[row]));
            let conditions = self.conditions_of(own.len(), |place| drafts[own[place]].condition());
            let mut first = member.see(&self.columns, &shown, conditions.as_ref());
            let mut is_shown = Array2::from_shape_fn((own.len(), width), |(place, column)| {
                drafts[own[place]].cell(column).is_some()
            });
            for index in self.order(order) {
                let is_wanted = wanted.as_ref().is_none_or(|wanted| wanted.contains(&index));
                if !is_wanted || is_shown.column(index).iter().all(|&is_shown| is_shown) {
                    continue;
                }
                // Whether the cell is empty is settled first, as a proxy would give its value away.
                let may_be_empty = self.columns[index].marginal.gaps > 0.0;
                let mut outputs =
                    may_be_empty.then(|| member.predict_column(&first, &self.columns[index]));
                let of_rows =
                    outputs.iter().flat_map(|all| Output::of_rows(&self.columns[index], all));
                for ((place, &row), output) in own.iter().enumerate().zip(of_rows) {
                    let is_gap = match how.gaps {
                        Gaps::AsInTraining => noise[[row, 3 * index]] < output.chance_of_gap(),
                        Gaps::OnlyIfMeant => self.is_meant(index, output.chance_of_gap()),
                        Gaps::Never => false,
                    };
                    match (is_shown[[place, index]], drafts[row].admits(index, f64::NAN)) {
                        (false, true) if is_gap => drafts[row].assign(index, f64::NAN),
                        (false, false) => weights[row] *= 1.0 - output.chance_of_gap(),
                        _ => {}
                    }
                }
                for step in self.graph.route(index) {
                    let (column, known) = (&self.columns[step], outputs.take());
                    if own.iter().any(|&row| self.is_due(&drafts[row], step, index)) {
                        let outputs = known.filter(|_| step == index);
                        let outputs =
                            outputs.unwrap_or_else(|| member.predict_column(&first, column));
                        for (&row, output) in own.iter().zip(Output::of_rows(column, &outputs)) {
                            let draft = &mut drafts[row];
                            if self.is_due(draft, step, index) {
                                let drawn = output.draw([1, 2].map(|k| noise[[row, 3 * step + k]]));
                                let spare = (spare[[row, step]], wanted.is_some());
                                let (value, chance) =
                                    self.restrict(draft, step, &output, drawn, spare);
                                weights[row] *= chance;
                                draft.assign(step, value);
                            }
                        }
                    }
                    let new = own.iter().zip(is_shown.column_mut(step)).map(|(&row, is_shown)| {
                        let was_shown =
                            std::mem::replace(is_shown, drafts[row].cell(step).is_some());
                        if was_shown { Cell::Unknown } else { self.shown(&drafts[row], step) }
                    });
                    first = member.see_column(column, new) + first;
                }
            }
        }
        weights
    }

    /// A draw from `output` cut down to what `draft` allows, and if `is_weighed` the chance that is left. That is the
    /// value already `drawn` if it is allowed, and otherwise the quantile at `u`.
    fn restrict(
        &self,
        draft: &impl Draft,
        column: usize,
        output: &Output<T>,
        drawn: f64,
        (u, is_weighed): (f64, bool),
    ) -> (f64, f64) {
        if self.is_category(column) {
            let is_allowed = draft.admits(column, drawn);
            if is_allowed && !is_weighed {
                return (drawn, 1.0);
            }
            let chances = admitted(draft, column, output.level_chances());
            let (total, mut sum) = (chances.iter().sum::<f64>(), 0.0);
            let level = chances.iter().position(|chance| {
                sum += chance;
                sum > u * total
            });
            return (level.filter(|_| !is_allowed).map_or(drawn, |level| level as f64), total);
        }
        let [low, high] = draft.bounds(column);
        let is_allowed = (low..=high).contains(&drawn);
        if is_allowed && !is_weighed {
            return (drawn, 1.0);
        }
        let below = output.below(low);
        let chance = (output.cdf(high) - below).max(0.0);
        (if is_allowed { drawn } else { output.quantile(below + u * chance) }, chance)
    }
}

/// The `chances` of a category's levels, with 0 for those that `draft` does not admit.
pub(super) fn admitted(draft: &impl Draft, column: usize, mut chances: Vec<f64>) -> Vec<f64> {
    for (level, chance) in chances.iter_mut().enumerate() {
        *chance *= f64::from(*chance > 0.0 && draft.admits(column, level as f64));
    }
    chances
}

/// The samples are encoded rows, as in [`TableRows`](super::TableRows). For values, use [`Table::sample_rows`].
impl<T: Real> Sample<T> for Table<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let mut drafts = vec![vec![None; self.columns.len()]; context.rows()];
        self.draw_into(&mut drafts, Completion::default(), context);
        let numbers =
            Vec::from_iter(self.all_shown(&drafts).into_iter().flat_map(Cell::to_numbers));
        Var::from_fn([drafts.len(), CELL * self.columns.len()], |index| numbers[index])
    }
}
