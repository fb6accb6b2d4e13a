//! The values of a category.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{is_formula, plain_words};

/// The most values that a category may have. Text with more is taken for an identifier.
pub const MAX_LEVELS: usize = 10_000;
/// What the values that are too rare to keep are pooled into.
pub const OTHER: &str = "(other)";

/// A spelling is a slip if it occurs less often than this, or if a word's commonest is so many times commoner.
const COMMON: usize = 5;
const STRAY: usize = 20;
/// In a symbol of up to so many letters, such as `mW`, case often has a meaning.
const SYMBOL: usize = 3;

/// The values of a category, in the order in which they were first seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Levels {
    /// Each in its commonest spelling.
    pub names: Vec<String>,
    /// Whether letter case always tells them apart.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// Whether `NA` is a value, as among codes, and not a gap.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub codes: bool,
    /// Whether the last is [`OTHER`], which stands for every value that is not listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pooled: bool,
    /// If they came as a categorical column, where each of the first stood among its categories.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ranks: Vec<usize>,
}

/// What is left of a cell once spacing is set aside, and the `.0` that some programs give whole numbers in a column
/// with gaps.
pub(crate) fn key(cell: &str) -> String {
    let whole = cell.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok());
    plain_words(whole.unwrap_or(cell))
}

impl Levels {
    /// These values.
    pub fn new(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The names, in the order of the categories that they came as.
    pub(crate) fn in_order(&self) -> impl Iterator<Item = &str> {
        let mut levels = Vec::from_iter(0..self.names.len());
        levels.sort_by_key(|&level| self.ranks.get(level).copied().unwrap_or(usize::MAX));
        levels.into_iter().map(|level| &*self.names[level])
    }

    /// The place of the level that `text` spells, in its own case if there is one.
    pub fn find(&self, text: &str) -> Option<usize> {
        let (own, keys) = (key(text.trim()), || self.names.iter().map(|name| key(name)));
        let in_any_case =
            || keys().position(|other| !self.exact && other.to_lowercase() == own.to_lowercase());
        keys().position(|other| other == own).or_else(in_any_case)
    }
}

/// Numbers the cells of a category, adding to its levels as new ones come.
pub(crate) struct LevelIndex {
    levels: Levels,
    /// How many levels there were at first. They keep their spelling, and take the cells that differ only in case.
    settled: usize,
    by_key: HashMap<String, usize>,
    by_lowercase: HashMap<String, usize>,
    /// Each spelling's level and count.
    by_spelling: HashMap<String, (usize, usize)>,
}

/// A category's levels, once stray spellings have joined common ones.
pub(crate) struct Merged {
    pub levels: Levels,
    /// The new number of each level.
    pub numbers: Vec<usize>,
    /// How many cells had a stray spelling.
    pub strays: usize,
}

impl LevelIndex {
    pub fn new(levels: Levels) -> Self {
        let keys = || levels.names.iter().enumerate().rev().map(|(level, name)| (key(name), level));
        let lowercase =
            keys().filter(|_| !levels.exact).map(|(key, level)| (key.to_lowercase(), level));
        let (by_key, by_lowercase) = (keys().collect(), lowercase.collect());
        Self {
            settled: levels.names.len(),
            levels,
            by_key,
            by_lowercase,
            by_spelling: HashMap::new(),
        }
    }

    pub fn has_codes(&self) -> bool {
        self.levels.codes
    }

    /// Whether a level has just this spelling.
    pub fn knows(&self, cell: &str) -> bool {
        self.by_spelling.contains_key(cell) || self.by_key.contains_key(&key(cell))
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
        let (own, next) = (key(cell), self.levels.names.len());
        let otherwise = self.by_lowercase.get(&own.to_lowercase()).copied().unwrap_or(next);
        let level = *self.by_key.entry(own).or_insert(otherwise);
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

    /// Like [`finish`](Self::finish), but a stray spelling joins the first common one that differs from it only in case.
    pub fn merge(self) -> Merged {
        let (mut counts, settled) = (vec![0; self.levels.names.len()], self.settled);
        self.by_spelling.values().for_each(|&(level, count)| counts[level] += count);
        let mut levels = self.finish();
        let mut words: HashMap<String, Vec<usize>> = HashMap::new();
        for (level, name) in levels.names.iter().enumerate().skip(settled).filter(|_| !levels.exact)
        {
            words.entry(key(name).to_lowercase()).or_default().push(level);
        }
        let common =
            |word: &&Vec<usize>| word.iter().filter(|&&level| counts[level] >= COMMON).count();
        let has_cased_symbols =
            words.iter().any(|(word, own)| word.chars().count() <= SYMBOL && common(&own) > 1);
        let (mut homes, mut strays) = (Vec::from_iter(0..counts.len()), 0);
        for (word, spellings) in &words {
            let top = *spellings
                .iter()
                .min_by_key(|&&level| (Reverse(counts[level]), &levels.names[level]))
                .expect("a spelling");
            let is_stray = |&&level: &&usize| {
                level != top
                    && match word.chars().count() <= SYMBOL {
                        true => counts[level] < if has_cased_symbols { 2 } else { COMMON },
                        false => counts[level] < COMMON || STRAY * counts[level] < counts[top],
                    }
            };
            let home = *spellings.iter().find(|level| !is_stray(level)).expect("the commonest");
            for &level in spellings.iter().filter(is_stray) {
                (homes[level], strays) = (home, strays + counts[level]);
            }
        }
        let (names, mut numbers) = (std::mem::take(&mut levels.names), vec![None; counts.len()]);
        let number = |&home: &usize| {
            *numbers[home].get_or_insert_with(|| {
                levels.names.push(names[home].clone());
                levels.names.len() - 1
            })
        };
        let numbers = homes.iter().map(number).collect();
        Merged { levels, numbers, strays }
    }
}
