//! Numbers that mark gaps in an array.

use super::{Columns, counted};
use crate::{Data, Matrix, Result, Values};

/// Makes gaps of the cells that hold the user's marks or the schema's, and remembers the marks.
pub fn make_gaps(mut data: Data, columns: Columns) -> Result<Data> {
    let earlier = columns.like.iter().flat_map(|like| &like.gaps.named);
    for mark in earlier.chain(columns.missing).map(|mark| mark.trim().to_string()) {
        if !data.schema.gaps.named.contains(&mark) {
            let count = mark.parse().map_or(Ok(0), |number| erase(&mut data, number))?;
            if count > 0 {
                let gaps = if count == 1 { "is a gap" } else { "are gaps" };
                data.notes.push(format!("{} of `{mark}` {gaps}", counted(count, "cell")));
            }
            data.schema.gaps.named.push(mark);
        }
    }
    Ok(data)
}

/// Makes a gap of each cell that holds `mark`, and counts them.
fn erase(data: &mut Data, mark: f64) -> Result<usize> {
    if let Values::Bytes(bytes) = &data.values
        && bytes.iter().any(|&x| f64::from(x) == mark)
    {
        let reals = Matrix::collect(bytes.dim(), bytes.iter().map(|&byte| byte.into()));
        data.values = Values::Reals(reals.map_err(|problem| data.error(problem))?);
    }
    let Values::Reals(values) = &mut data.values else { return Ok(0) };
    // An array that is or once was of `f32` holds the mark as that type rounds it.
    let single = |value: f64| f64::from(value as f32);
    let is_single = values.iter().all(|&value| value.is_nan() || value == single(value));
    let mark = if is_single { single(mark) } else { mark };
    Ok(values.iter_mut().filter(|value| **value == mark).map(|value| *value = f64::NAN).count())
}
