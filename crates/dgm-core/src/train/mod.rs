//! One trainer for every family.
//!
//! A model says what a [`Step`] is, by implementing [`Trainable`]. The [`Trainer`] does the rest:
//! epochs, validation, early stopping, schedules, weight averaging, time budgets, checkpoints and
//! recovery from divergence. All that a run has to remember is its [`TrainState`].
//!
//! A loop of your own needs none of that: only [`Batches`] and an optimiser such as [`Adam`].

mod batches;
mod gradient;
mod history;
mod kron;
mod muon;
mod optimiser;
mod pretraining;
mod run;
mod savepoint;
mod schedule;
mod settings;
mod split;
mod state;
mod statistics;
mod step;
mod trainer;
mod validation;

use std::time::Instant;

pub use batches::Batches;
pub use gradient::Gradient;
pub use history::{Diagnosis, History, Outcome, Progress, Validation};
pub use optimiser::{Adam, GradientDescent};
pub use settings::{Optimiser, Schedule, TrainSettings};
pub(crate) use state::Record;
pub use state::TrainState;
pub use statistics::renew_statistics;
pub use step::{Loss, Phase, Step};
pub use trainer::Trainer;

use crate::{Dataset, Model, Real, Result};

/// A model that the [`Trainer`] can fit.
pub trait Trainable<T: Real>: Model<T> {
    /// Learns from one batch.
    fn step(&mut self, step: &mut Step<T>) -> Result<()>;

    /// How badly the model fits `data`; lower is better. Any noise must come from `seed`. If it is
    /// constant, as it is by default, the run keeps its last weights.
    fn validation_loss(&self, _data: &dyn Dataset<T>, _seed: u64) -> Result<f64> {
        Ok(0.0)
    }

    /// False for a model that has no [`validation_loss`](Self::validation_loss). No rows are then held
    /// out, the run needs a number of epochs or steps or a time, and it keeps its last weights.
    fn has_validation(&self) -> bool {
        true
    }

    /// What [`validation_loss`](Self::validation_loss) is, in a word or two.
    fn validation_name(&self) -> &'static str {
        "NLL"
    }

    /// The settings that suit this model.
    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
    }

    /// Sets starting weights from the data, before the first step of a run. It must leave alone the
    /// weights of a model that has been trained before, which an [`Initialised`](crate::Initialised) flag tells.
    fn prepare(&mut self, _data: &dyn Dataset<T>, _seed: u64) -> Result<()> {
        Ok(())
    }

    /// The epochs of each stage that comes before the main one, such as a layer's own training. Those
    /// stages are not validated, and are no part of the run's number of epochs.
    fn pretraining(&self) -> Vec<u64> {
        Vec::new()
    }

    /// Gets ready for `stage`, counted from zero, once the stage before it is over.
    fn enter_stage(&mut self, _stage: usize, _data: &dyn Dataset<T>, _seed: u64) -> Result<()> {
        Ok(())
    }

    /// Brings running statistics up to date, after the weights have been replaced by their average.
    fn recalibrate(&mut self, _data: &dyn Dataset<T>, _seed: u64) {}

    /// Fits what only rows that it was not trained on can tell, such as how far to trust it, once the weights are final.
    fn calibrate(&mut self, _held_out: &dyn Dataset<T>) -> Result<()> {
        Ok(())
    }

    /// Does what is left once the weights are final, by `deadline` if there is one.
    fn finish(
        &mut self,
        _data: &dyn Dataset<T>,
        _seed: u64,
        _deadline: Option<Instant>,
    ) -> Result<()> {
        Ok(())
    }

    /// What is worth knowing about the trained model's behaviour on `data`.
    fn diagnose(&self, _data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(Diagnosis::default())
    }

    /// The share of a time budget to keep back for [`finish`](Self::finish).
    fn finishing_share(&self) -> f64 {
        0.0
    }
}
