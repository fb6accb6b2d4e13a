//! Making sure that an output destroys nothing.

use std::path::{Path, PathBuf};

use dgm_core::check_writable;
use dgm_data::{Data, Format};
use same_file::Handle;

use super::fitted::file_error;
use crate::{Error, Result};

/// Fails if `path` cannot be written, or is one of `inputs` or a file that is read from one. `-` is standard input, and a
/// `path` that ends in a separator is a folder. Call it before the work, not after.
pub fn check_output(path: &Path, inputs: &[&Path]) -> Result<()> {
    if inputs.iter().any(|input| is_same(path, input).unwrap_or(false)) {
        return Err(Error::file(
            path,
            "it is also an input, and would be lost; choose another output",
        ));
    }
    if !matches!(Format::of(path), Ok(Format::Folder)) {
        return Ok(check_writable(path)?);
    }
    // The folder is made later, so the nearest that exists is tried.
    let bare = PathBuf::from_iter(path);
    let nearest = bare.ancestors().find(|place| place.exists()).unwrap_or(Path::new("."));
    if !nearest.is_dir() {
        return Err(Error::file(nearest, "it is not a folder"));
    }
    check_writable(&nearest.join(".dgm")).map_err(|error| file_error(path, error.into()))
}

fn is_same(output: &Path, input: &Path) -> std::io::Result<bool> {
    Ok(match input == Path::new("-") {
        // Opening a pipe would wait for a writer.
        true => output.is_file() && Handle::from_path(output)? == Handle::stdin()?,
        false => {
            let (place, input) = (output.canonicalize()?, input.canonicalize()?);
            place == input || place.starts_with(input) && Data::is_read_with_folder(&place)
        }
    })
}
