//! Reading files. The format of a table or an array is told from its content, never from its name.

mod array;
mod csv;
mod folder;
mod labels;
mod number;
mod table;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::gapped::Text;
use crate::{Data, Error, Gapped, Result, Schema, builtin};

/// The most cells that a file or folder may hold.
pub const MAX_CELLS: usize = 1 << 30;

/// What is wrong, before it is known which file to blame.
type Problem = Box<dyn std::error::Error>;

/// Which column of a table holds each row's label, and not a number.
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

/// Which columns of a table with a header are not to be read as numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Columns<'a> {
    /// The one that holds labels.
    pub label: Label<'a>,
    /// If the table has all the columns of this schema, its others are passed over, whatever they hold.
    pub only: Option<&'a Schema>,
}

#[derive(Clone, Copy, Default)]
struct Options<'a> {
    columns: Columns<'a>,
    /// Whether a missing cell is NaN, and not an error.
    gaps: bool,
}

impl Data {
    /// Reads a CSV, TSV, `.npy` or IDX file, gzipped or not; a PNG, JPEG or WAV file, or a folder of
    /// them; `-` for standard input; or a built-in set such as `@digits`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_with(path, Columns::default())
    }

    /// Like [`read`](Self::read), for a table that may have labels or other text.
    pub fn read_with(path: impl AsRef<Path>, columns: Columns) -> Result<Self> {
        open(path.as_ref(), Options { columns, gaps: false })?.0.checked()
    }

    /// Reads the content of a table or an array. `source` is what messages call it.
    pub fn from_reader(source: &str, reader: impl Read) -> Result<Self> {
        unzipped(source, reader, |reader| parse(source, reader, Options::default()))?.0.checked()
    }

    /// The same rows with the labels in a file: `.npy`, IDX, or text with one label a line.
    pub fn with_labels_from(self, path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().to_string_lossy();
        let file = File::open(&path).map_err(|cause| Error::new(&name, cause))?;
        let labels = unzipped(&name, file, |reader| labels::read(&name, reader, self.rows()))?;
        self.with_labels(labels).map_err(|error| Error::new(&name, format!("for {error}")))
    }
}

impl Gapped {
    /// Reads rows as [`Data::read_with`] does. A gap is an empty cell, `?`, `NA` or the like in
    /// text, and NaN in an array.
    pub fn read(path: impl AsRef<Path>, columns: Columns) -> Result<Self> {
        let (data, text) = open(path.as_ref(), Options { columns, gaps: true })?;
        Self::new(data, text)
    }
}

fn open(path: &Path, options: Options) -> Result<(Data, Option<Text>)> {
    let name = path.to_string_lossy();
    let stream = |source: &str, reader: &mut dyn Read| {
        unzipped(source, reader, |reader| parse(source, reader, options))
    };
    let (data, text) = if name == "-" {
        stream("standard input", &mut io::stdin().lock())?
    } else if name.starts_with('@') && !path.exists() {
        (builtin::named(&name)?, None)
    } else if path.is_dir() || (path.is_file() && folder::Medium::of(path).is_some()) {
        (folder::read(path)?, None)
    } else {
        stream(&name, &mut File::open(path).map_err(|cause| Error::new(&name, cause))?)?
    };
    match options.columns.label {
        Label::Column(column) if data.schema.label_column.is_none() => {
            Err(data.error(format!("it has no column `{column}` to take labels from")))
        }
        _ => Ok((data, text)),
    }
}

/// Applies `parse` to the content, unzipped if it is gzip, and blames `source` for any fault.
fn unzipped<R>(
    source: &str,
    reader: impl Read,
    parse: impl FnOnce(&mut dyn Read) -> Result<R, Problem>,
) -> Result<R> {
    let (magic, mut whole) = peek(reader).map_err(|cause| Error::new(source, cause))?;
    let zipped = magic.starts_with(&[0x1f, 0x8b]);
    let parsed = if zipped { parse(&mut MultiGzDecoder::new(whole)) } else { parse(&mut whole) };
    parsed.map_err(|problem| match problem.downcast() {
        Ok(named) => *named,
        Err(cause) if zipped && cause.is::<io::Error>() => {
            Error::new(source, format!("its gzip data is damaged or cut short ({cause})"))
        }
        Err(problem) => Error::new(source, problem),
    })
}

fn parse(
    source: &str,
    reader: &mut dyn Read,
    options: Options,
) -> Result<(Data, Option<Text>), Problem> {
    let (magic, whole) = peek(reader)?;
    let (data, text) = match magic[..] {
        [] => return Err("it is empty".into()),
        [b'P', b'K', 3, 4, ..] => {
            return Err(
                "it is a zip archive, such as .xlsx or .npz; save the rows as CSV or .npy".into()
            );
        }
        [0x93, b'N', b'U', b'M', ..] => (array::npy(source, whole)?, None),
        [0, 0, ..] => (array::idx(source, whole)?, None),
        _ if options.gaps => {
            let mut text = String::new();
            decode_text(whole).read_to_string(&mut text)?;
            let (data, spans) = csv::read(source, &mut text.as_bytes(), options)?;
            (data, Some(Text { whole: text, spans }))
        }
        _ => (csv::read(source, &mut decode_text(whole), options)?.0, None),
    };
    if data.rows() == 0 || data.width() == 0 {
        return Err("it has no rows of data".into());
    }
    Ok((data, text))
}

/// UTF-8, from UTF-8 or from UTF-16 with a byte-order mark.
fn decode_text(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

/// The first bytes, and a reader that still begins with them.
fn peek(mut reader: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic)?;
    Ok((magic.clone(), io::Cursor::new(magic).chain(reader)))
}
