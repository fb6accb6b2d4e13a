//! Writing rows.

#[cfg(feature = "parquet")]
mod parquet;
mod workbook;

use std::io::{self, Write};
use std::path::Path;

use dgm_core::write_atomically;

use crate::frame::inert;
use crate::notation::is_formula;
use crate::picture::Grid;
use crate::read::npy::Header;
use crate::{Data, Error, Frame, Result, Values, audio};

pub(crate) const NO_PARQUET: &str =
    "Parquet needs the cargo feature `parquet`, which this program was built without";

/// A format that rows can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Text, with the separator and decimals that the rows came with.
    Csv,
    /// Text, with tabs.
    Tsv,
    /// Plain text, for rows that are text.
    Txt,
    /// A NumPy array: `uint8` for images of bytes, and `float64` otherwise.
    Npy,
    /// Parquet, with Snappy. It needs the feature `parquet`.
    Parquet,
    /// An Excel workbook of one sheet.
    Xlsx,
    /// A grid of images.
    Png,
    /// Clips of audio, one after another.
    Wav,
    /// A folder, with a new PNG or WAV file for each image or clip, or a CSV file for each linked table: under the name of the file that it came from, or else numbered.
    Folder,
}

impl Format {
    /// The format that the extension of `path` names, or a folder if it ends in a separator.
    pub fn of(path: &Path) -> Result<Self> {
        if path.to_string_lossy().ends_with(std::path::is_separator) {
            return Ok(Self::Folder);
        }
        match path
            .extension()
            .map(|extension| extension.to_string_lossy().to_lowercase())
            .as_deref()
        {
            Some("csv") => Ok(Self::Csv),
            Some("tsv") => Ok(Self::Tsv),
            Some("txt") => Ok(Self::Txt),
            Some("npy") => Ok(Self::Npy),
            Some("parquet") if cfg!(feature = "parquet") => Ok(Self::Parquet),
            Some("parquet") => Err(Error::new(path.display(), NO_PARQUET)),
            Some("xlsx") => Ok(Self::Xlsx),
            Some("png") => Ok(Self::Png),
            Some("wav") => Ok(Self::Wav),
            _ => Err(Error::new(
                path.display(),
                "the name of an output must end in .csv, .tsv, .parquet, .xlsx, .txt, .npy, .png or .wav, or in / for a folder",
            )),
        }
    }

    /// Whether it holds columns of any type.
    pub fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv | Self::Parquet | Self::Xlsx)
    }
}

/// Writes [`Frame`]s of the same columns, one after another, as a Parquet file or a workbook.
pub struct Writer(Box<dyn Encoder>);

trait Encoder {
    fn add(&mut self, frame: &Frame, out: &mut dyn Write) -> io::Result<()>;
    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()>;
}

impl Writer {
    /// `None` unless the `format` is one of those.
    pub fn new(format: Format) -> Option<Self> {
        match format {
            #[cfg(feature = "parquet")]
            Format::Parquet => Some(Self(Box::new(parquet::Parquet::default()))),
            Format::Xlsx => Some(Self(Box::new(workbook::Workbook::default()))),
            _ => None,
        }
    }

    /// Takes more rows. Parquet goes to `out` a group of rows at a time, and a workbook only at the end.
    pub fn add(&mut self, frame: &Frame, out: &mut dyn Write) -> io::Result<()> {
        self.0.add(frame, out)
    }

    /// Writes what is left to the same `out`.
    pub fn finish(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.0.finish(out)
    }
}

impl Data {
    /// Writes the rows, whole or not at all, in the [format](Format::of) that the name asks for.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let unfit = |problem: String| Error::new(path.display(), problem);
        match Format::of(path)? {
            Format::Folder => self.write_folder(path),
            _ if !self.children.is_empty() => Err(unfit(
                "linked tables need a file each; name a folder, with a / at its end".into(),
            )),
            Format::Csv => write_file(path, |out| self.write_csv(out)),
            Format::Tsv => write_file(path, |out| self.write_text(out, true, Some('\t'))),
            format @ (Format::Parquet | Format::Xlsx) => write_file(path, |out| {
                let mut writer = Writer::new(format).expect("a format of frames");
                writer.add(&self.frame(), out)?;
                writer.finish(out)
            }),
            Format::Txt => match self.text() {
                Some(text) => write_file(path, |out| text.write(out)),
                None => Err(unfit("these rows are not plain text; write .csv or .tsv".into())),
            },
            _ if self.text.is_some() => {
                Err(unfit("these rows are text; write .txt, .csv or .tsv".into()))
            }
            Format::Npy | Format::Png if !self.schema.is_numeric() => {
                Err(unfit("these rows have text or dates; write .csv or .tsv".into()))
            }
            Format::Npy => write_file(path, |out| self.write_npy(out)),
            Format::Png => self.write_picture(path, (self.rows() as f64).sqrt().ceil() as usize),
            Format::Wav => {
                let (Some(rate), Some(clips), Values::Bytes(levels)) =
                    (self.schema.sample_rate, &self.clips, &self.values)
                else {
                    return Err(unfit(
                        "these rows are not audio; write .csv, .tsv, .npy or .png".into(),
                    ));
                };
                write_file(path, |out| {
                    audio::write(&Vec::from_iter(levels.iter().copied()), clips, rate, out)
                })
            }
        }
    }

    /// Writes the rows as a PNG grid with this many images `across`.
    pub fn write_picture(&self, path: impl AsRef<Path>, across: usize) -> Result<()> {
        let path = path.as_ref();
        let grid = Grid::of(self, across).map_err(|problem| Error::of(path.display(), problem))?;
        write_file(path, |out| grid.write_png(out))
    }

    /// The bytes of that picture.
    pub fn to_png(&self, across: usize) -> Result<Vec<u8>> {
        let (grid, mut bytes) = (
            Grid::of(self, across).map_err(|problem| Error::of(self.source(), problem))?,
            Vec::new(),
        );
        grid.write_png(&mut bytes).map_err(|cause| self.error(cause))?;
        Ok(bytes)
    }

    /// Writes the rows as they came: same header or none, separator and decimals.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        self.write_text(out, true, None)
    }

    /// The same, with any `header` only if that is asked for, and with another `separator` if one is given.
    pub fn write_text(
        &self,
        out: impl Write,
        header: bool,
        separator: Option<char>,
    ) -> io::Result<()> {
        let mut writer = csv_writer(out, separator.unwrap_or(self.schema.separator));
        let mut write = |mut cells: Vec<String>, label: &str| {
            if let Some(column) = &self.schema.label_column {
                cells.insert(column.place.min(cells.len()), label.into());
            }
            writer.record(
                cells
                    .into_iter()
                    .map(|cell| if self.schema.typed { inert(cell).into() } else { cell }),
            )
        };
        if let Some(names) = self.schema.names.as_ref().filter(|_| header) {
            write(
                names.clone(),
                self.schema.label_column.as_ref().map_or("", |column| &column.name),
            )?;
        }
        let mut row = vec![0.0; self.width()];
        for index in 0..self.rows() {
            self.copy_row(index, &mut row);
            let cells = (0..row.len()).map(|column| match self.text() {
                Some(text) => text.row(index).into(),
                None => self.schema.spell_in(column, &row),
            });
            write(cells.collect(), self.labels.as_ref().map_or("", |labels| &labels[index]))?;
        }
        writer.finish()
    }

    /// Writes the values as a NumPy array: `uint8` for images of bytes, and `float64` otherwise.
    pub fn write_npy(&self, out: impl Write) -> io::Result<()> {
        let shape = match self.schema.image {
            Some(image) if image.channels == 1 => vec![self.rows(), image.height, image.width],
            Some(image) => vec![self.rows(), image.height, image.width, image.channels],
            None => vec![self.rows(), self.width()],
        };
        let header = |descr: &str| Header { descr: descr.into(), fortran_order: false, shape };
        let mut out = io::BufWriter::new(out);
        if let (Values::Bytes(bytes), Some(_)) = (&self.values, self.schema.image) {
            header("|u1").write(&mut out)?;
            bytes.iter().try_for_each(|&byte| out.write_all(&[byte]))?;
        } else {
            header("<f8").write(&mut out)?;
            self.as_array().iter().try_for_each(|value| out.write_all(&value.to_le_bytes()))?;
        }
        out.flush()
    }
}

/// Writes records, with the errors of what it writes to.
pub(crate) struct CsvWriter<W: Write>(csv::Writer<W>);

pub(crate) fn csv_writer<W: Write>(out: W, separator: char) -> CsvWriter<W> {
    CsvWriter(
        csv::WriterBuilder::new()
            .delimiter(u8::try_from(separator).unwrap_or(b','))
            .from_writer(out),
    )
}

impl<W: Write> CsvWriter<W> {
    pub fn record(&mut self, cells: impl Iterator<Item = String>) -> io::Result<()> {
        self.0.write_record(cells).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(crate) fn write_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    write_atomically(path, write).map_err(|error| match error {
        dgm_core::Error::Io { cause, .. } => Error::new(path.display(), cause),
        other => Error::new(path.display(), other),
    })
}

/// Text for a cell, with an apostrophe before it if a spreadsheet would take it for a formula.
pub fn as_text(cell: &str) -> String {
    if is_formula(cell.trim_start()) { format!("'{cell}") } else { cell.into() }
}
