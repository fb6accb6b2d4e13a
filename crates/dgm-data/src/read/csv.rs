//! Finding a table in text: its separator, its header and its rows.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::ops::Range;

use csv::{ErrorKind, ReaderBuilder, StringRecord, Terminator};

use super::table::Table;
use super::{Options, Problem, number};
use crate::Data;
use crate::gapped::Spans;

/// The separator, and the usual number of cells, are judged from this many lines.
const SAMPLE_LINES: usize = 30;

/// Reads UTF-8 `text`. The spans of the rows are kept only if there may be gaps to fill.
pub fn read(source: &str, text: &mut dyn Read, options: Options) -> Result<(Data, Spans), Problem> {
    let (mut text, mut sample) = (BufReader::new(text), Vec::new());
    for _ in 0..SAMPLE_LINES {
        text.read_until(b'\n', &mut sample)?;
    }
    // With one terminator the reader's line numbers are right; a stray `\r` is trimmed like a space.
    let line_end = if sample.contains(&b'\n') { b'\n' } else { b'\r' };
    let (separator, usual_cells) = choose_separator(&sample, line_end);
    let mut reader = records(separator, line_end, Cursor::new(sample).chain(text));
    let mut record = StringRecord::new();
    let (mut title, mut table, mut spans) = (None, None::<Table>, Spans::default());
    // Empty rows at the top are padding if a header follows, and otherwise rows of gaps.
    let mut undecided = Vec::new();
    let unnamed = |width, empty_rows: &[(StringRecord, u64, Range<usize>)], spans: &mut Spans| {
        let mut table = Table::unnamed(width, separator, options);
        for (record, number, bytes) in empty_rows {
            table.push(&Line::new(record, *number))?;
            spans.rows.push(bytes.clone());
        }
        Ok::<_, Problem>(table)
    };
    while reader.read_record(&mut record).map_err(explain)? {
        let (start, end) = (record.position().expect("a position"), reader.position());
        let number =
            if line_end == b'\n' { start.line().max(end.line() - 1) } else { end.record() };
        let (line, bytes) =
            (Line::new(&record, number), start.byte() as usize..end.byte() as usize);
        match &mut table {
            _ if line.len == 0 && !(options.gaps && record.len() > 1) => continue,
            Some(table) => table.push(&line)?,
            None if line.len == 0 => {
                undecided.push((record.clone(), number, bytes));
                continue;
            }
            None if line.len == 1 && line.cell(0).starts_with("sep=") => continue,
            None if usual_cells > 1 && line.len == 1 && line.is_header() => {
                title = title.or(Some(number));
                continue;
            }
            None if line.is_header() => {
                table = Some(Table::under(&line, separator, options));
                spans.header = Some(bytes);
                continue;
            }
            None => {
                if let Some(title) = title {
                    let cells =
                        format!("line {title} has one cell, but line {number} has {}", line.len);
                    return Err(
                        format!("{cells}; give each column a name, or remove that line").into()
                    );
                }
                let width = if options.gaps { record.len() } else { line.len };
                table.insert(unnamed(width, &undecided, &mut spans)?).push(&line)?;
            }
        }
        spans.rows.extend(options.gaps.then_some(bytes));
    }
    let table = match (table, undecided.first()) {
        (Some(table), _) => table,
        (None, Some((first, ..))) => unnamed(first.len(), &undecided, &mut spans)?,
        (None, None) => return Err("it has no rows of data".into()),
    };
    spans.places.clone_from(&table.places);
    Ok((table.finish(source)?, spans))
}

fn records<R: Read>(separator: u8, line_end: u8, reader: R) -> csv::Reader<R> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .terminator(Terminator::Any(line_end))
        .from_reader(reader)
}

/// The first of tab, semicolon and comma that divides most lines, and how many cells it gives them.
/// Commas come last because they also stand inside numbers.
fn choose_separator(sample: &[u8], line_end: u8) -> (u8, usize) {
    let usual_cells = |separator| {
        let lines =
            records(separator, line_end, sample).into_byte_records().flatten().take(SAMPLE_LINES);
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
pub struct Line<'a> {
    pub record: &'a StringRecord,
    pub len: usize,
    pub number: u64,
}

impl<'a> Line<'a> {
    fn new(record: &'a StringRecord, number: u64) -> Self {
        let len =
            record.len() - record.iter().rev().take_while(|cell| cell.trim().is_empty()).count();
        Self { record, len, number }
    }

    pub fn cell(&self, index: usize) -> &'a str {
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
