//! A row on its way to being complete.

use dgm_core::ndarray::ArrayView1;
use dgm_core::{Real, Var};

use super::Table;
use super::column::Cell;

/// A row that a [`Table`] completes one cell at a time. Rules are kept through it: it says which values a cell may
/// take, and fills the cells that follow from those that it has.
pub trait Draft: Clone {
    /// The value in `column`, which is NaN if the cell stays empty, or `None` while it is open.
    fn cell(&self, column: usize) -> Option<f64>;

    /// Gives an open cell `value`, or the nearest that it may have. NaN empties a cell.
    fn assign(&mut self, column: usize, value: f64);

    /// The least and the greatest value that an open number may have.
    fn bounds(&self, _column: usize) -> [f64; 2] {
        [f64::NEG_INFINITY, f64::INFINITY]
    }

    /// Whether an open category may have this level or, for NaN, whether a cell may be empty.
    fn admits(&self, _column: usize, _value: f64) -> bool {
        true
    }

    /// Whether the network must not be shown the value in `column`.
    fn withholds(&self, _column: usize) -> bool {
        false
    }

    /// The row's [condition](super::TableConfig::conditions). Any numbers that it lacks are 0.
    fn condition(&self) -> &[f32] {
        &[]
    }
}

/// A row with no rules.
impl Draft for Vec<Option<f64>> {
    fn cell(&self, column: usize) -> Option<f64> {
        self[column]
    }

    fn assign(&mut self, column: usize, value: f64) {
        self[column] = Some(value);
    }
}

/// `row`, in which each NaN is open.
pub fn opened(row: ArrayView1<f64>) -> Vec<Option<f64>> {
    row.iter().map(|&value| (!value.is_nan()).then_some(value)).collect()
}

/// The values of a row with no rules.
pub fn closed(draft: Vec<Option<f64>>) -> Vec<f64> {
    draft.into_iter().map(|cell| cell.unwrap_or(f64::NAN)).collect()
}

impl<T: Real> Table<T> {
    /// One cell of `draft`, as the network is shown it.
    pub(super) fn shown(&self, draft: &impl Draft, column: usize) -> Cell {
        match draft.cell(column) {
            None => Cell::Unknown,
            Some(value) if value.is_nan() => Cell::Gap,
            Some(_) if draft.withholds(column) => Cell::Withheld,
            Some(value) => self.columns[column].encode(value).0,
        }
    }

    /// Every cell of `drafts`, likewise.
    pub(super) fn all_shown<'a, D: Draft + 'a>(
        &self,
        drafts: impl IntoIterator<Item = &'a D>,
    ) -> Vec<Cell> {
        let of_draft = |draft| (0..self.columns.len()).map(move |column| self.shown(draft, column));
        drafts.into_iter().flat_map(of_draft).collect()
    }

    /// The conditions of `count` rows, if the network takes any.
    pub(super) fn conditions_of<'a>(
        &self,
        count: usize,
        of_row: impl Fn(usize) -> &'a [f32],
    ) -> Option<Var<T>> {
        let width = Some(self.config.conditions).filter(|&width| width > 0)?;
        let mut all = Var::zeros([count, width]);
        for (row, out) in all.values_mut().chunks_exact_mut(width).enumerate() {
            out.iter_mut().zip(of_row(row)).for_each(|(out, &own)| *out = T::of(own.into()));
        }
        Some(all)
    }

    /// Whether `step`, which is `column` or one of its proxies, is open and lacks no other source.
    pub(super) fn is_due(&self, draft: &impl Draft, step: usize, column: usize) -> bool {
        let mut others = self.graph.links[step].sources.iter().filter(|&&other| other != column);
        draft.cell(step).is_none() && others.all(|&other| draft.cell(other).is_some())
    }
}
