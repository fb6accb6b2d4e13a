//! What a model can do with one batch.

use std::borrow::Cow;
use std::collections::btree_map::Entry;
use std::ops::Range;

use super::{Gradient, GradientDescent, TrainState};
use crate::{Context, Dataset, Density, Error, Module, Ranks, Real, Result, Rng, Var};

/// A shard packs every weight matrix for itself, which pays only over this many rows.
const MIN_SHARD_ROWS: usize = 32;
/// Beyond two, a shard needs this many multiply-adds to outweigh the cost of its own tape.
const MIN_SHARD_WORK: usize = 3 << 20;
/// Beyond two, a shard also needs this many rows, to outweigh writing and summing a gradient of its own.
const AMPLE_SHARD_ROWS: usize = 128;
/// Each shard also writes a whole gradient. Past this many numbers in all, that costs more than
/// dividing each product among the threads does.
const MAX_SHARDED_NUMBERS: usize = 3 << 19;
/// Shards with ample rows may write this many.
const MAX_AMPLE_NUMBERS: usize = 1 << 24;

/// One update within a step, with an optimiser of its own.
#[derive(Clone, Copy, Debug)]
pub struct Phase {
    name: &'static str,
    rate: f64,
    passes_per_row: Option<usize>,
}

impl Phase {
    /// A phase whose loss may couple the rows of a batch. `name` labels its loss, and its optimiser
    /// in model files.
    pub fn new(name: &'static str) -> Self {
        Self { name, rate: 1.0, passes_per_row: None }
    }

    /// Declares the loss a mean over independent rows, so that the batch may be sharded among
    /// threads and ranks, unless the model [keeps statistics](Module::keeps_statistics). Each row goes `passes_per_row` times through the weights: once in a dense network,
    /// or once for each importance sample, pixel or time step.
    pub fn independent_rows(self, passes_per_row: usize) -> Self {
        Self { passes_per_row: Some(passes_per_row), ..self }
    }

    /// Multiplies the learning rate in this phase.
    pub fn rate(self, rate: f64) -> Self {
        Self { rate, ..self }
    }

    fn shards(self, rows: usize, parameters: usize, setting: usize) -> usize {
        let Some(passes) = self.passes_per_row else { return 1 };
        let (passes_in_all, parameters) = (rows * passes, parameters.max(1));
        let ample = passes_in_all / AMPLE_SHARD_ROWS;
        let worthwhile = (passes_in_all * parameters / MIN_SHARD_WORK).min(ample).max(2);
        let affordable = (passes_in_all / MIN_SHARD_ROWS)
            .min(MAX_SHARDED_NUMBERS * passes / parameters)
            .max(ample.min(MAX_AMPLE_NUMBERS / parameters));
        let wanted = if setting > 0 {
            setting
        } else {
            1 << worthwhile.min(affordable).clamp(1, 64).ilog2()
        };
        wanted.min(rows)
    }
}

/// A quantity to minimise, with named parts to report.
pub struct Loss<T: Real> {
    mean: Var<T>,
    parts: Vec<(&'static str, f64)>,
}

impl<T: Real> Loss<T> {
    /// The mean of `losses`, which is usually one number for each row.
    pub fn mean(losses: &Var<T>) -> Self {
        Self { mean: losses.mean(), parts: Vec::new() }
    }

    /// The quantity, a scalar.
    pub fn value(&self) -> &Var<T> {
        &self.mean
    }

    /// Reports the mean of `values` too.
    pub fn with(mut self, name: &'static str, values: &Var<T>) -> Self {
        self.parts.push((name, values.detach().mean().item()));
        self
    }
}

/// One batch, and the means to learn from it.
pub struct Step<'a, T: Real> {
    pub(super) state: &'a mut TrainState<T>,
    pub(super) data: &'a dyn Dataset<T>,
    pub(super) rows: Cow<'a, [usize]>,
    pub(super) rng: Rng,
    pub(super) rate: f64,
    pub(super) finite: bool,
}

impl<T: Real> Step<'_, T> {
    /// How many stages of [pretraining](super::Trainable::pretraining) are over.
    pub fn stage(&self) -> usize {
        self.state.record.stage
    }

    /// The learning rate, with the schedule applied.
    pub fn rate(&self) -> f64 {
        self.rate
    }

    /// Multiplies the learning rate of the rest of this step.
    pub fn scale_rate(&mut self, factor: f64) {
        self.rate *= factor;
    }

    /// Makes the batch one of labelled rows, by replacing each other row with one of those.
    pub fn keep_to_labelled_rows(&mut self) -> Result<()> {
        for place in 0..self.rows.len() {
            if self.data.label(self.rows[place]).is_none() {
                self.rows.to_mut()[place] = self.labelled_row()?;
            }
        }
        Ok(())
    }

    /// Leaves each of the batch's rows in it only once.
    pub fn drop_repeated_rows(&mut self) {
        let rows = self.rows.to_mut();
        rows.sort_unstable();
        rows.dedup();
    }

    /// Adds labelled rows, `share` times as many as the batch has unlabelled ones. They are spread among
    /// those, so that shards cost the same.
    pub fn add_labelled_rows(&mut self, share: f64) -> Result<()> {
        let (mut rows, mut owed) = (Vec::new(), 0.0);
        for row in std::mem::take(&mut self.rows).iter().copied() {
            rows.push(row);
            owed += if self.data.label(row).is_none() { share } else { 0.0 };
            while owed > 0.0 {
                rows.push(self.labelled_row()?);
                owed -= 1.0;
            }
        }
        self.rows = rows.into();
        Ok(())
    }

    fn labelled_row(&mut self) -> Result<usize> {
        match self.state.labelled.get_or_insert_with(|| self.data.labelled_rows().into()) {
            none if none.is_empty() => Err(Error::Unsupported(
                "the model has classes, but no training row has a label".into(),
            )),
            labelled => Ok(labelled[self.rng.seed() as usize % labelled.len()]),
        }
    }

    /// How many steps came before this one, in this stage.
    pub fn number(&self) -> u64 {
        self.state.record.steps
    }

    /// The whole batch, with fresh noise.
    pub fn batch(&mut self) -> (Var<T>, Context<T>) {
        let seed = self.rng.seed();
        self.shard(seed, 0..self.rows.len())
    }

    /// Fresh noise for `rows` rows that are not the batch's.
    pub fn context(&mut self, rows: usize) -> Context<T> {
        Context::new(rows, &mut self.rng).for_training()
    }

    /// Arrays that last from step to step and are saved with the training state, such as persistent
    /// chains. The list is empty at first, and again after a divergence.
    pub fn carried(&mut self, name: &str) -> &mut Vec<Var<T>> {
        self.state.arrays.lists.entry(format!("carried.{name}")).or_default()
    }

    /// Takes one optimiser step on the parameters of `part` of `model`, down the gradient of `loss`.
    /// It traces those parameters alone. If the model has traced them already, `loss` may use what was made from them then.
    pub fn minimise<M: Module<T> + ?Sized, P: Module<T> + ?Sized>(
        &mut self,
        phase: Phase,
        model: &mut M,
        part: impl Fn(&mut M) -> &mut P,
        loss: impl Fn(&M, &Var<T>, &mut Context<T>) -> Loss<T> + Sync,
    ) -> Result<()> {
        let keeps_statistics = model.keeps_statistics();
        let phase = if keeps_statistics { self.unsharded(phase)? } else { phase };
        let trace = |parameter: &mut Var<T>| {
            if !parameter.is_traced() {
                *parameter = parameter.traced();
            }
            parameter.clone()
        };
        let traced: Vec<_> = part(model).parameters_mut().into_iter().map(trace).collect();
        let variables: Vec<_> = traced.iter().collect();
        let shapes = Vec::from_iter(traced.iter().map(Var::shape));
        let size = shapes.iter().map(|shape| shape.size()).sum();
        let (rows, seed) = (self.rows.len(), self.rng.seed());
        let rows_each = rows.div_ceil(phase.shards(rows, size, self.state.record.settings.shards));
        let count = rows.div_ceil(rows_each.max(1));
        let ranks = Ranks::for_parts(count);
        let results = ranks.map_own_ranges(rows, rows_each, |range| {
            let share = range.len() as f64 / rows as f64;
            let (x, mut context) = self.shard(seed, range);
            let Loss { mean, parts } = loss(model, &x, &mut context);
            // As bits, since a loss that is not finite must reach the other ranks too.
            let parts = [(phase.name, mean.item())].into_iter().chain(parts);
            let parts = parts.map(|(name, value)| (Cow::from(name), (value * share).to_bits()));
            ((mean * share).gradients(&variables), Vec::from_iter(parts))
        });
        drop(traced);
        self.state.has_sharded |= count > 1;
        part(model)
            .parameters_mut()
            .into_iter()
            .for_each(|parameter| *parameter = parameter.detach());

        let (shards, parts): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        if keeps_statistics {
            model.apply_updates();
        }
        let parts = Vec::from_iter(ranks.gather(parts).into_iter().flatten());
        for (index, (name, _)) in parts[0].iter().enumerate() {
            self.report(name, parts.iter().map(|shard| f64::from_bits(shard[index].1)).sum());
        }
        self.update(phase, part(model), &Gradient::across(ranks, count, shards, &shapes))
    }

    /// The step of a model with an exact likelihood, whose rows are independent and each make
    /// `passes_per_row` passes, as in [`Phase::independent_rows`].
    pub fn maximise_likelihood<M: Density<T>>(
        &mut self,
        model: &mut M,
        passes_per_row: usize,
    ) -> Result<()> {
        let loss = |model: &M, x: &Var<T>, context: &mut Context<T>| {
            Loss::mean(&-model.log_density(x, context))
        };
        self.minimise(Phase::new("nll").independent_rows(passes_per_row), model, |all| all, loss)
    }

    /// Takes one optimiser step down a gradient that the model has worked out for itself: one array
    /// for each of [`Module::parameters`].
    pub fn descend(
        &mut self,
        phase: Phase,
        part: &mut (impl Module<T> + ?Sized),
        gradient: Vec<Var<T>>,
    ) -> Result<()> {
        self.update(phase, part, &gradient.into())
    }

    /// Adds `value` to the running mean called `name`. One that is not finite is a divergence.
    pub fn report(&mut self, name: &str, value: f64) {
        self.finite &= value.is_finite();
        if self.finite {
            let (sum, count) = self.state.record.running.entry(name.into()).or_default();
            (*sum, *count) = (*sum + value, *count + 1);
        }
    }

    fn unsharded(&self, phase: Phase) -> Result<Phase> {
        let shards = self.state.record.settings.shards;
        let expected = "0 or 1, as a layer keeps batch statistics and rows are not independent";
        Error::require(shards <= 1 || phase.passes_per_row.is_none(), "shards", shards, expected)?;
        Ok(Phase { passes_per_row: None, ..phase })
    }

    fn shard(&self, seed: u64, range: Range<usize>) -> (Var<T>, Context<T>) {
        let mut context = Context::at(seed, range.clone()).for_training();
        (self.data.batch(&self.rows[range], &mut context), context)
    }

    fn update(
        &mut self,
        phase: Phase,
        part: &mut (impl Module<T> + ?Sized),
        gradient: &Gradient<T>,
    ) -> Result<()> {
        let TrainState { record, arrays, .. } = &mut *self.state;
        let settings = record
            .settings
            .clone()
            .learning_rate(self.rate * phase.rate)
            .weight_decay(record.weight_decay());
        let optimiser = match arrays.optimisers.entry(phase.name.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let mut optimiser = GradientDescent::new(settings.clone());
                // Files of the first release have no names for their moments.
                if let Some(moments) = arrays.lists.remove(&format!("moments.{}", phase.name)) {
                    optimiser.restore_by_position(part, moments)?;
                }
                unknown.insert(optimiser)
            }
        };
        let updates = record.updates.entry(phase.name.into()).or_default();
        (optimiser.settings, optimiser.updates) = (settings, *updates);
        *updates += 1;
        optimiser.update(part, gradient)
    }
}
