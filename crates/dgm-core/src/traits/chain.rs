//! Models that make rows by running a Markov chain.

use ndarray::Array3;

use crate::progress::map_pass;
use crate::{Context, Dataset, Error, Real, Result, Rng, Sample, Var};

/// A model whose samples are the late steps of a chain that it has learned.
///
/// A chain's state has a row for each chain, and may hold more than the row that it shows.
pub trait MarkovChain<T: Real>: Sample<T> {
    /// The state at the rows `x`, or at noise.
    fn begin(&self, x: Option<&Var<T>>, context: &mut Context<T>) -> Var<T>;

    /// The state after one more step.
    fn advance(&self, state: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// The row that each state shows: `[n, d]`.
    fn show(&self, state: &Var<T>) -> Var<T>;

    /// The rows of `count` chains from noise after each of `steps`, which must rise: `[count, steps, d]`.
    fn chains(&self, count: usize, steps: &[usize], rng: &mut Rng) -> Result<Array3<T>> {
        check(steps)?;
        let seed = rng.seed();
        let batches = map_pass(count, self.batch_rows(), |rows| {
            follow(self, None, steps, &mut Context::at(seed, rows))
        });
        Ok(join(batches, steps.len(), self.domain().width))
    }

    /// Like [`chains`](Self::chains), with a chain from each of the rows `starts`.
    fn chains_from(
        &self,
        starts: &dyn Dataset<T>,
        steps: &[usize],
        rng: &mut Rng,
    ) -> Result<Array3<T>> {
        check(steps)?;
        let batches =
            self.domain().map_batches(starts, self.batch_rows(), rng.seed(), |x, context| {
                follow(self, Some(x), steps, context)
            })?;
        Ok(join(batches, steps.len(), self.domain().width))
    }
}

fn check(steps: &[usize]) -> Result<()> {
    const MOST: usize = 1_000_000;
    let rise = steps.is_sorted_by(|a, b| a < b) && steps.last().is_some_and(|&last| last <= MOST);
    let expected = format_args!("rising, and at most {MOST}");
    Error::require(rise, "steps", format_args!("{steps:?}"), expected)
}

fn follow<T: Real>(
    model: &(impl MarkovChain<T> + ?Sized),
    x: Option<&Var<T>>,
    steps: &[usize],
    context: &mut Context<T>,
) -> Vec<T> {
    let (mut state, mut taken, mut shown) = (model.begin(x, context), 0, Vec::new());
    for &step in steps {
        state = (taken..step).fold(state, |state, _| model.advance(&state, context));
        shown.push(model.show(&state).flatten_rows());
        taken = step;
    }
    Var::concat_all(shown, 1).values().to_vec()
}

fn join<T: Real>(batches: Vec<Vec<T>>, steps: usize, width: usize) -> Array3<T> {
    let values = batches.concat();
    Array3::from_shape_vec((values.len() / (steps * width), steps, width), values)
        .expect("whole chains")
}
