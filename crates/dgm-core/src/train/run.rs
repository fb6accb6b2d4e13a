//! The training loop.

use std::ops::ControlFlow;
use std::time::Instant;

use super::history::has_learned;
use super::state::Stream;
use super::{
    Diagnosis, History, Outcome, Progress, Record, TrainState, Trainable, Trainer, Validation,
};
use crate::{Dataset, Error, Real, Result, Subset, Weights, Work};

const MAX_RECOVERIES: usize = 10;

pub(super) struct Run<'a, 'r, T: Real, M: ?Sized> {
    pub trainer: Trainer<'a, T>,
    pub model: &'r mut M,
    pub train: &'r dyn Dataset<T>,
    pub valid: &'r dyn Dataset<T>,
    pub state: &'r mut TrainState<T>,
    started: Instant,
    /// When the last checkpoint was saved.
    pub saved: Instant,
    pub savepoint: TrainState<T>,
    /// Whether the latest step has been undone by a recovery.
    has_reverted: bool,
    /// The cost of the latest step.
    latest: Work,
    seconds_before: f64,
    /// How long a validation takes; a time budget must leave room for the last.
    pub validation_seconds: f64,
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
            savepoint: state.clone(),
            state,
            started,
            saved: started,
            has_reverted: false,
            latest: Work::NONE,
            seconds_before,
            validation_seconds: 0.0,
        }
    }

    pub fn complete(&mut self) -> Result<History> {
        if !self.state.record.begun {
            let seed = self.state.stream(Stream::Prepare).seed();
            self.trainer.ranks.share(|| self.model.prepare(self.train, seed))?;
            (self.state.record.begun, self.state.best) = (true, self.model.weights());
        }
        if !self.pretrain()? {
            if self.is_back_at_start() {
                return Err(Error::Diverged(self.state.record.recoveries));
            }
            self.state.current = self.model.weights();
            return Ok(self.history(Vec::new(), f64::INFINITY, Outcome::Interrupted));
        }
        self.begin()?;
        let outcome = self.train()?;
        self.move_savepoint();
        self.end(outcome)
    }

    fn train(&mut self) -> Result<Outcome> {
        loop {
            self.state.record.seconds = self.seconds();
            if let Some(outcome) = self.outcome() {
                return Ok(outcome);
            }
            self.advance(self.schedule())?;
            if self.is_validation_due() {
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
        self.save_if_due()?;
        let record = &self.state.record;
        let pretraining = record.validations.is_empty().then_some(record.stage);
        let (threads, ranks) = (rayon::current_num_threads(), self.trainer.ranks.size());
        let sharing = if self.state.has_sharded { ranks } else { 1 };
        let progress = Progress {
            cores: threads * ranks,
            speed_up: self.latest.speed_up(threads * sharing),
            epochs: self.epochs(),
            steps: record.steps,
            fraction: self.fraction().filter(|_| pretraining.is_none()),
            validation_name: self.model.validation_name(),
            pretraining,
            validations: &record.validations,
            running: &record.running,
        };
        let stops =
            self.trainer.observer.as_mut().is_some_and(|observe| observe(&progress).is_break());
        let any_stops = self.trainer.ranks.gather(stops).contains(&true);
        Ok(if any_stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    /// One step, with the learning rate times `decay`.
    pub fn advance(&mut self, decay: f64) -> Result<()> {
        let (record, all) = (&self.state.record, self.train.rows());
        let order = self.state.stream(Stream::Order).stream(record.epochs).shuffle(all);
        let left = all.checked_sub(record.position).filter(|&left| left > 0);
        let left =
            left.ok_or_else(|| Error::Unsupported("the run began on more rows than these".into()))?;
        // Batches are of even size, so that none is left with a row or two.
        let count = left.div_ceil(left.div_ceil(record.settings.batch));
        let rows = Vec::from_iter((0..count).map(|place| order.at(record.position + place)));
        let warmth = ((record.steps + 1) as f64 / record.settings.warmup as f64).min(1.0);
        let schedule = decay * warmth * 0.25_f64.powi(record.recoveries as i32);
        self.has_reverted = false;
        let step = || self.state.step(self.model, self.train, &rows, schedule);
        let is_finite;
        (is_finite, self.latest) = Work::of(|| self.trainer.ranks.share(step));
        self.state.record.spend(self.latest);
        if !is_finite? {
            self.recover()?;
        }
        let record = &mut self.state.record;
        record.position += count;
        if record.position == all {
            (record.epochs, record.position) = (record.epochs + 1, 0);
        }
        Ok(())
    }

    /// Goes back to the best weights, with fresh optimisers and a quarter of the learning rate.
    pub fn recover(&mut self) -> Result<()> {
        let record = &mut self.state.record;
        record.recoveries += 1;
        if record.recoveries > MAX_RECOVERIES {
            return Err(Error::Diverged(record.recoveries));
        }
        record.updates.clear();
        record.running.clear();
        self.state.arrays.clear();
        self.has_reverted = true;
        self.model.set_weights(&self.state.best)
    }

    /// Whether a recovery has just put the untrained weights back.
    pub fn is_back_at_start(&self) -> bool {
        self.has_reverted && !has_learned(&self.state.record.validations)
    }

    /// Steps since the last validation get one of their own. It is kept out of the state, so that
    /// going on gives the same weights as never having stopped.
    fn end(&mut self, outcome: Outcome) -> Result<History> {
        let mut validations = self.state.record.validations.clone();
        let (mut best, mut kept) = (self.best_loss(), self.state.best.clone());
        let Validation { step: last_step, loss: last_loss, .. } =
            validations[validations.len() - 1];
        if last_step < self.state.record.steps {
            let (loss, weights) = self.measure()?;
            if self.has_diverged(loss)? {
                self.recover()?;
            } else {
                validations.push(self.announce(loss, &weights));
                (best, kept) = if self.is_best(loss) { (loss, weights) } else { (best, kept) };
            }
        } else if self.has_diverged(last_loss)? {
            self.recover()?;
        }
        let recoveries = self.state.record.recoveries;
        if !has_learned(&validations) {
            if outcome == Outcome::Interrupted && !self.has_reverted {
                (best, kept) = self.measure()?;
            } else if recoveries > 0 {
                return Err(Error::Diverged(recoveries));
            }
        }
        self.state.current = self.model.weights();
        self.model.set_weights(&kept)?;
        let mut diagnosis = Diagnosis::default();
        if outcome != Outcome::Interrupted {
            let held_out = Subset { of: self.valid, indices: &self.measured_rows(self.valid) };
            self.trainer.ranks.share(|| self.model.calibrate(&held_out))?;
            diagnosis = self.model.diagnose(&held_out)?;
            let deadline = self.trainer.time.and_then(|time| self.started.checked_add(time));
            self.model.finish(self.train, self.state.stream(Stream::Finish).seed(), deadline)?;
        }
        Ok(History { diagnosis, ..self.history(validations, best, outcome) })
    }

    fn history(&mut self, validations: Vec<Validation>, best: f64, outcome: Outcome) -> History {
        self.state.record.seconds = self.seconds();
        let (train_rows, record) = (self.train.rows(), &self.state.record);
        let valid_rows = match self.model.has_validation() {
            true => record.valid_limit.unwrap_or(self.valid.rows()),
            false => 0,
        };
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

    pub fn epochs(&self) -> f64 {
        self.state.record.epochs as f64
            + self.state.record.position as f64 / self.train.rows() as f64
    }

    pub fn seconds(&self) -> f64 {
        self.seconds_before + self.trainer.ranks.first(self.started.elapsed()).as_secs_f64()
    }
}

pub(super) fn all_finite<T: Real>(weights: &Weights<T>) -> bool {
    weights.values().all(|var| var.is_finite())
}
