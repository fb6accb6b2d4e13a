//! Reordering columns, or the channels of images.

use std::sync::Arc;

use dgm_core::{Bijection, Context, Error, Real, Result, Var, module};

use super::unchanged_volume;

/// yᵢ = x at `order[i]`. On rows that are longer than the order, it reorders each pixel's channels.
#[derive(Clone, Debug)]
pub struct Permutation {
    order: Arc<[usize]>,
    undo: Arc<[usize]>,
}

module!(Permutation: {});

impl Permutation {
    /// Fails unless `order` holds each number below its length once.
    pub fn new(order: Vec<usize>) -> Result<Self> {
        let mut undo: Vec<usize> = (0..order.len()).collect();
        undo.sort_by_key(|&place| order[place]);
        let whole = undo.iter().enumerate().all(|(column, &place)| order[place] == column);
        Error::require(whole, "order", format_args!("{order:?}"), "a permutation")?;
        Ok(Self { order: order.into(), undo: undo.into() })
    }

    /// The even columns and then the odd ones. Repeated, it keeps dividing the columns into new
    /// halves; on an image's pixels, into ever coarser stripes.
    pub fn evens_first(width: usize) -> Self {
        let order = (0..width).step_by(2).chain((1..width).step_by(2));
        Self::new(order.collect()).expect("each column is even or odd")
    }

    /// The columns in reverse order.
    pub fn reversed(width: usize) -> Self {
        Self::new((0..width).rev().collect()).expect("every column")
    }

    /// The last quarter moves to second place. Repeated on a [squeezed](super::Squeeze) image, it
    /// makes the first half of the channels a checkerboard, then alternate columns, then alternate rows.
    pub fn turned_quarters(channels: usize) -> Self {
        let mut order = Vec::from_iter(0..channels);
        let quarter = channels.div_ceil(4);
        order[quarter..].rotate_right(quarter.min(channels - quarter));
        Self::new(order).expect("every channel")
    }
}

fn reorder<T: Real>(x: &Var<T>, order: &Arc<[usize]>) -> Var<T> {
    x.reshape([x.shape().size() / order.len(), order.len()]).select(1, order).reshape(x.shape())
}

impl<T: Real> Bijection<T> for Permutation {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        (reorder(x, &self.order), unchanged_volume(x))
    }

    fn inverse(&self, y: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        (reorder(y, &self.undo), unchanged_volume(y))
    }
}
