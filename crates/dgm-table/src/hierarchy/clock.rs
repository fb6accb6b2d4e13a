//! Columns that only repeat a part of the time, as `month` and `hour` do beside a timestamp.

use dgm_core::Rng;
use dgm_data::{Data, DatePattern, Field, Notation, Schema};
use serde::{Deserialize, Serialize};

const HOUR: f64 = 3600.0;
const FIELDS: [Field; 5] = [Field::Year, Field::Month, Field::Day, Field::Hour, Field::Week];
/// The hours by which local time may be ahead of the timestamp's, likeliest first.
const MOST_HOURS: i32 = 14;
/// So many rows are tried, and this share of them may disagree.
const TRIED: usize = 1000;
const MISTAKES: f64 = 0.002;

/// What such a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reading {
    Field(Field),
    /// How many whole periods of so many days have passed since this day of [`Field::Date`].
    Count([f64; 2]),
}

impl Reading {
    fn of(self, time: f64, pattern: &DatePattern) -> f64 {
        match self {
            Self::Field(field) => pattern.field(time, field),
            Self::Count([days, since]) => {
                ((pattern.field(time, Field::Date) - since) / days).floor()
            }
        }
    }

    /// The fields, and the counts of days and of weeks that give this `cell` on this `day`.
    fn all(cell: f64, day: f64) -> impl Iterator<Item = Self> {
        let weeks = (0..7).map(move |late| Self::Count([7.0, day - 7.0 * cell - f64::from(late)]));
        FIELDS.map(Self::Field).into_iter().chain(
            [Self::Count([1.0, day - cell])]
                .into_iter()
                .chain(weeks)
                .filter(move |_| !cell.is_nan()),
        )
    }
}

/// Such columns are computed, and so go on into months that training never saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    time: usize,
    pub parts: Vec<(usize, Reading)>,
    /// The seconds by which they are ahead of the time: usually, and in the other part of the year.
    pub offsets: [f64; 2],
}

fn pattern(schema: &Schema, place: usize) -> Option<&DatePattern> {
    match &schema.columns.get(place)?.notation {
        Notation::Date(pattern) => Some(pattern),
        _ => None,
    }
}

impl Clock {
    /// `None` unless some column repeats a part of the date at `time`.
    pub fn find(data: &Data, time: usize) -> Option<Self> {
        let pattern = pattern(data.schema(), time)?;
        let mut rows = Rng::seeded(0).choose(TRIED, data.rows());
        rows.retain(|&row| !data.cell(row, time).is_nan());
        rows.first()?;
        let allowed = (MISTAKES * rows.len() as f64) as usize;
        let misses = |(place, reading): (usize, Reading), offsets: [f64; 2]| {
            let cells =
                rows.iter().map(move |&row| [time, place].map(|place| data.cell(row, place)));
            cells.filter(move |&[time, cell]| {
                !cell.is_nan() && offsets.iter().all(|by| reading.of(time + by, pattern) != cell)
            })
        };
        let numbers = Vec::from_iter((0..data.width()).filter(|&place| {
            let present = rows.iter().filter(|&&row| !data.cell(row, place).is_nan()).count();
            matches!(data.schema().columns[place].notation, Notation::Number(_))
                && 2 * present > rows.len()
        }));
        // A number that never changes is a year only if it looks like one.
        let says_something = |&(place, reading): &(usize, Reading)| {
            reading == Reading::Field(Field::Year)
                || rows.iter().any(|&row| data.cell(row, place) != data.cell(rows[0], place))
        };
        let with = |offsets: [f64; 2]| {
            let is_part = |part: &(usize, Reading)| {
                misses(*part, offsets).nth(allowed).is_none() && says_something(part)
            };
            let day = pattern.field(data.cell(rows[0], time) + offsets[0], Field::Date);
            let readings = |place: usize| {
                Reading::all(data.cell(rows[0], place), day).map(move |reading| (place, reading))
            };
            let parts = numbers.iter().filter_map(|&place| readings(place).find(is_part));
            let parts = Vec::from_iter(parts);
            let cost =
                |by: f64| parts.iter().map(|&part| misses(part, [by; 2]).count()).sum::<usize>();
            let costs = offsets.map(cost);
            let offsets = if costs[1] < costs[0] { [offsets[1], offsets[0]] } else { offsets };
            (Self { time, parts, offsets }, costs[0].min(costs[1]))
        };
        let most = if pattern.resolution() <= HOUR { MOST_HOURS } else { 0 };
        let hours =
            (0..=most).flat_map(|hours| [hours, -hours]).map(|hours| f64::from(hours) * HOUR);
        let all = hours.map(|by| with([by, by + if most > 0 { HOUR } else { 0.0 }]));
        let best = all.min_by_key(|(clock, cost)| (std::cmp::Reverse(clock.parts.len()), *cost))?.0;
        (!best.parts.is_empty()).then_some(best)
    }

    /// The parts of the time in `row`, each after its place.
    fn read(
        &self,
        row: &[f64],
        offset: f64,
        schema: &Schema,
    ) -> impl Iterator<Item = (usize, f64)> {
        let (pattern, time) = (pattern(schema, self.time).expect("a date"), row[self.time]);
        self.parts.iter().map(move |&(place, reading)| (place, reading.of(time + offset, pattern)))
    }

    /// The place of a cell of `row` that disagrees with its time, under this `offset`.
    fn disagreement(&self, row: &[f64], offset: f64, schema: &Schema) -> Option<usize> {
        let differs =
            |&(place, part): &(usize, f64)| !(row[place] + part).is_nan() && row[place] != part;
        self.read(row, offset, schema).find(differs).map(|own| own.0)
    }

    /// The offset that `row` keeps to, which is the `last` one if that will do; or else the place of a cell that keeps to none.
    pub fn offset_in(&self, row: &[f64], last: f64, schema: &Schema) -> Result<f64, usize> {
        let Some(place) = self.disagreement(row, last, schema) else { return Ok(last) };
        self.offsets
            .into_iter()
            .find(|&offset| self.disagreement(row, offset, schema).is_none())
            .ok_or(place)
    }

    /// Fills the gaps that `row` has among the parts.
    pub fn fill(&self, row: &mut [f64], offset: f64, schema: &Schema) {
        for (place, part) in Vec::from_iter(self.read(row, offset, schema)) {
            row[place] = if row[place].is_nan() { part } else { row[place] };
        }
    }

    pub fn is_consistent(&self, schema: &Schema) -> bool {
        let is_number = |part: &(usize, Reading)| {
            matches!(schema.columns.get(part.0).map(|own| &own.notation), Some(Notation::Number(_)))
        };
        pattern(schema, self.time).is_some() && self.parts.iter().all(is_number)
    }
}
