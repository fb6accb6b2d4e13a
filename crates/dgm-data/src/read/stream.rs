//! Reading a table a part at a time, in constant memory.

use std::path::Path;

use super::csv::{Line, Lines};
use super::source::Source;
use super::survey::{Plan, Survey};
use super::table::Table;
use super::{Columns, Content, Problem, open};
use crate::part::{Original, Text};
use crate::{Data, Part, Result};

/// About how many cells a part has.
const PART_CELLS: usize = 1 << 17;

pub(super) fn rows_in_a_part(width: usize) -> usize {
    (PART_CELLS / width.max(1)).max(256)
}

/// Rows that are yet to be read.
#[derive(Clone, Debug)]
#[must_use]
pub struct Input<'a> {
    source: Source,
    columns: Columns<'a>,
    labels: Option<Source>,
    whole: bool,
}

impl<'a> Input<'a> {
    /// Whatever [`Data::read_with`] takes. Unless `columns` is [`like`](Columns::like) a schema, the
    /// first part alone decides their types.
    pub fn new(path: &Path, columns: Columns<'a>) -> Self {
        Self::of(Source::at(path), columns)
    }

    /// Likewise, from any `source`.
    pub fn of(source: Source, columns: Columns<'a>) -> Self {
        Self { source, columns, labels: None, whole: false }
    }

    /// Takes each row's label from this file. The rows then come as one part.
    pub fn labels(self, labels: Option<Source>) -> Self {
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
        Ok(Self { source: self.source.repeatable()?, ..self })
    }

    /// The rows, in order. A row of empty cells counts, so that results line up with the file.
    /// Only a text table, Parquet and record batches come in more than one part.
    pub fn parts(&self) -> Result<Parts> {
        if self.columns.text.is_some() {
            return Ok(Parts::of(Data::read_from(&self.source, self.columns)?));
        }
        let mut parts = self.open().map_err(|problem| self.source.blame(problem))?;
        if let Some((labels, mut first)) =
            self.labels.as_ref().and_then(|labels| Some((labels, parts.first.take()?)))
        {
            first.data = first.data.with_labels_in(labels)?;
            parts.first = Some(first);
        }
        Ok(parts)
    }

    fn open(&self) -> Result<Parts, Problem> {
        let (columns, whole) = (self.columns, self.whole || self.labels.is_some());
        let (mut plan, rows): (_, Box<dyn Rows>) = match open(&self.source, columns)? {
            Content::Array(data) => return Ok(Parts::of(columns.apply_to(*data)?)),
            Content::Text(text) => {
                LineStream::open(Lines::open(text, columns.like, true)?, columns, whole)?
            }
            // A sheet is in memory already.
            Content::Sheet(sheet) => {
                LineStream::open(Lines::of_sheet(sheet, columns.like, true)?, columns, true)?
            }
            #[cfg(feature = "parquet")]
            Content::Batches(stock) => {
                stock.stream(columns, whole).map(|(plan, rows)| (plan, Box::new(rows) as _))?
            }
        };
        // A column that one part showed to be an identifier would be a category in the next.
        plan.is_first = false;
        let mut rest = Rest { source: self.source.clone(), plan, rows, rows_before: 0 };
        let mut first = rest.part()?.expect("a survey needs rows");
        first.data = columns.finish(first.data)?;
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
        Self {
            first: Some(Part { data, original: Original::Array, places: Vec::new() }),
            rest: None,
        }
    }
}

impl Iterator for Parts {
    type Item = Result<Part>;

    fn next(&mut self) -> Option<Result<Part>> {
        if let Some(first) = self.first.take() {
            return Some(Ok(first));
        }
        let mut rest = self.rest.take()?;
        let part = rest.part().map_err(|problem| rest.source.blame(problem)).transpose()?;
        self.rest = part.is_ok().then_some(rest);
        Some(part)
    }
}

/// The rows of a table that has been surveyed.
pub(super) trait Rows: Send {
    /// The next part of them, which has so many rows `before` it.
    fn next(
        &mut self,
        source: &str,
        plan: &Plan,
        before: usize,
    ) -> Result<Option<(Data, Original)>, Problem>;
}

struct Rest {
    source: Source,
    plan: Plan,
    rows: Box<dyn Rows>,
    rows_before: usize,
}

impl Rest {
    fn part(&mut self) -> Result<Option<Part>, Problem> {
        let rows_before = self.rows_before;
        Ok(self.rows.next(&self.source.name, &self.plan, rows_before)?.map(|(data, original)| {
            self.rows_before += data.rows();
            Part { data: Data { rows_before, ..data }, original, places: self.plan.places.clone() }
        }))
    }
}

struct LineStream {
    lines: Lines,
    /// Those that were surveyed.
    first: Option<Vec<Line>>,
    rows_each: usize,
}

impl LineStream {
    fn open(lines: Lines, columns: Columns, whole: bool) -> Result<(Plan, Box<dyn Rows>), Problem> {
        let rows_each = if whole { usize::MAX } else { rows_in_a_part(lines.width) };
        let (mut survey, mut stream) =
            (Survey::new(lines.head(), columns)?, Self { lines, first: None, rows_each });
        let first = stream.take()?;
        survey.push(&first)?;
        Ok((survey.finish()?, Box::new(Self { first: Some(first), ..stream })))
    }

    fn take(&mut self) -> Result<Vec<Line>, Problem> {
        let (mut taken, mut block) = (Vec::new(), Vec::new());
        loop {
            let has_more = self.lines.read_block(&mut block, self.rows_each)?;
            taken.append(&mut block);
            if !has_more || self.rows_each < usize::MAX {
                return Ok(taken);
            }
        }
    }
}

impl Rows for LineStream {
    fn next(
        &mut self,
        source: &str,
        plan: &Plan,
        _: usize,
    ) -> Result<Option<(Data, Original)>, Problem> {
        let rows = self.first.take().map_or_else(|| self.take(), Ok)?;
        if rows.is_empty() {
            return Ok(None);
        }
        let mut table = Table::new(plan, rows.len())?;
        table.push(&rows)?;
        let Lines { header, width, .. } = &self.lines;
        let text = Text {
            header: header.clone(),
            rows,
            width: *width,
            sheet: self.lines.sheet().cloned(),
        };
        Ok(Some((table.finish(source)?, Original::Lines(text))))
    }
}
