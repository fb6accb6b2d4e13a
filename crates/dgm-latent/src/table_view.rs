//! How a classifier reads a table whose cells reach the model as dequantised scores.

use std::f64::consts::FRAC_1_SQRT_2;

use dgm_core::marginal::{Marginal, SCORE_DEVIATION, Values, sigmoids};
use dgm_core::{Real, Var, Work};
use serde::{Deserialize, Serialize};

/// A column with more categories than this gives some of them the same indicator.
const MAX_INDICATORS: usize = 100;
/// A standardised number is held within this, so that an outlier does not decide its row's class.
const MAX_STANDARD: f64 = 5.0;
/// Reading a cell takes as long as so many multiply-adds.
const CELL_COST: usize = 4000;

/// A table's columns. The model's row has each one's [score](dgm_core::marginal) over its deviation and then, if it has gaps, a
/// score that is high for a gap.
///
/// Such scores are noisy, and put categories in an order that means nothing, which a few labels cannot make up for. So a classifier
/// reads each cell back: a category as indicators, a number as its standardised value and its middle rank, and a gap as a flag.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableView(Vec<Marginal>);

impl TableView {
    pub(crate) fn new(columns: Vec<Marginal>) -> Self {
        Self(columns)
    }

    /// Whether it can be of rows of `width` scores.
    pub(crate) fn suits(&self, width: usize) -> bool {
        self.0.iter().all(Marginal::is_valid)
            && width == self.0.iter().map(|column| 1 + flags(column)).sum::<usize>()
    }

    /// How many features the classifier reads.
    pub(crate) fn width(&self) -> usize {
        self.0.iter().map(|column| features(column) + flags(column)).sum()
    }

    /// Those features for each row of scores. No gradient reaches the scores.
    pub(crate) fn read<T: Real>(&self, x: &Var<T>) -> Var<T> {
        Work::charge(CELL_COST * x.shape().size());
        let mut read = Var::<T>::zeros([x.rows(), self.width()]);
        let outs = read.values_mut().chunks_exact_mut(self.width());
        for (mut out, row) in outs.zip(x.values().chunks_exact(x.columns())) {
            let mut scores = row.iter().map(|score| score.widen() * SCORE_DEVIATION);
            let mut next = || scores.next().expect("a score for each cell");
            for column in &self.0 {
                let (cell, score);
                ((cell, out), score) = (out.split_at_mut(features(column) + flags(column)), next());
                match &column.values {
                    _ if flags(column) > 0 && sigmoids(next()).1 < column.gaps => {
                        cell[features(column)] = T::one();
                    }
                    Values::Levels(_) => {
                        cell[column.value_at(score) as usize % MAX_INDICATORS] = T::one();
                    }
                    Values::Numbers(numbers) => {
                        let value = column.value_at(score);
                        let rank = column.span(value).map_or(score, |span| span.score_at(0.5));
                        let standard =
                            numbers.standardised(value).clamp(-MAX_STANDARD, MAX_STANDARD);
                        cell[0] = T::of(standard * FRAC_1_SQRT_2);
                        cell[1] = T::of(rank / SCORE_DEVIATION * FRAC_1_SQRT_2);
                    }
                }
            }
        }
        read
    }
}

fn features(column: &Marginal) -> usize {
    match &column.values {
        Values::Levels(counts) => counts.len().min(MAX_INDICATORS),
        Values::Numbers(_) => 2,
    }
}

fn flags(column: &Marginal) -> usize {
    usize::from(column.gaps > 0.0)
}

#[cfg(test)]
mod tests {
    use dgm_core::marginal::{Precision, logit};

    use super::*;

    #[test]
    fn a_cell_reads_the_same_anywhere_in_its_span() {
        let pets = Marginal::of_levels([0.0, 1.0, 2.0, f64::NAN].repeat(10)).unwrap();
        let counts = Marginal::of_numbers([0.0, 0.0, 0.0, 4.0].repeat(10), Precision::Inferred);
        let view = TableView::new(vec![pets, counts.unwrap()]);
        assert!(view.suits(3) && !view.suits(2));
        let read = |ranks: [f64; 3]| {
            let scores = Var::<f64>::from_fn([1, 3], |place| logit(ranks[place]) / SCORE_DEVIATION);
            view.read(&scores).values().to_vec()
        };
        let second_pet_and_zero = read([0.35, 0.1, 0.01]);
        assert_eq!(second_pet_and_zero, read([0.65, 0.7, 0.74]));
        let zero = [-1.0 / 3_f64.sqrt(), logit(0.375) / SCORE_DEVIATION].map(|x| x * FRAC_1_SQRT_2);
        let expected = [0.0, 1.0, 0.0, 0.0, zero[0], zero[1]];
        let is_near = second_pet_and_zero.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.01);
        assert!(is_near, "{second_pet_and_zero:?}");
        assert_eq!(read([0.35, 0.8, 0.5])[..4], [0.0, 0.0, 0.0, 1.0]);
    }
}
