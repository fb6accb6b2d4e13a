//! All that a run must remember to go on exactly as if it had not stopped.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::history::has_learned;
use super::{GradientDescent, Step, TrainSettings, Trainable, Validation};
use crate::kernels::Precision;
use crate::kernels::elementwise::Binary;
use crate::module::SETTLED;
use crate::{Dataset, Module, Real, Result, Rng, Var, Weights, Work};

/// The average is brought up to date once in this many steps, which makes it almost free.
const AVERAGE_EVERY: u64 = 8;
const AVERAGE: &str = "average";
const OPTIMISER: &str = "optimiser.";

/// The uses of a run's seed. Each is addressed by position, so no generator has to be saved.
#[derive(Clone, Copy)]
pub(super) enum Stream {
    Split,
    Prepare,
    Order,
    Step,
    Validate,
    Finish,
}

/// The part of the state that is not arrays.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(super) settings: TrainSettings,
    pub(super) seed: u64,
    /// The totals at which the run is to end.
    pub(super) last_epoch: Option<u64>,
    pub(super) last_second: Option<f64>,
    /// Whether the model has been prepared, and how many stages of pretraining are over.
    pub(super) begun: bool,
    pub(super) stage: usize,
    pub(super) epochs: u64,
    /// Rows done in the present epoch.
    pub(super) position: usize,
    pub(super) steps: u64,
    pub(super) seconds: f64,
    /// How many of those seconds the earlier stages took.
    pub(super) earlier_seconds: f64,
    /// The nominal seconds of the earlier stages, and of this one's steps and validations.
    #[serde(default)]
    pub(super) work: [f64; 2],
    /// Updates made by each phase's optimiser.
    pub(super) updates: BTreeMap<String, u64>,
    /// The sum and count of each reported value since the last validation.
    pub(super) running: BTreeMap<String, (f64, u64)>,
    /// How many of the validation rows are used, if there is no time for them all.
    pub(super) valid_limit: Option<usize>,
    pub(super) validations: Vec<Validation>,
    /// The validation loss to beat, and how many validations in a row have failed to.
    pub(super) benchmark: f64,
    pub(super) stale: u64,
    pub(super) stalls: u32,
    pub(super) recoveries: usize,
}

impl Record {
    /// Counts `work` towards the limit of `nominal_seconds`.
    pub(super) fn spend(&mut self, work: Work) {
        self.work[1] += work.seconds(2);
    }

    /// That limit, if it applies.
    pub(super) fn work_limit(&self) -> Option<f64> {
        let has_other_end = self.last_epoch.is_some() || self.last_second.is_some();
        Some(self.settings.nominal_seconds).filter(|&limit| limit > 0.0 && !has_other_end)
    }

    /// Whether a run could have come to this. It could, unless its file was damaged.
    pub(crate) fn is_valid(&self) -> bool {
        const MOST: u64 = 1 << 48;
        let own = [self.epochs, self.steps, self.stale, self.recoveries as u64];
        let running = self.running.values().map(|&(_, count)| count);
        own.into_iter()
            .chain(running)
            .chain(self.updates.values().copied())
            .all(|count| count < MOST)
            && self.work.iter().all(|&seconds| seconds >= 0.0)
            && self.stage < 1 << 16
            && self.stalls < 1 << 30
            && self.valid_limit != Some(0)
    }
}

/// The arrays that a run drops when it starts afresh, in a new stage or after a divergence.
#[derive(Clone, Debug, Default)]
pub(super) struct Arrays<T: Real> {
    /// The optimiser of each phase.
    pub optimisers: BTreeMap<String, GradientDescent<T>>,
    /// Averaged weights, and whatever steps carry.
    pub lists: BTreeMap<String, Vec<Var<T>>>,
}

impl<T: Real> Arrays<T> {
    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

/// The optimisers, chains, averages, position and history of a run.
#[derive(Clone, Debug)]
pub struct TrainState<T: Real = f32> {
    pub(crate) record: Record,
    /// The weights with the lowest validation loss.
    pub(super) best: Weights<T>,
    /// The weights being optimised; empty while the model has them.
    pub(super) current: Weights<T>,
    pub(super) arrays: Arrays<T>,
    /// The training rows that have labels, once a step has asked for them.
    pub(super) labelled: Option<Arc<[usize]>>,
    /// Whether a step has divided its batch into shards.
    pub(crate) has_sharded: bool,
}

impl<T: Real> TrainState<T> {
    /// The state before the first step.
    pub fn new(settings: TrainSettings, seed: u64) -> Self {
        let record = Record { settings, seed, ..Record::default() };
        Self {
            record,
            best: Weights::new(),
            current: Weights::new(),
            arrays: Arrays::default(),
            labelled: None,
            has_sharded: false,
        }
    }

    /// The run's settings.
    pub fn settings(&self) -> &TrainSettings {
        &self.record.settings
    }

    /// Whole epochs so far, not counting pretraining.
    pub fn epochs(&self) -> u64 {
        if self.record.validations.is_empty() { 0 } else { self.record.epochs }
    }

    /// Seconds of training so far.
    pub fn seconds(&self) -> f64 {
        self.record.seconds
    }

    /// The [nominal seconds](Work::seconds) of training so far, on two cores.
    pub fn nominal_seconds(&self) -> f64 {
        self.record.work.iter().sum()
    }

    /// The validations so far.
    pub fn validations(&self) -> &[Validation] {
        &self.record.validations
    }

    /// What a checkpoint should offer as the model: the best validated weights, or the latest until some
    /// have validated as well as the untrained ones. There are none before a run has begun.
    pub fn best_weights(&self) -> &Weights<T> {
        let offers_best = !self.record.begun || has_learned(&self.record.validations);
        if offers_best { &self.best } else { &self.current }
    }

    /// Takes the trainer's own step on `rows` of `data`, for a loop of your own, with the learning
    /// rate times `schedule`. Returns whether the losses were finite. Nothing is checked: the rows
    /// must suit the model.
    pub fn step(
        &mut self,
        model: &mut (impl Trainable<T> + ?Sized),
        data: &dyn Dataset<T>,
        rows: &[usize],
        schedule: f64,
    ) -> Result<bool> {
        let rng = self.stream(Stream::Step).stream(self.record.steps);
        let rate = self.record.settings.learning_rate * schedule;
        let precision =
            if self.record.settings.bf16 { Precision::Bf16 } else { Precision::current() };
        let mut step = Step { state: self, data, rows: rows.into(), rng, rate, finite: true };
        precision.apply(|| model.step(&mut step)).inspect_err(|_| {
            model.parameters_mut().into_iter().for_each(|var| *var = var.detach());
        })?;
        let finite = step.finite;
        self.record.steps += 1;
        if self.record.settings.average > 0.0 && self.record.steps.is_multiple_of(AVERAGE_EVERY) {
            self.update_average(model.parameters());
        }
        Ok(finite)
    }

    pub(super) fn stream(&self, stream: Stream) -> Rng {
        let stage = if matches!(stream, Stream::Split) { 0 } else { self.record.stage as u64 };
        Rng::seeded(self.record.seed).stream(stream as u64 | stage << 8)
    }

    /// Each stage has optimisers, chains and counts of its own.
    pub(super) fn enter_next_stage(&mut self) {
        let Record { seed, last_epoch, last_second, seconds, stage, begun, .. } = self.record;
        let (settings, stage) = (self.record.settings.clone(), stage + 1);
        self.record = Record {
            settings,
            seed,
            last_epoch,
            last_second,
            seconds,
            stage,
            begun,
            earlier_seconds: seconds,
            work: [self.record.work.iter().sum(), 0.0],
            ..Record::default()
        };
        self.arrays.clear();
    }

    /// The window grows with the run (Shamir and Zhang, 2013), so one setting suits any length.
    fn update_average(&mut self, parameters: Vec<&Var<T>>) {
        let window = self.record.settings.average * self.record.steps as f64;
        let weight = AVERAGE_EVERY as f64 / window;
        if weight >= 1.0 {
            return;
        }
        match self.arrays.lists.get_mut(AVERAGE).filter(|average| fits(average, &parameters)) {
            Some(average) => (average.iter_mut().zip(parameters))
                .for_each(|(mean, parameter)| *mean = mean.zip(Binary::Lerp(weight), parameter)),
            None => drop(
                self.arrays.lists.insert(AVERAGE.into(), parameters.into_iter().cloned().collect()),
            ),
        }
    }

    /// Puts the averaged parameters into the model, if there are any yet.
    pub(super) fn load_average(&self, model: &mut (impl Module<T> + ?Sized)) {
        let Some(average) = self.arrays.lists.get(AVERAGE) else { return };
        if self.record.settings.average > 0.0 && fits(average, &model.parameters()) {
            model
                .parameters_mut()
                .into_iter()
                .zip(average)
                .for_each(|(parameter, mean)| *parameter = mean.clone());
            model.refresh(SETTLED);
        }
    }

    /// The arrays to save beside the model's `weights`, leaving out copies of those.
    pub(crate) fn to_arrays(&self, weights: &Weights<T>) -> Weights<T> {
        let mut arrays = Weights::new();
        arrays.add_differences("best/", &self.best, weights);
        arrays.add_differences("current/", &self.current, weights);
        for (phase, optimiser) in &self.arrays.optimisers {
            let named = |(name, var)| (format!("{OPTIMISER}{phase}/{name}"), var);
            arrays.extend(optimiser.to_arrays().into_iter().map(named));
        }
        for (group, list) in &self.arrays.lists {
            arrays.extend(
                list.iter()
                    .enumerate()
                    .map(|(index, var)| (format!("{group}/{index:06}"), var.clone())),
            );
        }
        arrays
    }

    pub(crate) fn from_arrays(
        record: Record,
        mut arrays: Weights<T>,
        weights: &Weights<T>,
    ) -> Self {
        let [best, current] = ["best/", "current/"].map(|prefix| {
            let mut snapshot = weights.clone();
            snapshot.add_differences("", &arrays.take_prefixed(prefix), &Weights::new());
            snapshot
        });
        let settings = record.settings.clone();
        let mut state = Self { record, best, current, ..Self::new(settings.clone(), 0) };
        for (name, var) in arrays {
            let (group, name) = name.split_once('/').unwrap_or((&name, ""));
            match group.strip_prefix(OPTIMISER) {
                Some(phase) => (state.arrays.optimisers.entry(phase.into()))
                    .or_insert_with(|| GradientDescent::new(settings.clone()))
                    .restore(name, var),
                None => state.arrays.lists.entry(group.into()).or_default().push(var),
            }
        }
        state
    }
}

fn fits<T: Real>(average: &[Var<T>], parameters: &[&Var<T>]) -> bool {
    average.iter().map(Var::shape).eq(parameters.iter().map(|parameter| parameter.shape()))
}
