//! The rules that a table's rows obey.

mod arithmetic;
mod find;
mod interval;
mod logic;
mod precedence;
mod text;

use std::collections::HashSet;

use dgm_data::{Data, Notation, OTHER, Result, Schema};
use serde::{Deserialize, Serialize};

pub(crate) use arithmetic::{Product, Relation, Sum};
pub use find::one_hot_groups;
pub(crate) use find::{Evidence, count_each, entropy};
pub(crate) use interval::Interval;
pub(crate) use logic::{Calendar, Implication, Lookup, Operand, Test, compare};
pub(crate) use precedence::Precedence;

use crate::People;
use crate::layout::Stepping;

/// One rule. Its columns are named by their places among all the columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Rule {
    /// Columns of 0 and 1 with exactly one 1 in each row or, if `is_optional`, at most one.
    OneHot {
        places: Vec<usize>,
        is_optional: bool,
    },
    Sum(Sum),
    Product(Product),
    Lookup(Lookup),
    Implication(Implication),
    Calendar(Calendar),
    /// Columns whose values no two rows share.
    Key(Vec<usize>),
}

impl Rule {
    /// Its columns, with any result last.
    pub fn places(&self) -> Vec<usize> {
        match self {
            Self::OneHot { places, .. } | Self::Key(places) => places.clone(),
            Self::Sum(sum) => sum.terms.iter().map(|term| term.0).collect(),
            Self::Product(product) => product.places.into(),
            Self::Lookup(lookup) => {
                lookup.keys.iter().map(|key| key.place).chain([lookup.result]).collect()
            }
            Self::Implication(implication) => vec![implication.key, implication.result],
            Self::Calendar(calendar) => vec![calendar.part.place],
        }
    }

    /// Whether it is arithmetic that computes its result.
    pub fn is_equation(&self) -> bool {
        matches!(self, Self::Sum(Sum { relation: Relation::Equal, .. }) | Self::Product(_))
    }

    /// Whether `row` keeps it; `None` if the row lacks the cells to tell.
    pub fn holds(&self, row: &[f64], schema: &Schema) -> Option<bool> {
        match self {
            Self::OneHot { places, is_optional } => {
                let bits = places.iter().map(|&place| row[place]);
                let (ones, zeros) = (
                    bits.clone().filter(|&bit| bit == 1.0),
                    bits.clone().filter(|&bit| bit == 0.0),
                );
                match (ones.count(), zeros.count(), bits.filter(|bit| bit.is_nan()).count()) {
                    (ones, zeros, gaps) if ones > 1 || ones + zeros + gaps < places.len() => {
                        Some(false)
                    }
                    (ones, _, 0) => Some(ones == 1 || *is_optional),
                    _ => None,
                }
            }
            Self::Sum(sum) => sum.holds(row),
            Self::Product(product) => product.holds(row),
            Self::Lookup(lookup) => lookup.holds(row, schema),
            Self::Implication(implication) => implication.holds(row),
            Self::Calendar(calendar) => calendar.holds(row, schema),
            Self::Key(_) => None,
        }
    }

    /// How many values of its result would keep it in `row`. Half-way between two, rounding may take either.
    pub fn choices(&self, row: &[f64]) -> f64 {
        let (error, tolerance) = match self {
            Self::Sum(sum) if sum.choices > 1.0 => return sum.choices,
            Self::Sum(sum) => (sum.value(row)[0].abs(), sum.tolerance),
            Self::Product(product) => (product.error(row), product.tolerance),
            _ => return 1.0,
        };
        if (error / tolerance - 1.0).abs() < 1e-5 { 2.0 } else { 1.0 }
    }

    /// A cell that `row` lacks and its others fix, with its value before any rounding.
    pub fn solve(&self, row: &[f64], schema: &Schema) -> Option<(usize, f64)> {
        match self {
            Self::Sum(sum) if sum.relation == Relation::Equal => sum.solve(row, 0.0),
            Self::Product(product) => product.solve(row),
            Self::Lookup(lookup) if row[lookup.result].is_nan() => {
                Some((lookup.result, lookup.get(row, schema)?))
            }
            Self::Implication(own) if row[own.result].is_nan() && own.applies(row) => {
                Some((own.result, own.value?))
            }
            _ => None,
        }
    }

    fn is_consistent(&self, schema: &Schema) -> bool {
        let (places, has_values) = (self.places(), |place: &usize| {
            schema.columns.get(*place).is_some_and(|column| column.notation.has_values())
        });
        let suits = |place: usize, value: f64| match &schema.columns[place].notation {
            Notation::Category(levels) => {
                value.fract() == 0.0 && (0.0..levels.names.len() as f64).contains(&value)
            }
            _ => true,
        };
        !places.is_empty()
            && places.iter().all(has_values)
            && match self {
                Self::Sum(sum) => {
                    sum.terms.iter().all(|term| term.1.is_normal()) && sum.choices >= 1.0
                }
                Self::Lookup(own) => own.entries.iter().all(|entry| {
                    entry.len() == places.len() && suits(own.result, entry[places.len() - 1])
                }),
                Self::Implication(own) => own.value.is_none_or(|value| suits(own.result, value)),
                _ => true,
            }
    }
}

/// Which rules a model keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuleOptions {
    /// Rules to keep whatever the rows say, as [`Rules::describe`] writes them.
    pub stated: Vec<String>,
    /// Whether those are all, and none is looked for.
    pub only_stated: bool,
}

/// The rules that a table's rows obey: orders, sums, products, one-hot groups, lookups, implications, calendars and
/// keys.
///
/// ```
/// use dgm_data::Data;
/// use dgm_table::{People, Rules};
///
/// let line = |row: u32| (row * 37 % 101, row * row % 13);
/// let lines = (0..60).map(line).map(|(net, tip)| format!("{net},{tip},{}\n", net + tip));
/// let text = format!("net,tip,total\n{}", String::from_iter(lines));
/// let bills = Data::from_reader("bills", text.as_bytes())?;
/// let rules = Rules::find(&bills, &People::of(&bills))?;
/// assert_eq!(rules.describe(bills.schema()), ["total = net + tip"]);
/// # Ok::<(), dgm_data::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub(crate) list: Vec<Rule>,
    /// Columns of dates, each with those of its dates that stand for none, such as 9999-12-31. No rule applies to those.
    pub(crate) sentinels: Vec<(usize, Vec<f64>)>,
}

impl Rules {
    /// The rules that `data` gives evidence of. They hold no value that too few `people` have.
    pub fn find(data: &Data, people: &People) -> Result<Self> {
        find::rules(&Evidence::new(data, people)?, &RuleOptions::default(), None)
    }

    /// Each rule in words, which [`RuleOptions::stated`] takes.
    pub fn describe(&self, schema: &Schema) -> Vec<String> {
        self.list.iter().map(|rule| text::write(rule, schema)).collect()
    }

    /// For each rule, how many rows of `data` break it. They must have the columns that the rules were found in.
    pub fn breaches(&self, data: &Data) -> Vec<usize> {
        let (mut counts, mut row) = (vec![0; self.list.len()], vec![0.0; data.width()]);
        for index in 0..data.rows() {
            data.copy_row(index, &mut row);
            self.clear_sentinels(&mut row);
            self.broken_by(&row, data.schema()).for_each(|rule| counts[rule] += 1);
        }
        for (count, rule) in counts.iter_mut().zip(&self.list) {
            if let Rule::Key(places) = rule {
                *count = repeats(data, places, 0..data.rows()).count();
            }
        }
        counts
    }

    pub(crate) fn with(
        evidence: &Evidence,
        options: &RuleOptions,
        steps: Option<&Stepping>,
    ) -> Result<Self> {
        find::rules(evidence, options, steps)
    }

    /// Whether `rule` is well written, and names only columns of `schema` that have values.
    pub(crate) fn can_state(rule: &str, schema: &Schema) -> bool {
        let has_values = |place: usize| schema.columns[place].notation.has_values();
        text::read(rule, schema).is_ok_and(|rule| rule.places().into_iter().all(has_values))
    }

    /// The numbers of the rules that `row` breaks.
    pub(crate) fn broken_by(&self, row: &[f64], schema: &Schema) -> impl Iterator<Item = usize> {
        (0..self.list.len()).filter(move |&rule| self.list[rule].holds(row, schema) == Some(false))
    }

    pub(crate) fn sentinels_of(&self, place: usize) -> &[f64] {
        self.sentinels.iter().find(|own| own.0 == place).map_or(&[], |own| &own.1)
    }

    /// Makes `row` as the rules see it, with a gap for each sentinel.
    pub(crate) fn clear_sentinels(&self, row: &mut [f64]) {
        for (place, sentinels) in &self.sentinels {
            if sentinels.contains(&row[*place]) {
                row[*place] = f64::NAN;
            }
        }
    }

    /// Whether they can be of these columns. They can, unless their file was damaged.
    pub(crate) fn is_consistent(&self, schema: &Schema) -> bool {
        self.list.iter().all(|rule| rule.is_consistent(schema))
            && self.sentinels.iter().all(|own| own.0 < schema.width())
    }
}

/// The level that stands for a category's rare values, which is no one value.
pub(crate) fn pooled_level(schema: &Schema, place: usize) -> Option<f64> {
    let Notation::Category(levels) = &schema.columns[place].notation else { return None };
    levels.names.last().filter(|name| *name == OTHER).map(|_| levels.names.len() as f64 - 1.0)
}

/// Those of the `rows` whose values at `places` an earlier one has.
fn repeats(
    data: &Data,
    places: &[usize],
    rows: impl Iterator<Item = usize>,
) -> impl Iterator<Item = usize> {
    let pooled = Vec::from_iter(places.iter().map(|&place| pooled_level(data.schema(), place)));
    let mut seen = HashSet::new();
    rows.filter(move |&row| {
        let cells = places.iter().map(|&place| data.cell(row, place) + 0.0);
        let is_whole = cells
            .clone()
            .zip(&pooled)
            .all(|(cell, pooled)| !cell.is_nan() && Some(cell) != *pooled);
        is_whole && !seen.insert(crate::copies::digest(cells))
    })
}
