//! Filling gaps, and predicting one column from the others.

use dgm_ar::{Completion, Gaps, Prediction};
use dgm_core::Rng;
use dgm_core::ndarray::Array2;
use dgm_data::Data;

use super::Tabular;
use super::plan::Plan;
use super::row::{Row, Status};
use crate::layout::Source;

/// The options of [`Tabular::impute`].
#[derive(Debug, Default)]
pub struct Filling<'a> {
    /// Whether to fill even the gaps that seem to mean "does not apply".
    pub all: bool,
    /// For a draw in place of the best guess: its number, which picks the member of the ensemble, and its noise.
    pub draw: Option<(usize, &'a mut Rng)>,
}

impl Filling<'_> {
    /// The same options, for one of several calls.
    pub(crate) fn again(&mut self) -> Filling<'_> {
        Filling {
            all: self.all,
            draw: self.draw.as_mut().map(|(number, rng)| (*number, &mut **rng)),
        }
    }
}

pub(super) fn cells_of(data: &Data, row: usize) -> Vec<f64> {
    let mut cells = vec![0.0; data.width()];
    data.copy_row(row, &mut cells);
    cells
}

impl Tabular<'_> {
    /// The rows with their gaps filled. A cell that the rules fix is computed. A best guess leaves the gaps that a rule
    /// or the network shows to be meant, and a draw only those that a rule does, if rules were looked for.
    pub fn impute(&self, rows: &Data, Filling { all, draw }: Filling) -> Array2<f64> {
        let plan = Plan::new(self, !all);
        let start = |row: usize| Row::new(&plan, &cells_of(rows, row), &[]).at(row).fill_groups();
        let finish = |row: Row| {
            let cells = row.cells().zip(&self.schema.columns);
            Vec::from_iter(cells.map(|(cell, column)| column.notation.round(cell)))
        };
        let is_complete = all || draw.is_some() && self.layout.is_searched;
        let gaps = if is_complete { Gaps::Never } else { Gaps::OnlyIfMeant };
        let values = match draw {
            Some((number, rng)) => {
                let how = Completion { gaps, member: Some(number), only: None };
                self.table.complete_drafts(rows.rows(), start, how, rng, |row, _| finish(row))
            }
            None => self.table.impute_drafts(rows.rows(), start, gaps, finish),
        };
        Array2::from_shape_vec((rows.rows(), rows.width()), values).expect("the same cells")
    }

    /// The distribution of the modelled column at `place` in each row, given the others and that it has a value. A
    /// number has its quantiles at these `levels`, and a column of 0 and 1 is a category.
    pub fn predict(&self, rows: &Data, place: usize, levels: &[f64]) -> Vec<Prediction> {
        let (plan, column) =
            (Plan::new(self, false), self.columns[place].expect("a modelled column"));
        let start = |row: usize| {
            let mut cells = cells_of(rows, row);
            cells[place] = f64::NAN;
            Row::new(&plan, &cells, &[(place, Status::Required)]).fill_groups()
        };
        let bit = match self.layout.sources[column] {
            Source::OneHot(rule) => self.layout.group(rule).0.iter().position(|&own| own == place),
            _ => None,
        };
        let as_bit = |chance: f64| Prediction::Levels(vec![1.0 - chance, chance]);
        let is_binary = self.is_binary(place);
        let all =
            self.table.predict(rows.rows(), start, column, if is_binary { &[] } else { levels });
        let own = all.into_iter().map(|prediction| match (prediction, bit) {
            (Prediction::Levels(chances), Some(bit)) => {
                as_bit(chances.get(bit).copied().unwrap_or(0.0))
            }
            (Prediction::Number(figures), _) if is_binary => as_bit(figures[0].clamp(0.0, 1.0)),
            (prediction, _) => prediction,
        });
        own.collect()
    }

    /// Whether the column at `place` is of numbers, and has only 0 and 1.
    fn is_binary(&self, place: usize) -> bool {
        match self.numbers(place) {
            Some(numbers) => {
                numbers.step() == Some(1.0)
                    && numbers.range().iter().all(|end| (0.0..=1.0).contains(end))
            }
            None => self.columns[place].is_some() && self.marginal(place).is_none(),
        }
    }
}
