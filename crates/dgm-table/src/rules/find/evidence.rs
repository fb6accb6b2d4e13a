//! The rows that rules are looked for in, and whether a rule is more than chance.

use dgm_core::marginal::{Marginal, Numbers, Precision, Values};
use dgm_core::ndarray::Array2;
use dgm_core::{Rng, map_ranges};
use dgm_data::{Data, DatePattern, Notation, Result, Schema};

use crate::rules::Rule;
use crate::{Modelled, People, copies, modelled};

/// Rules are looked for in so many rows, so many cells, and the first so many columns.
const MOST_ROWS: usize = 4096;
const MOST_CELLS: usize = 1 << 21;
const MOST_COLUMNS: usize = 512;
/// Fewer rows are evidence of nothing.
const LEAST_ROWS: usize = 12;
/// Shuffled rows from which the chance of keeping a rule is estimated.
const SHUFFLES: usize = 1024;
/// A rule must be e⁹ times less likely by chance than any among all that were tried.
const MARGIN: f64 = 9.0;

/// What is known of one column.
pub struct Profile {
    pub marginal: Marginal,
    /// In the rows of the evidence.
    pub cells: Vec<f64>,
    /// Its different values there, in rising order, each with its count.
    pub counts: Vec<(f64, usize)>,
    /// What its values are rounded to, or 0.
    pub unit: f64,
    /// Their mean −ln p.
    pub entropy: f64,
}

impl Profile {
    pub fn numbers(&self) -> Option<&Numbers> {
        match &self.marginal.values {
            Values::Numbers(numbers) => Some(numbers),
            Values::Levels(_) => None,
        }
    }

    /// The chance that two of its cells are the same.
    pub fn coincidence(&self) -> f64 {
        let total = self.counts.iter().map(|own| own.1 as f64).sum::<f64>();
        let pairs = self.counts.iter().map(|&(_, count)| (count * (count - 1)) as f64);
        pairs.sum::<f64>() / (total * (total - 1.0)).max(1.0)
    }

    /// How far rounding may have moved a value. Numbers with no unit may have been through `f32`.
    pub fn rounding(&self) -> f64 {
        let size = self.counts.iter().fold(f64::MIN_POSITIVE, |most, own| most.max(own.0.abs()));
        let noise = 10_f64.powf((1e-7 * size).log10().ceil());
        if self.unit > 0.0 { self.unit * 0.500_001 } else { noise }
    }
}

/// Some rows of a table, in random order, without copies, and with a gap for each sentinel among dates.
pub struct Evidence<'a> {
    pub data: &'a Data,
    pub people: &'a People<'a>,
    pub schema: &'a Schema,
    pub rows: Array2<f64>,
    /// The columns that are searched.
    pub places: Vec<usize>,
    pub sentinels: Vec<(usize, Vec<f64>)>,
    profiles: Vec<std::sync::OnceLock<Option<Profile>>>,
    /// What a row is worth as evidence, which is under 1 where people have several.
    pub worth: f64,
}

/// How many rows a rule applied to, and how many of those broke it.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub applied: usize,
    pub broken: usize,
}

impl Tally {
    fn add(&mut self, holds: Option<bool>) {
        self.applied += usize::from(holds.is_some());
        self.broken += usize::from(holds == Some(false));
    }
}

/// The different `values` but NaN, in rising order, each with its count.
pub fn count_each(values: impl Iterator<Item = f64>) -> Vec<(f64, usize)> {
    let mut sorted =
        Vec::from_iter(values.filter(|value| !value.is_nan()).map(|value| value + 0.0));
    sorted.sort_unstable_by(f64::total_cmp);
    sorted.chunk_by(|a, b| a == b).map(|same| (same[0], same.len())).collect()
}

/// The mean −ln p of some numbers under their own distribution; infinite if they have none.
pub fn entropy(values: &[f64], precision: Precision) -> f64 {
    let marginal = Marginal::of_numbers(values, precision).filter(Marginal::is_valid);
    marginal.map_or(f64::INFINITY, |marginal| mean_surprise(&marginal, values))
}

fn mean_surprise(marginal: &Marginal, values: &[f64]) -> f64 {
    let present = values.iter().filter(|value| !value.is_nan()).take(512);
    -present.clone().map(|&value| marginal.log_prob(value)).sum::<f64>()
        / present.count().max(1) as f64
}

impl<'a> Evidence<'a> {
    pub fn new(data: &'a Data, people: &'a People<'a>) -> Result<Self> {
        let originals = copies::originals(data);
        let count = originals.as_ref().map_or(data.rows(), Vec::len);
        let mut chosen =
            Rng::seeded(0).choose((MOST_CELLS / data.width()).clamp(256, MOST_ROWS), count);
        chosen.iter_mut().for_each(|row| *row = originals.as_ref().map_or(*row, |all| all[*row]));
        let mut evidence = Self {
            data,
            people,
            schema: data.schema(),
            rows: Array2::from_shape_fn((chosen.len(), data.width()), |(row, place)| {
                data.cell(chosen[row], place)
            }),
            places: Modelled::learn(data)?.places().iter().copied().take(MOST_COLUMNS).collect(),
            sentinels: Vec::new(),
            profiles: (0..data.width()).map(|_| Default::default()).collect(),
            worth: (people.count() as f64 / chosen.len() as f64).min(1.0),
        };
        for place in evidence.dates() {
            let marginal = modelled::marginal(data, place, people)?;
            let Values::Numbers(numbers) = &marginal.values else { continue };
            let sentinels = numbers.sentinels();
            if !sentinels.is_empty() {
                let clear = |cell| if sentinels.contains(&cell) { f64::NAN } else { cell };
                evidence.rows.column_mut(place).mapv_inplace(clear);
                evidence.sentinels.push((place, sentinels));
            }
        }
        let varies = map_ranges(evidence.places.len(), 1, |index| {
            evidence
                .try_profile(evidence.places[index.start])
                .is_some_and(|own| own.counts.len() > 1)
        });
        let mut varies = varies.into_iter();
        evidence.places.retain(|_| varies.next() == Some(true));
        Ok(evidence)
    }

    /// `None` for a column with no values.
    pub fn try_profile(&self, place: usize) -> Option<&Profile> {
        let make = || {
            let (cells, notation) =
                (self.rows.column(place).to_vec(), &self.schema.columns[place].notation);
            let marginal = modelled::marginal(self.data, place, self.people)
                .ok()
                .filter(|_| notation.has_values())?;
            let step =
                if let Values::Numbers(numbers) = &marginal.values { numbers.step() } else { None };
            // The decimals of a step, as a step of 250 is no licence to be 125 out.
            let decimals = |step: f64| {
                (0..=9).find(|&places| (step * 10_f64.powi(places) + 1e-6).fract() < 2e-6)
            };
            let inferred = || step.and_then(decimals).map(|places| 10_f64.powi(-places));
            let unit = modelled::unit(notation).or_else(inferred).unwrap_or(0.0);
            let (counts, entropy) =
                (count_each(cells.iter().copied()), mean_surprise(&marginal, &cells));
            Some(Profile { marginal, cells, counts, unit, entropy })
        };
        self.profiles[place].get_or_init(make).as_ref()
    }

    pub fn profile(&self, place: usize) -> &Profile {
        self.try_profile(place).expect("a column with values")
    }

    pub fn pattern(&self, place: usize) -> Option<&'a DatePattern> {
        match &self.schema.columns[place].notation {
            Notation::Date(pattern) => Some(pattern),
            _ => None,
        }
    }

    pub fn dates(&self) -> Vec<usize> {
        self.places.iter().copied().filter(|&place| self.pattern(place).is_some()).collect()
    }

    pub fn is_category(&self, place: usize) -> bool {
        matches!(self.schema.columns[place].notation, Notation::Category(_))
    }

    pub fn each_row(&self) -> impl Iterator<Item = &[f64]> + Clone {
        self.rows.as_slice().expect("rows in order").chunks_exact(self.rows.ncols())
    }

    /// How the rows keep `rule`; `None` if more than a share `allowance` of them break it.
    pub fn tally(&self, rule: &Rule, allowance: f64) -> Option<Tally> {
        let mut tally = Tally::default();
        for row in self.each_row() {
            tally.add(rule.holds(row, self.schema));
            if tally.broken as f64 > 4.0 + 4.0 * allowance * tally.applied as f64 {
                return None;
            }
        }
        (tally.broken as f64 <= allowance * tally.applied as f64).then_some(tally)
    }

    /// The share of rows that break `rule` once each of the `shuffled` columns is taken from another row.
    pub fn breaks_by_chance(&self, rule: &Rule, shuffled: &[usize]) -> f64 {
        let (count, places) = (self.rows.nrows(), rule.places());
        let (mut tally, mut row, rng) =
            (Tally::default(), vec![f64::NAN; self.rows.ncols()], &mut Rng::seeded(0));
        for trial in 0..SHUFFLES {
            places.iter().for_each(|&place| row[place] = self.rows[[trial % count, place]]);
            shuffled
                .iter()
                .for_each(|&place| row[place] = self.rows[[rng.seed() as usize % count, place]]);
            tally.add(rule.holds(&row, self.schema));
        }
        tally.broken as f64 / (tally.applied + 1) as f64
    }

    /// Whether `surprise` nats are too many for chance, after trying every rule of so many `columns`.
    pub fn is_significant(&self, surprise: f64, columns: usize) -> bool {
        self.worth * surprise > MARGIN + columns as f64 * (self.places.len().max(2) as f64).ln()
    }

    /// Whether the rows keep `rule`, but for a share `allowance`, and would not by chance.
    pub fn supports(&self, rule: &Rule, allowance: f64) -> bool {
        self.tally(rule, allowance).is_some_and(|Tally { applied, broken }| {
            let places = rule.places();
            let each = -(-self.breaks_by_chance(rule, &places)).ln_1p();
            let surprise = (applied - broken) as f64 * each - broken as f64 * (applied as f64).ln();
            applied >= LEAST_ROWS && self.is_significant(surprise, places.len().min(4))
        })
    }
}
