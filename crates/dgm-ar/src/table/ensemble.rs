//! What the members together expect of a cell, given those that are there.

use dgm_core::marginal::{Marginal, Values, sigmoids};
use dgm_core::ndarray::Array1;
use dgm_core::{Context, Real, Var};

use super::Table;
use super::column::Column;
use super::draft::Draft;
use super::output::Output;

/// A mean is unlikely if under this share of the values lie within a quarter of a standard deviation of it. A normal
/// distribution has 20% there.
const UNLIKELY: f64 = 0.04;
/// It is kept even so, as the guess with the least squared error, unless its two sides are narrow and far apart:
/// their inner quartiles must be this share of the distance between their medians from each other.
const APART: f64 = 0.9;
/// Nor is it kept between the column's own clusters, where it is within this share of the ranks of their edge.
const VALLEY: f64 = 5e-4;
/// Draws from which that deviation is estimated.
const DRAWS: usize = 24;

/// Each member's outputs for every cell of some rows.
pub struct Pass<'a, T: Real> {
    columns: &'a [Column],
    outputs: Vec<Var<T>>,
}

/// The mixture of the members' distributions for one cell.
pub struct Conditional<'a, T> {
    marginal: &'a Marginal,
    members: Vec<Output<'a, T>>,
}

impl<T: Real> Table<T> {
    pub(super) fn pass(&self, drafts: &[impl Draft]) -> Pass<'_, T> {
        let (cells, context) = (self.all_shown(drafts), &mut Context::at(0, 0..drafts.len()));
        let conditions = self.conditions_of(drafts.len(), |row| drafts[row].condition());
        let outputs = self.members.iter().map(|member| {
            member.predict(&member.see(&self.columns, &cells, conditions.as_ref()), context)
        });
        Pass { columns: &self.columns, outputs: outputs.collect() }
    }

    pub(super) fn is_category(&self, column: usize) -> bool {
        matches!(self.columns[column].marginal.values, Values::Levels(_))
    }
}

impl<T: Real> Pass<'_, T> {
    pub fn of(&self, row: usize, column: usize) -> Conditional<'_, T> {
        let column = &self.columns[column];
        let members = self.outputs.iter().map(|outputs| {
            Output::new(
                column,
                &outputs.values()[row * outputs.columns()..][column.outputs.clone()],
            )
        });
        Conditional { marginal: &column.marginal, members: members.collect() }
    }
}

impl<T: Real> Conditional<'_, T> {
    fn average(&self, figure: impl Fn(&Output<T>) -> f64) -> f64 {
        self.members.iter().map(figure).sum::<f64>() / self.members.len() as f64
    }

    pub fn chance_of_gap(&self) -> f64 {
        self.average(|output| output.chance_of_gap())
    }

    /// The probability of each level of a category.
    pub fn level_chances(&self) -> Vec<f64> {
        let mut means = Vec::new();
        for chances in self.members.iter().map(Output::level_chances) {
            means.resize(chances.len(), 0.0);
            for (mean, chance) in means.iter_mut().zip(chances) {
                *mean += chance / self.members.len() as f64;
            }
        }
        means
    }

    /// The chances that a number is below some bounds, and within them.
    fn chances(&self, [low, high]: [f64; 2]) -> [f64; 2] {
        let below = self.average(|output| output.below(low));
        [below, (self.average(|output| output.cdf(high)) - below).max(0.0)]
    }

    /// The quantile at `u` of a number that is known to be within `bounds`.
    pub fn quantile(&self, u: f64, bounds: [f64; 2]) -> f64 {
        let [below, within] = self.chances(bounds);
        let (mut low, mut high) = (-40.0, 40.0);
        for _ in 0..26 {
            let middle = f64::midpoint(low, high);
            let value = self.marginal.value_at(middle);
            let is_short = self.average(|output| output.cdf(value)) < below + u * within;
            *(if is_short { &mut low } else { &mut high }) = middle;
        }
        self.marginal.value_at(high)
    }

    /// The mean of a number that is known to be within `bounds`.
    pub fn mean(&self, bounds: [f64; 2]) -> f64 {
        if self.chances(bounds)[1] > 1.0 - 1e-9 {
            return self.average(|output| output.expectation()[0]);
        }
        let quantiles =
            (0..DRAWS).map(|node| self.quantile((node as f64 + 0.5) / DRAWS as f64, bounds));
        quantiles.sum::<f64>() / DRAWS as f64
    }

    /// Roughly, the standard deviation of a number that is held within `bounds`.
    pub fn spread(&self, bounds: [f64; 2]) -> f64 {
        // A Fibonacci lattice covers the two uniform numbers of a draw evenly.
        let draws = (0..DRAWS).zip(self.members.iter().cycle()).map(|(node, output)| {
            let node = node as f64 + 0.5;
            output
                .draw([node / DRAWS as f64, (node * 0.618_034).fract()])
                .max(bounds[0])
                .min(bounds[1])
        });
        Array1::from_iter(draws).std(0.0)
    }

    /// The mean, at the column's precision. If it lies in a valley between modes, as for a wind from either side of
    /// north, the median of the likelier side takes its place.
    pub fn guess(&self, bounds: [f64; 2]) -> f64 {
        let Values::Numbers(numbers) = &self.marginal.values else { unreachable!("a number") };
        let [least, most] = numbers.range();
        let mean = numbers.round(self.mean(bounds).clamp(least, most));
        let reach = self.spread(bounds) / 4.0;
        let ([below, near], [before, within]) =
            (self.chances([mean - reach, mean + reach]), self.chances(bounds));
        if near >= UNLIKELY * within {
            return mean;
        }
        let [[low, inner_low], [high, inner_high]] =
            [([bounds[0], mean], 0.75), ([mean, bounds[1]], 0.25)]
                .map(|(side, inner)| [0.5, inner].map(|u| self.quantile(u, side)));
        let rank = self.marginal.span(mean).map_or(0.0, |span| sigmoids(span.score_at(0.5)).0);
        let is_between_clusters =
            numbers.edges().iter().any(|&edge| (sigmoids(edge).0 - rank).abs() < VALLEY);
        match below - before > within / 2.0 {
            _ if inner_high - inner_low < APART * (high - low) && !is_between_clusters => mean,
            true => low,
            false => high,
        }
    }
}
