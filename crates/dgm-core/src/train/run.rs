//! The training loop.

use std::f64::consts::PI;
use std::ops::ControlFlow;
use std::time::Instant;

use super::state::Stream;
use super::{
    Diagnosis, History, Outcome, Progress, Record, Schedule, TrainState, Trainable, Trainer,
    Validation,
};
use crate::{Dataset, Error, Real, Result, Subset, Weights};

const MAX_RECOVERIES: usize = 10;
/// The learning rate halves at each stall, and this many end the run even if they are not in a row.
const MAX_STALLS: u32 = 7;
/// A validation is progress if it gains this share of all that has been gained so far.
const TOLERANCE: f64 = 2e-4;

/// Under a time budget, validation uses no more rows than take this share of it, but at least so many.
const VALIDATION_SHARE: f64 = 0.02;
const MIN_VALID_ROWS: usize = 500;

pub(super) struct Run<'a, 'r, T: Real, M: ?Sized> {
    trainer: Trainer<'a, T>,
    pub model: &'r mut M,
    pub train: &'r dyn Dataset<T>,
    valid: &'r dyn Dataset<T>,
    pub state: &'r mut TrainState<T>,
    /// The order of the rows in the present epoch.
    order: Vec<usize>,
    started: Instant,
    saved: Instant,
    seconds_before: f64,
    /// How long a validation takes; a time budget must leave room for the last.
    validation_seconds: f64,
}

impl<'a, 'r, T: Real, M: Trainable<T> + ?Sized> Run<'a, 'r, T, M> {
    pub fn new(
        trainer: Trainer<'a, T>,
        model: &'r mut M,
        [train, valid]: [&'r dyn Dataset<T>; 2],
        state: &'r mut TrainState<T>,
        started: Instant,
    ) -> Self {
        let seconds_before = state.record.seconds;
        Self {
            trainer,
            model,
            train,
            valid,
            state,
            order: Vec::new(),
            started,
            saved: started,
            seconds_before,
            validation_seconds: 0.0,
        }
    }

    pub fn complete(mut self) -> Result<History> {
        if self.state.record.begun {
            self.model.set_weights(&std::mem::take(&mut self.state.current))?;
        } else {
            self.model.prepare(self.train, self.state.stream(Stream::Prepare).seed())?;
            (self.state.record.begun, self.state.best) = (true, self.model.weights());
        }
        if !self.pretrain()? {
            self.state.current = self.model.weights();
            return Ok(self.history(Vec::new(), f64::INFINITY, Outcome::Interrupted));
        }
        self.begin()?;
        let outcome = self.train()?;
        self.end(outcome)
    }

    fn begin(&mut self) -> Result<()> {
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

    fn train(&mut self) -> Result<Outcome> {
        loop {
            self.state.record.seconds = self.seconds();
            if let Some(outcome) = self.outcome() {
                return Ok(outcome);
            }
            self.advance(self.schedule())?;
            let record = &self.state.record;
            let last = record.validations.last().map_or(0, |validation| validation.step);
            if record.position == 0
                && record.steps.saturating_sub(last) >= record.settings.validate_every
            {
                self.validate()?;
            }
            if self.report()?.is_break() {
                return Ok(self.outcome().unwrap_or(Outcome::Interrupted));
            }
        }
    }

    /// Saves a checkpoint if one is due, and tells the observer.
    pub fn report(&mut self) -> Result<ControlFlow<()>> {
        self.state.record.seconds = self.seconds();
        if self
            .trainer
            .checkpoints
            .as_ref()
            .is_some_and(|(every, _)| self.saved.elapsed() >= *every)
        {
            self.checkpoint()?;
            self.saved = Instant::now();
        }
        let record = &self.state.record;
        let pretraining = record.validations.is_empty().then_some(record.stage);
        let progress = Progress {
            epochs: self.epochs(),
            steps: record.steps,
            fraction: self.fraction().filter(|_| pretraining.is_none()),
            validation_name: self.model.validation_name(),
            pretraining,
            validations: &record.validations,
            running: &record.running,
        };
        Ok(self
            .trainer
            .observer
            .as_mut()
            .map_or(ControlFlow::Continue(()), |observer| observer(&progress)))
    }

    /// One step, with the learning rate times `decay`.
    pub fn advance(&mut self, decay: f64) -> Result<()> {
        if self.order.is_empty() || self.state.record.position == 0 {
            let mut rng = self.state.stream(Stream::Order).stream(self.state.record.epochs);
            self.order = rng.permutation(self.train.rows());
        }
        // Batches are of even size, so that none is left with a row or two.
        let left = self.order.get(self.state.record.position..).filter(|left| !left.is_empty());
        let left =
            left.ok_or_else(|| Error::Unsupported("the run began on more rows than these".into()))?;
        let rows =
            &left[..left.len().div_ceil(left.len().div_ceil(self.state.record.settings.batch))];
        let (count, record) = (rows.len(), &self.state.record);
        let warmth = ((record.steps + 1) as f64 / record.settings.warmup as f64).min(1.0);
        let schedule = decay * warmth * 0.25_f64.powi(record.recoveries as i32);
        if !self.state.step(self.model, self.train, rows, schedule)? {
            self.recover()?;
        }
        let record = &mut self.state.record;
        record.position += count;
        if record.position == self.order.len() {
            (record.epochs, record.position) = (record.epochs + 1, 0);
        }
        Ok(())
    }

    fn validate(&mut self) -> Result<()> {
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
    fn valid_rows(&self) -> Vec<usize> {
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
    fn measure(&mut self) -> Result<(f64, Weights<T>)> {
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

    fn validation(&self, loss: f64) -> Validation {
        let record = &self.state.record;
        let training =
            record.running.iter().map(|(name, &(sum, count))| (name.clone(), sum / count as f64));
        Validation { epoch: record.epochs, step: record.steps, loss, training: training.collect() }
    }

    /// A loss can stay finite and yet be hopeless: far worse than before any training. Once the model
    /// has been better than that, such a loss is overfitting or an outlier, and is left to early
    /// stopping.
    fn has_diverged(&self, loss: f64) -> bool {
        let first = self.state.record.validations[0].loss;
        !loss.is_finite() || (self.best_loss() >= first && loss > first + first.abs() + 1.0)
    }

    /// Goes back to the best weights, with fresh optimisers and a quarter of the learning rate.
    fn recover(&mut self) -> Result<()> {
        let record = &mut self.state.record;
        record.recoveries += 1;
        if record.recoveries > MAX_RECOVERIES {
            return Err(Error::Diverged(record.recoveries));
        }
        record.updates.clear();
        record.running.clear();
        self.state.arrays.clear();
        self.model.set_weights(&self.state.best)
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.state.current = self.model.weights();
        let (_, save) = self.trainer.checkpoints.as_mut().expect("a checkpoint is due");
        let saved = if all_finite(&self.state.current) { save(self.state) } else { Ok(()) };
        self.state.current.clear();
        saved
    }

    /// Steps since the last validation get one of their own. It is kept out of the state, so that
    /// going on gives the same weights as never having stopped.
    fn end(mut self, outcome: Outcome) -> Result<History> {
        let mut validations = self.state.record.validations.clone();
        let (mut best, mut kept) = (self.best_loss(), self.state.best.clone());
        if validations.last().is_some_and(|last| last.step < self.state.record.steps) {
            let (loss, weights) = self.measure()?;
            if self.has_diverged(loss) {
                self.recover()?;
            } else {
                validations.push(self.validation(loss));
                (best, kept) = if loss < best { (loss, weights) } else { (best, kept) };
            }
        }
        let recoveries = self.state.record.recoveries;
        if recoveries > 0 && best >= validations[0].loss && outcome != Outcome::Interrupted {
            return Err(Error::Diverged(recoveries));
        }
        self.state.current = self.model.weights();
        self.model.set_weights(&kept)?;
        let mut diagnosis = Diagnosis::default();
        if outcome != Outcome::Interrupted {
            diagnosis =
                self.model.diagnose(&Subset { of: self.valid, indices: &self.valid_rows() })?;
            let deadline = self.trainer.time.and_then(|time| self.started.checked_add(time));
            self.model.finish(self.train, self.state.stream(Stream::Finish).seed(), deadline)?;
        }
        Ok(History { diagnosis, ..self.history(validations, best, outcome) })
    }

    fn history(&mut self, validations: Vec<Validation>, best: f64, outcome: Outcome) -> History {
        self.state.record.seconds = self.seconds();
        let (train_rows, record) = (self.train.rows(), &self.state.record);
        let valid_rows = record.valid_limit.unwrap_or(self.valid.rows());
        let (epochs, &Record { steps, seconds, recoveries, .. }) = (self.state.epochs(), record);
        History {
            validations,
            best,
            epochs,
            steps,
            seconds,
            recoveries,
            train_rows,
            valid_rows,
            outcome,
            diagnosis: Diagnosis::default(),
        }
    }

    fn outcome(&self) -> Option<Outcome> {
        let record = &self.state.record;
        let stalled = record.stale / record.settings.patience >= 3 || record.stalls >= MAX_STALLS;
        let may_stop_early =
            record.last_epoch.is_none() && record.settings.schedule != Schedule::Cosine;
        if record.last_epoch.is_some_and(|last| record.epochs >= last) {
            Some(Outcome::Epochs)
        } else if record.steps > 0 && self.time_fraction().is_some_and(|used| used >= 1.0) {
            Some(Outcome::Time)
        } else {
            (stalled && may_stop_early || self.step_fraction() == Some(1.0))
                .then_some(Outcome::Converged)
        }
    }

    /// The factor on the learning rate.
    fn schedule(&self) -> f64 {
        let record = &self.state.record;
        match record.settings.schedule {
            Schedule::Plateau => {
                let used = self
                    .time_fraction()
                    .into_iter()
                    .chain(self.step_fraction())
                    .fold(0.0, f64::max);
                let cooling = (2.0 - 2.0 * used).min(1.0);
                0.5_f64.powi(record.stalls.min(MAX_STALLS) as i32).min(cooling)
            }
            Schedule::Cosine => 0.5 + 0.5 * (PI * self.fraction().unwrap_or(0.0)).cos(),
            Schedule::Constant => 1.0,
        }
    }

    fn best_loss(&self) -> f64 {
        self.state
            .record
            .validations
            .iter()
            .map(|validation| validation.loss)
            .fold(f64::INFINITY, f64::min)
    }

    pub fn epochs(&self) -> f64 {
        self.state.record.epochs as f64
            + self.state.record.position as f64 / self.train.rows() as f64
    }

    pub fn seconds(&self) -> f64 {
        self.seconds_before + self.started.elapsed().as_secs_f64()
    }

    fn time_fraction(&self) -> Option<f64> {
        let Record { last_second, seconds, earlier_seconds, .. } = self.state.record;
        let usable = last_second? - earlier_seconds - self.validation_seconds;
        Some(if usable > 0.0 { ((seconds - earlier_seconds) / usable).min(1.0) } else { 1.0 })
    }

    fn step_fraction(&self) -> Option<f64> {
        let Record { steps, settings, last_epoch, .. } = &self.state.record;
        (settings.steps > 0 && last_epoch.is_none())
            .then(|| (*steps as f64 / settings.steps as f64).min(1.0))
    }

    fn fraction(&self) -> Option<f64> {
        let of_epochs = self.state.record.last_epoch.map(|last| self.epochs() / last as f64);
        of_epochs
            .into_iter()
            .chain(self.time_fraction())
            .chain(self.step_fraction())
            .reduce(f64::max)
    }
}

fn all_finite<T: Real>(weights: &Weights<T>) -> bool {
    weights.values().all(|var| var.is_finite())
}
