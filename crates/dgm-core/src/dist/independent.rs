//! Rows whose features are independent.

use super::Output;
use crate::{Context, Density, Domain, Init, Model, Param, Real, Result, Sample, Var, module};

/// A learned [`Output`] for each feature by itself.
#[derive(Clone, Debug)]
pub struct IndependentCells<T: Real = f32> {
    output: Output,
    parameters: Param<T>,
}
module!(IndependentCells { parameters: "parameters" });

impl<T: Real> IndependentCells<T> {
    /// For rows of `width` features, with all parameters zero.
    pub fn new(width: usize, output: Output, init: &mut Init) -> Result<Self> {
        Ok(Self { output, parameters: init.zeros([width.saturating_mul(output.parameters())])? })
    }

    fn for_rows(&self, rows: usize) -> Var<T> {
        self.parameters.broadcast_to([rows, self.parameters.rows()])
    }
}

impl<T: Real> Model<T> for IndependentCells<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.parameters.rows() / self.output.parameters(), self.output.support())
    }
}

impl<T: Real> Sample<T> for IndependentCells<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.output.draw(&self.for_rows(context.rows()), context)
    }
}

impl<T: Real> Density<T> for IndependentCells<T> {
    fn log_density(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.output.log_prob(&self.for_rows(x.rows()), x)
    }
}
