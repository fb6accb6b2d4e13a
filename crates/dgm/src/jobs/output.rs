//! Making sure that an output destroys nothing.

use std::path::Path;

use dgm_core::check_writable;
use same_file::Handle;

use crate::{Error, Result};

/// Fails if `path` cannot be written, or is one of `inputs`, where `-` is standard input. Call it
/// before the work, not after.
pub fn check_output(path: &Path, inputs: &[&Path]) -> Result<()> {
    if inputs.iter().any(|input| is_same(path, input).unwrap_or(false)) {
        return Err(Error::file(
            path,
            "it is also an input, and would be lost; choose another output",
        ));
    }
    Ok(check_writable(path)?)
}

fn is_same(output: &Path, input: &Path) -> std::io::Result<bool> {
    Ok(match input == Path::new("-") {
        // Opening a pipe would wait for a writer.
        true => output.is_file() && Handle::from_path(output)? == Handle::stdin()?,
        false => output.canonicalize()? == input.canonicalize()?,
    })
}
