//! Tables of numbers as text.

use std::io::{BufRead, BufReader, Cursor, Read};

use csv::{ErrorKind, ReaderBuilder, StringRecord};
use dgm_core::ndarray::Array2;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::number::{self, Mark};
use super::{MAX_CELLS, Problem};
use crate::data::is_byte;
use crate::{Data, Decimals, Schema, Values};

/// The separator, and the usual number of cells, are judged from this many lines.
const SAMPLE_LINES: usize = 30;

pub fn read(source: &str, reader: impl Read) -> Result<Data, Problem> {
    let mut text = BufReader::new(
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader),
    );
    let mut sample = Vec::new();
    for _ in 0..SAMPLE_LINES {
        text.read_until(b'\n', &mut sample)?;
    }
    let (separator, usual_cells) = choose_separator(&sample);
    let mut reader = records(separator, Cursor::new(sample).chain(text));
    let mut record = StringRecord::new();
    let (mut title, mut table) = (None, None::<Table>);
    while reader.read_record(&mut record).map_err(explain)? {
        let line = Line::new(&record);
        match &mut table {
            _ if line.len == 0 => {}
            Some(table) => table.push(&line)?,
            None if line.len == 1 && line.cell(0).starts_with("sep=") => {}
            None if usual_cells > 1 && line.len == 1 && line.is_header() => title = title.or(Some(line.number)),
            None if line.is_header() => table = Some(Table::new(separator, line.len, Some(&line))),
            None => match title {
                Some(title) => return Err(format!("line {title} has one cell, but line {} has {}; give each column a name, or remove that line", line.number, line.len).into()),
                None => table.insert(Table::new(separator, line.len, None)).push(&line)?,
            },
        }
    }
    table.ok_or("it has no rows of data")?.finish(source)
}

fn records<R: Read>(separator: u8, reader: R) -> csv::Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(reader)
}

/// The first of tab, semicolon and comma that divides most lines, and how many cells it gives them.
/// Commas come last because they also stand inside numbers.
fn choose_separator(sample: &[u8]) -> (u8, usize) {
    let usual_cells = |separator| {
        let lines = records(separator, sample).into_byte_records().flatten().take(SAMPLE_LINES);
        let mut counts: Vec<usize> = lines
            .filter(|line| !line.as_slice().trim_ascii().is_empty())
            .map(|line| line.len())
            .collect();
        counts.sort_unstable();
        (separator, counts.get(counts.len() / 2).copied().unwrap_or(1))
    };
    [b'\t', b';', b',']
        .map(usual_cells)
        .into_iter()
        .find(|&(_, cells)| cells > 1)
        .unwrap_or((b',', 1))
}

fn explain(error: csv::Error) -> Problem {
    match error.into_kind() {
        ErrorKind::Io(cause) => cause.into(),
        ErrorKind::Utf8 { pos, .. } => format!(
            "line {} is not UTF-8 text; save the file as CSV in UTF-8",
            pos.map_or(1, |pos| pos.line())
        )
        .into(),
        other => format!("it is not readable CSV: {other:?}").into(),
    }
}

/// A record, without the empty cells at its end.
struct Line<'a> {
    record: &'a StringRecord,
    len: usize,
    number: u64,
}

impl<'a> Line<'a> {
    fn new(record: &'a StringRecord) -> Self {
        let len =
            record.len() - record.iter().rev().take_while(|cell| cell.trim().is_empty()).count();
        Self { record, len, number: record.position().map_or(0, csv::Position::line) }
    }

    fn cell(&self, index: usize) -> &'a str {
        self.record[index].trim()
    }

    /// A header has some text, and any numbers in it are distinct and whole, as years are. A first
    /// row of data with a mistake in it must not be taken for one, or it would be lost.
    fn is_header(&self) -> bool {
        let cells = || (0..self.len).map(|index| self.cell(index));
        let mut numbers = Vec::new();
        let mut has_text = false;
        for cell in cells() {
            match number::parse(cell) {
                Some(number) if number.mark.is_some() => return false,
                Some(number) => numbers.push(number.value),
                None => has_text |= !number::is_gap(cell) && cell.parse::<f64>().is_err(),
            }
        }
        has_text && (numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b))
    }
}

/// The rows so far: as bytes, until a value comes that is not one.
struct Table {
    schema: Schema,
    bytes: Vec<u8>,
    reals: Vec<f64>,
    /// The first cell with each kind of mark, and where it is.
    marks: [Option<String>; 3],
}

impl Table {
    fn new(separator: u8, width: usize, header: Option<&Line>) -> Self {
        let names = header.map(|line| (0..width).map(|index| line.cell(index).into()).collect());
        let schema =
            Schema { names, separator: separator.into(), ..Schema::plain(width, Decimals::Any) };
        Self { schema, bytes: Vec::new(), reals: Vec::new(), marks: Default::default() }
    }

    fn push(&mut self, line: &Line) -> Result<(), Problem> {
        let (width, cells) = (self.schema.width(), self.bytes.len() + self.reals.len());
        if line.len > width || line.record.len() < width {
            let first = if self.schema.names.is_some() { "the header" } else { "the first row" };
            return Err(format!(
                "line {} has {} cells, but {first} has {width}",
                line.number, line.len
            )
            .into());
        }
        if cells + width > MAX_CELLS {
            return Err(
                format!("line {} is past the limit of {MAX_CELLS} cells", line.number).into()
            );
        }
        for (column, cell) in line.record.iter().take(width).enumerate() {
            let (value, decimals) = match *cell.as_bytes() {
                [digit @ b'0'..=b'9'] => ((digit - b'0').into(), Decimals::Exactly(0)),
                _ => self.parse(cell.trim(), line.number, column)?,
            };
            let style = &mut self.schema.decimals[column];
            *style = if cells == 0 { decimals } else { style.merge(decimals) };
            if self.reals.is_empty() && is_byte(value) {
                self.bytes.push(value as u8);
                continue;
            }
            self.reals.extend(std::mem::take(&mut self.bytes).into_iter().map(f64::from));
            self.reals.push(value);
        }
        Ok(())
    }

    fn parse(&mut self, cell: &str, line: u64, column: usize) -> Result<(f64, Decimals), Problem> {
        let place = || format!("line {line}, {}", self.schema.describe_column(column));
        let shown = || cell.chars().take(40).flat_map(char::escape_debug).collect::<String>();
        let Some(number) = number::parse(cell) else {
            return Err(match cell {
                "" => format!("{} is empty; every cell must hold a number", place()),
                _ if number::is_gap(cell) => format!("{} is missing (`{cell}`); every cell must hold a number", place()),
                _ => format!("{} is `{}`, which is not a number; cells must be plain numbers, separated by commas, semicolons or tabs", place(), shown()),
            }
            .into());
        };
        if let Some(mark) = number.mark {
            self.marks[mark as usize].get_or_insert_with(|| format!("`{}` ({})", shown(), place()));
        }
        Ok((number.value, number.decimals))
    }

    fn finish(mut self, source: &str) -> Result<Data, Problem> {
        let [point, comma, doubtful] = [Mark::Point, Mark::Comma, Mark::DoubtfulComma]
            .map(|mark| self.marks[mark as usize].as_ref());
        if let (Some(point), Some(comma)) = (point, comma.or(doubtful)) {
            return Err(format!(
                "it has both {point} and {comma}; use one decimal mark, and no thousands separators"
            )
            .into());
        }
        // Semicolons are what spreadsheets use where the comma is the decimal mark.
        if let (None, Some(doubtful), false) = (comma, doubtful, self.schema.separator == ';') {
            return Err(format!("the comma in {doubtful} could mark decimals or thousands; use a point for decimals, and no thousands separators").into());
        }
        self.schema.decimal_comma = comma.or(doubtful).is_some();
        let shape =
            ((self.bytes.len() + self.reals.len()) / self.schema.width(), self.schema.width());
        let values = match self.reals.is_empty() {
            true => Values::Bytes(Array2::from_shape_vec(shape, self.bytes)?),
            false => Values::Reals(Array2::from_shape_vec(shape, self.reals)?),
        };
        Ok(Data { source: source.into(), schema: self.schema, values })
    }
}
