//! Labels, as a model's condition or as what it predicts.

use std::collections::BTreeMap;

use dgm_core::{Context, Rng};
use dgm_data::{Data, OTHER};
use serde::{Deserialize, Serialize};

use crate::{Error, Remedy, Result};

const MAX_CLASSES: usize = 1000;

/// Each label of the training rows, with its share of them. There are none if the model has no
/// use for labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Classes(Vec<(String, f64)>);

impl Classes {
    /// With `unlabelled`, the rows that have no label are a class too, with the empty name.
    pub fn learn(data: &Data, unlabelled: bool) -> Result<Self> {
        let mut counts = BTreeMap::new();
        data.labels()
            .into_iter()
            .flatten()
            .filter(|label| unlabelled || !label.is_empty())
            .for_each(|label| *counts.entry(label).or_insert(0.0) += 1.0);
        if counts.len() > MAX_CLASSES {
            return Err(data
                .error(format!(
                    "it has {} different labels; the most is {MAX_CLASSES}",
                    counts.len()
                ))
                .into());
        }
        if counts.contains_key(&OTHER.to_string())
            && counts.keys().filter(|label| !label.is_empty()).count() == 1
        {
            let problem = "fewer than five people have each label, so none can be kept; label more rows, or keep rare values";
            return Err(Remedy::KeepRare.for_fault(data.error(problem)));
        }
        Ok(Self(
            counts
                .into_iter()
                .map(|(label, count)| (label.clone(), count / data.examples() as f64))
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
                .or_else(|error| self.find(OTHER).map_err(|_| error))
                .map(Some)
                .map_err(|error| data.error(format!("{}: {error}", data.describe_row(row))).into()),
        };
        match data.labels() {
            _ if self.is_empty() => Ok(Vec::new()),
            Some(labels) => labels.iter().enumerate().map(class).collect(),
            None => Ok(vec![None; data.examples()]),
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

    /// Forgets all but `count` of the `labels`, at random, and keeps as many of each class as it can.
    pub fn keep(&self, labels: &mut [Option<usize>], count: usize, rng: &mut Rng) -> Result<()> {
        let known = labels.iter().flatten().count();
        if !(self.len()..=known).contains(&count) {
            return Err(Error::Request(format!(
                "the number of labels to keep is {count}, but must be from {}, so that no class is left with no labelled row, to the {known} labels that there are",
                self.len()
            )));
        }
        let mut seen = vec![0; self.len()];
        let turn = |row: usize| {
            seen[labels[row]?] += 1;
            Some((seen[labels[row]?], row))
        };
        let mut turns = Vec::from_iter(rng.permutation(labels.len()).into_iter().filter_map(turn));
        turns.sort_by_key(|&(turn, _)| turn);
        turns[count..].iter().for_each(|&(_, row)| labels[row] = None);
        Ok(())
    }
}
