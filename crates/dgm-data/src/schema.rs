//! What rows look like, apart from their values.

use dgm_core::ImageShape;
use serde::{Deserialize, Serialize};

use crate::notation::{Gaps, number, plain_words};
use crate::{DatePattern, Decimals, DurationStyle, Identity, Notation, StandIn, Stored, TextMode};

/// So many of a category's values are listed in a message.
const LISTED: usize = 50;

/// How one column is written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its values.
    #[serde(rename = "as")]
    pub notation: Notation,
    /// Its gaps.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub gap: String,
    /// If it is an identifier, what is known of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// Its type, if it came with one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored: Option<Stored>,
}

impl From<Notation> for Column {
    fn from(notation: Notation) -> Self {
        Self { notation, gap: String::new(), identity: None, stored: None }
    }
}

/// The columns of some rows, and how they were written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schema {
    /// The header, if there was one.
    pub names: Option<Vec<String>>,
    /// How each is written.
    pub columns: Vec<Column>,
    #[serde(default, skip_serializing_if = "Gaps::is_usual")]
    pub(crate) gaps: Gaps,
    /// What separates cells in text.
    pub separator: char,
    /// Whether text has a comma for the decimal point.
    pub decimal_comma: bool,
    /// The shape of the image that each row is, if it is one.
    pub image: Option<ImageShape>,
    /// Whether images are resized and centre-cropped to that shape as they are read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resized: bool,
    /// For images of more than 8 bits, the value that became 255.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub white: Option<u16>,
    /// For audio, the samples in a second. Each row is then one sample, as a μ-law level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample_rate: Option<u32>,
    /// For text, what a row is. The one column then stands for its [characters](crate::Data::text).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<TextMode>,
    /// The column of the file that held the labels. It is not one of the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_column: Option<LabelColumn>,
    /// Whether the cells came with types, so that none of their text was a formula.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) typed: bool,
    /// What held the rows, in the words of the [program that gave them](crate::Data::with_container).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
}

/// Where a table has its labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabelColumn {
    /// How many columns come before it.
    pub place: usize,
    /// Its header.
    pub name: String,
    /// Its type, if it came with one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored: Option<Stored>,
}

impl LabelColumn {
    /// The column of this `name`, after `place` others.
    pub fn new(place: usize, name: &str) -> Self {
        Self { place, name: name.into(), stored: None }
    }

    /// Whether this is its name, ignoring case and surrounding spaces.
    pub fn is_named(&self, name: &str) -> bool {
        same_name(&self.name) == same_name(name)
    }
}

/// What is left of a name once case and spacing are set aside. An underscore is a space.
pub(crate) fn same_name(name: &str) -> String {
    plain_words(&name.replace('_', " ")).to_lowercase()
}

impl Schema {
    /// `width` unnamed columns in one style, separated by commas.
    pub fn plain(width: usize, decimals: Decimals) -> Self {
        Self {
            names: None,
            columns: vec![Notation::from(decimals).into(); width],
            gaps: Gaps::default(),
            separator: ',',
            decimal_comma: false,
            image: None,
            resized: false,
            white: None,
            sample_rate: None,
            text: None,
            label_column: None,
            typed: false,
            container: None,
        }
    }

    /// The same, with a header.
    #[must_use]
    pub fn named(self, names: &[&str]) -> Self {
        assert_eq!(names.len(), self.width(), "a name for each column");
        Self { names: Some(names.iter().map(|&name| name.into()).collect()), ..self }
    }

    /// The columns at `places`, as those of a plain table.
    #[must_use]
    pub fn select(&self, places: &[usize]) -> Self {
        Self {
            names: self
                .names
                .as_ref()
                .map(|names| places.iter().map(|&place| names[place].clone()).collect()),
            columns: places.iter().map(|&place| self.columns[place].clone()).collect(),
            image: None,
            ..self.clone()
        }
    }

    /// How many columns there are.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Whether every column is of numbers.
    pub fn is_numeric(&self) -> bool {
        self.columns.iter().all(|column| matches!(column.notation, Notation::Number(_)))
    }

    /// The header of the column at `index` or, if there is none, its number from 1.
    pub fn name(&self, index: usize) -> String {
        self.names.as_ref().map_or((index + 1).to_string(), |names| names[index].clone())
    }

    /// The cell that stands for `value` in the column at `index`.
    pub fn spell(&self, index: usize, value: f64) -> String {
        match &self.columns[index] {
            column if value.is_nan() => column.gap.clone(),
            Column { notation: Notation::Id, identity, .. } if value > 0.0 => identity
                .as_ref()
                .map_or(&StandIn::Numbered, |identity| &identity.stand_in)
                .spell(value),
            column => column.notation.spell(value, self.decimal_comma),
        }
    }

    /// The same for that cell of a whole `row`, whose site may decide a time's offset from UTC.
    pub fn spell_in(&self, index: usize, row: &[f64]) -> String {
        match &self.columns[index].notation {
            Notation::Date(pattern) if !row[index].is_nan() => {
                pattern.spell_at(row[index], self.site_in(pattern, row))
            }
            _ => self.spell(index, row[index]),
        }
    }

    /// The level, in `row`, of the category that the offsets of `pattern` go by.
    pub(crate) fn site_in(&self, pattern: &DatePattern, row: &[f64]) -> Option<usize> {
        row.get(self.site_column(pattern)?)
            .filter(|level| !level.is_nan())
            .map(|&level| level as usize)
    }

    /// The place of that category.
    pub(crate) fn site_column(&self, pattern: &DatePattern) -> Option<usize> {
        let (name, _) = pattern.offsets.sites.as_ref()?;
        match &self.names {
            Some(names) => names.iter().position(|own| own == name),
            None => self.find(name).ok(),
        }
    }

    /// The value that `text` stands for in the column at `index`, or else the reason why there is none.
    pub fn parse(&self, index: usize, text: &str) -> Result<f64, String> {
        let (column, text) = (self.describe_column(index), text.trim());
        match &self.columns[index].notation {
            Notation::Number(_) => number::parse(text, false)
                .filter(|number| number.group.is_none())
                .or_else(|| number::parse_either(text, self.decimal_comma))
                .map(|number| number.value)
                .ok_or_else(|| format!("{column} must be a number, not `{text}`")),
            Notation::Date(pattern) => (pattern
                .parse(text)
                .or_else(|| DatePattern::of("%Y-%m-%d").parse(text)))
            .ok_or_else(|| {
                format!("{column} must be a date such as {}, not `{text}`", pattern.spell(1.7e9))
            }),
            Notation::Duration(style) => {
                DurationStyle::parse(text).map(|(seconds, _)| seconds).ok_or_else(|| {
                    format!(
                        "{column} must be a length of time such as {}, not `{text}`",
                        style.spell(5400.0)
                    )
                })
            }
            Notation::Category(levels) => {
                levels.find(text).map(|level| level as f64).ok_or_else(|| {
                    let more = if levels.names.len() > LISTED { " and more" } else { "" };
                    let known = levels.names[..levels.names.len().min(LISTED)].join(", ");
                    let unless =
                        if levels.pooled { ", or was too seldom for it to be kept" } else { "" };
                    format!("{column} was never `{text}`{unless}; its values are {known}{more}")
                })
            }
            Notation::Id | Notation::Ignored => Err(format!("{column} is not modelled")),
        }
    }

    /// The place of the column called `name`, ignoring case and surrounding spaces, or else the reason
    /// why there is none. Without a header, a column's name is its number, from 1.
    pub fn find(&self, name: &str) -> Result<usize, String> {
        let Some(names) = &self.names else {
            let number =
                name.trim().parse().ok().filter(|number| (1..=self.width()).contains(number));
            let problem = || {
                format!(
                    "it has no header, so name a column by its number, from 1 to {}, and not `{name}`",
                    self.width()
                )
            };
            return number.map(|number: usize| number - 1).ok_or_else(problem);
        };
        match Vec::from_iter(
            (0..names.len()).filter(|&place| same_name(&names[place]) == same_name(name)),
        )[..]
        {
            [place] => Ok(place),
            [] => Err(format!("it has no column `{name}`; its columns are {}", names.join(", "))),
            _ => Err(format!("several columns are named `{name}`; rename all but one")),
        }
    }

    /// How a message refers to the column at `index`.
    pub fn describe_column(&self, index: usize) -> String {
        match self.names.as_ref().and_then(|names| names.get(index)).filter(|name| !name.is_empty())
        {
            Some(name) => format!("column `{name}`"),
            None => format!("column {}", index + 1),
        }
    }
}
