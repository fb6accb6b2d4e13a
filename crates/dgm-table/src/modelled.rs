//! The columns of a table that are modelled, and the distribution of each.

use std::ops::Range;

use dgm_core::Rng;
use dgm_core::marginal::{Marginal, Precision};
use dgm_core::ndarray::{Array1, Array2, ArrayView2};
use dgm_data::{Data, Error, Notation, Result, Schema};
use serde::{Deserialize, Serialize};

use crate::People;

/// What a column's cells are rounded to as they are written, if anything.
pub(crate) fn unit(notation: &Notation) -> Option<f64> {
    match notation {
        Notation::Date(pattern) => Some(pattern.resolution()),
        Notation::Duration(style) => Some(style.resolution()),
        Notation::Number(style) => {
            style.decimals.places().map(|places| 10_f64.powi(-i32::from(places)))
        }
        _ => Some(1.0),
    }
}

/// How finely a column of numbers, dates or lengths of time is recorded.
pub(crate) fn precision(notation: &Notation) -> Precision {
    match notation {
        Notation::Date(pattern) => Precision::Unit(pattern.resolution()),
        Notation::Duration(style) => Precision::Unit(style.resolution()),
        Notation::Number(style) if style.continuous => Precision::Continuous,
        _ => Precision::Inferred,
    }
}

/// The distribution of some `cells`, which are levels if they have no `precision`. It holds no number that too few `people` have.
pub(crate) fn fit(
    cells: impl Iterator<Item = f64> + Clone,
    precision: Option<Precision>,
    people: &People,
) -> Option<Marginal> {
    let marginal = match precision {
        Some(precision) => {
            Marginal::of_numbers_keeping(cells.clone(), precision, people.may_keep(cells))
        }
        None => Marginal::of_levels(cells),
    };
    marginal.filter(Marginal::is_valid)
}

pub(crate) fn too_large(data: &Data, place: usize) -> Error {
    let column = data.schema().describe_column(place);
    data.error(format!("the values of {column} are too large, or too close together; rescale them"))
}

/// Likewise for the column at `place`.
pub(crate) fn marginal(data: &Data, place: usize, people: &People) -> Result<Marginal> {
    let notation = &data.schema().columns[place].notation;
    let precision = (!matches!(notation, Notation::Category(_))).then(|| precision(notation));
    fit(data.cells(place), precision, people).ok_or_else(|| too_large(data, place))
}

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
        let marginal = |place: usize| marginal(data, place, people);
        // Fitting a column takes several megabytes, so at most eight are fitted at once.
        let of_some =
            |some: Range<usize>| Vec::from_iter(self.0[some].iter().copied().map(marginal));
        dgm_core::map_ranges(self.0.len(), self.0.len().div_ceil(8), of_some)
            .into_iter()
            .flatten()
            .collect()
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
