//! Which rows a model can take, and working through them in checked batches.

use std::fmt;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::progress::map_pass;
use crate::{Context, Dataset, Error, Ranks, Real, Result, Shape, Var};

/// The values that a feature may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Support {
    /// The whole numbers from 0 to one less than this.
    Levels(usize),
    /// The whole numbers from 0 up.
    Counts,
    /// The numbers from 0 to 1.
    Unit,
    /// Any finite number.
    #[default]
    Real,
}

impl Support {
    /// Bits: 0 and 1.
    pub const BINARY: Self = Self::Levels(2);

    /// Whether the values are whole numbers.
    pub fn is_discrete(self) -> bool {
        matches!(self, Self::Levels(_) | Self::Counts)
    }

    /// Whether a feature may take `value`.
    pub fn holds(self, value: f64) -> bool {
        match self {
            Self::Levels(levels) => f64::from(value as u32) == value && value < levels as f64,
            Self::Counts => f64::from(value as u32) == value,
            Self::Unit => (0.0..=1.0).contains(&value),
            Self::Real => value.is_finite(),
        }
    }

    /// Fails on the first value of `x` that it does not hold. Rows are counted from `first_row`.
    pub(crate) fn check<T: Real>(self, x: &Var<T>, first_row: usize) -> Result<()> {
        let Some(at) = x.values().iter().position(|value| !self.holds(value.widen())) else {
            return Ok(());
        };
        let (row, column) = (first_row + at / x.columns(), at % x.columns());
        Err(Error::Cell { row, column, value: x.values()[at].widen(), expected: self })
    }
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::BINARY => write!(f, "only 0 and 1"),
            Self::Levels(levels) => {
                write!(f, "whole numbers from 0 to {}", levels.saturating_sub(1))
            }
            Self::Counts => write!(f, "whole numbers from 0 up"),
            Self::Unit => write!(f, "numbers from 0 to 1"),
            Self::Real => write!(f, "finite numbers"),
        }
    }
}

/// The batches that a model takes: the shape and support of a row, and the fields that come with it.
///
/// Flat and shaped rows of one size are interchangeable, as are conditions: the model gets them in
/// the shape that is stated here.
///
/// ```
/// use dgm_core::{Domain, Support};
///
/// let colour_given_grey = Domain::shaped([32, 32, 3], Support::Unit).given([32, 32, 1]);
/// let text = Domain::tokens(128, 256);
/// let events = Domain::sequences(50, 1, Support::Real).with_tokens(4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domain {
    /// How many values a row has; for sequences, the most.
    pub width: usize,
    /// What each value may be.
    pub support: Support,
    /// The shape of a row, unless it is flat.
    pub shape: Option<Shape>,
    /// Whether rows are sequences, which may be shorter than the first axis of `shape`.
    pub has_lengths: bool,
    /// How many different tokens there are; 0 if steps have none.
    pub vocabulary: usize,
    /// How many values a row's condition has; 0 for an unconditional model.
    pub conditions: usize,
    /// The shape of a row's condition, unless it is flat.
    pub condition_shape: Option<Shape>,
}

type PerBatch<'a, T> = dyn Fn(&Var<T>, &mut Context<T>) -> Vec<f64> + Sync + 'a;

impl Domain {
    /// Flat, unconditional rows: batches are `[n, width]`.
    pub fn new(width: usize, support: Support) -> Self {
        let (shape, condition_shape, has_lengths) = (None, None, false);
        Self { width, support, shape, has_lengths, vocabulary: 0, conditions: 0, condition_shape }
    }

    /// Rows of one shape, such as images `[height, width, channels]`.
    pub fn shaped(shape: impl Into<Shape>, support: Support) -> Self {
        let shape = shape.into();
        let axes = Some(shape).filter(|shape| shape.len() > 1);
        Self { shape: axes, ..Self::new(shape.size(), support) }
    }

    /// [`Sequences`](crate::Sequences) of up to `longest` steps, each of `features` values.
    pub fn sequences(longest: usize, features: usize, support: Support) -> Self {
        Self { has_lengths: true, ..Self::shaped([longest, features], support) }
    }

    /// Sequences of up to `longest` tokens, each below `vocabulary`.
    pub fn tokens(longest: usize, vocabulary: usize) -> Self {
        Self::sequences(longest, 0, Support::Levels(vocabulary)).with_tokens(vocabulary)
    }

    /// The same sequences, with a token below `vocabulary` at each step.
    #[must_use]
    pub fn with_tokens(self, vocabulary: usize) -> Self {
        Self { vocabulary, ..self }
    }

    /// The same rows, each with a condition of this shape.
    #[must_use]
    pub fn given(self, shape: impl Into<Shape>) -> Self {
        let condition = Self::shaped(shape, Support::Real);
        Self { conditions: condition.width, condition_shape: condition.shape, ..self }
    }

    /// Checks each batch of at most `batch` rows of `data`, applies `work` to the batches in
    /// parallel, and returns the results in order. Noise is fixed by `seed` and the row's position.
    pub fn map_batches<T: Real, R: Send>(
        self,
        data: &dyn Dataset<T>,
        batch: usize,
        seed: u64,
        work: impl Fn(&Var<T>, &mut Context<T>) -> R + Sync,
    ) -> Result<Vec<R>> {
        let of_batch = |rows| self.of_batch(data, rows, seed, &work);
        map_pass(data.rows(), batch, of_batch).into_iter().collect()
    }

    /// The numbers that `work` gives for each batch of [`map_batches`](Self::map_batches), one after another. [`Ranks`] share the batches.
    pub fn values_over<T: Real>(
        self,
        data: &dyn Dataset<T>,
        batch: usize,
        seed: u64,
        work: &PerBatch<T>,
    ) -> Result<Vec<f64>> {
        let ranks = Ranks::for_parts(data.rows().div_ceil(batch.max(1)));
        if ranks.size() > 1 {
            let of_batch = |rows| self.of_batch(data, rows, seed, &work).ok();
            let own = ranks.map_own_ranges(data.rows(), batch, of_batch).into_iter();
            let bits = |values: Vec<f64>| Vec::from_iter(values.into_iter().map(f64::to_bits));
            let all = ranks.gather(own.collect::<Option<Vec<_>>>().map(|own| bits(own.concat())));
            // If a batch is refused, each rank goes on to find the error for itself.
            if let Some(all) = all.into_iter().collect::<Option<Vec<_>>>() {
                return Ok(all.into_iter().flatten().map(f64::from_bits).collect());
            }
        }
        Ok(self.map_batches(data, batch, seed, work)?.concat())
    }

    fn of_batch<T: Real, R>(
        self,
        data: &dyn Dataset<T>,
        rows: std::ops::Range<usize>,
        seed: u64,
        work: &impl Fn(&Var<T>, &mut Context<T>) -> R,
    ) -> Result<R> {
        let mut context = Context::at(seed, rows.clone());
        let x = data.batch(&rows.clone().collect::<Vec<_>>(), &mut context);
        let x = self.admit(x, &mut context, rows.start)?;
        Ok(work(&x, &mut context))
    }

    /// The mean over all rows of `per_row`, which gives `[n]` for each batch of
    /// [`map_batches`](Self::map_batches).
    pub fn mean_over<T: Real>(
        self,
        data: &dyn Dataset<T>,
        batch: usize,
        seed: u64,
        per_row: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
    ) -> Result<f64> {
        let sums = self
            .values_over(data, batch, seed, &|x, context| vec![per_row(x, context).sum().item()])?;
        Ok(sums.iter().sum::<f64>() / data.rows() as f64)
    }

    /// The mean of each column of `per_row`, which gives `[n, k]` for each batch: `[k]`.
    pub fn column_means<T: Real>(
        self,
        data: &dyn Dataset<T>,
        seed: u64,
        per_row: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
    ) -> Result<Var<T>> {
        let sums =
            self.map_batches(data, 256, seed, |x, context| per_row(x, context).sum_axis(0))?;
        Ok(sums.into_iter().reduce(|total, sum| total + sum).ok_or(Error::NoRows)?
            / data.rows() as f64)
    }

    /// The rows that `per_row` gives for each batch, flattened, in one matrix.
    pub fn map_rows<T: Real>(
        self,
        data: &dyn Dataset<T>,
        batch: usize,
        per_row: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
    ) -> Result<Array2<T>> {
        let batches =
            self.map_batches(data, batch, 0, |x, context| per_row(x, context).flatten_rows())?;
        if batches.is_empty() {
            return Err(Error::NoRows);
        }
        Ok(Var::concat_all(batches, 0).to_matrix())
    }

    /// The width of a row, for `job`, which gives a matrix and so cannot take sequences.
    pub(crate) fn fixed_width(self, job: &str) -> Result<usize> {
        match self.has_lengths {
            true => Err(Error::Unsupported(format!("{job} needs rows of one length"))),
            false => Ok(self.width),
        }
    }

    /// Checks a batch whose rows are counted from `first_row`, and gives it this domain's shapes.
    pub(crate) fn admit<T: Real>(
        self,
        x: Var<T>,
        context: &mut Context<T>,
        first_row: usize,
    ) -> Result<Var<T>> {
        if self.has_lengths {
            self.check_sequences(&x, context, first_row)?;
        } else if context.lengths().is_some() {
            return Err(Error::Unsupported("the model takes no sequences".into()));
        } else {
            let mismatch = |expected, found| Error::Width { expected, found };
            check_shape("rows", &x, self.width, self.shape, mismatch)?;
        }
        self.support.check(&x.flatten_rows(), first_row)?;
        self.check_tokens(context, first_row)?;
        self.check_condition(context)?;
        Ok(self.reshape(x, context))
    }

    /// Gives a batch that has been checked this domain's shapes.
    pub(crate) fn reshape<T: Real>(self, x: Var<T>, context: &mut Context<T>) -> Var<T> {
        self.reshape_condition(context);
        if !self.has_lengths {
            return in_shape(x, self.shape);
        }
        if context.lengths().is_none() {
            context.set_lengths(vec![x.shape()[1]; x.rows()]);
        }
        x
    }

    pub(crate) fn reshape_condition<T: Real>(self, context: &mut Context<T>) {
        let condition = context.condition().map(|all| in_shape(all.clone(), self.condition_shape));
        context.set_condition(condition);
    }

    pub(crate) fn check_condition<T: Real>(self, context: &Context<T>) -> Result<()> {
        let mismatch = |expected, found| Error::Condition { expected, found };
        match context.condition() {
            None if self.conditions > 0 => Err(mismatch(self.conditions, 0)),
            None => Ok(()),
            Some(all) if !all.is_finite() => {
                Err(Error::Unsupported("a condition is not a finite number".into()))
            }
            Some(all) => {
                check_shape("conditions", all, self.conditions, self.condition_shape, mismatch)
            }
        }
    }

    fn check_sequences<T: Real>(
        self,
        x: &Var<T>,
        context: &Context<T>,
        first_row: usize,
    ) -> Result<()> {
        let (expected, found) = (self.shape.unwrap_or([self.width].into()), x.shape().without(0));
        if found.is_empty() || found[1..] != expected[1..] {
            let (expected, found) = (expected.to_vec(), found.to_vec());
            return Err(Error::Shape { what: "sequences", expected, found });
        }
        let lengths = context.lengths().unwrap_or(&found[..1]);
        match lengths.iter().position(|&length| length > expected[0]) {
            Some(row) => Err(Error::Unsupported(format!(
                "row {} has {} steps, but the model takes at most {}",
                first_row + row + 1,
                lengths[row],
                expected[0]
            ))),
            None => Ok(()),
        }
    }

    fn check_tokens<T: Real>(self, context: &Context<T>, first_row: usize) -> Result<()> {
        let fault = |text: &str| Err(Error::Unsupported(text.into()));
        let tokens = match (context.tokens(), self.vocabulary) {
            (None, 0) => return Ok(()),
            (None, _) => return fault("the model takes tokens, but the rows have none"),
            (Some(_), 0) => return fault("the rows have tokens, but the model takes none"),
            (Some(tokens), _) => tokens,
        };
        match tokens.indexed_iter().find(|&(_, &token)| token >= self.vocabulary) {
            Some(((row, step), token)) => fault(&format!(
                "row {}, step {} is token {token}, but the model's tokens are 0 to {}",
                first_row + row + 1,
                step + 1,
                self.vocabulary - 1
            )),
            None => Ok(()),
        }
    }
}

/// Fails unless each row of `x` has `size` values, and has `shape` if neither is flat.
fn check_shape<T: Real>(
    what: &'static str,
    x: &Var<T>,
    size: usize,
    shape: Option<Shape>,
    mismatch: fn(usize, usize) -> Error,
) -> Result<()> {
    let found = x.shape().without(0);
    match shape {
        Some(expected) if found.len() > 1 && found != expected => {
            Err(Error::Shape { what, expected: expected.to_vec(), found: found.to_vec() })
        }
        _ if found.size() != size => Err(mismatch(size, found.size())),
        _ => Ok(()),
    }
}

fn in_shape<T: Real>(x: Var<T>, row: Option<Shape>) -> Var<T> {
    match row {
        Some(row) => x.reshape(Shape::from_iter([x.rows()].into_iter().chain(row.iter().copied()))),
        None if x.shape().len() == 2 => x,
        None => x.flatten_rows(),
    }
}
