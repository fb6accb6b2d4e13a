//! Whitening an image's spectrum.

use dgm_core::nn::Dct;
use dgm_core::{Bijection, Context, ImageShape, Init, Real, Result, Var, module};

use super::ActNorm;

/// y = Dᵀ actnorm(Dx), where D is the discrete cosine transform: a learned shift and scale for each spatial frequency
/// and colour component.
///
/// Once prepared, it alone is a Gaussian with the data's spectrum, which couplings take thousands of steps to learn.
/// Its output is still an image, so convolutions can follow.
#[derive(Clone, Debug)]
pub struct Whiten<T: Real = f32> {
    dct: Dct<T>,
    norm: ActNorm<T>,
}
module!(Whiten { dct: "dct", norm: "" });

impl<T: Real> Whiten<T> {
    /// The identity on images of `shape`, until it is prepared.
    pub fn new(shape: ImageShape, init: &mut Init) -> Result<Self> {
        Ok(Self { dct: Dct::new(shape, init)?, norm: ActNorm::new(shape.cells(), init)? })
    }
}

impl<T: Real> Bijection<T> for Whiten<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (white, log_det) = self.norm.forward(&self.dct.analyse(x), context);
        (self.dct.synthesise(&white), log_det)
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (coefficients, log_det) = self.norm.inverse(&self.dct.analyse(y), context);
        (self.dct.synthesise(&coefficients), log_det)
    }

    fn prepare(&mut self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.dct.synthesise(&self.norm.prepare(&self.dct.analyse(x), context))
    }
}
