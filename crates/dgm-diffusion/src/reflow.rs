//! Reflow (Liu, Gong and Liu, 2023): training on the model's own pairs of noise and sample, whose paths do not cross and so
//! become straight.

use dgm_core::train::{Loss, Step};
use dgm_core::{Context, Error, Model, Real, Result, Var, map_ranges};

use crate::{Diffusion, Process};

/// The pairs that one step makes.
const CHUNK: usize = 64;

/// The noise of these pairs, which is drawn again and not stored.
fn noise_of<T: Real>(pairs: std::ops::Range<usize>, width: usize) -> Var<T> {
    Context::at(0, pairs).normal(width)
}

impl<T: Real, P: Process> Diffusion<T, P> {
    /// The first steps change no weight, and make the pairs. The rest learn from those.
    pub(crate) fn reflow_step(&mut self, pairs: usize, step: &mut Step<T>) -> Result<()> {
        let (chunks, width) = (step.carried("pairs").clone(), self.domain().width);
        if chunks.len() < pairs.div_ceil(CHUNK) {
            let chunk = self.chunk(chunks.len() * CHUNK, step);
            step.carried("pairs").push(chunk);
            return Ok(());
        }
        let guides = self.domain().conditions;
        if chunks
            .iter()
            .any(|chunk| chunk.shape()[..] != [CHUNK, width + guides + usize::from(guides > 0)])
        {
            return Err(Error::ModelFile("the saved pairs do not fit this model".into()));
        }
        step.minimise(
            self.phase(),
            self,
            |model| model,
            |model, _, context| {
                let chosen = context.indices_below(pairs);
                let stack = |row: &dyn Fn(usize) -> Var<T>| {
                    let rows = Vec::from_iter(chosen.iter().map(|&pair| row(pair)));
                    Var::concat(&Vec::from_iter(&rows), 0)
                };
                let made =
                    stack(&|pair| chunks[pair / CHUNK].slice(0, pair % CHUNK..pair % CHUNK + 1));
                let guide = (guides > 0).then(|| made.slice(1, width..made.columns()));
                let noise = stack(&|pair| noise_of(pair..pair + 1, width));
                Loss::mean(&model.loss_between(&noise, &made.slice(1, 0..width), guide, context))
            },
        )
    }

    /// The samples of the pairs from `first` on, each followed by its guide. Conditions are those of the step's rows.
    fn chunk(&self, first: usize, step: &mut Step<T>) -> Var<T> {
        let (_, batch) = step.batch();
        let mut context = step.context(CHUNK);
        let cycle = (0..CHUNK).map(|row| row % batch.rows()).collect();
        context.set_condition(batch.condition().map(|all| all.select(0, &cycle)));
        let parts = map_ranges(CHUNK, self.batch_rows(), |rows| {
            let noise = noise_of(first + rows.start..first + rows.end, self.domain().width);
            let context = &mut context.select(&Vec::from_iter(rows));
            let guide = self.guide(context);
            let made = self.generate(noise, guide.as_ref(), self.process.common().sampler, context);
            guide.iter().fold(made, |made, guide| Var::concat(&[&made, guide], 1))
        });
        Var::concat(&Vec::from_iter(&parts), 0)
    }
}
