//! Refusing cells that a codec cannot take, and requests that are too large.

use dgm_data::{Data, MAX_CELLS, Notation};

use crate::{Error, Result};

const MAX_NEW_CELLS: usize = MAX_CELLS / 4;

/// Fails unless `data` is all numbers, with no gaps, as the training rows were.
pub(super) fn check_numbers(data: &Data) -> Result<()> {
    check_plain(data, "the model was fitted on rows with no gaps")
}

/// Fails at the first gap, or column that is not of numbers.
pub(super) fn check_plain(data: &Data, reason: &str) -> Result<()> {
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

/// Fails unless `count` new things of `cells_each` can be made at once.
pub(crate) fn check_count(what: &str, count: usize, cells_each: usize) -> Result<()> {
    match MAX_NEW_CELLS / cells_each.max(1) {
        most if count > most => Err(Error::Request(format!(
            "{count} {what} are too many to make at once; the most is {most}"
        ))),
        // As the model makes them, in the data's units, and twice on the way.
        _ => Ok(dgm_core::memory::claim(count * (32 * cells_each + 64))?),
    }
}
