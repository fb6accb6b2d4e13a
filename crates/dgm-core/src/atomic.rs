//! Writing a file whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::{Error, Result};

/// Fails now if [`write_atomically`] would fail to create `path` later.
pub fn check_writable(path: &Path) -> Result<()> {
    let probe = || replacement(path)?.map_or(Ok(()), AtomicWriteFile::discard);
    probe().map_err(Error::at(path))
}

/// Replaces the file at `path`, or that it links to, with what `write` writes, or leaves it as it was.
/// A pipe or a device is written to as it is.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let attempt = || {
        let mut file = replacement(path)?;
        let mut out: BufWriter<Box<dyn Write>> = BufWriter::new(match &mut file {
            Some(file) => Box::new(file),
            None => Box::new(File::create(path)?),
        });
        write(&mut out)?;
        out.flush()?;
        drop(out);
        file.map_or(Ok(()), AtomicWriteFile::commit)
    };
    attempt().map_err(Error::at(path))
}

/// `None` for a pipe or a device.
fn replacement(path: &Path) -> io::Result<Option<AtomicWriteFile>> {
    match path.metadata() {
        Err(_) => AtomicWriteFile::open(path).map(Some),
        Ok(old) if old.is_dir() => Err(ErrorKind::IsADirectory.into()),
        Ok(old) if !old.is_file() => Ok(None),
        // Renaming over it would succeed.
        Ok(old) if old.permissions().readonly() => {
            Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"))
        }
        Ok(_) => AtomicWriteFile::open(path.canonicalize()?).map(Some),
    }
}
