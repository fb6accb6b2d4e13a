//! What a network is told of its rows, and the rows themselves.

use std::borrow::Cow;

use dgm_ar::Links;
use dgm_core::marginal::Marginal;
use dgm_core::{Context, Dataset, Var, map_ranges};
use dgm_data::{Data, Result};

use super::{Layout, Source};
use crate::{Groups, People, copies, modelled};

/// What the config of a [`Table`](dgm_ar::Table) must be told of its rows.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Blueprint {
    /// The distribution of each of the network's columns.
    pub marginals: Vec<Marginal>,
    /// Those whose gaps depend on the others, as [`dgm_ar::linked_gaps`] finds them.
    pub linked_gaps: Vec<usize>,
    /// What ties each to the others, if anything does.
    pub links: Vec<Links>,
    /// Numbers in a row's condition.
    pub conditions: usize,
    /// How many rows there are.
    pub rows: usize,
    /// Whether they are the steps of a few long sequences, and so far from independent.
    pub are_series: bool,
}

impl Layout {
    /// What a network for `data` must be told. The copies of a row count once, and no distribution holds a number that
    /// too few people have, unless it is to `keep_rare` values.
    pub fn blueprint(&self, data: &Data, keep_rare: bool) -> Result<Blueprint> {
        let marginals = self.marginals(data, keep_rare)?;
        let linked_gaps = dgm_ar::linked_gaps(&self.of(data), &marginals[..self.plain()]);
        Ok(Blueprint {
            marginals,
            linked_gaps,
            links: self.links(),
            conditions: 0,
            rows: data.rows(),
            are_series: false,
        })
    }

    fn marginals(&self, data: &Data, keep_rare: bool) -> Result<Vec<Marginal>> {
        let originals = copies::originals(data).filter(|_| self.steps.is_none());
        let originals = originals.map(|rows| data.select_rows(&rows));
        let data = originals.as_ref().unwrap_or(data);
        let people = &People::of(data).keeping_rare(keep_rare);
        let is_bit = |cell: f64| cell == 0.0 || cell == 1.0 || cell.is_nan();
        let marginal = |&source: &Source| match source {
            // Steps have twice the columns, and a category costs far less than a number.
            Source::Cell(place) if self.steps.is_some() && data.cells(place).all(is_bit) => {
                Ok(Marginal::of_levels(data.cells(place)).expect("a column with values"))
            }
            Source::Cell(place) => modelled::marginal(data, place, people),
            _ => {
                let (places, cells) = (self.places_of(source), self.column(source, data));
                modelled::fit(cells.iter().copied(), self.precision(source, data.schema()), people)
                    .ok_or_else(|| modelled::too_large(data, places[0]))
            }
        };
        // Fitting a column takes several megabytes, so few are fitted at once.
        let parts = map_ranges(self.width(), 16, |some| {
            Vec::from_iter(self.sources[some].iter().map(marginal))
        });
        parts.into_iter().flatten().collect()
    }

    /// What a proxy holds for each row of `data`.
    pub(super) fn column(&self, source: Source, data: &Data) -> Vec<f64> {
        let (mut places, mut row) = (self.places_of(source), vec![0.0; data.width()]);
        let result = places.last().copied().filter(|&place| !self.is_given(place));
        places.extend(self.steps.as_ref().zip(result).map(|(steps, place)| steps.previous(place)));
        Vec::from_iter((0..data.rows()).map(|index| {
            places.iter().for_each(|&place| row[place] = data.cell(index, place));
            self.value(source, &row, data.schema())
        }))
    }

    /// How many of the network's columns are not proxies.
    fn plain(&self) -> usize {
        self.sources
            .iter()
            .take_while(|source| matches!(source, Source::Cell(_) | Source::OneHot(_)))
            .count()
    }

    /// The rows of `data` in the network's columns, a batch at a time.
    pub fn of<'a>(&'a self, data: &'a Data) -> LaidOut<'a> {
        LaidOut { layout: self, data: Cow::Borrowed(data), groups: Groups::with_copies() }
    }

    pub(crate) fn of_owned(&self, data: Data) -> LaidOut<'_> {
        LaidOut { layout: self, data: Cow::Owned(data), groups: Groups::with_copies() }
    }
}

/// Some rows in a network's columns, which are never copied as a whole.
pub struct LaidOut<'a> {
    layout: &'a Layout,
    data: Cow<'a, Data>,
    groups: Groups,
}

impl Dataset<f64> for LaidOut<'_> {
    fn rows(&self) -> usize {
        self.data.rows()
    }

    fn batch(&self, indices: &[usize], _: &mut Context<f64>) -> Var<f64> {
        let (mut row, layout) = (vec![0.0; self.data.width()], self.layout);
        Var::filled_by([indices.len(), layout.width()], |batch| {
            for (out, &index) in batch.chunks_exact_mut(layout.width()).zip(indices) {
                self.data.copy_row(index, &mut row);
                let values = layout.values(&row, self.data.schema(), false);
                out.iter_mut().zip(values).for_each(|(out, value)| *out = value);
            }
        })
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.groups.of(&self.data, row)
    }
}
