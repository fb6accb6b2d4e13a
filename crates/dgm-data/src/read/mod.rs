//! Reading files. The format is told from the content, never from the name.

mod array;
mod csv;
mod number;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::{Data, Error, Result, builtin};

/// The most cells that a file may hold.
pub const MAX_CELLS: usize = 1 << 30;

/// What is wrong, before it is known which file to blame.
type Problem = Box<dyn std::error::Error>;

impl Data {
    /// Reads a CSV, TSV, `.npy` or IDX file, gzipped or not; `-` for standard input; or a built-in
    /// set such as `@digits`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.to_string_lossy();
        if name == "-" {
            Self::from_reader("standard input", io::stdin().lock())
        } else if name.starts_with('@') && !path.exists() {
            builtin::named(&name)
        } else {
            Self::from_reader(&name, File::open(path).map_err(|cause| Error::new(&name, cause))?)
        }
    }

    /// Reads the content of a file. `source` is what messages call it.
    pub fn from_reader(source: &str, reader: impl Read) -> Result<Self> {
        let data = parse(source, reader).map_err(|problem| match problem.downcast() {
            Ok(named) => *named,
            Err(problem) => Error::new(source, problem),
        })?;
        if data.rows() == 0 || data.width() == 0 {
            return Err(data.error("it has no rows of data"));
        }
        Ok(data)
    }
}

fn parse(source: &str, reader: impl Read) -> Result<Data, Problem> {
    match peek(reader)? {
        (magic, whole) if magic.starts_with(&[0x1f, 0x8b]) => {
            parse_plain(source, MultiGzDecoder::new(whole)).map_err(|problem| {
                match problem.is::<io::Error>() {
                    true => format!("its gzip data is damaged or cut short ({problem})").into(),
                    false => problem,
                }
            })
        }
        (_, whole) => parse_plain(source, whole),
    }
}

fn parse_plain(source: &str, reader: impl Read) -> Result<Data, Problem> {
    let (magic, whole) = peek(reader)?;
    match magic[..] {
        [] => Err("it is empty".into()),
        [0x93, b'N', b'U', b'M', ..] => array::npy(source, whole),
        [0, 0, ..] => array::idx(source, whole),
        [b'P', b'K', 3, 4, ..] => {
            Err("it is a zip archive, such as .xlsx or .npz; save the rows as CSV or .npy".into())
        }
        _ => csv::read(source, whole),
    }
}

/// The first bytes, and a reader that still begins with them.
fn peek(mut reader: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic)?;
    Ok((magic.clone(), io::Cursor::new(magic).chain(reader)))
}
