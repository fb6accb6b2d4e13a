//! The values of a category.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{is_formula, plain_words};

/// The most values that a category may have. Text with more is taken for an identifier.
pub const MAX_LEVELS: usize = 10_000;

/// The values of a category, in the order in which they were first seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Levels {
    /// Each in its commonest spelling.
    pub names: Vec<String>,
    /// Whether letter case tells them apart.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// Whether they include codes of two capitals, so that `NA` may be one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub codes: bool,
}

impl Levels {
    /// These values.
    pub fn new(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// What is left of a cell once spacing and case are set aside, and the `.0` that some programs
    /// give whole numbers in a column with gaps.
    fn key(&self, cell: &str) -> String {
        let whole = cell.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok());
        let words = plain_words(whole.unwrap_or(cell));
        if self.exact { words } else { words.to_lowercase() }
    }

    /// The place of the level that `text` spells.
    pub fn find(&self, text: &str) -> Option<usize> {
        let key = self.key(text.trim());
        self.names.iter().position(|name| self.key(name) == key)
    }
}

/// Numbers the cells of a category, adding to its levels as new ones come.
pub(crate) struct LevelIndex {
    levels: Levels,
    /// How many levels there were at first. They keep their spelling.
    settled: usize,
    by_key: HashMap<String, usize>,
    /// Each spelling's level and count.
    by_spelling: HashMap<String, (usize, usize)>,
}

impl LevelIndex {
    pub fn new(levels: Levels) -> Self {
        let by_key = levels
            .names
            .iter()
            .enumerate()
            .map(|(level, name)| (levels.key(name), level))
            .collect();
        Self { settled: levels.names.len(), levels, by_key, by_spelling: HashMap::new() }
    }

    pub fn has_codes(&self) -> bool {
        self.levels.codes
    }

    pub fn knows(&self, cell: &str) -> bool {
        self.by_spelling.contains_key(cell) || self.by_key.contains_key(&self.levels.key(cell))
    }

    pub fn added(&self) -> usize {
        self.levels.names.len() - self.settled
    }

    /// The level of `cell`, which is `raw` once trimmed.
    pub fn level(&mut self, cell: &str, raw: &str) -> usize {
        // A space may be all that keeps text from being a formula.
        let spelling = if is_formula(cell) && raw.starts_with(' ') { raw.trim_end() } else { cell };
        if let Some((level, count)) = self.by_spelling.get_mut(spelling) {
            *count += 1;
            return *level;
        }
        let next = self.levels.names.len();
        let level = *self.by_key.entry(self.levels.key(cell)).or_insert(next);
        self.levels.names.extend((level == next).then(|| spelling.into()));
        self.by_spelling.insert(spelling.into(), (level, 1));
        level
    }

    pub fn finish(mut self) -> Levels {
        let mut spellings = Vec::from_iter(
            self.by_spelling.into_iter().filter(|(_, (level, _))| *level >= self.settled),
        );
        spellings.sort_by(|(a, (_, of_a)), (b, (_, of_b))| (of_a, b).cmp(&(of_b, a)));
        spellings
            .into_iter()
            .for_each(|(spelling, (level, _))| self.levels.names[level] = spelling);
        self.levels
    }
}
