//! Measuring a run's averaged weights on held-out rows, and keeping the best.

use std::time::Instant;

use super::run::{Run, all_finite};
use super::state::Stream;
use super::{Trainable, Validation};
use crate::{Error, Real, Result, Subset, Weights};

/// A validation is progress if it gains this share of all that has been gained so far.
const TOLERANCE: f64 = 2e-4;

/// Under a time budget, validation uses no more rows than take this share of it, but at least so many.
const VALIDATION_SHARE: f64 = 0.02;
const MIN_VALID_ROWS: usize = 500;

impl<T: Real, M: Trainable<T> + ?Sized> Run<'_, '_, T, M> {
    pub fn begin(&mut self) -> Result<()> {
        if !self.state.record.validations.is_empty() {
            if self.state.record.last_second.is_some() {
                self.measure()?;
            }
            return Ok(());
        }
        self.limit_validation()?;
        let (loss, weights) = self.measure()?;
        if !loss.is_finite() {
            let text = "the untrained model's validation loss is not finite; rescale the data";
            return Err(Error::Unsupported(text.into()));
        }
        let validation = self.validation(loss);
        self.state.record.validations.push(validation);
        (self.state.record.benchmark, self.state.best) = (loss, weights);
        Ok(())
    }

    fn limit_validation(&mut self) -> Result<()> {
        let Some(budget) = self.trainer.time.filter(|_| self.valid.rows() > 2 * MIN_VALID_ROWS)
        else {
            return Ok(());
        };
        self.state.record.valid_limit = Some(MIN_VALID_ROWS);
        self.measure()?;
        let affordable = VALIDATION_SHARE * budget.as_secs_f64() / self.validation_seconds
            * MIN_VALID_ROWS as f64;
        self.state.record.valid_limit = Some((affordable as usize).max(MIN_VALID_ROWS))
            .filter(|&rows| rows < self.valid.rows());
        Ok(())
    }

    pub fn validate(&mut self) -> Result<()> {
        let (loss, weights) = self.measure()?;
        if self.has_diverged(loss) {
            return self.recover();
        }
        if loss < self.best_loss() {
            self.state.best = weights;
        }
        let validation = self.validation(loss);
        let record = &mut self.state.record;
        record.validations.push(validation);
        record.running.clear();
        if loss < record.benchmark - TOLERANCE * (record.validations[0].loss - record.benchmark) {
            (record.benchmark, record.stale) = (loss, 0);
        } else {
            record.stale += 1;
            record.stalls += u32::from(record.stale.is_multiple_of(record.settings.patience));
        }
        Ok(())
    }

    /// All the validation rows, or as many as there is time for, the labelled ones first.
    pub fn valid_rows(&self) -> Vec<usize> {
        let Some(limit) = self.state.record.valid_limit.filter(|&limit| limit < self.valid.rows())
        else {
            return (0..self.valid.rows()).collect();
        };
        let mut rows = self.state.stream(Stream::Validate).stream(0).permutation(self.valid.rows());
        rows.sort_by_key(|&row| self.valid.label(row).is_none());
        rows.truncate(limit);
        rows
    }

    /// The averaged weights and their validation loss.
    pub fn measure(&mut self) -> Result<(f64, Weights<T>)> {
        let (started, current) = (Instant::now(), self.model.weights());
        self.state.load_average(self.model);
        self.model.recalibrate(self.train, self.state.stream(Stream::Validate).stream(1).seed());
        let weights = self.model.weights();
        let rows = Subset { of: self.valid, indices: &self.valid_rows() };
        let loss = self.model.validation_loss(&rows, self.state.stream(Stream::Validate).seed());
        self.model.set_weights(&current)?;
        self.validation_seconds = started.elapsed().as_secs_f64();
        Ok((if all_finite(&weights) && all_finite(&current) { loss? } else { f64::NAN }, weights))
    }

    pub fn validation(&self, loss: f64) -> Validation {
        let record = &self.state.record;
        let training =
            record.running.iter().map(|(name, &(sum, count))| (name.clone(), sum / count as f64));
        Validation { epoch: record.epochs, step: record.steps, loss, training: training.collect() }
    }

    /// A loss can stay finite and yet be hopeless: far worse than before any training. Once the model
    /// has been better than that, such a loss is overfitting or an outlier, and is left to early
    /// stopping.
    pub fn has_diverged(&self, loss: f64) -> bool {
        let first = self.state.record.validations[0].loss;
        !loss.is_finite() || (self.best_loss() >= first && loss > first + first.abs() + 1.0)
    }

    pub fn best_loss(&self) -> f64 {
        self.state
            .record
            .validations
            .iter()
            .map(|validation| validation.loss)
            .fold(f64::INFINITY, f64::min)
    }
}
