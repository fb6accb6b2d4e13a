//! The columns that a table's network sees, and how each follows from a row.

mod choice;
mod links;

use dgm_ar::Table;
use dgm_core::marginal::{Marginal, Precision, Values};
use dgm_core::{Context, Dataset, Persist, Var, map_ranges};
use dgm_data::{Data, Decimals, Field, Notation, Result, Schema};
use serde::{Deserialize, Serialize};

use crate::rules::{Operand, Rule, Sum};
use crate::{Groups, Modelled, People, Rules, copies, modelled};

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
            },
            Stored::Whole { modelled, sources, rules, is_searched, placeholders, neighbours } => {
                Self { modelled, sources, rules, is_searched, placeholders, neighbours }
            }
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
            Source::Cell(place) | Source::Sentinel(place) | Source::Part(place, _) => vec![place],
            Source::OneHot(rule) | Source::Slack(rule) => self.rules.list[rule].places(),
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
            Source::OneHot(_) | Source::Sentinel(_) | Source::Part(_, Field::Weekday) => None,
            Source::Part(_, field) if field != Field::Time => Some(Precision::Inferred),
            _ => Some(modelled::precision(&schema.columns[result].notation)),
        }
    }

    /// The distribution of each of the network's columns in `data`, where the copies of a row count once. None holds a
    /// number that too few people have, unless it is to `keep_rare` values.
    pub fn marginals(&self, data: &Data, keep_rare: bool) -> Result<Vec<Marginal>> {
        let originals = copies::originals(data).map(|rows| data.select_rows(&rows));
        let data = originals.as_ref().unwrap_or(data);
        let people = &People::of(data).keeping_rare(keep_rare);
        let marginal = |&source: &Source| {
            let Source::Cell(place) = source else {
                let (places, mut row) = (self.places_of(source), vec![0.0; data.width()]);
                let cells = Vec::from_iter((0..data.rows()).map(|index| {
                    places.iter().for_each(|&place| row[place] = data.cell(index, place));
                    self.value(source, &row, data.schema())
                }));
                let precision = self.precision(source, data.schema());
                return modelled::fit(cells.iter().copied(), precision, people)
                    .ok_or_else(|| modelled::too_large(data, places[0]));
            };
            modelled::marginal(data, place, people)
        };
        // Fitting a column takes several megabytes, so few are fitted at once.
        let parts = map_ranges(self.width(), 16, |some| {
            Vec::from_iter(self.sources[some].iter().map(marginal))
        });
        parts.into_iter().flatten().collect()
    }

    /// The network's columns whose gaps depend on the others, as [`dgm_ar::linked_gaps`] finds them.
    pub fn linked_gaps(&self, data: &Data, marginals: &[Marginal]) -> Vec<usize> {
        dgm_ar::linked_gaps(&self.of(data), &marginals[..self.plain()])
    }

    /// How many of the network's columns are not proxies.
    fn plain(&self) -> usize {
        self.sources
            .iter()
            .take_while(|source| matches!(source, Source::Cell(_) | Source::OneHot(_)))
            .count()
    }

    /// The rows of `data` in the network's columns, a batch at a time.
    pub fn of<'a>(&'a self, data: &'a Data) -> LaidOut<'a> {
        LaidOut { layout: self, data, groups: Groups::with_copies() }
    }

    /// Whether `table` was built for it. It was, unless their file was damaged.
    pub fn suits(&self, table: &Table, schema: &Schema) -> bool {
        let suits = |(&source, marginal): (&Source, &Marginal)| {
            let most = match source {
                Source::Cell(place) => match &schema.columns[place].notation {
                    Notation::Category(levels) => levels.names.len(),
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
        };
        let is_whole = || {
            let columns = self.columns_by_place(schema.width());
            let sources = self.sources.iter().flat_map(|&source| self.places_of(source));
            let mut named = self.rules.list.iter().flat_map(Rule::places).chain(sources);
            let held = (0..schema.width()).filter(|&place| columns[place].is_some());
            named.all(|place| columns[place].is_some())
                && held.eq(self.modelled.places().iter().copied())
        };
        self.modelled.is_consistent(schema.width())
            && self.rules.is_consistent(schema)
            && self.sources.iter().all(is_sound)
            && self.placeholders.iter().all(|own| own.0 < schema.width())
            && self.neighbours <= choice::MOST_NEIGHBOURS
            && is_whole()
    }
}

/// Some rows in a network's columns, which are never copied as a whole.
pub struct LaidOut<'a> {
    layout: &'a Layout,
    data: &'a Data,
    groups: Groups,
}

impl Dataset<f64> for LaidOut<'_> {
    fn rows(&self) -> usize {
        self.data.rows()
    }

    fn batch(&self, indices: &[usize], _: &mut Context<f64>) -> Var<f64> {
        let (mut row, layout) = (vec![0.0; self.data.width()], self.layout);
        Var::filled_by([indices.len(), layout.width()], |batch| {
            for (out, &index) in batch.chunks_exact_mut(layout.width()).zip(indices) {
                self.data.copy_row(index, &mut row);
                for (out, &source) in out.iter_mut().zip(&layout.sources) {
                    *out = layout.value(source, &row, self.data.schema());
                }
            }
        })
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.groups.of(self.data, row)
    }
}
