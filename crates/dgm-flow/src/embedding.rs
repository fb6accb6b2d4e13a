//! An embedding network for a flow's condition, as in Greenberg, Nonnenmacher and Macke, "Automatic posterior
//! transformation for likelihood-free inference" (2019).

use dgm_core::{Bijection, Context, Network, Real, Var, module};

/// A bijection whose condition is a network's summary of each row's own.
pub(crate) struct Embedded<T: Real> {
    pub bijection: Box<dyn Bijection<T>>,
    pub network: Box<dyn Network<T>>,
    /// The width of the condition before it is embedded.
    pub conditions: usize,
}
module!(Embedded { bijection: "", network: "embedding" });

impl<T: Real> Embedded<T> {
    /// Gives `context` the embedded condition, and returns the one that it had.
    fn embed(&self, context: &mut Context<T>) -> Option<Var<T>> {
        let condition = context.required_condition(self.conditions)?.clone();
        let summary = self.network.forward(&condition, context);
        context.set_condition(Some(summary));
        Some(condition)
    }
}

impl<T: Real> Bijection<T> for Embedded<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (condition, result) = (self.embed(context), self.bijection.forward(x, context));
        context.set_condition(condition);
        result
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (condition, result) = (self.embed(context), self.bijection.inverse(y, context));
        context.set_condition(condition);
        result
    }

    fn is_exact(&self) -> bool {
        self.bijection.is_exact()
    }

    fn prepare(&mut self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (condition, result) = (self.embed(context), self.bijection.prepare(x, context));
        context.set_condition(condition);
        result
    }
}
