//! Working out from a table's cells what its columns are.

use std::collections::HashMap;

use super::blocks::{map_columns, rows_in_a_block};
use super::csv::Line;
use super::decimals::has_decimal_commas;
use super::tally::{Tally, Verdict};
use super::{Columns, Label, MAX_MAPPED_CELLS, Problem};
use crate::frame::Kind;
use crate::identity::{Header, Identifies};
use crate::notation::Gaps;
use crate::schema::same_name;
use crate::{
    Column, ColumnType, Decimals, Error, LabelColumn, Levels, Notation, NumberStyle, Remedy,
    Schema, Stored,
};

/// What is known of a table before any row is read.
pub struct Head {
    pub names: Option<Vec<String>>,
    /// For each column, its type if it has one.
    pub stored: Vec<Option<Stored>>,
    pub separator: char,
    pub is_typed: bool,
    /// Whether a gap is a null, so that no text marks one.
    pub has_nulls: bool,
    pub notes: Vec<String>,
}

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
    /// What the labels identify, if they are an identifier.
    pub labels_identify: Identifies,
    pub notes: Vec<String>,
    /// Whether the columns are being learned from this table, and are not those of an earlier one.
    pub is_first: bool,
    pub has_nulls: bool,
}

pub struct Survey<'a> {
    plan: Plan,
    like: Option<&'a Schema>,
    tallies: Vec<Tally>,
    stored: Vec<Option<Stored>>,
    of_labels: Tally,
    rows: usize,
}

impl<'a> Survey<'a> {
    pub fn new(head: Head, columns: Columns<'a>) -> Result<Self, Problem> {
        let names =
            head.names.as_ref().map(|names| Vec::from_iter(names.iter().map(String::as_str)));
        let keys = Vec::from_iter(names.iter().flatten().map(|name| same_name(name)));
        let label_place = match columns.label {
            Label::Column(label) | Label::IfPresent(label) => {
                keys.iter().position(|key| *key == same_name(label))
            }
            Label::None => None,
        };
        let mut wanted = Vec::from_iter(
            (0..head.stored.len()).map(|place| (Some(place) != label_place).then_some(Wanted::Any)),
        );
        // pandas stores an index that has no name so.
        let is_index = |name: &&&str| head.has_nulls && name.starts_with("__index_level_");
        (wanted.iter_mut().zip(names.iter().flatten()))
            .filter(|(_, name)| is_index(name))
            .for_each(|(wanted, _)| *wanted = None);
        columns.like.into_iter().for_each(|like| follow(like, &keys, &mut wanted));
        let (places, mut wanted): (Vec<_>, Vec<_>) = wanted
            .into_iter()
            .enumerate()
            .filter_map(|(place, wanted)| Some((place, wanted?)))
            .unzip();

        let mut schema = Schema::plain(places.len(), Decimals::Any);
        (schema.separator, schema.typed) = (head.separator, head.is_typed);
        schema.names =
            names.as_ref().map(|names| places.iter().map(|&place| names[place].into()).collect());
        schema.label_column = label_place.zip(names).map(|(label, names)| LabelColumn {
            place: places.partition_point(|&place| place < label),
            name: names[label].into(),
            stored: head.stored[label].clone(),
        });
        schema.gaps = columns.like.map(|like| like.gaps.clone()).unwrap_or_default();
        schema.gaps.named.extend(columns.missing.iter().map(|mark| mark.trim().into()));
        for (name, kind) in
            columns.types.iter().filter(|own| !columns.shares_types || schema.find(&own.0).is_ok())
        {
            wanted[schema.find(name)?] = Wanted::Type(kind.clone());
        }
        let is_read = |wanted: &Wanted| match wanted {
            Wanted::Like(column) => column.notation != Notation::Ignored,
            other => *other != Wanted::Type(ColumnType::Ignore),
        };
        let mut read = places
            .iter()
            .zip(&wanted)
            .filter(|(_, wanted)| is_read(wanted))
            .map(|(&place, _)| place)
            .chain(label_place);
        if let Some(place) = read.find(|&place| {
            head.stored[place].as_ref().is_some_and(|own| own.kind() == Kind::Nested)
        }) {
            let name = &head.names.as_ref().expect("a type comes with a name")[place];
            let problem = format!(
                "column `{name}` is nested, or of another type that is not one plain value; flatten it, or leave it out"
            );
            return Err(Error::unplaced(problem)
                .mended_by([Remedy::column_type(name, "ignore")])
                .into());
        }
        let stored = places.iter().map(|&place| head.stored[place].clone()).collect();
        let tally = |wanted: &Wanted| match wanted {
            Wanted::Like(Column { notation: Notation::Date(pattern), .. })
            | Wanted::Type(ColumnType::Date(Some(pattern))) => Tally::new(Some(pattern)),
            _ => Tally::default(),
        };
        let (tallies, labels_identify) = (wanted.iter().map(tally).collect(), Identifies::Records);
        Ok(Self {
            plan: Plan {
                schema,
                wanted,
                places,
                label_place,
                labels_identify,
                notes: head.notes,
                is_first: columns.like.is_none(),
                has_nulls: head.has_nulls,
            },
            of_labels: Tally::default(),
            like: columns.like,
            tallies,
            stored,
            rows: 0,
        })
    }

    pub fn push(&mut self, lines: &[Line]) -> Result<(), Problem> {
        if let Some(line) = lines.get(MAX_MAPPED_CELLS / self.width().max(1) - self.rows) {
            return Err(format!(
                "line {} is past the limit of {MAX_MAPPED_CELLS} cells",
                line.number
            )
            .into());
        }
        for block in lines.chunks(rows_in_a_block(self.width())) {
            self.tally(block.len(), |tally, place, gaps| {
                block.iter().for_each(|line| tally.push(line.cell(place), line.number, gaps))
            });
        }
        Ok(())
    }

    #[cfg(feature = "parquet")]
    pub fn push_frame(&mut self, frame: &crate::Frame) {
        let first = self.rows + 1;
        self.tally(frame.rows, |tally, place, gaps| {
            let cell = &frame.series[place].cell;
            (0..frame.rows)
                .for_each(|row| tally.push_typed(&cell(row), (first + row) as u64, gaps));
        });
    }

    /// Has `push` give each tally its cells of so many `rows`, which are at the place that it is told.
    fn tally(&mut self, rows: usize, push: impl Fn(&mut Tally, usize, &Gaps) + Sync) {
        let Plan { places, label_place, schema, .. } = &self.plan;
        let labels = label_place.map(|place| (&mut self.of_labels, place));
        let columns = self.tallies.iter_mut().zip(places.iter().copied()).chain(labels);
        map_columns(columns, rows, |(tally, place)| push(tally, *place, &schema.gaps))
            .for_each(drop);
        self.rows += rows;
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
        if self.tallies.is_empty() {
            return Err("it has no columns but its labels".into());
        }
        let numeric =
            || self.tallies.iter().filter(|tally| tally.are_numbers() || tally.times.dates > 0);
        let nas = numeric().map(|tally| tally.nas).max().unwrap_or(0);
        let has_text = !self.tallies.iter().all(Tally::are_numbers);
        let columns = self.stored.iter().enumerate().map(|(index, stored)| {
            let column = self.column(index, nas, has_text)?;
            let is_new = !matches!(self.plan.wanted[index], Wanted::Like(_));
            Ok(Column {
                stored: if is_new { stored.clone() } else { column.stored.clone() },
                ..column
            })
        });
        self.plan.schema.columns = columns.collect::<Result<_, Problem>>()?;
        self.plan.schema.decimal_comma = has_decimal_commas(&self.plan, &self.tallies, self.like)?;
        let Plan { schema, wanted, notes, labels_identify, has_nulls, .. } = &mut self.plan;
        if let Some(LabelColumn { name, .. }) = &schema.label_column
            && let Verdict::Identifiers(identity) = self.of_labels.verdict(Some(name), false, true)
        {
            *labels_identify = identity.identifies;
        }
        for place in (0..wanted.len()).filter(|&place| self.tallies[place].nas > 0 && !*has_nulls) {
            if let Notation::Category(Levels { codes: true, .. }) = schema.columns[place].notation
                && !matches!(wanted[place], Wanted::Like(_))
            {
                let column = schema.describe_column(place);
                notes.push(format!(
                    "`NA` in {column} is taken for a value, unless it is named as a mark of gaps"
                ));
            }
        }
        Ok(self.plan)
    }

    /// `nas` is the most cells of `NA` in any column of numbers, and `has_text` whether any column is of something else.
    fn column(&self, index: usize, nas: usize, has_text: bool) -> Result<Column, Problem> {
        let (tally, schema) = (&self.tallies[index], &self.plan.schema);
        let (name, header) =
            (schema.name(index), schema.names.as_ref().map(|names| &*names[index]));
        let category = |exact| {
            Notation::Category(Levels {
                exact,
                codes: tally.has_na_as_value(nas),
                ..Levels::default()
            })
        };
        let is_birth = || Header::of(&name).is_birth;
        let dates = || {
            tally
                .times
                .pattern(&schema.describe_column(index), &name, is_birth())
                .map(Notation::Date)
        };
        let identifier = |identity| Column { identity: Some(identity), ..Notation::Id.into() };
        let verdict = || tally.verdict(header, index == 0, has_text);
        let stored = self.stored[index].as_ref();
        let is_categorical =
            stored.is_some_and(|own| own.codes.is_some() && own.kind() != Kind::Time);
        let is_text = is_categorical || stored.is_some_and(|own| own.kind() == Kind::Text);
        let notation = match &self.plan.wanted[index] {
            Wanted::Like(column @ Column { notation: Notation::Date(_), .. }) => {
                return Ok(Column { notation: dates()?, ..column.clone() });
            }
            Wanted::Like(column) => return Ok(column.clone()),
            Wanted::Type(ColumnType::Real) => {
                Notation::Number(NumberStyle { continuous: true, ..NumberStyle::default() })
            }
            Wanted::Type(ColumnType::Integer) => Decimals::Any.into(),
            Wanted::Type(ColumnType::Category) => category(true),
            Wanted::Type(ColumnType::Date(Some(pattern))) => {
                Notation::Date(tally.times.in_its_century(pattern.clone(), is_birth()))
            }
            Wanted::Type(ColumnType::Date(None)) => dates()?,
            Wanted::Type(ColumnType::Duration) => Notation::Duration(tally.times.style),
            Wanted::Type(ColumnType::Id) => {
                // Unless it is known to be of something else, it may be of people.
                let identifies = match verdict() {
                    Verdict::Identifiers(identity) if identity.identifies == Identifies::People => {
                        Identifies::People
                    }
                    _ if Header::of(&name).is_of_things() => Identifies::Records,
                    _ => Identifies::Groups,
                };
                return Ok(identifier(tally.identity(identifies, "it was said to be")));
            }
            Wanted::Type(ColumnType::Ignore) => Notation::Ignored,
            Wanted::Type(ColumnType::Binary | ColumnType::Constant | ColumnType::Text)
            | Wanted::Any => match verdict() {
                Verdict::Numbers if is_text && tally.are_too_many_codes() => {
                    return Ok(identifier(
                        tally.identity(Identifies::Records, "it has too many codes for a category"),
                    ));
                }
                Verdict::Numbers if is_text && !tally.are_measures() => category(is_categorical),
                Verdict::Dates | Verdict::Durations | Verdict::Text if is_categorical => {
                    category(true)
                }
                Verdict::Numbers => Decimals::Any.into(),
                Verdict::Dates => dates()?,
                Verdict::Durations => Notation::Duration(tally.times.style),
                Verdict::Text => category(false),
                Verdict::Identifiers(identity) => return Ok(identifier(identity)),
            },
        };
        Ok(notation.into())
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
