//! Turning the cells of a table into numbers and labels, once its columns are known.

use std::collections::BTreeMap;

use dgm_core::memory;

use super::blocks::{map_columns, rows_in_a_block};
use super::column::{ColumnReader, Seen, identifies};
use super::csv::Line;
use super::survey::{Plan, Wanted};
use super::{Problem, shown};
use crate::data::is_byte;
use crate::identity::{self, Identifies, Keys, key_of};
use crate::matrix::MatrixBuilder;
use crate::notation::Offsets;
use crate::{
    Data, DatePattern, Decimals, Error, Notation, NumberStyle, Values, describe_gap_marks,
};

/// A column's offsets from UTC may go by a category of this many values.
const MOST_SITES: usize = 500;

/// The rows so far: as bytes, until a value comes that is not one.
pub struct Table<'a> {
    plan: &'a Plan,
    readers: Vec<ColumnReader<'a>>,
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
        let width = plan.schema.width();
        let readers = (0..width).map(|column| ColumnReader::new(plan, column)).collect();
        let (cells, lines) = (rows * width, Vec::new());
        let bytes = (MatrixBuilder::new(cells)?, 0);
        let labels = memory::vec_with_capacity(plan.label_place.map_or(0, |_| rows))?;
        Ok(Self { plan, readers, lines, rows: 0, cells, bytes, reals: None, labels })
    }

    pub fn push(&mut self, lines: &[Line]) -> Result<(), Problem> {
        for (row, line) in (self.rows..).zip(lines) {
            self.labels.extend(self.plan.label_place.map(|place| line.cell(place).into()));
            let follows = |&(first, number): &_| number + (row - first) as u64 == line.number;
            if !self.lines.last().is_some_and(follows) {
                self.lines.push((row, line.number));
            }
        }
        self.read_rows(
            lines.len(),
            |reader, row| reader.read_line(&lines[row]),
            |row, place| (format!("line {}", lines[row].number), shown(lines[row].cell(place))),
        )
    }

    /// Takes typed cells, of which the first row is number `first` in its file.
    #[cfg(feature = "parquet")]
    pub fn push_frame(&mut self, frame: &crate::Frame, first: usize) -> Result<(), Problem> {
        let cell = |row, place: usize| (frame.series[place].cell)(row);
        if let Some(place) = self.plan.label_place {
            self.labels.extend((0..frame.rows).map(|row| cell(row, place).text().trim().into()));
        }
        self.read_rows(
            frame.rows,
            |reader, row| reader.read_typed(&cell(row, reader.place)),
            |row, place| (format!("row {}", first + row), shown(&cell(row, place).text())),
        )
    }

    /// Stores so many `rows`, of which `read` gives a column's value in one. For the first that fails,
    /// `describe` names a row and shows its cell at a place.
    fn read_rows(
        &mut self,
        rows: usize,
        read: impl Fn(&mut ColumnReader, usize) -> Result<f64, Error> + Sync,
        describe: impl Fn(usize, usize) -> (String, String),
    ) -> Result<(), Problem> {
        let (width, mut values) = (self.readers.len(), Vec::new());
        let rows_each = rows_in_a_block(width);
        for start in (0..rows).step_by(rows_each) {
            let count = rows_each.min(rows - start);
            values.resize(count * width, 0.0);
            let columns = self.readers.iter_mut().zip(values.chunks_mut(count));
            let failures = map_columns(columns, count, |(reader, values)| {
                (start..).zip(values.iter_mut()).find_map(|(row, value)| {
                    read(reader, row)
                        .map(|read| *value = read)
                        .err()
                        .map(|error| Box::new((row, error)))
                })
            });
            let failures =
                failures.enumerate().filter_map(|(column, failure)| Some((column, *failure?)));
            if let Some((column, (row, error))) = failures.min_by_key(|(_, (row, _))| *row) {
                let (row, cell) = describe(row, self.plan.places[column]);
                let column = self.plan.schema.describe_column(column);
                let problem = format!("{row}, {column} is `{cell}`, {}", error.problem);
                return Err(Error { problem, ..error }.into());
            }
            for row in 0..count {
                values[row..].iter().step_by(count).try_for_each(|&value| self.store(value))?;
            }
        }
        self.rows += rows;
        Ok(())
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
        let (mut zoned, mut gap_marks) = (Vec::new(), BTreeMap::new());
        for (place, reader) in self.readers.into_iter().enumerate() {
            for (mark, count) in reader.gap_marks {
                *gap_marks.entry(mark).or_default() += count;
            }
            let (column, is_new) =
                (&mut data.schema.columns[place], !matches!(plan.wanted[place], Wanted::Like(_)));
            column.gap = reader.gap.unwrap_or(std::mem::take(&mut column.gap));
            match reader.seen {
                Seen::Number(style, decimals) if is_new => {
                    let is_too_coarse =
                        |decimals: &Decimals| style.continuous && decimals.places() == Some(0);
                    let decimals = decimals
                        .filter(|decimals| !is_too_coarse(decimals))
                        .unwrap_or(Decimals::UpTo(6));
                    column.notation = Notation::Number(NumberStyle { decimals, ..style });
                }
                Seen::Category(index) => {
                    let merged = index.merge();
                    column.notation = Notation::Category(merged.levels);
                    if merged.strays > 0 {
                        data.values.renumber(place, |level| merged.numbers[level]);
                        let cells = if merged.strays == 1 { "cell" } else { "cells" };
                        let (column, count) = (plan.schema.describe_column(place), merged.strays);
                        data.notes.push(format!("{column} has a stray use of capitals in {count} {cells}, taken for the usual spelling"));
                    }
                }
                Seen::Date(pattern, offsets)
                    if pattern.has_any("z") && pattern.offsets.are_utc() =>
                {
                    zoned.push((place, pattern, offsets))
                }
                Seen::Keys(cells) => {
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
        data.notes.extend(describe_gap_marks(&gap_marks));
        Ok(Data { gap_marks, ..data })
    }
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
