//! What can be wrong with a data file.

use std::fmt::Display;

/// The result of reading or writing data.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a data file, or in what was asked of it.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct Error {
    /// The file, or whatever else the rows came from.
    pub file: String,
    /// Where the fault is, and what to do about it.
    pub problem: String,
}

impl Error {
    /// `problem`, found in `file`.
    pub fn new(file: impl Display, problem: impl Display) -> Self {
        Self { file: file.to_string(), problem: problem.to_string() }
    }
}
