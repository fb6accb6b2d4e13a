//! What marks a missing value.

use serde::{Deserialize, Serialize};

const USUAL: [&str; 12] =
    ["?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "–", "—"];
/// Among text, these are as likely to be values.
const WORDS: [&str; 5] = ["nat", "none", "-", "–", "—"];

/// Which cells of a file are gaps. An empty one always is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Gaps {
    /// The user's own marks, in place of the usual ones.
    pub named: Vec<String>,
    /// The usual marks that stand among numbers or dates, and so are gaps in every column.
    pub proven: Vec<String>,
}

fn is_one_of(cell: &str, marks: &[impl AsRef<str>]) -> bool {
    marks.iter().any(|mark| cell.eq_ignore_ascii_case(mark.as_ref()))
}

impl Gaps {
    pub fn is_usual(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a trimmed cell is a gap, in a column of numbers or dates.
    pub fn among_numbers(&self, cell: &str) -> bool {
        if self.named.is_empty() {
            return !cell.starts_with(|c: char| c.is_ascii_digit())
                && (cell.is_empty() || is_one_of(cell, &USUAL));
        }
        let is_same_number = |value: f64| self.named.iter().any(|mark| mark.parse() == Ok(value));
        cell.is_empty() || is_one_of(cell, &self.named) || cell.parse().is_ok_and(is_same_number)
    }

    /// The same in a column of text. Among `codes` such as those of countries, `NA` may be one.
    pub fn among_text(&self, cell: &str, codes: bool) -> bool {
        let may_be_value = || is_one_of(cell, &WORDS) || codes && cell.eq_ignore_ascii_case("na");
        self.among_numbers(cell)
            && (!self.named.is_empty() || is_one_of(cell, &self.proven) || !may_be_value())
    }

    pub fn prove(&mut self, mark: &str) {
        if !mark.is_empty() && self.named.is_empty() && !is_one_of(mark, &self.proven) {
            self.proven.push(mark.into());
        }
    }
}
