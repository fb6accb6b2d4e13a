//! Some rows of a file, and writing them back with their gaps filled.

use std::io::{self, Write};

use crate::read::Splitter;
use crate::{Data, Notation, Result};

/// Consecutive rows of a file.
#[derive(Clone, Debug)]
pub struct Part {
    /// Their values.
    pub data: Data,
    pub(crate) text: Option<Text>,
}

/// Lines just as they are written.
#[derive(Clone, Debug)]
pub(crate) struct Text {
    pub header: Option<String>,
    pub rows: Vec<String>,
    /// Which cell each column is.
    pub places: Vec<usize>,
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

impl Filled<'_> {
    /// Writes the rows as text, after the `header` if that is asked for, and with their own separator
    /// unless another is given. If they came as text, every cell that was there keeps its bytes.
    pub fn write_text(
        &self,
        out: impl Write,
        header: bool,
        separator: Option<char>,
    ) -> io::Result<()> {
        let (data, schema) = (&self.part.data, self.part.data.schema());
        let separator = separator.unwrap_or(schema.separator);
        let Some(text) = &self.part.text else {
            return match self.draw {
                Some(draw) => {
                    self.completion.numbered("draw", draw).write_text(out, header, Some(separator))
                }
                None => self.completion.write_text(out, header, Some(separator)),
            };
        };
        let line_end =
            if text.header.iter().chain(&text.rows).take(1).any(|line| line.ends_with("\r\n")) {
                "\r\n"
            } else {
                "\n"
            };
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
            write("draw".into(), cells_of(line))?;
        }
        let (mut own, mut new) = (vec![0.0; data.width()], vec![0.0; self.completion.width()]);
        for (row, line) in text.rows.iter().enumerate() {
            data.copy_row(row, &mut own);
            self.completion.copy_row(row, &mut new);
            let mut cells = cells_of(line);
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
                cells[text.places[column]] =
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
