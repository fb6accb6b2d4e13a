//! Where batches come from.

use ndarray::{ArrayBase, ArrayViewMutD, Axis, Data, Dimension};

use crate::{Context, Error, Real, Result, Shape, Support, Var, map_ranges};

/// Rows that can be fetched in any order. A row is one example: a vector, an image or a sequence.
///
/// An array is a data set whose first axis counts its rows; an array with one axis is a single row.
/// [`Sequences`](crate::Sequences) holds rows of different lengths. Your own type may keep its rows
/// in a compact form, and decode them on demand.
pub trait Dataset<T: Real>: Sync {
    /// How many rows there are.
    fn rows(&self) -> usize;

    /// The values of the rows at `indices`, as `[indices.len(), …]`. Any noise comes from `context`,
    /// and the rows' other fields go into it: conditions, labels, tokens and lengths.
    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T>;

    /// The class of a row, if it is labelled. [`batch`](Self::batch) must put it in the context too.
    /// A row with a [target](Context::target) counts as labelled, with class 0.
    fn label(&self, _row: usize) -> Option<usize> {
        None
    }

    /// The group of a row, such as its person, numbered from zero. Validation holds out whole groups. Either every
    /// row has one, or none has.
    fn group(&self, _row: usize) -> Option<usize> {
        None
    }
}

impl<T: Real, S: Data<Elem = T> + Sync, D: Dimension> Dataset<T> for ArrayBase<S, D> {
    fn rows(&self) -> usize {
        if self.ndim() < 2 { 1 } else { self.shape()[0] }
    }

    fn batch(&self, indices: &[usize], _: &mut Context<T>) -> Var<T> {
        let all = self.view().into_dyn();
        let all = if all.ndim() < 2 { all.insert_axis(Axis(0)) } else { all };
        let size = all.shape()[1..].iter().product();
        let shape = match all.ndim() {
            2..=Shape::MAX_RANK => Shape::from(all.shape()).with(0, indices.len()),
            _ => [indices.len(), size].into(),
        };
        let contiguous = all.as_slice();
        Var::filled_by(shape, |out| {
            for (out, &index) in out.chunks_exact_mut(size.max(1)).zip(indices) {
                match contiguous {
                    Some(values) => out.copy_from_slice(&values[index * size..][..size]),
                    None => ArrayViewMutD::from_shape(&all.shape()[1..], out)
                        .expect("a row's own size")
                        .assign(&all.index_axis(Axis(0), index)),
                }
            }
        })
    }
}

/// Some rows of another data set.
pub struct Subset<'a, T> {
    /// The data set that the rows are from.
    pub of: &'a dyn Dataset<T>,
    /// The number of each row in that data set.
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
    is_paired: bool,
}

impl<'a, T: Real> Given<'a, T> {
    /// Pairs row i of `data` with row i of `conditions`. A single condition is broadcast over all the rows.
    pub fn new(data: &'a dyn Dataset<T>, conditions: &'a dyn Dataset<T>) -> Result<Self> {
        let (rows, found) = (data.rows(), conditions.rows());
        if found != rows && found != 1 {
            return Err(Error::Unsupported(format!(
                "{rows} rows need as many conditions, or one for all, not {found}"
            )));
        }
        Ok(Self { data, conditions, is_paired: true })
    }

    /// Two data sets of any sizes whose rows do not correspond, as in unpaired image translation.
    /// Each time that a row of `data` is fetched, its condition is a new random row of `others`.
    ///
    /// The draw is part of the row's noise, and so is the same on any number of threads and after a
    /// resume. Epochs, labels and the rows held out for validation are those of `data` alone.
    pub fn unpaired(data: &'a dyn Dataset<T>, others: &'a dyn Dataset<T>) -> Result<Self> {
        if others.rows() == 0 {
            return Err(Error::NoRows);
        }
        // A model's own check would see only the rows that happen to be drawn.
        let check = |rows: std::ops::Range<usize>| {
            let x = others.batch(&Vec::from_iter(rows.clone()), &mut Context::at(0, rows.clone()));
            Support::Real.check(&x.flatten_rows(), rows.start)
        };
        map_ranges(others.rows(), 128, check).into_iter().collect::<Result<()>>()?;
        Ok(Self { data, conditions: others, is_paired: false })
    }
}

impl<T: Real> Dataset<T> for Given<'_, T> {
    fn rows(&self) -> usize {
        self.data.rows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T> {
        let condition = match (self.is_paired, self.conditions.rows()) {
            (true, 1) => self.conditions.batch(&vec![0; indices.len()], context),
            (true, _) => self.conditions.batch(indices, context),
            (false, count) => {
                self.conditions.batch(&context.indices_below(count), &mut context.repeated(1))
            }
        };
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
            let problem = format!("{rows} rows need as many labels, not {}", labels.len());
            return Err(Error::Unsupported(problem));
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
