//! Measuring a run's averaged weights on held-out rows, and keeping the best.

use std::time::Instant;

use super::run::{Run, all_finite};
use super::split::labelled_first;
use super::state::Stream;
use super::{Trainable, Validation};
use crate::{Dataset, Error, Real, Result, Subset, Weights, Work};

/// A validation is progress if it gains this share of all that has been gained so far.
const TOLERANCE: f64 = 2e-4;

/// A few rows can be overfitted within this many steps, so until then the gaps between validations only double.
const EARLY_STEPS: u64 = 100;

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
        let validation = self.announce(loss, &weights);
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

    pub fn is_validation_due(&self) -> bool {
        let record = &self.state.record;
        let last = record.validations.last().map_or(0, |validation| validation.step);
        let gap = if self.is_early(record.steps) { last } else { record.settings.validate_every };
        record.position == 0 && record.steps.saturating_sub(last) >= gap
    }

    /// Whether a validation at `step` is too early to say anything about the run's prospects.
    fn is_early(&self, step: u64) -> bool {
        step < self.state.record.settings.validate_every.min(EARLY_STEPS)
    }

    pub fn validate(&mut self) -> Result<()> {
        let (measured, work) = Work::of(|| self.measure());
        self.state.record.spend(work);
        let ((loss, weights), is_early) = (measured?, self.is_early(self.state.record.steps));
        if (!is_early || !loss.is_finite()) && self.has_diverged(loss)? {
            return self.recover();
        }
        let validation = self.announce(loss, &weights);
        if self.is_best(loss) {
            self.state.best = weights;
        }
        let record = &mut self.state.record;
        record.validations.push(validation);
        record.running.clear();
        if record.validations.iter().all(|past| past.loss == loss) {
            // A constant loss is no reason to slow down, nor to stop a run that has an end of its own.
            let has_end = record.last_second.is_some() || record.settings.steps > 0;
            record.stale += u64::from(!is_early && !has_end);
        } else if loss
            < record.benchmark - TOLERANCE * (record.validations[0].loss - record.benchmark)
        {
            (record.benchmark, record.stale) = (loss, 0);
        } else if !is_early {
            record.stale += 1;
            record.stalls += u32::from(record.stale.is_multiple_of(record.settings.patience));
        }
        Ok(())
    }

    /// As many rows of `data` as are validated on, the labelled ones first if that is not all of them.
    pub fn measured_rows(&self, data: &dyn Dataset<T>) -> Vec<usize> {
        let limit = self.state.record.valid_limit.unwrap_or(self.valid.rows());
        if limit >= data.rows() {
            return (0..data.rows()).collect();
        }
        let order = self.state.stream(Stream::Validate).stream(0).shuffle(data.rows());
        labelled_first(data, &order).take(limit).collect()
    }

    /// The averaged weights and their validation loss.
    pub fn measure(&mut self) -> Result<(f64, Weights<T>)> {
        self.measure_on(self.valid)
    }

    fn measure_on(&mut self, data: &dyn Dataset<T>) -> Result<(f64, Weights<T>)> {
        let (started, current) = (Instant::now(), self.model.weights());
        self.state.load_average(self.model);
        self.model.recalibrate(self.train, self.state.stream(Stream::Validate).stream(1).seed());
        let weights = self.model.weights();
        let rows = Subset { of: data, indices: &self.measured_rows(data) };
        let seed = self.state.stream(Stream::Validate).seed();
        let loss = match self.model.has_validation() {
            true => self.trainer.ranks.share(|| self.model.validation_loss(&rows, seed)),
            false => Ok(0.0),
        };
        self.model.set_weights(&current)?;
        self.validation_seconds = self.trainer.ranks.first(started.elapsed()).as_secs_f64();
        Ok((if all_finite(&weights) && all_finite(&current) { loss? } else { f64::NAN }, weights))
    }

    /// The record of a validation, of which any watcher has been told.
    pub fn announce(&mut self, loss: f64, weights: &Weights<T>) -> Validation {
        let (record, seconds) = (&self.state.record, self.seconds());
        let training =
            record.running.iter().map(|(name, &(sum, count))| (name.clone(), sum / count as f64));
        let validation = Validation {
            epoch: record.epochs,
            step: record.steps,
            loss,
            training: training.collect(),
        };
        self.trainer.watcher.iter_mut().for_each(|watcher| watcher(&validation, seconds, weights));
        validation
    }

    /// A validation loss can stay finite and yet be hopeless: far worse than before any training. If
    /// the model has been better than that, or still is on its training rows, such a loss is
    /// overfitting or an outlier, and is left to early stopping.
    pub fn has_diverged(&mut self, loss: f64) -> Result<bool> {
        let validations = &self.state.record.validations;
        let first = validations[0].loss;
        let is_hopeless = |loss: f64| loss.is_nan() || loss > first + first.abs() + 1.0;
        let has_gained =
            validations.iter().any(|past| past.loss < first && !self.is_early(past.step));
        Ok(!loss.is_finite()
            || (is_hopeless(loss) && !has_gained && is_hopeless(self.measure_on(self.train)?.0)))
    }

    /// Whether weights with this loss should be kept. A tie with the untrained weights goes to the
    /// latest, so a constant loss keeps the last.
    pub fn is_best(&self, loss: f64) -> bool {
        let best = self.best_loss();
        loss < best || (loss == best && loss == self.state.record.validations[0].loss)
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
