//! What was understood of each column.

use serde::Serialize;

use crate::{ColumnType, Data, DatePattern, Notation, Text};

/// So many of a category's commonest values are listed.
const LISTED: usize = 5;

/// A column's name, type, gaps and typical values.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ColumnSummary {
    /// Its header, or its number if there is none.
    pub name: String,
    /// What it holds.
    #[serde(rename = "type")]
    pub kind: ColumnType,
    /// How many gaps it has.
    pub missing: usize,
    /// The range of its values, or the commonest of them, in words.
    pub values: String,
}

impl Data {
    /// What each column holds.
    pub fn summary(&self) -> Vec<ColumnSummary> {
        (0..self.width()).map(|index| self.summary_of(index)).collect()
    }

    /// What column `index` holds.
    pub fn column_type(&self, index: usize) -> ColumnType {
        let mut values = self.column(index);
        values.retain(|value| !value.is_nan());
        match &self.schema.columns[index].notation {
            _ if self.text.is_some() => ColumnType::Text,
            Notation::Id => ColumnType::Id,
            Notation::Ignored => ColumnType::Ignore,
            _ if values.iter().all(|&value| value == values[0]) => ColumnType::Constant,
            Notation::Category(_) => ColumnType::Category,
            Notation::Date(pattern) => ColumnType::Date(Some(pattern.clone())),
            Notation::Duration(_) => ColumnType::Duration,
            Notation::Number(style)
                if style.continuous || values.iter().any(|value| value.fract() != 0.0) =>
            {
                ColumnType::Real
            }
            Notation::Number(_) if values.iter().all(|value| [0.0, 1.0].contains(value)) => {
                ColumnType::Binary
            }
            Notation::Number(_) => ColumnType::Integer,
        }
    }

    fn summary_of(&self, index: usize) -> ColumnSummary {
        let mut present = self.column(index);
        present.retain(|value| !value.is_nan());
        let spell = |value: f64| match &self.schema.columns[index].notation {
            // The century is part of what was understood.
            Notation::Date(pattern) if pattern.has_any("y") => {
                DatePattern::of(pattern.as_str().replace("%y", "%Y")).spell(value)
            }
            _ => crate::read::shown(&self.schema.spell(index, value)),
        };
        let values = match &self.schema.columns[index].notation {
            _ if self.text.is_some() => {
                format!("{} characters", self.text().map_or(0, Text::characters))
            }
            _ if present.is_empty() => "empty".into(),
            Notation::Id | Notation::Ignored => "not modelled".into(),
            Notation::Category(levels) => {
                let mut counts =
                    Vec::from_iter((0..levels.names.len()).map(|level| (0_isize, level)));
                present.iter().for_each(|&level| counts[level as usize].0 -= 1);
                counts.retain(|&(count, _)| count != 0);
                counts.sort_unstable();
                let listed = Vec::from_iter(
                    counts.iter().take(LISTED).map(|&(_, level)| spell(level as f64)),
                )
                .join(", ");
                if counts.len() > LISTED {
                    format!("{listed} and {} more", counts.len() - LISTED)
                } else {
                    listed
                }
            }
            _ => match [f64::min, f64::max]
                .map(|pick| present.iter().copied().fold(present[0], pick))
            {
                [low, high] if low == high => spell(low),
                [low, high] => format!("{} to {}", spell(low), spell(high)),
            },
        };
        ColumnSummary {
            name: self.schema.name(index),
            kind: self.column_type(index),
            missing: self.rows() - present.len(),
            values,
        }
    }
}
