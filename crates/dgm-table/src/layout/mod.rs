//! The columns that a table's network sees, and how each follows from a row.

mod blueprint;
mod choice;
mod links;
mod stepping;

use dgm_ar::{Table, WITHHELD};
use dgm_core::Persist;
use dgm_core::marginal::{Marginal, Precision, Values};
use dgm_data::{Decimals, Field, Notation, Schema};
use serde::{Deserialize, Serialize};

pub use blueprint::{Blueprint, LaidOut};
pub(crate) use stepping::Stepping;

use crate::rules::{Operand, Rule, Sum};
use crate::{Modelled, Rules, modelled};

/// What one of the network's columns holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Source {
    /// The cell at this place.
    Cell(usize),
    /// Which column of this rule's one-hot group has the 1. The level after the last is for none.
    OneHot(usize),
    /// Which of its sentinels the date at this place is, from 1, or 0 for an ordinary date.
    Sentinel(usize),
    /// By how much the row keeps this rule's order: the wait from a start to its end.
    Slack(usize),
    /// One part of the date at this place.
    Part(usize, Field),
    /// Whether the cell at this place is that of the step before.
    Repeats(usize),
    /// The days from the date of the step before to that at this place.
    Days(usize),
    /// The number at this place less that of the step before. Beside [`Days`](Self::Days), it is only for a wait within a day.
    Change(usize),
    /// The time at this place, if the step is a first one; or just its day, if its time of day is a [part](Self::Part).
    Start(usize),
}

/// How a table reaches a [`Table`](dgm_ar::Table): its rules, and the network's columns.
///
/// Those are the table's own, with one category for each one-hot group, and then [proxies](dgm_ar::Links::sources):
/// the parts of each date, and the difference between columns that are in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct Layout {
    pub(crate) modelled: Modelled,
    pub(crate) sources: Vec<Source>,
    pub(crate) rules: Rules,
    /// Whether rules were looked for.
    pub(crate) is_searched: bool,
    /// Rare numbers that lie far from all others, as 999 does among ages, each with its place.
    pub(crate) placeholders: Vec<(usize, f64)>,
    /// How many samples a row's distance is measured from.
    pub(crate) neighbours: usize,
    /// What its columns are, if its rows are steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) steps: Option<Stepping>,
}

/// Model files of format 1 have the modelled columns alone.
#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Bare(Modelled),
    Whole {
        modelled: Modelled,
        sources: Vec<Source>,
        rules: Rules,
        is_searched: bool,
        placeholders: Vec<(usize, f64)>,
        neighbours: usize,
        steps: Option<Stepping>,
    },
}

impl From<Stored> for Layout {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Bare(modelled) => Self {
                sources: modelled.places().iter().copied().map(Source::Cell).collect(),
                modelled,
                rules: Rules::default(),
                is_searched: false,
                placeholders: Vec::new(),
                neighbours: 0,
                steps: None,
            },
            Stored::Whole {
                modelled,
                sources,
                rules,
                is_searched,
                placeholders,
                neighbours,
                steps,
            } => Self { modelled, sources, rules, is_searched, placeholders, neighbours, steps },
        }
    }
}

/// By how much `row` keeps an order, at its result's precision; `None` if it lacks a term or breaks the order.
pub(crate) fn slack(sum: &Sum, row: &[f64], schema: &Schema) -> Option<f64> {
    let [value, noise] = sum.value(row);
    let rounded = schema.columns[sum.terms[sum.terms.len() - 1].0].notation.round(value);
    let tidy = Decimals::UpTo(9).round(rounded);
    sum.holds(row)?.then_some(if (tidy - rounded).abs() <= noise { tidy } else { rounded })
}

impl Layout {
    /// The rules.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The table's own columns that have values.
    pub fn modelled(&self) -> &Modelled {
        &self.modelled
    }

    /// How many columns the network has.
    pub fn width(&self) -> usize {
        self.sources.len()
    }

    /// The columns of a table of steps.
    pub(crate) fn stepping(&self) -> &Stepping {
        self.steps.as_ref().expect("a table of steps")
    }

    /// Whether the time of day of the date at `place` is drawn by itself.
    pub(crate) fn has_clock(&self, place: usize) -> bool {
        self.sources.contains(&Source::Part(place, Field::Time))
    }

    /// Whether the cell at `place` is never drawn.
    pub(crate) fn is_given(&self, place: usize) -> bool {
        self.steps.as_ref().is_some_and(|steps| steps.is_given(place))
    }

    /// Whether the result of this `rule` is drawn by its days from the step before `row`, so that its slack is not.
    pub(crate) fn follows_previous(&self, rule: usize, row: &[f64]) -> bool {
        let result = self.order(rule).terms.last().expect("a result").0;
        self.steps.as_ref().is_some_and(|steps| {
            self.sources.contains(&Source::Days(result)) && !row[steps.previous(result)].is_nan()
        })
    }

    /// The order that a [`Source::Slack`] is of.
    pub(crate) fn order(&self, rule: usize) -> &Sum {
        let Rule::Sum(sum) = &self.rules.list[rule] else { unreachable!("an order") };
        sum
    }

    /// The columns of a [`Source::OneHot`], and whether all may be 0.
    pub(crate) fn group(&self, rule: usize) -> (&[usize], bool) {
        let Rule::OneHot { places, is_optional } = &self.rules.list[rule] else {
            unreachable!("a group")
        };
        (places, *is_optional)
    }

    /// The places of the cells that `source` is computed from, with any result last.
    pub(crate) fn places_of(&self, source: Source) -> Vec<usize> {
        match source {
            Source::Cell(place)
            | Source::Sentinel(place)
            | Source::Part(place, _)
            | Source::Start(place) => vec![place],
            Source::OneHot(rule) | Source::Slack(rule) => self.rules.list[rule].places(),
            Source::Repeats(place) | Source::Days(place) | Source::Change(place) => {
                vec![self.stepping().previous(place), place]
            }
        }
    }

    /// For each of `width` places, the network's column that holds its cell.
    pub(crate) fn columns_by_place(&self, width: usize) -> Vec<Option<usize>> {
        let mut columns = vec![None; width];
        for (column, &source) in self.sources.iter().enumerate() {
            if let Source::Cell(_) | Source::OneHot(_) = source {
                self.places_of(source).into_iter().for_each(|place| columns[place] = Some(column));
            }
        }
        columns
    }

    /// What each of the network's columns holds for `row`. If it `is_undated`, those that tell when it is are withheld.
    pub(crate) fn values(
        &self,
        row: &[f64],
        schema: &Schema,
        is_undated: bool,
    ) -> impl Iterator<Item = f64> {
        self.sources.iter().map(move |&source| match self.value(source, row, schema) {
            value if is_undated && !value.is_nan() && self.stepping().is_dated(source) => WITHHELD,
            value => value,
        })
    }

    /// What `source` holds for `row`, or NaN.
    pub(crate) fn value(&self, source: Source, row: &[f64], schema: &Schema) -> f64 {
        let sentinel =
            |place: usize| self.rules.sentinels_of(place).iter().position(|&own| own == row[place]);
        let value = match source {
            Source::Cell(place) => Some(row[place]),
            Source::OneHot(rule) => {
                let (places, is_optional) = self.group(rule);
                let mut hot = (0..places.len())
                    .filter(|&bit| row[places[bit]] != 0.0 && !row[places[bit]].is_nan());
                match (hot.next(), hot.next()) {
                    (Some(bit), None) if row[places[bit]] == 1.0 => Some(bit as f64),
                    (None, _) if is_optional && places.iter().all(|&place| row[place] == 0.0) => {
                        Some(places.len() as f64)
                    }
                    _ => None,
                }
            }
            Source::Sentinel(place) => (!row[place].is_nan())
                .then(|| sentinel(place).map_or(0.0, |index| index as f64 + 1.0)),
            Source::Repeats(place) | Source::Days(place) | Source::Change(place) => {
                let steps = self.stepping();
                let (previous, days) = (steps.previous(place), || steps.days(place, row, schema));
                let is_ordinary = |place: usize| !row[place].is_nan() && sentinel(place).is_none();
                match source {
                    _ if !is_ordinary(place) || !is_ordinary(previous) => None,
                    Source::Repeats(_) => Some(f64::from(row[place] == row[previous])),
                    Source::Days(_) => Some(days()),
                    _ if self.sources.contains(&Source::Days(place)) && days() != 0.0 => None,
                    _ => Some(steps.change(place, row, schema)),
                }
            }
            Source::Start(place) => {
                let (is_first, field) = (
                    row[self.stepping().previous(place)].is_nan(),
                    self.has_clock(place).then_some(Field::Date),
                );
                (is_first && sentinel(place).is_none())
                    .then(|| Operand { place, field }.of(row[place], schema))
            }
            Source::Slack(rule) if self.follows_previous(rule, row) => None,
            Source::Slack(rule) => {
                let sum = self.order(rule);
                slack(sum, row, schema)
                    .filter(|_| sum.terms.iter().all(|term| sentinel(term.0).is_none()))
            }
            Source::Part(place, field) => sentinel(place)
                .is_none()
                .then(|| Operand { place, field: Some(field) }.of(row[place], schema)),
        };
        value.unwrap_or(f64::NAN)
    }

    /// How finely the numbers of a proxy are recorded; `None` if it is a category.
    fn precision(&self, source: Source, schema: &Schema) -> Option<Precision> {
        let result = self.places_of(source).pop().expect("a column");
        match source {
            Source::OneHot(_)
            | Source::Sentinel(_)
            | Source::Part(_, Field::Weekday)
            | Source::Repeats(_) => None,
            Source::Days(_) => Some(Precision::Inferred),
            Source::Start(place) if self.has_clock(place) => Some(Precision::Inferred),
            Source::Part(_, field) if field != Field::Time => Some(Precision::Inferred),
            _ => Some(modelled::precision(&schema.columns[result].notation)),
        }
    }

    /// Whether `table` was built for it. It was, unless their file was damaged.
    pub fn suits(&self, table: &Table, schema: &Schema) -> bool {
        let suits = |(&source, marginal): (&Source, &Marginal)| {
            let most = match source {
                Source::Cell(place) => match &schema.columns[place].notation {
                    Notation::Category(levels) => levels.names.len(),
                    _ if self.steps.is_some() && matches!(marginal.values, Values::Levels(_)) => 2,
                    _ => 0,
                },
                Source::OneHot(rule) => self.group(rule).0.len() + 1,
                _ if self.precision(source, schema).is_none() => usize::MAX,
                _ => 0,
            };
            if let Values::Levels(counts) = &marginal.values {
                counts.len() <= most
            } else {
                most == 0
            }
        };
        table.marginals().len() == self.width()
            && self.sources.iter().zip(table.marginals()).all(suits)
            && table.config().is_some_and(|config| config.links == self.links())
    }

    /// Whether it can be of these columns. It can, unless its file was damaged.
    pub fn is_consistent(&self, schema: &Schema) -> bool {
        let is_date = |place: usize| {
            matches!(
                schema.columns.get(place).map(|column| &column.notation),
                Some(Notation::Date(_))
            )
        };
        let is_sound = |source: &Source| match *source {
            Source::Cell(place) => place < schema.width(),
            Source::OneHot(rule) => matches!(self.rules.list.get(rule), Some(Rule::OneHot { .. })),
            Source::Slack(rule) => matches!(self.rules.list.get(rule), Some(Rule::Sum(_))),
            Source::Sentinel(place) | Source::Part(place, _) => is_date(place),
            Source::Days(place) if !is_date(place) => false,
            Source::Repeats(place)
            | Source::Days(place)
            | Source::Change(place)
            | Source::Start(place) => self.steps.as_ref().is_some_and(|steps| place < steps.own),
        };
        let is_whole = || {
            let columns = self.columns_by_place(schema.width());
            let sources = self.sources.iter().flat_map(|&source| self.places_of(source));
            let mut named = self.rules.list.iter().flat_map(Rule::places).chain(sources);
            let held = (0..schema.width()).filter(|&place| columns[place].is_some());
            named.all(|place| columns[place].is_some())
                && held.eq(self.modelled.places().iter().copied())
        };
        let has_steps = |steps: &Stepping| {
            steps.own <= (schema.width() - 1) / 2
                && steps.time.iter().chain(&steps.dated).all(|&place| place < steps.own)
        };
        self.modelled.is_consistent(schema.width())
            && self.steps.as_ref().is_none_or(has_steps)
            && self.rules.is_consistent(schema)
            && self.sources.iter().all(is_sound)
            && self.placeholders.iter().all(|own| own.0 < schema.width())
            && self.neighbours <= choice::MOST_NEIGHBOURS
            && is_whole()
    }
}
