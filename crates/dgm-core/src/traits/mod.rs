//! The parts that models are made of, and what a model can do.
//!
//! Each capability has one required method on [`Var`]s, which is differentiable and trusts its
//! input, and provided methods on `ndarray` arrays, which check it and work in parallel batches.

mod chain;
mod classes;
mod regression;
mod translation;

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2};

pub use chain::MarkovChain;
pub use classes::{Classify, SampleClass};
pub use regression::{Regress, Targeted};
pub use translation::{Translate, Translation};

use crate::progress::map_pass;
use crate::{
    Context, Dataset, Domain, Effort, Error, Kind, Likelihood, Module, Param, Real, Result, Rng,
    Sequences, Support, Var, memory,
};

/// A function from rows to rows, with weights.
pub trait Network<T: Real>: Module<T> {
    /// Maps `[n, inputs]` to `[n, outputs]`.
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// The weight and the bias of a linear last layer, if a model may give them other starting values.
    /// The bias repeats along a row of outputs.
    fn output_parameters(&mut self) -> Option<[&mut Param<T>; 2]> {
        None
    }
}

/// An invertible map between rows of one width.
pub trait Bijection<T: Real>: Module<T> {
    /// y = f(x) and ln |det ∂y/∂x|, of shapes `[n, d]` and `[n]`.
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>);

    /// x = f⁻¹(y) and ln |det ∂x/∂y|.
    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>);

    /// False if the log-determinants are only unbiased estimates, made with the context's noise.
    fn is_exact(&self) -> bool {
        true
    }

    /// Sets any starting weights that depend on data from the batch `x`, and returns f(x).
    fn prepare(&mut self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.forward(x, context).0
    }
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
    /// One new row for each row of the context: `[n, …]`. A model of sequences puts their tokens and
    /// lengths in the context, as a [`Dataset`] does.
    fn draw(&self, context: &mut Context<T>) -> Var<T>;

    /// `count` new rows, flattened. With the same generator, a shorter sample is the start of a longer one.
    fn sample(&self, count: usize, rng: &mut Rng) -> Result<Array2<T>> {
        sample_rows(self, count, rng.seed(), |_, _| ())
    }

    /// One new row for each row of `conditions`.
    fn sample_given(&self, conditions: ArrayView2<T>, rng: &mut Rng) -> Result<Array2<T>> {
        self.sample_conditional(&conditions, 1, rng)
    }

    /// `count` new rows for the first of `conditions`, then as many for the next, and so on.
    fn sample_conditional(
        &self,
        conditions: &dyn Dataset<T>,
        count: usize,
        rng: &mut Rng,
    ) -> Result<Array2<T>> {
        let total = count.saturating_mul(conditions.rows());
        sample_rows(self, total, rng.seed(), condition_on(Some(conditions), count))
    }

    /// `count` new sequences; or, for a conditional model, as many for each of `conditions` in turn.
    fn sample_sequences(
        &self,
        count: usize,
        conditions: Option<&dyn Dataset<T>>,
        rng: &mut Rng,
    ) -> Result<Sequences<T>> {
        let longest =
            self.domain().shape.filter(|_| self.domain().has_lengths).map(|shape| shape[0]);
        let longest =
            longest.ok_or_else(|| Error::Unsupported("the model makes no sequences".into()))?;
        let total = count.saturating_mul(conditions.map_or(1, Dataset::rows));
        memory::claim(total.saturating_mul(16 * (self.domain().width + longest + 8)))?;
        let (describe, mut sequences) = (condition_on(conditions, count), Sequences::default());
        for (x, context) in
            draw_batches(self, total, rng.seed(), describe, |x, context| (x, context))?
        {
            sequences.push_batch(&x, &context);
        }
        Ok(sequences)
    }
}

/// Gives each run of `count` rows the next of `conditions`.
fn condition_on<T: Real>(
    conditions: Option<&dyn Dataset<T>>,
    count: usize,
) -> impl Fn(Range<usize>, &mut Context<T>) + Sync {
    move |rows, context| {
        let indices = Vec::from_iter(rows.map(|row| row / count));
        let condition = conditions.map(|all| all.batch(&indices, context));
        context.set_condition(condition);
    }
}

/// What `keep` makes of each batch of `count` draws. `describe` gives a batch its conditions or labels.
fn draw_batches<T: Real, R: Send>(
    model: &(impl Sample<T> + ?Sized),
    count: usize,
    seed: u64,
    describe: impl Fn(Range<usize>, &mut Context<T>) + Sync,
    keep: impl Fn(Var<T>, Context<T>) -> R + Sync,
) -> Result<Vec<R>> {
    let domain = model.domain();
    let of_batch = |rows: Range<usize>| {
        let mut context = Context::at(seed, rows.clone());
        describe(rows, &mut context);
        domain.check_condition(&context)?;
        domain.reshape_condition(&mut context);
        Ok(keep(model.draw(&mut context), context))
    };
    map_pass(count, model.batch_rows(), of_batch).into_iter().collect()
}

fn sample_rows<T: Real>(
    model: &(impl Sample<T> + ?Sized),
    count: usize,
    seed: u64,
    describe: impl Fn(Range<usize>, &mut Context<T>) + Sync,
) -> Result<Array2<T>> {
    let width = model.domain().fixed_width("`sample`, unlike `sample_sequences`,")?;
    memory::claim(count.saturating_mul(width).saturating_mul(2 * size_of::<T>()))?;
    Ok(matrix(draw_batches(model, count, seed, describe, |x, _| x.values().to_vec())?, width))
}

/// A model whose likelihood is exact.
pub trait Density<T: Real>: Model<T> {
    /// ln p(x) for each row of a batch: `[n, …]` to `[n]`.
    fn log_density(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// ln p(x) for each row, in nats.
    fn log_prob(&self, data: &dyn Dataset<T>) -> Result<Array1<T>> {
        let log_probs = self.domain().values_over(data, self.batch_rows(), 0, &|x, context| {
            self.log_density(x, context).values().iter().map(|value| value.widen()).collect()
        })?;
        Ok(log_probs.into_iter().map(T::of).collect())
    }

    /// ln p(x) for one row, on this thread. Once warm, a MAF or a dense RealNVP allocates nothing here.
    fn log_prob_of(&self, row: &[T]) -> Result<T> {
        let x = Var::filled_by([1, row.len()], |x| x.copy_from_slice(row));
        let mut context = Context::at(0, 0..1);
        let x = self.domain().admit(x, &mut context, 0)?;
        Ok(self.log_density(&x, &mut context).values()[0])
    }

    /// The score ∇ₓ ln p(x) of each row, flattened: `[n, d]`. The rows must be continuous.
    #[doc(alias = "score")]
    fn grad_log_prob(&self, data: &dyn Dataset<T>) -> Result<Array2<T>> {
        let domain = self.domain();
        if domain.support.is_discrete() {
            return Err(Error::Unsupported(
                "a model of whole numbers has no gradient in them".into(),
            ));
        }
        domain.fixed_width("`grad_log_prob`")?;
        domain.map_rows(data, self.batch_rows(), |x, context| {
            let x = x.traced();
            self.log_density(&x, context).gradients(&[&x]).remove(0)
        })
    }

    /// [`log_prob`](Self::log_prob), labelled with what it means.
    fn likelihood(&self, data: &dyn Dataset<T>) -> Result<Likelihood> {
        let log_prob = self.log_prob(data)?.mapv(T::widen);
        Ok(Likelihood::new(log_prob, Kind::Exact, self.domain().support.into(), "closed form"))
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

    /// False if its settings leave it with no likelihood, so that `estimate` can only say why.
    fn can_estimate(&self) -> bool {
        true
    }
}

/// A model that can be both sampled and scored exactly, and so can be another model's prior.
pub trait Distribution<T: Real>: Sample<T> + Density<T> {}

impl<T: Real, M: Sample<T> + Density<T>> Distribution<T> for M {}

/// A model that gives rows a latent code.
pub trait Encode<T: Real>: Model<T> {
    /// The most typical code of each row: `[n, d]` to `[n, codes]`.
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// The code of each row.
    fn encode(&self, data: &dyn Dataset<T>) -> Result<Array2<T>> {
        self.domain().map_rows(data, self.batch_rows(), |x, context| self.encode_batch(x, context))
    }
}

/// A model that makes rows from latent codes.
pub trait Decode<T: Real>: Model<T> {
    /// How many numbers a code has.
    fn code_width(&self) -> usize;

    /// The values that each number of a code may take.
    fn code_support(&self) -> Support {
        Support::Real
    }

    /// The mean row for each code: `[n, codes]` to `[n, d]`. For bits it is their probabilities.
    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// The mean row for each code.
    fn decode(&self, codes: &dyn Dataset<T>) -> Result<Array2<T>> {
        let Domain { conditions, condition_shape, .. } = self.domain();
        let codes_alone = Domain::new(self.code_width(), self.code_support());
        let domain = Domain { conditions, condition_shape, ..codes_alone };
        domain
            .map_rows(codes, self.batch_rows(), |codes, context| self.decode_batch(codes, context))
    }
}

/// A model that can impute the missing values of a row.
pub trait Impute<T: Real>: Model<T> {
    /// `x`, with a joint draw wherever `known`, which has the same shape, is 0.
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// How many draws a best guess is the mean of: 15, or 5 for rows of over 256 values, whose draws are slow.
    fn imputation_draws(&self) -> usize {
        if self.domain().width > 256 { 5 } else { 15 }
    }

    /// `x`, with a best guess wherever `known` is 0: by default the mean of some draws, to the nearest level.
    fn best_imputation(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let count = self.imputation_draws();
        let [copies, are_known] = [x, known].map(|rows| rows.repeat_rows(count));
        let draws = self.impute_batch(&copies, &are_known, &mut context.repeated(count));
        let draws = draws.reshape([x.rows(), count, x.shape().without(0).size()]);
        let mut mean = draws.sum_axis(1).reshape(x.shape()) / count as f64;
        if self.domain().support.is_discrete() {
            mean.values_mut().iter_mut().for_each(|value| *value = value.round());
        }
        x * known + mean * (1.0 - known)
    }

    /// Fails if the model cannot impute this pattern of missing values, which is that of row number `row`.
    fn check_missing(&self, _row: usize, _known: &[bool]) -> Result<()> {
        Ok(())
    }

    /// The rows, with the best guess in place of each NaN.
    fn impute(&self, rows: &dyn Dataset<T>) -> Result<Array2<T>> {
        impute_rows(self, rows, 0, |x, known, context| {
            context.key_by_content(0, &(x + known));
            self.best_imputation(x, known, context)
        })
    }

    /// The rows, with a joint draw in place of each row's NaNs.
    fn impute_at_random(&self, rows: &dyn Dataset<T>, rng: &mut Rng) -> Result<Array2<T>> {
        impute_rows(self, rows, rng.seed(), |x, known, context| {
            self.impute_batch(x, known, context)
        })
    }
}

fn impute_rows<T: Real>(
    model: &(impl Impute<T> + ?Sized),
    data: &dyn Dataset<T>,
    seed: u64,
    impute: impl Fn(&Var<T>, &Var<T>, &mut Context<T>) -> Var<T> + Sync,
) -> Result<Array2<T>> {
    let domain = model.domain();
    let width = domain.fixed_width("imputation")?;
    let of_batch = |rows: Range<usize>| {
        let mut context = Context::at(seed, rows.clone());
        let mut x = data.batch(&Vec::from_iter(rows.clone()), &mut context);
        let known: Vec<bool> = x.values().iter().map(|value| !value.is_nan()).collect();
        x.values_mut().iter_mut().filter(|value| value.is_nan()).for_each(T::set_zero);
        let x = domain.admit(x, &mut context, rows.start)?;
        rows.zip(known.chunks_exact(width))
            .try_for_each(|(row, known)| model.check_missing(row, known))?;
        let known = Var::from_fn(x.shape(), |i| known[i].into());
        Ok(impute(&x, &known, &mut context).values().to_vec())
    };
    let batches = map_pass(data.rows(), model.batch_rows(), of_batch);
    Ok(matrix(batches.into_iter().collect::<Result<_>>()?, width))
}

fn matrix<T: Real>(batches: Vec<Vec<T>>, width: usize) -> Array2<T> {
    let values = batches.concat();
    Array2::from_shape_vec((values.len() / width, width), values)
        .expect("rows of the domain's width")
}
