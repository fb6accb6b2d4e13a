//! What a model can do with classes.

use ndarray::{Array2, ArrayView1};

use super::sample_rows;
use crate::{Context, Dataset, Error, Model, Real, Result, Rng, Sample, Subset, Var};

/// A model that gives rows a class.
pub trait Classify<T: Real>: Model<T> {
    /// How many classes it knows; 0 if it was built without any.
    fn classes(&self) -> usize;

    /// ln p(class | x): `[n, d]` to `[n, classes]`.
    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// Whether its classes are clusters that it found, and so are not those of any labels.
    fn is_clustering(&self) -> bool {
        false
    }

    /// The probability of each class for each row.
    fn classify(&self, data: &dyn Dataset<T>) -> Result<Array2<T>> {
        Error::require(self.classes() > 0, "classes", 0, "above 0 for a model that classifies")?;
        self.domain()
            .map_rows(data, self.batch_rows(), |x, context| self.log_posterior(x, context).exp())
    }

    /// The most probable class of each row.
    fn predict(&self, data: &dyn Dataset<T>) -> Result<Vec<usize>> {
        let best = |odds: ArrayView1<T>| {
            (0..odds.len()).max_by(|&a, &b| odds[a].widen().total_cmp(&odds[b].widen()))
        };
        Ok(self.classify(data)?.outer_iter().filter_map(best).collect())
    }

    /// −ln p(label | x) for each row, `[n]`; 0 where a row has no label.
    fn label_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        -(self.log_posterior(x, context) * context.one_hot_labels(self.classes())).sum_each_row()
    }

    /// The share of the labelled rows whose most probable class is not their label.
    fn error_rate(&self, data: &dyn Dataset<T>) -> Result<f64> {
        let rows = Subset { of: data, indices: &data.labelled_rows() };
        let predictions = self.predict(&rows)?.into_iter().enumerate();
        let wrong = predictions.filter(|&(row, class)| Some(class) != rows.label(row));
        Ok(wrong.count() as f64 / rows.rows() as f64)
    }
}

/// A model that can make rows of a chosen class. Its [`draw`](Sample::draw) follows the context's labels,
/// and picks a class for a row that has none.
pub trait SampleClass<T: Real>: Sample<T> {
    /// How many classes it can be asked for; 0 if its settings leave it none.
    fn drawn_classes(&self) -> usize;

    /// One new row of each of `classes`.
    fn sample_classes(&self, classes: &[usize], rng: &mut Rng) -> Result<Array2<T>> {
        let count = self.drawn_classes();
        if let Some(class) = classes.iter().find(|&&class| class >= count) {
            let problem = format!("there is no class {class}; the model has {count}");
            return Err(Error::Unsupported(problem));
        }
        sample_rows(self, classes.len(), rng.seed(), |rows, context| {
            context.set_labels(|row| Some(classes[rows.start + row]))
        })
    }
}

impl<T: Real> dyn Dataset<T> + '_ {
    /// The rows that have a label.
    pub fn labelled_rows(&self) -> Vec<usize> {
        (0..self.rows()).filter(|&row| self.label(row).is_some()).collect()
    }

    /// Fails unless every label is below `classes`, and every class has a row. Labels are of no account
    /// if there are no classes.
    pub fn check_labels(&self, classes: usize) -> Result<()> {
        let mut seen = vec![false; classes];
        for label in (0..self.rows()).filter_map(|row| self.label(row)).filter(|_| classes > 0) {
            let last = classes - 1;
            let unknown = || format!("a row has label {label}, but the classes are 0 to {last}");
            *seen.get_mut(label).ok_or_else(|| Error::Unsupported(unknown()))? = true;
        }
        match seen.iter().position(|seen| !seen) {
            Some(class) => Err(Error::Unsupported(format!(
                "class {class}, counted from 0, has no labelled training row"
            ))),
            None => Ok(()),
        }
    }
}
