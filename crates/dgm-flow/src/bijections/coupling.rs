//! Coupling layers: Dinh, Sohl-Dickstein and Bengio, "Density estimation using Real NVP" (2017).

use dgm_core::{Bijection, Context, ImageShape, IntoFact, Layout, Network, Real, Var, module};

use super::shaped;
use crate::transforms::{Transform, Way};

/// (a, b) ↦ (τ(b; θ(a)), a), for a [`Transform`] τ and a network θ, where a is the first channels.
///
/// The parts change places, so that the next layer can change the other one.
pub struct Coupling<T: Real = f32> {
    layout: Layout,
    kept: usize,
    transform: Box<dyn Transform<T>>,
    network: Box<dyn Network<T>>,
}
module!(Coupling { network: "network" });

impl<T: Real> Coupling<T> {
    /// A layer that keeps the first `kept` of c columns or channels. For a transform of p parameters,
    /// `network` maps `[n, kept]` to `[n, (c − kept) · p]`, or images of as many channels.
    pub fn new(
        layout: impl IntoFact<Layout>,
        kept: usize,
        transform: impl Transform<T> + 'static,
        network: impl Network<T> + 'static,
    ) -> Self {
        let layout = layout.into_fact();
        Self { layout, kept, transform: Box::new(transform), network: Box::new(network) }
    }
}

impl<T: Real> Bijection<T> for Coupling<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (a, b) = shaped(self.layout, x).split_columns(self.kept);
        let (moved, log_det) =
            self.transform.map(Way::Forward, &b, &self.network.forward(&a, context));
        (Var::concat(&[&moved, &a], a.shape().len() - 1).flatten_rows(), log_det)
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (moved, a) =
            shaped(self.layout, y).split_columns(self.layout.shape().channels - self.kept);
        let (b, log_det) =
            self.transform.map(Way::Inverse, &moved, &self.network.forward(&a, context));
        (Var::concat(&[&a, &b], a.shape().len() - 1).flatten_rows(), log_det)
    }
}

/// A coupling that keeps the pixels on the squares of one colour, and changes the others.
pub struct Checkerboard<T: Real = f32> {
    shape: ImageShape,
    colour: usize,
    transform: Box<dyn Transform<T>>,
    network: Box<dyn Network<T>>,
}
module!(Checkerboard { network: "network" });

impl<T: Real> Checkerboard<T> {
    /// A layer that changes the pixels whose row, column and `colour` add up to an even number.
    /// `network` maps the kept pixels and the mask, `[n, H, W, c + 1]`, to `[n, H, W, c · p]`.
    pub fn new(
        shape: ImageShape,
        colour: usize,
        transform: impl Transform<T> + 'static,
        network: impl Network<T> + 'static,
    ) -> Self {
        Self { shape, colour, transform: Box::new(transform), network: Box::new(network) }
    }

    fn map(&self, way: Way, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (ImageShape { height, width, .. }, x) = (self.shape, self.shape.unflatten(x));
        let kept = Var::from_fn([height, width, 1], |i| {
            ((i / width + i % width + self.colour) % 2) as f64
        });
        let (a, changed) = (&x * &kept, 1.0 - &kept);
        let seen = Var::concat(&[&a, &kept.broadcast_to(x.shape().with(3, 1))], 3);
        // Zero parameters give the kept pixels a log-slope of zero.
        let (moved, log_det) =
            self.transform.map(way, &x, &(self.network.forward(&seen, context) * &changed));
        ((a + moved * changed).flatten_rows(), log_det)
    }
}

impl<T: Real> Bijection<T> for Checkerboard<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.map(Way::Forward, x, context)
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.map(Way::Inverse, y, context)
    }
}
