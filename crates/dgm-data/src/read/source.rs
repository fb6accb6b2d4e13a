//! Where rows come from: a file or a pipe, perhaps gzipped, or memory.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use dgm_core::memory;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::Problem;
use crate::{Error, Result};

pub(crate) type Stream = Box<dyn Read + Send>;

const GZIP: [u8; 2] = [0x1f, 0x8b];

/// Where rows are to be read from. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Source {
    /// What messages call it.
    pub(crate) name: String,
    pub(super) origin: Origin,
}

#[derive(Clone, Debug)]
pub(super) enum Origin {
    File(PathBuf),
    StandardInput,
    Memory(Bytes),
    #[cfg(feature = "parquet")]
    Batches(std::sync::Arc<[arrow_array::RecordBatch]>),
}

impl Source {
    /// Whatever [`Data::read`](crate::Data::read) takes.
    pub fn at(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        match path == Path::new("-") {
            true => Self { name: "standard input".into(), origin: Origin::StandardInput },
            false => {
                Self { name: path.to_string_lossy().into(), origin: Origin::File(path.into()) }
            }
        }
    }

    /// The content of a file. `name` is what messages call it.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Self {
        Self { name: name.into(), origin: Origin::Memory(bytes.into()) }
    }

    /// Arrow's record batches, all of one schema. They are read as a Parquet file is.
    #[cfg(feature = "parquet")]
    pub fn from_batches(name: &str, batches: Vec<arrow_array::RecordBatch>) -> Self {
        Self { name: name.into(), origin: Origin::Batches(batches.into()) }
    }

    /// Its path, if it is a file, a folder or a built-in set.
    pub fn path(&self) -> Option<&Path> {
        if let Origin::File(path) = &self.origin { Some(path) } else { None }
    }

    pub(crate) fn of(name: &str, reader: impl Read) -> Result<Self> {
        Ok(Self::from_bytes(
            name,
            memory::read_to_end(reader).map_err(|cause| Error::new(name, cause))?,
        ))
    }

    /// The same bytes, kept in memory if they could be read only once.
    pub(crate) fn repeatable(self) -> Result<Self> {
        let is_pipe = |path: &Path| path.exists() && !path.is_file() && !path.is_dir();
        match matches!(self.origin, Origin::StandardInput) || self.path().is_some_and(is_pipe) {
            true => {
                Self::of(&self.name, self.raw().map_err(|cause| Error::new(&self.name, cause))?)
            }
            false => Ok(self),
        }
    }

    fn raw(&self) -> io::Result<Stream> {
        Ok(match &self.origin {
            Origin::File(path) => Box::new(File::open(path)?),
            Origin::StandardInput => Box::new(io::stdin()),
            Origin::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
            #[cfg(feature = "parquet")]
            Origin::Batches(_) => {
                return Err(io::Error::other("it is a table of columns, and not a file"));
            }
        })
    }

    /// Its file, if that holds the content as it is and can be read in any order.
    pub(crate) fn plain_file(&self) -> Option<File> {
        let file = File::open(self.path().filter(|path| path.is_file())?).ok()?;
        let mut magic = [0; 2];
        (&file).read_exact(&mut magic).ok()?;
        (magic != GZIP).then_some(file)
    }

    /// The first bytes of the content, and all of it.
    pub(crate) fn open(&self) -> Result<(Vec<u8>, Stream), Problem> {
        let (magic, whole) = peek(self.raw()?)?;
        match magic.starts_with(&GZIP) {
            true => {
                let decoder = MultiGzDecoder::new(whole.take(u64::MAX));
                Ok(peek(Box::new(Unzipped { decoder, unpacked: 0 }))?)
            }
            false => Ok((magic, whole)),
        }
    }

    pub(crate) fn blame(&self, problem: Problem) -> Error {
        Error::of(&self.name, problem)
    }
}

/// Compressed data may unpack to this many bytes, and past that to so many times its own size.
const FREELY_UNPACKED: u64 = 1 << 28;
const MAX_EXPANSION: u64 = 500;

pub(super) fn check_expansion(packed: u64, unpacked: u64) -> io::Result<()> {
    if unpacked <= FREELY_UNPACKED.max(packed.saturating_mul(MAX_EXPANSION)) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "it unpacks to over {} MB and over {MAX_EXPANSION} times its size, which is the limit; if it is real data, give it uncompressed",
        FREELY_UNPACKED >> 20
    )))
}

struct Unzipped {
    /// The limit that is left tells how many bytes it has taken.
    decoder: MultiGzDecoder<io::Take<Stream>>,
    unpacked: u64,
}

impl Read for Unzipped {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let explain =
            |cause| io::Error::other(format!("its gzip data is damaged or cut short ({cause})"));
        let count = self.decoder.read(out).map_err(explain)?;
        self.unpacked += count as u64;
        check_expansion(u64::MAX - self.decoder.get_ref().limit(), self.unpacked).map(|()| count)
    }
}

fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut magic = Vec::new();
    stream.by_ref().take(5).read_to_end(&mut magic)?;
    Ok((magic.clone(), Box::new(Cursor::new(magic).chain(stream))))
}

/// UTF-8, from UTF-8 or from UTF-16 with a byte-order mark.
pub(super) fn decode_text(stream: Stream) -> Stream {
    Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream))
}
