//! Rows that are text.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use dgm_core::ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::{Data, Decimals, Error, MAX_CELLS, Notation, Result, Schema, Values};

/// What a row of text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TextMode {
    /// A line, which is an example of its own.
    Lines,
    /// A passage of any number of lines, which is one stream. A file is one passage.
    Whole,
}

impl FromStr for TextMode {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        match word {
            "lines" => Ok(Self::Lines),
            "whole" => Ok(Self::Whole),
            _ => Err("write `lines` or `whole`".into()),
        }
    }
}

/// The characters of some rows of text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    mode: TextMode,
    /// The rows one after another. A row that is a line has its `\n`.
    all: String,
    /// The byte at which each row ends.
    ends: Vec<u32>,
}

/// How much of some text is in another, by lines. Blank lines are not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Copies {
    /// How many lines the text has.
    pub lines: usize,
    /// How many of those equal a line of the other.
    pub copies: usize,
}

impl Text {
    /// What a row is.
    pub fn mode(&self) -> TextMode {
        self.mode
    }

    /// All the rows, one after another. A row that is a line ends in `\n`.
    pub fn as_str(&self) -> &str {
        &self.all
    }

    /// The bytes of [`as_str`](Self::as_str) that are the row at `index`.
    pub fn span(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
            ..self.ends[index] as usize
    }

    /// The row at `index`: a line without its end, or a passage.
    pub fn row(&self, index: usize) -> &str {
        let row = &self.all[self.span(index)];
        &row[..row.len() - usize::from(self.mode == TextMode::Lines)]
    }

    /// Each [`row`](Self::row).
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.ends.len()).map(|index| self.row(index))
    }

    /// Each line of each row, with its `\n` if it has one.
    pub fn lines(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.ends.len()).flat_map(|index| self.all[self.span(index)].split_inclusive('\n'))
    }

    /// How many characters there are, the ends of lines included.
    pub fn characters(&self) -> usize {
        self.all.chars().count()
    }

    /// How many of these lines, such as a model's samples, are lines of `training`.
    pub fn copies_of(&self, training: &Self) -> Copies {
        let (mut counts, mut lines) = (HashMap::new(), 0);
        for line in self.lines().filter(|line| !line.trim().is_empty()) {
            *counts.entry(line.trim_end_matches('\n')).or_insert(0) += 1;
            lines += 1;
        }
        let found = training.lines().filter_map(|line| counts.remove(line.trim_end_matches('\n')));
        Copies { lines, copies: found.sum() }
    }

    /// Writes the rows as plain text, each ending in a newline, with a blank line between passages.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        for index in 0..self.ends.len() {
            let row = &self.all[self.span(index)];
            let gap = if index > 0 && self.mode == TextMode::Whole { "\n" } else { "" };
            write!(out, "{gap}{row}{}", if row.ends_with('\n') { "" } else { "\n" })?;
        }
        out.flush()
    }

    pub(crate) fn select(&self, indices: &[usize]) -> Self {
        let mut text = Self { mode: self.mode, all: String::new(), ends: Vec::new() };
        for &index in indices {
            text.all += &self.all[self.span(index)];
            text.ends.push(u32::try_from(text.all.len()).expect("a selection of under 4 GB"));
        }
        text
    }
}

pub(crate) fn too_long() -> String {
    format!("it has over {} MB of text, which is the limit", MAX_CELLS >> 20)
}

impl Data {
    /// Rows of text: lines, which must hold no `\n`, or passages. `source` is what messages call them.
    ///
    /// ```
    /// use dgm_data::{Data, TextMode};
    ///
    /// let names = Data::from_text("names", TextMode::Lines, ["Ada", "Zoë"])?;
    /// assert_eq!((names.rows(), names.text().unwrap().characters()), (2, 8));
    /// # Ok::<(), dgm_data::Error>(())
    /// ```
    pub fn from_text(
        source: &str,
        mode: TextMode,
        rows: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self> {
        let (mut all, mut ends) = (String::new(), Vec::new());
        for row in rows {
            if mode == TextMode::Lines && row.as_ref().contains('\n') {
                return Err(Error::new(source, format!("row {} is several lines", ends.len() + 1)));
            }
            all += row.as_ref();
            all.extend((mode == TextMode::Lines).then_some('\n'));
            if all.len() > MAX_CELLS {
                return Err(Error::new(source, too_long()));
            }
            ends.push(all.len() as u32);
        }
        Ok(Self::of_text(source, mode, all, ends))
    }

    /// The rows have one column, `text`, which stands for their characters and has no values.
    pub(crate) fn of_text(source: &str, mode: TextMode, all: String, ends: Vec<u32>) -> Self {
        let plain = Schema::plain(1, Decimals::Any).named(&["text"]);
        let schema = Schema { columns: vec![Notation::Ignored.into()], text: Some(mode), ..plain };
        let values = Values::Bytes(Array2::zeros((ends.len(), 1)).into());
        Self {
            text: Some(Arc::new(Text { mode, all, ends })),
            ..Self::unchecked(source, schema, values)
        }
    }

    /// The characters, if the rows are text.
    pub fn text(&self) -> Option<&Text> {
        self.text.as_deref()
    }
}
