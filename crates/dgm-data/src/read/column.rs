//! Turning one column's cells into numbers, once its type is known.

use std::collections::BTreeMap;

use super::csv::Line;
use super::shown;
use super::survey::{Plan, Wanted};
use crate::identity::{Identifies, key_of};
use crate::notation::LevelIndex;
use crate::notation::number::{self, Number};
use crate::{
    Column, ColumnType, DatePattern, Decimals, DurationStyle, Error, MAX_LEVELS, Notation,
    NumberStyle, Remedy,
};

/// A column's offsets from UTC are learned from this many of its rows.
const OFFSET_ROWS: usize = 100_000;

/// What a column's cells have shown so far.
pub enum Seen {
    /// The decimals are `None` until there has been a number.
    Number(NumberStyle, Option<Decimals>),
    Category(LevelIndex),
    /// With the offset of each cell that has one.
    Date(DatePattern, Vec<i32>),
    Duration,
    /// Of an identifier of people.
    Keys(Vec<f64>),
    Unread,
}

/// It is aligned, so that two threads' readers share no cache line.
#[repr(align(128))]
pub struct ColumnReader<'a> {
    plan: &'a Plan,
    column: usize,
    /// Which cell of a line it reads.
    pub place: usize,
    pub seen: Seen,
    /// How the first gap is written.
    pub gap: Option<String>,
    pub gap_marks: BTreeMap<String, usize>,
}

impl<'a> ColumnReader<'a> {
    pub fn new(plan: &'a Plan, column: usize) -> Self {
        let own = &plan.schema.columns[column];
        let seen = match &own.notation {
            Notation::Number(style) => Seen::Number(style.clone(), None),
            Notation::Category(levels) => Seen::Category(LevelIndex::new(levels.clone())),
            Notation::Date(pattern) => Seen::Date(pattern.clone(), Vec::new()),
            Notation::Duration(_) => Seen::Duration,
            Notation::Id if identifies(own) > Identifies::Records => Seen::Keys(Vec::new()),
            Notation::Id | Notation::Ignored => Seen::Unread,
        };
        Self {
            plan,
            column,
            place: plan.places[column],
            seen,
            gap: None,
            gap_marks: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn read_line(&mut self, line: &Line) -> Result<f64, Error> {
        let raw = &line.record[self.place];
        match (&self.seen, raw.as_bytes()) {
            (Seen::Number(_, Some(Decimals::Exactly(0))), &[digit @ b'0'..=b'9'])
                if self.plan.schema.gaps.named.is_empty() =>
            {
                Ok((digit - b'0').into())
            }
            _ => self.read(line.cell(self.place), raw),
        }
    }

    /// A cell that is not of its column's type goes by its text.
    #[cfg(feature = "parquet")]
    pub fn read_typed(&mut self, cell: &crate::frame::Cell) -> Result<f64, Error> {
        use crate::frame::{Cell, seconds};
        let is_whole = matches!(self.plan.wanted[self.column], Wanted::Type(ColumnType::Integer));
        match (&mut self.seen, cell) {
            (Seen::Number(..), &Cell::Boolean(truth)) => {
                return self.read_typed(&Cell::Integer(truth.into()));
            }
            (Seen::Number(_, so_far), _) => {
                let is_plain = |&(value, _): &(f64, _)| {
                    !self.plan.schema.gaps.names(value) && (!is_whole || value.fract() == 0.0)
                };
                if let Some((value, decimals)) = cell.number().filter(is_plain) {
                    *so_far = Some(so_far.map_or(decimals, |so_far| so_far.merge(decimals)));
                    return Ok(value);
                }
            }
            (
                Seen::Date(..),
                &(Cell::Date(since) | Cell::Time(since) | Cell::Timestamp(since, None)),
            )
            | (Seen::Duration, &(Cell::Duration(since) | Cell::Time(since))) => {
                return Ok(seconds(since));
            }
            (Seen::Date(_, offsets), &Cell::Timestamp(since, Some(offset))) => {
                offsets.extend((offsets.len() < OFFSET_ROWS).then_some(offset));
                return Ok(seconds(since));
            }
            _ => {}
        }
        let text = cell.text();
        self.read(text.trim(), &text)
    }

    fn read(&mut self, cell: &str, raw: &str) -> Result<f64, Error> {
        let column = self.column;
        let (schema, wanted) = (&self.plan.schema, &self.plan.wanted[column]);
        let is_gap = match &self.seen {
            Seen::Category(index) => {
                let is_own_mark = cell == schema.columns[column].gap;
                let has_marks = !self.plan.has_nulls || !schema.gaps.named.is_empty();
                (is_own_mark
                    || cell.is_empty()
                    || has_marks && schema.gaps.among_text(cell, index.has_codes()))
                    && !index.knows(cell)
            }
            _ => schema.gaps.among_numbers(cell),
        };
        if is_gap {
            self.gap.get_or_insert_with(|| cell.into());
            match &mut self.seen {
                Seen::Keys(keys) => keys.push(f64::NAN),
                Seen::Unread => {}
                _ if cell.is_empty() => {}
                _ => *self.gap_marks.entry(cell.into()).or_default() += 1,
            }
            return Ok(f64::NAN);
        }
        let as_type = |kind| Remedy::column_type(&schema.name(column), kind);
        let is_not = |what: &str| {
            match wanted {
    Wanted::Like(_) => Error::unplaced(format!("which is not {what}; correct it, or leave the cell empty")),
    _ => Error::unplaced(format!("which is not {what}; correct it, or say that it marks a gap, or that the column is a category"))
        .mended_by([Remedy::GapMark(shown(cell)), as_type("category")]),
}
        };
        match &mut self.seen {
            Seen::Number(style, decimals) => {
                let number =
                    number::parse(cell, schema.decimal_comma).ok_or_else(|| is_not("a number"))?;
                if *wanted == Wanted::Type(ColumnType::Integer) && number.value.fract() != 0.0 {
                    return Err(Error::unplaced(
                        "which is not a whole number, as the column's type says that it must be",
                    ));
                }
                *decimals =
                    Some(decimals.map_or(number.decimals, |so_far| so_far.merge(number.decimals)));
                adopt(style, &number).map(|()| number.value).map_err(Error::unplaced)
            }
            Seen::Category(index)
                if index.added() >= MAX_LEVELS
                    && !index.knows(cell)
                    && matches!(wanted, Wanted::Type(_)) =>
            {
                let problem =
                    format!("which is past the {MAX_LEVELS} values that a category may have");
                Err(Error::unplaced(problem).mended_by([as_type("id")]))
            }
            Seen::Category(index) => {
                Ok(index.level(if self.plan.has_nulls { raw } else { cell }, raw) as f64)
            }
            Seen::Date(pattern, offsets) => {
                let (seconds, offset) = pattern.parse_with_offset(cell).ok_or_else(|| {
                    is_not(&format!("a date in the pattern {}", pattern.as_str()))
                })?;
                offsets.extend((offsets.len() < OFFSET_ROWS).then_some(offset));
                Ok(seconds)
            }
            Seen::Duration => DurationStyle::parse(cell)
                .map(|(seconds, _)| seconds)
                .ok_or_else(|| is_not("a length of time")),
            Seen::Keys(keys) => {
                keys.push(key_of(cell));
                Ok(0.0)
            }
            Seen::Unread => Ok(0.0),
        }
    }
}

pub fn identifies(column: &Column) -> Identifies {
    column.identity.as_ref().map_or(Identifies::Records, |identity| identity.identifies)
}

/// Takes on a number's grouping and unit, which must be those of the numbers before it.
fn adopt(style: &mut NumberStyle, number: &Number) -> Result<(), String> {
    style.group = style.group.or(number.group);
    let Some(unit) = number.unit else { return Ok(()) };
    let known = style.unit.get_or_insert_with(|| unit.map(String::from)).concat();
    match known.trim() == unit.concat().trim() {
        true => Ok(()),
        false => {
            Err(format!("but the column's other numbers are in `{}`; use one unit", known.trim()))
        }
    }
}
