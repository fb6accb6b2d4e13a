//! Features in which to compare images, as distances between pixels mean little.

use dgm_core::ndarray::{Array2, ArrayView2};
use dgm_core::{Classify, Encode, Labelled, Layout, Result, Support};

use crate::network::Learner;
use crate::{check, narrow};

const FEATURES: usize = 64;
const STEPS: usize = 1500;

/// The last hidden layer of a small network, which is convolutional on images of 10×10 and up.
///
/// It depends on the real rows alone, so it is the same for every model that is compared on them. Figures from it
/// are not comparable with published ones, which use an Inception network.
pub struct Features {
    learner: Learner,
    /// Of all the cells together.
    mean: f64,
    std: f64,
}

impl Features {
    /// Those of a classifier of `rows`, whose `classes` are counted from zero.
    pub fn of_classifier(rows: ArrayView2<f64>, layout: Layout, classes: &[usize]) -> Result<Self> {
        Self::train(rows, layout, Some(classes))
    }

    /// Those of an autoencoder, for rows with no labels.
    pub fn of_autoencoder(rows: ArrayView2<f64>, layout: Layout) -> Result<Self> {
        Self::train(rows, layout, None)
    }

    fn train(rows: ArrayView2<f64>, layout: Layout, classes: Option<&[usize]>) -> Result<Self> {
        check(rows, layout.width, Support::Real)?;
        let mean = rows.sum() / rows.len() as f64;
        let std = Some(rows.std(0.0)).filter(|&std| std > 0.0).unwrap_or(1.0);
        let rows = rows.mapv(|value| narrow((value - mean) / std));
        let learner = match classes {
            Some(classes) => {
                let count = classes.iter().max().map_or(1, |last| last.saturating_add(1));
                let labelled = Labelled::new(&rows, classes.iter().copied())?;
                Learner::train(layout, FEATURES, count, &labelled, STEPS)?
            }
            None => Learner::train(layout, FEATURES.min(layout.width), 0, &rows, STEPS)?,
        };
        Ok(Self { learner, mean, std })
    }

    /// The features of each row.
    pub fn of(&self, rows: ArrayView2<f64>) -> Result<Array2<f64>> {
        Ok(self.learner.encode(&self.inputs(rows))?.mapv(f64::from))
    }

    /// The probability of each class for each row. It fails for an autoencoder.
    pub fn probabilities(&self, rows: ArrayView2<f64>) -> Result<Array2<f64>> {
        Ok(self.learner.classify(&self.inputs(rows))?.mapv(f64::from))
    }

    /// The most probable class of each row.
    pub fn predict(&self, rows: ArrayView2<f64>) -> Result<Vec<usize>> {
        self.learner.predict(&self.inputs(rows))
    }

    fn inputs(&self, rows: ArrayView2<f64>) -> Array2<f32> {
        rows.mapv(|value| narrow((value - self.mean) / self.std))
    }
}
