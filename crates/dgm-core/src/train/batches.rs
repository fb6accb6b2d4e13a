//! Shuffled batches, for a loop of your own.

use crate::{Context, Dataset, Real, Rng, Var};

/// Epochs of any [`Dataset`].
pub trait Batches<T: Real>: Dataset<T> {
    /// Every row once, in random order, `size` at a time; the last batch may be smaller. Each comes
    /// with a training context that has its conditions, its labels and fresh noise.
    ///
    /// # Panics
    /// If `size` is zero.
    fn batches<'a>(
        &'a self,
        size: usize,
        rng: &mut Rng,
    ) -> Box<dyn Iterator<Item = (Var<T>, Context<T>)> + 'a> {
        assert!(size > 0, "batches: a batch needs at least one row");
        let (rows, seed) = (self.rows(), rng.seed());
        let order = rng.shuffle(rows);
        Box::new((0..rows).step_by(size).map(move |start| {
            let places = start..rows.min(start.saturating_add(size));
            let indices = Vec::from_iter(places.clone().map(|place| order.at(place)));
            let mut context = Context::at(seed, places).for_training();
            (self.batch(&indices, &mut context), context)
        }))
    }
}

impl<T: Real, D: Dataset<T> + ?Sized> Batches<T> for D {}
