//! Finding a table in text: its separator, its header and its rows.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use csv::{ErrorKind, ReaderBuilder, StringRecord, Terminator};
use dgm_core::memory;

use super::header::is_header;
use super::source::Stream;
use super::{MAX_COLUMNS, MAX_LINE_BYTES, Problem};
use crate::Schema;

/// The separator and the header are judged from this many lines.
const SAMPLE_LINES: usize = 50;

/// A record.
#[derive(Clone, Debug, Default)]
pub(crate) struct Line {
    pub record: StringRecord,
    /// How many cells it has, without the empty ones at its end.
    pub len: usize,
    pub number: u64,
    /// Just as it is written, with its line end, if the text is being kept.
    pub text: String,
}

impl Line {
    /// Trimmed, of the quotes too that a space before them has hidden from the parser.
    pub fn cell(&self, index: usize) -> &str {
        let (raw, cell) = (&self.record[index], self.record[index].trim());
        let quoted = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
        quoted.filter(|_| raw.starts_with(' ')).map_or(cell, str::trim)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len).map(|index| self.cell(index))
    }
}

/// Keeps the bytes that have been read, until their line takes them.
struct Recorder {
    stream: Stream,
    bytes: VecDeque<u8>,
}

impl Read for Recorder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.bytes.len() > MAX_LINE_BYTES {
            return Err(io::Error::other(format!(
                "it has a line of over {MAX_LINE_BYTES} bytes, or a quotation mark that is never closed"
            )));
        }
        let count = self.stream.read(out)?;
        self.bytes.extend(&out[..count]);
        Ok(count)
    }
}

/// The rows of a table, one at a time.
pub(crate) struct Lines {
    reader: csv::Reader<Recorder>,
    line_end: u8,
    /// Whether each line keeps its text, and a row of empty cells counts as a row.
    verbatim: bool,
    waiting: VecDeque<Line>,
    pub separator: u8,
    pub header: Option<Line>,
    /// Cells in a row.
    pub width: usize,
}

impl Lines {
    /// Reads UTF-8 `text` as far as its first row. `like` helps to tell whether there is a header.
    pub fn open(text: Stream, like: Option<&Schema>, verbatim: bool) -> Result<Self, Problem> {
        let (mut text, mut sample) = (BufReader::new(text), Vec::new());
        let mut start = text.by_ref().take(MAX_LINE_BYTES as u64);
        for _ in 0..SAMPLE_LINES {
            start.read_until(b'\n', &mut sample)?;
        }
        // With one terminator the reader's line numbers are right; a stray `\r` is trimmed like a space.
        let line_end = if sample.contains(&b'\n') { b'\n' } else { b'\r' };
        let separator = choose_separator(&sample, line_end);
        let recorder =
            Recorder { stream: Box::new(Cursor::new(sample).chain(text)), bytes: VecDeque::new() };
        let reader = records(separator, line_end, recorder);
        let mut lines = Self {
            reader,
            line_end,
            verbatim,
            waiting: VecDeque::new(),
            separator,
            header: None,
            width: 0,
        };
        lines.find_start(like)?;
        if lines.width > MAX_COLUMNS {
            return Err(
                format!("it has {} columns, and the most is {MAX_COLUMNS}", lines.width).into()
            );
        }
        Ok(lines)
    }

    fn find_start(&mut self, like: Option<&Schema>) -> Result<(), Problem> {
        // Empty rows at the top are padding if a header follows, and otherwise rows of gaps.
        let (mut title, mut empty_rows) = (None, VecDeque::new());
        while let Some(first) = self.next_with_sample()? {
            let rest = Vec::from_iter(self.waiting.iter().filter(|line| line.len > 0));
            let mut lengths = Vec::from_iter(rest.iter().map(|line| line.len));
            lengths.sort_unstable();
            let usual = lengths.get(lengths.len() / 2).copied().unwrap_or(0);
            let is_title = 2 * first.cells().filter(|cell| !cell.is_empty()).count() <= usual
                && first.cells().next().is_some_and(|cell| cell.contains(char::is_alphabetic))
                && !rest.iter().any(|line| line.cell(0) == first.cell(0));
            if first.len == 0 {
                empty_rows.push_back(first);
            } else if first.len == 1 && first.cell(0).starts_with("sep=") {
            } else if is_title {
                title = title.or(Some(first));
            } else if is_header(&first, &rest, like) {
                (self.width, self.header) = (first.len, Some(first));
                return Ok(());
            } else if let Some(title) = title {
                return Err(format!(
                    "line {} has {} cells, but line {} has {}; give each column a name, or remove that line",
                    title.number, title.len, first.number, first.len
                )
                .into());
            } else {
                let longest = lengths.last().map_or(0, |&longest| longest.min(first.record.len()));
                self.width =
                    if self.verbatim { first.record.len() } else { first.len.max(longest) };
                if let Some(like) = like.filter(|like| {
                    (first.len.max(longest)..=first.record.len()).contains(&like.width())
                }) {
                    self.width = like.width();
                }
                empty_rows.push_back(first);
                break;
            }
        }
        if self.width == 0 {
            self.width = empty_rows.iter().map(|line| line.record.len()).max().unwrap_or(0);
        }
        empty_rows.append(&mut self.waiting);
        self.waiting = empty_rows;
        Ok(())
    }

    /// The next record, with those after it waiting.
    fn next_with_sample(&mut self) -> Result<Option<Line>, Problem> {
        let mut line = Line::default();
        while self.waiting.len() <= SAMPLE_LINES && self.read_record(&mut line)? {
            self.waiting.push_back(line.clone());
        }
        Ok(self.waiting.pop_front())
    }

    /// Puts the next row into `line`, and says whether there was one.
    pub fn read(&mut self, line: &mut Line) -> Result<bool, Problem> {
        loop {
            match self.waiting.pop_front() {
                Some(waiting) => *line = waiting,
                None if self.read_record(line)? => {}
                None => return Ok(false),
            }
            let is_row_of_gaps =
                line.record.len() >= self.width && line.text.contains([self.separator.into(), '"']);
            let is_header_again = || {
                self.header
                    .as_ref()
                    .is_some_and(|header| header.len > 1 && header.cells().eq(line.cells()))
            };
            if line.len == 0 && !is_row_of_gaps || is_header_again() {
                continue;
            }
            if line.len > self.width || line.record.len() < self.width {
                let first = if self.header.is_some() { "the header" } else { "the first row" };
                let cells = line.len.max(line.record.len().min(self.width));
                return Err(format!(
                    "line {} has {cells} cells, but {first} has {}",
                    line.number, self.width
                )
                .into());
            }
            return Ok(true);
        }
    }

    fn read_record(&mut self, line: &mut Line) -> Result<bool, Problem> {
        let before = self.reader.position().byte();
        if !self.reader.read_record(&mut line.record).map_err(explain)? {
            return Ok(false);
        }
        let (start, end) =
            (line.record.position().expect("a position"), self.reader.position().clone());
        line.number =
            if self.line_end == b'\n' { start.line().max(end.line() - 1) } else { end.record() };
        line.len = line.record.len()
            - line.record.iter().rev().take_while(|cell| cell.trim().is_empty()).count();
        // Whoever reads the line may keep it, or its cells, a few times over.
        memory::claim(4 * (end.byte() - before) as usize + 16 * line.record.len() + 256)?;
        let bytes = self.reader.get_mut().bytes.drain(..(end.byte() - before) as usize);
        if self.verbatim {
            line.text = String::from_utf8(bytes.collect())?;
        }
        Ok(true)
    }
}

fn records<R: Read>(separator: u8, line_end: u8, reader: R) -> csv::Reader<R> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .terminator(Terminator::Any(line_end))
        .from_reader(reader)
}

/// The separator that divides most lines into the same number of cells. Commas lose a tie, because
/// they also stand inside numbers.
fn choose_separator(sample: &[u8], line_end: u8) -> u8 {
    let regularity = |separator| {
        let lines =
            records(separator, line_end, sample).into_byte_records().flatten().take(SAMPLE_LINES);
        let lines = lines.filter(|line| !line.as_slice().trim_ascii().is_empty());
        let mut counts = Vec::from_iter(lines.map(|line| line.len()));
        counts.sort_unstable();
        let usual = counts.get(counts.len() / 2).filter(|&&cells| cells > 1)?;
        Some((counts.iter().filter(|&cells| cells == usual).count(), separator))
    };
    let candidates = [b',', b'|', b';', b'\t'].into_iter().filter_map(regularity);
    candidates.max_by_key(|&(lines, _)| lines).map_or(b',', |(_, separator)| separator)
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
