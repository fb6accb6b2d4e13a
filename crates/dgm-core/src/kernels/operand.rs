//! The left-hand matrix of a product, which is read where it lies.

use ndarray::{ArrayView2, Axis};

use crate::{Real, Var};

/// A matrix whose element (i, j) is `values[rows[i] + columns[j]]`, as the patches of an image are.
#[derive(Clone, Copy)]
pub struct Indexed<'a, T> {
    values: &'a [T],
    rows: &'a [usize],
    columns: &'a [usize],
}

impl<'a, T> Indexed<'a, T> {
    /// # Panics
    /// If an element is not among the values.
    pub fn new(values: &'a [T], rows: &'a [usize], columns: &'a [usize]) -> Self {
        let last = rows.iter().max().zip(columns.iter().max());
        assert!(last.is_none_or(|(row, &column)| row.saturating_add(column) < values.len()));
        Self { values, rows, columns }
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    /// The values, and the offsets of the rows and of the columns.
    pub fn parts(self) -> (&'a [T], &'a [usize], &'a [usize]) {
        (self.values, self.rows, self.columns)
    }
}

#[derive(Clone, Copy)]
pub enum Operand<'a, T> {
    Strided(ArrayView2<'a, T>),
    Indexed(Indexed<'a, T>),
}

impl<'a, T: Real> Operand<'a, T> {
    pub fn dim(&self) -> (usize, usize) {
        match self {
            Self::Strided(view) => view.dim(),
            Self::Indexed(indexed) => (indexed.rows.len(), indexed.columns.len()),
        }
    }

    pub fn view(&self) -> Option<ArrayView2<'a, T>> {
        if let Self::Strided(view) = self { Some(*view) } else { None }
    }

    /// The rows before `at`, and the rest.
    pub fn split_rows(self, at: usize) -> [Self; 2] {
        match self {
            Self::Strided(view) => <[_; 2]>::from(view.split_at(Axis(0), at)).map(Self::Strided),
            Self::Indexed(all) => <[_; 2]>::from(all.rows.split_at(at))
                .map(|rows| Self::Indexed(Indexed { rows, ..all })),
        }
    }

    /// A copy in row-major order.
    pub fn to_var(self) -> Var<T> {
        match self {
            Self::Strided(view) => Var::from(&view),
            Self::Indexed(Indexed { values, rows, columns }) => {
                Var::filled_by([rows.len(), columns.len()], |out| {
                    for (out, &row) in out.chunks_exact_mut(columns.len().max(1)).zip(rows) {
                        let values = &values[row..];
                        out.iter_mut()
                            .zip(columns)
                            .for_each(|(out, &column)| *out = values[column]);
                    }
                })
            }
        }
    }
}
