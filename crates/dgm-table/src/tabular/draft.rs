//! A row as the network completes it, by the network's own columns.

use dgm_ar::Draft;
use dgm_data::{Field, Notation};

use super::row::{Row, Status};
use crate::layout::Source;
use crate::rules::{Interval, Operand};

impl Row<'_> {
    /// The network's column and the field of each part of the date at `place`.
    pub(super) fn parts_of(&self, place: usize) -> impl Iterator<Item = (usize, Field)> {
        let sources = self.plan.tabular.layout.sources.iter().enumerate();
        sources.filter_map(move |(column, source)| match *source {
            Source::Part(own, field) if own == place => Some((column, field)),
            _ => None,
        })
    }

    pub(super) fn drawn(&self, column: usize) -> Option<f64> {
        self.parts.iter().find(|part| part.0 == column).map(|part| part.1)
    }

    /// A part is bounded by that of the first or the last date only while the parts before it are theirs too.
    fn bounds_of_part(&self, place: usize, field: Field) -> Interval {
        let (dates, schema) = (self.bounds_of(place), self.plan.tabular.schema);
        let end = |date: f64, otherwise: f64| {
            let date = self.plan.tabular.schema.columns[place].notation.round(date);
            let part = |field| Operand { place, field: Some(field) }.of(date, schema);
            let mut earlier = self.parts_of(place).take_while(|own| own.1 != field);
            let is_bound = date.is_finite()
                && earlier.all(|(column, field)| self.drawn(column) == Some(part(field)));
            if is_bound { part(field) } else { otherwise }
        };
        [end(dates.low, f64::NEG_INFINITY), end(dates.high, f64::INFINITY)].into()
    }

    /// Whether the 1 of a one-hot group may be at `level`.
    fn may_be_hot(&self, rule: usize, level: usize) -> bool {
        let (places, is_optional) = self.plan.tabular.layout.group(rule);
        let suits = |(bit, &place): (usize, &usize)| {
            let value = f64::from(bit == level);
            self.get(place).is_none_or(|own| own == value) && self.plan.given[place].contains(value)
        };
        (level < places.len() || is_optional) && places.iter().enumerate().all(suits)
    }

    /// Fills the rest of each one-hot group that has only one way to be.
    pub fn fill_groups(mut self) -> Self {
        for (column, &source) in self.plan.tabular.layout.sources.iter().enumerate() {
            let Source::OneHot(rule) = source else { continue };
            let places = self.plan.tabular.layout.group(rule).0;
            let open =
                Vec::from_iter((0..places.len()).filter(|&bit| self.get(places[bit]).is_none()));
            let hot = (0..places.len()).filter(|&bit| self.values[places[bit]] == 1.0);
            if (1..places.len()).contains(&open.len()) {
                let mut levels = hot
                    .chain(open)
                    .chain([places.len()])
                    .filter(|&level| self.may_be_hot(rule, level));
                if let (Some(level), None) = (levels.next(), levels.next()) {
                    drop(levels);
                    self.assign(column, level as f64);
                }
            }
        }
        self
    }
}

impl Draft for Row<'_> {
    fn cell(&self, column: usize) -> Option<f64> {
        let tabular = self.plan.tabular;
        let source = tabular.layout.sources[column];
        let computed = || tabular.layout.value(source, &self.values, tabular.schema);
        match source {
            Source::Cell(place) => self.get(place),
            Source::OneHot(rule) => {
                let places = tabular.layout.group(rule).0;
                let is_settled = places.iter().all(|&place| self.get(place).is_some())
                    || places.iter().any(|&place| self.lacks(place));
                is_settled.then(computed)
            }
            Source::Sentinel(place) => match self.statuses[place] {
                Status::Sentinel(value) => {
                    let sentinels = tabular.layout.rules.sentinels_of(place);
                    sentinels.iter().position(|&own| own == value).map(|index| index as f64 + 1.0)
                }
                _ => self.get(place).map(|_| computed()).or(self.drawn(column)),
            },
            Source::Repeats(place) | Source::Days(place) | Source::Change(place) => {
                let is_moot = self.lacks(tabular.layout.stepping().previous(place));
                if is_moot {
                    Some(f64::NAN)
                } else {
                    self.get(place).map(|_| computed()).or(self.drawn(column))
                }
            }
            Source::Start(place) if !self.previous(place).is_nan() => Some(f64::NAN),
            Source::Start(place) => self.get(place).map(|_| computed()).or(self.drawn(column)),
            Source::Slack(rule) if tabular.layout.follows_previous(rule, &self.values) => {
                Some(f64::NAN)
            }
            Source::Slack(rule) => {
                let mut places = tabular.layout.order(rule).terms.iter().map(|term| term.0);
                (places.clone().any(|place| self.lacks(place))
                    || places.all(|place| self.get(place).is_some()))
                .then(computed)
            }
            Source::Part(place, _) => self.get(place).map(|_| computed()).or(self.drawn(column)),
        }
    }

    fn assign(&mut self, column: usize, value: f64) {
        let tabular = self.plan.tabular;
        match tabular.layout.sources[column] {
            Source::Cell(place) if value.is_nan() => self.write(place, value),
            Source::Cell(place) => self.settle(place, value),
            Source::OneHot(rule) => {
                for (bit, &place) in tabular.layout.group(rule).0.iter().enumerate() {
                    if self.get(place).is_none() {
                        self.write(
                            place,
                            if value.is_nan() { value } else { f64::from(bit as f64 == value) },
                        );
                    }
                }
            }
            Source::Sentinel(place) => {
                match tabular.layout.rules.sentinels_of(place).get((value as usize).wrapping_sub(1))
                {
                    Some(&sentinel) => self.write(place, sentinel),
                    None => self.parts.push((column, value)),
                }
            }
            Source::Repeats(place) if value == 1.0 => self.settle(place, self.previous(place)),
            Source::Repeats(_) => self.parts.push((column, value)),
            Source::Days(place) => self.wait_days(column, place, value),
            Source::Start(place) if tabular.layout.has_clock(place) => {
                self.parts.push((column, value));
                self.fix_day(place, value);
            }
            Source::Start(place) => self.settle(place, value),
            Source::Change(place) => {
                let (value, bounds) = (self.previous(place) + value, self.bounds_of(place));
                self.settle(place, tabular.round(place, value.max(bounds.low).min(bounds.high)));
            }
            Source::Slack(rule) => {
                if let Some((place, value)) = tabular.layout.order(rule).solve(&self.values, value)
                {
                    self.settle(place, value);
                }
            }
            Source::Part(place, _) => {
                self.parts.push((column, value));
                let parts =
                    self.parts_of(place).map(|(column, field)| Some((field, self.drawn(column)?)));
                if let (Some(parts), Notation::Date(pattern)) =
                    (parts.collect::<Option<Vec<_>>>(), &tabular.schema.columns[place].notation)
                {
                    let bounds = self.bounds_of(place);
                    self.settle(
                        place,
                        tabular
                            .round(place, pattern.compose(&parts).max(bounds.low).min(bounds.high)),
                    );
                }
            }
        }
    }

    fn bounds(&self, column: usize) -> [f64; 2] {
        let layout = self.plan.tabular.layout;
        let bounds = match layout.sources[column] {
            Source::Cell(place)
                if self.plan.rules_around(place).is_empty()
                    && layout.rules.sentinels_of(place).is_empty() =>
            {
                self.plan.given[place]
            }
            Source::Cell(place) => self.bounds_of(place),
            Source::Slack(rule) => {
                let sum = layout.order(rule);
                let term = |&(place, weight): &(usize, f64)| {
                    self.get(place).map_or_else(|| self.bounds_of(place), Interval::point) * weight
                };
                sum.terms
                    .iter()
                    .map(term)
                    .fold(Interval::point(sum.constant), |sum, term| (sum + term).widened(0.0))
            }
            Source::Part(place, field) => self.bounds_of_part(place, field),
            Source::Days(place) => self.bounds_of_days(place),
            Source::Start(place) if layout.has_clock(place) => self.bounds_of_day(place),
            Source::Start(place) => self.bounds_of(place),
            Source::Change(place) => self.bounds_of_change(place),
            Source::OneHot(_) | Source::Sentinel(_) | Source::Repeats(_) => Interval::ALL,
        };
        [bounds.low, bounds.high]
    }

    fn admits(&self, column: usize, value: f64) -> bool {
        let (plan, layout) = (self.plan, self.plan.tabular.layout);
        match layout.sources[column] {
            source if value.is_nan() => layout
                .places_of(source)
                .iter()
                .all(|&place| matches!(self.statuses[place], Status::Free | Status::Empty)),
            Source::Cell(place) if self.has_moved_on(place) && value == self.previous(place) => {
                false
            }
            Source::Repeats(place) => {
                value == 0.0 || self.with(place, self.previous(place), false).is_some()
            }
            Source::Cell(place) => {
                // Where the row is already out of the usual ranges, no level can bring it back.
                plan.rules_around(place).is_empty()
                    || self.with(place, value, true).is_some()
                    || !self.is_usual(place) && self.with(place, value, false).is_some()
            }
            Source::OneHot(rule) => self.may_be_hot(rule, value as usize),
            Source::Sentinel(place) => {
                match layout.rules.sentinels_of(place).get((value as usize).wrapping_sub(1)) {
                    Some(&sentinel) => plan.given[place].contains(sentinel),
                    None => !plan.given[place].meet(plan.usual[place]).is_empty(),
                }
            }
            Source::Part(place, field) => self.bounds_of_part(place, field).contains(value),
            Source::Slack(_) | Source::Days(_) | Source::Change(_) | Source::Start(_) => true,
        }
    }

    fn withholds(&self, column: usize) -> bool {
        self.plan.tabular.withholds(column)
    }

    fn condition(&self) -> &[f32] {
        self.condition
    }
}
