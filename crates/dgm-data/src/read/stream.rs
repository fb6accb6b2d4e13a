//! Reading a table a part at a time, in constant memory.

use std::path::Path;

use super::csv::{Line, Lines};
use super::source::Source;
use super::survey::{Plan, Survey};
use super::table::Table;
use super::{Columns, Content, MAX_LINE_BYTES, Problem, open, read_special, read_whole};
use crate::part::Text;
use crate::{Data, Part, Result};

/// About how many cells a part has.
const PART_CELLS: usize = 1 << 17;

/// Rows that are yet to be read.
#[derive(Clone, Debug)]
#[must_use]
pub struct Input<'a> {
    path: &'a Path,
    source: Source,
    columns: Columns<'a>,
    labels: Option<&'a Path>,
    whole: bool,
}

impl<'a> Input<'a> {
    /// Whatever [`Data::read_with`] takes. Unless `columns` is [`like`](Columns::like) a schema, the
    /// first part alone decides their types.
    pub fn new(path: &'a Path, columns: Columns<'a>) -> Self {
        Self { path, source: Source::at(path), columns, labels: None, whole: false }
    }

    /// Takes each row's label from this file. The rows then come as one part.
    pub fn labels(self, labels: Option<&'a Path>) -> Self {
        Self { labels, ..self }
    }

    /// Takes the transparent pixels of images as [missing](Columns::transparent_is_missing).
    pub fn transparent_is_missing(self) -> Self {
        Self { columns: Columns { transparent_is_missing: true, ..self.columns }, ..self }
    }

    /// Has all the rows come as one part, if `whole`.
    pub fn whole(self, whole: bool) -> Self {
        Self { whole: self.whole || whole, ..self }
    }

    /// Lets [`parts`](Self::parts) be called again, by keeping a pipe's bytes in memory.
    pub fn repeatable(self) -> Result<Self> {
        let is_special = self.path.is_dir() || !self.path.exists() && self.path != Path::new("-");
        Ok(Self {
            source: if is_special { self.source } else { self.source.repeatable()? },
            ..self
        })
    }

    /// The rows, in order. A row of empty cells counts, so that results line up with the file.
    /// Only a text table comes in more than one part.
    pub fn parts(&self) -> Result<Parts> {
        if self.columns.text.is_some() {
            return Ok(Parts::of(read_whole(&self.source, self.columns)?));
        }
        let mut parts = match read_special(self.path)? {
            Some(data) => Parts::of(self.columns.apply_to(data)?),
            None => self.open().map_err(|problem| self.source.blame(problem))?,
        };
        if let Some((path, mut first)) =
            self.labels.and_then(|path| Some((path, parts.first.take()?)))
        {
            first.data = first.data.with_labels_from(path)?;
            parts.first = Some(first);
        }
        Ok(parts)
    }

    fn open(&self) -> Result<Parts, Problem> {
        let mut lines = match open(&self.source)? {
            Content::Array(data) => return Ok(Parts::of(self.columns.apply_to(*data)?)),
            Content::Text(text) => Lines::open(text, self.columns.like, true)?,
        };
        let rows_each = if self.whole || self.labels.is_some() {
            usize::MAX
        } else {
            (PART_CELLS / lines.width.max(1)).max(256)
        };
        let (mut survey, first) =
            (Survey::new(&lines, self.columns)?, take(&mut lines, rows_each)?);
        first.iter().try_for_each(|line| survey.push(line))?;
        let mut rest = Rest {
            source: self.source.clone(),
            plan: survey.finish()?,
            lines,
            rows_each,
            rows_before: 0,
        };
        // A column that one part showed to be an identifier would be a category in the next.
        rest.plan.is_first = false;
        let mut first = rest.part(first)?;
        first.data = self.columns.finish(first.data)?;
        Ok(Parts { first: Some(first), rest: Some(rest) })
    }
}

/// The rows of an [`Input`], a [`Part`] at a time.
pub struct Parts {
    first: Option<Part>,
    rest: Option<Rest>,
}

impl Parts {
    fn of(data: Data) -> Self {
        Self { first: Some(Part { data, text: None }), rest: None }
    }
}

impl Iterator for Parts {
    type Item = Result<Part>;

    fn next(&mut self) -> Option<Result<Part>> {
        if let Some(first) = self.first.take() {
            return Some(Ok(first));
        }
        let mut rest = self.rest.take()?;
        let part = match take(&mut rest.lines, rest.rows_each) {
            Ok(lines) if lines.is_empty() => return None,
            lines => lines
                .and_then(|lines| rest.part(lines))
                .map_err(|problem| rest.source.blame(problem)),
        };
        self.rest = part.is_ok().then_some(rest);
        Some(part)
    }
}

struct Rest {
    source: Source,
    plan: Plan,
    lines: Lines,
    rows_each: usize,
    rows_before: usize,
}

impl Rest {
    fn part(&mut self, lines: Vec<Line>) -> Result<Part, Problem> {
        let mut table = Table::new(&self.plan, lines.len())?;
        lines.iter().try_for_each(|line| table.push(line))?;
        let data = Data { rows_before: self.rows_before, ..table.finish(&self.source.name)? };
        self.rows_before += lines.len();
        let text = Text {
            header: self.lines.header.as_ref().map(|header| header.text.clone()),
            rows: lines.into_iter().map(|line| line.text).collect(),
            places: self.plan.places.clone(),
        };
        Ok(Part { data, text: Some(text) })
    }
}

fn take(lines: &mut Lines, count: usize) -> Result<Vec<Line>, Problem> {
    let (mut taken, mut line, mut bytes) = (Vec::new(), Line::default(), 0);
    let is_whole = count == usize::MAX;
    while taken.len() < count && (is_whole || bytes < MAX_LINE_BYTES) && lines.read(&mut line)? {
        bytes += line.text.len();
        taken.push(line.clone());
    }
    Ok(taken)
}
