//! What can go wrong through a user's data, files or settings.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use crate::range::{COUNT, Range};

/// The result of anything that a user's input can make fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in data, settings or a model file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting has a value that cannot work.
    #[error("setting `{name}` is {value}, but must be {expected}")]
    Setting {
        /// The name of the setting.
        name: &'static str,
        /// The value that it was given.
        value: String,
        /// The values that would work, in words.
        expected: String,
    },
    /// The settings describe too large a model.
    #[error("the settings ask for more than {0} weights; choose smaller layers")]
    TooLarge(usize),
    /// There is not enough memory.
    #[error(
        "there is not enough memory for another {} MB; use fewer rows or columns, or smaller settings such as `batch` and `hidden`",
        needed.div_ceil(1 << 20)
    )]
    Memory {
        /// The bytes that could not be had.
        needed: usize,
    },
    /// There are no rows.
    #[error("the data has no rows")]
    NoRows,
    /// Rows have another length than the model's.
    #[error("the rows have {found} columns, but the model takes {expected}")]
    Width {
        /// The model's width.
        expected: usize,
        /// The data's width.
        found: usize,
    },
    /// Rows or their conditions have another shape than the model's.
    #[error("the {what} have shape {found:?}, but the model takes {expected:?}")]
    Shape {
        /// Which part of the batch it is.
        what: &'static str,
        /// The model's shape for one row.
        expected: Vec<usize>,
        /// The data's shape for one row.
        found: Vec<usize>,
    },
    /// The conditions have another length than the model's; 0 stands for none.
    #[error("the rows come with {found} conditions, but the model takes {expected}")]
    Condition {
        /// How many the model takes.
        expected: usize,
        /// How many came with each row.
        found: usize,
    },
    /// A row holds a value that the model cannot take.
    #[error("row {}, column {} is {value}, but the model takes {expected}", row + 1, column + 1)]
    Cell {
        /// The row, counted from zero.
        row: usize,
        /// The column, counted from zero.
        column: usize,
        /// The value at that place.
        value: f64,
        /// What the model takes.
        expected: crate::Support,
    },
    /// Training kept blowing up.
    #[error(
        "training diverged, and had not recovered after {0} of its retries with smaller steps; lower `learning_rate`, or rescale the data"
    )]
    Diverged(usize),
    /// A model of binary units was asked for the likelihood of grey levels.
    #[error("binary units give grey levels no likelihood; train on bits")]
    NeedsBits,
    /// The request is valid, but this model cannot meet it.
    #[error("{0}")]
    Unsupported(String),
    /// A model file cannot be used.
    #[error("{0}")]
    ModelFile(String),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The path of the file.
        path: PathBuf,
        /// The operating system's reason.
        cause: std::io::Error,
    },
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl Fn(std::io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }

    /// Fails with [`Error::Setting`] unless `holds`. State the valid range, not the invalid one,
    /// so that NaN fails.
    pub fn require(
        holds: bool,
        name: &'static str,
        value: impl Display,
        expected: impl Display,
    ) -> Result<()> {
        if holds {
            return Ok(());
        }
        Err(Self::Setting { name, value: value.to_string(), expected: expected.to_string() })
    }

    /// Requires a count to be at least 1, and small enough that products of counts cannot overflow.
    pub fn require_count(name: &'static str, value: usize) -> Result<()> {
        COUNT.check(name, &value)
    }
}
