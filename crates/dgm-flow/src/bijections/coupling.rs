//! The coupling layer of Dinh, Sohl-Dickstein and Bengio, "Density estimation using Real NVP" (2017).

use dgm_core::{Bijection, Context, Network, Real, Var, module};

/// (a, b) ↦ (b ⊙ eˢ + t, a), where a network gives (t, r) from a, and s = tanh r.
///
/// The parts change places, so that the next layer can change the other one. The tanh bounds each
/// layer's stretch by e, which keeps training stable.
pub struct AffineCoupling<T: Real = f32> {
    kept: usize,
    network: Box<dyn Network<T>>,
}

module!(AffineCoupling { network: "network" });

impl<T: Real> AffineCoupling<T> {
    /// A layer that keeps the first `kept` of d columns. `network` maps `[n, kept]` to
    /// `[n, 2(d − kept)]`.
    pub fn new(kept: usize, network: impl Network<T> + 'static) -> Self {
        Self { kept, network: Box::new(network) }
    }

    fn shift_and_log_scale(&self, a: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let output = self.network.forward(a, context);
        let (shift, raw) = output.split_columns(output.columns() / 2);
        (shift, raw.tanh())
    }
}

impl<T: Real> Bijection<T> for AffineCoupling<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (a, b) = x.split_columns(self.kept);
        let (shift, log_scale) = self.shift_and_log_scale(&a, context);
        (Var::concat(&[&(b * log_scale.exp() + shift), &a], 1), log_scale.sum_each_row())
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (moved, a) = y.split_columns(y.columns() - self.kept);
        let (shift, log_scale) = self.shift_and_log_scale(&a, context);
        let undo = -log_scale;
        (Var::concat(&[&a, &((moved - shift) * undo.exp())], 1), undo.sum_each_row())
    }
}
