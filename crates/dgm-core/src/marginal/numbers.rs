//! The distribution of a column of numbers: point masses, and a smooth curve for the rest.

use serde::{Deserialize, Serialize};

use super::curve::Curve;
use super::disclosure::stand_in;
use super::{MIN_PEOPLE, Span, log_logistic, logit, roundest_between, sigmoids, thinned};
use crate::Measure;

/// A value is a point mass if it occurs so often, and is among so many of the commonest.
const LEAST_ATOM: usize = 5;
const MAX_ATOMS: usize = 512;
/// An empty stretch is a valley if it is several times as wide as so many cells on each side of it.
const VALLEY_CELLS: usize = 8;
const MAX_VALLEYS: usize = 32;
/// With so many steps in use, a column can show that its counts are only those of a smooth distribution.
const LEAST_SMOOTH: usize = 100;
/// A count is compared with those of so many steps on each side.
const NEIGHBOURS: usize = 4;
/// At most so many point masses, each with at least this share of the cells, are clusters by themselves.
const MAX_HEAVY: usize = 8;
const HEAVY: f64 = 0.03;
/// Numbers that are rounded to more steps than this are as good as continuous.
const MAX_STEPS: f64 = 1e5;
/// The width that stands for a point.
const POINT: f64 = 1e-6;

/// How finely a column's numbers are recorded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    /// Rounded to the coarsest step, with up to 9 decimal places, that they all show.
    Inferred,
    /// Rounded to an inferred step that is counted in this unit: days, where the numbers are seconds.
    Unit(f64),
    /// Not rounded: the numbers are continuous.
    Continuous,
}

/// A column of numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Numbers {
    /// For each point mass in rising order: its value, the share of the cells in it and those before it,
    /// and F at its top.
    atoms: Vec<[f64; 3]>,
    /// The distribution of the cells that are in no point mass.
    curve: Curve,
    /// The middle of each wide stretch with no values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    valleys: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    grid: Option<Grid>,
    /// What a likelihood is for each of.
    unit: f64,
    mean: f64,
    deviation: f64,
}

/// The numbers (origin + k · step) / scale. The three are whole, so that decimals come out exactly.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Grid {
    origin: f64,
    step: f64,
    scale: f64,
}

impl Grid {
    /// The rounding of `cells`, which lie from `low` to `high`. The step between a few values would give them away, so
    /// `is_step_secret` leaves it at 1.
    fn of(
        cells: impl Iterator<Item = f64> + Clone,
        [low, high]: [f64; 2],
        is_step_secret: bool,
    ) -> Option<Self> {
        let is_whole = |x: f64| x.abs() < 1e13 && (x - x.round()).abs() <= 1e-15 * x.abs();
        let mut scales = (0..=9).map(|places| 10_f64.powi(places));
        let scale = scales.find(|scale| cells.clone().all(|cell| is_whole(cell * scale)))?;
        let whole = |cell: f64| (cell * scale).round();
        let (origin, end) = (whole(low), whole(high));
        let step = cells.fold(0, |step, cell| gcd((whole(cell) - origin) as u64, step));
        let step = if is_step_secret { 1.0 } else { step.max(1) as f64 };
        let grid = Self { origin: origin.rem_euclid(step) + 0.0, step, scale };
        ((end - origin) / step <= MAX_STEPS).then_some(grid)
    }

    fn nearest(self, x: f64) -> f64 {
        let steps = ((x * self.scale - self.origin) / self.step).round();
        let nearest = (self.origin + steps * self.step) / self.scale;
        if nearest.is_finite() { nearest + 0.0 } else { x }
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if a == 0 { b } else { gcd(b % a, a) }
}

/// Of `cells` in rising order.
fn valleys(cells: &[f64]) -> Vec<f64> {
    let mut gaps =
        Vec::from_iter(cells.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > 0.0));
    gaps.sort_unstable_by(f64::total_cmp);
    let usual = gaps.get(gaps.len() / 2).copied().unwrap_or(0.0);
    let valley = |around: &[f64]| {
        let [first, below, above, last] =
            [0, VALLEY_CELLS - 1, VALLEY_CELLS, 2 * VALLEY_CELLS - 1].map(|index| around[index]);
        let quarter = (above - below) / 4.0;
        (above - below > 3.0 * usual.max(below - first).max(last - above))
            .then(|| [above - below, roundest_between(below + quarter, above - quarter)])
    };
    let mut valleys = Vec::from_iter(cells.windows(2 * VALLEY_CELLS).filter_map(valley));
    valleys.sort_by(|a, b| b[0].total_cmp(&a[0]));
    valleys.iter().take(MAX_VALLEYS).map(|[_, middle]| *middle).collect()
}

/// The values without the point masses at their ends that lie far from all the rest, as 999 does among ages. A
/// curve that reached those would draw values on the way to them.
fn without_sentinels(
    mut values: &[(f64, usize)],
    is_atom: impl Fn(f64) -> bool,
) -> &[(f64, usize)] {
    while let [(first, _), (second, _), .., (before_last, _), (last, _)] = *values {
        if is_atom(last) && last - before_last > before_last - first {
            values = &values[..values.len() - 1];
        } else if is_atom(first) && second - first > last - second {
            values = &values[1..];
        } else {
            break;
        }
    }
    values
}

/// Which of the `values` on a grid of `step` are common only by chance. None are, unless the counts of nearly all
/// differ from their neighbours' by no more than Poisson noise.
fn common_by_chance(values: &[(f64, usize)], step: f64) -> Vec<bool> {
    let excess = |(index, &(value, count)): (usize, &(f64, usize))| {
        let around =
            &values[index.saturating_sub(NEIGHBOURS)..values.len().min(index + NEIGHBOURS + 1)];
        let near = around
            .iter()
            .filter(|other| (other.0 - value).abs() < (NEIGHBOURS as f64 + 0.5) * step);
        let usual =
            (near.map(|other| other.1).sum::<usize>() - count) as f64 / (2 * NEIGHBOURS) as f64;
        // The root of a Poisson count has a deviation of a half.
        2.0 * ((count as f64 + 0.375).sqrt() - (usual + 0.375).sqrt())
    };
    let excesses = Vec::from_iter(values.iter().enumerate().map(excess));
    let squares = excesses.iter().map(|excess| excess.powi(2).min(9.0)).sum::<f64>();
    let is_smooth = values.len() >= LEAST_SMOOTH && squares < 1.4 * values.len() as f64;
    excesses.iter().map(|&excess| is_smooth && excess < 3.5).collect()
}

impl Numbers {
    pub(super) fn fit(
        all: impl Iterator<Item = f64> + Clone,
        precision: Precision,
        may_keep: &dyn Fn(f64, usize) -> bool,
    ) -> Self {
        let mut cells = thinned(all.clone());
        let rows = cells.len() as f64;
        let mut mean = cells.iter().sum::<f64>() / rows;
        let deviation = (cells.iter().map(|cell| (cell - mean).powi(2)).sum::<f64>() / rows).sqrt();
        cells.sort_unstable_by(f64::total_cmp);
        let (valleys, runs) = (valleys(&cells), cells.chunk_by(|a, b| a == b));
        let mut values = Vec::with_capacity(runs.clone().count());
        values.extend(runs.map(|same| (same[0] + 0.0, same.len())));
        drop(cells);

        let is_secret = |&(value, count): &(f64, usize)| !may_keep(value, count);
        let present = all.filter(|cell| !cell.is_nan());
        let range = [values[0].0, values[values.len() - 1].0];
        let is_step_secret = values.len() < MIN_PEOPLE && values.iter().any(is_secret);
        let grid = Grid::of(present.clone(), range, is_step_secret)
            .filter(|_| precision != Precision::Continuous && values.len() > 1);

        let by_chance =
            grid.map_or(Vec::new(), |grid| common_by_chance(&values, grid.step / grid.scale));
        let peaks =
            values.iter().enumerate().filter(|(index, _)| by_chance.get(*index) != Some(&true));
        let peaks = peaks.map(|(_, value)| value);
        let mut counts = Vec::from_iter(
            peaks.clone().map(|&(_, count)| count).filter(|&count| count >= LEAST_ATOM),
        );
        counts.sort_unstable_by(|a, b| b.cmp(a));
        let least =
            counts.get(MAX_ATOMS).map_or(LEAST_ATOM.min(rows as usize).max(2), |count| count + 1);
        let mut through = 0.0;
        let atoms = peaks.filter(|value| value.1 >= least && !is_secret(value));
        let atoms = Vec::from_iter(atoms.map(|&(value, count)| {
            through += count as f64 / (rows + 0.1);
            [value, through, 0.0]
        }));
        let is_atom = |x: f64| atoms.binary_search_by(|atom| atom[0].total_cmp(&x)).is_ok();

        if let Some(index) = values.iter().position(|value| value.0 == mean && is_secret(value)) {
            mean = stand_in(&values, index);
        }
        // A point mass lends the curve one cell, so that the curve covers the range.
        values.iter_mut().filter(|(value, _)| is_atom(*value)).for_each(|(_, count)| *count = 1);
        let curve = loop {
            let covered = without_sentinels(&values, is_atom);
            let curve = Curve::fit(covered, &valleys, |index| match covered[index] {
                own if is_atom(own.0) || !is_secret(&own) => own.0,
                _ => stand_in(covered, index),
            });
            // A stand-in may be the value of a cell that thinning passed over.
            let is_new = |cell: &f64| values.binary_search_by(|x| x.0.total_cmp(cell)).is_err();
            let cells = present.clone().map(|cell| cell + 0.0);
            let found =
                Vec::from_iter(cells.filter(|&cell| curve.has_knot_at(cell) && is_new(&cell)));
            if found.is_empty() {
                break curve;
            }
            values.extend(found.into_iter().map(|cell| (cell, 1)));
            values.sort_by(|a, b| a.0.total_cmp(&b.0));
            values.dedup_by_key(|value| value.0);
        };
        let unit = if let Precision::Unit(unit) = precision { unit } else { 1.0 };
        let mut numbers = Self { atoms, curve, valleys, grid, unit, mean, deviation };
        for index in 0..numbers.atoms.len() {
            numbers.atoms[index][2] = sigmoids(numbers.score(numbers.atoms[index][0], index + 1)).0;
        }
        numbers
    }

    /// The share of the cells in the first `atoms` point masses.
    fn share_of(&self, atoms: usize) -> f64 {
        atoms.checked_sub(1).map_or(0.0, |last| self.atoms[last][1])
    }

    /// logit F(x), where `atoms` point masses count as below x.
    fn score(&self, x: f64, atoms: usize) -> f64 {
        let g = self.curve.at(x).0;
        if self.atoms.is_empty() {
            return g;
        }
        let (below, all, (lower, upper)) =
            (self.share_of(atoms), self.share_of(self.atoms.len()), sigmoids(g));
        ((below + (1.0 - all) * lower) / (all - below + (1.0 - all) * upper)).ln()
    }

    pub(super) fn span(&self, value: f64) -> Span {
        let value = self.grid.map_or(value, |grid| grid.nearest(value));
        let step = self.step().unwrap_or(0.0);
        let before = self.atoms.partition_point(|atom| atom[0] < value - step / 2.0);
        let is_atom = self.atoms.get(before).is_some_and(|atom| atom[0] <= value + step / 2.0);
        let low = self.score(value - step / 2.0, before);
        if is_atom || step > 0.0 {
            let width = self.score(value + step / 2.0, before + usize::from(is_atom)) - low;
            if width > 1e-3 * POINT {
                let log_scale = if step > 0.0 { (self.unit / step).ln() } else { 0.0 };
                return Span { low, width, log_scale };
            }
        }
        let (g, slope) = self.curve.at(value);
        let of_atoms = match self.atoms.len() {
            0 => 0.0,
            atoms => (1.0 - self.share_of(atoms)).ln() + log_logistic(g) - log_logistic(low),
        };
        Span { low, width: POINT, log_scale: slope.ln() + of_atoms + (self.unit / POINT).ln() }
    }

    pub(super) fn value_at(&self, score: f64) -> f64 {
        let x = if self.atoms.is_empty() {
            self.curve.inverse(score)
        } else {
            let u = sigmoids(score).0;
            let before = self.atoms.partition_point(|atom| atom[2] < u);
            let below = self.share_of(before);
            if let Some([value, ..]) =
                self.atoms.get(before).filter(|[_, through, top]| u >= top - (through - below))
            {
                return *value;
            }
            self.curve
                .inverse(logit(((u - below) / (1.0 - self.share_of(self.atoms.len()))).max(0.0)))
        };
        // Rounding must not carry a value past a bound, to the extreme that it stands in for.
        let (rounded, [low, high]) = (self.round(x), self.range());
        let step = self.step().unwrap_or(0.0);
        match rounded {
            _ if high - low < 2.0 * step => rounded,
            _ if rounded > high + 1e-6 * step => self.round(rounded - step),
            _ if rounded < low - 1e-6 * step => self.round(rounded + step),
            _ => rounded,
        }
    }

    /// The [standardised](Self::standardised) number that has `score`, neither rounded nor held within the range.
    pub fn standard_at(&self, score: f64) -> f64 {
        let (all, (lower, upper)) = (self.share_of(self.atoms.len()), sigmoids(score));
        let before = self.atoms.partition_point(|atom| atom[2] < lower);
        let below = self.share_of(before);
        self.standardised(match self.atoms.get(before) {
            Some([value, through, top]) if lower >= top - (through - below) => *value,
            _ if all == 0.0 => self.curve.unbounded_inverse(score),
            _ => {
                let [lower, upper] = [lower - below, upper - (all - below)].map(|x| x.max(1e-150));
                self.curve.unbounded_inverse((lower / upper).ln())
            }
        })
    }

    /// The score of the number that is `standard` deviations above the mean: the inverse of [`standard_at`](Self::standard_at).
    pub fn score_of_standard(&self, standard: f64) -> f64 {
        let x = self.mean + self.deviation * standard;
        self.score(x, self.atoms.partition_point(|atom| atom[0] < x))
    }

    /// Whether it is spread out, with no [clusters](Self::edges) and no [sentinels](Self::sentinels).
    pub fn is_smooth(&self) -> bool {
        self.deviation > 0.0 && self.edges().is_empty() && self.sentinels().is_empty()
    }

    /// The scores that divide it into clusters, in rising order: at wide stretches with no values, and on each side of a
    /// heavy point mass. Ranks hide those edges, so a smooth model of scores would leak across them.
    pub fn edges(&self) -> Vec<f64> {
        let share = |atom: usize| self.share_of(atom + 1) - self.share_of(atom);
        let mut heavy = Vec::from_iter((0..self.atoms.len()).filter(|&atom| share(atom) >= HEAVY));
        heavy.sort_by(|&a, &b| share(b).total_cmp(&share(a)));
        let spans = heavy.iter().take(MAX_HEAVY).map(|&atom| self.span(self.atoms[atom][0]));
        let of_valleys = self.valleys.iter().map(|&middle| self.span(middle).low);
        let mut edges = Vec::from_iter(
            spans.flat_map(|span| [span.low, span.low + span.width]).chain(of_valleys),
        );
        edges.sort_by(f64::total_cmp);
        edges.dedup_by(|a, b| *a - *b < 1e-9);
        edges
    }

    /// The nearest value at the column's precision.
    pub fn round(&self, x: f64) -> f64 {
        self.grid.map_or(x, |grid| grid.nearest(x))
    }

    /// The distance between neighbouring values, if they are rounded.
    pub fn step(&self) -> Option<f64> {
        self.grid.map(|grid| grid.step / grid.scale)
    }

    /// The [range](Self::range) without the [sentinels](Self::sentinels).
    pub fn ordinary_range(&self) -> [f64; 2] {
        self.curve.range()
    }

    /// The point masses that lie far from all other values, as 999 does among ages, in rising order.
    pub fn sentinels(&self) -> Vec<f64> {
        let [low, high] = self.ordinary_range();
        self.atoms.iter().map(|atom| atom[0]).filter(|x| !(low..=high).contains(x)).collect()
    }

    /// The bounds of its samples: the smallest and the largest value that was seen or, if few cells had that, a
    /// round number further in.
    pub fn range(&self) -> [f64; 2] {
        let ends = self.atoms.first().into_iter().chain(self.atoms.last());
        ends.fold(self.curve.range(), |[low, high], atom| [low.min(atom[0]), high.max(atom[0])])
    }

    /// Whether `x` could have been seen: it is within the range, or not far past a bound that stands in for an extreme.
    pub fn admits(&self, x: f64) -> bool {
        let [low, high] = self.range();
        let nearest = x.clamp(low, high);
        let is_exact = self.atoms.iter().any(|atom| atom[0] == nearest);
        x == nearest || !is_exact && (x - nearest).abs() <= (high - low) / 2.0
    }

    /// Every value that was seen, if each was seen often.
    pub fn listed(&self) -> Option<Vec<f64>> {
        let rest = 1.0 - self.share_of(self.atoms.len());
        let smallest = (0..self.atoms.len())
            .map(|atom| self.share_of(atom + 1) - self.share_of(atom))
            .reduce(f64::min)?;
        (rest * 40.0 < smallest).then(|| self.atoms.iter().map(|atom| atom[0]).collect())
    }

    /// How many standard deviations `x` is above the mean.
    pub fn standardised(&self, x: f64) -> f64 {
        if self.deviation > 0.0 { (x - self.mean) / self.deviation } else { 0.0 }
    }

    pub(super) fn measure(&self) -> Measure {
        match self.grid {
            Some(grid) if grid.scale == 1.0 => Measure::Mass,
            None if !self.atoms.is_empty() => Measure::Mixed,
            _ => Measure::Density,
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        let is_grid = |grid: Grid| grid.step >= 1.0 && grid.scale >= 1.0;
        self.curve.is_valid()
            && self.atoms.is_sorted_by(|a, b| a[0] < b[0] && a[1] < b[1])
            && self.atoms.iter().all(|atom| atom[1] > 0.0 && atom[1] < 1.0)
            && self.grid.is_none_or(is_grid)
            && self.unit > 0.0
            && self.deviation.is_finite()
    }
}
