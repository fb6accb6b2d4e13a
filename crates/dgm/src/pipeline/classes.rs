//! Labels, as a model's condition.

use std::collections::BTreeMap;

use dgm_core::ndarray::Array2;
use dgm_core::{Context, Rng};
use dgm_data::Data;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MAX_CLASSES: usize = 1000;

/// Each label of the training rows, with its share of them. Unlabelled rows are a class too, with
/// the empty name. There are none if the model is unconditional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Classes(Vec<(String, f64)>);

impl Classes {
    pub fn learn(data: &Data) -> Result<Self> {
        let mut counts = BTreeMap::new();
        data.labels()
            .into_iter()
            .flatten()
            .for_each(|label| *counts.entry(label).or_insert(0.0) += 1.0);
        if counts.len() > MAX_CLASSES {
            return Err(data
                .error(format!(
                    "it has {} different labels; the most is {MAX_CLASSES}",
                    counts.len()
                ))
                .into());
        }
        Ok(Self(
            counts
                .into_iter()
                .map(|(label, count)| (label.clone(), count / data.rows() as f64))
                .collect(),
        ))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn name(&self, class: usize) -> &str {
        &self.0[class].0
    }

    pub fn share(&self, class: usize) -> f64 {
        self.0[class].1
    }

    pub fn find(&self, label: &str) -> Result<usize> {
        self.0.iter().position(|(name, _)| name == label).ok_or_else(|| {
            let known = Vec::from_iter(
                self.0.iter().map(|(name, _)| name.as_str()).filter(|name| !name.is_empty()),
            );
            Error::Request(format!(
                "no training row had the label `{label}`; the labels are {}",
                known.join(", ")
            ))
        })
    }

    /// Each row's class, or `None` where it has no label.
    pub fn of_rows(&self, data: &Data) -> Result<Vec<Option<usize>>> {
        let class = |(row, label): (usize, &String)| match label.is_empty() {
            true => Ok(None),
            false => self
                .find(label)
                .map(Some)
                .map_err(|error| data.error(format!("row {}: {error}", row + 1)).into()),
        };
        match data.labels() {
            _ if self.is_empty() => Ok(Vec::new()),
            Some(labels) => labels.iter().enumerate().map(class).collect(),
            None => Ok(vec![None; data.rows()]),
        }
    }

    /// `count` classes, each as often as in training.
    pub fn draw(&self, count: usize, rng: &mut Rng) -> Vec<usize> {
        let pick = |&(mut left): &f64| {
            let found = self.0.iter().position(|(_, share)| {
                left -= share;
                left < 0.0
            });
            found.unwrap_or(self.len() - 1)
        };
        Context::new(count, rng).uniform(1).values().iter().map(pick).collect()
    }

    pub fn one_hot(&self, classes: &[usize]) -> Array2<f32> {
        Array2::from_shape_fn((classes.len(), self.len()), |(row, class)| {
            f32::from(classes[row] == class)
        })
    }
}
