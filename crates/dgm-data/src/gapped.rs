//! Rows with empty cells, and writing them back filled in.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use dgm_core::ndarray::{Array2, Axis, concatenate};

use crate::write::{spell, write_file};
use crate::{Data, Decimals, Format, Result, Schema};

/// The text of a table.
#[derive(Clone, Debug)]
pub(crate) struct Text {
    pub whole: String,
    pub spans: Spans,
}

/// The bytes of the header and of each row, line ends included, and which cell each column is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spans {
    pub header: Option<Range<usize>>,
    pub rows: Vec<Range<usize>>,
    pub places: Vec<usize>,
}

impl Text {
    /// The cells of a line just as they are written, quotes and spaces included.
    fn cells(&self, span: &Range<usize>, separator: char) -> Vec<String> {
        let mut quoted = false;
        let divides = |c: char| {
            quoted ^= c == '"';
            c == separator && !quoted
        };
        self.whole[span.clone()]
            .trim_matches(['\r', '\n'])
            .split(divides)
            .map(String::from)
            .collect()
    }
}

/// Rows in which some cells are missing.
#[derive(Clone, Debug)]
pub struct Gapped {
    zeroed: Data,
    gaps: Array2<bool>,
    text: Option<Text>,
}

/// The same rows with their gaps filled, once or several times over.
#[derive(Clone, Debug)]
pub struct Filled<'a> {
    of: &'a Gapped,
    /// In the columns of the original; NaN where a gap stays.
    versions: Vec<Array2<f64>>,
    numbered: bool,
}

impl Gapped {
    /// Unnamed columns, with NaN for a gap.
    pub fn from_array(source: &str, values: Array2<f64>) -> Result<Self> {
        Self::new(Data::of_array(source, values), None)
    }

    pub(crate) fn new(data: Data, text: Option<Text>) -> Result<Self> {
        let values = data.to_array();
        let zeroed = Data::new(
            &data.source,
            data.schema,
            values.mapv(|value| if value.is_nan() { 0.0 } else { value }),
        )?;
        Ok(Self { zeroed: Data { labels: data.labels, ..zeroed }, gaps: values.is_nan(), text })
    }

    /// The rows, with zero in each gap.
    pub fn zeroed(&self) -> &Data {
        &self.zeroed
    }

    /// The same rows with a label each.
    pub fn with_labels(self, labels: Vec<String>) -> Result<Self> {
        Ok(Self { zeroed: self.zeroed.with_labels(labels)?, ..self })
    }

    /// The same rows with the labels in a file.
    pub fn with_labels_from(self, path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { zeroed: self.zeroed.with_labels_from(path)?, ..self })
    }

    /// Where the gaps are, in the columns of `schema`.
    pub fn gaps_in(&self, schema: &Schema) -> Result<Array2<bool>> {
        Ok(self.gaps.select(Axis(1), &self.zeroed.places_of(schema)?))
    }

    /// Fills the gaps from each of `completions`, which have the same rows. If `numbered`, each is
    /// written with its number, from 1, in a first column `draw`.
    pub fn filled_from(&self, completions: &[Data], numbered: bool) -> Result<Filled<'_>> {
        let version = |completion: &Data| {
            let (mut values, new) = (self.zeroed.to_array(), completion.to_array());
            values.zip_mut_with(&self.gaps, |value, &gap| {
                *value = if gap { f64::NAN } else { *value }
            });
            for (&place, new) in
                self.zeroed.places_of(completion.schema())?.iter().zip(new.columns())
            {
                values.column_mut(place).zip_mut_with(&new, |value, &new| {
                    *value = if value.is_nan() { new } else { *value }
                });
            }
            Ok(values)
        };
        Ok(Filled {
            of: self,
            versions: completions.iter().map(version).collect::<Result<_>>()?,
            numbered,
        })
    }
}

impl Filled<'_> {
    /// Each version in turn, without its number. It fails if a gap is left, in a column that the
    /// model does not have.
    pub fn to_data(&self) -> Result<Data> {
        let Data { source, schema, labels, .. } = &self.of.zeroed;
        let views: Vec<_> = self.versions.iter().map(|version| version.view()).collect();
        let values =
            concatenate(Axis(0), &views).unwrap_or_else(|_| Array2::zeros((0, schema.width())));
        let labels = labels
            .as_ref()
            .map(|labels| labels.iter().cycle().take(values.nrows()).cloned().collect());
        Ok(Data { labels, ..Data::new(source, schema.clone(), values)? })
    }

    /// Writes the rows, whole or not at all, in the format that the extension names.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        match Format::of(path)? {
            Format::Csv => write_file(path, |out| self.write_csv(out)),
            Format::Tsv if self.of.text.is_some() => {
                write_file(path, |out| self.write_text(out, '\t'))
            }
            Format::Png => self.to_data()?.write(path),
            _ => self.to_table()?.write(path),
        }
    }

    /// Writes the rows as text. If they came as text, every cell that was there keeps its bytes.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        self.write_text(out, self.of.zeroed.schema.separator)
    }

    fn write_text(&self, out: impl Write, separator: char) -> io::Result<()> {
        let Some(text) = &self.of.text else {
            return self.to_table().map_err(io::Error::other)?.write_csv(out);
        };
        let (schema, mut out) = (&self.of.zeroed.schema, io::BufWriter::new(out));
        let line_end = if text.whole.contains("\r\n") { "\r\n" } else { "\n" };
        let mut write = |number: String, cells: Vec<String>| {
            let cells = Vec::from_iter(self.numbered.then_some(number).into_iter().chain(cells));
            write!(out, "{}{line_end}", cells.join(&separator.to_string()))
        };
        if let Some(header) = &text.spans.header {
            write("draw".into(), text.cells(header, schema.separator))?;
        }
        for (draw, values) in (1..).zip(&self.versions) {
            for (row, span) in text.spans.rows.iter().enumerate() {
                let mut cells = text.cells(span, schema.separator);
                for (column, &place) in text.spans.places.iter().enumerate() {
                    if self.of.gaps[[row, column]] && !values[[row, column]].is_nan() {
                        let ambiguous = || {
                            io::Error::other(format!(
                                "row {} has a stray quotation mark; remove it",
                                row + 1
                            ))
                        };
                        *cells.get_mut(place).ok_or_else(ambiguous)? =
                            spell(values[[row, column]], schema, column);
                    }
                }
                write(format!("{draw}"), cells)?;
            }
        }
        out.flush()
    }

    /// [`to_data`](Self::to_data), with any numbers as a first column.
    fn to_table(&self) -> Result<Data> {
        let data = self.to_data()?;
        if !self.numbered {
            return Ok(data);
        }
        let mut schema = Schema { image: None, ..data.schema.clone() };
        schema.decimals.insert(0, Decimals::Exactly(0));
        schema.names.iter_mut().for_each(|names| names.insert(0, "draw".into()));
        schema.label_column.iter_mut().for_each(|label| label.place += 1);
        let numbers = Array2::from_shape_fn((data.rows(), 1), |(row, _)| {
            (row / self.of.zeroed.rows() + 1) as f64
        });
        let values =
            concatenate(Axis(1), &[numbers.view(), data.to_array().view()]).expect("as many rows");
        Ok(Data { labels: data.labels, ..Data::new(&data.source, schema, values)? })
    }
}
