//! Working out from a table's cells what its columns are.

use std::collections::HashMap;

use super::csv::{Line, Lines};
use super::tally::{Mark, Tally, Verdict, Witness};
use super::{Columns, Label, MAX_CELLS, Problem};
use crate::schema::same_name;
use crate::{
    Column, ColumnType, DatePattern, Decimals, LabelColumn, Levels, Notation, NumberStyle, Schema,
};

const TOTALS: [&str; 5] = ["total", "total:", "totals", "grand total", "sum"];

/// What a column's cells must be, if that has been said.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    /// As in the schema that the table must be like.
    Like(Column),
    Type(ColumnType),
    Any,
}

/// How to read a table's lines.
#[derive(Clone, Debug)]
pub struct Plan {
    pub schema: Schema,
    pub wanted: Vec<Wanted>,
    /// Which cell of a line each column is, and which the label.
    pub places: Vec<usize>,
    pub label_place: Option<usize>,
}

pub struct Survey<'a> {
    plan: Plan,
    like: Option<&'a Schema>,
    tallies: Vec<Tally>,
    rows: usize,
    /// The place and the line of each of the first two rows that begin with a word such as `Total`.
    totals: Vec<(usize, u64)>,
}

impl<'a> Survey<'a> {
    pub fn new(lines: &Lines, columns: Columns<'a>) -> Result<Self, Problem> {
        let names = lines.header.as_ref().map(|header| Vec::from_iter(header.cells()));
        let keys = Vec::from_iter(names.iter().flatten().map(|name| same_name(name)));
        let label_place = match columns.label {
            Label::Column(label) | Label::IfPresent(label) => {
                keys.iter().position(|key| *key == same_name(label))
            }
            Label::None => None,
        };
        let mut wanted = Vec::from_iter(
            (0..lines.width).map(|place| (Some(place) != label_place).then_some(Wanted::Any)),
        );
        columns.like.into_iter().for_each(|like| follow(like, &keys, &mut wanted));
        let (places, mut wanted): (Vec<_>, Vec<_>) = wanted
            .into_iter()
            .enumerate()
            .filter_map(|(place, wanted)| Some((place, wanted?)))
            .unzip();

        let mut schema = Schema::plain(places.len(), Decimals::Any);
        schema.separator = lines.separator.into();
        schema.names =
            names.as_ref().map(|names| places.iter().map(|&place| names[place].into()).collect());
        schema.label_column = label_place.zip(names).map(|(label, names)| LabelColumn {
            place: places.partition_point(|&place| place < label),
            name: names[label].into(),
        });
        schema.gaps = columns.like.map(|like| like.gaps.clone()).unwrap_or_default();
        schema.gaps.named.extend(columns.missing.iter().map(|mark| mark.trim().into()));
        for (name, kind) in columns.types {
            wanted[schema.find(name)?] = Wanted::Type(kind.clone());
        }
        let tallies = places.iter().map(|_| Tally::default()).collect();
        Ok(Self {
            plan: Plan { schema, wanted, places, label_place },
            like: columns.like,
            tallies,
            rows: 0,
            totals: Vec::new(),
        })
    }

    pub fn push(&mut self, line: &Line) -> Result<(), Problem> {
        self.rows += 1;
        if self.rows * self.tallies.len() > MAX_CELLS {
            return Err(
                format!("line {} is past the limit of {MAX_CELLS} cells", line.number).into()
            );
        }
        if self.totals.len() < 2
            && line
                .cells()
                .next()
                .is_some_and(|cell| TOTALS.iter().any(|word| cell.eq_ignore_ascii_case(word)))
        {
            self.totals.push((self.rows, line.number));
        }
        for (tally, &place) in self.tallies.iter_mut().zip(&self.plan.places) {
            let raw = &line.record[place];
            let cell = if raw.len() == 1 && raw.as_bytes()[0].is_ascii_digit() {
                raw
            } else {
                line.cell(place)
            };
            tally.push(cell, line.number, &self.plan.schema.gaps);
        }
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.tallies.len()
    }

    pub fn finish(mut self) -> Result<Plan, Problem> {
        if self.rows == 0 {
            return Err("it has no rows of data".into());
        }
        if let (None, &[(row @ 3.., line)]) = (self.like, &self.totals[..])
            && row == self.rows
        {
            return Err(format!(
                "line {line} looks like a total, and not a row of data; remove it"
            )
            .into());
        }
        if self.tallies.is_empty() {
            return Err("it has no columns but its labels".into());
        }
        self.plan.schema.columns =
            (0..self.tallies.len()).map(|index| self.column(index)).collect::<Result<_, _>>()?;
        self.plan.schema.decimal_comma = self.has_decimal_commas()?;
        let Schema { columns, gaps, .. } = &mut self.plan.schema;
        for (column, tally) in columns.iter().zip(&self.tallies) {
            if matches!(column.notation, Notation::Number(_) | Notation::Date(_)) {
                tally.gap_marks.iter().for_each(|mark| gaps.prove(mark));
            }
        }
        Ok(self.plan)
    }

    fn column(&self, index: usize) -> Result<Column, Problem> {
        let (tally, name) = (
            &self.tallies[index],
            self.plan.schema.names.as_ref().map_or("", |names| &names[index]),
        );
        let category = |exact| {
            Notation::Category(Levels { exact, codes: tally.has_letter_codes, names: Vec::new() })
        };
        let notation = match &self.plan.wanted[index] {
            Wanted::Like(Column { notation: Notation::Date(pattern), gap }) => {
                return Ok(Column {
                    notation: self.dates(index, Some(pattern))?,
                    gap: gap.clone(),
                });
            }
            Wanted::Like(column) => return Ok(column.clone()),
            Wanted::Type(ColumnType::Real) => {
                Notation::Number(NumberStyle { continuous: true, ..NumberStyle::default() })
            }
            Wanted::Type(ColumnType::Integer) => Decimals::Any.into(),
            Wanted::Type(ColumnType::Category) => category(true),
            Wanted::Type(ColumnType::Date(Some(pattern))) => Notation::Date(pattern.clone()),
            Wanted::Type(ColumnType::Date(None)) => self.dates(index, None)?,
            Wanted::Type(ColumnType::Id) => Notation::Id,
            Wanted::Type(ColumnType::Ignore) => Notation::Ignored,
            Wanted::Type(ColumnType::Binary | ColumnType::Constant) | Wanted::Any => {
                match tally.verdict(name) {
                    Verdict::Numbers => Decimals::Any.into(),
                    Verdict::Dates => self.dates(index, None)?,
                    Verdict::Text => category(false),
                    Verdict::Identifiers => Notation::Id,
                }
            }
        };
        Ok(notation.into())
    }

    /// `known` is the pattern of the training rows, which settles any doubt.
    fn dates(&self, index: usize, known: Option<&DatePattern>) -> Result<Notation, Problem> {
        let (Tally { patterns, kept_dates, .. }, schema) =
            (&self.tallies[index], &self.plan.schema);
        let fits_all = |pattern: &&DatePattern| {
            let is_candidate = |other: &&DatePattern| {
                kept_dates.iter().all(|cell| other.parse(cell) == pattern.parse(cell))
            };
            !self.tallies[index].has_dates() || patterns.iter().any(is_candidate)
        };
        if let Some(known) = known.filter(fits_all) {
            return Ok(Notation::Date(known.clone()));
        }
        let (column, name) = (schema.describe_column(index), schema.name(index));
        let Some(first) = patterns.first() else {
            return Err(format!("{column} has no dates in a known pattern; give theirs, as in --column '{name}=date:%Y%m%d'").into());
        };
        for other in patterns {
            if let Some(cell) =
                kept_dates.iter().find(|cell| first.parse(cell) != other.parse(cell))
            {
                let [first, other] = [first, other].map(|pattern| pattern.as_str());
                return Err(format!(
                    "`{cell}` in {column} could have its day or its month first; write dates as 2024-03-01, or give --column '{name}=date:{first}' or '{name}=date:{other}'"
                )
                .into());
            }
        }
        Ok(Notation::Date(first.padded_like(kept_dates)))
    }

    fn has_decimal_commas(&self) -> Result<bool, Problem> {
        let schema = &self.plan.schema;
        let numeric = Vec::from_iter(
            (0..schema.width())
                .filter(|&index| matches!(schema.columns[index].notation, Notation::Number(_))),
        );
        let named = |index: usize, cell: &Witness| {
            format!("`{}` (line {}, {})", cell.shown, cell.line, schema.describe_column(index))
        };
        let first = |mark: usize, kind: fn(&Mark) -> &Option<Witness>| {
            numeric.iter().find_map(|&index| {
                Some((index, named(index, kind(&self.tallies[index].marks[mark]).as_ref()?)))
            })
        };
        let both = |point: &str, comma: &str| {
            format!("it has both {point} and {comma}; use one decimal mark").into()
        };
        let like = self.like.filter(|like| like.separator == schema.separator);
        let comma = match (
            first(0, |mark| &mark.sure),
            first(1, |mark| &mark.sure),
            first(1, |mark| &mark.doubtful),
        ) {
            (Some((_, point)), Some((_, comma)), _) => return Err(both(&point, &comma)),
            (Some(_), None, _) => false,
            (None, Some(_), _) => true,
            _ if like.is_some() => like.is_some_and(|like| like.decimal_comma),
            (None, None, None) => false,
            (None, None, Some((index, doubtful))) => match self.plan.wanted[index] {
                Wanted::Type(ColumnType::Integer) => false,
                Wanted::Type(ColumnType::Real) => true,
                // Semicolons are what spreadsheets use where the comma is the decimal mark.
                _ if schema.separator == ';' => true,
                _ => {
                    let name = schema.name(index);
                    return Err(format!(
                        "the comma in {doubtful} could mark decimals or thousands; give --column '{name}=real' for decimals, or '{name}=integer'"
                    )
                    .into());
                }
            },
        };
        // One `1,234` among numbers like `2.5` is more likely a slip than a thousand times the rest.
        for &index in &numeric {
            let [used, other] =
                [comma, !comma].map(|comma| &self.tallies[index].marks[usize::from(comma)]);
            if let Some((fraction, grouped)) =
                used.sure.as_ref().zip(other.doubtful.as_ref()).filter(|_| !used.grouped)
            {
                return Err(both(&named(index, fraction), &named(index, grouped)));
            }
        }
        Ok(comma)
    }
}

/// Asks for the columns of `like`: by name if both have a header, and else by place. If the table has
/// them all, its others are passed over.
fn follow(like: &Schema, keys: &[String], wanted: &mut [Option<Wanted>]) {
    let Some(names) = like.names.as_ref().filter(|_| !keys.is_empty()) else {
        if wanted.iter().flatten().count() == like.width() {
            wanted
                .iter_mut()
                .flatten()
                .zip(&like.columns)
                .for_each(|(wanted, column)| *wanted = Wanted::Like(column.clone()));
        }
        return;
    };
    // Columns of one name are taken in order.
    let mut left: HashMap<String, Vec<&Column>> = HashMap::new();
    names
        .iter()
        .zip(&like.columns)
        .rev()
        .for_each(|(name, column)| left.entry(same_name(name)).or_default().push(column));
    for (wanted, key) in wanted.iter_mut().zip(keys).filter(|(wanted, _)| wanted.is_some()) {
        if let Some(column) = left.get_mut(key).and_then(Vec::pop) {
            *wanted = Some(Wanted::Like(column.clone()));
        }
    }
    if left.values().flatten().all(|column| !column.notation.has_values()) {
        let others = wanted.iter_mut().zip(keys).filter(|(_, key)| !left.contains_key(*key));
        others.for_each(|(wanted, _)| *wanted = None);
    }
}
