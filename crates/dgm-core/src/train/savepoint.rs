//! A recent copy of a run's state: what checkpoints save, and what an error goes back to.
//!
//! An error can leave a step half done. Steps are deterministic, so going back a few costs only time.

use std::time::Instant;

use super::run::{Run, all_finite};
use super::{History, TrainState, Trainable};
use crate::{Real, Result, Weights};

/// Each savepoint makes the next step copy the weights and the moments, so they come this many steps apart.
const SAVEPOINT_EVERY: u64 = 64;

impl<T: Real, M: Trainable<T> + ?Sized> Run<'_, '_, T, M> {
    pub fn complete_or_roll_back(mut self) -> Result<History> {
        if self.state.record.begun {
            self.model.set_weights(&self.state.current)?;
            self.state.current = Weights::new();
        }
        self.savepoint = self.snapshot();
        self.complete().or_else(|error| {
            *self.state = self.savepoint;
            self.model.set_weights(&self.state.current)?;
            Err(error)
        })
    }

    /// Moves the savepoint here if that is due, and hands it over if a checkpoint is.
    pub fn save_if_due(&mut self) -> Result<()> {
        let (steps, checkpoints) = (self.state.record.steps, self.trainer.checkpoints.as_ref());
        let is_checkpoint = checkpoints.is_some_and(|(every, _)| self.saved.elapsed() >= *every);
        let is_due = is_checkpoint
            || steps < SAVEPOINT_EVERY && steps.is_power_of_two()
            || steps.is_multiple_of(SAVEPOINT_EVERY);
        if is_due
            && self.move_savepoint()
            && let Some((_, save)) = self.trainer.checkpoints.as_mut().filter(|_| is_checkpoint)
        {
            save(&self.savepoint)?;
            self.saved = Instant::now();
        }
        Ok(())
    }

    /// Returns false, and leaves it where it was, if the weights are not fit to be offered as a model.
    pub fn move_savepoint(&mut self) -> bool {
        let snapshot = self.snapshot();
        let is_fit = all_finite(&snapshot.current) && !self.is_back_at_start();
        if is_fit {
            self.savepoint = snapshot;
        }
        is_fit
    }

    fn snapshot(&self) -> TrainState<T> {
        TrainState { current: self.model.weights(), ..self.state.clone() }
    }
}
