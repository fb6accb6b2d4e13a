//! The columns of a table that are modelled, and the distribution of each.

use std::ops::Range;

use dgm_core::marginal::{Marginal, Precision};
use dgm_core::ndarray::{Array1, Array2, ArrayView2, Axis, CowArray, Ix2};
use dgm_core::{Context, Dataset, Rng, Var};
use dgm_data::{Data, Notation, Result, Schema};
use serde::{Deserialize, Serialize};

use crate::{Groups, People};

/// Where the modelled columns are. The others are identifiers, or ignored, or were entirely empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Modelled(Vec<usize>);

impl Modelled {
    /// The columns of `data` that have values.
    pub fn learn(data: &Data) -> Result<Self> {
        let is_modelled = |&place: &usize| {
            data.schema().columns[place].notation.has_values()
                && data.cells(place).any(|value| !value.is_nan())
        };
        match Vec::from_iter((0..data.width()).filter(is_modelled)) {
            places if places.is_empty() => Err(data.error(
                "all its columns are identifiers, ignored or empty, so there is nothing to learn",
            )),
            places => Ok(Self(places)),
        }
    }

    /// Their places among all the columns, in order.
    pub fn places(&self) -> &[usize] {
        &self.0
    }

    /// Whether they can be among `width` columns. They can, unless their file was damaged.
    pub fn is_consistent(&self, width: usize) -> bool {
        self.0.is_sorted_by(|a, b| a < b) && self.0.last().is_some_and(|&last| last < width)
    }

    /// Each one's distribution in `data`, which holds no number that too few `people` have.
    pub fn marginals(&self, data: &Data, people: &People) -> Result<Vec<Marginal>> {
        let marginal = |place: usize| {
            let cells = || data.cells(place);
            let numbers = |precision| {
                Marginal::of_numbers_keeping(cells(), precision, people.may_keep(cells()))
            };
            let marginal = match &data.schema().columns[place].notation {
                Notation::Category(_) => Marginal::of_levels(cells()),
                Notation::Date(pattern) => numbers(Precision::Unit(pattern.resolution())),
                Notation::Duration(style) => numbers(Precision::Unit(style.resolution())),
                Notation::Number(style) if style.continuous => numbers(Precision::Continuous),
                _ => numbers(Precision::Inferred),
            };
            let problem = || {
                let column = data.schema().describe_column(place);
                format!("the values of {column} are too large, or too close together; rescale them")
            };
            marginal.filter(Marginal::is_valid).ok_or_else(|| data.error(problem()))
        };
        // Fitting a column takes several megabytes, so few are fitted at once.
        let of_some =
            |some: Range<usize>| Vec::from_iter(self.0[some].iter().copied().map(marginal));
        dgm_core::map_ranges(self.0.len(), 16, of_some).into_iter().flatten().collect()
    }

    /// The values in those columns.
    pub fn gather<'a>(&self, data: &'a Data) -> CowArray<'a, f64, Ix2> {
        let all = data.as_array();
        if self.0.len() == data.width() { all } else { all.select(Axis(1), &self.0).into() }
    }

    /// The values in those columns, a batch at a time.
    pub fn of<'a>(&'a self, data: &'a Data) -> Gathered<'a> {
        Gathered { places: &self.0, data, groups: Groups::default() }
    }

    /// Whole rows with these values, as their columns write them. Identifiers are made up.
    pub fn scatter(&self, values: ArrayView2<f64>, schema: &Schema) -> Array2<f64> {
        let mut whole = Array2::from_elem((values.nrows(), schema.width()), f64::NAN);
        // The first row is as random as the rest, and is the same however many follow it.
        let first = values.iter().take(values.ncols());
        let rng = first.fold(Rng::seeded(0), |rng, value| rng.stream(value.to_bits()));
        for (place, (mut out, column)) in
            whole.columns_mut().into_iter().zip(&schema.columns).enumerate()
        {
            match self.0.binary_search(&place) {
                Ok(index) => {
                    out.assign(&values.column(index).mapv(|value| column.notation.round(value)))
                }
                _ if column.notation == Notation::Id => {
                    let own = column.identity.clone().unwrap_or_default();
                    let rng = &mut rng.stream(place as u64);
                    out.assign(&Array1::from(own.stand_in.draw(values.nrows(), own.unique, rng)))
                }
                _ => {}
            }
        }
        whole
    }
}

/// Some columns of some rows, which are never copied as a whole.
pub struct Gathered<'a> {
    places: &'a [usize],
    data: &'a Data,
    groups: Groups,
}

impl Dataset<f64> for Gathered<'_> {
    fn rows(&self) -> usize {
        self.data.rows()
    }

    fn batch(&self, indices: &[usize], _: &mut Context<f64>) -> Var<f64> {
        let mut row = vec![0.0; self.data.width()];
        Var::filled_by([indices.len(), self.places.len()], |batch| {
            for (out, &index) in batch.chunks_exact_mut(self.places.len()).zip(indices) {
                self.data.copy_row(index, &mut row);
                out.iter_mut().zip(self.places).for_each(|(out, &place)| *out = row[place]);
            }
        })
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.groups.of(self.data, row)
    }
}
