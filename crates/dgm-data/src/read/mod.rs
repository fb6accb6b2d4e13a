//! Reading files. The format of a table or an array is told from its content, never from its name.

mod archive;
mod array;
#[cfg(feature = "parquet")]
mod batches;
mod blocks;
mod column;
pub(crate) mod csv;
mod decimals;
mod dialect;
mod folder;
mod header;
mod images;
mod labels;
mod marks;
pub(crate) mod npy;
#[cfg(feature = "parquet")]
mod parquet;
mod photo;
mod sheet;
mod source;
mod stream;
mod survey;
mod table;
mod tally;
mod text;
mod times;
mod totals;
mod whole;

use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use self::csv::{Line, Lines};
use archive::Archive;
use blocks::for_each_block;
pub(crate) use dialect::Splitter;
pub(crate) use sheet::Sheet;
pub use source::Source;
use source::{Stream, decode_text};
pub use stream::{Input, Parts};
use survey::Survey;
use table::Table;
pub use whole::ImageFiles;

use crate::{ColumnType, Data, Error, Result, Schema, Size, TextMode, builtin};

/// The most cells in a folder, a workbook or a text, which are held in memory.
pub const MAX_CELLS: usize = 1 << 30;
/// The most cells in an array or a table, which is [mapped](crate::Matrix) if it is large, unless it is read in [`Parts`].
pub const MAX_MAPPED_CELLS: usize = 1 << if usize::BITS > 32 { 36 } else { 30 };
/// The most columns that a text table may have.
pub const MAX_COLUMNS: usize = 1 << 18;
/// The most values in an image, or in a row of an array.
pub const MAX_ROW_CELLS: usize = 1 << 20;
/// The most pixels in the file of an image that is resized.
pub const MAX_PHOTO_PIXELS: usize = 1 << 28;
/// The longest line that a text table may have, and so the longest cell.
pub const MAX_LINE_BYTES: usize = 1 << 24;

/// A table that turns out to have this many cells has its lines counted before any more are parsed.
const LONG_TABLE: usize = 1 << 25;

use crate::error::Problem;

/// Which column of a table holds each row's label, and not a value.
#[derive(Clone, Copy, Debug, Default)]
pub enum Label<'a> {
    /// None does.
    #[default]
    None,
    /// The one of this name.
    Column(&'a str),
    /// The one of this name, if the table has it.
    IfPresent(&'a str),
}

/// A function that is told what fraction of a folder's images has been read.
#[derive(Clone, Copy)]
pub struct Observer<'a>(pub &'a (dyn Fn(f64) + Sync));

impl fmt::Debug for Observer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Observer")
    }
}

/// How files of images become rows of one size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// Each is resized and centre-cropped.
    #[default]
    Cropped,
    /// Likewise, but by default to the proportions of the first, whose longer side becomes 128 pixels at most.
    Whole,
    /// Each is cut into patches at its own scale, by default of 48×48 pixels. They have no labels.
    Patches,
}

/// What is known about a table's columns, or wanted of images. The rest is inferred from the data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Columns<'a> {
    /// The one that holds labels.
    pub label: Label<'a>,
    /// Columns that this schema has are read as its own were. If the table has them all, its
    /// others are passed over, whatever they hold.
    pub like: Option<&'a Schema>,
    /// The types of some columns, by name.
    pub types: &'a [(String, ColumnType)],
    /// Whether those are for several tables, so that this one may lack some of the columns.
    pub shares_types: bool,
    /// What marks a gap, in place of `?`, `NA` and the like. An empty cell always does.
    pub missing: &'a [String],
    /// Whether a row of empty cells counts if another follows it, so that a result for each row lines up with the file.
    pub keeps_empty_rows: bool,
    /// Which array of an `.npz` holds the rows, in place of `X` or `x_train`. Other files ignore it.
    pub array: Option<&'a str>,
    /// Which sheet of a workbook holds the rows, in place of the first that is visible and not empty. Other files ignore it.
    pub sheet: Option<&'a str>,
    /// The size that images, in files or in an array, are resized and centre-cropped to. Otherwise they are treated as
    /// those of [`like`](Self::like) were, or else as suits the [`budget`](Self::budget).
    pub size: Option<Size>,
    /// The time that training will have. Files of images become 32×32 with under 10 minutes or no budget, 48×48 with up to 30, and
    /// 64×64 beyond, but no larger than most of them are. Those of one size, of up to 64×64 pixels, stay as they are.
    pub budget: Option<Duration>,
    /// How files of images are brought to that size.
    pub framing: Framing,
    /// Whether a pixel that is over half transparent is missing, to be imputed. Otherwise transparency shows white.
    pub transparent_is_missing: bool,
    /// Takes the file as text, by characters, and not as a table. It is UTF-8, or UTF-16 with a byte-order mark, gzipped or
    /// not. Every line end becomes `\n`.
    pub text: Option<TextMode>,
    /// What is told of progress through a folder of images.
    pub observer: Option<Observer<'a>>,
}

impl<'a> Columns<'a> {
    /// The columns of `schema`, and its column of labels if the table has it.
    pub fn like(schema: &'a Schema) -> Self {
        let label = schema
            .label_column
            .as_ref()
            .map_or(Label::None, |column| Label::IfPresent(&column.name));
        Self { label, like: Some(schema), text: schema.text, ..Self::default() }
    }

    /// The size that is asked for, or that the images of `like` were brought to.
    fn asked_size(self) -> Option<Size> {
        self.size.or_else(|| Size::of(self.like.filter(|like| like.resized)?.image?))
    }

    /// `data` at any size that is asked for. Fails unless it has the column of labels that was asked for.
    fn finish(self, data: Data) -> Result<Data> {
        let size = if data.schema.image.is_some() { self.asked_size() } else { self.size };
        let data = size.into_iter().try_fold(data, Data::resized)?;
        match self.label {
            Label::Column(column) if data.schema.label_column.is_none() => {
                Err(data.error(format!("it has no column `{column}` to take labels or keys from")))
            }
            _ => Ok(data),
        }
    }

    /// Applies to an array what a text table is told as it is read.
    fn apply_to(self, binary: Binary) -> Result<Data> {
        let data = marks::make_gaps(binary.read(self)?, self)?;
        if !self.types.is_empty() {
            return Err(data.error(
                "columns have types only in tables, and not in arrays; save the rows as CSV",
            ));
        }
        self.finish(data.checked()?)
    }
}

impl Data {
    /// Reads a CSV, TSV, `.xlsx`, `.npy`, `.npz` or IDX file, gzipped or not; with the feature `parquet`, a Parquet file or a folder of them; a PNG, JPEG, BMP, GIF, TIFF,
    /// WebP or WAV file, or a folder of them; `-` for standard input; or a built-in set such as `@digits`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_with(path, Columns::default())
    }

    /// Like [`read`](Self::read), with what is known about a table's columns.
    pub fn read_with(path: impl AsRef<Path>, columns: Columns) -> Result<Self> {
        Self::read_from(&Source::at(path), columns)
    }

    /// Like [`read_with`](Self::read_with), from any `source`.
    pub fn read_from(source: &Source, columns: Columns) -> Result<Self> {
        let source =
            if columns.text.is_some() { source.clone() } else { source.clone().repeatable()? };
        read_whole(&source, columns).map_err(|problem| source.blame(problem))
    }

    /// Whether `path` is a file that is read as an image or a clip, alone or with its folder.
    pub fn is_media_file(path: &Path) -> bool {
        path.is_file() && folder::Medium::of(path).is_some()
    }

    /// Whether `path` is a file that is read with its folder: an image, a clip or a part of a Parquet table.
    pub fn is_read_with_folder(path: &Path) -> bool {
        Self::is_media_file(path) || is_named_parquet(path)
    }

    /// Reads the content of a table or an array. `source` is what messages call it.
    pub fn from_reader(source: &str, reader: impl Read) -> Result<Self> {
        Self::from_reader_with(source, reader, Columns::default())
    }

    /// Like [`from_reader`](Self::from_reader), with what is known about a table's columns.
    pub fn from_reader_with(source: &str, reader: impl Read, columns: Columns) -> Result<Self> {
        Self::read_from(&Source::of(source, reader)?, columns)
    }

    /// The same rows with the labels in a file: `.npy`, IDX, or text with one label a line.
    /// One-hot rows are classes numbered from 0.
    pub fn with_labels_from(self, path: impl AsRef<Path>) -> Result<Self> {
        self.with_labels_in(&Source::at(path))
    }

    /// Like [`with_labels_from`](Self::with_labels_from), from any `source`.
    pub fn with_labels_in(self, source: &Source) -> Result<Self> {
        let labels =
            labels::read(source, self.examples()).map_err(|problem| source.blame(problem))?;
        self.with_labels(labels).map_err(|error| Error::new(&source.name, format!("for {error}")))
    }
}

fn is_named_parquet(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"))
}

/// Anything but text. What some of it holds depends on the [`Columns`] that are asked for.
enum Binary {
    Rows(Box<Data>),
    Archive(Archive),
    Media(PathBuf),
}

impl Binary {
    fn read(self, columns: Columns) -> Result<Data> {
        match self {
            Self::Rows(data) => Ok(*data),
            Self::Archive(archive) => archive.read(columns.array),
            Self::Media(path) => folder::read(&path, columns),
        }
    }
}

enum Content {
    Array(Box<Binary>),
    Text(Stream),
    Sheet(Arc<Sheet>),
    #[cfg(feature = "parquet")]
    Batches(batches::Stock),
}

fn open(source: &Source, columns: Columns) -> Result<Content, Problem> {
    #[cfg(feature = "parquet")]
    if let source::Origin::Batches(batches) = &source.origin {
        return Ok(Content::Batches(batches::Stock::Memory(batches.clone())));
    } else if let Some(folder) = source.path().filter(|path| path.is_dir())
        && let Some(pieces) = parquet::Pieces::in_folder(folder)?
    {
        return Ok(Content::Batches(batches::Stock::Parquet(pieces)));
    }
    let array = match source.path() {
        Some(path) if source.name.starts_with('@') && !path.exists() => {
            Binary::Rows(builtin::named(&source.name)?.into())
        }
        Some(path) if path.is_dir() || Data::is_media_file(path) => Binary::Media(path.into()),
        _ => return open_file(source, columns),
    };
    Ok(Content::Array(Box::new(array)))
}

fn open_file(source: &Source, columns: Columns) -> Result<Content, Problem> {
    let (magic, whole) = source.open()?;
    let array = match magic[..] {
        [] => return Err("it is empty".into()),
        [b'P', b'K', 3, 4, ..] => match archive::unzip(whole)? {
            zip if zip.index_for_name(sheet::INDEX).is_some() => {
                return Ok(Content::Sheet(Sheet::read(zip, columns.sheet)?.into()));
            }
            zip => Binary::Archive(Archive::open(&source.name, zip)?),
        },
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err(
                "it is an old .xls workbook, or has a password; save it as .xlsx with none".into(),
            );
        }
        // Text can begin with PAR1 too, but no control character follows.
        [b'P', b'A', b'R', b'1' | b'E', 0..=8 | 14..=31] => return open_parquet(source, whole),
        [0x93, b'N', b'U', b'M', ..] => {
            Binary::Rows(array::npy(&source.name, whole, source.plain_file())?.into())
        }
        [0, 0, ..] => Binary::Rows(array::idx(&source.name, whole, source.plain_file())?.into()),
        _ => return Ok(Content::Text(decode_text(whole))),
    };
    Ok(Content::Array(Box::new(array)))
}

/// Its index is at its end, so `content` is kept in memory unless it is that of a plain file.
#[cfg(feature = "parquet")]
fn open_parquet(source: &Source, content: Stream) -> Result<Content, Problem> {
    let piece = match source.path().filter(|_| source.plain_file().is_some()) {
        Some(path) => parquet::Piece::File(path.into()),
        None => parquet::Piece::Memory(dgm_core::memory::read_to_end(content)?.into()),
    };
    Ok(Content::Batches(batches::Stock::Parquet(parquet::Pieces::one(piece))))
}

#[cfg(not(feature = "parquet"))]
fn open_parquet(_: &Source, _: Stream) -> Result<Content, Problem> {
    Err(crate::write::NO_PARQUET.into())
}

/// A table is read twice: to see what its columns are, and then for their values.
fn read_whole(source: &Source, columns: Columns) -> Result<Data, Problem> {
    if let Some(mode) = columns.text {
        return Ok(columns.finish(text::read(source, mode)?)?);
    }
    let mut lines = match open(source, columns)? {
        Content::Array(data) => return Ok(columns.apply_to(*data)?),
        Content::Text(text) => Lines::open(text, columns.like, columns.keeps_empty_rows)?,
        Content::Sheet(sheet) => Lines::of_sheet(sheet, columns.like, columns.keeps_empty_rows)?,
        #[cfg(feature = "parquet")]
        Content::Batches(stock) => return Ok(columns.finish(stock.read(&source.name, columns)?)?),
    };
    let mut survey = Survey::new(lines.head(), columns)?;
    let (width, mut is_counted) = (survey.width().max(1), lines.sheet().is_some());
    let mut last = None;
    for_each_block(&mut lines, |block| {
        survey.push(block)?;
        last = block.iter().rfind(|line| line.len > 0).map(|line| line.number).or(last);
        if !is_counted && survey.rows() >= LONG_TABLE / width {
            check_length(decode_text(source.open()?.1), MAX_MAPPED_CELLS / width)?;
            is_counted = true;
        }
        Ok(())
    })?;
    let (rows, plan) = (survey.rows(), survey.finish()?);
    let mut table = Table::new(&plan, rows)?;
    lines = match lines.sheet() {
        Some(sheet) => Lines::of_sheet(sheet.clone(), columns.like, columns.keeps_empty_rows)?,
        None => Lines::open(decode_text(source.open()?.1), columns.like, columns.keeps_empty_rows)?,
    };
    // Spreadsheets pad a table with empty rows.
    let is_row = |line: &Line| last.is_none_or(|last| line.number <= last);
    for_each_block(&mut lines, |block| table.push(&block[..block.partition_point(is_row)]))?;
    Ok(columns.finish(table.finish(&source.name)?)?)
}

/// Refuses a table with too many lines, in a small part of the time that parsing them would take.
fn check_length(text: impl Read, most_rows: usize) -> Result<(), Problem> {
    let (mut text, mut lines) = (BufReader::with_capacity(1 << 18, text), 0);
    while let bytes @ [_, ..] = text.fill_buf()? {
        lines += bytes.iter().filter(|&&byte| byte == b'\n').count();
        // One may be a header.
        if lines > most_rows + 1 {
            let problem = format!(
                "it has over {most_rows} lines, and so is past the limit of {MAX_MAPPED_CELLS} cells"
            );
            return Err(problem.into());
        }
        let read = bytes.len();
        text.consume(read);
    }
    Ok(())
}

/// Such as "1 file" or "2 files".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The start of a cell, fit to put in a message.
pub(crate) fn shown(cell: &str) -> String {
    cell.chars()
        .take(40)
        .flat_map(|c| if c.is_control() { c.escape_debug().collect() } else { vec![c] })
        .collect()
}

#[test]
fn an_endless_table_is_refused_and_one_at_the_limit_is_not() {
    let endless = check_length(std::io::repeat(b'\n'), 1000).unwrap_err().to_string();
    assert_eq!(endless, "it has over 1000 lines, and so is past the limit of 68719476736 cells");
    assert!(check_length(&b"name\n1\n2\n"[..], 2).is_ok());
}
