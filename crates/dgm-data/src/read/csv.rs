//! Finding a table in text or in a sheet: its separator, its header and its rows.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use csv::{ErrorKind, StringRecord};
use dgm_core::memory;

use super::dialect::{Dialect, SAMPLE_LINES, is_comment};
use super::header::is_header;
use super::source::Stream;
use super::survey::Head;
use super::totals::Totals;
use super::{MAX_COLUMNS, MAX_LINE_BYTES, Problem, Sheet};
use crate::Schema;

/// A quoted cell of so many lines that are each like a row has swallowed those rows.
const SWALLOWED: usize = 5;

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
    /// An empty one, with room for a line that is a little longer than this.
    fn with_room_for(&self) -> Self {
        let (bytes, cells) = (self.record.as_slice().len(), self.record.len());
        Self { record: StringRecord::with_capacity(bytes + 16, cells + 1), ..Self::default() }
    }

    /// Trimmed, of the quotes too that a space before them has hidden from the parser.
    #[inline]
    pub fn cell(&self, index: usize) -> &str {
        let raw = &self.record[index];
        if let [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] = raw.as_bytes() {
            return raw;
        }
        let cell = raw.trim();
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

enum Feed {
    /// With the byte that ends a line.
    Text(Box<csv::Reader<Recorder>>, u8),
    /// With how many of its rows have been read.
    Sheet(Arc<Sheet>, u64),
}

/// The rows of a table, one at a time.
pub(crate) struct Lines {
    feed: Feed,
    /// Whether each line keeps its text, and a row of empty cells counts as a row.
    verbatim: bool,
    waiting: VecDeque<Line>,
    totals: Totals,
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
        let (mut count, mut comment) = (0, None::<Range<usize>>);
        while count < SAMPLE_LINES {
            let line = sample.len()..sample.len() + start.read_until(b'\n', &mut sample)?;
            if count > 0 || line.is_empty() || !is_comment(&sample[line.clone()]) {
                count += 1;
            } else if let Some(earlier) = comment.replace(line) {
                // Only the last comment can be a header. The others may hold anything, so they are blanked.
                sample[earlier.start..earlier.end - 1].fill(b' ');
            }
        }
        let dialect @ Dialect { separator, line_end } = Dialect::of(&sample);
        // With a line end after the text, only a quotation mark that is never closed leaves a record open.
        let stream = Box::new(Cursor::new(sample).chain(text).chain(Cursor::new([line_end])));
        let reader = dialect.records(Recorder { stream, bytes: VecDeque::new() });
        Self::begin(Feed::Text(reader.into(), line_end), separator, like, verbatim)
    }

    /// Likewise for a `sheet`.
    pub fn of_sheet(
        sheet: Arc<Sheet>,
        like: Option<&Schema>,
        verbatim: bool,
    ) -> Result<Self, Problem> {
        Self::begin(Feed::Sheet(sheet, 0), b',', like, verbatim)
    }

    pub fn sheet(&self) -> Option<&Arc<Sheet>> {
        if let Feed::Sheet(sheet, _) = &self.feed { Some(sheet) } else { None }
    }

    pub fn head(&self) -> Head {
        let below = self.header.as_ref().map_or(0, |header| header.number);
        let mut stored = self.sheet().map_or(Vec::new(), |sheet| sheet.types_below(below));
        stored.resize(self.width, None);
        Head {
            names: self.header.as_ref().map(|header| header.cells().map(String::from).collect()),
            stored,
            separator: self.separator.into(),
            is_typed: self.sheet().is_some(),
            has_nulls: false,
            notes: self.sheet().map_or(Vec::new(), |sheet| sheet.notes.clone()),
        }
    }

    fn begin(
        feed: Feed,
        separator: u8,
        like: Option<&Schema>,
        verbatim: bool,
    ) -> Result<Self, Problem> {
        let (waiting, totals) = (VecDeque::new(), Totals::new(like));
        let mut lines = Self { feed, verbatim, waiting, totals, separator, header: None, width: 0 };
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
        while let Some(mut first) = self.next_with_sample()? {
            if self.separator == b' ' && first.len > 1 && first.cell(0) == "#" {
                first.record = ["# ".to_string() + first.cell(1)]
                    .into_iter()
                    .chain(first.cells().skip(2).map(String::from))
                    .collect();
                first.len -= 1;
            }
            let rest = Vec::from_iter(self.waiting.iter().filter(|line| line.len > 0));
            let mut lengths = Vec::from_iter(rest.iter().map(|line| line.len));
            lengths.sort_unstable();
            let usual = lengths.get(lengths.len() / 2).copied().unwrap_or(0);
            let is_title = 2 * first.cells().filter(|cell| !cell.is_empty()).count() <= usual
                && first.cells().next().is_some_and(|cell| cell.contains(char::is_alphabetic))
                && !rest.iter().any(|line| line.cell(0) == first.cell(0));
            if first.len == 0 {
                empty_rows.push_back(first);
            } else if first.len <= 2 && first.cell(0).to_lowercase().starts_with("sep=")
                || is_comment(first.cell(0).as_bytes())
                    && !rest.iter().any(|line| line.cell(0) == first.cell(0))
                    && !is_commented_header(&first, &rest, usual, like)?
            {
            } else if is_title {
                title = title.or(Some(first));
            } else if is_header(&first, &rest, like)? {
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
            self.waiting.push_back(std::mem::take(&mut line));
        }
        Ok(self.waiting.pop_front())
    }

    /// Makes `block` the next `rows` rows, or fewer if they are very long, and says whether more may follow.
    pub fn read_block(&mut self, block: &mut Vec<Line>, rows: usize) -> Result<bool, Problem> {
        let (mut count, mut bytes) = (0, 0);
        let has_more = loop {
            if count == rows || bytes >= MAX_LINE_BYTES {
                break true;
            }
            if count == block.len() {
                block.push(block.last().map_or_else(Line::default, Line::with_room_for));
            }
            if !self.read(&mut block[count])? {
                self.totals.finish()?;
                break false;
            }
            self.totals.push(&block[count]);
            bytes += block[count].record.as_slice().len();
            count += 1;
        };
        block.truncate(count);
        Ok(has_more)
    }

    /// Puts the next row into `line`, and says whether there was one.
    fn read(&mut self, line: &mut Line) -> Result<bool, Problem> {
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
        let (reader, line_end) = match &mut self.feed {
            Feed::Text(reader, line_end) => (reader, *line_end),
            Feed::Sheet(sheet, read) => {
                *read += 1;
                return Ok(sheet.line(*read, self.verbatim, line));
            }
        };
        let before = reader.position().byte();
        if !reader.read_record(&mut line.record).map_err(explain)? {
            return Ok(false);
        }
        let (start, end) = (line.record.position().expect("a position"), reader.position().clone());
        let breaks = line.record.as_slice().bytes().filter(|&byte| byte == line_end).count();
        let is_open = reader.is_done();
        line.number = if line_end == b'\n' {
            start.line().max(end.line() - breaks as u64 - u64::from(!is_open))
        } else {
            end.record()
        };
        if self.separator == b' ' {
            line.record = line.record.iter().filter(|cell| !cell.trim().is_empty()).collect();
        }
        line.len = line.record.len()
            - line.record.iter().rev().take_while(|cell| cell.trim().is_empty()).count();
        // Whoever reads the line may keep it, or its cells, a few times over.
        memory::claim(4 * (end.byte() - before) as usize + 16 * line.record.len() + 256)?;
        let bytes = reader.get_mut().bytes.drain(..(end.byte() - before) as usize);
        if self.verbatim || breaks > 0 {
            let text = String::from_utf8(bytes.collect())?;
            if is_open || breaks > 0 && has_stray_quote(line, &text, self.separator.into()) {
                return Err(format!(
                    "line {} has a quotation mark that is never closed; close it, or remove it",
                    line.number
                )
                .into());
            }
            line.text = if self.verbatim { text } else { String::new() };
        } else {
            line.text.clear();
        }
        Ok(true)
    }
}

/// Whether a cell of several lines runs from one stray quotation mark to another. `text` is the record as it is written.
fn has_stray_quote(line: &Line, text: &str, separator: char) -> bool {
    let is_closed = |cell: &str| {
        let opened = format!("\"{}", cell.trim_end().replace('"', "\"\""));
        text.split_once(&opened).is_some_and(|(_, after)| after.trim_start().starts_with('"'))
    };
    let lines = Vec::from_iter(text.trim().lines());
    let is_like_a_row = |text: &&str| text.split(separator).count() == line.record.len();
    !line.record.iter().filter(|cell| cell.contains('\n')).all(is_closed)
        || line.record.len() > 1 && lines.len() >= SWALLOWED && lines.iter().all(is_like_a_row)
}

/// Whether a comment names the columns, as NumPy writes a header.
fn is_commented_header(
    comment: &Line,
    rest: &[&Line],
    width: usize,
    like: Option<&Schema>,
) -> Result<bool, Problem> {
    let [next, others @ ..] = rest else { return Ok(false) };
    Ok(comment.len == width
        && width > 1
        && is_header(comment, rest, like)?
        && !is_header(next, others, like).unwrap_or(false))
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
