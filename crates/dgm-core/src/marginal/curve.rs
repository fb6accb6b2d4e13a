//! A smooth cumulative distribution, with as many knots as the data can justify.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{log_logistic, logit, roundest_between, sigmoids};

const MAX_KNOTS: usize = 256;
/// A piece of n values is split if it misplaces more than a tolerance times √n of them: a Kolmogorov–Smirnov test.
const TOLERANCES: [f64; 2] = [0.9, 1.7];
/// The tolerance is the one with the best likelihood, less so many nats for each knot. A knot that is chosen to fit
/// noise gains about half of that, and loses as much on new values.
const COST_OF_A_KNOT: f64 = 4.0;
/// A valley holds this share of one cell. The values beside it reach in about as far as so many of them are wide.
const VALLEY_SHARE: f64 = 0.05;
const SHORE: usize = 4;

/// logit G(x), linear between knots. Beyond them it grows as asinh, so that the density falls as x⁻².
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Curve(Vec<[f64; 2]>);

fn slope([from, to]: [[f64; 2]; 2]) -> f64 {
    (to[1] - from[1]) / (to[0] - from[0])
}

impl Curve {
    /// From different values in rising order, each with its count. A knot at the value of an index is put at its `position`.
    /// Next to nothing is left in the empty stretch around each of the `valleys`.
    pub fn fit(values: &[(f64, usize)], valleys: &[f64], position: impl Fn(usize) -> f64) -> Self {
        let merit = |curve: &Self| {
            let log_density = |&(x, count): &(f64, usize)| {
                let (g, slope) = curve.at(x);
                count as f64 * (log_logistic(g) + slope.ln())
            };
            values.iter().map(log_density).sum::<f64>() - COST_OF_A_KNOT * curve.0.len() as f64
        };
        let curves =
            TOLERANCES.map(|tolerance| Self::within(tolerance, values, valleys, &position));
        let judged = curves.into_iter().map(|curve| (merit(&curve), curve));
        judged.max_by(|a, b| a.0.total_cmp(&b.0)).expect("some tolerances").1
    }

    fn within(
        tolerance: f64,
        values: &[(f64, usize)],
        valleys: &[f64],
        position: impl Fn(usize) -> f64,
    ) -> Self {
        let (total, mut before) = (values.iter().map(|&(_, count)| count as f64).sum::<f64>(), 0.0);
        let ranks = Vec::from_iter(values.iter().map(|&(_, count)| {
            before += count as f64;
            before - count as f64 / 2.0
        }));
        let knot = |index: usize| [values[index].0, logit(ranks[index] / total)];
        let last = values.len() - 1;
        let (mut chosen, mut shores) = (vec![0, last], Vec::new());
        let places = valleys.iter().map(|&middle| values.partition_point(|value| value.0 < middle));
        for above in places.filter(|above| (1..=last).contains(above)) {
            let (below, room) = (above - 1, (values[above].0 - values[above - 1].0) / 4.0);
            let ends =
                [(below, below.saturating_sub(SHORE), 1.0), (above, last.min(above + SHORE), -1.0)];
            for (index, inland, side) in ends {
                let (x, count) = values[index];
                let reach = side * (x - values[inland].0).abs().clamp(room / 1000.0, room);
                let [near, far] = [x + reach / 2.0, x + reach];
                let rank = ranks[index] + side * (count as f64 - VALLEY_SHARE) / 2.0;
                shores.push([roundest_between(near.min(far), near.max(far)), logit(rank / total)]);
                chosen.push(index);
            }
        }
        chosen.sort_unstable();
        let mut pieces = VecDeque::from_iter(chosen.windows(2).map(|pair| (pair[0], pair[1])));
        while let Some((first, last)) =
            pieces.pop_front().filter(|_| chosen.len() + shores.len() < MAX_KNOTS)
        {
            let (start, slope) = (knot(first), slope([knot(first), knot(last)]));
            let misplaced = |index: usize| {
                (sigmoids(start[1] + slope * (values[index].0 - start[0])).0 * total - ranks[index])
                    .abs()
            };
            let worst = (first + 1..last)
                .map(|index| (misplaced(index), index))
                .max_by(|a, b| a.0.total_cmp(&b.0));
            if let Some((_, index)) =
                worst.filter(|worst| worst.0 > tolerance * (ranks[last] - ranks[first]).sqrt())
            {
                chosen.push(index);
                pieces.extend([(first, index), (index, last)]);
            }
        }
        chosen.sort_unstable();
        chosen.dedup();
        let mut knots =
            Vec::from_iter(chosen.iter().map(|&index| [position(index), knot(index)[1]]));
        knots.extend(shores);
        knots.sort_by(|a, b| a[1].total_cmp(&b[1]));
        // Neighbouring floats have no room between them.
        knots.dedup_by(|later, earlier| later[0] <= earlier[0] || later[1] <= earlier[1]);
        Self(knots)
    }

    pub fn has_knot_at(&self, x: f64) -> bool {
        self.0.binary_search_by(|knot| knot[0].total_cmp(&x)).is_ok()
    }

    /// The first knot and the last.
    pub fn range(&self) -> [f64; 2] {
        [self.0[0][0], self.0[self.0.len() - 1][0]]
    }

    /// The piece that has `target` as its coordinate `axis`, or else the nearer end's.
    fn piece(&self, axis: usize, target: f64) -> [[f64; 2]; 2] {
        match self.0[..] {
            // A constant may be off by a thousandth of itself before that counts for much.
            [[x, g]] => [[x, g], [x + 1e-3 * x.abs().max(1e-3), g + 1.0]],
            _ => {
                let after =
                    self.0.partition_point(|knot| knot[axis] <= target).clamp(1, self.0.len() - 1);
                [self.0[after - 1], self.0[after]]
            }
        }
    }

    /// logit G(x), and its slope.
    pub fn at(&self, x: f64) -> (f64, f64) {
        let ([low, high], piece) = (self.range(), self.piece(0, x));
        let (inside, slope) = (x.clamp(low, high), slope(piece));
        let linear = piece[0][1] + slope * (inside - piece[0][0]);
        if inside == x {
            return (linear, slope);
        }
        let beyond = (slope * (x - inside)).clamp(-1e280, 1e280);
        (linear + beyond.asinh(), (slope / beyond.hypot(1.0)).max(f64::MIN_POSITIVE))
    }

    /// The x at which logit G is `g`, within the range.
    pub fn inverse(&self, g: f64) -> f64 {
        let ([low, high], piece) = (self.range(), self.piece(1, g));
        (piece[0][0] + (g - piece[0][1]) / slope(piece)).clamp(low, high)
    }

    /// The x at which logit G is `g`, in the tails too.
    pub fn unbounded_inverse(&self, g: f64) -> f64 {
        let (piece, inside) =
            (self.piece(1, g), g.clamp(self.0[0][1], self.0[self.0.len() - 1][1]));
        let beyond = if inside == g { 0.0 } else { (g - inside).clamp(-600.0, 600.0).sinh() };
        piece[0][0] + (inside - piece[0][1] + beyond) / slope(piece)
    }

    pub fn is_valid(&self) -> bool {
        let is_knot = |[x, g]: &[f64; 2]| x.abs() < 1e150 && g.abs() <= 30.0;
        let rises = |pair: &[[f64; 2]]| {
            pair[0][0] < pair[1][0]
                && pair[0][1] < pair[1][1]
                && slope([pair[0], pair[1]]).is_finite()
        };
        !self.0.is_empty() && self.0.iter().all(is_knot) && self.0.windows(2).all(rises)
    }
}
