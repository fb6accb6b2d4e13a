//! Noticing a last row that holds a table's totals.

use super::Problem;
use super::csv::Line;
use crate::{Notation, Schema};

const WORDS: [&str; 5] = ["total", "total:", "totals", "grand total", "sum"];

/// Watches the first cell of each row.
pub struct Totals {
    /// Those that are no level of a category in the training rows.
    words: Vec<&'static str>,
    rows: usize,
    /// How many rows begin with one, and the row and the line of the last of them.
    count: usize,
    last: (usize, u64),
}

impl Totals {
    pub fn new(like: Option<&Schema>) -> Self {
        let levels =
            like.iter().flat_map(|like| &like.columns).flat_map(|column| match &column.notation {
                Notation::Category(levels) => &levels.names[..],
                _ => &[],
            });
        let is_level = |word: &str| levels.clone().any(|level| level.eq_ignore_ascii_case(word));
        let words = WORDS.into_iter().filter(|word| !is_level(word)).collect();
        Self { words, rows: 0, count: 0, last: (0, 0) }
    }

    pub fn push(&mut self, line: &Line) {
        self.rows += 1;
        let is_word = |cell: &str| self.words.iter().any(|word| cell.eq_ignore_ascii_case(word));
        if line.cells().next().is_some_and(is_word) {
            (self.count, self.last) = (self.count + 1, (self.rows, line.number));
        }
    }

    /// Fails if the last of three or more rows is the only one that begins with such a word.
    pub fn finish(&self) -> Result<(), Problem> {
        match self.last {
            (row @ 3.., line) if row == self.rows && self.count == 1 => {
                Err(format!("line {line} looks like a total, and not a row of data; remove it")
                    .into())
            }
            _ => Ok(()),
        }
    }
}
