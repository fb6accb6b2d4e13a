//! The parts that models are made of, and what a model can do.
//!
//! Each capability has one required method on [`Var`]s, which is differentiable and trusts its
//! input, and provided methods on `ndarray` arrays, which check it and work in parallel batches.

use ndarray::{Array1, Array2, ArrayView2, s};

use crate::data::map_ranges;
use crate::{Context, Dataset, Domain, Effort, Kind, Likelihood, Module, Real, Result, Rng, Var};

/// A function from rows to rows, with weights.
pub trait Network<T: Real>: Module<T> {
    /// Maps `[n, inputs]` to `[n, outputs]`.
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T>;
}

/// An invertible map between rows of one width.
pub trait Bijection<T: Real>: Module<T> {
    /// y = f(x) and ln |det ∂y/∂x|, of shapes `[n, d]` and `[n]`.
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>);

    /// x = f⁻¹(y) and ln |det ∂x/∂y|.
    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>);
}

/// A generative model of rows.
pub trait Model<T: Real>: Module<T> {
    /// The rows that it takes.
    fn domain(&self) -> Domain;

    /// How many rows to score or sample in one batch. Lower it if a row needs much memory.
    fn batch_rows(&self) -> usize {
        128
    }
}

/// A model that can make new rows.
pub trait Sample<T: Real>: Model<T> {
    /// One row for each of the context's: `[n, d]`.
    fn draw(&self, context: &mut Context<T>) -> Var<T>;

    /// `count` new rows. With the same generator, a shorter sample is the start of a longer one.
    fn sample(&self, count: usize, rng: &mut Rng) -> Result<Array2<T>> {
        sample_in_batches(self, count, None, rng.seed())
    }

    /// One new row for each row of `conditions`.
    fn sample_given(&self, conditions: ArrayView2<T>, rng: &mut Rng) -> Result<Array2<T>> {
        sample_in_batches(self, conditions.nrows(), Some(conditions), rng.seed())
    }
}

fn sample_in_batches<T: Real>(
    model: &(impl Sample<T> + ?Sized),
    count: usize,
    conditions: Option<ArrayView2<T>>,
    seed: u64,
) -> Result<Array2<T>> {
    let batches = map_ranges(count, model.batch_rows(), |rows| {
        let mut context = Context::at(seed, rows.clone());
        context.set_condition(conditions.map(|all| Var::from(&all.slice(s![rows, ..]))));
        model.domain().check_condition(&context)?;
        Ok(model.draw(&mut context).values().to_vec())
    });
    let values = batches.into_iter().collect::<Result<Vec<_>>>()?.concat();
    Ok(Array2::from_shape_vec((count, model.domain().width), values)
        .expect("rows of the domain's width"))
}

/// A model whose likelihood is exact.
pub trait Density<T: Real>: Model<T> {
    /// ln p(x) for each row of `[n, d]`: `[n]`.
    fn log_density(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// ln p(x) for each row, in nats.
    fn log_prob(&self, data: &dyn Dataset<T>) -> Result<Array1<T>> {
        let score =
            |x: &Var<T>, context: &mut Context<T>| self.log_density(x, context).values().to_vec();
        Ok(self.domain().map_batches(data, self.batch_rows(), 0, score)?.concat().into())
    }

    /// [`log_prob`](Self::log_prob), labelled with what it means.
    fn likelihood(&self, data: &dyn Dataset<T>) -> Result<Likelihood> {
        Ok(Likelihood {
            log_prob: self.log_prob(data)?.mapv(T::widen),
            kind: Kind::Exact,
            measure: self.domain().support.into(),
            method: "closed form".into(),
            shared_error: 0.0,
        })
    }

    /// The mean negative log-likelihood, in nats.
    fn nll(&self, data: &dyn Dataset<T>) -> Result<f64> {
        Ok(self.likelihood(data)?.nll())
    }
}

/// A model whose likelihood must, in general, be bounded or estimated.
pub trait EstimatedDensity<T: Real>: Model<T> {
    /// ln p(x) for each row, labelled with what it means. A row's value does not depend on the
    /// other rows.
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood>;
}

/// A model that can be both sampled and scored exactly, and so can be another model's prior.
pub trait Distribution<T: Real>: Sample<T> + Density<T> {}

impl<T: Real, M: Sample<T> + Density<T>> Distribution<T> for M {}

/// A model that gives rows a latent code.
pub trait Encode<T: Real>: Model<T> {
    /// The most typical code of each row: `[n, d]` to `[n, codes]`.
    fn code(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// The code of each row.
    fn encode(&self, data: &dyn Dataset<T>) -> Result<Array2<T>> {
        let codes =
            self.domain().map_batches(data, self.batch_rows(), 0, |x, cx| self.code(x, cx))?;
        if codes.is_empty() {
            return Err(crate::Error::NoRows);
        }
        Ok(Var::concat(&codes.iter().collect::<Vec<_>>(), 0).to_matrix())
    }
}
