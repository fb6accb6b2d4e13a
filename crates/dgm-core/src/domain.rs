//! Which rows a model can take, and working through them in checked batches.

use std::fmt;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::{Context, Dataset, Error, Real, Result, Var, map_ranges, memory};

/// The values that a cell may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Support {
    /// The whole numbers from 0 to one less than this.
    Levels(usize),
    /// The whole numbers from 0 up.
    Counts,
    /// The numbers from 0 to 1.
    Unit,
    /// Any finite number.
    #[default]
    Real,
}

impl Support {
    /// 0 and 1.
    pub const BINARY: Self = Self::Levels(2);

    /// Whether it is of whole numbers.
    pub fn is_discrete(self) -> bool {
        matches!(self, Self::Levels(_) | Self::Counts)
    }

    /// Whether a cell may hold `value`.
    pub fn holds(self, value: f64) -> bool {
        match self {
            Self::Levels(levels) => f64::from(value as u32) == value && value < levels as f64,
            Self::Counts => f64::from(value as u32) == value,
            Self::Unit => (0.0..=1.0).contains(&value),
            Self::Real => value.is_finite(),
        }
    }

    /// Fails on the first value of `x` that it does not hold. Rows are counted from `first_row`.
    pub(crate) fn check<T: Real>(self, x: &Var<T>, first_row: usize) -> Result<()> {
        let Some(at) = x.values().iter().position(|value| !self.holds(value.widen())) else {
            return Ok(());
        };
        let (row, column) = (first_row + at / x.columns(), at % x.columns());
        Err(Error::Cell { row, column, value: x.values()[at].widen(), expected: self })
    }
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::BINARY => write!(f, "only 0 and 1"),
            Self::Levels(levels) => {
                write!(f, "whole numbers from 0 to {}", levels.saturating_sub(1))
            }
            Self::Counts => write!(f, "whole numbers from 0 up"),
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
        let of_batch = |rows: std::ops::Range<usize>| {
            let mut context = Context::at(seed, rows.clone());
            let x = data.batch(&rows.clone().collect::<Vec<_>>(), &mut context);
            self.check(&x, &context, rows.start)?;
            Ok(work(&x, &mut context))
        };
        memory::guard(|| map_ranges(data.rows(), batch, of_batch).into_iter().collect())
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

    /// The mean of each column of `per_row`, which gives `[n, k]` for each batch: `[k]`.
    pub fn column_means<T: Real>(
        self,
        data: &dyn Dataset<T>,
        seed: u64,
        per_row: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
    ) -> Result<Var<T>> {
        let sums =
            self.map_batches(data, 256, seed, |x, context| per_row(x, context).sum_axis(0))?;
        Ok(sums.into_iter().reduce(|total, sum| total + sum).ok_or(Error::NoRows)?
            / data.rows() as f64)
    }

    /// The rows that `per_row` gives for each batch, together.
    pub fn map_rows<T: Real>(
        self,
        data: &dyn Dataset<T>,
        batch: usize,
        per_row: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
    ) -> Result<Array2<T>> {
        let batches = self.map_batches(data, batch, 0, per_row)?;
        if batches.is_empty() {
            return Err(Error::NoRows);
        }
        Ok(Var::concat(&Vec::from_iter(&batches), 0).to_matrix())
    }

    pub(crate) fn check_condition<T: Real>(self, context: &Context<T>) -> Result<()> {
        let (expected, found) = (self.conditions, context.condition().map_or(0, Var::columns));
        if expected != found {
            return Err(Error::Condition { expected, found });
        }
        match context.condition().is_none_or(Var::is_finite) {
            true => Ok(()),
            false => Err(Error::Unsupported("a condition is not a finite number".into())),
        }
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
        self.support.check(x, first_row)?;
        self.check_condition(context)
    }
}
