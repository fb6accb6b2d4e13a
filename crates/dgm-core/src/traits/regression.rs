//! Predicting a number for each row.

use ndarray::Array2;

use crate::dist::DiagonalNormal;
use crate::{Context, Dataset, Error, Model, Real, Result, Subset, Var};

/// A model that predicts a number for each row, and says how sure it is.
pub trait Regress<T: Real>: Model<T> {
    /// p(target | x), whose mean and log-deviation are `[n, 1]`.
    fn predictive(&self, x: &Var<T>, context: &mut Context<T>) -> DiagonalNormal<T>;

    /// The mean and the standard deviation of each row's target: `[n, 2]`.
    fn regress(&self, data: &dyn Dataset<T>) -> Result<Array2<T>> {
        self.domain().map_rows(data, self.batch_rows(), |x, context| {
            let DiagonalNormal { mean, log_std } = self.predictive(x, context);
            Var::concat(&[&mean, &log_std.exp()], 1)
        })
    }

    /// For each row that has a target, that less its predicted mean, and the predicted standard deviation.
    fn residuals(&self, data: &dyn Dataset<T>) -> Result<Vec<[f64; 2]>> {
        let rows = Subset { of: data, indices: &data.labelled_rows() };
        let batches = self.domain().map_batches(&rows, self.batch_rows(), 0, |x, context| {
            let DiagonalNormal { mean, log_std } = self.predictive(x, context);
            let residual = |row: usize| {
                let [mean, log_std] = [&mean, &log_std].map(|all| all.values()[row].widen());
                Some([context.target(row)? - mean, log_std.exp()])
            };
            Vec::from_iter((0..x.rows()).filter_map(residual))
        });
        Ok(batches?.concat())
    }
}

/// Rows of which some or all have a number to predict.
pub struct Targeted<'a, T> {
    data: &'a dyn Dataset<T>,
    targets: Vec<Option<f64>>,
}

impl<'a, T: Real> Targeted<'a, T> {
    /// Gives each row of `data` its target, which must be finite, or `None`.
    pub fn new(
        data: &'a dyn Dataset<T>,
        targets: impl IntoIterator<Item: Into<Option<f64>>>,
    ) -> Result<Self> {
        let (rows, targets) = (data.rows(), Vec::from_iter(targets.into_iter().map(Into::into)));
        let problem = match targets.iter().position(|target| target.is_some_and(|y| !y.is_finite()))
        {
            _ if rows != targets.len() => {
                format!("{rows} rows need as many targets, not {}", targets.len())
            }
            Some(row) => format!("the target of row {} is not finite", row + 1),
            None => return Ok(Self { data, targets }),
        };
        Err(Error::Unsupported(problem))
    }
}

impl<T: Real> Dataset<T> for Targeted<'_, T> {
    fn rows(&self) -> usize {
        self.targets.len()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T> {
        context.set_targets(|row| self.targets[indices[row]]);
        self.data.batch(indices, context)
    }

    fn label(&self, row: usize) -> Option<usize> {
        self.targets[row].map(|_| 0)
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.data.group(row)
    }
}
