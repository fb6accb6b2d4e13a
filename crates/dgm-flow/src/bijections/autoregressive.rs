//! Papamakarios, Pavlakou and Murray, "Masked autoregressive flow for density estimation" (2017);
//! Kingma and others, "Improved variational inference with inverse autoregressive flow" (2016).

use dgm_core::nn::MaskedMlp;
use dgm_core::{
    Activation, Bijection, Context, Init, IntoFact, Layout, Module, Network, Real, Result, Var,
    module,
};

use super::implicit::through_fixed_point;
use crate::transforms::{Transform, Way};

/// yᵢ = τ(xᵢ; θᵢ(x₁ … xᵢ₋₁)), for a [`Transform`] τ and a masked network θ.
///
/// The inverse must find one feature at a time. It caches the network's units, and so costs about one
/// pass in all. It has first derivatives only, which cost up to a backward pass for each feature.
pub struct Autoregressive<T: Real = f32> {
    transform: Box<dyn Transform<T>>,
    network: MaskedMlp<T>,
}
module!(Autoregressive { network: "network" });

impl<T: Real> Autoregressive<T> {
    /// A layer that starts as the identity, and whose network has these `hidden` layers.
    pub fn new(
        layout: impl IntoFact<Layout>,
        transform: impl Transform<T> + 'static,
        hidden: &[usize],
        activation: Activation,
        init: &mut Init,
    ) -> Result<Self> {
        let mut network =
            MaskedMlp::new(layout, hidden, transform.parameters(), activation, false, init)?;
        network.output_layer().weight.0.values_mut().fill(T::zero());
        network.zero_masked_weights();
        Ok(Self { transform: Box::new(transform), network })
    }

    /// The inverse, untraced.
    fn solve(&self, y: &Var<T>, context: &Context<T>) -> (Var<T>, Var<T>) {
        let (columns, mut cursor) = (y.detach().transpose(), self.network.cursor(context));
        let (mut x, mut log_det) = (Var::scratch(columns.shape()), Var::zeros([1, y.rows()]));
        for (index, out) in x.values_mut().chunks_exact_mut(y.rows()).enumerate() {
            let (values, log_slopes) =
                self.transform.inverse(&columns.slice(0, index..index + 1), &cursor.outputs());
            out.copy_from_slice(values.values());
            cursor.push(&values);
            log_det = log_det + log_slopes;
        }
        (x.transpose(), log_det.reshape([y.rows()]))
    }
}

impl<T: Real> Bijection<T> for Autoregressive<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.transform.map(Way::Forward, x, &self.network.forward(x, context))
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (x, log_det) = self.solve(y, context);
        if !self.records(y, context) {
            return (x, log_det);
        }
        let x = through_fixed_point(&x, y.columns(), |x| {
            self.transform.map(Way::Inverse, y, &self.network.forward(x, context)).0
        });
        let log_det = -self.forward(&x, context).1;
        (x, log_det)
    }
}
