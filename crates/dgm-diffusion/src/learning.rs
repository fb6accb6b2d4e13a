//! Regressing the velocity.

use dgm_core::train::{Loss, Optimiser, Phase, Step};
use dgm_core::{
    Context, Dataset, Model, Real, Result, Rng, Subset, Support, TrainSettings, Trainable, Var,
    map_ranges,
};

use crate::config::Common;
use crate::warp::moments;
use crate::{Diffusion, Process};

/// How often a row's condition is withheld, so that guidance has an unconditional field.
const WITHHELD: f64 = 0.1;
/// The scale and the Gaussian fit come from about this many values.
const FITTED_VALUES: usize = 1 << 24;
/// Few validation rows are each noised several times, to make about this many.
const VALIDATED: usize = 500;

impl<T: Real, P: Process> Diffusion<T, P> {
    /// Each row's training loss, `[n]`: the weighted mean squared error of the velocity, at a random time and noise.
    pub fn loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (x, noise) = (self.standardised(x), context.normal(x.columns()));
        self.loss_between(&noise, &x, self.guide(context), context)
    }

    pub(crate) fn loss_between(
        &self,
        noise: &Var<T>,
        x: &Var<T>,
        guide: Option<Var<T>>,
        context: &mut Context<T>,
    ) -> Var<T> {
        let ([t, weight], direction) = (self.process.training_times(context), x - noise);
        let guide = guide.map(|guide| guide * Var::scalar(WITHHELD).below(&context.uniform(1)));
        let velocity = self.velocity(&(noise + &direction * &t), &t, guide.as_ref(), context);
        (velocity - direction).square().sum_each_row() * weight.reshape([x.rows()])
            / x.columns() as f64
    }

    pub(crate) fn phase(&self) -> Phase {
        let shape = self.process.common().layout.shape();
        // Most weights are at the lowest level, which has about a sixteenth of the pixels and convolves them in tiles.
        Phase::new("mse").independent_rows((shape.height * shape.width).div_ceil(64))
    }
}

impl<T: Real, P: Process> Trainable<T> for Diffusion<T, P> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        match self.process.reflow_plan() {
            Some((_, pairs, _)) if step.stage() > 0 => self.reflow_step(pairs, step),
            _ => step.minimise(
                self.phase(),
                self,
                |model| model,
                |model, x, context| Loss::mean(&model.loss(x, context)),
            ),
        }
    }

    /// Reflow gives up this loss for straight paths, so its run keeps the last weights.
    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        if self.process.reflow_plan().is_some() {
            return Ok(0.0);
        }
        let indices = &Vec::from_iter(
            (0..data.rows()).cycle().take(VALIDATED.next_multiple_of(data.rows().max(1))),
        );
        self.domain().mean_over(
            &Subset { of: data, indices },
            self.batch_rows(),
            seed,
            |x, context| self.loss(x, context),
        )
    }

    fn validation_name(&self) -> &'static str {
        "squared error"
    }

    fn train_settings(&self) -> TrainSettings {
        let settings = TrainSettings::new()
            .beta2(0.99)
            .weight_decay(0.1)
            .warmup(100)
            .patience(8)
            .steps(20_000);
        let Common { layout, network, .. } = self.process.common();
        let muon = settings.clone().optimiser(Optimiser::Muon).momentum(0.95);
        match layout.image {
            Some(_) => muon.learning_rate(5e-3).batch(64),
            // Orthogonalising a wider matrix would cost more than the batch.
            None if network.channels.iter().all(|&width| width <= 128) => {
                muon.learning_rate(4e-3).batch(512)
            }
            None => settings.learning_rate(4e-3).batch(256),
        }
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if !self.initialised.set() {
            return Ok(());
        }
        let (domain, rng) = (self.domain(), &mut Rng::seeded(seed));
        let indices = Vec::from_iter(
            rng.shuffle(data.rows()).iter().take((FITTED_VALUES / domain.width).clamp(100, 20_000)),
        );
        let (noise, block_rows) = (rng.seed(), self.batch_rows());
        let rows = |change: &(dyn Fn(Var<T>) -> Var<T> + Sync)| {
            let blocks = map_ranges(indices.len(), block_rows, |block| {
                let context = &mut Context::at(noise, block.clone());
                change(data.batch(&indices[block], context).flatten_rows())
            });
            Var::concat_all(blocks, 0)
        };
        if domain.support == Support::Real {
            let rows = rows(&|x| x);
            if let Some(warp) = &mut self.warp {
                warp.fit(&rows, &moments(&rows));
            }
            [self.centre.0, self.spread.0] = moments(&self.warped(&rows));
        }
        let rows = rows(&|x| self.standardised(&x));
        self.field.prepare(&rows);
        Ok(())
    }

    fn pretraining(&self) -> Vec<u64> {
        Vec::from_iter(self.process.reflow_plan().map(|(epochs, ..)| epochs))
    }
}
