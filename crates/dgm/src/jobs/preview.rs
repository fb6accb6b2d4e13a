//! A grid of samples that is redrawn as a run goes on.

use std::path::Path;
use std::time::{Duration, Instant};

use dgm_core::{ImageShape, ModelFile};

use crate::{Error, Fitted, Remedy, Result};

/// Previews before the last are skipped when they would take more than this share of the run so far.
const SHARE: f64 = 0.07;
/// The grid is the largest of these that takes no more than this share of a time budget.
const COUNTS: [u32; 2] = [16, 4];
const BUDGET_SHARE: f64 = 0.04;

pub(super) struct Preview<'a> {
    path: &'a Path,
    seed: u64,
    count: usize,
    started: Instant,
    /// The time that all the previews have taken, and that the next is expected to take.
    spent: Duration,
    cost: Duration,
}

impl<'a> Preview<'a> {
    /// Times one sample of `fitted`, to choose a grid that suits the `budget`.
    pub fn plan(path: &'a Path, fitted: &Fitted, budget: Option<Duration>) -> Result<Self> {
        let (schema, started) = (fitted.schema(), Instant::now());
        let is_flat_image =
            ImageShape::square(schema.width()).is_some_and(|shape| shape.width >= 8);
        let is_image = schema.image.is_some() || is_flat_image && schema.is_numeric();
        if !is_image || fitted.manifest.pipeline.conditions.is_some() {
            let fault = Error::file(path, "a preview is of images, and these rows are not");
            return Err(Remedy::Reading(dgm_data::Remedy::Shape).for_fault(fault));
        }
        fitted.model.required_sampler()?;
        let seed = fitted.manifest.seed;
        // Only its time matters: an untrained model's sample may not be finite.
        drop(fitted.sample(1, seed));
        let spent = started.elapsed();
        let fits =
            |&count: &u32| budget.is_none_or(|time| count * spent <= time.mul_f64(BUDGET_SHARE));
        let count = COUNTS.into_iter().find(fits).unwrap_or(1);
        Ok(Self { path, seed, count: count as usize, started, spent, cost: count * spent })
    }

    /// How long the next preview should take, at most.
    pub fn cost(&self) -> Duration {
        self.cost
    }

    /// Draws from a copy of the model, which `file` gives, if there is time.
    pub fn draw_if_due(&mut self, file: impl FnOnce() -> ModelFile) -> Result<()> {
        if self.spent + self.cost > self.started.elapsed().mul_f64(SHARE) {
            return Ok(());
        }
        let began = Instant::now();
        let outcome = Fitted::from_file(file()).and_then(|fitted| self.draw(&fitted));
        self.cost = began.elapsed();
        self.spent += self.cost;
        outcome
    }

    pub fn draw(&self, fitted: &Fitted) -> Result<()> {
        Ok(fitted.sample(self.count, self.seed)?.write_picture(self.path, self.count.isqrt())?)
    }
}
