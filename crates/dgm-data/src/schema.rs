//! What rows look like, apart from their values.

use dgm_core::ImageShape;
use serde::{Deserialize, Serialize};

/// How a column's numbers are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decimals {
    /// Always with this many decimal places.
    Exactly(u8),
    /// With at most this many, and no trailing zeros.
    UpTo(u8),
    /// With as many as the number needs.
    Any,
}

impl Decimals {
    /// The style that covers both.
    pub(crate) fn merge(self, other: Self) -> Self {
        match (self.places(), other.places()) {
            _ if self == other => self,
            (Some(a), Some(b)) => Self::UpTo(a.max(b)),
            _ => Self::Any,
        }
    }

    /// The most decimal places, if there is a limit.
    pub fn places(self) -> Option<u8> {
        match self {
            Self::Exactly(places) | Self::UpTo(places) => Some(places),
            Self::Any => None,
        }
    }

    /// The nearest number that this style can write.
    pub fn round(self, value: f64) -> f64 {
        let Some(places) = self.places() else { return value };
        let scale = 10_f64.powi(places.into());
        // Adding zero turns −0 into 0.
        Some((value * scale).round() / scale + 0.0)
            .filter(|rounded| rounded.is_finite())
            .unwrap_or(value)
    }
}

/// The columns of some rows, and how they were written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schema {
    /// The header, if there was one.
    pub names: Option<Vec<String>>,
    /// One for each column.
    pub decimals: Vec<Decimals>,
    /// What separates cells in text.
    pub separator: char,
    /// Whether text has a comma for the decimal point.
    pub decimal_comma: bool,
    /// The shape of the image that each row is, if it is one.
    pub image: Option<ImageShape>,
    /// For sound, the samples in a second. Each row is then one sample, as a μ-law level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample_rate: Option<u32>,
    /// The column of the file that held the labels. It is not one of the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_column: Option<LabelColumn>,
}

/// Where a table has its labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabelColumn {
    /// How many columns come before it.
    pub place: usize,
    /// Its header.
    pub name: String,
}

impl LabelColumn {
    /// Whether this is its name, ignoring case and surrounding spaces.
    pub fn is_named(&self, name: &str) -> bool {
        same_name(&self.name) == same_name(name)
    }
}

/// What is left of a name once case and surrounding spaces are set aside.
pub(crate) fn same_name(name: &str) -> String {
    name.trim().to_lowercase()
}

impl Schema {
    /// `width` unnamed columns in one style, separated by commas.
    pub fn plain(width: usize, decimals: Decimals) -> Self {
        Self {
            names: None,
            decimals: vec![decimals; width],
            separator: ',',
            decimal_comma: false,
            image: None,
            sample_rate: None,
            label_column: None,
        }
    }

    /// The same, with a header.
    #[must_use]
    pub fn named(self, names: &[&str]) -> Self {
        assert_eq!(names.len(), self.width(), "a name for each column");
        Self { names: Some(names.iter().map(|&name| name.into()).collect()), ..self }
    }

    /// How many columns there are.
    pub fn width(&self) -> usize {
        self.decimals.len()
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
