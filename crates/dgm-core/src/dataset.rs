//! Where batches come from.

use ndarray::{ArrayBase, Data, Ix2};

use crate::{Context, Error, Real, Result, Var};

/// Rows that can be fetched in any order. A matrix is one; so is anything that keeps its rows in a
/// compact form and expands them on demand.
pub trait Dataset<T: Real>: Sync {
    /// How many rows there are.
    fn rows(&self) -> usize;

    /// The rows at `indices`, as `[indices.len(), width]`. Any noise comes from `context`, and any
    /// condition goes into it.
    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T>;

    /// The class of a row, if it is labelled. [`batch`](Self::batch) must put it in the context too.
    fn label(&self, _row: usize) -> Option<usize> {
        None
    }

    /// The group of a row, such as its person, numbered from zero. Validation holds out whole groups. Either every
    /// row has one, or none has.
    fn group(&self, _row: usize) -> Option<usize> {
        None
    }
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

    fn label(&self, row: usize) -> Option<usize> {
        self.of.label(self.indices[row])
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.of.group(self.indices[row])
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

    fn label(&self, row: usize) -> Option<usize> {
        self.data.label(row)
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.data.group(row)
    }
}

/// Rows of which some or all have a class, for a model that learns to classify.
pub struct Labelled<'a, T> {
    data: &'a dyn Dataset<T>,
    labels: Vec<Option<usize>>,
}

impl<'a, T: Real> Labelled<'a, T> {
    /// Gives each row of `data` its class, counted from zero, or `None`.
    pub fn new(
        data: &'a dyn Dataset<T>,
        labels: impl IntoIterator<Item: Into<Option<usize>>>,
    ) -> Result<Self> {
        let (rows, labels) = (data.rows(), Vec::from_iter(labels.into_iter().map(Into::into)));
        if rows != labels.len() {
            return Err(Error::Unsupported(format!(
                "{rows} rows need as many labels, not {}",
                labels.len()
            )));
        }
        Ok(Self { data, labels })
    }
}

impl<T: Real> Dataset<T> for Labelled<'_, T> {
    fn rows(&self) -> usize {
        self.labels.len()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T> {
        context.set_labels(|row| self.labels[indices[row]]);
        self.data.batch(indices, context)
    }

    fn label(&self, row: usize) -> Option<usize> {
        self.labels[row]
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.data.group(row)
    }
}
