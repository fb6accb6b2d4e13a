//! A network and its layout together: whole rows in, and whole rows out.

mod draft;
mod fill;
mod key;
mod later;
mod plan;
mod reference;
mod row;
mod sample;
mod score;
mod step;

use dgm_ar::Table;
use dgm_core::marginal::{Marginal, Numbers, Values};
use dgm_data::Schema;

pub use fill::Filling;
pub use reference::Reference;
pub use sample::Given;
pub use score::Scores;
pub(crate) use step::Reach;

use crate::Layout;
use crate::layout::Source;

/// A trained [`Table`] that keeps the rules of its [`Layout`].
///
/// It takes and gives rows in all the columns of its schema. A cell is drawn from the network's conditional, cut
/// down to the values that leave every rule a way to hold, and a cell that the rules fix is computed. No row is rejected.
pub struct Tabular<'a> {
    table: &'a Table,
    layout: &'a Layout,
    schema: &'a Schema,
    /// For each place, the network's column that holds its cell.
    columns: Vec<Option<usize>>,
    /// If the rows are steps, the condition of each, one after another.
    conditions: &'a [f32],
    /// Whether steps may come at any time, and so are judged without their dates.
    is_undated: bool,
    /// Which of their columns may go beyond what training saw.
    reach: Reach,
}

impl<'a> Tabular<'a> {
    /// `table` must have been built for `layout`, and that for `schema`.
    pub fn new(table: &'a Table, layout: &'a Layout, schema: &'a Schema) -> Self {
        let columns = layout.columns_by_place(schema.width());
        Self {
            table,
            layout,
            schema,
            columns,
            conditions: &[],
            is_undated: false,
            reach: Reach::None,
        }
    }

    /// The distribution of the column at `place`, unless it is not modelled. One of a one-hot group has two levels.
    pub fn distribution(&self, place: usize) -> Option<Marginal> {
        let group = &self.table.marginals()[self.columns[place]?];
        Some(
            self.marginal(place)
                .cloned()
                .unwrap_or(Marginal { values: Values::Levels(vec![1, 2]), gaps: group.gaps }),
        )
    }

    /// Likewise, but `None` for a column of a one-hot group.
    fn marginal(&self, place: usize) -> Option<&'a Marginal> {
        let column = self.columns[place]
            .filter(|&column| self.layout.sources[column] == Source::Cell(place))?;
        Some(&self.table.marginals()[column])
    }

    fn numbers(&self, place: usize) -> Option<&'a Numbers> {
        match &self.marginal(place)?.values {
            Values::Numbers(numbers) => Some(numbers),
            Values::Levels(_) => None,
        }
    }

    /// The nearest value that the column at `place` can have.
    fn round(&self, place: usize, value: f64) -> f64 {
        let value = self.numbers(place).map_or(value, |numbers| numbers.round(value));
        self.schema.columns[place].notation.round(value)
    }

    /// The distance between neighbouring values at `place`, or a small part of their range.
    fn step(&self, place: usize) -> f64 {
        let Some(numbers) = self.numbers(place) else { return 1.0 };
        let [low, high] = numbers.ordinary_range();
        numbers
            .step()
            .or(crate::modelled::unit(&self.schema.columns[place].notation))
            .unwrap_or((high - low) / 400.0)
    }
}
