//! Rows of different lengths.

use ndarray::{Array2, ArrayView2, s};

use crate::{Context, Dataset, Error, Real, Result, Var};

/// Sequences of any lengths, whose steps each have a token, a vector of values, or both.
///
/// A batch is padded with zeros to its longest sequence. Its values are `[n, t, d]`, where d is 0
/// for tokens alone, and its [tokens](Context::tokens) and [lengths](Context::lengths) are in the
/// context.
///
/// ```
/// use dgm_core::{Context, Dataset, Sequences};
///
/// let words = Sequences::<f32>::of_tokens([vec![2, 0, 1], vec![1]]);
/// let context = &mut Context::at(0, 0..2);
/// words.batch(&[1, 0], context);
/// assert_eq!(context.tokens().unwrap(), dgm_core::ndarray::array![[1, 0, 0], [2, 0, 1]]);
/// assert_eq!(context.lengths().unwrap(), [1, 3]);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[doc(alias = "ragged")]
pub struct Sequences<T = f32> {
    values: Vec<Array2<T>>,
    /// Empty if steps have no tokens.
    tokens: Vec<Vec<usize>>,
}

impl<T: Real> Sequences<T> {
    /// Sequences of tokens, such as words, each numbered from zero.
    pub fn of_tokens(sequences: impl IntoIterator<Item: Into<Vec<usize>>>) -> Self {
        let tokens = Vec::from_iter(sequences.into_iter().map(Into::into));
        let values = tokens.iter().map(|steps| Array2::zeros((steps.len(), 0))).collect();
        Self { values, tokens }
    }

    /// Sequences of vectors, each `[length, d]`.
    pub fn of_values(sequences: impl IntoIterator<Item = Array2<T>>) -> Result<Self> {
        let values = Vec::from_iter(sequences);
        match values.iter().map(|steps| steps.ncols()).find(|&found| found != values[0].ncols()) {
            Some(found) => Err(Error::Unsupported(format!(
                "the steps of one sequence have {} values, but those of another have {found}",
                values[0].ncols()
            ))),
            None => Ok(Self { values, tokens: Vec::new() }),
        }
    }

    /// Gives each step a token too, such as the type of an event.
    pub fn with_tokens(self, sequences: impl IntoIterator<Item: Into<Vec<usize>>>) -> Result<Self> {
        let tokens = Vec::from_iter(sequences.into_iter().map(Into::into));
        match tokens.iter().map(Vec::len).eq(self.values.iter().map(|steps| steps.nrows())) {
            true => Ok(Self { tokens, ..self }),
            false => Err(Error::Unsupported("each step of each sequence needs one token".into())),
        }
    }

    /// The values of each sequence, `[length, d]`.
    pub fn values(&self) -> &[Array2<T>] {
        &self.values
    }

    /// The tokens of each sequence; empty if steps have no tokens.
    pub fn tokens(&self) -> &[Vec<usize>] {
        &self.tokens
    }

    /// Adds the rows of a batch, without their padding.
    pub(crate) fn push_batch(&mut self, x: &Var<T>, context: &Context<T>) {
        let [rows, steps, features] = x.shape().around(1);
        for row in 0..rows {
            let length = context.lengths().map_or(steps, |lengths| lengths[row]);
            let values = &x.values()[row * steps * features..][..length * features];
            let values = ArrayView2::from_shape((length, features), values).expect("whole steps");
            self.values.push(values.to_owned());
            self.tokens.extend(context.tokens().map(|all| all.slice(s![row, ..length]).to_vec()));
        }
    }
}

impl<T: Real> Dataset<T> for Sequences<T> {
    fn rows(&self) -> usize {
        self.values.len()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<T>) -> Var<T> {
        let lengths = Vec::from_iter(indices.iter().map(|&index| self.values[index].nrows()));
        // With at least one step, a model never meets an empty axis of time.
        let steps = lengths.iter().copied().fold(1, usize::max);
        let features = self.values.first().map_or(0, |first| first.ncols());
        context.set_lengths(lengths);
        if !self.tokens.is_empty() {
            let token = |(row, step): (usize, usize)| self.tokens[indices[row]].get(step).copied();
            let padded = |place| token(place).unwrap_or(0);
            context.set_tokens(Array2::from_shape_fn((indices.len(), steps), padded));
        }
        Var::from_fn([indices.len(), steps, features], |i| {
            let sequence = &self.values[indices[i / features / steps]];
            sequence.get((i / features % steps, i % features)).map_or(0.0, |value| value.widen())
        })
    }
}
