//! Where batches come from, and which rows a model can take.

use std::fmt;

use ndarray::{ArrayBase, Data, Ix2};
use serde::{Deserialize, Serialize};

use crate::{Context, Error, Real, Result, Var, map_ranges};

/// Rows that can be fetched in any order. A matrix is one; so is anything that keeps its rows in a
/// compact form and expands them on demand.
pub trait Dataset<T: Real>: Sync {
    /// How many rows there are.
    fn rows(&self) -> usize;

    /// The rows at `indices`, as `[indices.len(), width]`. Any noise comes from `context`, and any
    /// condition goes into it.
    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T>;
}

impl<T: Real, S: Data<Elem = T> + Sync> Dataset<T> for ArrayBase<S, Ix2> {
    fn rows(&self) -> usize {
        self.nrows()
    }

    fn batch(&self, indices: &[usize], _: &mut Context<T>) -> Var<T> {
        let mut batch = Var::scratch([indices.len(), self.ncols()]);
        for (mut out, &index) in batch.matrix_mut().outer_iter_mut().zip(indices) {
            out.assign(&self.row(index));
        }
        batch
    }
}

/// Some rows of another data set.
pub struct Subset<'a, T> {
    /// The whole.
    pub of: &'a dyn Dataset<T>,
    /// Which rows.
    pub indices: &'a [usize],
}

impl<T: Real> Dataset<T> for Subset<'_, T> {
    fn rows(&self) -> usize {
        self.indices.len()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T> {
        self.of.batch(&indices.iter().map(|&i| self.indices[i]).collect::<Vec<_>>(), context)
    }
}

/// Rows together with what each is conditioned on.
pub struct Given<'a, T> {
    data: &'a dyn Dataset<T>,
    conditions: &'a dyn Dataset<T>,
}

impl<'a, T: Real> Given<'a, T> {
    /// Pairs row i of `data` with row i of `conditions`.
    pub fn new(data: &'a dyn Dataset<T>, conditions: &'a dyn Dataset<T>) -> Result<Self> {
        let (rows, found) = (data.rows(), conditions.rows());
        if rows != found {
            return Err(Error::Unsupported(format!(
                "{rows} rows need as many conditions, not {found}"
            )));
        }
        Ok(Self { data, conditions })
    }
}

impl<T: Real> Dataset<T> for Given<'_, T> {
    fn rows(&self) -> usize {
        self.data.rows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T> {
        let condition = self.conditions.batch(indices, context);
        context.set_condition(Some(condition));
        self.data.batch(indices, context)
    }
}

/// The values that a cell may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Support {
    /// The whole numbers from 0 to one less than this.
    Levels(usize),
    /// The numbers from 0 to 1.
    Unit,
    /// Any finite number.
    #[default]
    Real,
}

impl Support {
    /// 0 and 1.
    pub const BINARY: Self = Self::Levels(2);

    fn holds(self, value: f64) -> bool {
        match self {
            Self::Levels(levels) => f64::from(value as u32) == value && value < levels as f64,
            Self::Unit => (0.0..=1.0).contains(&value),
            Self::Real => value.is_finite(),
        }
    }
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::BINARY => write!(f, "only 0 and 1"),
            Self::Levels(levels) => write!(f, "whole numbers from 0 to {}", levels - 1),
            Self::Unit => write!(f, "numbers from 0 to 1"),
            Self::Real => write!(f, "finite numbers"),
        }
    }
}

/// The rows that a model takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domain {
    /// Cells in a row.
    pub width: usize,
    /// What a cell may hold.
    pub support: Support,
    /// Numbers in a row's condition; 0 for an unconditional model.
    pub conditions: usize,
}

impl Domain {
    /// Unconditional rows.
    pub fn new(width: usize, support: Support) -> Self {
        Self { width, support, conditions: 0 }
    }

    /// Checks each batch of at most `batch` rows of `data`, applies `work` to the batches in
    /// parallel, and returns the results in order. Noise is fixed by `seed` and the row's position.
    pub fn map_batches<T: Real, R: Send>(
        self,
        data: &dyn Dataset<T>,
        batch: usize,
        seed: u64,
        work: impl Fn(&Var<T>, &mut Context<T>) -> R + Sync,
    ) -> Result<Vec<R>> {
        let results: Vec<_> = map_ranges(data.rows(), batch, |rows| {
            let mut context = Context::at(seed, rows.clone());
            let x = data.batch(&rows.clone().collect::<Vec<_>>(), &mut context);
            self.check(&x, &context, rows.start)?;
            Ok(work(&x, &mut context))
        });
        results.into_iter().collect()
    }

    /// The mean over all rows of `per_row`, which gives `[n]` for each batch of
    /// [`map_batches`](Self::map_batches).
    pub fn mean_over<T: Real>(
        self,
        data: &dyn Dataset<T>,
        batch: usize,
        seed: u64,
        per_row: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
    ) -> Result<f64> {
        let sums =
            self.map_batches(data, batch, seed, |x, context| per_row(x, context).sum().item())?;
        Ok(sums.iter().sum::<f64>() / data.rows() as f64)
    }

    pub(crate) fn check_condition<T: Real>(self, context: &Context<T>) -> Result<()> {
        let (expected, found) = (self.conditions, context.condition().map_or(0, Var::columns));
        if expected == found { Ok(()) } else { Err(Error::Condition { expected, found }) }
    }

    pub(crate) fn check<T: Real>(
        self,
        x: &Var<T>,
        context: &Context<T>,
        first_row: usize,
    ) -> Result<()> {
        if x.columns() != self.width {
            return Err(Error::Width { expected: self.width, found: x.columns() });
        }
        if let Some(at) = x.values().iter().position(|value| !self.support.holds(value.widen())) {
            let (row, column) = (first_row + at / self.width, at % self.width);
            return Err(Error::Cell {
                row,
                column,
                value: x.values()[at].widen(),
                expected: self.support,
            });
        }
        self.check_condition(context)
    }
}
