//! The prior over a map of codes that needs no other family.

use dgm_core::dist::Output;
use dgm_core::{
    Context, Density, Domain, Init, Model, Param, Real, Result, Sample, Support, Var, module,
};

/// Codes that are independent, given a linear function of what the condition has at each one's position.
pub struct Independent<T: Real> {
    /// `[positions, codes]`.
    logits: Param<T>,
    /// `[given, codes]`, if anything is.
    weight: Option<Param<T>>,
}
module!(Independent { logits: "logits", weight: "weight" });

impl<T: Real> Independent<T> {
    pub fn new(positions: usize, codes: usize, given: usize, init: &mut Init) -> Result<Self> {
        Ok(Self {
            logits: init.zeros([positions, codes])?,
            weight: (given > 0).then(|| init.zeros([given, codes])).transpose()?,
        })
    }

    fn conditionals(&self, context: &Context<T>) -> (Output, Var<T>) {
        let shape = [context.rows(), self.logits.rows(), self.logits.columns()];
        let logits = match self.weight.as_ref().zip(context.condition()) {
            Some((weight, given)) => {
                given.reshape([shape[0], shape[1], weight.rows()]).matmul(weight) + &*self.logits
            }
            None => self.logits.broadcast_to(shape),
        };
        (Output::Categorical { levels: shape[2] }, logits.flatten_rows())
    }
}

impl<T: Real> Model<T> for Independent<T> {
    fn domain(&self) -> Domain {
        let given = self.weight.as_ref().map_or(0, |weight| weight.rows());
        Domain::new(self.logits.rows(), Support::Levels(self.logits.columns()))
            .given([self.logits.rows() * given])
    }
}

impl<T: Real> Sample<T> for Independent<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let (output, logits) = self.conditionals(context);
        output.draw(&logits, context)
    }
}

impl<T: Real> Density<T> for Independent<T> {
    fn log_density(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (output, logits) = self.conditionals(context);
        output.log_prob(&logits, x)
    }
}
