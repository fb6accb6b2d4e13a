//! Reordering columns.

use std::sync::Arc;

use dgm_core::{Bijection, Context, Error, Real, Result, Var, module};

/// yᵢ = x at `order[i]`.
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
}

impl<T: Real> Bijection<T> for Permutation {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        (x.select(1, &self.order), Var::zeros([x.rows()]))
    }

    fn inverse(&self, y: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        (y.select(1, &self.undo), Var::zeros([y.rows()]))
    }
}
