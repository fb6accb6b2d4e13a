//! Writing a file whole or not at all.

use std::fs::{File, Metadata};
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
/// A pipe or a device is written to as it is. A file that is read-only, or is another user's, is refused.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    write_with_access_of(None, path, write)
}

/// Like [`write_atomically`], but only those who may read any `original` may read the new file.
pub(crate) fn write_with_access_of(
    original: Option<&Metadata>,
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let attempt = || {
        let mut file = replacement(path)?;
        if let Some((file, original)) = file.as_ref().zip(original) {
            copy_access(original, file)?;
        }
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
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        // A loop of links is another error, so this ends.
        Err(_) => match path.read_link() {
            Ok(target) => replacement(&path.with_file_name(target)),
            Err(_) => AtomicWriteFile::open(path).map(Some),
        },
        Ok(old) if old.is_dir() => Err(ErrorKind::IsADirectory.into()),
        Ok(old) if !old.is_file() => Ok(None),
        // Renaming over a file succeeds whether or not it may be written.
        Ok(old) if old.permissions().readonly() => Err(refusal("it is read-only")),
        Ok(old) => {
            let file = successor(&path.canonicalize()?, &old)?;
            File::options().write(true).open(path)?;
            Ok(Some(file))
        }
    }
}

fn refusal(reason: &str) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, reason)
}

/// A new file shows who we are to its file system, which may give all files one owner.
#[cfg(unix)]
fn successor(path: &Path, old: &Metadata) -> io::Result<AtomicWriteFile> {
    use atomic_write_file::unix::OpenOptionsExt;
    use std::os::unix::fs::MetadataExt;

    let file = AtomicWriteFile::options().preserve_owner(false).open(path)?;
    if file.metadata()?.uid() != old.uid() {
        return Err(refusal("it belongs to another user"));
    }
    copy_access(old, &file)?;
    Ok(file)
}

#[cfg(not(unix))]
fn successor(path: &Path, _: &Metadata) -> io::Result<AtomicWriteFile> {
    AtomicWriteFile::open(path)
}

/// Gives `file` the group and the mode of `original`. A group that cannot be given gets no access.
#[cfg(unix)]
fn copy_access(original: &Metadata, file: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let group = original.gid();
    let has_group = file.metadata()?.gid() == group || fchown(file, None, Some(group)).is_ok();
    let denied = if has_group { 0 } else { 0o070 };
    file.set_permissions(PermissionsExt::from_mode(original.mode() & !denied))
}

#[cfg(not(unix))]
fn copy_access(original: &Metadata, file: &File) -> io::Result<()> {
    file.set_permissions(original.permissions())
}
