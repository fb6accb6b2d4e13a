//! Rows that are steps, and follow from the step before.

use dgm_ar::Completion;
use dgm_core::Rng;
use dgm_data::{Field, Notation};

use super::Tabular;
use super::plan::Plan;
use super::row::{Row, Status};
use crate::layout::Source;
use crate::rules::{Interval, Operand};

const DAY: f64 = 86_400.0;
/// An end of a number's range is a limit, as 100 is of a percentage, if this share of the cells lie on it.
const LIMIT: f64 = 0.005;

/// Which columns of a step may go beyond the range that training saw.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    None,
    /// The time, and every date.
    Dates,
    /// Those, and the numbers that are drawn as changes.
    All,
}

impl<'a> Tabular<'a> {
    /// The same, for steps with these `conditions`. Those that are undated have [all](Reach::All) the reach.
    pub(crate) fn of_steps(self, conditions: &'a [f32], is_undated: bool) -> Self {
        Self {
            conditions,
            is_undated,
            reach: if is_undated { Reach::All } else { Reach::None },
            ..self
        }
    }

    pub(crate) fn reaching(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub(super) fn condition(&self, row: usize) -> &'a [f32] {
        &self.conditions[row * self.table.conditions()..][..self.table.conditions()]
    }

    pub(super) fn withholds(&self, column: usize) -> bool {
        self.is_undated && self.layout.stepping().is_dated(self.layout.sources[column])
    }

    /// The `range` that training saw at `place`, with room for its [`Reach`].
    pub(super) fn loosened(&self, place: usize, range: Interval) -> Interval {
        let Some(marginal) = self.marginal(place).filter(|_| self.reach != Reach::None) else {
            return range;
        };
        let is_time = self.layout.stepping().time == Some(place);
        let room = match self.schema.columns[place].notation {
            Notation::Date(_) => return Interval::ALL,
            _ if is_time => return Interval::ALL,
            _ if self.reach == Reach::Dates => return range,
            _ if self.layout.stepping().dated.contains(&place) => f64::INFINITY,
            _ if self.layout.sources.contains(&Source::Change(place)) => range.high - range.low,
            _ => return range,
        };
        let is_limit =
            |end: f64| marginal.span(end).is_some_and(|span| span.log_mass() > LIMIT.ln());
        let room_at = |end: f64| if room.is_finite() && is_limit(end) { 0.0 } else { room };
        let floor = if range.low >= 0.0 { 0.0 } else { f64::NEG_INFINITY };
        [(range.low - room_at(range.low)).max(floor), range.high + room_at(range.high)].into()
    }

    /// Draws the cells that these `steps` lack and, if they `may_end`, whether each is the last. Any `member` draws them all.
    pub(crate) fn draw_steps(
        &self,
        steps: &[Vec<f64>],
        may_end: bool,
        member: Option<usize>,
        rng: &mut Rng,
    ) -> Vec<Vec<f64>> {
        let plan = Plan::new(self, true);
        let open = may_end.then_some((self.layout.stepping().end(), Status::Required));
        let start = |row: usize| Row::new(&plan, &steps[row], open.as_slice()).at(row);
        let finish = |row: Row, _| {
            let cells = row.cells().zip(&self.schema.columns);
            [Vec::from_iter(cells.map(|(cell, column)| column.notation.round(cell)))]
        };
        self.table.complete_drafts(
            steps.len(),
            start,
            Completion { member, ..Completion::default() },
            rng,
            finish,
        )
    }

    /// The step with these `given` cells whose own are as near to those `wanted` as the rules allow.
    pub(crate) fn nearest_step(&self, given: &[f64], wanted: &[f64]) -> Vec<f64> {
        let plan = Plan::new(self, true);
        let mut row = Row::new(&plan, given, &[]);
        for column in self.table.order(0) {
            let source = self.layout.sources[column];
            for place in
                self.layout.places_of(source).into_iter().filter(|&place| place < wanted.len())
            {
                match source {
                    _ if row.get(place).is_some() => {}
                    Source::Cell(_) if !wanted[place].is_nan() => row.settle(place, wanted[place]),
                    _ => row.write(place, wanted[place]),
                }
            }
        }
        row.cells().collect()
    }
}

impl Row<'_> {
    pub(super) fn previous(&self, place: usize) -> f64 {
        self.values[self.plan.tabular.layout.stepping().previous(place)]
    }

    fn column_of(&self, source: Source) -> Option<usize> {
        self.plan.tabular.layout.sources.iter().position(|&own| own == source)
    }

    fn field(&self, place: usize, field: Field, date: f64) -> f64 {
        if date.is_finite() {
            Operand { place, field: Some(field) }.of(date, self.plan.tabular.schema)
        } else {
            date
        }
    }

    /// Whether it has been drawn that the cell at `place` does not repeat.
    pub(super) fn has_moved_on(&self, place: usize) -> bool {
        self.parts
            .iter()
            .any(|part| self.plan.tabular.layout.sources[part.0] == Source::Repeats(place))
    }

    /// The bounds of the [`Field::Date`] at `place`.
    pub(super) fn bounds_of_day(&self, place: usize) -> Interval {
        let dates = self.bounds_of(place);
        [dates.low, dates.high].map(|date| self.field(place, Field::Date, date)).into()
    }

    pub(super) fn bounds_of_days(&self, place: usize) -> Interval {
        let days = self.bounds_of_day(place)
            + Interval::point(-self.field(place, Field::Date, self.previous(place)));
        [days.low.max(0.0), days.high].into()
    }

    pub(super) fn bounds_of_change(&self, place: usize) -> Interval {
        let mut changes = self.bounds_of(place) + Interval::point(-self.previous(place));
        if self.column_of(Source::Days(place)).is_some() {
            let rest = DAY
                - self.field(place, Field::Time, self.previous(place))
                - self.plan.tabular.step(place);
            changes.high = changes.high.min(rest);
        }
        changes
    }

    /// Takes a wait of some `days`, by the network's `column`. On a later day, that settles all but the time of day.
    pub(super) fn wait_days(&mut self, column: usize, place: usize, days: f64) {
        self.parts.push((column, days));
        let change = self.column_of(Source::Change(place));
        if days > 0.0 || change.is_none() {
            self.parts.extend(change.map(|column| (column, f64::NAN)));
            self.fix_day(place, self.field(place, Field::Date, self.previous(place)) + days);
        }
    }

    /// Takes each part of the date at `place`, but for its time of day, from this `day`.
    pub(super) fn fix_day(&mut self, place: usize, day: f64) {
        let Notation::Date(pattern) = &self.plan.tabular.schema.columns[place].notation else {
            return;
        };
        let noon = pattern.compose(&[(Field::Date, day), (Field::Time, DAY / 2.0)]);
        let parts = self.parts_of(place).filter(|part| part.1 != Field::Time);
        let parts =
            Vec::from_iter(parts.map(|(column, field)| (column, pattern.field(noon, field))));
        self.parts.extend(parts);
    }
}
