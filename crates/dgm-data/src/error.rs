//! What can be wrong with a data file.

use std::fmt::Display;

/// The result of reading or writing data.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong, before it is known which file to blame.
pub(crate) type Problem = Box<dyn std::error::Error + Send + Sync>;

/// A fault in a data file, or in what was asked of it.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {problem}")]
#[non_exhaustive]
pub struct Error {
    /// The file, or whatever else the rows came from.
    pub file: String,
    /// Where the fault is, and what to do about it.
    pub problem: String,
    /// Options of reading, any one of which may mend it.
    pub remedies: Vec<Remedy>,
}

/// An option of reading that may mend a fault. Each interface has its own name for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Name the [array](crate::Columns::array) that holds the rows.
    Array,
    /// Name the [sheet](crate::Columns::sheet) that holds the rows.
    Sheet,
    /// Give a column its [type](crate::Columns::types).
    ColumnType {
        /// The column's name.
        column: String,
        /// The type, as a [`ColumnType`](crate::ColumnType) is written.
        kind: String,
    },
    /// List this text among the [marks of a gap](crate::Columns::missing).
    GapMark(String),
    /// Give the rows the [shape](crate::Data::with_shape) of an image.
    Shape,
    /// Read the file [as text](crate::Columns::text).
    Text,
}

impl Remedy {
    pub(crate) fn column_type(column: &str, kind: impl Display) -> Self {
        Self::ColumnType { column: column.into(), kind: kind.to_string() }
    }
}

impl Error {
    /// `problem`, found in `file`.
    pub fn new(file: impl Display, problem: impl Display) -> Self {
        Self { file: file.to_string(), problem: problem.to_string(), remedies: Vec::new() }
    }

    /// The same fault, which any of `remedies` may mend.
    #[must_use]
    pub fn mended_by(self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        Self { remedies: Vec::from_iter(remedies), ..self }
    }

    /// A problem whose file is not yet known.
    pub(crate) fn unplaced(problem: impl Display) -> Self {
        Self::new("", problem)
    }

    /// `problem`, in `file` unless it names another.
    pub(crate) fn of(file: impl Display, problem: Problem) -> Self {
        let error = problem.downcast().map_or_else(Self::unplaced, |error| *error);
        if error.file.is_empty() { Self { file: file.to_string(), ..error } } else { error }
    }
}
