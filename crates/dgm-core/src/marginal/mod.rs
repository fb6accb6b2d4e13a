//! The distribution of one column of a table, by itself.
//!
//! A [`Marginal`] lays a column's values along the *score* z = logit F(x), where F is their cumulative
//! distribution. Any column then looks like the standard logistic distribution, whatever its skew, tails or
//! ties, and a model has only to learn how columns depend on each other. A value that has a probability of
//! its own, such as a category or a much repeated zero, covers a [`Span`] of scores.

mod curve;
mod disclosure;
mod numbers;
mod thinning;

use std::borrow::Borrow;

use serde::{Deserialize, Serialize};

pub use disclosure::{MIN_PEOPLE, roundest_between};
pub use numbers::{Numbers, Precision};
pub use thinning::thinned;

use crate::Measure;

/// The log-probability of a category that the training rows never had.
pub const LOG_UNSEEN: f64 = -20.0;
/// The standard logistic distribution's deviation.
pub const SCORE_DEVIATION: f64 = 1.813_799_364_234_218;

/// A column's distribution.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marginal {
    /// The distribution of the cells that are not empty.
    pub values: Values,
    /// The share of the cells that are gaps.
    pub gaps: f64,
}

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Values {
    /// Categories, numbered from zero. For each, how many cells have it or an earlier one.
    Levels(Vec<u64>),
    /// Numbers, with their point masses and quantiles.
    Numbers(Numbers),
}

/// The scores that stand for one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// The lowest score of the span.
    pub low: f64,
    /// How far the scores reach. It is tiny, and never zero, where the value has only a density.
    pub width: f64,
    /// Add this to the log-probability of the span to have the value's, in the column's own units.
    pub log_scale: f64,
}

/// σ(z) and σ(−z), each to full precision.
pub fn sigmoids(z: f64) -> (f64, f64) {
    let small = (-z.abs()).exp();
    let (large, small) = (1.0 / (1.0 + small), small / (1.0 + small));
    if z < 0.0 { (small, large) } else { (large, small) }
}

/// ln σ(z).
pub fn log_sigmoid(z: f64) -> f64 {
    z.min(0.0) - (-z.abs()).exp().ln_1p()
}

/// ln σ′(z), the standard logistic log-density.
pub fn log_logistic(z: f64) -> f64 {
    -z.abs() - 2.0 * (-z.abs()).exp().ln_1p()
}

/// ln(u / (1 − u)), held within ±30.
pub fn logit(u: f64) -> f64 {
    (u / (1.0 - u).max(0.0)).ln().clamp(-30.0, 30.0)
}

impl Span {
    /// The span from one cumulative probability to another.
    pub fn between(from: f64, to: f64) -> Self {
        Self { low: logit(from), width: logit(to) - logit(from), log_scale: 0.0 }
    }

    /// The span's log-probability under the standard logistic distribution.
    pub fn log_mass(self) -> f64 {
        log_sigmoid(self.low + self.width) + log_sigmoid(-self.low) + (-(-self.width).exp_m1()).ln()
    }

    /// The score with this `share` of the span's probability below it.
    pub fn score_at(self, share: f64) -> f64 {
        let ((below_low, above_low), (below_high, above_high)) =
            (sigmoids(self.low), sigmoids(self.low + self.width));
        let between = |low: f64, high: f64| low * (1.0 - share) + high * share;
        (between(below_low, below_high) / between(above_low, above_high)).ln()
    }

    /// −ln of the chance of a score as far out, on either side.
    pub fn extremity(self) -> f64 {
        (-log_sigmoid((self.low + self.width).min(-self.low)) - std::f64::consts::LN_2).max(0.0)
    }
}

impl Marginal {
    /// The distribution of a column of categories, numbered from zero, with NaN for a gap. `None` if all are gaps.
    pub fn of_levels(cells: impl IntoIterator<Item: Borrow<f64>, IntoIter: Clone>) -> Option<Self> {
        let cells = cells.into_iter().map(|cell| *cell.borrow());
        Self::of(cells.clone(), || {
            let mut counts = vec![0; cells.clone().fold(0.0, f64::max) as usize + 1];
            cells.filter(|cell| !cell.is_nan()).for_each(|level| counts[level as usize] += 1);
            (1..counts.len()).for_each(|level| counts[level] += counts[level - 1]);
            Values::Levels(counts)
        })
    }

    /// The distribution of a column of finite numbers, with NaN for a gap; `None` if all are gaps.
    /// A long column is [`thinned`], but its range, its rounding and
    /// its share of gaps are those of every cell. It holds no value that fewer than [`MIN_PEOPLE`] cells have.
    pub fn of_numbers(
        cells: impl IntoIterator<Item: Borrow<f64>, IntoIter: Clone>,
        precision: Precision,
    ) -> Option<Self> {
        Self::of_numbers_keeping(cells, precision, |_, count| count >= MIN_PEOPLE)
    }

    /// Like [`of_numbers`](Self::of_numbers), but it holds only values for which `may_keep(value, cells that have it)`. Round numbers that no cell has
    /// stand in for the other quantiles and bounds.
    pub fn of_numbers_keeping(
        cells: impl IntoIterator<Item: Borrow<f64>, IntoIter: Clone>,
        precision: Precision,
        may_keep: impl Fn(f64, usize) -> bool,
    ) -> Option<Self> {
        let cells = cells.into_iter().map(|cell| *cell.borrow());
        Self::of(cells.clone(), || Values::Numbers(Numbers::fit(cells, precision, &may_keep)))
    }

    fn of(cells: impl Iterator<Item = f64>, fit: impl FnOnce() -> Values) -> Option<Self> {
        let (all, gaps) =
            cells.fold((0, 0), |(all, gaps), cell| (all + 1, gaps + u64::from(cell.is_nan())));
        (gaps < all).then(|| Self { values: fit(), gaps: gaps as f64 / all as f64 })
    }

    /// For a category, how many cells had `level`.
    pub fn count(&self, level: f64) -> Option<u64> {
        let Values::Levels(counts) = &self.values else { return None };
        let through = |level: usize| counts[level.min(counts.len() - 1)];
        Some(match level as usize {
            index if index as f64 != level => 0,
            0 => through(0),
            index => through(index) - through(index - 1),
        })
    }

    /// The scores of `value`; `None` for a gap, or for a category that was never seen.
    pub fn span(&self, value: f64) -> Option<Span> {
        match &self.values {
            _ if value.is_nan() => None,
            Values::Numbers(numbers) => Some(numbers.span(value)),
            Values::Levels(counts) => {
                let count = self.count(value).filter(|&count| count > 0)?;
                let (through, total) = (counts[value as usize], counts[counts.len() - 1] as f64);
                Some(Span::between((through - count) as f64 / total, through as f64 / total))
            }
        }
    }

    /// The value whose span has `score`, within the range of those that were seen.
    pub fn value_at(&self, score: f64) -> f64 {
        match &self.values {
            Values::Numbers(numbers) => numbers.value_at(score),
            Values::Levels(counts) => {
                let total = counts[counts.len() - 1];
                let before = ((sigmoids(score).0 * total as f64) as u64).min(total - 1);
                counts.partition_point(|&through| through <= before) as f64
            }
        }
    }

    /// ln p(value), given that the cell is there; 0 for a gap.
    pub fn log_prob(&self, value: f64) -> f64 {
        let otherwise = if value.is_nan() { 0.0 } else { LOG_UNSEEN };
        self.span(value).map_or(otherwise, |span| span.log_mass() + span.log_scale)
    }

    /// What the likelihood of rows with these `columns` is a likelihood of. Among real numbers, the
    /// probability of a whole number is also its density.
    pub fn measure_of(columns: &[Self]) -> Measure {
        let measure = |column: &Self| match &column.values {
            Values::Levels(_) => Measure::Mass,
            Values::Numbers(numbers) => numbers.measure(),
        };
        let is_density = |column: &Self| {
            matches!(column.values, Values::Numbers(_)) && measure(column) != Measure::Mixed
        };
        match columns {
            _ if columns.iter().all(|column| measure(column) == Measure::Mass) => Measure::Mass,
            _ if columns.iter().all(is_density) => Measure::Density,
            _ => Measure::Mixed,
        }
    }

    /// Whether the distribution is fit for use. It is, unless its file was damaged or its numbers are near the largest there are.
    pub fn is_valid(&self) -> bool {
        (0.0..1.0).contains(&self.gaps)
            && match &self.values {
                Values::Levels(counts) => {
                    counts.is_sorted() && counts.last().is_some_and(|&total| total > 0)
                }
                Values::Numbers(numbers) => numbers.is_valid(),
            }
    }
}
