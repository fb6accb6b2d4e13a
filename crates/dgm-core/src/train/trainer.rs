//! The trainer's options.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::run::Run;
use super::{History, Progress, Schedule, TrainSettings, TrainState, Trainable, Validation};
use crate::{
    Context, Dataset, Domain, Error, Model, Ranks, Real, Result, Rng, Settings, Var, Weights,
    kernels, memory, parallel,
};

/// A run holds about this many arrays of each weight's size: gradients, moments, averages, their savepoint and their file.
const COPIES: usize = 16;

type Observer<'a> = Box<dyn FnMut(&Progress) -> ControlFlow<()> + Send + 'a>;
type Watcher<'a, T> = Box<dyn FnMut(&Validation, f64, &Weights<T>) + Send + 'a>;
type Saver<'a, T> = Box<dyn FnMut(&TrainState<T>) -> Result<()> + Send + 'a>;

/// Fits a model, and leaves it with its best validated weights.
///
/// With neither [`epochs`](Self::epochs) nor [`time`](Self::time), it stops when validation no
/// longer improves, or at its settings' `steps` or `nominal_seconds`. It works in the current rayon pool, and one seed gives the same weights on any
/// number of threads, unless a time budget steers the schedule.
#[derive(Default)]
#[must_use]
pub struct Trainer<'a, T: Real = f32> {
    valid: Option<&'a dyn Dataset<T>>,
    settings: Option<TrainSettings>,
    epochs: Option<u64>,
    pub(super) time: Option<Duration>,
    pub(super) ranks: Ranks,
    pub(super) observer: Option<Observer<'a>>,
    pub(super) watcher: Option<Watcher<'a, T>>,
    pub(super) checkpoints: Option<(Duration, Saver<'a, T>)>,
}

impl<'a, T: Real> Trainer<'a, T> {
    /// A trainer with the model's own settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Validates on these rows. Otherwise a random tenth of the training rows is held out.
    pub fn valid(self, valid: &'a dyn Dataset<T>) -> Self {
        Self { valid: Some(valid), ..self }
    }

    /// Uses these settings in place of [`Trainable::train_settings`], or of a resumed run's.
    pub fn settings(self, settings: TrainSettings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Trains for this many epochs in all, with no early stop.
    pub fn epochs(self, epochs: impl Into<Option<u64>>) -> Self {
        Self { epochs: epochs.into(), ..self }
    }

    /// Returns within about this long, with the schedule fitted to it.
    pub fn time(self, time: impl Into<Option<Duration>>) -> Self {
        Self { time: time.into(), ..self }
    }

    /// Divides each step's shards, and validation, among these processes. Each makes the same calls with the same model, data and seed,
    /// and ends with the weights of one process, bit for bit. The clock is that of rank 0, and any rank's observer can interrupt them all.
    pub fn ranks(self, ranks: Ranks) -> Self {
        Self { ranks, ..self }
    }

    /// Calls `observer` after each step. It can interrupt the run.
    pub fn observe(self, observer: impl FnMut(&Progress) -> ControlFlow<()> + Send + 'a) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// Calls `watcher` with each validation, the seconds that the run has taken, and the weights that were validated.
    /// Its own time counts towards a time budget.
    pub fn on_validation(
        self,
        watcher: impl FnMut(&Validation, f64, &Weights<T>) + Send + 'a,
    ) -> Self {
        Self { watcher: Some(Box::new(watcher)), ..self }
    }

    /// Hands the state to `save` at intervals.
    pub fn checkpoint(
        self,
        every: Duration,
        save: impl FnMut(&TrainState<T>) -> Result<()> + Send + 'a,
    ) -> Self {
        Self { checkpoints: Some((every, Box::new(save))), ..self }
    }

    /// Starts a run.
    pub fn fit(
        self,
        model: &mut (impl Trainable<T> + ?Sized),
        train: &dyn Dataset<T>,
        rng: &mut Rng,
    ) -> Result<History> {
        let mut state = TrainState::new(model.train_settings(), rng.seed());
        self.resume(model, train, &mut state)
    }

    /// Goes on from `state`, on the data that it began with, and leaves it ready to go on again.
    /// With neither epochs nor time given, the run keeps the limits that it had.
    ///
    /// After an error, `state` and the model are as they were some steps earlier, and can go on from there.
    pub fn resume(
        mut self,
        model: &mut (impl Trainable<T> + ?Sized),
        train: &dyn Dataset<T>,
        state: &mut TrainState<T>,
    ) -> Result<History> {
        let started = Instant::now();
        self.time = self.ranks.first(self.time);
        self.plan(state, model.finishing_share(), model.has_validation())?;
        if self.ranks.size() > 1 {
            self.check_ranks(state, &model.parameters(), train.rows())?;
        }
        memory::claim(model.parameter_count() * size_of::<T>() * COPIES)?;
        state.labelled = None;
        let train = &Checked::new(train, model, self.ranks)?;
        let given = self.valid.map(|valid| Checked::new(valid, model, self.ranks)).transpose()?;
        let parts;
        let (train, valid): (&dyn Dataset<T>, &dyn Dataset<T>) = match &given {
            Some(valid) => (train, valid),
            None if train.rows() == 1 || !model.has_validation() => (train, train),
            None => {
                parts = state.split(train);
                let [held_out, rest] = &parts;
                (rest, held_out)
            }
        };
        let (mut run, mut history) =
            (Some(Run::new(self, model, [train, valid], state, started)), None);
        parallel::within_pool(&mut || history = run.take().map(Run::complete_or_roll_back));
        history.expect("the work has been run")
    }

    /// Ranks that began apart would drift apart with no other sign.
    fn check_ranks(&self, state: &TrainState<T>, weights: &[&Var<T>], rows: usize) -> Result<()> {
        let has_bf16 = state.settings().bf16 && kernels::Precision::Bf16.is_available();
        let what = "their kernels; set DGM_KERNELS to a set that all have";
        self.ranks.require_same(what, (kernels::instruction_set().to_string(), has_bf16))?;
        let rows = (rows, self.valid.map(|valid| valid.rows()));
        self.ranks.require_same("their number of rows", rows)?;
        let checksum = |var: &&Var<T>| crc32fast::hash(bytemuck::cast_slice(var.values()));
        let run = (format!("{:?}", state.record), Vec::from_iter(weights.iter().map(checksum)));
        self.ranks.require_same("their settings, seed, weights or checkpoint", run)
    }

    fn plan(
        &mut self,
        state: &mut TrainState<T>,
        finishing_share: f64,
        has_validation: bool,
    ) -> Result<()> {
        let record = &mut state.record;
        let settings = self.settings.take().unwrap_or_else(|| record.settings.clone());
        settings.check()?;
        record.settings = settings;
        if let Some(epochs) = self.epochs.filter(|_| !record.validations.is_empty()) {
            let done = record.epochs + u64::from(record.position > 0);
            Error::require(
                epochs >= done,
                "epochs",
                epochs,
                format_args!("at least the {done} already begun"),
            )?;
        }
        if self.epochs.is_some() || self.time.is_some() {
            record.last_epoch = self.epochs;
            record.last_second =
                self.time.map(|time| record.seconds + time.as_secs_f64() * (1.0 - finishing_share));
        }
        let ends = record.settings.steps > 0
            || record.last_epoch.is_some()
            || record.last_second.is_some();
        let expected = "given, or else a time, for a model with no validation";
        Error::require(ends || has_validation, "epochs", "not set", expected)?;
        let needs_end = record.settings.schedule == Schedule::Cosine;
        Error::require(
            ends || !needs_end,
            "schedule",
            "cosine",
            "another, unless epochs or a time are given",
        )
    }
}

/// Rows that all suit a model, and come in the shapes that it takes.
struct Checked<'a, T>(&'a dyn Dataset<T>, Domain);

impl<'a, T: Real> Checked<'a, T> {
    fn new(
        data: &'a dyn Dataset<T>,
        model: &(impl Model<T> + ?Sized),
        ranks: Ranks,
    ) -> Result<Self> {
        if data.rows() == 0 {
            return Err(Error::NoRows);
        }
        ranks.share(|| {
            model.domain().values_over(data, model.batch_rows(), 0, &|_, _| Vec::new())
        })?;
        Ok(Self(data, model.domain()))
    }
}

impl<T: Real> Dataset<T> for Checked<'_, T> {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T> {
        self.1.reshape(self.0.batch(indices, context), context)
    }

    fn label(&self, row: usize) -> Option<usize> {
        self.0.label(row)
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.0.group(row)
    }
}
