//! The rows that the trainer is handed.

use std::any::Any;

use dgm_ar::{Table, TableRows};
use dgm_core::{Dataset, Subset};

use super::{Encoded, Gathered};
use crate::Result;
use crate::catalogue::AnyModel;

/// A `table` validates on at most this many of the rows that its members hold out.
const HELD_OUT: usize = 4000;

/// To train on, and perhaps to validate on.
pub(crate) enum Rows<'a> {
    Encoded(&'a Encoded<'a>, Option<&'a Encoded<'a>>),
    /// A `table` codes them itself.
    Table {
        train: TableRows<'a>,
        valid: Option<TableRows<'a>>,
        held_out: Vec<usize>,
    },
}

impl<'a> Rows<'a> {
    /// `columns` are those of the training rows and of any others that a `table` takes.
    pub fn new(
        model: &dyn AnyModel,
        train: &'a Encoded,
        valid: Option<&'a Encoded>,
        columns: &'a [Gathered],
    ) -> Result<Self> {
        let Some(table) = (model as &dyn Any).downcast_ref::<Table>() else {
            return Ok(Self::Encoded(train, valid));
        };
        let (train, valid) =
            (table.rows(&columns[0])?, columns.get(1).map(|rows| table.rows(rows)).transpose()?);
        let held_out = train.held_out(HELD_OUT).into_iter().map(|(row, _)| row).collect();
        Ok(Self::Table { train, valid, held_out })
    }

    pub fn train(&self) -> &dyn Dataset<f32> {
        match self {
            Self::Encoded(train, _) => *train,
            Self::Table { train, .. } => train,
        }
    }

    /// Those that the user gave.
    pub fn valid(&self) -> Option<&dyn Dataset<f32>> {
        match self {
            Self::Encoded(_, valid) => valid.map(|valid| valid as _),
            Self::Table { valid, .. } => valid.as_ref().map(|valid| valid as _),
        }
    }

    /// Those that the model leaves out of training by itself.
    pub fn held_out(&self) -> Option<Subset<'_, f32>> {
        match self {
            Self::Table { train, held_out, .. } if !held_out.is_empty() => {
                Some(Subset { of: train, indices: held_out })
            }
            _ => None,
        }
    }
}
