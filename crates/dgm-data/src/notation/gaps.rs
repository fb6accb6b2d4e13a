//! What marks a missing value.

use serde::{Deserialize, Serialize};

/// Gaps among numbers and dates, in any case.
const AMONG_NUMBERS: [&str; 13] =
    ["?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "–", "—"];
/// Gaps among text too, in just these spellings: `Nan` is a province, and `Null` a surname.
const AMONG_TEXT: [&str; 10] =
    ["?", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "\\N"];

/// Which cells of a file are gaps. An empty one always is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Gaps {
    /// The user's own marks, in place of the usual ones.
    pub named: Vec<String>,
    /// Usual marks that are gaps in every column. Only model files of format 1 have any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    proven: Vec<String>,
}

fn is_one_of(cell: &str, marks: &[impl AsRef<str>]) -> bool {
    marks.iter().any(|mark| cell.eq_ignore_ascii_case(mark.as_ref()))
}

impl Gaps {
    pub fn is_usual(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the user has said that `value` marks a gap.
    pub fn names(&self, value: f64) -> bool {
        self.named.iter().any(|mark| mark.parse() == Ok(value))
    }

    /// Whether a trimmed cell is a gap, in a column of numbers or dates.
    pub fn among_numbers(&self, cell: &str) -> bool {
        if self.named.is_empty() {
            return !cell.starts_with(|c: char| c.is_ascii_digit())
                && (cell.is_empty() || is_one_of(cell, &AMONG_NUMBERS));
        }
        cell.is_empty()
            || is_one_of(cell, &self.named)
            || cell.parse().is_ok_and(|value| self.names(value))
    }

    /// The same in a column of text, in which `NA` is a value if it has `codes` such as those of countries.
    pub fn among_text(&self, cell: &str, codes: bool) -> bool {
        let is_mark = || match self.named.is_empty() {
            true => {
                AMONG_TEXT.contains(&cell)
                    || cell == "NA" && !codes
                    || is_one_of(cell, &self.proven)
            }
            // Case is all that tells sodium from `NA`.
            false => {
                cell.len() > 2
                    || self.named.iter().any(|mark| mark == cell)
                    || cell.parse::<f64>().is_ok()
            }
        };
        cell.is_empty() || self.among_numbers(cell) && is_mark()
    }
}
