//! How the lines of a text table end, and how they are divided into cells.

use std::io::Read;

use csv::{ReaderBuilder, Terminator};
use csv_core::ReadFieldResult;

use crate::notation::number;

/// The separator and the header are judged from this many lines.
pub const SAMPLE_LINES: usize = 50;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    /// Where it is a space, any run of spaces is one separator.
    pub separator: u8,
    pub line_end: u8,
}

/// Whether a line above the table is a comment. `#1` and `#ff0000` are cells.
pub fn is_comment(line: &[u8]) -> bool {
    line.strip_prefix(b"#").is_some_and(|rest| {
        rest.first().is_none_or(|next| next.is_ascii_whitespace() || b"#!".contains(next))
    })
}

impl Dialect {
    /// That which a first line such as `sep=;` names, or else that which suits the `sample`.
    pub fn of(sample: &[u8]) -> Self {
        // With one terminator the reader's line numbers are right; a stray `\r` is trimmed like a space.
        let line_end = if sample.contains(&b'\n') { b'\n' } else { b'\r' };
        let lines = Vec::from_iter(
            sample
                .split(|&byte| byte == line_end)
                .skip_while(|line| line.trim_ascii().is_empty() || is_comment(line)),
        );
        let named = lines.first().and_then(|line| match line.strip_prefix(b"\"").unwrap_or(line) {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, rest @ ..]
                if matches!(rest.trim_ascii(), b"" | b"\"") =>
            {
                Some(*separator)
            }
            _ => None,
        });
        let text = lines.join(&line_end);
        let regularity = |separator| {
            let records = Self { separator, line_end }
                .records(&text[..])
                .into_byte_records()
                .flatten()
                .take(SAMPLE_LINES);
            let records = records.filter(|record| !record.as_slice().trim_ascii().is_empty());
            let mut counts = Vec::from_iter(records.map(|record| record.len()));
            counts.sort_unstable();
            let usual = counts.get(counts.len() / 2).filter(|&&cells| cells > 1)?;
            Some((counts.iter().filter(|&cells| cells == usual).count(), separator))
        };
        // Commas lose a tie, because they also stand inside numbers.
        let regular = || {
            [b',', b'|', b';', b'\t']
                .into_iter()
                .filter_map(regularity)
                .max_by_key(|&(lines, _)| lines)
        };
        let separator =
            named.filter(|separator| separator.is_ascii() && !b"\r\"".contains(separator));
        let separator = separator.or_else(|| regular().map(|(_, separator)| separator));
        Self {
            separator: separator.unwrap_or(if are_spaced(&lines) { b' ' } else { b',' }),
            line_end,
        }
    }

    pub fn records<R: Read>(self, reader: R) -> csv::Reader<R> {
        ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.separator)
            .terminator(Terminator::Any(self.line_end))
            .from_reader(reader)
    }
}

/// Whether the lines are several numbers with spaces between, and not one number with its thousands grouped.
fn are_spaced(lines: &[&[u8]]) -> bool {
    let lines = lines.iter().take(SAMPLE_LINES).filter_map(|line| str::from_utf8(line).ok());
    let rows = Vec::from_iter(
        lines
            .map(|line| Vec::from_iter(line.split_ascii_whitespace()))
            .filter(|row| !row.is_empty()),
    );
    let is_number = |word: &&&str| word.parse::<f64>().is_ok();
    let is_one_number = |row: &Vec<&str>| number::parse_either(&row.join(" "), false).is_some();
    let has_padding = rows.iter().flatten().any(|word| number::is_code(word));
    let are_grouped =
        rows.iter().all(is_one_number) && (has_padding || rows.iter().all(|row| row[0].len() < 3));
    let with_numbers = rows.iter().filter(|row| row.iter().filter(is_number).count() > 1);
    2 * with_numbers.count() >= rows.len().max(1)
        && rows.iter().all(|row| row.len() == rows[0].len())
        && !are_grouped
        && !has_padding
}

/// Divides lines into their cells as the parser does, but leaves each as it is written, with its quotes and spaces.
pub(crate) struct Splitter {
    parser: csv_core::Reader,
    separator: u8,
}

impl Splitter {
    pub fn new(separator: u8) -> Self {
        // No byte of UTF-8 is this, so only the end of the text ends a line.
        let never = csv_core::Terminator::Any(0xff);
        Self {
            parser: csv_core::ReaderBuilder::new().delimiter(separator).terminator(never).build(),
            separator,
        }
    }

    pub fn split<'a>(&mut self, line: &'a str) -> Vec<&'a str> {
        let (line, mut cells, mut start, mut at) =
            (line.trim_matches(['\r', '\n']), Vec::new(), 0, 0);
        self.parser.reset();
        while at < line.len() {
            let (result, read, _) = self.parser.read_field(&line.as_bytes()[at..], &mut [0; 64]);
            at += read;
            let is_padding = || self.separator == b' ' && line[start..at].trim_start().is_empty();
            if matches!(result, ReadFieldResult::Field { .. }) && !is_padding() {
                cells.push(&line[std::mem::replace(&mut start, at)..at - 1]);
            }
        }
        cells.push(&line[start..]);
        cells
    }
}
