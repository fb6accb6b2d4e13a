//! Making sure that an output destroys nothing.

use std::fs::File;
use std::path::Path;

use dgm_core::{check_writable, is_model_file, write_atomically};

use crate::{Error, Result};

/// Fails if `path` cannot be written, or is one of `inputs`. Call it before the work, not after.
pub fn check_output(path: &Path, inputs: &[&Path]) -> Result<()> {
    if let Ok(target) = path.canonicalize()
        && inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == target))
    {
        return Err(Error::file(
            path,
            "it is also an input, and would be lost; choose another output",
        ));
    }
    Ok(check_writable(path)?)
}

/// The place where a run saves its model.
pub(crate) struct ModelOutput<'a> {
    path: &'a Path,
    /// Checkpoints replace the file by renaming, so an open handle keeps the old content.
    old: Option<File>,
}

impl<'a> ModelOutput<'a> {
    pub fn claim(path: &'a Path) -> Result<Self> {
        check_writable(path)?;
        if path.metadata().is_ok_and(|file| !file.is_file() || file.len() > 0)
            && !is_model_file(path)
        {
            return Err(Error::file(
                path,
                "it exists and is not a model file, so it is not overwritten; choose another output",
            ));
        }
        Ok(Self { path, old: File::open(path).ok() })
    }

    /// Undoes the checkpoints of a run that failed.
    pub fn restore(self) -> Result<()> {
        let Some(mut old) = self.old else { return Ok(()) };
        Ok(write_atomically(self.path, |out| std::io::copy(&mut old, out).map(drop))?)
    }
}
