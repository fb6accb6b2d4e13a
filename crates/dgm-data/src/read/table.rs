//! Turning the cells of a table into numbers and labels, once its columns are known.

use std::collections::BTreeMap;

use dgm_core::memory;

use super::csv::Line;
use super::survey::{Plan, Wanted};
use super::{Problem, shown};
use crate::data::is_byte;
use crate::identity::Keys;
use crate::identity::{self, Identifies, key_of};
use crate::matrix::MatrixBuilder;
use crate::notation::number::{self, Number};
use crate::notation::{LevelIndex, Offsets};
use crate::{
    Column, ColumnType, Data, DatePattern, Decimals, DurationStyle, MAX_LEVELS, Notation,
    NumberStyle, Values, describe_gap_marks,
};
use crate::{Error, Remedy};

/// A column's offsets from UTC are learned from this many of its rows, and may go by a category of this many values.
const OFFSET_ROWS: usize = 100_000;
const MOST_SITES: usize = 500;

/// What a column's cells have shown so far.
enum Reader {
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

/// The rows so far: as bytes, until a value comes that is not one.
pub struct Table<'a> {
    plan: &'a Plan,
    readers: Vec<Reader>,
    /// How each column's first gap is written.
    gaps: Vec<Option<String>>,
    gap_marks: BTreeMap<String, usize>,
    lines: Vec<(usize, u64)>,
    rows: usize,
    cells: usize,
    /// With their number.
    bytes: (MatrixBuilder<u8>, usize),
    reals: Option<MatrixBuilder<f64>>,
    labels: Vec<String>,
}

impl<'a> Table<'a> {
    pub fn new(plan: &'a Plan, rows: usize) -> Result<Self, Problem> {
        let reader = |column: &Column| match &column.notation {
            Notation::Number(style) => Reader::Number(style.clone(), None),
            Notation::Category(levels) => Reader::Category(LevelIndex::new(levels.clone())),
            Notation::Date(pattern) => Reader::Date(pattern.clone(), Vec::new()),
            Notation::Duration(_) => Reader::Duration,
            Notation::Id if identifies(column) > Identifies::Records => Reader::Keys(Vec::new()),
            Notation::Id | Notation::Ignored => Reader::Unread,
        };
        let (readers, width) =
            (plan.schema.columns.iter().map(reader).collect(), plan.schema.width());
        let (cells, gaps) = (rows * width, vec![None; width]);
        let bytes = (MatrixBuilder::new(cells)?, 0);
        let labels = memory::vec_with_capacity(plan.label_place.map_or(0, |_| rows))?;
        let (gap_marks, lines) = (BTreeMap::new(), Vec::new());
        Ok(Self {
            plan,
            readers,
            gaps,
            gap_marks,
            lines,
            rows: 0,
            cells,
            bytes,
            reals: None,
            labels,
        })
    }

    pub fn push(&mut self, line: &Line) -> Result<(), Problem> {
        self.labels.extend(self.plan.label_place.map(|place| line.cell(place).into()));
        if self
            .lines
            .last()
            .is_none_or(|&(row, number)| number + (self.rows - row) as u64 != line.number)
        {
            self.lines.push((self.rows, line.number));
        }
        self.rows += 1;
        let has_usual_gaps = self.plan.schema.gaps.named.is_empty();
        for (column, &place) in self.plan.places.iter().enumerate() {
            let value = match (&self.readers[column], line.record[place].as_bytes()) {
                (Reader::Number(_, Some(Decimals::Exactly(0))), &[digit @ b'0'..=b'9'])
                    if has_usual_gaps =>
                {
                    (digit - b'0').into()
                }
                _ => self.read(column, line.cell(place), &line.record[place]).map_err(|error| {
                    self.blame(error, &format!("line {}", line.number), column, line.cell(place))
                })?,
            };
            self.store(value)?;
        }
        Ok(())
    }

    /// Takes typed cells, of which the first row is number `first` in its file.
    #[cfg(feature = "parquet")]
    pub fn push_frame(&mut self, frame: &crate::Frame, first: usize) -> Result<(), Problem> {
        let plan = self.plan;
        for row in 0..frame.rows {
            self.labels.extend(
                plan.label_place.map(|place| (frame.series[place].cell)(row).text().trim().into()),
            );
            for (column, &place) in plan.places.iter().enumerate() {
                let cell = (frame.series[place].cell)(row);
                let value = self.read_typed(column, &cell);
                self.store(value.map_err(|error| {
                    self.blame(error, &format!("row {}", first + row), column, &cell.text())
                })?)?;
            }
        }
        self.rows += frame.rows;
        Ok(())
    }

    fn blame(&self, error: Error, row: &str, column: usize, cell: &str) -> Error {
        let (column, cell) = (self.plan.schema.describe_column(column), shown(cell));
        Error { problem: format!("{row}, {column} is `{cell}`, {}", error.problem), ..error }
    }

    #[inline]
    fn store(&mut self, value: f64) -> Result<(), Problem> {
        match &mut self.reals {
            Some(reals) => reals.push(value),
            None if is_byte(value) => {
                self.bytes.1 += 1;
                self.bytes.0.push(value as u8)
            }
            None => self.widen()?.push(value),
        }
    }

    #[cold]
    fn widen(&mut self) -> Result<&mut MatrixBuilder<f64>, Problem> {
        let (bytes, count) = std::mem::replace(&mut self.bytes, (MatrixBuilder::new(0)?, 0));
        let reals = self.reals.insert(MatrixBuilder::new(self.cells)?);
        bytes.finish((1, count))?.iter().try_for_each(|&byte| reals.push(byte.into()))?;
        Ok(reals)
    }

    /// A cell that is not of its column's type goes by its text.
    #[cfg(feature = "parquet")]
    fn read_typed(&mut self, column: usize, cell: &crate::frame::Cell) -> Result<f64, Error> {
        use crate::frame::{Cell, seconds};
        let is_whole = matches!(self.plan.wanted[column], Wanted::Type(ColumnType::Integer));
        match (&mut self.readers[column], cell) {
            (Reader::Number(..), &Cell::Boolean(truth)) => {
                return self.read_typed(column, &Cell::Integer(truth.into()));
            }
            (Reader::Number(_, so_far), _) => {
                let is_plain = |&(value, _): &(f64, _)| {
                    !self.plan.schema.gaps.names(value) && (!is_whole || value.fract() == 0.0)
                };
                if let Some((value, decimals)) = cell.number().filter(is_plain) {
                    *so_far = Some(so_far.map_or(decimals, |so_far| so_far.merge(decimals)));
                    return Ok(value);
                }
            }
            (
                Reader::Date(..),
                &(Cell::Date(since) | Cell::Time(since) | Cell::Timestamp(since, None)),
            )
            | (Reader::Duration, &(Cell::Duration(since) | Cell::Time(since))) => {
                return Ok(seconds(since));
            }
            (Reader::Date(_, offsets), &Cell::Timestamp(since, Some(offset))) => {
                offsets.extend((offsets.len() < OFFSET_ROWS).then_some(offset));
                return Ok(seconds(since));
            }
            _ => {}
        }
        let text = cell.text();
        self.read(column, text.trim(), &text)
    }

    fn read(&mut self, column: usize, cell: &str, raw: &str) -> Result<f64, Error> {
        let (schema, wanted) = (&self.plan.schema, &self.plan.wanted[column]);
        let is_gap = match &self.readers[column] {
            Reader::Category(index) => {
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
            self.gaps[column].get_or_insert_with(|| cell.into());
            match &mut self.readers[column] {
                Reader::Keys(keys) => keys.push(f64::NAN),
                Reader::Unread => {}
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
        match &mut self.readers[column] {
            Reader::Number(style, decimals) => {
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
            Reader::Category(index)
                if index.added() >= MAX_LEVELS
                    && !index.knows(cell)
                    && matches!(wanted, Wanted::Type(_)) =>
            {
                let problem =
                    format!("which is past the {MAX_LEVELS} values that a category may have");
                Err(Error::unplaced(problem).mended_by([as_type("id")]))
            }
            Reader::Category(index) => {
                Ok(index.level(if self.plan.has_nulls { raw } else { cell }, raw) as f64)
            }
            Reader::Date(pattern, offsets) => {
                let (seconds, offset) = pattern.parse_with_offset(cell).ok_or_else(|| {
                    is_not(&format!("a date in the pattern {}", pattern.as_str()))
                })?;
                offsets.extend((offsets.len() < OFFSET_ROWS).then_some(offset));
                Ok(seconds)
            }
            Reader::Duration => DurationStyle::parse(cell)
                .map(|(seconds, _)| seconds)
                .ok_or_else(|| is_not("a length of time")),
            Reader::Keys(keys) => {
                keys.push(key_of(cell));
                Ok(0.0)
            }
            Reader::Unread => Ok(0.0),
        }
    }

    pub fn finish(self, source: &str) -> Result<Data, Problem> {
        let (plan, schema) = (self.plan, self.plan.schema.clone());
        let values = match self.reals {
            Some(reals) => Values::Reals(reals.finish((self.rows, schema.width()))?),
            None => Values::Bytes(self.bytes.0.finish((self.rows, schema.width()))?),
        };
        let mut data = Data {
            lines: self.lines,
            notes: plan.notes.clone(),
            ..Data::unchecked(source, schema, values)
        };
        if let Some(column) = &plan.schema.label_column {
            let key = |label: &String| if label.is_empty() { f64::NAN } else { key_of(label) };
            let (name, identifies) = (column.name.clone(), plan.labels_identify);
            let keys = || Keys {
                name,
                identifies,
                is_label: true,
                cells: self.labels.iter().map(key).collect(),
            };
            data.keys.extend((identifies > Identifies::Records).then(keys));
            data.labels = Some(self.labels);
        }
        let mut zoned = Vec::new();
        for (place, (reader, gap)) in self.readers.into_iter().zip(self.gaps).enumerate() {
            let (column, is_new) =
                (&mut data.schema.columns[place], !matches!(plan.wanted[place], Wanted::Like(_)));
            column.gap = gap.unwrap_or(std::mem::take(&mut column.gap));
            match reader {
                Reader::Number(style, decimals) if is_new => {
                    let is_too_coarse =
                        |decimals: &Decimals| style.continuous && decimals.places() == Some(0);
                    let decimals = decimals
                        .filter(|decimals| !is_too_coarse(decimals))
                        .unwrap_or(Decimals::UpTo(6));
                    column.notation = Notation::Number(NumberStyle { decimals, ..style });
                }
                Reader::Category(index) => {
                    let merged = index.merge();
                    column.notation = Notation::Category(merged.levels);
                    if merged.strays > 0 {
                        data.values.renumber(place, |level| merged.numbers[level]);
                        let cells = if merged.strays == 1 { "cell" } else { "cells" };
                        let (column, count) = (plan.schema.describe_column(place), merged.strays);
                        data.notes.push(format!("{column} has a stray use of capitals in {count} {cells}, taken for the usual spelling"));
                    }
                }
                Reader::Date(pattern, offsets)
                    if pattern.has_any("z") && pattern.offsets.are_utc() =>
                {
                    zoned.push((place, pattern, offsets))
                }
                Reader::Keys(cells) => {
                    let (name, identifies) = (plan.schema.name(place), identifies(column));
                    data.keys.push(Keys { name, identifies, is_label: false, cells });
                }
                _ => {}
            }
        }
        identity::link(
            &mut data,
            (0..plan.wanted.len())
                .filter(|&place| plan.wanted[place] == Wanted::Any && plan.is_first),
        );
        for (place, mut pattern, offsets) in zoned {
            pattern.offsets = learn_offsets(&data, place, &pattern, &offsets);
            data.schema.columns[place].notation = Notation::Date(pattern);
        }
        data.notes.extend(describe_gap_marks(&self.gap_marks));
        Ok(Data { gap_marks: self.gap_marks, ..data })
    }
}

fn identifies(column: &Column) -> Identifies {
    column.identity.as_ref().map_or(Identifies::Records, |identity| identity.identifies)
}

/// `offsets` are those of the first dates in the column at `place`.
fn learn_offsets(data: &Data, place: usize, pattern: &DatePattern, offsets: &[i32]) -> Offsets {
    let dates = || data.cells(place).enumerate().filter(|(_, date)| !date.is_nan()).zip(offsets);
    let seen =
        Vec::from_iter(dates().map(|((_, date), &offset)| (pattern.civil(date).month(), offset)));
    let is_site = |&other: &usize| matches!(&data.schema.columns[other].notation, Notation::Category(levels) if levels.names.len() <= MOST_SITES);
    let sites = |other: usize| {
        let levels = data.cells(other).zip(data.cells(place)).filter(|(_, date)| !date.is_nan());
        let levels =
            levels.take(seen.len()).map(|(level, _)| (!level.is_nan()).then_some(level as usize));
        (data.schema.name(other), levels.collect())
    };
    Offsets::learn(&seen, (0..data.width()).filter(is_site).map(sites))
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
