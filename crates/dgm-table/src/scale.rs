//! Rows as metrics see them: as points for distances, and as variables for tests.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dgm_core::Rng;
use dgm_core::ndarray::{Array2, ArrayView2};
use dgm_data::{Data, Decimals, Levels, Notation, OTHER, Result, Schema};

/// A category's rarer values are not told apart.
const MOST_LEVELS: usize = 32;

enum Feature {
    /// A gap is at the mean, and has a feature of its own.
    Number {
        mean: f64,
        std: f64,
    },
    IsLevel(f64),
    IsGap,
}

/// Puts columns on one scale: images as a whole from 0 to 1, each number of a table by its own spread, and each
/// category as 0 or 1 for each of its values.
pub struct Scale(Vec<(usize, Feature)>);

impl Scale {
    /// The scale that suits `rows`.
    pub fn of(rows: &Data) -> Self {
        if rows.schema().image.is_some() {
            let std = rows.grey_levels().map_or(1.0, |levels| (levels - 1) as f64);
            let feature = |place| (place, Feature::Number { mean: 0.0, std });
            return Self((0..rows.width()).map(feature).collect());
        }
        let mut features = Vec::new();
        let columns = rows.schema().columns.iter().enumerate();
        for (place, column) in columns.filter(|(_, column)| column.notation.has_values()) {
            let mut values = rows.column(place);
            values.retain(|value| !value.is_nan());
            features.extend((values.len() < rows.rows()).then_some((place, Feature::IsGap)));
            if let Notation::Category(_) = column.notation {
                values.sort_by(f64::total_cmp);
                let mut levels = Vec::from_iter(values.chunk_by(|a, b| a == b));
                levels.sort_by_key(|same| std::cmp::Reverse(same.len()));
                features.extend(
                    levels.iter().take(MOST_LEVELS).map(|same| (place, Feature::IsLevel(same[0]))),
                );
            } else if !values.is_empty() {
                let values = dgm_core::ndarray::Array1::from(values);
                let std = Some(values.std(0.0)).filter(|std| std.is_normal()).unwrap_or(1.0);
                let mean = values.sum() / values.len() as f64;
                features.push((place, Feature::Number { mean, std }));
            }
        }
        Self(features)
    }

    /// `[n, columns]` rows as `[n, features]` points.
    pub fn apply(&self, rows: ArrayView2<f64>) -> Array2<f64> {
        Array2::from_shape_fn((rows.nrows(), self.0.len()), |(row, index)| {
            match (rows[[row, self.0[index].0]], &self.0[index].1) {
                (value, Feature::IsGap) => value.is_nan().into(),
                (value, Feature::IsLevel(level)) => (value == *level).into(),
                (value, _) if value.is_nan() => 0.0,
                (value, Feature::Number { mean, std }) => ((value - mean) / std).clamp(-1e6, 1e6),
            }
        })
    }
}

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
/// A time has a wait from each of so many time columns before it.
const WAITS: usize = 4;

/// What an analyst looks at in a table: each column that has values, the labels, the weekday and the hour (in UTC) of
/// each time, and the waits between times.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variables {
    /// The real rows, and then the samples, with a column for each variable. They have one schema.
    pub sides: [Data; 2],
    /// For each variable, the places of the two columns that it comes from. They differ only for a wait. The labels
    /// are at the place after the last column.
    pub sources: Vec<[usize; 2]>,
}

struct Variable {
    name: String,
    notation: Notation,
    sources: [usize; 2],
    /// Those of the real rows, and then those of the samples.
    cells: Vec<f64>,
}

impl Variables {
    /// The variables of `real` rows and of `samples` with the same columns.
    pub fn of(real: &Data, samples: &Data) -> Result<Self> {
        let samples = samples.matching(real.schema())?;
        let schema = samples.schema();
        let column = |place: usize| Variable {
            name: if schema.names.is_some() {
                schema.name(place)
            } else {
                schema.describe_column(place)
            },
            notation: schema.columns[place].notation.clone(),
            sources: [place; 2],
            cells: real.cells(place).chain(samples.cells(place)).collect(),
        };
        let places = (0..real.width()).filter(|&place| schema.columns[place].notation.has_values());
        let columns = places.map(column).chain(Variable::of_labels(real, &samples));
        let mut all = Vec::from_iter(columns.map(Variable::commonest_first));
        let times =
            Vec::from_iter(all.iter().filter(|own| matches!(own.notation, Notation::Date(_))));
        let mut derived = Vec::new();
        for (index, time) in times.iter().enumerate() {
            derived.extend(time.calendar());
            let earlier =
                times[..index].iter().rev().filter(|start| start.spans_days() == time.spans_days());
            derived.extend(earlier.take(WAITS).map(|start| time.wait_since(start, real.rows())));
        }
        all.extend(derived);

        let mut schema = Schema::plain(0, Decimals::Any);
        schema.names = Some(all.iter().map(|own| own.name.clone()).collect());
        schema.columns = all.iter().map(|own| own.notation.clone().into()).collect();
        let side = |rows: &Data, first: usize| {
            let cells = Array2::from_shape_fn((rows.rows(), all.len()), |(row, index)| {
                all[index].cells[first + row]
            });
            Data::new(rows.source(), schema.clone(), cells)
        };
        Ok(Self {
            sides: [side(real, 0)?, side(&samples, real.rows())?],
            sources: all.iter().map(|own| own.sources).collect(),
        })
    }
}

impl Variable {
    /// The labels as a category, if every row of both has one.
    fn of_labels(real: &Data, samples: &Data) -> Option<Self> {
        let (name, own, sampled) =
            (&real.schema().label_column.as_ref()?.name, real.labels()?, samples.labels()?);
        let mut numbers = BTreeMap::new();
        let mut number = |label, may_be_pooled: bool| {
            let is_pooled =
                may_be_pooled && numbers.contains_key(OTHER) && !numbers.contains_key(label);
            let next = numbers.len();
            *numbers.entry(if is_pooled { OTHER } else { label }).or_insert(next) as f64
        };
        let of_samples = Vec::from_iter(sampled.iter().map(|label| number(label.as_str(), false)));
        let cells =
            own.iter().map(|label| number(label.as_str(), true)).chain(of_samples).collect();
        let mut names = Vec::from_iter(numbers);
        names.sort_by_key(|&(_, number)| number);
        own.iter().chain(sampled).all(|label| !label.is_empty()).then(|| Self {
            name: name.clone(),
            notation: Notation::Category(Levels::new(names.iter().map(|&(name, _)| name))),
            sources: [real.width(); 2],
            cells,
        })
    }

    /// Renumbers a category's levels by their counts. As they were read, those that only samples have come last,
    /// which would give the samples away.
    fn commonest_first(mut self) -> Self {
        let Notation::Category(levels) = &mut self.notation else { return self };
        let mut counts = vec![0_usize; levels.names.len()];
        self.cells
            .iter()
            .filter(|cell| !cell.is_nan())
            .for_each(|&level| counts[level as usize] += 1);
        let mut order = Rng::seeded(0).permutation(counts.len());
        order.sort_by_key(|&level| Reverse(counts[level]));
        let mut numbers = vec![0.0; order.len()];
        order.iter().enumerate().for_each(|(number, &level)| numbers[level] = number as f64);
        self.cells
            .iter_mut()
            .filter(|cell| !cell.is_nan())
            .for_each(|cell| *cell = numbers[*cell as usize]);
        *levels = Levels::new(order.iter().map(|&level| &levels.names[level]));
        self
    }

    /// Whether it is of dates, and not of times of day.
    fn spans_days(&self) -> bool {
        self.cells.iter().any(|time| time.abs() > 2.0 * DAY)
    }

    /// A time's weekday and its hour, if it is written finely enough to have them.
    fn calendar(&self) -> Vec<Self> {
        let resolution = match &self.notation {
            Notation::Date(pattern) if self.spans_days() => pattern.resolution(),
            _ => return Vec::new(),
        };
        let part = |name: &str, notation, value: fn(f64) -> f64| Self {
            name: format!("{name} of {}", self.name),
            notation,
            sources: self.sources,
            cells: self.cells.iter().copied().map(value).collect(),
        };
        // 1970 began on a Thursday.
        let weekday = || {
            part("weekday", Notation::Category(Levels::new(WEEKDAYS)), |time| {
                ((time / DAY).floor() + 3.0).rem_euclid(7.0)
            })
        };
        let hour = || {
            part("hour", Decimals::Exactly(0).into(), |time| (time / HOUR).floor().rem_euclid(24.0))
        };
        (resolution <= DAY).then(weekday).into_iter().chain((resolution < DAY).then(hour)).collect()
    }

    /// In the largest unit that most waits in the first rows, the `real` ones, reach.
    fn wait_since(&self, start: &Self, real: usize) -> Self {
        let waits = || self.cells.iter().zip(&start.cells).map(|(end, start)| end - start);
        let over = |least: f64| waits().take(real).filter(|wait| wait.abs() > least).count();
        let suits = |&(_, seconds): &(&str, f64)| 2 * over(seconds.next_down()) >= over(0.0);
        let (unit, seconds) = [("days", DAY), ("hours", HOUR), ("minutes", 60.0)]
            .into_iter()
            .find(suits)
            .unwrap_or(("seconds", 1.0));
        Self {
            name: format!("{unit} from {} to {}", start.name, self.name),
            notation: Decimals::Any.into(),
            sources: [start.sources[0], self.sources[0]],
            cells: waits().map(|wait| wait / seconds).collect(),
        }
    }
}
