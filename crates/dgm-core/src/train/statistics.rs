//! Bringing running statistics up to date.

use crate::{Context, Dataset, Module, Real, Rng, Var};

/// After so many batches, the old statistics keep 1.5% of the weight.
const BATCHES: usize = 40;
const ROWS: usize = 64;

/// Makes the running statistics of `model` those of its present weights, by training passes on random batches of `data`.
/// It is for [`Trainable::recalibrate`](super::Trainable::recalibrate).
pub fn renew_statistics<T: Real, M: Module<T>>(
    model: &mut M,
    data: &dyn Dataset<T>,
    seed: u64,
    pass: impl Fn(&M, &Var<T>, &mut Context<T>),
) {
    let rng = &mut Rng::seeded(seed);
    for _ in 0..BATCHES * usize::from(model.keeps_statistics()) {
        let rows = Vec::from_iter((0..ROWS).map(|_| rng.seed() as usize % data.rows()));
        let context = &mut Context::new(ROWS, rng).for_training();
        pass(model, &data.batch(&rows, context), context);
        model.apply_updates();
    }
}
