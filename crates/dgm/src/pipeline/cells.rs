//! What the data's cells are, and how a model takes them.

use dgm_core::Support;
use dgm_data::{Data, Notation, People, Schema};
use serde::{Deserialize, Serialize};

use super::columns::Column;
use super::ranks::Ranks;
use super::{Modelled, Roles};
use crate::Result;
use crate::catalogue::{self, DataKind, Entry, Needs};

/// How a model takes cells that are levels: bits, or the grey levels of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Intake {
    /// It takes bits and nothing else.
    Bits,
    /// Bits as they are, and other levels as [`Stretched`](Self::Stretched). It takes no other numbers
    /// but those from 0 to 1.
    Shares,
    /// Bits as they are, other levels as [`Stretched`](Self::Stretched), and any other numbers as reals.
    Soft,
    /// It takes whole numbers from 0 up, and nothing else.
    Counts,
    /// As real numbers like any others.
    Reals,
    /// As they are.
    Any,
    /// As (level + u) / levels, with u uniform, so that its density bounds their probability.
    Dequantised,
    /// As level / (levels − 1).
    Stretched,
    /// It takes a table as it is, with its categories and gaps.
    Table,
}

impl Intake {
    /// What the model sees of cells that have this many levels.
    pub fn of_levels(self, levels: usize) -> Support {
        match self {
            Self::Bits | Self::Any => Support::Levels(levels),
            Self::Shares | Self::Soft if levels == 2 => Support::BINARY,
            Self::Counts => Support::Counts,
            Self::Reals | Self::Table => Support::Real,
            Self::Shares | Self::Soft | Self::Dequantised | Self::Stretched => Support::Unit,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Cells {
    /// Whole numbers below this.
    Levels(usize),
    /// Numbers from 0 to `white`, which stand for the probability of a bit.
    Binarized { white: f64 },
    /// Numbers that the model takes as they are.
    Within(Support),
    /// Real numbers, each column on its own scale.
    Reals(Vec<Column>),
    /// Any cells, for a model that takes them as they are.
    Table(Modelled),
    /// Any cells, for any other model of rows.
    Ranks(Ranks),
}

impl Cells {
    pub fn learn(
        data: &Data,
        people: &People,
        schema: &Schema,
        entry: &Entry,
        roles: &Roles,
    ) -> Result<Self> {
        let (name, binarize) = (entry.name, roles.binarize);
        if entry.intake == Intake::Table && !binarize {
            return Ok(Self::Table(Modelled::learn(data)?));
        }
        if entry.data.contains(&DataKind::Table)
            && !binarize
            && (roles.by_ranks || !data.is_plain())
        {
            return Ok(Self::Ranks(Ranks::learn(
                data,
                people,
                matches!(entry.intake, Intake::Bits | Intake::Shares),
            )?));
        }
        check_plain(
            data,
            &format!(
                "`{name}`{} takes only numbers, with no gaps",
                if binarize { " with --binarize" } else { "" }
            ),
        )?;
        let refuse = |support, advice: String| {
            check_cells(data, |value| Support::holds(support, value), &advice)
        };
        Ok(match (data.grey_levels(), entry.intake) {
            _ if data.clips().is_some() => Self::Levels(256),
            (_, Intake::Counts | Intake::Reals | Intake::Table) if binarize => {
                return Err(data
                    .error(format!(
                        "`{name}` does not take bits; leave out --binarize, or use `rbm`"
                    ))
                    .into());
            }
            (_, Intake::Counts) => {
                refuse(
                    Support::Counts,
                    format!("`{name}` takes counts, which are whole numbers from 0 up"),
                )?;
                Self::Within(Support::Counts)
            }
            (_, Intake::Reals) => Self::Reals(Column::learn_jointly(data, people)?),
            (Some(2), _) => Self::Levels(2),
            (levels, _) if binarize => {
                Self::Binarized { white: levels.map_or(1.0, |levels| (levels - 1) as f64) }
            }
            (_, Intake::Bits) => {
                let others = catalogue::names(|entry| {
                    entry.labels == catalogue::LabelUse::None
                        && entry.intake == Intake::Any
                        && entry.needs == Needs::Rows
                })
                .join(", ");
                refuse(
                    Support::BINARY,
                    format!(
                        "`{name}` takes only 0 and 1; use --binarize for grey levels, or one of {others}"
                    ),
                )?;
                Self::Levels(2)
            }
            (Some(levels), _) if schema.image.is_some() => Self::Levels(levels),
            (_, Intake::Shares) => {
                refuse(
                    Support::Unit,
                    format!(
                        "`{name}` takes numbers from 0 to 1, or images of bytes; rescale the rows, or give --shape"
                    ),
                )?;
                Self::Within(Support::Unit)
            }
            _ if entry.needs == Needs::Images => {
                refuse(
                    Support::Levels(256),
                    format!(
                        "`{name}` takes whole numbers from 0 to 255; use --binarize for numbers from 0 to 1, or `made`"
                    ),
                )?;
                Self::Levels(256)
            }
            _ => Self::Reals(Column::learn_jointly(data, people)?),
        })
    }

    /// How many levels the model's cells stand for, if they are levels.
    pub fn levels(&self) -> Option<usize> {
        match self {
            Self::Levels(levels) => Some(*levels),
            Self::Binarized { .. } => Some(2),
            _ => None,
        }
    }

    /// Whether they can be those of rows of `width`. They can, unless their file was damaged.
    pub fn fit(&self, width: usize) -> bool {
        match self {
            Self::Levels(levels) => (2..=256).contains(levels),
            Self::Table(modelled) => modelled.fit(width),
            Self::Ranks(ranks) => ranks.fit(width),
            Self::Binarized { white } => *white > 0.0,
            Self::Within(support) => matches!(support, Support::Counts | Support::Unit),
            Self::Reals(columns) => {
                let is_sound = |(index, column): (usize, &Column)| {
                    column.copy_of.is_none_or(|(original, _)| {
                        original < index && columns[original].is_modelled()
                    })
                };
                columns.len() == width && columns.iter().enumerate().all(is_sound)
            }
        }
    }

    /// Fails at the first cell of `data` that is not of this kind.
    pub fn check(&self, data: &Data) -> Result<()> {
        if matches!(self, Self::Table(_) | Self::Ranks(_)) {
            return Ok(());
        }
        check_plain(data, "the model was fitted on rows with no gaps")?;
        let ([low, high], whole) = (data.range(), data.grey_levels().is_some());
        let require = |support: Support| {
            check_cells(
                data,
                |value| support.holds(value),
                &format!("the model was fitted on {support}"),
            )
        };
        match *self {
            Self::Levels(levels) if !whole || high >= levels as f64 => {
                require(Support::Levels(levels))
            }
            Self::Within(support) if !whole || !support.holds(high) => require(support),
            Self::Binarized { white } if low < 0.0 || high > white || (white > 1.0 && !whole) => {
                let advice = match white > 1.0 {
                    true => format!("the model binarizes whole numbers from 0 to {white}"),
                    false => "--binarize takes numbers from 0 to 1, or bytes in training and afterwards alike".into(),
                };
                check_cells(
                    data,
                    |value| {
                        (0.0..=white).contains(&value) && (white == 1.0 || value.fract() == 0.0)
                    },
                    &advice,
                )
            }
            _ => Ok(()),
        }
    }
}

/// Fails at the first gap, or column that is not of numbers.
fn check_plain(data: &Data, reason: &str) -> Result<()> {
    let schema = data.schema();
    let text =
        schema.columns.iter().position(|column| !matches!(column.notation, Notation::Number(_)));
    let fault = match (text, data.first_gap()) {
        (Some(place), _) => {
            format!("{} is of the type {}", schema.describe_column(place), data.column_type(place))
        }
        (_, Some((row, place))) => {
            format!("{}, {} is empty", data.describe_row(row), schema.describe_column(place))
        }
        _ => return Ok(()),
    };
    Err(data.error(format!("{fault}, but {reason}; `table` takes any table")).into())
}

/// Fails at the first cell that is not `allowed`.
pub(super) fn check_cells(data: &Data, allowed: impl Fn(f64) -> bool, advice: &str) -> Result<()> {
    let mut row = vec![0.0; data.width()];
    for index in 0..data.rows() {
        data.copy_row(index, &mut row);
        if let Some(column) = row.iter().position(|&value| !allowed(value)) {
            let place =
                format!("{}, {}", data.describe_row(index), data.schema().describe_column(column));
            return Err(data.error(format!("{place} is {}, but {advice}", row[column])).into());
        }
    }
    Ok(())
}
