//! What a run reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One measurement on the validation rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    /// Epochs finished before this validation.
    pub epoch: u64,
    /// Steps taken before this validation.
    pub step: u64,
    /// The model's validation loss.
    pub loss: f64,
    /// The mean of each training loss and its parts since the validation before.
    pub training: BTreeMap<String, f64>,
}

/// Whether any validation is as good as the first, which is of the untrained model.
pub(super) fn has_learned(validations: &[Validation]) -> bool {
    validations.iter().skip(1).any(|later| later.loss <= validations[0].loss)
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Validation stopped improving, or the planned steps were taken.
    Converged,
    /// The run did the epochs that were asked for.
    Epochs,
    /// The time budget ran out, or else the `nominal_seconds`.
    Time,
    /// The observer stopped the run.
    Interrupted,
}

/// What a model has to say about its own health.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Diagnosis {
    /// Figures by name, such as the number of active units.
    pub figures: Vec<(&'static str, f64)>,
    /// What has gone wrong, and what to try.
    pub warnings: Vec<String>,
}

impl Diagnosis {
    /// Adds a figure.
    pub fn figure(mut self, name: &'static str, value: f64) -> Self {
        self.figures.push((name, value));
        self
    }

    /// Adds `warning` if it `applies`.
    pub fn warn_if(mut self, applies: bool, warning: impl Into<String>) -> Self {
        self.warnings.extend(applies.then(|| warning.into()));
        self
    }

    /// The figure called `name`.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.figures.iter().find(|(known, _)| *known == name).map(|&(_, value)| value)
    }
}

/// The record of a run, with any earlier runs that it resumed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct History {
    /// Each validation, the first being of the untrained model.
    pub validations: Vec<Validation>,
    /// The validation loss of the weights that were kept; infinite if pretraining was interrupted.
    pub best: f64,
    /// Whole epochs of training.
    pub epochs: u64,
    /// Training steps taken.
    pub steps: u64,
    /// The time that training took, in seconds.
    pub seconds: f64,
    /// How often training diverged, and went back to the best weights with smaller steps.
    pub recoveries: usize,
    /// Rows trained on.
    pub train_rows: usize,
    /// Rows validated on. For a model with no validation this is 0, and so is every validation loss.
    pub valid_rows: usize,
    /// Why the run ended.
    pub outcome: Outcome,
    /// The diagnosis of the weights that were kept, on the validation rows; empty if the run was interrupted.
    pub diagnosis: Diagnosis,
}

/// Where a run stands after a step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// Epochs done, with the fraction of the present one.
    pub epochs: f64,
    /// Steps taken.
    pub steps: u64,
    /// How much of the epochs or the time is used, if there is a limit.
    pub fraction: Option<f64>,
    /// The name of the validation loss, such as `NLL`.
    pub validation_name: &'static str,
    /// The stage of pretraining, counted from zero, or `None` in the main stage.
    pub pretraining: Option<usize>,
    /// The validations so far; there are none during pretraining.
    pub validations: &'a [Validation],
    /// The threads of all the ranks.
    pub cores: usize,
    /// How many times as fast as on one core the latest step can be on those, by its [`Work`](crate::Work).
    pub speed_up: f64,
    pub(super) running: &'a BTreeMap<String, (f64, u64)>,
}

impl Progress<'_> {
    /// The mean of each training loss and its parts since the last validation.
    pub fn training(&self) -> impl Iterator<Item = (&str, f64)> {
        self.running.iter().map(|(name, &(sum, count))| (name.as_str(), sum / count as f64))
    }
}
