//! Being later is not an anomaly: a later row is judged as if it had come within the time that training saw.

use dgm_core::ndarray::Array2;
use dgm_data::{Data, Notation};

use super::Tabular;
use super::fill::cells_of;
use super::plan::Plan;
use super::row::Row;
use crate::rules::{Interval, Rule};

const DAY: f64 = 86_400.0;
const YEAR: f64 = 365.2425 * DAY;
/// A date may be this much later than the last, or as much later as the first was earlier. Beyond that it is a mistake.
const HORIZON: f64 = 3.0 * YEAR;

/// A column of dates, or of years as numbers, and the range that training saw.
pub struct Clock {
    place: usize,
    range: Interval,
    is_year: bool,
}

impl Clock {
    /// How far back `date` must go to be within the range, keeping as much as it can of its season, weekday and hour.
    fn shift(&self, date: f64, step: f64) -> Option<f64> {
        let (late, span) = (date - self.range.high, self.range.high - self.range.low);
        let cycle = [7.0 * DAY, DAY, step]
            .into_iter()
            .find(|&cycle| cycle <= span + step && cycle >= step)?;
        let turn = match span + step {
            days if days > YEAR - 14.0 * DAY => YEAR,
            days => (days / cycle).floor() * cycle,
        };
        let turns = ((late / turn).ceil() * turn / cycle).round() * cycle;
        (late > 0.0 && late <= HORIZON.max(span))
            .then_some(turns.max((late / cycle).ceil() * cycle))
    }
}

impl Tabular<'_> {
    pub(super) fn clocks(&self) -> Vec<Clock> {
        let clock = |place: usize| {
            let range = Interval::from(self.numbers(place)?.ordinary_range());
            let is_year = match &self.schema.columns[place].notation {
                Notation::Date(_) => false,
                _ if self.schema.name(place).to_lowercase().contains("year")
                    && range.low >= 1900.0
                    && range.high <= 2200.0 =>
                {
                    true
                }
                _ => return None,
            };
            Some(Clock { place, range, is_year })
        };
        (0..self.schema.width())
            .filter(|_| self.layout.is_searched && self.layout.steps.is_none())
            .filter_map(clock)
            .collect()
    }

    /// The values of `rows`, with each later row moved back into the time that training saw; `None` if there is no such row.
    pub fn brought_back(&self, rows: &Data) -> Option<Array2<f64>> {
        let (clocks, plan, mut values) = (self.clocks(), Plan::new(self, true), None);
        for row in (0..rows.rows()).filter(|_| !clocks.is_empty()) {
            let mut cells = cells_of(rows, row);
            if self.bring_back(&mut cells, &clocks) {
                let own = values.get_or_insert_with(|| rows.to_array()).row_mut(row);
                let moved =
                    own.into_iter().zip(Vec::from_iter(Row::new(&plan, &cells, &[]).cells()));
                moved
                    .filter(|(own, new)| !own.is_nan() && !new.is_nan())
                    .for_each(|(own, new)| *own = new);
            }
        }
        values
    }

    /// Moves all the dates of a later row back together, and says whether it did.
    pub(super) fn bring_back(&self, cells: &mut [f64], clocks: &[Clock]) -> bool {
        let rules = &self.layout.rules;
        let is_ordinary = |clock: &&Clock| {
            !cells[clock.place].is_nan()
                && !rules.sentinels_of(clock.place).contains(&cells[clock.place])
        };
        let (years, dates): (Vec<_>, Vec<&Clock>) =
            clocks.iter().filter(is_ordinary).partition(|clock| clock.is_year);
        let outside = |shift: &f64| {
            let is_outside = |clock: &&&Clock| {
                !clock
                    .range
                    .widened(7.0 * DAY * f64::from(*shift > 0.0))
                    .contains(cells[clock.place] - shift)
            };
            dates.iter().filter(is_outside).count()
        };
        let shifts = dates
            .iter()
            .filter_map(|clock| clock.shift(cells[clock.place], self.step(clock.place)));
        let shift =
            [0.0].into_iter().chain(shifts).min_by_key(outside).filter(|&shift| shift > 0.0);
        let late = Vec::from_iter(years.into_iter().filter(|clock| {
            (0.5..=HORIZON / YEAR).contains(&(cells[clock.place] - clock.range.high))
        }));
        late.iter().for_each(|clock| cells[clock.place] = clock.range.high.round());
        if let Some(shift) = shift {
            dates.iter().for_each(|clock| {
                cells[clock.place] = self.round(clock.place, cells[clock.place] - shift)
            });
            // What was read off the old date is read again off the new.
            for rule in &rules.list {
                if let Rule::Lookup(lookup) = rule
                    && lookup
                        .keys
                        .iter()
                        .any(|key| dates.iter().any(|clock| clock.place == key.place))
                {
                    cells[lookup.result] = f64::NAN;
                }
            }
        }
        shift.is_some() || !late.is_empty()
    }
}
