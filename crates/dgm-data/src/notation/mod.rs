//! What a column holds, and how its cells are written.

mod calendar;
pub(crate) mod date;
mod duration;
mod gaps;
mod levels;
pub(crate) mod number;
mod offsets;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

pub use calendar::Field;
pub use date::DatePattern;
pub use duration::DurationStyle;
pub(crate) use gaps::Gaps;
pub(crate) use levels::{LevelIndex, key as level_key};
pub use levels::{Levels, MAX_LEVELS, OTHER};
pub use number::{Decimals, NumberStyle};
pub(crate) use offsets::Offsets;

/// How a column's cells stand for numbers. A gap is NaN in all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notation {
    /// The number itself.
    Number(NumberStyle),
    /// The place of the cell's text among the levels.
    Category(Levels),
    /// Seconds since 1970 began, in UTC.
    Date(DatePattern),
    /// Seconds.
    Duration(DurationStyle),
    /// An identifier. It is never kept: a cell that was read is 0, and is written as nothing. A number
    /// from 1 up is that of a [`StandIn`](crate::StandIn).
    Id,
    /// Text that the user has asked to pass over.
    Ignored,
}

impl Notation {
    /// Whether its cells' values are kept.
    pub fn has_values(&self) -> bool {
        !matches!(self, Self::Id | Self::Ignored)
    }

    /// The nearest value that it can write.
    pub fn round(&self, value: f64) -> f64 {
        match self {
            Self::Number(style) => style.decimals.round(value),
            Self::Date(pattern) => pattern.round(value),
            Self::Duration(style) => style.round(value),
            _ => value.round(),
        }
    }

    pub(crate) fn spell(&self, value: f64, decimal_comma: bool) -> String {
        match self {
            Self::Number(style) => style.spell(value, decimal_comma),
            Self::Category(levels) => levels.names.get(value as usize).cloned().unwrap_or_default(),
            Self::Date(pattern) => pattern.spell(value),
            Self::Duration(style) => style.spell(value),
            Self::Id | Self::Ignored => String::new(),
        }
    }
}

impl From<Decimals> for Notation {
    fn from(decimals: Decimals) -> Self {
        Self::Number(NumberStyle { decimals, ..NumberStyle::default() })
    }
}

/// The type that a column is found to have, or is told to have.
#[derive(Clone, Debug, PartialEq)]
pub enum ColumnType {
    /// Numbers, taken as continuous even if they are whole.
    Real,
    /// Whole numbers.
    Integer,
    /// Text from a list. If it is asked for, letter case tells its values apart.
    Category,
    /// Dates or times of day, in this pattern or else in the one that they show.
    Date(Option<DatePattern>),
    /// Lengths of time.
    Duration,
    /// An identifier.
    Id,
    /// To be passed over.
    Ignore,
    /// Only 0 and 1. It is reported, and cannot be asked for.
    Binary,
    /// One value, or none at all. Likewise.
    Constant,
    /// The characters of rows that were read as text. Likewise.
    Text,
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(pattern) = text.trim().strip_prefix("date:") {
            return Ok(Self::Date(Some(DatePattern::new(pattern)?)));
        }
        let types = [
            Self::Real,
            Self::Integer,
            Self::Category,
            Self::Date(None),
            Self::Duration,
            Self::Id,
            Self::Ignore,
        ];
        types.into_iter().find(|known| text.trim().eq_ignore_ascii_case(&known.to_string())).ok_or_else(|| {
            "a type is real, integer, category, date, duration, id or ignore; or date:PATTERN, as in date:%d/%m/%Y".into()
        })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Real => "real",
            Self::Integer => "integer",
            Self::Category => "category",
            Self::Date(_) => "date",
            Self::Duration => "duration",
            Self::Id => "id",
            Self::Ignore => "ignore",
            Self::Binary => "binary",
            Self::Constant => "constant",
            Self::Text => "text",
        })
    }
}

impl Serialize for ColumnType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Whether a spreadsheet would take the cell for a formula.
pub(crate) fn is_formula(cell: &str) -> bool {
    cell.starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// `text` with single spaces, and with each accented letter in the one form of the two that Unicode has for it.
pub(crate) fn plain_words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").nfc().collect()
}
