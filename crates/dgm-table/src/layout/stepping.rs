//! A table whose rows are steps: each beside the step before it, and beside what its whole sequence shares.

use dgm_data::{Decimals, Field, Notation, Schema};
use serde::{Deserialize, Serialize};

use super::Source;
use crate::modelled::precision;
use crate::rules::{Evidence, Operand, Relation, Rule, count_each, entropy};

/// A number is drawn as a change if that has under this share of its variance.
const SMOOTH: f64 = 0.1;
/// A column is asked whether it repeats if it has more values than this, and repeats this much more often than by chance.
const MANY_VALUES: usize = 16;
const STICKY: f64 = 0.15;
/// A wait is drawn as days and a time of day if this share of the waits end on another day, and no one wait is most of those.
const OVERNIGHT: f64 = 0.1;

/// The columns of a table of steps. They are a step's own, then whether it is the last, and then those that are
/// given: the step before, in the same order, and the sequence's constants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stepping {
    /// How many columns are a step's own.
    pub own: usize,
    /// The one that orders the steps.
    pub time: Option<usize>,
    /// Those that tell when a step is, and so may have no precedent in a later one.
    pub dated: Vec<usize>,
    /// Whether the steps span enough years to show seasons.
    pub is_seasonal: bool,
}

impl Stepping {
    pub fn end(&self) -> usize {
        self.own
    }

    pub fn previous(&self, place: usize) -> usize {
        self.own + 1 + place
    }

    pub fn is_given(&self, place: usize) -> bool {
        place > self.own
    }

    fn is_previous(&self, place: usize) -> bool {
        (self.previous(0)..self.previous(self.own)).contains(&place)
    }

    /// Whether `source` tells when a step is. A weekday or an hour comes round again, and so does not.
    pub fn is_dated(&self, source: Source) -> bool {
        let place = match source {
            Source::Part(_, Field::Weekday | Field::Time) => return false,
            Source::Part(_, Field::Month | Field::Week | Field::Day) if self.is_seasonal => {
                return false;
            }
            Source::Cell(place) | Source::Part(place, _) | Source::Start(place) => place,
            _ => return false,
        };
        self.dated.iter().any(|&own| own == place || self.previous(own) == place)
    }

    /// Whether a rule that the rows bear out is worth keeping. Smooth columns bear out many that say nothing.
    pub fn admits(&self, rule: &Rule, evidence: &Evidence) -> bool {
        let places = rule.places();
        let is_kind = |place: usize| !self.is_given(place) || evidence.is_category(place);
        match rule {
            _ if places.iter().all(|&place| self.is_given(place)) => false,
            Rule::Key(_) => false,
            Rule::Lookup(lookup) => lookup.keys.iter().all(|key| is_kind(key.place)),
            Rule::Implication(own) if own.value.is_none() && self.is_previous(own.key) => false,
            Rule::Implication(own) => is_kind(own.key) && !self.is_given(own.result),
            _ if places.contains(&self.end()) => false,
            Rule::OneHot { is_optional, .. } => {
                !is_optional && !places.iter().any(|&place| self.is_given(place))
            }
            Rule::Sum(sum) if sum.relation != Relation::Equal => {
                !places.iter().any(|&place| self.is_previous(place))
                    || self.is_of_one_column(&places)
                    || evidence.pattern(places[0]).is_some()
            }
            _ => true,
        }
    }

    /// Whether the `places` are those of one column, in this step and the one before.
    pub fn is_of_one_column(&self, places: &[usize]) -> bool {
        matches!(*places, [a, b] if self.previous(a.min(b)) == a.max(b))
    }

    /// The days from the date of the step before to that of this one.
    pub fn days(&self, place: usize, row: &[f64], schema: &Schema) -> f64 {
        let day = |place: usize| Operand { place, field: Some(Field::Date) }.of(row[place], schema);
        day(place) - day(self.previous(place))
    }

    /// The cell at `place` less that of the step before, at the column's precision.
    pub fn change(&self, place: usize, row: &[f64], schema: &Schema) -> f64 {
        let (now, before) = (row[place], row[self.previous(place)]);
        let change = schema.columns[place].notation.round(now - before);
        let tidy = Decimals::UpTo(9).round(change);
        if (tidy - change).abs() <= 1e-13 * (now.abs() + before.abs()) { tidy } else { change }
    }

    /// The proxies by which the column at `place` follows from the step before. It can otherwise be drawn at a `cost` in
    /// nats, and if it `has_clock`, with its time of day as a part.
    pub(super) fn proxies(
        &self,
        place: usize,
        cost: f64,
        has_clock: bool,
        evidence: &Evidence,
    ) -> Vec<Source> {
        let (schema, previous, own) =
            (evidence.schema, self.previous(place), evidence.profile(place));
        let rows = Vec::from_iter(
            evidence.each_row().filter(|row| !(row[place] + row[previous]).is_nan()),
        );
        let changes = Vec::from_iter(rows.iter().map(|row| self.change(place, row, schema)));
        let notation = &schema.columns[place].notation;
        let of_changes = entropy(&changes, precision(notation));
        if !of_changes.is_finite() {
            return Vec::new();
        }
        if self.time == Some(place) {
            let is_overnight = |row: &&&[f64]| has_clock && self.days(place, row, schema) > 0.0;
            let waits = count_each(
                rows.iter().filter(is_overnight).map(|row| self.change(place, row, schema)),
            );
            let count = waits.iter().map(|wait| wait.1).sum::<usize>();
            let is_daily = count as f64 > OVERNIGHT * rows.len() as f64
                && waits.iter().all(|wait| 2 * wait.1 < count);
            return is_daily
                .then_some(Source::Days(place))
                .into_iter()
                .chain([Source::Change(place)])
                .collect();
        }
        let levels = Vec::from_iter(rows.iter().map(|row| row[place]));
        let is_smooth = variance(&changes) < SMOOTH * variance(&levels) && of_changes < cost;
        let repeats =
            changes.iter().filter(|&&change| change == 0.0).count() as f64 / rows.len() as f64;
        match notation {
            Notation::Number(_) | Notation::Date(_) | Notation::Duration(_)
                if own.counts.len() > 2
                    && (is_smooth || self.dated.contains(&place) && of_changes < cost) =>
            {
                vec![Source::Change(place)]
            }
            _ if own.counts.len() > MANY_VALUES && repeats > own.coincidence() + STICKY => {
                vec![Source::Repeats(place)]
            }
            _ => Vec::new(),
        }
    }
}

fn variance(values: &[f64]) -> f64 {
    dgm_core::ndarray::aview1(values).var(0.0)
}
