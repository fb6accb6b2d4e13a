//! The parts that models are made of, and what a model can do.
//!
//! Each capability has one required method on [`Var`]s, which is differentiable and trusts its
//! input, and provided methods on `ndarray` arrays, which check it and work in parallel batches.

mod chain;
mod classes;

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, s};

pub use chain::MarkovChain;
pub use classes::{Classify, SampleClass};

use crate::{
    Context, Dataset, Domain, Effort, Kind, Likelihood, Module, Param, Real, Result, Rng, Support,
    Var,
};
use crate::{map_ranges, memory};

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
    /// One row for each of the context's: `[n, d]`.
    fn draw(&self, context: &mut Context<T>) -> Var<T>;

    /// `count` new rows. With the same generator, a shorter sample is the start of a longer one.
    fn sample(&self, count: usize, rng: &mut Rng) -> Result<Array2<T>> {
        sample_in_batches(self, count, rng.seed(), |_, _| ())
    }

    /// One new row for each row of `conditions`.
    fn sample_given(&self, conditions: ArrayView2<T>, rng: &mut Rng) -> Result<Array2<T>> {
        sample_in_batches(self, conditions.nrows(), rng.seed(), |rows, context| {
            context.set_condition(Some(Var::from(&conditions.slice(s![rows, ..]))));
        })
    }
}

fn sample_in_batches<T: Real>(
    model: &(impl Sample<T> + ?Sized),
    count: usize,
    seed: u64,
    describe: impl Fn(Range<usize>, &mut Context<T>) + Sync,
) -> Result<Array2<T>> {
    let width = model.domain().width;
    memory::claim(count.saturating_mul(width).saturating_mul(2 * size_of::<T>()))?;
    let of_batch = |rows: Range<usize>| {
        let mut context = Context::at(seed, rows.clone());
        describe(rows, &mut context);
        model.domain().check_condition(&context)?;
        Ok(model.draw(&mut context).values().to_vec())
    };
    in_batches(count, model.batch_rows(), width, of_batch)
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

    /// ln p(x) for one row, on this thread. Once warm, a MAF or a dense RealNVP allocates nothing here.
    fn log_prob_of(&self, row: &[T]) -> Result<T> {
        let x = Var::filled_by([1, row.len()], |x| x.copy_from_slice(row));
        let mut context = Context::at(0, 0..1);
        self.domain().check(&x, &context, 0)?;
        Ok(self.log_density(&x, &mut context).values()[0])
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

    /// What each of those numbers may be.
    fn code_support(&self) -> Support {
        Support::Real
    }

    /// The mean row for each code: `[n, codes]` to `[n, d]`. For bits it is their probabilities.
    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// The mean row for each code.
    fn decode(&self, codes: &dyn Dataset<T>) -> Result<Array2<T>> {
        let domain =
            Domain { width: self.code_width(), support: self.code_support(), ..self.domain() };
        domain
            .map_rows(codes, self.batch_rows(), |codes, context| self.decode_batch(codes, context))
    }
}

/// A model that can fill in the cells that a row lacks.
pub trait Impute<T: Real>: Model<T> {
    /// `x`, with a joint draw in the cells where `known` is 0. Both are `[n, d]`.
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// `x`, with a best guess in those cells: by default the mean of some draws, to the nearest level.
    fn best_imputation(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        const DRAWS: usize = 15;
        let draws = self.impute_batch(
            &x.repeat_rows(DRAWS),
            &known.repeat_rows(DRAWS),
            &mut context.repeated(DRAWS),
        );
        let mut mean = draws.reshape([x.rows(), DRAWS, x.columns()]).sum_axis(1) / DRAWS as f64;
        if self.domain().support.is_discrete() {
            mean.values_mut().iter_mut().for_each(|value| *value = value.round());
        }
        x * known + mean * (1.0 - known)
    }

    /// Fails if the model cannot fill this pattern of gaps, which is that of row number `row`.
    fn check_missing(&self, _row: usize, _known: &[bool]) -> Result<()> {
        Ok(())
    }

    /// The rows, with the best guess in place of each NaN.
    fn impute(&self, rows: &dyn Dataset<T>) -> Result<Array2<T>> {
        fill_gaps(self, rows, 0, |x, known, context| {
            context.key_by_content(0, &(x + known));
            self.best_imputation(x, known, context)
        })
    }

    /// The rows, with a joint draw in place of each row's NaNs.
    fn impute_at_random(&self, rows: &dyn Dataset<T>, rng: &mut Rng) -> Result<Array2<T>> {
        fill_gaps(self, rows, rng.seed(), |x, known, context| self.impute_batch(x, known, context))
    }
}

fn fill_gaps<T: Real>(
    model: &(impl Impute<T> + ?Sized),
    data: &dyn Dataset<T>,
    seed: u64,
    fill: impl Fn(&Var<T>, &Var<T>, &mut Context<T>) -> Var<T> + Sync,
) -> Result<Array2<T>> {
    let domain = model.domain();
    let of_batch = |rows: Range<usize>| {
        let mut context = Context::at(seed, rows.clone());
        let gapped = data.batch(&Vec::from_iter(rows.clone()), &mut context);
        let known: Vec<bool> = gapped.values().iter().map(|value| !value.is_nan()).collect();
        let x =
            Var::from_fn(
                gapped.shape(),
                |i| if known[i] { gapped.values()[i].widen() } else { 0.0 },
            );
        domain.check(&x, &context, rows.start)?;
        rows.zip(known.chunks_exact(domain.width))
            .try_for_each(|(row, known)| model.check_missing(row, known))?;
        Ok(fill(&x, &Var::from_fn(x.shape(), |i| known[i].into()), &mut context).values().to_vec())
    };
    in_batches(data.rows(), model.batch_rows(), domain.width, of_batch)
}

/// The `count` rows that `of_batch` gives, up to `batch` at a time.
fn in_batches<T: Real>(
    count: usize,
    batch: usize,
    width: usize,
    of_batch: impl Fn(Range<usize>) -> Result<Vec<T>> + Sync,
) -> Result<Array2<T>> {
    let all = || map_ranges(count, batch, of_batch).into_iter().collect::<Result<Vec<_>>>();
    let values = memory::guard(all)?.concat();
    Ok(Array2::from_shape_vec((values.len() / width, width), values)
        .expect("rows of the domain's width"))
}
