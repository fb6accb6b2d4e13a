//! Where a new model's weights come from.

use crate::tape::pool::SMALLEST;
use crate::{Buffer, Context, Error, Param, Real, Result, Rng, Shape, Var, memory};

/// The most weights that a model may have: with its optimiser, some 10 GB.
pub const MAX_WEIGHTS: usize = 1 << 28;

/// Makes a model's arrays, and refuses before allocating more than its allowance.
pub struct Init {
    /// `None` when the values are about to be replaced by a file's.
    rng: Option<Rng>,
    allowance: usize,
    used: usize,
}

impl Init {
    /// Random weights, up to [`MAX_WEIGHTS`] of them.
    pub fn new(rng: &mut Rng) -> Self {
        Self { rng: Some(Rng::seeded(rng.seed())), allowance: MAX_WEIGHTS, used: 0 }
    }

    /// Placeholders for the `allowance` numbers that a file holds.
    pub(crate) fn placeholders(allowance: usize) -> Self {
        Self { rng: None, allowance, used: 0 }
    }

    /// Whether the values are to be used, and not replaced by a file's.
    pub(crate) fn is_random(&self) -> bool {
        self.rng.is_some()
    }

    /// A parameter drawn uniformly from ±`bound`.
    pub fn uniform<T: Real>(&mut self, shape: impl Into<Shape>, bound: f64) -> Result<Param<T>> {
        let shape = self.admit::<T>(shape.into())?;
        Ok(Param(match &mut self.rng {
            Some(rng) => Context::new(1, rng)
                .uniform(shape.size())
                .affine(2.0 * bound, -bound)
                .reshape(shape),
            None => Var::scratch(shape),
        }))
    }

    /// A parameter of zeros.
    pub fn zeros<T: Real>(&mut self, shape: impl Into<Shape>) -> Result<Param<T>> {
        Ok(Param(self.state(shape, 0.0)?.0))
    }

    /// An untrained array with `value` everywhere.
    pub fn state<T: Real>(&mut self, shape: impl Into<Shape>, value: f64) -> Result<Buffer<T>> {
        Ok(Buffer(Var::full(self.admit::<T>(shape.into())?, value)))
    }

    fn admit<T>(&mut self, shape: Shape) -> Result<Shape> {
        let size = shape.iter().fold(1_usize, |size, &length| size.saturating_mul(length));
        // However small, an array takes this much room.
        self.used = self.used.saturating_add(size.max(SMALLEST));
        if self.used > self.allowance {
            return Err(Error::TooLarge(self.allowance));
        }
        // Drawing an array takes two of its size, each rounded up by the pool.
        memory::claim(size.saturating_mul(3 * size_of::<T>())).map(|()| shape)
    }
}
