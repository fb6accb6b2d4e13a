//! Sums, orders and products.

use serde::{Deserialize, Serialize};

use super::Interval;

/// How a sum stands to zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    Equal,
    AtLeast,
    Above,
}

/// Σ cᵢ xᵢ + constant, in some relation to zero. An order is the sum of two terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    /// Each column and its coefficient. The last is the result, which is drawn after the others.
    pub terms: Vec<(usize, f64)>,
    pub constant: f64,
    pub relation: Relation,
    /// How far rounding may take an equation from zero, and how far above zero is above it.
    pub tolerance: f64,
    /// How many values of the result an equation then allows.
    pub choices: f64,
}

impl Sum {
    pub fn new(terms: Vec<(usize, f64)>, constant: f64, relation: Relation) -> Self {
        Self { terms, constant, relation, tolerance: 0.0, choices: 1.0 }
    }

    /// The same, with its term at `index` as the result.
    pub fn solved_for(&self, index: usize) -> Self {
        let mut sum = self.clone();
        sum.terms[index..].rotate_left(1);
        sum
    }

    /// The sum in `row`, and what floating point may have lost of it.
    pub fn value(&self, row: &[f64]) -> [f64; 2] {
        let terms = self.terms.iter().map(|&(place, weight)| weight * row[place]);
        let add = |[sum, size]: [f64; 2], term: f64| [sum + term, size + term.abs()];
        let [sum, size] = terms.fold([self.constant, self.constant.abs()], add);
        [sum, 1e-15 * (self.terms.len() + 2) as f64 * size]
    }

    /// The values that the sum may have.
    pub fn range(&self) -> Interval {
        match self.relation {
            Relation::Equal => [-self.tolerance, self.tolerance].into(),
            Relation::AtLeast => [0.0, f64::INFINITY].into(),
            Relation::Above => [self.tolerance, f64::INFINITY].into(),
        }
    }

    pub fn holds(&self, row: &[f64]) -> Option<bool> {
        let [value, noise] = self.value(row);
        (!value.is_nan()).then(|| self.range().widened(noise).contains(value))
    }

    /// The only term that `row` lacks, and the value of it that makes the sum `target`.
    pub fn solve(&self, row: &[f64], target: f64) -> Option<(usize, f64)> {
        let mut unknown = self.terms.iter().filter(|(place, _)| row[*place].is_nan());
        let &(place, weight) = unknown.next().filter(|_| unknown.next().is_none())?;
        let others = self.terms.iter().filter(|term| term.0 != place);
        let rest = others.map(|&(other, weight)| weight * row[other]).sum::<f64>();
        Some((place, (target - self.constant - rest) / weight))
    }

    /// Narrows the `bounds` of its terms to those that can put the sum within `range`.
    pub fn narrow(&self, bounds: &mut [Interval], range: Interval) {
        let mut later = vec![Interval::point(0.0); self.terms.len() + 1];
        for (index, &(place, weight)) in self.terms.iter().enumerate().rev() {
            later[index] = (later[index + 1] + bounds[place] * weight).widened(0.0);
        }
        let mut earlier = Interval::point(self.constant);
        for (&(place, weight), &later) in self.terms.iter().zip(&later[1..]) {
            let own = (range + (earlier + later) * -1.0) * weight.recip();
            earlier = (earlier + bounds[place] * weight).widened(0.0);
            bounds[place] = bounds[place].meet(own.widened(0.0));
        }
    }
}

/// result = scale × a × b, or scale × a / b.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    /// a, b and the result.
    pub places: [usize; 3],
    pub divides: bool,
    pub scale: f64,
    /// How far rounding may take the result.
    pub tolerance: f64,
}

impl Product {
    /// a, what it is multiplied by, and the result.
    fn values(&self, row: &[f64]) -> [f64; 3] {
        let [a, b, result] = self.places.map(|place| row[place]);
        [a, if self.divides { self.scale / b } else { self.scale * b }, result]
    }

    pub fn error(&self, row: &[f64]) -> f64 {
        let [a, factor, result] = self.values(row);
        (a * factor - result).abs()
    }

    /// A division by zero says nothing.
    pub fn holds(&self, row: &[f64]) -> Option<bool> {
        let error = self.error(row);
        error.is_finite().then(|| error <= self.tolerance + 1e-14 * row[self.places[2]].abs())
    }

    pub fn solve(&self, row: &[f64]) -> Option<(usize, f64)> {
        let [a, factor, result] = self.values(row);
        let (index, value) = match [a, factor, result].map(f64::is_nan) {
            [false, false, true] => (2, a * factor),
            [true, false, false] => (0, result / factor),
            [false, true, false] if self.divides => (1, self.scale * a / result),
            [false, true, false] => (1, result / (self.scale * a)),
            _ => return None,
        };
        (value.is_finite() && !factor.is_infinite()).then_some((self.places[index], value))
    }

    pub fn narrow(&self, bounds: &mut [Interval]) {
        let [a, b, result] = self.places.map(|place| bounds[place]);
        let power = |b: Interval| if self.divides { b.reciprocal() } else { b };
        let (factor, exact) = (power(b) * self.scale, result.widened(self.tolerance));
        let narrowed = [
            exact * factor.reciprocal(),
            power(exact * (a * self.scale).reciprocal()),
            (a * factor).widened(self.tolerance),
        ];
        for (place, narrowed) in self.places.into_iter().zip(narrowed) {
            bounds[place] = bounds[place].meet(narrowed.widened(0.0));
        }
    }
}
