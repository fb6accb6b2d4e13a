//! Sampling rows, and imputing cells.

use dgm_core::marginal::Values;
use dgm_core::ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
use dgm_core::{Context, Real, Result, Rng, Sample, Var, map_ranges};

use super::column::{CELL, Cell};
use super::output::Output;
use super::{BATCH, Table};

/// Which cells may be left empty when a row is completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gaps {
    /// As many cells as in training, as suits a new row.
    AsInTraining,
    /// Only the cells that the other cells show to have no value, such as the spouse of someone unmarried.
    OnlyIfMeant,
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
        let seed = rng.seed();
        self.change_batches(rows, BATCH * self.orders().min(4), |batch, rows| {
            self.draw_into(rows, gaps, &mut Context::at(seed, batch))
        })
    }

    /// The rows, with the mean of a number or the most probable category in place of each NaN. A gap that is
    /// [meant](Gaps::OnlyIfMeant) stays.
    pub fn impute(&self, rows: ArrayView2<f64>) -> Result<Array2<f64>> {
        self.change_batches(rows, BATCH, |_, mut rows| {
            let gaps = Vec::from_iter(
                rows.indexed_iter().filter(|(_, value)| value.is_nan()).map(|(place, _)| place),
            );
            let expectations = self.expect(rows.view(), &gaps, |output| {
                [output.expectation(), vec![output.chance_of_gap()]].concat()
            });
            // Categories that are sure to be there are filled first, so that the gaps that stay agree with them.
            let cells = gaps.iter().zip(&expectations);
            let guesses = Vec::from_iter(cells.map(|(gap, expected)| self.guess(gap.1, expected)));
            for ((&place, expected), &guess) in gaps.iter().zip(&expectations).zip(&guesses) {
                if (expected[expected.len() - 1] < 0.4 || !self.columns[place.1].has_gaps)
                    && !self.columns[place.1].counts.is_empty()
                {
                    rows[place] = guess;
                }
            }
            let chances = self.expect(rows.view(), &gaps, |output| vec![output.chance_of_gap()]);
            for ((&place, chance), guess) in gaps.iter().zip(chances).zip(guesses) {
                if rows[place].is_nan() && !self.is_meant(place.1, chance[0]) {
                    rows[place] = guess;
                }
            }
        })
    }

    fn change_batches(
        &self,
        rows: ArrayView2<f64>,
        size: usize,
        change: impl Fn(std::ops::Range<usize>, ArrayViewMut2<f64>) + Sync,
    ) -> Result<Array2<f64>> {
        self.check(rows)?;
        let batches = map_ranges(rows.nrows(), size, |batch| {
            let mut rows = rows.slice_axis(Axis(0), batch.clone().into()).to_owned();
            change(batch, rows.view_mut());
            Vec::from_iter(rows)
        });
        Ok(Array2::from_shape_vec(rows.dim(), batches.concat()).expect("the same cells"))
    }

    /// The members' mean of `figures` for each of the cells at `places`, given those that are there.
    fn expect(
        &self,
        rows: ArrayView2<f64>,
        places: &[(usize, usize)],
        figures: impl Fn(&Output<T>) -> Vec<f64>,
    ) -> Vec<Vec<f64>> {
        let (cells, mut means) = (self.encode(rows).0, vec![Vec::new(); places.len()]);
        for member in self.members.iter().filter(|_| !places.is_empty()) {
            let outputs = member
                .predict(&member.see(&self.columns, &cells), &mut Context::at(0, 0..rows.nrows()));
            for (mean, &(row, index)) in means.iter_mut().zip(places) {
                let column = &self.columns[index];
                let own = &outputs.values()[row * outputs.columns()..][column.outputs.clone()];
                let figures = figures(&Output::new(column, own));
                mean.resize(figures.len(), 0.0);
                for (mean, figure) in mean.iter_mut().zip(figures) {
                    *mean += figure / self.members.len() as f64;
                }
            }
        }
        means
    }

    fn guess(&self, index: usize, expected: &[f64]) -> f64 {
        let column = &self.columns[index];
        if let Values::Numbers(numbers) = &column.marginal.values {
            let [low, high] = numbers.range();
            return expected[0].clamp(low, high);
        }
        // A slot of several levels counts for its commonest.
        let commonest = |slot: usize| column.level_in(slot, 0.0);
        let chance = |slot: usize| expected[slot] * column.encode(commonest(slot)).1.exp();
        commonest(
            (0..column.counts.len()).max_by(|&a, &b| chance(a).total_cmp(&chance(b))).unwrap_or(0),
        )
    }

    fn draw_into(&self, mut rows: ArrayViewMut2<f64>, gaps: Gaps, context: &mut Context<T>) {
        let (picks, noise) =
            (context.uniform(1), context.uniform(3 * self.columns.len()).to_matrix());
        for order in 0..self.orders() {
            let is_own = |&row: &usize| {
                (picks.values()[row].widen() * self.orders() as f64) as usize == order
            };
            let own = Vec::from_iter((0..rows.nrows()).filter(is_own));
            if own.is_empty() {
                continue;
            }
            let member = self.member_of(order);
            let mut first =
                member.see(&self.columns, &self.encode(rows.select(Axis(0), &own).view()).0);
            for index in self.order(order) {
                if !own.iter().any(|&row| rows[[row, index]].is_nan()) {
                    continue;
                }
                let column = &self.columns[index];
                let outputs = member.predict_column(&first, column);
                let draw = |(&row, output): (&usize, Output<T>)| {
                    let value = &mut rows[[row, index]];
                    let [gap, choice, place] =
                        [0, 1, 2].map(|draw| noise[[row, 3 * index + draw]].widen());
                    let is_gap = match gaps {
                        Gaps::AsInTraining => gap < output.chance_of_gap(),
                        Gaps::OnlyIfMeant => self.is_meant(index, output.chance_of_gap()),
                    };
                    match (value.is_nan(), is_gap) {
                        (false, _) => Cell::Unknown,
                        (true, true) => Cell::Gap,
                        (true, false) => {
                            *value = output.draw([choice, place]);
                            column.encode(*value).0
                        }
                    }
                };
                let drawn = own.iter().zip(Output::of_rows(column, &outputs)).map(draw);
                first = member.see_column(column, drawn) + first;
            }
        }
    }
}

/// The samples are encoded rows, as in [`TableRows`](super::TableRows). For values, use [`Table::sample_rows`].
impl<T: Real> Sample<T> for Table<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let mut rows = Array2::from_elem((context.rows(), self.columns.len()), f64::NAN);
        self.draw_into(rows.view_mut(), Gaps::AsInTraining, context);
        let cells = self.encode(rows.view()).0.into_iter();
        let cells = cells.map(|cell| if cell.has_value() { cell } else { Cell::Gap });
        let numbers = Vec::from_iter(cells.flat_map(Cell::to_numbers));
        Var::from_fn([rows.nrows(), CELL * rows.ncols()], |index| numbers[index])
    }
}
