//! The type in which a column is stored.

use serde::{Deserialize, Serialize};

use super::Cell;
use crate::notation::date::DAY;
use crate::{Notation, OTHER};

/// The type that a column has in a Parquet file, a workbook or a data frame. It holds none of the column's values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Stored {
    /// The type of its values, as a [format string](https://arrow.apache.org/docs/format/CDataInterface.html) of Arrow: `l` or `tsu:UTC`, say.
    pub format: String,
    /// For a categorical column, the format of its codes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub codes: Option<String>,
    /// Whether the order of those categories has a meaning.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ordered: bool,
    /// What a data frame's library calls the type, from the field's metadata under [`DTYPE_KEY`](Self::DTYPE_KEY).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dtype: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Integer,
    Real,
    /// A date, a time or a length of time.
    Time,
    Text,
    Null,
    /// A list, a struct or anything else that is not one value.
    Nested,
}

impl Stored {
    /// The key of [`dtype`](Self::dtype) in the metadata of an Arrow field.
    pub const DTYPE_KEY: &str = "dgm.dtype";

    /// Plain values of this [`format`](Self::format).
    pub fn of(format: &str) -> Self {
        Self { format: format.into(), ..Self::default() }
    }

    /// The type for a column that came as text.
    pub(crate) fn suiting(notation: &Notation) -> Self {
        Self::of(match notation {
            Notation::Number(style) if style.decimals.places() == Some(0) => "l",
            Notation::Number(_) => "g",
            Notation::Date(pattern) if pattern.resolution() >= DAY => "tdD",
            Notation::Date(pattern) if pattern.is_time_of_day() => "ttu",
            Notation::Date(pattern) if pattern.has_zone() => "tsu:UTC",
            Notation::Date(_) => "tsu:",
            Notation::Duration(_) => "tDu",
            Notation::Category(_) | Notation::Id | Notation::Ignored => "u",
        })
    }

    pub(crate) fn kind(&self) -> Kind {
        match self.format.as_bytes() {
            [b'b'] => Kind::Boolean,
            [b'c' | b'C' | b's' | b'S' | b'i' | b'I' | b'l' | b'L'] => Kind::Integer,
            [b'd', ..] if self.format.ends_with(",256") => Kind::Nested,
            [b'e' | b'f' | b'g' | b'd', ..] => Kind::Real,
            [b't', b'd' | b't' | b's' | b'D', ..] => Kind::Time,
            [b'u' | b'U' | b'z' | b'Z' | b'v' | b'w', ..] => Kind::Text,
            [b'n'] => Kind::Null,
            _ => Kind::Nested,
        }
    }

    /// A value that a model has made, in this type if it can be. Only text can say [`OTHER`], so elsewhere that is a gap.
    pub(crate) fn adopt<'a>(&self, cell: Cell<'a>) -> Cell<'a> {
        match (self.kind(), &cell) {
            (Kind::Boolean | Kind::Integer | Kind::Real, Cell::Text(text)) if text == OTHER => {
                Cell::Gap
            }
            (Kind::Boolean, Cell::Text(text)) => {
                text.to_lowercase().parse().map_or(cell, Cell::Boolean)
            }
            (Kind::Boolean, &Cell::Real(value)) => Cell::Boolean(value >= 0.5),
            (Kind::Integer | Kind::Real, Cell::Text(text)) => match text.parse::<i128>() {
                // A stand-in has as many digits as the largest identifier, which may be too many.
                Ok(code) if self.format == "l" => Cell::Integer(code % (1 << 63)),
                Ok(code) if self.format == "L" => Cell::Integer(code % (1 << 64)),
                Ok(value) => Cell::Integer(value),
                Err(_) => text.parse().map_or(cell, Cell::real),
            },
            (Kind::Integer, &Cell::Real(value)) => Cell::Real(value.round()),
            _ => cell,
        }
    }
}
