//! Standardising columns of real numbers.

use dgm_core::marginal::{roundest_between, thinned};
use dgm_core::ndarray::Array2;
use dgm_core::{Rng, laws};
use dgm_data::{Data, Result, Schema};
use serde::{Deserialize, Serialize};

use crate::People;

/// A column with at most this many distinct values, each often repeated, is sampled among them.
const MAX_LISTED: usize = 32;
/// Standardised values are held within this: a network says nothing sensible so far from its data.
const MAX_STANDARD: f64 = 1e3;
/// The log-probability that a constant column ever differs, or a copy differs from its original.
const LOG_SURPRISE: f64 = -50.0;
/// Tails are heavy if the standard deviation is this many times the median distance from the median.
const HEAVY: f64 = 8.0;
/// Standardised columns that never differ by more than this are the same to a model in `f32`.
const SAME: f64 = 1e-6;

/// How one column is standardised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standardised {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tails: Option<Tails>,
    /// These two are of the values once any heavy tails are drawn in. `std` is zero for a constant
    /// column, which the model never sees.
    mean: f64,
    std: f64,
    /// The usual gap between neighbouring values, if there are ties. Training spreads each value
    /// over this width, or the density would grow without limit at every repeated value.
    resolution: f64,
    /// Whether no value was below zero.
    non_negative: bool,
    /// If there are few values, those that enough people have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    listed: Vec<f64>,
    /// Whether there were others, so that a value between those listed is left where it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_unlisted: bool,
    /// The earlier column of which this is a copy, perhaps in other units, and the sign of the slope
    /// between them. Two such columns have no joint density, so the model sees only the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    copy_of: Option<(usize, f64)>,
}

/// x ↦ asinh((x − centre) / scale), which keeps a few huge values from squeezing the rest into a point.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Tails {
    centre: f64,
    scale: f64,
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = (values.len() - 1) / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

fn nearest_to(value: f64, others: impl Iterator<Item = f64>) -> Option<f64> {
    others.min_by(|a, b| (a - value).abs().total_cmp(&(b - value).abs()))
}

fn mean_and_std(values: impl ExactSizeIterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.clone().sum::<f64>() / count;
    (mean, (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt())
}

impl Standardised {
    /// Fits each column of `data` by itself.
    pub fn learn_each(data: &Data, people: &People) -> Result<Vec<Self>> {
        let columns: Vec<Self> = dgm_core::map_ranges(data.width(), 1, |column| {
            Self::learn(data.cells(column.start), &people.may_keep(data.cells(column.start)))
        });
        match columns.iter().position(|column| !column.std.is_finite()) {
            Some(index) => {
                let column = data.schema().describe_column(index);
                Err(data.error(format!("the values of {column} are too large; rescale them")))
            }
            None => Ok(columns),
        }
    }

    fn learn(
        cells: impl Iterator<Item = f64> + Clone,
        may_keep: &dyn Fn(f64, usize) -> bool,
    ) -> Self {
        let values = thinned(cells.clone());
        let mut sorted = values.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let runs = || sorted.chunk_by(|a, b| a == b);
        let distinct = Vec::from_iter(runs().map(|same| same[0]));
        // A median is somebody's number, and a mean can be.
        let unless_rare = |value: f64| {
            let count = cells.clone().filter(|&cell| cell == value).count();
            if count == 0 || may_keep(value, count) {
                return value;
            }
            let others = cells.clone().filter(|&cell| cell != value);
            let nearest = nearest_to(value, others).unwrap_or(value);
            roundest_between(value.min(nearest), value.max(nearest))
        };
        let mut column =
            Self { mean: distinct[0], non_negative: distinct[0] >= 0.0, ..Self::default() };
        if distinct.len() == 1 {
            return column;
        }
        let centre = median(values.clone());
        let scale = median(
            values.iter().map(|value| (value - centre).abs()).filter(|&gap| gap > 0.0).collect(),
        );
        column.tails = (mean_and_std(values.iter().copied()).1 > HEAVY * scale)
            .then(|| Tails { centre: unless_rare(centre), scale });
        (column.mean, column.std) =
            mean_and_std(values.iter().map(|&value| column.drawn_in(value)));
        column.mean = unless_rare(column.mean);
        if distinct.len() < values.len() {
            column.resolution = median(distinct.windows(2).map(|pair| pair[1] - pair[0]).collect());
        }
        if distinct.len() <= MAX_LISTED.min(values.len() / 4) {
            let common = runs().filter(|same| may_keep(same[0], same.len()));
            column.listed = common.map(|same| same[0]).collect();
            column.has_unlisted = column.listed.len() < distinct.len();
        }
        column
    }

    /// Whether a few of the column's values are far larger than the rest.
    pub fn has_heavy_tails(&self) -> bool {
        self.tails.is_some()
    }

    fn drawn_in(&self, value: f64) -> f64 {
        self.tails.map_or(value, |Tails { centre, scale }| {
            ((value - centre) / scale).clamp(-1e300, 1e300).asinh()
        })
    }

    /// Zero for a constant column.
    fn standardised(&self, value: f64) -> f64 {
        if self.std > 0.0 { (self.drawn_in(value) - self.mean) / self.std } else { 0.0 }
    }

    /// Whether the model sees it.
    fn is_modelled(&self) -> bool {
        self.std > 0.0 && self.copy_of.is_none()
    }

    /// The value as the model sees it, moved by `jitter` times the resolution.
    pub fn encode(&self, value: f64, jitter: f64) -> f32 {
        self.standardised(value + jitter * self.resolution).clamp(-MAX_STANDARD, MAX_STANDARD)
            as f32
    }

    /// The Jacobian. Beyond what the model is shown, the density falls off as the inverse square of
    /// the distance.
    fn log_slope(&self, value: f64) -> f64 {
        let of_tails = self
            .tails
            .map_or(0.0, |Tails { centre, scale }| -scale.hypot(value - centre).min(f64::MAX).ln());
        let distance = (self.drawn_in(value) - self.mean).abs().min(f64::MAX);
        of_tails - self.std.ln() - 2.0 * (distance.ln() - (MAX_STANDARD * self.std).ln()).max(0.0)
    }

    fn decode(&self, standard: f64) -> f64 {
        let inner = self.mean + self.std * standard;
        let value = self.tails.map_or(inner, |Tails { centre, scale }| {
            (centre + scale * inner.sinh()).clamp(f64::MIN, f64::MAX)
        });
        let is_near =
            |near: &f64| !self.has_unlisted || (near - value).abs() <= self.resolution / 2.0;
        let nearest = nearest_to(value, self.listed.iter().copied()).filter(is_near);
        nearest.unwrap_or(if self.non_negative && value < 0.0 { 0.0 } else { value })
    }
}

/// Copies have the same projection on a random direction, so only neighbours in that order are compared.
fn mark_copies(columns: &mut [Standardised], data: &Data) {
    // With fewer rows, columns fall on a line by chance.
    if data.rows() < 20 {
        return;
    }
    let direction = laws::normal::<f64>([data.rows().min(1 << 16)], &mut Rng::seeded(0));
    let project = |index: usize| {
        let pairs = data.cells(index).zip(direction.values().iter().cycle());
        let sum: f64 = pairs.map(|(cell, weight)| columns[index].standardised(cell) * weight).sum();
        (index, sum / data.rows() as f64)
    };
    let mut projections = Vec::from_iter(
        (0..columns.len()).filter(|&index| columns[index].is_modelled()).map(project),
    );
    projections.sort_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    for alike in projections.chunk_by_mut(|a, b| b.1.abs() - a.1.abs() < 1e-3 * SAME) {
        alike.sort_by_key(|&(index, _)| index);
        for (place, &(index, projection)) in alike.iter().enumerate().skip(1) {
            let standardised = |index: usize| {
                let column = &columns[index];
                data.cells(index).map(|cell| column.standardised(cell))
            };
            let originals =
                alike[..place].iter().filter(|(other, _)| columns[*other].is_modelled());
            let is_same = |&(other, sign): &(usize, f64)| {
                standardised(other)
                    .zip(standardised(index))
                    .all(|(a, b)| (sign * a - b).abs() < SAME)
            };
            columns[index].copy_of = originals
                .map(|&(other, theirs)| (other, (theirs * projection).signum()))
                .find(is_same);
        }
    }
}

/// Columns of real numbers, for a joint density. The model sees neither constant columns nor copies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standardiser(Vec<Standardised>);

impl Standardiser {
    /// Fits the columns of `data`, and keeps no number that too few `people` have.
    pub fn learn(data: &Data, people: &People) -> Result<Self> {
        let mut columns = Standardised::learn_each(data, people)?;
        if !columns.iter().any(Standardised::is_modelled) {
            return Err(data.error("all its rows are the same, so there is nothing to learn"));
        }
        mark_copies(&mut columns, data);
        Ok(Self(columns))
    }

    /// Whether it can be of `width` columns. It can, unless its file was damaged.
    pub fn is_consistent(&self, width: usize) -> bool {
        let follows_its_original = |(index, column): (usize, &Standardised)| {
            column
                .copy_of
                .is_none_or(|(original, _)| original < index && self.0[original].is_modelled())
        };
        self.0.len() == width && self.0.iter().enumerate().all(follows_its_original)
    }

    /// Whether the model sees every column.
    pub fn is_whole(&self) -> bool {
        self.0.iter().all(Standardised::is_modelled)
    }

    /// The columns that the model sees, with their places.
    pub fn modelled(&self) -> impl Iterator<Item = (usize, &Standardised)> {
        self.0.iter().enumerate().filter(|(_, column)| column.is_modelled())
    }

    /// The columns that copy the one at `place`, each with its place and the sign of its slope.
    pub fn copies_of(&self, place: usize) -> impl Iterator<Item = (usize, f64, &Standardised)> {
        self.0.iter().enumerate().skip(place).filter_map(move |(copy, column)| {
            let (original, sign) = column.copy_of?;
            (original == place).then_some((copy, sign, column))
        })
    }

    /// What to add to the model's log-density to have that of `row` in its own units.
    pub fn log_jacobian(&self, row: &[f64]) -> f64 {
        let columns = &self.0;
        let surprise = |distance: f64| {
            if distance > 0.0 {
                LOG_SURPRISE - 2_f64.ln() - 2.0 * distance.min(f64::MAX).ln_1p()
            } else {
                0.0
            }
        };
        let of_cell = |(column, &value): (&Standardised, &f64)| match column.copy_of {
            Some((original, sign)) => {
                let [own, theirs] =
                    [column.standardised(value), columns[original].standardised(row[original])];
                surprise((own - sign * theirs).abs() - (100.0 * SAME * (1.0 + own.abs())).min(1.0))
            }
            None if column.is_modelled() => column.log_slope(value),
            None => surprise((value - column.mean).abs()),
        };
        columns.iter().zip(row).map(of_cell).sum()
    }

    /// The model's `rows` as whole rows of `schema`.
    pub fn decode(&self, rows: &Array2<f32>, schema: &Schema) -> Array2<f64> {
        let columns = &self.0;
        let mut values = Array2::zeros((rows.nrows(), columns.len()));
        for (mut out, row) in values.outer_iter_mut().zip(rows.outer_iter()) {
            let mut modelled = row.iter().map(|&standard| f64::from(standard));
            for (index, (column, written)) in columns.iter().zip(&schema.columns).enumerate() {
                let standard = match column.copy_of {
                    Some((original, sign)) => {
                        Some(sign * columns[original].standardised(out[original]))
                    }
                    None if column.is_modelled() => modelled.next(),
                    None => None,
                };
                out[index] = standard.map_or(column.mean, |standard| {
                    written.notation.round(column.decode(standard))
                });
            }
        }
        values
    }
}
