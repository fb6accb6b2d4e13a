//! Some rows of a file, and writing them back with their gaps filled.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use crate::frame::{Cell, Series};
use crate::read::csv::Line;
use crate::read::{Sheet, Splitter};
use crate::{Data, Frame, Notation, Result, Stored};

/// Consecutive rows of a file.
#[derive(Clone, Debug)]
pub struct Part {
    /// Their values.
    pub data: Data,
    pub(crate) original: Original,
    /// Which column of the original each of those is.
    pub(crate) places: Vec<usize>,
}

/// The cells just as they came.
#[derive(Clone, Debug)]
pub(crate) enum Original {
    /// The values are all that there was.
    Array,
    Lines(Text),
    #[cfg(feature = "parquet")]
    Batches(Vec<arrow_array::RecordBatch>),
}

/// The lines of a text table or of a sheet.
#[derive(Clone, Debug)]
pub(crate) struct Text {
    pub header: Option<Line>,
    pub rows: Vec<Line>,
    pub width: usize,
    pub sheet: Option<Arc<Sheet>>,
}

/// These rows, ready to be written with their gaps filled.
#[derive(Clone, Debug)]
pub struct Filled<'a> {
    part: &'a Part,
    completion: &'a Data,
    /// For each column of the completion, which of the part's it is.
    columns: Vec<Option<usize>>,
    draw: Option<usize>,
}

impl Part {
    /// Fills the gaps from `completion`, which has the same rows. If there is a `draw`, it is written
    /// in a first column of that name.
    pub fn filled_from<'a>(
        &'a self,
        completion: &'a Data,
        draw: Option<usize>,
    ) -> Result<Filled<'a>> {
        if completion.rows() != self.data.rows() {
            return Err(self.data.error("a completion must have the same rows"));
        }
        Ok(Filled {
            part: self,
            completion,
            columns: self.data.places_of(completion.schema())?,
            draw,
        })
    }
}

impl<'a> Filled<'a> {
    /// The rows as frames, one after another. Every column that they came with is there, and every cell that was there is as it was.
    pub fn frames(&self) -> Result<Vec<Frame<'a>>> {
        let mut frames = match &self.part.original {
            Original::Array => vec![self.completion.frame()],
            Original::Lines(text) => vec![self.frame_of(text)],
            #[cfg(feature = "parquet")]
            Original::Batches(batches) => {
                (batches.iter().map(Frame::of_batch).collect::<Result<_, _>>())
                    .map_err(|problem| self.part.data.error(problem))?
            }
        };
        let mut rows = 0..0;
        for frame in &mut frames {
            rows = rows.end..rows.end + frame.rows;
            if !matches!(self.part.original, Original::Array) {
                let series = std::mem::take(&mut frame.series).into_iter().enumerate();
                frame.series =
                    series.map(|(place, series)| self.fill(series, place, rows.clone())).collect();
            }
            if let Some(draw) = self.draw {
                let mut series =
                    vec![Series::new("draw".into(), Some(Stored::of("l")), move |_| {
                        Cell::Integer(draw as i128)
                    })];
                series.append(&mut frame.series);
                *frame = Frame::new(frame.rows, frame.has_header, series);
            }
        }
        Ok(frames)
    }

    /// The column of the part that is at `place` in the original.
    fn column_at(&self, place: usize) -> Option<usize> {
        self.part.places.binary_search(&place).ok()
    }

    fn frame_of(&self, text: &'a Text) -> Frame<'a> {
        let data = &self.part.data;
        let series = |place: usize| {
            let name = text
                .header
                .as_ref()
                .map_or((place + 1).to_string(), |header| header.cell(place).into());
            let column = self.column_at(place);
            match (
                &text.sheet,
                column.map(|column| (column, &data.schema.columns[column].notation)),
            ) {
                (Some(sheet), _) => {
                    Series::new(name, None, move |row| sheet.cell(text.rows[row].number, place))
                }
                (
                    _,
                    Some((
                        column,
                        notation
                        @ (Notation::Number(_) | Notation::Date(_) | Notation::Duration(_)),
                    )),
                ) => Series::new(name, Some(Stored::suiting(notation)), move |row| {
                    data.exact(row, column)
                }),
                _ => Series::new(name, Some(Stored::of("u")), move |row| {
                    match text.rows[row].cell(place) {
                        "" => Cell::Gap,
                        _ if column.is_some_and(|column| data.cell(row, column).is_nan()) => {
                            Cell::Gap
                        }
                        cell => Cell::Text(cell.into()),
                    }
                }),
            }
        };
        Frame::new(text.rows.len(), text.header.is_some(), (0..text.width).map(series).collect())
    }

    /// `series`, which is these `rows` of the original's column at `place`, with its gaps filled.
    fn fill(&self, series: Series<'a>, place: usize, rows: Range<usize>) -> Series<'a> {
        let (data, completion, start) = (&self.part.data, self.completion, rows.start);
        let of_model =
            |own| Some((own, self.columns.iter().position(|&column| column == Some(own))?));
        let Some((own, theirs)) = self.column_at(place).and_then(of_model) else { return series };
        let is_filled =
            move |row| data.cell(row, own).is_nan() && !completion.cell(row, theirs).is_nan();
        if !completion.schema.columns[theirs].notation.has_values()
            || !rows.into_iter().any(is_filled)
        {
            return series;
        }
        // A column with no values has no type to keep.
        let stored = series.stored.clone().filter(|stored| stored.format != "n");
        let target = stored.clone().unwrap_or_else(|| completion.stored(theirs));
        let stored = stored.or(series.stored.as_ref().map(|_| target.clone()));
        Series { stored, ..series }.filled(move |row| {
            is_filled(start + row).then(|| completion.made(start + row, theirs, &target))
        })
    }

    /// Writes the rows as text, after the `header` if that is asked for, and with their own separator
    /// unless another is given. If they came as text, every cell that was there keeps its bytes.
    pub fn write_text(
        &self,
        mut out: impl Write,
        header: bool,
        separator: Option<char>,
    ) -> io::Result<()> {
        let (data, schema) = (&self.part.data, self.part.data.schema());
        let separator = separator.unwrap_or(schema.separator);
        let text = match (&self.part.original, self.draw) {
            (Original::Lines(text @ Text { sheet: None, .. }), _) => text,
            (Original::Array, Some(draw)) => {
                return self.completion.numbered("draw", draw).write_text(
                    out,
                    header,
                    Some(separator),
                );
            }
            (Original::Array, None) => {
                return self.completion.write_text(out, header, Some(separator));
            }
            _ => {
                let mut frames = self.frames().map_err(io::Error::other)?.into_iter().enumerate();
                return frames.try_for_each(|(index, frame)| {
                    frame.write_text(&mut out, header && index == 0, separator)
                });
            }
        };
        let has_returns =
            text.header.iter().chain(&text.rows).take(1).any(|line| line.text.ends_with("\r\n"));
        let line_end = if has_returns { "\r\n" } else { "\n" };
        let mut out = io::BufWriter::new(out);
        let mut write = |first: String, cells: Vec<String>| {
            let cells = Vec::from_iter(self.draw.map(|_| first).into_iter().chain(cells));
            write!(out, "{}{line_end}", cells.join(&separator.to_string()))
        };
        let mut splitter = Splitter::new(schema.separator as u8);
        let mut cells_of = |line: &str| {
            let kept = |cell: &str| {
                if separator == schema.separator
                    || cell.starts_with('"')
                    || !cell.contains(separator)
                {
                    cell.into()
                } else {
                    quoted(cell)
                }
            };
            Vec::from_iter(splitter.split(line).into_iter().map(kept))
        };
        if let Some(line) = text.header.as_ref().filter(|_| header) {
            write("draw".into(), cells_of(&line.text))?;
        }
        let (mut own, mut new) = (vec![0.0; data.width()], vec![0.0; self.completion.width()]);
        for (row, line) in text.rows.iter().enumerate() {
            data.copy_row(row, &mut own);
            self.completion.copy_row(row, &mut new);
            let mut cells = cells_of(&line.text);
            for ((&value, theirs), &column) in
                new.iter().zip(&self.completion.schema().columns).zip(&self.columns)
            {
                let Some(column) = column.filter(|&column| {
                    own[column].is_nan() && !value.is_nan() && theirs.notation.has_values()
                }) else {
                    continue;
                };
                let cell = match (&schema.columns[column].notation, &theirs.notation) {
                    (Notation::Date(own), Notation::Date(model)) => {
                        let site = self.completion.schema().site_in(model, &new);
                        own.spell_at(value, site.filter(|_| own.offsets == model.offsets))
                    }
                    (_, notation) => notation.spell(value, schema.decimal_comma),
                };
                cells[self.part.places[column]] =
                    if cell.contains([separator, '"', '\n', '\r']) { quoted(&cell) } else { cell };
            }
            write(self.draw.unwrap_or(0).to_string(), cells)?;
        }
        out.flush()
    }
}

fn quoted(cell: &str) -> String {
    format!("\"{}\"", cell.replace('"', "\"\""))
}
